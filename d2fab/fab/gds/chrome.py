"""The two ends of an etched bench, as chrome on glass: the test objects, and the apertures before the detectors.

These masks are used as they come from the shop. Their polygons are the clear areas, with neither tone nor bias.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from d2fab.design.export.stl import MOST_STENCILS
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.gds import marks
from d2fab.fab.gds.database import at_least
from d2fab.fab.gds.die import CHROME, Die
from d2fab.fab.gds.masks import opened_layout, write_layer
from d2fab.fab.gds.pattern import Pattern
from d2fab.fab.stl.accessories.cutting import Mask
from d2fab.fab.stl.accessories.stencils import Recipe, cutting_recipe

STENCILS = "gds/stencils.gds"
APERTURE = "gds/aperture.gds"

_CLEARANCE = 2e-3  # of unbroken chrome round each pattern, so that a laser's beam lights nothing else
_RECTANGLES_A_CIRCLE = 12
_GLASS = 2.3e-3  # the thickness of a usual mask plate


def chrome_recipe(design: Design, geometry: Geometry) -> Recipe:
    """Return how pictures become chrome stencils, one for each class. The glass holds their islands."""
    count = min(geometry.classes, MOST_STENCILS)
    return replace(cutting_recipe(design, geometry), count=count, bridge_pixels=0, thickness=_GLASS, backing=_GLASS)


@dataclass(frozen=True)
class StencilMask:
    """All stencils in rows on one mask. Integer lengths are in the die's database units, as seen from the detectors."""

    die: Die
    recipe: Recipe

    @property
    def columns(self) -> int:
        """The number of stencils in a row."""
        return math.ceil(math.sqrt(self.recipe.count))

    @property
    def step(self) -> int:
        """The distance between neighbours. It is a whole number of millimetres, for a stage to move by."""
        window = self.recipe.window
        millimetres = at_least(max(window.width, window.height) + 2 * _CLEARANCE, 1e-3)
        return round(millimetres * 1e-3 / self.die.unit)

    @property
    def centres(self) -> list[tuple[int, int]]:
        """Where each stencil lies, in the order of reading."""
        rows = math.ceil(self.recipe.count / self.columns)
        places = (divmod(index, self.columns) for index in range(self.recipe.count))
        half = self.step // 2
        return [((2 * col + 1 - self.columns) * half, (rows - 1 - 2 * row) * half) for row, col in places]

    def check_fit(self) -> None:
        """Raise KeyProblem if 32 bits cannot hold the coordinates."""
        if self.columns * self.step / 2 >= np.iinfo(np.int32).max:
            raise KeyProblem("export.gds.stencils", "their mask is too large for the database unit; set this to false")

    def write(self, folder: Path, openings: Mask) -> None:
        """Write the stencils, whose open pixels are [stencil, row, col], each with its number above and to its left."""
        x, y = self._edges()
        line = _line(self.die)
        patterns = []
        for number, (opening, centre) in enumerate(zip(openings, self.centres, strict=True), 1):
            label = marks.text(str(number), line).moved(-self.step // 2, self.step // 2 - marks.TEXT_HEIGHT * line)
            patterns += [Pattern(x, y, opening[::-1]).moved(*centre), label.moved(*centre)]
        write_layer(folder / STENCILS, self.die, CHROME, map(self._oriented, patterns))

    def read(self, folder: Path) -> Mask:
        """Return the pixels of the recipe's window that the file leaves open, as [stencil, row, col]."""
        x, y = ((edges[:-1] + edges[1:]) // 2 for edges in self._edges())
        with opened_layout(folder / STENCILS, self.die, [CHROME]) as layout:
            clear = self._oriented(layout.pattern(CHROME))
        return np.stack([clear.covers(x + right, y + up)[::-1] for right, up in self.centres])

    def _edges(self) -> list[np.ndarray]:
        return [np.sort(np.rint(edges / self.die.unit)).astype(np.int64) for edges in self.recipe.window.edges()]

    def _oriented(self, pattern: Pattern) -> Pattern:
        """Unmirrored data is seen through the glass. This mask's chrome faces the detectors, so it is the other way."""
        return pattern if self.die.settings.mirror else pattern.mirrored()


def write_aperture(folder: Path, die: Die, geometry: Geometry) -> None:
    """Write an opening for each detector."""
    write_layer(folder / APERTURE, die, CHROME, [_aperture_mask(die, geometry)])


def check_aperture(folder: Path, die: Die, geometry: Geometry) -> None:
    """Raise InputError unless the file's openings are the detectors that are simulated."""
    expected = _aperture_mask(die, geometry)
    with opened_layout(folder / APERTURE, die, [CHROME]) as layout:
        found = layout.pattern(CHROME)
        if ((found - expected) | (expected - found)).filled.any():
            raise InputError("does not have the detectors' openings")


def violations(die: Die, geometry: Geometry) -> Iterator[str]:
    """Give an opening, or a wall between two, that is too narrow for the mask shop."""
    if die.settings.aperture is not True:
        return
    openings = _openings(die, geometry)
    for rule, part, fix in (("width", "an opening", "raise"), ("space", "a wall", "lower")):
        least = openings.least(gaps=rule == "space")
        limit = getattr(die.settings, f"min_{rule}")
        if least and least < at_least(limit, die.unit):
            yield (
                f"{APERTURE} has {part} of {short_length(least * die.unit)}, which is under {short_length(limit)}; "
                f"{fix} detectors.size, or lower export.gds.min_{rule} if your mask shop can"
            )


def _openings(die: Die, geometry: Geometry) -> Pattern:
    """Return the detectors' areas. A circle is a union of rectangles, whose steps straddle its rim."""
    halves = np.ones((1, 2))
    if geometry.detectors[0].is_round:
        angles = np.linspace(0, math.pi / 2, _RECTANGLES_A_CIRCLE + 1)
        middles = (angles[:-1] + angles[1:]) / 2
        halves = np.column_stack([np.cos(middles), np.sin(middles)])
        steps = np.diff(halves[:, 1], prepend=0)
        halves *= math.sqrt(math.pi / 4 / (halves[:, 0] @ steps))  # to the circle's own area
    corners = np.hstack([-halves, halves]) / 2
    boxes = [np.tile([each.x, each.y], 2) + corners * each.size for each in geometry.openings]
    return Pattern.of_boxes(np.rint(np.concatenate(boxes) / die.unit).astype(np.int64))


def _aperture_mask(die: Die, geometry: Geometry) -> Pattern:
    """Return the polygons as they are written, with a word above the openings that shows which way round they go."""
    openings = _openings(die, geometry)
    top = int(openings.y[-1]) + round(_CLEARANCE / die.unit)
    pattern = openings | marks.text("TOP", _line(die)).moved(0, top)
    return pattern.mirrored() if die.settings.mirror else pattern


def _line(die: Die) -> int:
    """Return the width of the lettering's strokes, which keeps to the rules even if the die has no marks."""
    return max(die.line, at_least(max(die.settings.min_width, die.settings.min_space), die.unit))
