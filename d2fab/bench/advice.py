"""What to do on a calibrated bench, the most useful first."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from d2fab.bench.detector_readings import DEAD
from d2fab.bench.model import BenchModel
from d2fab.bench.records import Move
from d2fab.bench.scoring import Scorer
from d2fab.design.bench import BenchErrors, Uncertainty, parts_of
from d2fab.design.geometry import Geometry
from d2fab.design.units import short_quantity
from d2fab.optics.design_system import DesignSystem

_WORTH_DOING = 0.001  # of the merit, for all the moves that are left out together
_SURE = 1  # σ: a smaller error is as likely to be made worse as better


class Step(NamedTuple):
    """One thing to do, and what it adds to the bench's errors."""

    text: str
    change: BenchErrors


def best_steps(model: BenchModel, errors: BenchErrors, uncertainty: Uncertainty, scorer: Scorer) -> list[Step]:
    """Return the steps that are worth taking. Each gains most, once those before it are done.

    Args:
        model: The layers.
        errors: Those of the bench.
        uncertainty: How well they are known.
        scorer: Gives the merit of each bench.
    """
    left = list(_steps(model.geometry, errors, uncertainty))
    taken = []
    scores = [scorer.merit(model.quick(errors))]
    while left:
        tried = [scorer.merit(model.quick(errors + step.change)) for step in left]
        taken.append(left.pop(int(np.argmax(tried))))
        errors += taken[-1].change
        scores.append(max(tried))
    # Two steps may help only together, so none is dropped before all have been tried.
    enough = next(count for count, score in enumerate(scores) if score > max(scores) - _WORTH_DOING)
    return taken[:enough]


def with_scores(
    steps: list[Step], model: BenchModel, errors: BenchErrors, at_the_end: DesignSystem, scorer: Scorer
) -> tuple[Move, ...]:
    """Return the steps with the score after each.

    The last is that of the fine system `at_the_end`. The others are by the quick model, corrected so that it would
    give the same there.
    """
    if not steps:
        return ()
    after = list(accumulate((step.change for step in steps), initial=errors))[1:]
    scores = scorer.scores_along([model.quick(each) for each in after], at_the_end)
    return tuple(
        Move(text=step.text, change=step.change.values, score=score) for step, score in zip(steps, scores, strict=True)
    )


def _steps(geometry: Geometry, errors: BenchErrors, uncertainty: Uncertainty) -> Iterator[Step]:
    """Yield all that can be done to bring the bench back to the one that the layers were trained for."""
    wanted = geometry.bench - errors
    sigmas = dict(zip(uncertainty.keys, uncertainty.deviations.std(axis=0), strict=True))
    parts = [part for part in parts_of(geometry.layers)[1:] if f"{part}.z" in sigmas]  # a far field has no place
    for axis in "xyz":
        keys = [key for part in parts if (key := f"{part}.{axis}") in sigmas]
        common = np.median([wanted[key] for key in keys])
        agree = all(max(abs(wanted[key] - common), sigmas[key]) < abs(common) / 2 for key in keys)
        if agree and len(keys) == len(parts):  # it is the object that is off
            change = BenchErrors.of(dict.fromkeys(keys, float(common)))
            yield Step(f"Move the object by {_towards(axis, -float(common))}", change)
            wanted -= change

    sure = BenchErrors.of({key: wanted[key] for key, sigma in sigmas.items() if abs(wanted[key]) > _SURE * sigma})
    yield from _of_parts(geometry, sure)
    yield from _of_beam(sure)
    numbers = range(len(geometry.detectors))
    all_work = all(min(errors.gain(n), geometry.bench.gain(n)) > DEAD for n in numbers)
    if all_work and (gains := wanted.having(".gain")):
        factors = ", ".join(f"{errors.gain(n) / geometry.bench.gain(n):.3f}" for n in numbers)
        yield Step(f"Take off the dark offsets, and divide the detectors' readings by {factors}", gains)


def _of_parts(geometry: Geometry, wanted: BenchErrors) -> Iterator[Step]:
    panels = [tile.panel for tile in geometry.tiles]
    share_a_panel = len(set(panels)) < len(panels)  # then only retraining can move one without the others
    names = {f"plate{n + 1}": f"{geometry.hardware.layer_word} {n + 1}" for n in range(geometry.layers)}
    names = ({} if share_a_panel else names) | {"detectors": "the detectors"}
    for key, size in wanted.items:
        part, _, axis = key.partition(".")
        change = BenchErrors.of({key: size})
        if part in names and axis in ("x", "y", "z"):
            yield Step(f"Move {names[part]} by {_towards(axis, size)}", change)
        elif part in names and axis == "rotation":
            sense = "anticlockwise" if size > 0 else "clockwise"
            yield Step(f"Turn {names[part]} by {short_quantity(abs(size), 'rad')} {sense}", change)


def _of_beam(wanted: BenchErrors) -> Iterator[Step]:
    for axis in "xy":
        if tilt := wanted[f"beam.tilt_{axis}"]:
            text = f"Tilt the beam by {short_quantity(abs(tilt), 'rad')} towards {_direction(axis, tilt)}"
            yield Step(text, wanted.having(f"beam.tilt_{axis}"))
        if slope := wanted[f"beam.slope_{axis}"]:
            text = f"Move the beam's centre towards {_direction(axis, slope)}, until it is centred on the object"
            yield Step(text, wanted.having(f"beam.slope_{axis}"))
    if divergence := wanted["beam.divergence"]:
        lens = "diverging" if divergence > 0 else "converging"
        text = f"Refocus the beam, as a {lens} lens of {short_quantity(1 / abs(divergence), 'm')} at the object would"
        yield Step(text, wanted.having("beam.divergence"))
    if narrowing := wanted["beam.narrowing"]:
        text = f"{'Narrow' if narrowing > 0 else 'Widen'} the beam, until it lights the object as the design says"
        yield Step(text, wanted.having("beam.narrowing"))


def _towards(axis: str, size: float) -> str:
    aside = f", {'away from' if size > 0 else 'nearer to'} the source" if axis == "z" else ""
    return f"{short_quantity(abs(size), 'm')} towards {_direction(axis, size)}{aside}"


def _direction(axis: str, size: float) -> str:
    return f"{'+' if size > 0 else '-'}{axis}"
