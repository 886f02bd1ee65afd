"""What the terminal and the page say of a comparison, a calibration and a retraining for the bench."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.bench.records import EXPLAINED, Accuracy, Bench, Comparison
from d2fab.design.geometry import Geometry
from d2fab.design.score import Score
from d2fab.design.units import short_length, short_quantity
from d2fab.report.figures import figure_name, figure_text, listed_figures
from d2fab.report.model import Report, given
from d2fab.report.pictures import GLOW, picture, side_for
from d2fab.report.tables import Row

_AS_EXPECTED = 1.5  # times the least mismatch: a bench that is nearer than this has little to gain from being moved
_STILL_SHORT = 0.005  # in score
_MOST_ROWS = 1024  # of a target's readings
_PIXELS = 200_000  # that the camera's pictures share
_UNITS_OF_LENGTH = (("m", 1), ("mm", 1e-3), ("um", 1e-6), ("nm", 1e-9))


def part_name(part: str, layer_word: str) -> str:
    """Turn the start of an error's key, such as "plate2", into words."""
    return part.replace("plate", f"{layer_word} ") if part.startswith("plate") else f"the {part}"


# A comparison


def comparison_table(comparison: Comparison, classes: Sequence[str], geometry: Geometry) -> list[tuple[str, ...]]:
    """Return the headings and the rows of the readings. There are none if the light is read as a picture."""
    if not comparison.read_as:
        return _target_table(comparison) if comparison.measured else []
    if not geometry.camera:
        return _classifier_table(comparison, classes)
    labels = zip(comparison.classes, comparison.read_as, comparison.expected_as, strict=True)
    named = (["-" if label is None else classes[label] for label in own] for own in labels)
    rows = [(name, *own) for name, own in zip(comparison.objects, named, strict=True)]
    return [("object", "class", "read by the head as", "expected"), *rows]


def _target_table(comparison: Comparison) -> list[tuple[str, ...]]:
    """A task may have many detectors and one input, so each reading has a row."""
    rows: list[tuple[str, ...]] = [("input", "detector", "measured", "expected, at the same total")]
    for name, *own in zip(comparison.objects, comparison.measured, comparison.expected, strict=True):
        for number, pair in enumerate(zip(*own, strict=True), start=1):
            rows.append((name, str(number), *("-" if value is None else f"{value:#.3g}" for value in pair)))
    return rows[: 1 + _MOST_ROWS]


def _classifier_table(comparison: Comparison, classes: Sequence[str]) -> list[tuple[str, ...]]:
    """Each object has two rows: as it was measured, and as expected."""
    largest = max((abs(value) for row in comparison.measured for value in row if value is not None), default=0)
    exponent = 3 * math.floor(math.log10(largest) / 3) if largest else 0
    decimals = 2 - math.floor(math.log10(largest) - exponent) if largest else 0

    def name(label: int | None) -> str:
        return "-" if label is None else classes[label]

    def cells(values: Sequence[float | None]) -> list[str]:
        return ["-" if value is None else f"{value / 10.0**exponent:.{decimals}f}" for value in values]

    detectors = [str(number + 1) for number in range(len(comparison.measured[0]))]
    rows = [("object", "class", f"x 1e{exponent}" if exponent else "", "read as", *detectors)]
    for number, own in enumerate(comparison.objects):
        measured = name(comparison.read_as[number]), *cells(comparison.measured[number])
        rows.append((own, name(comparison.classes[number]), "measured", *measured))
        rows.append(("", "", "expected", name(comparison.expected_as[number]), *cells(comparison.expected[number])))
    return rows


def _figure_lines(comparison: Comparison) -> Iterator[str]:
    for key, measured in comparison.measured_figures.items():
        expected = figure_text(key, comparison.expected_figures[key])
        yield f"Measured {figure_name(key)}: {figure_text(key, measured)}, where {expected} was expected."
    if not comparison.measured_figures:
        yield "These measurements give none of the task's figures, which may need every input, detector or wavelength."


