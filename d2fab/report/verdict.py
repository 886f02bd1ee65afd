"""What the figures of report.json mean for someone who is about to make the part."""

from typing import Any

import numpy as np

from d2fab.design.advice import relief_is_deep
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design, Robustness

Report = dict[str, Any]

_ALLOWED_LOSS = 0.02  # below the nominal accuracy, where the design requires none
_LIKELY, _UNLIKELY = 0.9, 0.5
_LEAST_SKILL = 0.15  # of the way from guessing to a perfect score
_NO_CLASSIFIER = (
    "Do not make these plates: they do little better than guessing. "
    "Check the warnings, train.steps, and that light reaches the detectors."
)


def summarise_draws(design: Design, nominal: float, accuracies: list[float]) -> Report:
    required = design.check.required_accuracy
    if required == "auto":
        required = max(round(nominal - _ALLOWED_LOSS, 10), 0)
    drawn = np.array(accuracies)
    figures = [drawn.mean(), np.percentile(drawn, 5), np.mean(drawn >= required)] if accuracies else [None] * 3
    return {
        "draws": len(accuracies),
        **{
            key: None if value is None else float(value)
            for key, value in zip(("mean", "p05", "yield"), figures, strict=True)
        },
        "required_accuracy": required,
        "accuracies": accuracies,
    }


def judge(design: Design, geometry: Geometry, report: Report, altered: list[str]) -> Report:
    """The headline accuracy and the verdict. `altered` names exported files that are no longer as written."""
    source = next(iter(design.export.formats()))
    accuracy, tolerance, check = report["exports"][source]["accuracy"], report["tolerance"], design.check
    failures = []
    if check.required_accuracy != "auto" and accuracy < check.required_accuracy:
        failures.append(f"check.required_accuracy is {check.required_accuracy:.2%}, but the files give {accuracy:.2%}.")
    if check.required_yield > (tolerance["yield"] or 0):
        failures.append(
            f"check.required_yield is {check.required_yield:.0%}, but the yield is {tolerance['yield']:.0%}."
        )
    lines = [
        f"{accuracy:.2%} of {report['test_images']:,} test images are classified correctly by the {source.upper()} "
        "files, in the thin model.",
        _outlook(tolerance) if _beats_guessing(accuracy, geometry.classes) else _NO_CLASSIFIER,
        *_altered_files(altered),
        *_caveats(geometry, source),
    ]
    return {
        "headline": {"accuracy": accuracy, "export": source, "model": "thin"},
        "verdict": {"passed": not failures, "lines": [f"Failed: {failure}" for failure in failures] + lines},
    }


def figure_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    """The figures as a table, for the terminal and the page."""

    def accuracy(plain: float, transformed: float) -> str:
        return f"{plain:.2%}" + ("" if design.robustness == Robustness() else f"; {transformed:.2%} transformed")

    rows = [("trained levels", accuracy(report["accuracy"]["thin"], report["accuracy"]["thin_transformed"]))]
    for name, figures in report["exports"].items():
        label = f"{name.upper()} files" + (" (phase only)" if name == "slm" else "")
        rows.append((label, accuracy(figures["accuracy"], figures["accuracy_transformed"])))
    tolerance = report["tolerance"]
    if tolerance["draws"]:
        rows.append(("with workshop errors", f"mean {tolerance['mean']:.2%}; 5th percentile {tolerance['p05']:.2%}"))
    if tolerance["truncation_error"] is not None:
        rows.append(("error of using modes", f"{100 * tolerance['truncation_error']:+.2f} points in the first draw"))
    rows.append(("efficiency", f"{100 * report['efficiency']:.3g}% of the light reaches the correct detector"))
    return rows


def _beats_guessing(accuracy: float, classes: int) -> bool:
    return accuracy > 1 / classes + _LEAST_SKILL * (1 - 1 / classes)


def _altered_files(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"Caution: these files are missing or have changed, and the figures are for them as they were written: "
        f"{', '.join(names)}. `d2fab export` writes them again."
    ]


def _outlook(tolerance: Report) -> str:
    if not tolerance["draws"]:
        return "Workshop errors were not simulated (check.draws = 0)."
    share = tolerance["yield"]
    outlook = "Likely" if share >= _LIKELY else "Unlikely" if share < _UNLIKELY else "Not certain"
    return (
        f"{outlook} to survive the workshop's errors: {share:.0%} of {tolerance['draws']} simulated stacks "
        f"reach {tolerance['required_accuracy']:.2%}."
    )


def _caveats(geometry: Geometry, source: str) -> list[str]:
    if source == "slm" or not relief_is_deep(geometry):
        return []
    plate = geometry.plate
    return [
        f"Caution: the relief is {(plate.top - plate.bottom) / plate.wavelength:.3g} wavelengths deep on a pitch of "
        f"{geometry.grid.pitch / plate.wavelength:.3g}, so light spreads inside real plates. The thin model leaves "
        "that out, and the made part may score many points lower."
    ]
