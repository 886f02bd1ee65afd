"""What the errors of the workshop and the bench do: together, one by one, and to the signal."""

import math
from collections import Counter
from dataclasses import dataclass

from d2fab.design.units import short_power
from d2fab.report.plots import Axis, Bar, Chart, Mark, accuracy_axis
from d2fab.report.tables import budget_rows
from d2fab.report.verdict import Report

MEANINGS = {
    "height_noise": "each pixel too high or low, rms",
    "height_scale": "a relief too deep or shallow, as a fraction",
    "layer_height": "heights rounded to print layers",
    "blur": "rounded pixel edges",
    "index": "the refractive index is off",
    "etch_depth": "an etch too deep or shallow, as a fraction",
    "overlay": "etch masks out of line",
    "crosstalk": "a pixel spills into its neighbours, in pixels",
    "stroke": "the phase range is off, as a fraction",
    "flicker": "each grey's phase is off, rms",
    "phase_offset": "an offset that moves the phase's wraps, as a flatness correction does",
    "shift": "a plate moved sideways",
    "axial": "a plate moved along the beam",
    "rotation": "a plate turned about the beam",
    "tilt": "a plate not square to the beam",
    "bow": "a plate curved, centre to edge",
    "wavelength": "the wavelength is off, as a fraction",
    "beam_waist": "the beam's width is off, as a fraction",
    "beam_curvature": "a curved wavefront, at the object's edge",
    "beam_tilt": "the beam comes in at an angle",
    "object_shift": "the object moved sideways",
    "object_axial": "the object moved along the beam",
    "detector_shift": "the detectors moved sideways",
    "detector_axial": "the detectors moved along the beam",
    "detector_gain": "detectors unequally sensitive, as a fraction",
    "detector_noise": "noise in each reading, rms",
}

_MOST_BARS = 30
_FIDELITY_STEPS = 1_000_000
_SHOWN_LOSS = 0.08  # curves leave the chart below this, or the crossing would be too small to see


@dataclass(frozen=True)
class BudgetLine:
    key: str
    meaning: str
    stated: str
    limit: str
    accuracy: float | None  # at the stated size, if there is one
    too_large: bool
    chart: Chart


def measure(report: Report) -> str:
    return "fidelity" if "fidelity" in report else "accuracy"


def histogram(report: Report) -> Chart | None:
    """Bars hold whole numbers of test images, and none holds both stacks that pass and stacks that fail."""
    tolerance, images = report["tolerance"], report.get("test_images", _FIDELITY_STEPS)
    if not tolerance["draws"]:
        return None
    required, nominal = tolerance["required_accuracy"], tolerance["nominal"]
    needed = math.ceil(required * images - 1e-6)
    spare = [round(accuracy * images) - needed for accuracy in tolerance["accuracies"]]
    shown = [*spare, 0, round(nominal * images) - needed]
    width = (max(shown) - min(shown)) // _MOST_BARS + 1

    def edge(number: int) -> float:
        return (min(needed + number * width, images + 1) - 0.5) / images

    counts = sorted(Counter(each // width for each in spare).items())
    bars = [Bar("pass" if n >= 0 else "fail", edge(n), edge(n + 1), count) for n, count in counts]
    marks = [
        Mark("required", f"required, {required:.2%}", required),
        Mark("ideal", f"no errors, {nominal:.2%}", nominal),
    ]
    x = accuracy_axis([bars[0].left, bars[-1].right, required, nominal], measure(report))
    y = Axis("stacks", 0, 1.1 * max(bar.height for bar in bars), whole=True)
    return Chart(f"Simulated stacks, by {measure(report)}", x, y, marks=marks, bars=bars, width=330, height=170)


def budget(report: Report, layer: str) -> list[BudgetLine]:
    """`layer` is what the design's layers are called: "plate" or "modulator"."""
    tolerance = report["tolerance"]
    required, nominal, rows = tolerance["required_accuracy"], tolerance["nominal"], tolerance["errors"]
    floor = min(required, nominal) - _SHOWN_LOSS
    y = accuracy_axis(
        [required, *(max(accuracy, floor) for row in rows for accuracy in row["accuracies"])], measure(report)
    )
    lines = []
    for row, (key, stated, limit) in zip(rows, budget_rows(report), strict=True):
        marks = [Mark("required", f"required {measure(report)}", y=required)]
        marks += [Mark("stated", f"stated {stated}", row["size"])] if row["size"] else []
        marks += [Mark("limit", f"limit {limit}", row["limit"])] if row["limit"] and row["limit_reached"] else []
        points = list(zip(row["sizes"], row["accuracies"], strict=True))
        last = next((size for size, accuracy in points if accuracy < floor), row["sizes"][-1])
        x = Axis("size", 0, 1.03 * max(last, row["size"]), row["unit"])
        chart = Chart(key, x, y, points, marks, width=160, height=100)
        accuracy, too_large = row["accuracy"] if row["size"] else None, 0 < row["limit"] < row["size"]
        meaning = MEANINGS.get(key, "").replace("plate", layer)
        lines.append(BudgetLine(key, meaning, stated, limit, accuracy, too_large, chart))
    return lines


def signal_rows(report: Report) -> list[tuple[str, str]]:
    signal, required = report["signal"], report["tolerance"]["required_accuracy"]
    share, least = f"{100 * signal['share']:.3g}% of the source's power", signal["least_source_power"]
    rows = [
        (
            "on the correct detector, median",
            share if signal["power"] is None else f"{short_power(signal['power'])}, {share}",
        )
    ]
    stated = signal["source_power"]
    rows.append(("source", short_power(stated) if stated else "not given: set process.source_power to count the noise"))
    if not signal["detector_noise"]:
        return [*rows, ("detector noise", "none")]
    rows.append(("detector noise", f"{short_power(signal['detector_noise'])} rms"))
    if signal["accuracy"] is not None:
        rows.append(("accuracy with this noise alone", f"{signal['accuracy']:.2%}"))
    return [*rows, (f"least source power for {required:.2%}", short_power(least) if least else "no power is enough")]
