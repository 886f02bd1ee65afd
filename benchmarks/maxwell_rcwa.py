"""The three plate models against rigorous coupled-wave analysis (RCWA), on periodic cells.

Run `python benchmarks/maxwell_rcwa.py [BUILD]`, after `pip install fmmax`. A build of `mnist_shift` adds patches of its
trained plates to the gratings.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from maxwell_cells import PLATE, Cell, Waves, binary, blazed, overlap, power, trained_levels
from maxwell_models import maxwell, plate_row, thick, thin
from maxwell_solvers import by_fmmax, extrapolated_grcwa, transmitted

Order = tuple[int, int]

# Slanted light is one of the cell's own orders. For each period in pixels, these are the ones that light a grating.
GRATING_ORDERS = {9: [(0, 0), (2, 0)], 5: [(0, 0), (1, 0)], 3: [(0, 0), (1, 0)]}
GRATING_HARMONICS = 81
GRCWA_HARMONICS = 160

PATCHES = 5
PATCH_ORDERS = [(0, 0), (1, 0), (-1, 1)]
PATCH_HARMONICS = 400

FINER = 2  # times the samples and the slices
FINER_TOLERANCE = 0.002


def figures(found: Waves, exact: Waves) -> str:
    """Return the mean and the worst overlap, and the least and the greatest error of the power."""
    overlaps = overlap(found, exact)
    errors = power(found) / power(exact) - 1
    return f"{overlaps.mean():.5f} {overlaps.min():.5f} {errors.min():+7.1%} {errors.max():+7.1%}"


def compare(name: str, cells: Sequence[Cell], matrices: Sequence[Waves], orders: Sequence[Order]) -> None:
    def finer(cell: Cell, order: Order) -> Waves:
        return maxwell(cell, order, plate_row([cell], finer=FINER, tolerance=FINER_TOLERANCE))

    for order in orders:
        exact = np.array([transmitted(cell, matrix, order) for cell, matrix in zip(cells, matrices, strict=True)])
        angle = math.degrees(math.asin(math.hypot(*(order / cells[0].periods))))
        found = (np.array([model(cell, order) for cell in cells]) for model in (maxwell, finer, thick, thin))
        crossed = (abs(exact[:, [0, 1], [1, 0]]) ** 2).sum() / power(exact).sum()
        print(f"{name:10} {angle:3.0f}°", *(figures(each, exact) for each in found), f"{crossed:.1%}", sep=" | ")


def doubt(name: str, cell: Cell, other: Waves, reference: Waves, orders: Sequence[Order]) -> None:
    """Print how far another solution by RCWA is from the reference."""
    found, exact = (np.array([transmitted(cell, matrix, order) for order in orders]) for matrix in (other, reference))
    print(f"    {name}: {figures(found, exact)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", help="a build folder")
    build = parser.parse_args().build
    patches = [Cell(PLATE.thickness(levels)) for levels in trained_levels(build, PATCHES)] if build else []

    print("For each model: the mean and the worst overlap, and the least and the greatest error of the power.")
    print(f"{'cell':15}", *(f"{name:31}" for name in ("maxwell", "finer", "thick", "thin")), "crossed", sep=" | ")
    for grating in (binary, blazed):
        for period, orders in GRATING_ORDERS.items():
            cell = grating(period)
            reference = by_fmmax(cell, GRATING_HARMONICS)
            compare(f"{grating.__name__}, {period}", [cell], [reference], orders)
            doubt("grcwa, extrapolated", cell, extrapolated_grcwa(cell, GRCWA_HARMONICS), reference, orders)
    if patches:
        references = [by_fmmax(cell, PATCH_HARMONICS) for cell in patches]
        compare("trained", patches, references, PATCH_ORDERS)
        coarser = by_fmmax(patches[0], PATCH_HARMONICS // 2)
        doubt("the first patch with half the harmonics", patches[0], coarser, references[0], PATCH_ORDERS)


if __name__ == "__main__":
    main()
