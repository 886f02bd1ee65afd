"""Plates without opaque surrounds, so that light can pass round them and through their frames.

Light is linear, so the field on the detectors is what stays within the plates, plus what strays beside at least one:

    u = u_enclosed + (u_bare − u_screened) + u_card

`enclosed` is the stack in its own plate model. The stray light is simulated with the plates' thin or equivalent masks:
`bare` has them in a window twice as wide, and `screened` in their own. u_card is the beam round the object's card.
"""

import cmath
import math
from dataclasses import replace

import torch
from torch import Tensor

from d2fab.design import kinds
from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.sampling import Slices
from d2fab.fab.format import Surround
from d2fab.optics.assembly import Assembly
from d2fab.optics.corrected import CorrectedSystem, MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.enlarged import EnlargedSystem
from d2fab.optics.field import Field


class OpenAssembly(Assembly):
    """Makes the systems of a fabricated stack that lacks this `surround`. The rest is as in `Assembly`."""

    def __init__(
        self, made: FabricatedStack, model: str, samples: int | None, slices: Slices | None, surround: Surround
    ) -> None:
        super().__init__(made, model, samples, slices)
        self._enclosed = Assembly(made, model, samples, slices)
        self._has_depth = kinds.PLATE_MODELS[model].has_depth
        self._surround = surround

    def whole(self, relief: Tensor | None = None) -> DesignSystem:
        """Return the system in the full plate model, with the stray light."""
        return self.opened(self._enclosed.whole(relief), relief)

    def as_masks(self, relief: Tensor | None = None, screens: Tensor | None = None) -> DesignSystem:
        """Return the system of the masks, with the stray light."""
        return self.opened(self._enclosed.as_masks(relief, screens), relief)

    def opened(self, enclosed: DesignSystem, relief: Tensor | None = None) -> "OpenSystem":
        """Add the stray light to a system of the same plates.

        That light feels where the plates are and what they are made of, but not how they are turned or tilted.
        """
        surround = self._surround
        masks = self.masks(relief)
        geometry = self.model.mask_geometry(self.made.geometry)
        wide = twice_as_wide(geometry)
        widened = with_frames(wide, masks, surround.side if surround.framed else 0, self._has_depth)
        bare = EnlargedSystem.of_masks(self.beamline(wide), widened)
        # By the same methods, so that the two differ only in what lies beside the plates.
        screened = DesignSystem.of_masks(self.beamline(replace(geometry, methods=wide.methods)), masks)
        return OpenSystem(enclosed, bare, screened, surround.side if surround.in_beam else math.inf)


class OpenSystem(DesignSystem):
    """A stack with its stray light. The module's docstring gives the sum, and names the three systems.

    Args:
        card_side: The side of the object's opaque card, in metres.

    Attributes:
        enclosed: The same plates with their surrounds.
    """

    def __init__(self, enclosed: DesignSystem, bare: DesignSystem, screened: DesignSystem, card_side: float) -> None:
        super().__init__(enclosed.beamline, enclosed.layers, enclosed.like, enclosed.object_grid)
        self.enclosed = enclosed
        self.detectors = enclosed.detectors
        self._card_side = card_side
        self._bare = bare
        self._screened = screened
        self._round_the_card = round_the_card(bare.geometry.grid, card_side)
        # A finer sample has less of the power. An output plane has the same samples in all three systems.
        self._finer = 1 if self.geometry.output else self._refinement
        self._in_bare = _nearest_samples(bare, enclosed)
        self._in_screened = _nearest_samples(screened, enclosed)
        beside_the_card = bare.on_detectors(self._round_the_card)[:, self._in_bare] / self._finer
        self._stray_light = self.detectors.from_scalar(beside_the_card)

    def round(self, enclosed: DesignSystem) -> "OpenSystem":
        """Return the same stray light, round another account of the same plates."""
        return OpenSystem(enclosed, self._bare, self._screened, self._card_side)

    def with_draw(self, number: int) -> "OpenSystem":
        """Return the same with another draw of the fixed elements that vary."""
        if not self.geometry.has_varying_elements:
            return self
        within, bare, screened = (each.with_draw(number) for each in (self.enclosed, self._bare, self._screened))
        return OpenSystem(within, bare, screened, self._card_side)

    @property
    def is_quick(self) -> bool:
        """Whether the wide window has its matrix, and the plates are quick too."""
        return self._bare.is_quick and self.enclosed.is_quick

    @property
    def stray_light(self) -> Tensor:
        """The beam that passes round the object's card, on `detectors.pixels`, as [1, pixels]."""
        return self._stray_light

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects."""
        self.enclosed.precompute(count)
        self._bare.precompute(count)

    def matrix_from_detectors(self, window: Grid) -> None:
        """Return None: no matrix gives light for a dark object."""

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light on `detectors.pixels`, as [batch, pixels]."""
        bare = self._bare.on_detectors(objects)[:, self._in_bare]
        screened = self._screened.on_detectors(objects)[:, self._in_screened]
        strayed = (bare - screened) / self._finer
        return (
            self.enclosed.on_detectors(objects)
            + self.detectors.from_scalar(strayed)
            + self.stray_light.to(objects.device)
        )

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Return the light behind the last gap as far as the plates reach, on the system's own pixels."""
        return self.enclosed.on_detector_plane(objects) + self._strayed_plane(objects)

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light at every plane. The stray light is added only at the detectors."""
        fields = self.enclosed.named_fields(objects)
        within = fields["detectors"]
        to_amplitude = self.object_grid.pitch / within.pitch  # a `Field` holds amplitudes, and not powers
        strayed = self._strayed_plane(objects) * to_amplitude
        return fields | {"detectors": within.with_values(within.values + strayed)}

    def _strayed_plane(self, objects: Tensor) -> Tensor:
        """Return all the stray light on the detectors' plane, as [batch, rows, cols]."""
        bare = self._bare
        grid = self.object_grid
        top, left = bare.geometry.grid.margins((0, *grid.shape))
        wide = bare.on_detector_plane(objects) + bare.on_detector_plane(self._round_the_card).to(objects.device)
        if self.geometry.output:
            return wide - self._screened.on_detector_plane(objects)
        strayed = wide[:, top : top + grid.rows, left : left + grid.cols] - self._screened.on_detector_plane(objects)
        return strayed.repeat_interleave(self._refinement, 1).repeat_interleave(self._refinement, 2) / self._refinement


