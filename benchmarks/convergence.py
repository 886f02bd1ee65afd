"""How the thick model changes with finer samples and more slices.

Run `python benchmarks/convergence.py BUILD`. To keep it quick, the test set is projected on its leading modes.
"""

import sys
from pathlib import Path

from d2fab.compiler.stored import read_build
from d2fab.design.fabricated import as_designed
from d2fab.design.sampling import Slices
from d2fab.optics.assembly import Assembly
from d2fab.tolerance.evaluation import Evaluation

SETTINGS = ((1, 6), (2, 3), (2, 6), (2, 15), (3, 6), (4, 6), (4, 30))  # samples across a pixel, and slices


def main(folder: Path) -> None:
    stored = read_build(folder)
    design, geometry = stored.plan.design, stored.plan.geometry
    trial = Evaluation(design, geometry, stored.plan.load_dataset().test).upright
    made, results = as_designed(geometry, geometry.plate.thickness(stored.levels)), []
    for samples, slices in SETTINGS:
        system = Assembly(made, "thick", samples, Slices(slices)).whole()
        powers = trial.approximate_basis.powers(system)
        results.append((trial.accuracy(system, powers), system.detectors.scores(powers), powers.mean()))
    print("samples  slices  accuracy on modes  rms of the scores from the finest  power over the finest's")
    _, finest, power = results[-1]
    for (samples, slices), (accuracy, scores, mean) in zip(SETTINGS, results, strict=True):
        change = (scores - finest).square().mean().sqrt()
        print(f"{samples:7} {slices:7} {accuracy:18.2%} {change:34.4f} {mean / power:24.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
