"""The time of training and of judging in light of eight wavelengths, over that in light of one.

Run `python benchmarks/wavelengths.py` on an idle core. The two take turns, and the best of three rounds counts.
"""

import time
from pathlib import Path

from d2fab.compiler.plan import make_plan
from d2fab.runtime.progress import Progress
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.train.classification import Classification
from d2fab.train.loop import train

DESIGN = Path(__file__).parent.parent / "designs" / "quickstart.toml"
EIGHT = [f"{750 + 5 * step} um" for step in (0, -4, -3, -2, -1, 1, 2, 3)]


def seconds(wavelengths: list[str]) -> tuple[float, float]:
    """Return the time of 20 steps against errors, and of the test set through the thick plates."""
    plan = make_plan(DESIGN, {"light.wavelength": wavelengths, "train.steps": 20})
    data = plan.load_dataset()
    started = time.process_time()
    levels = train(plan.design, plan.geometry, Classification(data.train), None, Progress(False)).levels
    trained = time.process_time()
    stack = ModelledStack(plan.geometry, plan.geometry.plate.thickness(levels), "thick")
    Evaluation(plan.design, plan.geometry, data.test).upright.accuracy(stack.system)
    return trained - started, time.process_time() - trained


def main() -> None:
    rounds = [(seconds(EIGHT[:1]), seconds(EIGHT)) for _ in range(3)]
    for number, stage in enumerate(("training", "judging")):
        one, eight = (min(each[light][number] for each in rounds) for light in (0, 1))
        print(f"{stage}: {one:.1f} s for one wavelength and {eight:.1f} s for eight, which is {eight / one:.1f} times")


if __name__ == "__main__":
    main()
