"""What the figures of report.json mean for someone who is about to make the part."""

from collections.abc import Iterator
from typing import Any

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length, short_power, short_quantity

Report = dict[str, Any]

_LIKELY, _UNLIKELY = 0.9, 0.5
_LEAST_SKILL = 0.15  # of the way from guessing to a perfect score
_NOTABLE_LOSS = 0.01
_UNBALANCED = 2  # the commonest class over the rarest
_MOST_CULPRITS = 3
_NOT_SIMULATED = (
    "The files were written and read back, but no light was simulated. "
    "`d2fab check` measures the accuracy and the tolerance, and needs the data set."
)
_NO_CLASSIFIER = (
    "Do not make these plates: they do little better than guessing. "
    "Check the warnings, train.steps, and that light reaches the detectors."
)


def judge(design: Design, geometry: Geometry, report: Report, altered: list[str]) -> Report:
    """The headline accuracy and the verdict. `altered` names exported files that are no longer as written."""
    broken = broken_rules(report)
    if "accuracy" not in report:
        return {"verdict": {"passed": not broken, "lines": [*broken, _NOT_SIMULATED, *altered_files(altered)]}}
    source = "slm" if design.on_modulators else next(iter(design.export.formats()))
    accuracy, model = (report["exports"][source][key] for key in ("accuracy", "model"))
    kept = f", with {plates_named(report['kept'])} as measured" if "kept" in report and source != "slm" else ""
    useful = beats_guessing(accuracy, geometry.classes)
    lines = [
        f"{accuracy:.2%} of {report['test_images']:,} test images are classified correctly by the {source.upper()} "
        f"files, {_simulated_how(design, model)}{kept}.",
        *([] if useful else [_NO_CLASSIFIER]),
        *_unbalanced(design, report),
        *_measured(report),
        *_accessories(report, accuracy),
        *_wrong_model(design, report, model),
        *([outlook(design, report["tolerance"]), *culprits(report), *_signal(report)] if useful else []),
        *_rough_shortcut(report["tolerance"]),
        *altered_files(altered),
        *unsettled(report, model),
    ]
    failures = [f"Failed: {failure}" for failure in _failures(design, report, accuracy)] + broken
    return {
        "headline": {"accuracy": accuracy, "export": source, "model": model},
        "verdict": {"passed": not failures, "lines": failures + lines},
    }


def broken_rules(report: Report) -> list[str]:
    return [f"Failed: export.{rule['format']}: {rule['text']}." for rule in report.get("rules", ()) if rule["binding"]]


def _simulated_how(design: Design, model: str) -> str:
    return "as whole frames" if design.device else f"in the {model} model"


def _failures(design: Design, report: Report, accuracy: float) -> Iterator[str]:
    required, check, share = design.check.required_accuracy, design.check, report["tolerance"]["yield"]
    if required != "auto" and accuracy < required:
        yield f"check.required_accuracy is {required:.2%}, but the files give {accuracy:.2%}."
    if required != "auto" and "measured" in report and (made := report["measured"]["accuracy"]) < required:
        yield f"check.required_accuracy is {required:.2%}, but the measured part gives {made:.2%}."
    if check.required_yield > (share or 0):
        yield f"check.required_yield is {check.required_yield:.0%}, but the yield is {share:.0%}."


def _unbalanced(design: Design, report: Report) -> Iterator[str]:
    """The accuracy can hide that a rare class is never found."""
    tested = [(row[label], sum(row)) for label, row in enumerate(report["confusion"]) if sum(row)]
    counts, shares = [count for _, count in tested], [right / count for right, count in tested]
    if max(counts) > _UNBALANCED * min(counts):
        neglected = min(shares) < 0.5 and not design.train.balance
        yield (
            f"{'Caution: the' if neglected else 'The'} classes are unbalanced, and always naming the commonest would "
            f"score {max(counts) / sum(counts):.2%}. The mean over classes is {sum(shares) / len(shares):.2%}, and the "
            f"worst class has {min(shares):.2%}.{' Try train.balance = true.' * neglected}"
        )


def beats_guessing(accuracy: float, classes: int) -> bool:
    return accuracy > 1 / classes + _LEAST_SKILL * (1 - 1 / classes)


def altered_files(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"Caution: these files are missing or have changed, and the figures are for them as they were written: "
        f"{', '.join(names)}. `d2fab export` writes them again."
    ]


def outlook(design: Design, tolerance: Report) -> str:
    if not tolerance["draws"]:
        return "Workshop errors were not simulated (check.draws = 0)."
    share = tolerance["yield"]
    chance = "Likely" if share >= _LIKELY else "Unlikely" if share < _UNLIKELY else "Not certain"
    low, high = tolerance["yield_interval"]
    return (
        f"{chance} to survive the workshop's errors: {share:.0%} of {tolerance['draws']} simulated stacks reach "
        f"{tolerance['required_accuracy']:.2%} {_simulated_how(design, tolerance['model'])} "
        f"(95% interval: {low:.0%} to {high:.0%})."
    )