def _accuracy_lines(comparison: Comparison) -> Iterator[str]:
    if comparison.accuracy:
        yield f"Measured accuracy: {_counted(comparison.accuracy)}."
        yield f"Of these objects, {_share(comparison.accuracy_expected)} was expected."
        if comparison.accuracy_without_gains != comparison.accuracy:
            corrected = _share(comparison.accuracy_without_gains)
            yield f"If the readings were corrected for the detectors' gains and offsets, it would be {corrected}."
        if None in comparison.read_as:
            yield "Objects that lack a reading are not counted."
    else:
        yield "No object with all its readings has a known class, so there is no measured accuracy."
    read = [each for each in zip(comparison.read_as, comparison.expected_as, strict=True) if each[0] is not None]
    yield f"{sum(measured == expected for measured, expected in read)} of {len(read)} objects are read as expected."


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """Yield what a comparison has found, and what to do next."""
    yield from _accuracy_lines(comparison) if comparison.read_as else _figure_lines(comparison)
    least = comparison.least_mismatch
    if least is None and comparison.read_as:
        yield "These objects are too few to judge the light's pattern, or to look for blunders. Measure more of them."
        return
    against = "the calibrated bench" if comparison.against == "bench" else "the design"
    yield f"The light differs from that of {against} by {comparison.mismatch:.0%} of its pattern."
    if least is None:
        yield "These measurements are too few to look for blunders. A camera's pictures of more of the light would do."
        return
    yield from (f"Blunder: {each}" for each in comparison.blunders)
    if comparison.blunders:
        yield f"That, and small errors of place, explain all but {least:.0%}. Put it right, and compare again."
    elif least > EXPLAINED:
        yield f"Caution: no known blunder and no error of place explains this. The best account leaves {least:.0%}."
    elif comparison.mismatch > _AS_EXPECTED * least:
        yield f"No blunder was found. Misplaced parts explain all but {least:.0%} of it: run `d2fab calibrate`."
    else:
        yield "No blunder was found, and the parts seem to be near their places."


def compared_pictures(comparison: Comparison, arrays: Mapping[str, NDArray[Any]]) -> list[tuple[str, str, str]]:
    """Return the name of each of the first few objects, with its camera picture and the expected one."""
    if not arrays:
        return []
    side = side_for(2 * len(arrays["measured"]), _PIXELS)

    def shown(light: NDArray[Any]) -> str:
        seen = light[np.isfinite(light)]
        low, high = np.quantile(seen, (0.02, 0.9995)) if seen.size else (0, 1)
        return picture(light, low, high, GLOW, side, average=True)

    pairs = zip(comparison.objects, arrays["measured"], arrays["expected"], strict=False)
    return [(name, shown(measured), shown(expected)) for name, measured, expected in pairs]


def _counted(accuracy: Accuracy) -> str:
    low, high = accuracy.interval
    return (
        f"{_share(accuracy)}, or {accuracy.right} of {accuracy.objects} objects (95% interval: {low:.0%} to {high:.0%})"
    )


def _share(accuracy: Accuracy | None) -> str:
    counts = given(accuracy)
    return f"{counts.right / counts.objects:.1%}"


# A calibration


def place_table(bench: Bench, layer_word: str) -> list[tuple[str, ...]]:
    """Return the headings, and a row for each part: where it is, less where it should be."""
    names = [
        *(f"{layer_word} {number + 1}" for number in range(len(bench.plates))),
        "camera" if bench.camera else "detectors",
    ]
    places = [*bench.plates, bench.detectors]
    intervals = [*bench.uncertainty.plates, bench.uncertainty.detectors]
    rows: list[tuple[str, ...]] = [("off its place", "x", "y", "z", "rotation")]
    for name, place, interval in zip(names, places, intervals, strict=True):
        if not place:  # the far field
            continue
        lengths = (_length(place[axis], interval[axis]) if axis in place else "" for axis in "xyz")
        turn = _angle(place["rotation"], interval["rotation"]) if "rotation" in place else ""
        rows.append((name, *lengths, turn))
    return rows


