"""The verdict, figures and charts of a digital network and its frames."""

from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report.accuracy import learning_curve, loss_curve
from d2fab.report.verdict import Report, altered_files, beats_guessing, broken_rules

_GOOD_AGREEMENT, _GOOD_EQUIVALENCE, _POOR_FIELD = 0.99, 1e-3, 0.25
_GUESSING = "Caution: that is little better than guessing. Raise unitary.epochs, or try another train.learning_rate."
_ONE_INPUT = (
    "Caution: each set of frames holds for one input only. The computer has already classified that input in order to "
    "compute them. The fixed masks by themselves classify nothing."
)


def judge(design: Design, geometry: Geometry, report: Report, altered: list[str]) -> Report:
    accuracy, figures = report["accuracy"], report["unitary"]
    routes = [each for encodings in figures["frames"].values() for each in encodings.values()]
    least, dimmest = (min(each[key] for each in routes) for key in ("agreement", "efficiency"))
    control, error = (max(each[key] for each in routes) for key in ("agreement_for_another_input", "field_error"))
    same = "; they are the same cases" * (design.input.dataset == "xor")
    lines = [
        f"The digital network classifies {accuracy['test']:.2%} of {report['test_images']:,} test images correctly, "
        f"and {accuracy['training']:.2%} of the {report['training']['images']:,} that it was trained on{same}.",
        *([] if beats_guessing(accuracy["test"], geometry.classes) else [_GUESSING]),
        _ONE_INPUT,
        f"{'Caution: light' if least < _GOOD_AGREEMENT or error > _POOR_FIELD else 'Light'} through the exported "
        f"frames and the {figures['masks_from'].upper()} masks gives the digital network's class for "
        f"{'at least ' * (least < 1)}{least:.1%} of {figures['checked']:,} samples in each encoding, with the field up "
        f"to {error:.0%} off, in the thin model. As little as {dimmest:.0e} of the light reaches the winning detector.",
        f"The frames hold the answer: with an object of another class, they still give it {control:.0%} of the time.",
        *_darkness(figures),
        "Errors of the workshop and the bench are not simulated. "
        "Masks that are 0.01 rad off can ruin the phase-only field.",
        *altered_files(altered),
    ]
    failures, required = broken_rules(report), design.check.required_accuracy
    if required != "auto" and accuracy["test"] < required:
        failures += [f"Failed: check.required_accuracy is {required:.2%}, but the test gives {accuracy['test']:.2%}."]
    return {
        "headline": {"accuracy": accuracy["test"], "export": None, "model": "digital"},
        "verdict": {"passed": not failures, "lines": failures + lines},
    }


def figure_rows(design: Design, report: Report) -> list[tuple[str, str]]:
    accuracy, figures, validation = report["accuracy"], report["unitary"], report["training"]["validation"]
    rows = [("training accuracy", f"{accuracy['training']:.2%}")]
    rows += [("validation accuracy", f"{validation['accuracy']:.2%}")] if validation["images"] else []
    rows += [("test accuracy", f"{accuracy['test']:.2%}")]
    if design.unitary and design.unitary.fill < 1:
        rows += [("test accuracy, with the mean mask for the pinholes", f"{accuracy['test_averaged']:.2%}")]
    rows += [(key.replace("_", " "), f"{figures[key]:.1e}") for key in ("unitarity_error", "equivalence_error")]
    rows += [
        (
            f"{role} frames, {encoding.replace('_', ' ')}",
            f"{each['agreement']:.1%} the same class; field {each['field_error']:.1%} off; "
            f"{each['efficiency']:.1e} of the light on the winner",
        )
        for role, encodings in figures["frames"].items()
        for encoding, each in encodings.items()
    ]
    return rows + [
        (
            f"{name.upper()} masks, read back",
            f"{each['wrong_pinholes']} pinholes wrong; {each['phase_error']:.3f} rad off",
        )
        for name, each in report["exports"].items()
    ]


def page_values(report: Report, light: Mapping[str, NDArray[Any]], layer: str) -> dict[str, Any]:
    return {"charts": [chart for chart in (loss_curve(report), learning_curve(report)) if chart]}


def _darkness(figures: Report) -> Iterator[str]:
    if figures["equivalence_error"] > _GOOD_EQUIVALENCE:
        yield (
            "Caution: for some samples, no light reaches pixels that the digital network wants lit, and a passive "
            "modulator cannot supply it. Raise unitary.fill or layers.spacing, or try another seed."
        )
