"""How well a stack without errors classifies: by class, and with the objects transformed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from d2fab.design.schema import Robustness
from d2fab.design.units import short_quantity
from d2fab.report.charts import Axis, Chart, Mark, score_axis
from d2fab.report.pictures import SHARE, ColourBar, picture, side_for
from d2fab.report.tables import percentage
from d2fab.tolerance.records import Sweep, Sweeps

_MOST_CLASSES_IN_A_TABLE = 16
_MOST_MISTAKES = 5
_CONFUSION_PIXELS = 100_000
_TRANSFORMATION_UNITS = {"shift": "m", "scale": "%", "rotation": "rad"}


class Mistake(NamedTuple):
    """So many `pictures` of one class were read as another."""

    true_class: str
    read_as: str
    pictures: int


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, ready to be shown.

    Attributes:
        rows: Each true class's name, and its cells as a count and a share of that class.
        picture: The shares as a picture, in place of the rows if there are many classes.
        mistakes: The commonest ones.
    """

    rows: list[tuple[str, list[tuple[int, float]]]]
    picture: str | None
    mistakes: list[Mistake]
    bar: ClassVar[ColourBar] = ColourBar(SHARE, "none of the class", "all")


def confusion(classes: Sequence[str], matrix: Sequence[Sequence[int]]) -> Confusion:
    """Prepare the counts of test pictures, given as [true class][class read], for the page."""
    counts = np.array(matrix)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    wrong = counts - np.diag(counts.diagonal())
    mistakes = []
    for cell in np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MISTAKES]:
        true, read = divmod(int(cell), len(classes))
        if wrong[true, read]:
            mistakes.append(Mistake(classes[true], classes[read], int(wrong[true, read])))
    if len(classes) > _MOST_CLASSES_IN_A_TABLE:
        return Confusion([], picture(shares, 0, 1, SHARE, side_for(1, _CONFUSION_PIXELS)), mistakes)
    rows = [
        (name, list(zip(counts[label].tolist(), shares[label].tolist(), strict=True)))
        for label, name in enumerate(classes)
    ]
    return Confusion(rows, None, mistakes)


def transformation_charts(trained_for: Robustness, sweeps: Sweeps) -> list[Chart]:
    """Chart the accuracy against the objects' shift, scale and rotation, all on one scale of accuracy."""
    curves: dict[str, Sweep] = {name: getattr(sweeps, name) for name in _TRANSFORMATION_UNITS}
    y = score_axis("accuracy", (accuracy for curve in curves.values() for accuracy in curve.accuracies))
    charts = []
    for name, curve in curves.items():
        unit = _TRANSFORMATION_UNITS[name]
        half_width = getattr(trained_for, name)
        stated = percentage(half_width) if unit == "%" else short_quantity(half_width, unit)
        marks = [Mark("stated", f"trained for ±{stated}", x=half_width)] if half_width else []
        x = Axis("up to ±size", 0, curve.sizes[-1], unit)
        charts.append(Chart(name.capitalize(), x, y, list(zip(curve.sizes, curve.accuracies, strict=True)), marks))
    return charts
