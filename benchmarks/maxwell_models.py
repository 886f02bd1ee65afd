"""d2fab's three plate models on periodic cells. It runs nothing by itself.

Each takes the order that lights the cell, and returns the `Cell.amplitudes` behind it as [x y in, x y out, order].
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from maxwell_cells import Cell, Waves
from torch.fft import fft2, fftfreq, ifft2

from d2fab.design.full_wave import fineness
from d2fab.design.sampling import fewest_samples
from d2fab.optics import Element, Field
from d2fab.optics.field import Plane
from d2fab.optics.maxwell.echoes import PlateRow
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.optics.plates.full_wave import TOLERANCE
from d2fab.optics.plates.slab import Slab
from d2fab.optics.surfaces import split_pixels


class PeriodicGap(Element):
    """Free space whose window wraps round."""

    def __init__(self, distance: float) -> None:
        super().__init__()
        self.distance = distance

    def forward(self, field: Field) -> Field:
        spacing = field.pitch / field.wavelength
        down, across = (fftfreq(side, spacing, dtype=torch.float64) for side in field.plane.shape)
        cosines = torch.sqrt(1 + 0j - down[:, None] ** 2 - across**2)
        transfer = torch.exp(1j * field.plane.wavenumber * self.distance * cosines)
        return field.with_values(ifft2(fft2(field.values) * transfer))


class PeriodicSlab(Slab):
    """The thick model without its guard band, so that it wraps round."""

    def __init__(self, cell: Cell, samples: int) -> None:
        super().__init__(cell.grid(), cell.plate, samples)

    def _with_guard_band(self) -> list[int]:
        return list(self.grid.shape)


def plate_row(cells: Sequence[Cell], gap: float = 0, finer: float = 1, tolerance: float = TOLERANCE) -> PlateRow:
    """Return cells of one size in a row, with the default samples and slices times `finer`.

    The light outside them has the same samples, so that it holds even the orders that are too steep for the pixels.
    """
    plate = cells[0].plate
    samples = math.ceil(finer * fineness.samples_across(plate, cells[0].grid()))
    slices = math.ceil(finer * fineness.slices_in(plate, plate.relief))
    mesh = Mesh.spanning(cells[0].grid(samples), plate, (plate.bottom, plate.top), 1, slices, guard=0)
    plates = [permittivity(mesh, split_pixels(torch.from_numpy(cell.thickness), samples)) for cell in cells]
    gaps = [PeriodicGap(gap)] * (len(cells) - 1)
    return PlateRow(mesh, plates, gaps, Plane(mesh.grid, 1, dtype=torch.complex128), tolerance)


def maxwell(cell: Cell, order: tuple[int, int], row: PlateRow | None = None) -> Waves:
    """By default the `row` is that cell alone, with the model's own sampling and tolerance."""
    row = row or plate_row([cell])
    waves = cell.plane_waves(row.mesh.grid.cols // cell.grid().cols)
    leaving = np.stack([row(torch.from_numpy(light)).numpy() for light in np.tensordot(cell.incident(order), waves, 1)])
    return cell.amplitudes(into_orders(leaving, waves))


def thick(cell: Cell, order: tuple[int, int], samples: int | None = None) -> Waves:
    slab = PeriodicSlab(cell, samples or fewest_samples(cell.plate, cell.grid()))
    relief = split_pixels(torch.from_numpy(cell.thickness - cell.plate.bottom), slab.stride)
    light = torch.from_numpy(cell.plane_waves()[_number(cell, order)])
    return _as_amplitudes(cell, order, slab(light[None], slab.cut(relief[None]))[0].numpy())


def thin(cell: Cell, order: tuple[int, int]) -> Waves:
    """The mask lies in the plane where a build has it, inside the real plate."""
    number = _number(cell, order)
    below, above = cell.plate.equivalent_gaps()
    path = below * cell.cosines[number] + above * cell.cosines
    leaving = cell.plane_waves()[number] * cell.plate.transmission(cell.thickness)
    return _as_amplitudes(cell, order, leaving) * np.exp(1j * math.tau * path)


def _as_amplitudes(cell: Cell, order: tuple[int, int], leaving: Waves) -> Waves:
    """A scalar model keeps the polarisation, and loses the orders that are too steep for the pixels."""
    flux = cell.cosines / cell.cosines[_number(cell, order)]
    return np.eye(2)[..., None] * into_orders(leaving, cell.plane_waves()) * cell.held * np.sqrt(flux)


def into_orders(light: Waves, waves: Waves) -> Waves:
    return np.tensordot(light, waves.conj(), ((-2, -1), (1, 2))) / waves[0].size


def _number(cell: Cell, order: tuple[int, int]) -> int:
    return cell.orders.tolist().index(list(order))
