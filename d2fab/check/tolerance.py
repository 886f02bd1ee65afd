"""Monte Carlo over all errors together."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from d2fab.check.draws import Draws
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream
from d2fab.progress import Progress

_ALLOWED_LOSS = 0.02  # below the nominal accuracy, where the design requires none


def required_accuracy(design: Design, nominal: float) -> float:
    required = design.check.required_accuracy
    return max(round(nominal - _ALLOWED_LOSS, 10), 0) if required == "auto" else required


def simulate_made_stacks(
    design: Design, draws: Draws, progress: Progress, designed: tuple[float, float] | None = None
) -> dict[str, Any]:
    """The figures of report.json's `tolerance`.

    A part with measured plates is held to the `designed` accuracies, lest a botched plate lower its own requirement.
    """
    bench, check = draws.bench, design.check
    nominal, nominal_moved = bench.accuracies(draws.nominal)
    required, required_moved = (required_accuracy(design, each) for each in designed or (nominal, nominal_moved))
    trials = list(dict.fromkeys([bench.transformed, bench.upright]))  # one, if the design transforms nothing
    shortcut = check.draws > check.full_draws
    drawn, errors = np.empty((check.draws, 2)), np.empty((check.full_draws * shortcut, 2))
    with progress.task("Tolerance", check.draws) as advance:
        for number in range(check.draws):
            made = draws.make(design.process, Stream.WORKSHOP, number)
            drawn[number] = (draws.quickly if shortcut else draws.in_full)(made, trials, number)
            advance(f"mean accuracy {drawn[: number + 1, 1].mean():.2%}")
    with progress.task("Checking the shortcut against the full model", len(errors)) as advance:
        for number in range(len(errors)):
            made = draws.make(design.process, Stream.WORKSHOP, number)
            errors[number] = drawn[number] - draws.in_full(made, trials, number)
            advance(f"off by {100 * errors[number, 1]:+.2f} points")
    return {
        "model": draws.part.model,
        "draws": check.draws,
        **summarise(drawn[:, 1], nominal, required, errors[:, 1]),
        "transformed": summarise(drawn[:, 0], nominal_moved, required_moved, errors[:, 0]),
    }


def summarise(accuracies: np.ndarray, nominal: float, required: float, errors: np.ndarray) -> dict[str, Any]:
    figures: dict[str, Any] = dict.fromkeys(("mean", "p05", "yield", "yield_interval"))
    if len(accuracies):
        passed = int(np.sum(accuracies >= required))
        figures = {
            "mean": float(accuracies.mean()),
            "p05": float(np.percentile(accuracies, 5)),
            "yield": passed / len(accuracies),
            "yield_interval": list(map(float, binomtest(passed, len(accuracies)).proportion_ci(0.95, "wilson"))),
        }
    listed = {"accuracies": accuracies.tolist(), "shortcut_errors": errors.round(10).tolist()}
    return {"nominal": nominal, "required_accuracy": required} | figures | listed
