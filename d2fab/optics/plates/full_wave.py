"""The Maxwell model: vector and two-way. The package `d2fab.optics.maxwell` has the solver itself."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.full_wave import fineness
from d2fab.design.full_wave.cost import Cost
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import VectorDetectors
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.onto_plane import FarField
from d2fab.optics.field import Field, Plane
from d2fab.optics.maxwell.echoes import PlateRow
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.optics.mounting import rotate_heights
from d2fab.optics.pixels import centred
from d2fab.optics.plates.base import PlateModel
from d2fab.optics.plates.multislice import Multislice, between_real_plates, fine_relief
from d2fab.optics.processor import processor_of
from d2fab.optics.surfaces import split_pixels
from d2fab.optics.system import System

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.optics.assembly import Assembly

TOLERANCE = 0.005  # the residual in a resin or a glass. It leaves about 1% of error in the field.
# A weak image counts for little in any object, so it is solved less closely.
_RESIDUALS = (0.02, 0.08)  # for a strong image, and the most for any
_STRONG_IMAGE = 0.05  # its share of the objects' energy

# The tangential electric field (x, y) of each `light.polarisation`, and of the one that is crossed with it.
_HALF = math.sqrt(0.5)
_POLARISATIONS = {
    "x": ((1, 0), (0, 1)),
    "y": ((0, 1), (1, 0)),
    "circular": ((_HALF, 1j * _HALF), (_HALF, -1j * _HALF)),
}


@dataclass(frozen=True)
class Maxwell(PlateModel):
    """Plates by Maxwell's equations.

    Attributes:
        fineness: A factor on the samples and the slices, to see how much they matter.
        readout_refinement: The samples across a pixel on which the detectors are read.
    """

    fineness: float = 1
    readout_refinement: int = 1

    def element(self, plate: Plate, grid: Grid, relief: Tensor) -> Element:
        """Return the plate for light that is polarised along x, and leaves so polarised."""
        samples = self._samples_for(plate, grid)
        thickness = split_pixels(relief, samples) + plate.bottom
        return _LonePlate(self._mesh(plate, grid, thickness, samples), thickness)

    def masks(self, made: FabricatedStack, relief: Tensor | None) -> Tensor:
        """Return the thick model's equivalent masks."""
        return Multislice().masks(made, relief)

    def mask_geometry(self, geometry: "Geometry") -> "Geometry":
        """Return the planes of the thick model's masks."""
        return Multislice().mask_geometry(geometry)

    def system(self, assembly: "Assembly", relief: Tensor | None) -> "MaxwellSystem":
        """Return the plates with all their echoes."""
        made = assembly.made
        if made.mounting.tilts.any() or made.mounting.bows.any():
            raise ValueError("the maxwell model takes plates that are shifted and turned, but not tilted or bowed")
        nominal = made.geometry
        plate = nominal.plate
        refinement = self.readout_refinement * math.ceil(fineness.refinement(nominal) / self.readout_refinement)
        grid = nominal.grid.refined(refinement)
        samples = math.ceil(self._samples_for(plate, nominal.grid) / refinement)
        reliefs = fine_relief(made, relief, samples * refinement)
        thickness = torch.stack([*map(rotate_heights, reliefs, made.mounting.rotations.tolist())]) + plate.bottom
        beamline = assembly.beamline(replace(between_real_plates(nominal), grid=grid).without_aliasing())
        mesh = self._mesh(plate, grid, thickness, samples)
        return MaxwellSystem(beamline, mesh, thickness, nominal.grid, nominal.grid.refined(self.readout_refinement))

    def _samples_for(self, plate: Plate, grid: Grid) -> int:
        return round(self.fineness * (self.samples or fineness.samples_across(plate, grid)))

    def _mesh(self, plate: Plate, grid: Grid, thickness: Tensor, samples: int) -> Mesh:
        """Span the levels, and any measured height that lies beyond them."""
        lowest, highest = map(float, thickness.detach().real.aminmax())
        rounding = 1e-5 * plate.top
        span = (min(plate.bottom, lowest + rounding), max(plate.top, highest - rounding))
        usual = self.slices.count if self.slices else fineness.slices_in(plate, span[1] - span[0])
        slices = round(self.fineness * usual)
        return Mesh.spanning(grid, plate, span, samples, slices, fineness.guard_pixels(plate, grid))