def calibration_rows(bench: Bench, geometry: Geometry) -> Iterator[Row]:
    """Yield the other figures of a calibration, each with its 95% interval."""
    intervals = bench.uncertainty
    for key, label in (("index", "index"), ("kappa", "kappa"), ("depth_scale", "depth, over the design's")):
        if getattr(bench, key) is not None:
            yield label, _number(getattr(bench, key), getattr(intervals, key), "")
    yield from _beam_rows(bench.beam, intervals.beam)
    for number, (panel, interval) in enumerate(zip(bench.panels, intervals.panels, strict=True), start=1):
        terms = (f"{term} {_number(panel[term], interval[term], '+')}" for term in panel)
        yield f"response of panel {number}", "; ".join(terms)
    for number, (terms_of, interval) in enumerate(zip(bench.flatness, intervals.flatness, strict=True), start=1):
        yield (
            f"flatness of {geometry.hardware.layer_word} {number}",
            f"{_rms(terms_of):.2f} ± {_rms(interval):.2f} rad rms",
        )
    if bench.camera and intervals.camera:
        camera = bench.camera
        across = _direction if geometry.is_far else _length
        yield "camera's pixel", across(camera["pitch"], intervals.camera["pitch"], "")
        yield "camera's centre", "; ".join(f"{axis} {across(camera[axis], intervals.camera[axis])}" for axis in "xy")
        yield "camera's rotation", _angle(camera["rotation"], intervals.camera["rotation"])
    elif bench.dark_offset:  # only detectors that have one are given a gain
        gains = " ".join(f"{gain:.2f}" for gain in bench.detector_gain)
        yield "detectors' gains", f"{gains}, each to ± {max(intervals.detector_gain):.2f} or better"


def calibration_lines(bench: Bench) -> Iterator[str]:
    """Yield how far a calibration can be trusted."""
    explains = f"The model explains the measurements. It leaves {bench.mismatch:.0%} of their pattern"
    if bench.held_out:
        yield f"{explains}, in the {bench.held_out} of {bench.objects} objects that it was first fitted without."
    else:
        yield f"{explains}. The inputs are too few to hold one out, so that is of the light that it was fitted to."
    yield from (f"Blunder: {each}" for each in bench.blunders)
    if bench.blunders:
        yield "The fit has allowed for that. Put it right all the same, before you use the bench."
    if bench.strays:
        yield f"Caution: these fit far worse than the others, and were left out: {', '.join(bench.strays)}."
    for group in bench.confounded:
        yield f"The measurements cannot tell these apart: {', '.join(group)}."
    if bench.unseen:
        yield f"They say little of these, whose values come mostly from [process]: {', '.join(bench.unseen)}."


def advice_lines(report: Report, score: Score) -> Iterator[str]:
    """Yield what to do on the calibrated bench, with the `score` to expect."""
    bench = given(report.bench)
    designed = given(report.headline).score
    yield f"As it stands, expect {bench.score:.2%} ({bench.model}). The build's {score.name} is {designed:.2%}."
    if bench.other_figures:
        yield f"Its other figures would be: {listed_figures(bench.other_figures)}."
    for number, move in enumerate(bench.advice, start=1):
        yield f"{number}. {move.text}. Then expect {move.score:.2%}."
    best = bench.advice[-1].score if bench.advice else bench.score
    if bench.advice:
        yield "Directions are as seen from the detectors: +x is right, and +y is up. Calibrate again after any move."
    if not score.meets(best, score.worsened(designed, _STILL_SHORT)):
        yield f"No {'further ' if bench.advice else ''}move would help, but `d2fab retrain --bench` may."
    elif not bench.advice:
        yield "No move is needed."


