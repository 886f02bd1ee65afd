"""The Maxwell model against Meep, on two trained plates with the gap and the echoes between them.

Run `python benchmarks/maxwell_meep.py BUILD PYTHON`, with a build of `mnist_shift` and a Python that has Meep.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from maxwell_cells import PITCH, PLATE, Array, Cell, Waves, overlap, power, trained_levels
from maxwell_models import PeriodicGap, into_orders, maxwell, plate_row

from d2fab.design.full_wave import fineness
from d2fab.design.grid import Grid
from d2fab.optics import FreeSpace
from d2fab.optics.field import Plane
from d2fab.optics.maxwell.echoes import PlateRow
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.optics.plates.full_wave import TOLERANCE
from d2fab.optics.surfaces import split_pixels

GAP = 2.0
BEHIND = 0.4
PERIODIC_SAMPLES = (8, 12)  # Meep's, across a pixel. Its error falls with their square.
FINITE_SAMPLES = (10, 20)

FINITE = Grid(24, 40, PITCH)
WAISTS = (4.0, 2.5)  # along x and y
REFINEMENT = 2  # of the grid between the plates, as in a design with so short a gap


def by_meep(python: Path, thickness: Array, samples: int, waist: float, along: tuple[float, float]) -> dict[str, Waves]:
    index = complex(PLATE.n, PLATE.kappa)
    fixed = {"pitch": PITCH, "index": index, "top": PLATE.top, "gap": GAP, "behind": BEHIND}
    with tempfile.TemporaryDirectory() as folder:
        scene, light = (Path(folder, name) for name in ("scene.npz", "light.npz"))
        np.savez(scene, thickness=thickness, samples=samples, waist=waist, along=along, **fixed)
        script = Path(__file__).with_name("maxwell_fdtd.py")
        subprocess.run([python, script, scene, light], check=True, stdout=subprocess.DEVNULL)
        with np.load(light) as stored:
            return dict(stored)


def spectrum(solved: dict[str, Waves], name: str, cell: Cell) -> Waves:
    """Return the orders [x y, order] of Meep's light."""
    x, y = (
        np.exp(-1j * math.tau * np.outer(sines, solved[axis])) for sines, axis in zip(cell.sines, "xy", strict=True)
    )
    return np.einsum("cxy,ox,oy->co", solved[name], x, y)


def without_echoes(rows: list[PlateRow], gap: PeriodicGap | FreeSpace, light: torch.Tensor) -> torch.Tensor:
    """Return the light behind two plates that are solved one after the other."""
    first, second = rows
    return second(gap(Plane(first.mesh.grid, 1, dtype=light.dtype).field(first(light))).values)


def show(name: str, found: Waves, exact: Waves) -> None:
    error = power(found) / power(exact) - 1
    print(f"  {name:34} overlap {overlap(found, exact):.4f}  power {error:+.1%}", flush=True)


def periodic(python: Path, levels: list[np.ndarray], keep: Path | None) -> None:
    cells = [Cell(PLATE.thickness(each)) for each in levels]
    cell = cells[0]
    by_samples = []
    for samples in PERIODIC_SAMPLES:
        solved = by_meep(python, PLATE.thickness(levels), samples, waist=0, along=(1, 0))
        on_top = spectrum(solved, "leaving", cell) * np.exp(-1j * math.tau * BEHIND * cell.cosines)
        by_samples.append(cell.amplitudes(on_top / spectrum(solved, "arriving", cell)[0, 0]))
    coarse, exact = by_samples
    if keep:
        parts = np.stack([exact.real, exact.imag], axis=-1).round(5)
        keep.write_text(
            json.dumps({"levels": np.array(levels).tolist(), "gap": GAP, "amplitudes": parts.tolist()}) + "\n"
        )

    print(f"Periodic cells, against Meep with {PERIODIC_SAMPLES[1]} samples across a pixel")
    show("maxwell", maxwell(cell, (0, 0), plate_row(cells, GAP))[0], exact)
    show("maxwell, twice as fine", maxwell(cell, (0, 0), plate_row(cells, GAP, 2, TOLERANCE / 10))[0], exact)
    rows = [plate_row([each]) for each in cells]
    waves = cell.plane_waves(rows[0].mesh.grid.cols // cell.grid().cols)
    leaving = without_echoes(rows, PeriodicGap(GAP), torch.from_numpy(np.stack([waves[0], 0 * waves[0]]))).numpy()
    show("maxwell, no echoes between plates", cell.amplitudes(into_orders(leaving, waves)), exact)
    show(f"Meep with {PERIODIC_SAMPLES[0]} samples", coarse, exact)


def finite(python: Path, levels: list[np.ndarray]) -> None:
    """The relief does not vary along y, so the model's light, summed along y, is what Meep finds in two dimensions."""
    thickness = PLATE.thickness(levels)
    grid = Grid(FINITE.rows * REFINEMENT, FINITE.cols * REFINEMENT, PITCH / REFINEMENT)
    plane = Plane(grid, 1, dtype=torch.complex128)
    samples = math.ceil(fineness.samples_across(PLATE, FINITE) / REFINEMENT)
    slices = fineness.slices_in(PLATE, PLATE.relief)
    mesh = Mesh.spanning(grid, PLATE, (PLATE.bottom, PLATE.top), samples, slices, fineness.guard_pixels(PLATE, grid))
    whole = torch.from_numpy(thickness).expand(-1, *FINITE.shape)
    plates = [permittivity(mesh, split_pixels(each, samples * REFINEMENT)) for each in whole]

    window = Cell(thickness[0])  # whose orders are the plane waves that travel
    waves = window.plane_waves(REFINEMENT)[:, :1]
    solved = [by_meep(python, thickness, each, WAISTS[0], along=(1, 1)) for each in FINITE_SAMPLES]
    arriving = [spectrum(each, "arriving", window) for each in solved]
    coarse, exact = (
        window.amplitudes(spectrum(each, "leaving", window) / beam[:, :1])
        for each, beam in zip(solved, arriving, strict=True)
    )
    along_y = torch.exp(-((plane.y / WAISTS[1]) ** 2))
    light = torch.from_numpy(np.tensordot(arriving[1] / arriving[1][:, :1], waves, 1)) * along_y / along_y.sum()

    def taken(on_top: torch.Tensor) -> Waves:
        behind = FreeSpace(BEHIND)(plane.field(on_top)).values
        return window.amplitudes(into_orders(behind.sum(1, keepdim=True).numpy(), waves))

    gap = FreeSpace(GAP)
    found = {
        "maxwell": taken(PlateRow(mesh, plates, [gap], plane, TOLERANCE)(light)),
        "maxwell, no echoes between plates": taken(
            without_echoes([PlateRow(mesh, [each], [], plane, TOLERANCE) for each in plates], gap, light)
        ),
        f"Meep with {FINITE_SAMPLES[0]} samples": coarse,
    }
    for axis, name in enumerate("xy"):  # in two dimensions, the polarisations do not mix
        print(f"Finite plates, E along {name}, against Meep with {FINITE_SAMPLES[1]} samples across a pixel")
        for model, amplitudes in found.items():
            show(model, amplitudes[[axis]], exact[[axis]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder")
    parser.add_argument("python", type=Path, help="a Python that can import meep")
    parser.add_argument("--keep", type=Path, help="a JSON file for Meep's periodic result, as the tests read it")
    given = parser.parse_args()
    periodic(given.python, trained_levels(given.build, 2), given.keep)
    finite(given.python, [patch[:1] for patch in trained_levels(given.build, 2, FINITE.cols)])


if __name__ == "__main__":
    main()
