"""How well the stack without errors classifies: in training, by class, and with the objects moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from d2fab.design.schema import Robustness
from d2fab.design.units import short_quantity
from d2fab.report.pictures import SHARE, ColourBar, picture, side_for
from d2fab.report.plots import Axis, Chart, Mark, accuracy_axis
from d2fab.report.verdict import Report

_MOST_POINTS = 300
_MOST_CLASSES_IN_A_TABLE = 16
_MOST_MISTAKES = 5
_CONFUSION_PIXELS = 100_000
_SWEEP_UNITS = {"shift": "m", "scale": "%", "rotation": "rad"}


@dataclass(frozen=True)
class Confusion:
    """`rows` hold each class's name, and its counts with their shares. Many classes get a `picture` instead."""

    rows: list[tuple[str, list[tuple[int, float]]]]
    picture: str | None
    mistakes: list[tuple[str, str, int]]  # true class, class read, count
    bar = ColourBar(SHARE, "none of the class", "all")


def learning_curve(report: Report) -> Chart | None:
    if "fidelity" in report:
        return _curve(report, "fidelity", "Fidelity at each step", Axis("fidelity", 0, 1.02, "%"))
    title = "Accuracy during each epoch" if "unitary" in report else "Accuracy on each step's batch"
    return _curve(report, "batch_accuracy", title, Axis("accuracy", 0, 1.02, "%"))


def loss_curve(report: Report) -> Chart | None:
    losses = report["training"]["loss"]
    low, high = min(losses, default=0), max(losses, default=0)
    margin = 0.06 * (high - low) or 1
    return _curve(report, "loss", "Squared error of the field", Axis("loss", max(low - margin, 0), high + margin))


def _curve(report: Report, key: str, title: str, y: Axis) -> Chart | None:
    if not len(values := np.array(report["training"][key])):
        return None
    runs = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
    points = [(float(run.mean()) + 1, float(values[run].mean())) for run in runs]
    x = Axis("epoch" if "unitary" in report else "step", 0, len(values), whole=True)
    return Chart(title, x, y, points, width=330, height=170)


def sweep_charts(trained: Robustness, report: Report) -> list[Chart]:
    sweeps, charts = report["sweeps"], []
    accuracy = accuracy_axis(value for name in _SWEEP_UNITS for value in sweeps[name]["accuracies"])
    for name, unit in _SWEEP_UNITS.items():
        sizes, reach = sweeps[name]["sizes"], getattr(trained, name)
        stated = f"{100 * reach:.3g}%" if unit == "%" else short_quantity(reach, unit)
        marks = [Mark("stated", f"trained for ±{stated}", x=reach)] if reach else []
        points = list(zip(sizes, sweeps[name]["accuracies"], strict=True))
        charts.append(Chart(name.capitalize(), Axis("up to ±size", 0, sizes[-1], unit), accuracy, points, marks))
    return charts


def confusion(classes: Sequence[str], report: Report) -> Confusion:
    counts = np.array(report["confusion"])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    wrong = counts - np.diag(counts.diagonal())
    commonest = (divmod(int(cell), len(classes)) for cell in np.argsort(-wrong, None, "stable")[:_MOST_MISTAKES])
    mistakes = [(classes[true], classes[read], int(wrong[true, read])) for true, read in commonest if wrong[true, read]]
    if len(classes) > _MOST_CLASSES_IN_A_TABLE:
        return Confusion([], picture(shares, 0, 1, SHARE, side_for(1, _CONFUSION_PIXELS)), mistakes)
    cells = (list(zip(*row, strict=True)) for row in zip(counts.tolist(), shares.tolist(), strict=True))
    return Confusion(list(zip(classes, cells, strict=True)), None, mistakes)
