"""What the errors of [process] do to the score: all together, one by one, and as noise in the signal."""

import math
from collections import Counter
from dataclasses import dataclass

from d2fab.design.score import Score
from d2fab.design.units import short_power
from d2fab.report.charts import LARGE, SMALL, Axis, Bar, Chart, Mark, score_axis
from d2fab.report.tables import Row, largest_size, percentage, stated_size
from d2fab.tolerance.records import ErrorCurve, Signal, Tolerance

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
    "driver_correction": "the driver adds a flatness correction of its own, peak to valley",
    "shift": "a plate moved sideways",
    "axial": "a plate moved along the beam",
    "rotation": "a plate turned about the beam",
    "tilt": "a plate not square to the beam",
    "bow": "a plate curved, centre to edge",
    "wavelength": "the wavelength is off, as a fraction",
    "bandwidth": "the band is wider or narrower, as a fraction of its width",
    "coherence": "the coherence length is off, as a fraction",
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
_FINE_STEPS = 1_000_000  # stand in for the test images, for a score that is not a count
_SHOWN_LOSS = 0.08  # curves leave the chart once they are so much worse, or the crossing would be too small to see


@dataclass(frozen=True)
class BudgetLine:
    """One error alone, as a line of the page's table and a chart.

    Attributes:
        stated: The size that the design gives it.
        limit: The largest size that keeps the required score.
        score: At the stated size, if there is one.
        too_large: Whether the stated size is over the limit.
    """

    key: str
    meaning: str
    stated: str
    limit: str
    score: float | None
    too_large: bool
    chart: Chart


def histogram(tolerance: Tolerance, score: Score, test_images: int | None = None) -> Chart | None:
    """Chart how many simulated stacks have each score, or return None if none was simulated.

    An accuracy moves in steps of one test image. Each bar holds a whole number of such steps, and the bars are counted
    from the required score, so that none holds both stacks that pass and stacks that fail.
    """
    if not tolerance.draws:
        return None
    steps = test_images or _FINE_STEPS
    signed_steps = score.sign * steps  # counted in these, more is always better
    needed = math.ceil(tolerance.required * signed_steps - 1e-6)

    def steps_to_spare(value: float) -> int:
        return round(value * signed_steps) - needed

    spare = [steps_to_spare(value) for value in tolerance.scores]
    shown = [*spare, 0, steps_to_spare(tolerance.nominal)]
    bar_steps = (max(shown) - min(shown)) // _MOST_BARS + 1

    def edge(number: int) -> float:
        """Return the score half a step before this bar. No edge lies further than that outside 0 to 1."""
        count = score.sign * (needed + number * bar_steps - 0.5)
        return min(max(count, -0.5), steps + 0.5) / steps

    bars = []
    for number, stacks in sorted(Counter(each // bar_steps for each in spare).items()):
        left, right = sorted([edge(number), edge(number + 1)])
        bars.append(Bar("pass" if number >= 0 else "fail", left, right, stacks))
    marks = [
        Mark("required", f"required, {tolerance.required:.2%}", x=tolerance.required),
        Mark("ideal", f"no errors, {tolerance.nominal:.2%}", x=tolerance.nominal),
    ]
    edges = [side for bar in bars for side in (bar.left, bar.right)]
    x = score_axis(score.name, [*edges, tolerance.required, tolerance.nominal])
    y = Axis("stacks", 0, 1.1 * max(bar.height for bar in bars), whole=True)
    return Chart(f"Simulated stacks, by {score.name}", x, y, marks=marks, bars=bars, size=LARGE)


def budget(tolerance: Tolerance, score: Score, layer_word: str) -> list[BudgetLine]:
    """Return a line for each error alone, worst first. All their charts have one scale of the score.

    Args:
        tolerance: The simulated errors.
        score: The task's score.
        layer_word: What a layer is called, such as "plate" or "modulator".
    """
    worst_shown = score.worsened(score.worst([tolerance.required, tolerance.nominal]), by=_SHOWN_LOSS)
    values = [value for error in tolerance.errors for value in error.scores]
    shown = [value if score.meets(value, worst_shown) else worst_shown for value in values]
    y = score_axis(score.name, [tolerance.required, *shown])
    return [
        BudgetLine(
            key=error.key,
            meaning=MEANINGS.get(error.key, "").replace("plate", layer_word),
            stated=stated_size(error),
            limit=largest_size(error),
            score=error.score if error.size else None,
            too_large=0 < error.limit < error.size,
            chart=_error_chart(error, score, tolerance.required, worst_shown, y),
        )
        for error in tolerance.errors
    ]


def _error_chart(error: ErrorCurve, score: Score, required: float, worst_shown: float, y: Axis) -> Chart:
    marks = [Mark("required", f"required {score.name}", y=required)]
    if error.size:
        marks.append(Mark("stated", f"stated {stated_size(error)}", x=error.size))
    if error.limit and error.limit_reached:
        marks.append(Mark("limit", f"limit {largest_size(error)}", x=error.limit))
    points = list(zip(error.sizes, error.scores, strict=True))
    last_size = next((size for size, value in points if not score.meets(value, worst_shown)), error.sizes[-1])
    x = Axis("size", 0, 1.03 * max(last_size, error.size), error.unit)
    return Chart(error.key, x, y, points, marks, size=SMALL)


def signal_rows(signal: Signal, required_accuracy: float, has_camera: bool) -> list[Row]:
    """List the power on the correct detector or the camera, and what the detectors' noise leaves of the accuracy."""
    on_detector = f"{percentage(signal.share)} of the source's power"
    if signal.power is not None:
        on_detector = f"{short_power(signal.power)}, {on_detector}"
    source = "not given: set process.source_power to count the noise"
    if signal.source_power:
        source = short_power(signal.source_power)
    rows = [(f"on the {'camera' if has_camera else 'correct detector'}, median", on_detector), ("source", source)]
    if not signal.detector_noise:
        return [*rows, ("detector noise", "none")]

    rows.append(("detector noise", f"{short_power(signal.detector_noise)} rms"))
    if signal.accuracy is not None:
        rows.append(("accuracy with this noise alone", f"{signal.accuracy:.2%}"))
    least = short_power(signal.least_source_power) if signal.least_source_power else "no power is enough"
    rows.append((f"least source power for {required_accuracy:.2%}", least))
    return rows
