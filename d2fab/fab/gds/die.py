"""A die: one plate with its border. This file leads from levels to the polygons of each mask, and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.gds import Gds
from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.gds import marks
from d2fab.fab.gds.database import EDGE_TOLERANCE, at_least, database_unit
from d2fab.fab.gds.pattern import NOTHING, Box, Integers, Pattern, centred

# Layers of the layout. Those from 1 to `bits` are the etch masks.
CHROME = 20  # the window in the opaque surround
DIE_OUTLINE = 30
WAFER_OUTLINE = 31

_USUAL_BORDER = 2e-3
_CLEARANCE = 100e-6  # between the plate and any mark, or one pixel if that is more
# Distances from the die's edge, in mark widths.
_SCRIBE = (10, 14)  # to the two sides of the dicing line
_MARGIN = 24  # to the marks


@dataclass(frozen=True)
class Die:
    """The layout that each plate of a design gets. Integer lengths are in database units, and others in metres.

    `cell` is the design's `layers.cell`: the rows and columns of pixels that its levels are meant to repeat.
    """

    name: str
    grid: Grid
    bits: int
    settings: Gds
    cell: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", self.settings.without_open_parts())  # what is still "auto" is not drawn

    @property
    def etch_masks(self) -> list[int]:
        """The layers of the masks that etch the relief."""
        return list(range(1, self.bits + 1))

    @property
    def masks(self) -> list[int]:
        """The masks' layers, in the order of use."""
        return [*self.etch_masks, CHROME] if self.settings.has_chrome else self.etch_masks

    @cached_property
    def border(self) -> float:
        """The width round the pixels. A given one that is too narrow for the marks raises KeyProblem."""
        if not self.settings.has_border:
            return 0.0
        given = self.settings.border
        least = self._least_border()
        if given and given < least:
            problem = f'is too narrow; give at least "{short_length(least * 1.0005)}", or remove this key'
            raise KeyProblem("export.gds.border", problem)
        return given or max(_USUAL_BORDER, least)

    @cached_property
    def unit(self) -> float:
        """The database unit, which must also hold any wafer."""
        plate = max(self.grid.width, self.grid.height) / 2 + abs(self.settings.bias)
        return database_unit(self.grid, max(plate + self.border, self.settings.wafer / 2))

    @cached_property
    def edges(self) -> tuple[Integers, Integers]:
        """The pixels' edges along x and y, rising. Each is rounded once, so neighbours share it exactly."""
        x, y = (np.sort(np.rint(edges / self.unit)).astype(np.int64) for edges in self.grid.edges())
        return x, y

    @property
    def pixel(self) -> int:
        """The side of the smallest pixel, after rounding."""
        return min(int(np.diff(edges).min()) for edges in self.edges)

    @property
    def bias(self) -> int:
        """How far each edge of an etched area is moved outwards."""
        return round(self.settings.bias / self.unit)

    @property
    def line(self) -> int:
        """The mark width: that of the marks' finest bar."""
        return round(self.settings.mark_width / self.unit)

    @property
    def half_size(self) -> tuple[int, int]:
        """Half the width and half the height, with the border."""
        x, y = self.edges
        border = round(self.border / self.unit)
        return int(x[-1]) + border, int(y[-1]) + border

    @property
    def window(self) -> Box | None:
        """A box that holds the plate with any bias, and none of the marks. It is None if there is no border."""
        if not self.settings.has_border:
            return None
        margin = round(self._clearance / 2 / self.unit)
        right, top = (int(edges[-1]) + margin for edges in self.edges)
        return -right, -top, right, top

    @cached_property
    def sites(self) -> dict[int, Pattern]:
        """One column of alignment marks, by layer."""
        if not self.settings.marks:
            return dict.fromkeys(self.masks, NOTHING)
        names = ["C" if layer == CHROME else str(layer) for layer in self.masks[1:]]
        return dict(zip(self.masks, marks.alignment_sites(names, self.line), strict=True))

    @property
    def sight_centres(self) -> list[tuple[int, int]]:
        """Where the chrome has its sights. Only three corners have one, so that a turned or flipped plate shows."""
        x, y = (half - (_MARGIN + marks.SIGHT_SIDE // 2) * self.line for half in self.half_size)
        return [(-x, y), (x, y), (-x, -y)]

    def plate(self, pixels: NDArray[np.bool_]) -> Pattern:
        """Return the area of the marked pixels, which are given as [row, col] from the top."""
        return Pattern(*self.edges, pixels[::-1])

    def pixels(self, pattern: Pattern) -> NDArray[np.bool_]:
        """Undo `plate`. Raise InputError if the pattern is not made of whole pixels."""
        grid = self.grid
        x, y = ((edges[:-1] + edges[1:]) // 2 for edges in self.edges)
        for found, edges, centres in zip(pattern.edges(), self.edges, (x, y), strict=True):
            nearest = edges[np.searchsorted(centres, found)]
            if (np.abs(found - nearest) * self.unit > 2 * EDGE_TOLERANCE * grid.pitch).any():
                size = f"{grid.rows} × {grid.cols} pixels of {short_length(grid.pitch)}"
                raise InputError(f"has polygons off the edges of {size}")
        return pattern.covers(x, y)[::-1]

    def etched_pixels(self, levels: NDArray, layer: int) -> NDArray[np.bool_]:
        """Find the pixels that one mask etches.

        Mask k removes 2^(k-1) steps from the top level, so it is bit k - 1 of the depth. The chrome is removed from
        every pixel.
        """
        if layer == CHROME:
            return np.ones(levels.shape, dtype=bool)
        depth = 2**self.bits - 1 - levels.astype(np.int64)
        return (depth >> (layer - 1)) & 1 == 1

    def etched(self, levels: NDArray, number: int, layer: int) -> Pattern:
        """Return what one mask of plate `number` is to etch, marks and lettering included."""
        pattern = self.plate(self.etched_pixels(levels, layer))
        if self.settings.has_marks:
            pattern |= self._beside_the_plate(number, layer)
        return pattern

    def mask(self, levels: NDArray, number: int, layer: int) -> Pattern:
        """Return the polygons of one mask of plate `number`, as they are written."""
        return self.drawn(self.etched(levels, number, layer), layer, centred(*self.half_size))

    def drawn(self, etched: Pattern, layer: int, field: Pattern) -> Pattern:
        """Apply the bias, the tone and any mirroring. Dark polygons fill what is not etched of the `field`."""
        pattern = etched.offset(self._bias_of(layer))
        if self.settings.tone == "dark":
            pattern = field - pattern
        return pattern.mirrored() if self.settings.mirror else pattern

    def undrawn(self, pattern: Pattern, layer: int) -> Pattern:
        """Undo `drawn`: return what the polygons within the `window` etch."""
        if self.settings.mirror:
            pattern = pattern.mirrored()
        if self.window and self.settings.tone == "dark":
            pattern = Pattern.of_boxes([self.window]) - pattern
        return pattern.offset(-self._bias_of(layer))

    @property
    def _clearance(self) -> float:
        return max(_CLEARANCE, self.grid.pitch)

    def _bias_of(self, layer: int) -> int:
        return 0 if layer == CHROME else self.bias

    def _least_border(self) -> float:
        """Return the narrowest border that holds the marks, rounded up to 10 µm."""
        settings = self.settings
        line = settings.mark_width if settings.has_marks else 0.0
        # These four are in mark widths.
        labels = marks.TEXT_HEIGHT * len(self.masks) if settings.labels else 0
        above = _MARGIN + max(labels, marks.SIGHT_SIDE)
        beside = _MARGIN + 2 * marks.SITE_HALF_WIDTH
        half_column = marks.SITE_PITCH // 2 * (len(self.masks) - 1) if settings.marks else 0

        clear_of_the_plate = max(beside, above) * line + self._clearance
        # Beside a low plate, the column of alignment marks may reach up to the labels.
        clear_of_the_labels = (above + half_column + 8) * line - self.grid.height / 2
        return at_least(max(clear_of_the_plate, clear_of_the_labels), 1e-5) / 1e5

    def _beside_the_plate(self, number: int, layer: int) -> Pattern:
        """Return what one mask etches in the border: alignment marks, its label, the dicing line and sights."""
        line = self.line
        half_width, half_height = self.half_size
        right = half_width - _MARGIN * line
        top = half_height - _MARGIN * line

        column = right - marks.SITE_HALF_WIDTH * line
        etched = self.sites[layer].moved(-column, 0) | self.sites[layer].moved(column, 0)
        if self.settings.labels:
            half_room = right - (marks.SIGHT_SIDE + 16) * line
            label = marks.text(f"P{number} {mask_name(layer)} {self.name}", line, 2 * half_room)
            etched |= label.moved(-half_room, top - (self.masks.index(layer) + 1) * marks.TEXT_HEIGHT * line)
        if self.settings.dicing and layer == 1:
            outer, inner = (centred(half_width - inset * line, half_height - inset * line) for inset in _SCRIBE)
            etched |= outer - inner
        if layer == CHROME:
            for x, y in self.sight_centres:
                etched |= marks.sight(line).moved(x, y)
        return etched


def mask_name(layer: int) -> str:
    """Return the name by which labels, messages and the order sheet call a layer's mask."""
    return "CHROME" if layer == CHROME else f"ETCH{layer}"