def _rough_shortcut(tolerance: Report) -> Iterator[str]:
    worst = max(map(abs, tolerance["shortcut_errors"] + tolerance["transformed"]["shortcut_errors"]), default=0)
    if worst > _NOTABLE_LOSS:
        yield (
            f"Caution: the shortcut for these stacks was up to {100 * worst:.1f} points off the full model. "
            f"For a yield without it, run `d2fab check` with check.full_draws = {tolerance['draws']}."
        )


def culprits(report: Report) -> Iterator[str]:
    tolerance = report["tolerance"]
    if (
        tolerance["yield"] is None
        or tolerance["yield"] >= _LIKELY
        or tolerance["nominal"] < tolerance["required_accuracy"]
    ):
        return
    worst = [
        f"{row['key']} ({short_quantity(row['size'], row['unit'])}; "
        f"its limit alone is {short_quantity(row['limit'], row['unit'])})"
        for row in tolerance["errors"][:_MOST_CULPRITS]
        if row["size"]
    ]
    if worst:
        yield f"Errors add up. Tighten these first: {', '.join(worst)}. Or train against them, with train.errors."


def _signal(report: Report) -> Iterator[str]:
    signal = report["signal"]
    if not signal["detector_noise"]:
        return
    noise, least = short_power(signal["detector_noise"]), signal["least_source_power"]
    need = f"With {noise} of detector noise, the source needs {short_power(least)} or more." if least else ""
    if signal["source_power"] is None:
        yield from [need] if need else []
        return
    weak = signal["accuracy"] < report["tolerance"]["required_accuracy"] <= report["tolerance"]["nominal"]
    yield (
        f"{'Caution: the signal is too weak. ' * weak}A source of {short_power(signal['source_power'])} puts "
        f"{short_power(signal['power'])} on the correct detector, and noise alone leaves "
        f"{signal['accuracy']:.2%}. {need}"
    ).rstrip()


def _measured(report: Report) -> Iterator[str]:
    if "measured" in report:
        plates = report["measured"]["plates"]
        errors = ", ".join(short_length(plate["rms_error"]) for plate in plates)
        yield (
            f"With {plates_named(plates)} as measured ({errors} rms from the design), the stack is predicted to reach "
            f"{report['measured']['accuracy']:.2%}. `d2fab retrain` can train other plates to make up for a loss."
        )


def _accessories(report: Report, accuracy: float) -> Iterator[str]:
    stl = report["exports"].get("stl", {})
    if accuracy - (bare := stl.get("accuracy_without_surrounds", 1)) > _NOTABLE_LOSS:
        yield f"Caution: without opaque surrounds, light passes round the plates and leaves {bare:.2%}. Fit them."
    if (stencils := stl.get("stencils")) and accuracy - stencils["accuracy"] > _NOTABLE_LOSS:
        yield f"Caution: with the objects as stencils, the accuracy is {stencils['accuracy']:.2%}."


def plates_named(accounts: list[Report]) -> str:
    return f"plate{'s' * (len(accounts) > 1)} {', '.join(str(account['plate']) for account in accounts)}"


def _wrong_model(design: Design, report: Report, model: str) -> Iterator[str]:
    thin, thick = report["accuracy"]["thin"], report["accuracy"].get("thick")
    if thick is None and not design.on_modulators:
        yield (
            "Caution: real plates are not thin, and may do far worse. To see, run `d2fab check` with "
            "--set check.thick=true before you make them."
        )
    if design.device and thin - report["exports"]["slm"]["accuracy"] > _NOTABLE_LOSS:
        yield (
            f"Caution: on the design's own pixels, these layers score {thin:.2%}. If a carrier or a flatness "
            "correction was changed after training, or the sign, flips or offset under one, run `d2fab build` with it. "
            "Otherwise check the warnings, or raise train.smoothness."
        )
    if model != "thick" or thin - thick <= _NOTABLE_LOSS:
        return
    if "imported" in report:
        yield (
            f"Caution: these layers score {thin:.2%} as thin masks, and were probably trained as such. Real plates "
            "are not thin: `d2fab build` trains for them."
        )
    elif design.train.model == "thin":
        yield (
            f"Caution: these levels were trained as thin masks, which score {thin:.2%}, and the tolerance is for such "
            'masks. Real plates are not thin: build with train.model = "thick" before you make them.'
        )


def unsettled(report: Report, model: str) -> Iterator[str]:
    sampling = report["sampling"]
    if model == "thick" and not sampling["settled"]:
        yield (
            f"Caution: at {sampling['samples']} samples across a pixel, the most that this grid allows, the class "
            f"scores were still changing by {sampling['change']:.1%}. The thick model's figures are approximate."
        )
