"""The accuracy that is predicted from a simulated scan, against that of the part which was scanned.

Run `python benchmarks/measured.py BUILD`. Plate 2 is made badly enough to lose accuracy, so there is a loss to predict.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scans import simulate_scan
from scipy import ndimage

from d2fab.compiler.judging import judge_of
from d2fab.compiler.scans import Scans
from d2fab.compiler.stored import read_build
from d2fab.runtime.progress import Progress
from d2fab.tolerance.evaluation import Evaluation

ROUGHNESS, WAVINESS, SHRINKAGE = 40e-6, 40e-6, 0.05


def main(folder: Path) -> None:
    stored, rng = read_build(folder), np.random.default_rng(0)
    geometry = stored.plan.geometry
    design = geometry.plate.thickness(stored.levels)
    waves = ndimage.gaussian_filter(rng.normal(size=geometry.grid.shape), 4)
    made = design[1] * (1 - SHRINKAGE) + WAVINESS * waves / waves.std() + rng.normal(0, ROUGHNESS, waves.shape)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "scan.csv"
        np.savetxt(path, 1e6 * simulate_scan(made, geometry.grid.pitch, rng), "%.2f", delimiter=",")
        measured, _ = Scans([f"2={path}"]).read(stored, Progress(True))
    trial = Evaluation(stored.plan.design, geometry, stored.plan.load_dataset().test).upright
    judge = judge_of(stored.plan, sampling=stored.report.sampling)
    for name, plate in (("as designed", design[1]), ("the part", made), ("from its scan", measured[1])):
        thickness = design.copy()
        thickness[1] = plate
        part = judge.in_model(thickness, "thick")
        print(f"{name:14} {trial.accuracy(part.system):.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