def _beam_rows(beam: Mapping[str, float], intervals: Mapping[str, float]) -> Iterator[Row]:
    yield "beam's tilt", "; ".join(f"{axis} {_angle(beam[f'tilt_{axis}'], intervals[f'tilt_{axis}'])}" for axis in "xy")
    yield "beam's curvature, 1 / radius", f"{_number(beam['divergence'], intervals['divergence'], '+')} per m"
    if "waist" in beam:
        yield "beam's waist", _length(beam["waist"], intervals["waist"], "")
        if "x" in beam:  # or else all places are measured from it
            yield "beam's centre", "; ".join(f"{axis} {_length(beam[axis], intervals[axis])}" for axis in "xy")
    else:
        narrowest = max(beam["narrowing"] + intervals["narrowing"], intervals["narrowing"]) ** -0.5
        yield "beam's waist", f"over {short_quantity(narrowest, 'm')}, so its centre cannot be found"


def _rms(terms: Mapping[str, float]) -> float:
    """Return the rms of a Legendre series. Each term is named by its two degrees."""
    return math.sqrt(sum(size**2 / math.prod(2 * int(degree) + 1 for degree in name) for name, size in terms.items()))


def _number(value: float, interval: float, sign: str) -> str:
    """Write a value to the second digit of its interval."""
    decimals = min(max(1 - math.floor(math.log10(interval)), 0), 6) if interval > 0 else 3
    return f"{value:{sign}.{decimals}f} ± {interval:.{decimals}f}"


def _length(value: float, interval: float, sign: str = "+") -> str:
    unit = short_length(max(10 * interval, abs(value))).split()[-1]
    size = dict(_UNITS_OF_LENGTH)[unit]
    return f"{_number(value / size, interval / size, sign)} {unit}"


def _direction(sine: float, interval: float, sign: str = "+") -> str:
    """Write a place in the far field, which is so near the axis that its sine is its angle."""
    return f"{_number(1e3 * sine, 1e3 * interval, sign)} mrad"


def _angle(value: float, interval: float) -> str:
    return f"{_number(math.degrees(value), math.degrees(interval), '+')} deg"


# The verdict and the figures of a build


def go_ahead(report: Report) -> str:
    """Return the verdict's decision for a retraining that kept every layer, or else nothing."""
    trained = report.trained_for
    return "Nothing needs to be made again." if trained and (trained.weights or trained.head_only) else ""


def verdict_lines(report: Report, score: Score) -> Iterator[str]:
    """Yield what the verdict says of a retraining for a bench, of a comparison and of a calibration."""
    if trained := report.trained_for:
        yield f"On that bench, the first build's layers reach {trained.score_before:.2%}."
        if trained.head_only:
            yield "Use the new head.npz."
        if len(set(trained.weights)) > 1:
            yield "Multiply each detector's reading by its weight."
        elif trained.weights:
            yield "Weights on the detectors' readings would not clearly help."
        if trained.alone:
            yield f"If only one plate is printed again, plate {np.argmax(trained.alone) + 1} is best."
    if report.comparison and (measured := report.comparison.measured_figures):
        expected = ", ".join(figure_text(*each) for each in report.comparison.expected_figures.items())
        yield f"Measured on the bench: {listed_figures(measured)} (expected: {expected})."
    if report.bench:
        yield f"On the bench as it was calibrated, the {score.name} is predicted to be {report.bench.score:.2%}."


def no_gain(report: Report, score: Score, reached: float) -> Iterator[str]:
    """Yield a caution if layers that were retrained for a bench have not `reached` the score of the first ones."""
    if report.trained_for and not score.meets(reached, report.trained_for.score_before):
        yield "Caution: the first build's layers do better on that bench. Keep them, or give more train.steps."


def retraining_rows(report: Report) -> Iterator[Row]:
    """Yield the table's rows for a build that was retrained for a bench."""
    trained = report.trained_for
    if trained and trained.kept:
        yield "kept as they were", ", ".join(map(str, trained.kept))
    if trained and trained.weights:
        yield "detectors' weights", " ".join(f"{weight:.3f}" for weight in trained.weights)
    if trained and trained.alone:
        trials = "; ".join(f"plate {number + 1}: {100 * gain:+.1f}" for number, gain in enumerate(trained.alone))
        yield "one plate alone, in a rough trial", f"{trials} points"