class MaxwellSystem(DesignSystem):
    """A design's plates by Maxwell's equations. Each object takes a solve of its own.

    The beam has the design's polarisation, and an object multiplies its tangential electric field. A detector reads
    |Ex|² + |Ey|², as a thin absorbing film does, or in the far field all the power that flows. Neither reflects.

    Args:
        beamline: The fixed parts, with gaps that run between the real plates.
        mesh: The samples in each plate.
        thickness: That of each sample in metres, as [layers, rows, cols].
        object_grid: The grid that objects come on.
        readout_grid: The grid that the detectors are read on. The beamline's is a whole multiple finer.
    """

    detectors: VectorDetectors

    def __init__(
        self, beamline: Beamline, mesh: Mesh, thickness: Tensor, object_grid: Grid, readout_grid: Grid
    ) -> None:
        super().__init__(beamline, [_LonePlate(mesh, each) for each in thickness], thickness, object_grid)
        if self.geometry.output:
            readout_grid = self.geometry.output_grid
        samples_per_pixel = self.geometry.output_grid.pixels // readout_grid.pixels
        self.detectors = VectorDetectors(self.geometry, readout_grid, 2 * samples_per_pixel)
        self._mesh = mesh
        self._thickness = thickness
        axes = _POLARISATIONS[self.geometry.light.polarisation]
        self._axes = torch.tensor(axes, dtype=self.plane.dtype, device=self.plane.device)

    @cached_property
    def row(self) -> PlateRow:
        """The plates and the gaps between them. It takes much memory, so it is made only when light is simulated."""
        gaps = [System(*gap) for gap in self.beamline.gaps[1:-1]]
        return _row(self._mesh, self._thickness, gaps, self.plane)

    def precompute(self, count: int) -> None:
        """Do nothing: a matrix would take a solve for every pixel."""

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light on `detectors.pixels`, as [batch, components × pixels]."""
        return self.detectors.picked(self._arriving(objects)).to(objects.device)

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Return the light behind the last gap in the beam's polarisation, on the system's own pixels."""
        return self._arriving(objects)[:, 0].to(objects.device)

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light that goes towards the detectors, in the beam's polarisation. Echoes are part of it."""
        behind_plates = []
        for light in self._on_first_plate(objects):
            leaving = torch.stack([response.leaving[1] for response in self.row.solve(light).responses])
            behind_plates.append(self._by_polarisation(leaving)[:, 0])
        solved = [_Known(light * self._refinement) for light in torch.stack(behind_plates, dim=1)]
        return DesignSystem(self.beamline, solved, self._thickness, self.object_grid).named_fields(objects)

    @torch.no_grad()
    def solve_images(self, images: Tensor, at_once: int, slack: float = 1) -> tuple[Tensor, Tensor]:
        """Return `on_detectors` of some basis images, and the residual of each.

        Args:
            images: As [count, rows, cols]. The sum of each one's squares is its share of the objects' energy.
            at_once: How many may be solved side by side, each on one core.
            slack: A factor on the residuals that the solves end at.
        """
        if not len(images):
            return self.on_detectors(images), torch.zeros(0)
        row = self.row
        closest, roughest = _RESIDUALS
        shares = images.abs().square().sum((1, 2))
        in_resin = (slack * closest * (_STRONG_IMAGE / shares).clamp_min(1).sqrt()).clamp_max(roughest)
        tolerances = (in_resin / fineness.ringing(self._mesh.plate)).tolist()

        def solve(light: Tensor, tolerance: float) -> tuple[Tensor, float]:
            solution = row.solve(light, tolerance=tolerance)
            return solution.responses[-1].leaving[1], solution.residual

        with _side_by_side(at_once) as mapped:
            leaving, residuals = zip(*mapped(solve, self._on_first_plate(images), tolerances), strict=True)
        return self.detectors.picked(self._to_detectors(leaving)).to(images.device), torch.tensor(residuals)

    def _on_first_plate(self, objects: Tensor) -> Tensor:
        """Return Ex and Ey, as [batch, x y, rows, cols]."""
        scalar = self.beamline.on_first_layer(centred(self._refined(objects), self.plane.grid).to(self._axes))
        return scalar[:, None] * self._axes[0, :, None, None]

    def _arriving(self, objects: Tensor) -> Tensor:
        """Return the light on the detectors' plane, as [batch, own crossed, rows, cols]."""
        if not len(objects):
            return self._axes.new_zeros(0, 2, *self.geometry.output_grid.shape)
        return self._to_detectors([self.row(light) for light in self._on_first_plate(objects)])

    def _to_detectors(self, leaving: Sequence[Tensor]) -> Tensor:
        light = self.beamline.across(-1, torch.cat(list(leaving))).unflatten(0, (-1, 2))
        if isinstance(self.beamline.onto_output, FarField):
            light = self.beamline.onto_output.as_power_flow(light)
        return self._by_polarisation(light)

    def _by_polarisation(self, light: Tensor) -> Tensor:
        """Turn [batch, x y, rows, cols] into [batch, own crossed, rows, cols]."""
        return (self._axes.conj() @ light.flatten(2)).view_as(light)


class _LonePlate(Element):
    """One plate, which takes no echo from any other. Its light is Ex."""

    def __init__(self, mesh: Mesh, thickness: Tensor) -> None:
        super().__init__()
        self._mesh = mesh
        self._thickness = thickness

    def forward(self, field: Field) -> Field:
        if not field.values.numel():
            return field
        row = _row(self._mesh, self._thickness[None], [], field.plane)
        batch = field.values.reshape(-1, *field.plane.shape)
        leaving = [row(torch.stack([light, torch.zeros_like(light)]))[0] for light in batch]
        return field.with_values(torch.stack(leaving).reshape(field.values.shape))


class _Known(Element):
    """Stands for a plate whose light has been solved for already."""

    def __init__(self, leaving: Tensor) -> None:
        super().__init__()
        self._leaving = leaving

    def forward(self, field: Field) -> Field:
        return field.with_values(self._leaving)


@contextmanager
def _side_by_side(count: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Give a `map` that works on so many items at once, each on one core."""
    if count == 1:
        yield map
        return
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(threads)


def _row(mesh: Mesh, thickness: Tensor, gaps: Sequence[Element], plane: Plane) -> PlateRow:
    permittivities = [permittivity(mesh, each).to(plane.dtype) for each in thickness]
    return PlateRow(mesh, permittivities, gaps, plane, TOLERANCE / fineness.ringing(mesh.plate))


def solves_at_once(geometry: "Geometry") -> int:
    """Return how many solves can go side by side, on the cores and in the memory that there are."""
    if processor_of(geometry.machine).type != "cpu":
        return 1
    return min(torch.get_num_threads(), 1 + geometry.machine.spare // Cost.of(geometry).bytes_per_solve)