def enclosed(system: DesignSystem) -> DesignSystem:
    """Return a system without any light that passes round its plates."""
    if not any(isinstance(each, OpenSystem) for each in system.by_line):
        return system
    return system.with_lines([each.enclosed if isinstance(each, OpenSystem) else each for each in system.by_line])


def corrected(system: DesignSystem, difference: MaxwellDifference | None) -> DesignSystem:
    """Return a system with what Maxwell's equations add to the light within its plates, if they have been solved."""
    if difference is None:
        return system
    return system.with_lines([_corrected(*each) for each in zip(system.by_line, difference.by_line, strict=True)])


def _corrected(system: DesignSystem, difference: MaxwellDifference) -> DesignSystem:
    within = CorrectedSystem(enclosed(system), difference)
    return system.round(within) if isinstance(system, OpenSystem) else within


def twice_as_wide(geometry: Geometry) -> Geometry:
    """Return the geometry on a window that has half a plate's longer side to spare all round."""
    grid = geometry.grid
    margin = math.ceil(max(grid.shape) / 2)
    return replace(geometry, grid=Grid(grid.rows + 2 * margin, grid.cols + 2 * margin, grid.pitch)).without_aliasing()


def with_frames(wide: Geometry, masks: Tensor, frame_side: float, has_depth: bool) -> Tensor:
    """Return `masks` [layers, rows, cols] in the middle of a wider window, with air round their frames.

    Args:
        wide: The geometry of that window.
        masks: Thin masks, or the equivalent masks of plates with depth.
        frame_side: The side in metres of the square frame round each, which is as thick as the top level.
        has_depth: Whether they are equivalent masks.
    """
    plate = wide.plate
    beside = 1 + 0j
    through_frame = cmath.exp(plate.exponent * plate.top) * plate.substrate_transmission
    if has_depth:
        # Real plates take more room than their equivalent gaps, and light that passes beside them crosses all of it.
        growth = plate.overall_thickness - sum(plate.equivalent_gaps())
        beside = cmath.exp(1j * math.tau / wide.medium_wavelength * growth)
        through_frame *= beside * plate.fresnel_factor
    framed_cols, framed_rows = (torch.from_numpy(abs(axis) < frame_side / 2) for axis in wide.grid.centres())
    widened = torch.where(framed_rows[:, None] & framed_cols, through_frame, beside).to(masks).repeat(len(masks), 1, 1)
    top, left = wide.grid.margins(masks.shape)
    widened[:, top:-top, left:-left] = masks
    return widened


def round_the_card(window: Grid, card_side: float) -> Tensor:
    """Return what the object's opaque card lets by, as a transmission [1, rows, cols].

    It fades before the window's edge, which is no real edge and must not diffract.
    """
    x, y = (torch.from_numpy(abs(axis)).float() for axis in window.centres())

    def fade(distance: Tensor, side: float) -> Tensor:
        start = (side / 2 + min(card_side, 0.9 * side) / 2) / 2
        return torch.cos(math.pi / 2 * ((distance - start) / (side / 2 - start)).clamp(0, 1)) ** 2

    beside = torch.maximum(x, y[:, None]) > card_side / 2
    return (beside * fade(x, window.width) * fade(y, window.height)[:, None])[None]


def _nearest_samples(coarse: DesignSystem, system: DesignSystem) -> Tensor:
    """Return, for each of `system.detectors.pixels`, the place in `coarse.detectors.pixels` of the one that holds it.

    The grid of `coarse` has the objects' pitch, and may be wider.
    """
    if system.geometry.output:
        return torch.arange(len(system.detectors.pixels))
    grid = system.detectors.grid
    refinement = grid.rows // system.object_grid.rows
    top, left = coarse.geometry.grid.margins((0, *system.object_grid.shape))
    rows = system.detectors.pixels // grid.cols // refinement + top
    cols = system.detectors.pixels % grid.cols // refinement + left
    held = coarse.detectors.pixels
    # A sample that a detector touches only by rounding may be missing. It counts for nothing, so any other will do.
    return torch.searchsorted(held, rows * coarse.geometry.grid.cols + cols).clamp_max(len(held) - 1)
