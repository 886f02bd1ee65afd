"""What the terminal and the page say of a comparison, a calibration and a retraining for the bench."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.bench.records import EXPLAINED, Accuracy, Bench, Comparison
from d2fab.design.units import short_length, short_quantity
from d2fab.report.model import Report, given
from d2fab.report.pictures import GLOW, picture, side_for
from d2fab.report.tables import Row

_AS_EXPECTED = 1.5  # times the least mismatch: a bench that is nearer than this has little to gain from being moved
_STILL_SHORT = 0.005  # in accuracy
_PIXELS = 200_000  # that the camera's pictures share
_UNITS_OF_LENGTH = (("m", 1), ("mm", 1e-3), ("um", 1e-6), ("nm", 1e-9))


def part_name(part: str, layer_word: str) -> str:
    """Turn the start of an error's key, such as "plate2", into words."""
    return part.replace("plate", f"{layer_word} ") if part.startswith("plate") else f"the {part}"


# A comparison


def comparison_table(comparison: Comparison, classes: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the headings, and two rows for each object: as it was measured, and as expected."""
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


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """Yield what a comparison has found, and what to do next."""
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
    least = comparison.least_mismatch
    if least is None:
        yield "These objects are too few to judge the light's pattern, or to look for blunders. Measure more of them."
        return
    against = "the calibrated bench" if comparison.against == "bench" else "the design"
    yield f"The light differs from that of {against} by {comparison.mismatch:.0%} of its pattern."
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
        lengths = (_length(place[axis], interval[axis]) if axis in place else "" for axis in "xyz")
        turn = _angle(place["rotation"], interval["rotation"]) if "rotation" in place else ""
        rows.append((name, *lengths, turn))
    return rows


def calibration_rows(bench: Bench, layer_word: str) -> Iterator[Row]:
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
        yield f"flatness of {layer_word} {number}", f"{_rms(terms_of):.2f} ± {_rms(interval):.2f} rad rms"
    if bench.camera and intervals.camera:
        camera = bench.camera
        yield "camera's pixel", _length(camera["pitch"], intervals.camera["pitch"], "")
        yield "camera's centre", "; ".join(f"{axis} {_length(camera[axis], intervals.camera[axis])}" for axis in "xy")
        yield "camera's rotation", _angle(camera["rotation"], intervals.camera["rotation"])
    else:
        gains = " ".join(f"{gain:.2f}" for gain in bench.detector_gain)
        yield "detectors' gains", f"{gains}, each to ± {max(intervals.detector_gain):.2f} or better"


def calibration_lines(bench: Bench) -> Iterator[str]:
    """Yield how far a calibration can be trusted."""
    yield (
        f"The model explains the measurements. It leaves {bench.mismatch:.0%} of their pattern, "
        f"in the {bench.held_out} of {bench.objects} objects that it was first fitted without."
    )
    yield from (f"Blunder: {each}" for each in bench.blunders)
    if bench.blunders:
        yield "The fit has allowed for that. Put it right all the same, before you classify."
    if bench.strays:
        yield f"Caution: these fit far worse than the others, and were left out: {', '.join(bench.strays)}."
    for group in bench.confounded:
        yield f"The measurements cannot tell these apart: {', '.join(group)}."
    if bench.unseen:
        yield f"They say little of these, whose values come mostly from [process]: {', '.join(bench.unseen)}."


def advice_lines(report: Report) -> Iterator[str]:
    """Yield what to do on the calibrated bench, with the accuracy to expect."""
    bench = given(report.bench)
    designed = given(report.headline).score
    yield f"As it stands, expect {bench.accuracy:.2%} ({bench.model}). The build's figure is {designed:.2%}."
    for number, move in enumerate(bench.advice, start=1):
        yield f"{number}. {move.text}. Then expect {move.accuracy:.2%}."
    best = bench.advice[-1].accuracy if bench.advice else bench.accuracy
    if bench.advice:
        yield "Directions are as seen from the detectors: +x is right, and +y is up. Calibrate again after any move."
    if best < designed - _STILL_SHORT:
        yield f"No {'further ' if bench.advice else ''}move would help, but `d2fab retrain --bench` may."
    elif not bench.advice:
        yield "No move is needed."


def _beam_rows(beam: Mapping[str, float], intervals: Mapping[str, float]) -> Iterator[Row]:
    yield "beam's tilt", "; ".join(f"{axis} {_angle(beam[f'tilt_{axis}'], intervals[f'tilt_{axis}'])}" for axis in "xy")
    yield "beam's curvature, 1 / radius", f"{_number(beam['divergence'], intervals['divergence'], '+')} per m"
    if "waist" in beam:
        yield "beam's waist", _length(beam["waist"], intervals["waist"], "")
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


def _angle(value: float, interval: float) -> str:
    return f"{_number(math.degrees(value), math.degrees(interval), '+')} deg"


# The verdict and the figures of a build


def go_ahead(report: Report) -> str:
    """Return the verdict's decision for a retraining that kept every layer, or else nothing."""
    return "Nothing needs to be made again." if report.trained_for and report.trained_for.weights else ""


def verdict_lines(report: Report) -> Iterator[str]:
    """Yield what the verdict says of a retraining for a bench, and of a calibration."""
    if trained := report.trained_for:
        yield f"On that bench, the first build's layers read {trained.accuracy_before:.2%}."
        if len(set(trained.weights)) > 1:
            yield "Multiply each detector's reading by its weight."
        elif trained.weights:
            yield "Weights on the detectors' readings would not clearly help."
        if trained.alone:
            yield f"If only one plate is printed again, plate {np.argmax(trained.alone) + 1} is best."
    if report.bench:
        yield f"On the bench as it was calibrated, it is predicted to reach {report.bench.accuracy:.2%}."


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
