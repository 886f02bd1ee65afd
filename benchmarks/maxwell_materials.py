"""How the Maxwell model's iteration converges in several materials, and whether a lossless plate keeps the energy.

Run `python benchmarks/maxwell_materials.py`. Every pixel has a random level, which is the hardest case.
"""

from dataclasses import replace

import numpy as np
import torch
from maxwell_cells import PITCH, PLATE, Cell, power
from maxwell_models import into_orders

from d2fab.design.full_wave import fineness
from d2fab.design.grid import Grid
from d2fab.errors import Unsolved
from d2fab.optics.field import Plane
from d2fab.optics.maxwell.echoes import PlateRow, Solution
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.optics.surfaces import split_pixels

MATERIALS = ((1.7227, 0.031), (1.5, 0), (1.72, 0), (3.42, 0))
SIDE = 30
PERIODS = (5, 15)  # in pixels
RESIDUALS = (0.02, 0.005)  # those of a strong basis image, and of a solve by itself


def random_cell(n: float, kappa: float, side: int) -> Cell:
    """Its relief is one wave deep."""
    material = replace(PLATE, n=n, kappa=kappa)
    plate = replace(material, top=material.bottom + material.full_relief)
    return Cell(plate.thickness(np.random.default_rng(0).integers(2**plate.bits, size=(side, side))), plate)


def solve(cell: Cell, grid: Grid, guard: int, tolerance: float) -> Solution:
    """Light the plate head on. The light's `grid` is that of the pixels, or that of the samples."""
    plate = cell.plate
    samples = fineness.samples_across(plate, cell.grid())
    slices = fineness.slices_in(plate, plate.relief)
    mesh = Mesh.spanning(grid, plate, (plate.bottom, plate.top), round(samples * grid.pitch / PITCH), slices, guard)
    relief = permittivity(mesh, split_pixels(torch.from_numpy(cell.thickness), samples)).cfloat()
    light = torch.zeros(2, *grid.shape, dtype=torch.complex64)
    light[0] = 1
    return PlateRow(mesh, [relief], [], Plane(grid, 1), tolerance).solve(light)


def kept_energy(cell: Cell, tolerance: float) -> str:
    """Return the share of the power that leaves a periodic cell on either side."""
    samples = fineness.samples_across(cell.plate, cell.grid())
    try:
        leaving = solve(cell, cell.grid(samples), 0, tolerance).responses[0].leaving.numpy()
    except Unsolved:
        return "unsolved"
    return f"{power(cell.amplitudes(into_orders(leaving, cell.plane_waves(samples)))).sum():.1%}"


def main() -> None:
    for n, kappa in MATERIALS:
        cell = random_cell(n, kappa, SIDE)
        guard = fineness.guard_pixels(cell.plate, cell.grid())
        usual, tight = (solve(cell, cell.grid(), guard, each) for each in RESIDUALS)
        found, exact = (each.responses[0].leaving[1] for each in (usual, tight))
        change = (found - exact).norm() / exact.norm()
        print(f"n {n}, kappa {kappa}: {usual.sweeps} sweeps. With {tight.sweeps}, the field moves by {change:.1%}")
        for side in () if kappa else PERIODS:
            kept = (kept_energy(random_cell(n, 0, side), each) for each in RESIDUALS)
            print(f"  a period of {side} pixels keeps this share of the energy:", *kept, flush=True)


if __name__ == "__main__":
    main()
