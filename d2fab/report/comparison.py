"""A family of builds side by side: a summary, and a table and a plot of each curve."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from d2fab.design.schema import Design
from d2fab.report.charts import Point
from d2fab.report.comparison_plots import Curve, plot_accuracy, plot_learning
from d2fab.report.model import Report, given
from d2fab.report.presenters import presenter_class
from d2fab.report.presenters.base import Standing

# The key of [robustness] that each curve widens, and the side to which it keeps the scale.
CURVES = {
    "shift": ("shift", 0),
    "scale": ("scale", 0),
    "expansion": ("scale", 1),
    "shrinkage": ("scale", -1),
    "rotation": ("rotation", 0),
}
FILES = ("summary.csv", *(f"{curve}.{suffix}" for curve in (*CURVES, "learning") for suffix in ("csv", "png")))

_SUMMARY_COLUMNS = (
    "design",
    "folder",
    "model",
    "accuracy",
    "accuracy_transformed",
    "validation",
    "tolerance_p05",
    "steps",
    "train_seconds",
    "passed",
)
_SIZE_COLUMNS = {"shift": "shift_wavelengths", "scale": "scale", "rotation": "rotation_degrees"}
_AXIS_TITLES = {
    "shift": "objects shifted by up to ± this many wavelengths, in x and in y",
    "scale": "objects scaled by up to ± this fraction",
    "expansion": "objects expanded by up to this fraction",
    "shrinkage": "objects shrunk by up to this fraction",
    "rotation": "objects turned by up to ± this many degrees",
}


@dataclass(frozen=True)
class Entry:
    """One finished build of a sweep.

    Attributes:
        label: What sets it apart from the others.
        folder: The name of its folder.
        accuracies: By the name of a curve and the half-width of its transformation, in metres, radians or a fraction.
    """

    label: str
    folder: str
    design: Design
    report: Report
    accuracies: Mapping[tuple[str, float], float]

    @property
    def passed(self) -> bool:
        """Whether the build's verdict has no failure."""
        return given(self.report.verdict).passed

    @property
    def standing(self) -> Standing:
        """The figures by which it is compared, and the model that they are for."""
        return presenter_class(self.design).standing(self.design, self.report)

    @property
    def losses(self) -> Sequence[float]:
        """The loss at each step, of which there are none if the build did not train its layers."""
        return self.report.training.loss if self.report.training else ()

    @property
    def train_seconds(self) -> float:
        """How long the training took."""
        return self.report.seconds.get("train", 0)

    def curve(self, name: str) -> list[Point]:
        """Return (half-width, accuracy) along one curve, with shifts in wavelengths and rotations in degrees."""
        unit = {"shift": self.design.light.wavelength, "rotation": math.pi / 180}.get(name, 1)
        return [(round(size / unit, 9), value) for (curve, size), value in self.accuracies.items() if curve == name]


def summary_rows(entries: Sequence[Entry]) -> list[tuple[str, ...]]:
    """Return the summary for the terminal: a heading, and then a row for each build."""
    names = {entry.standing.score_name for entry in entries}
    name = names.pop() if len(names) == 1 else "score"
    any_transformed = any(entry.standing.score_transformed is not None for entry in entries)
    rows: list[tuple[str, ...]] = [("design", "model", name, "transformed" if any_transformed else "", "training", "")]
    for entry in entries:
        standing = entry.standing
        transformed = "" if standing.score_transformed is None else f"{standing.score_transformed:.2%}"
        seconds = f"{entry.train_seconds:.0f} s"
        failure = "" if entry.passed else "failed: see its report.html"
        rows.append((entry.label, standing.model, f"{standing.score:.2%}", transformed, seconds, failure))
    return rows


def write_comparison(folder: Path, entries: Sequence[Entry]) -> None:
    """Write the `FILES` into a folder, leaving out the curves along which no build was tested."""
    _write_csv(folder / "summary.csv", _SUMMARY_COLUMNS, map(_summary_line, entries))
    _write_learning(folder, entries)
    for name in CURVES:
        tested = [entry for entry in entries if entry.curve(name)]
        if tested:
            _write_curve(folder, name, tested)


def _summary_line(entry: Entry) -> tuple[object, ...]:
    standing = entry.standing
    training = entry.report.training
    validation = training.validation if training else None
    tolerance = entry.report.tolerance
    return (
        entry.label,
        entry.folder,
        standing.model,
        standing.score,
        standing.score if standing.score_transformed is None else standing.score_transformed,
        validation.accuracy if validation else None,
        tolerance.p05 if tolerance else None,
        training.steps if training else None,
        entry.train_seconds,
        entry.passed,
    )


def _write_learning(folder: Path, entries: Sequence[Entry]) -> None:
    rows = ((entry.label, step, loss) for entry in entries for step, loss in enumerate(entry.losses, start=1))
    _write_csv(folder / "learning.csv", ["design", "step_or_epoch", "loss"], rows)
    step_words = {presenter_class(entry.design).step_word for entry in entries}
    step_word = step_words.pop() if len(step_words) == 1 else "step"
    plot_learning(folder / "learning.png", [(entry.label, entry.losses) for entry in entries], step_word)


def _write_curve(folder: Path, name: str, entries: Sequence[Entry]) -> None:
    key, _ = CURVES[name]
    rows = ((entry.label, entry.standing.model, *point) for entry in entries for point in entry.curve(name))
    _write_csv(folder / f"{name}.csv", ["design", "model", _SIZE_COLUMNS[key], "accuracy"], rows)

    models = sorted({entry.standing.model for entry in entries})
    curves = []
    for entry in entries:
        label = f"{entry.label} ({entry.standing.model})" if len(models) > 1 else entry.label
        curves.append(Curve(label, entry.curve(name)))
    plot_accuracy(folder / f"{name}.png", curves, f"{name}, {' and '.join(models)} model", _AXIS_TITLES[name])


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(_not_a_formula, row) for row in rows)


def _not_a_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would otherwise compute."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
