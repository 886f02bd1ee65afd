"""The coarse search for errors that are too large for a fit to find from the design's own bench."""

from collections.abc import Sequence

import numpy as np

from d2fab.bench.fit import Fit, Problem, fit
from d2fab.bench.records import EXPLAINED
from d2fab.bench.sensor import Array
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors

GOOD = 0.25  # a mismatch that no further start is likely to better

_STEPS = (-4, -3, -2, -1, 1, 2, 3, 4)  # units
_TIMES_THE_LIMIT = 5
_INDEPENDENT_VALUES = 400  # at most. A camera has many more, but they share the model's errors.
_ALIKE = 0.03  # two fits whose mismatches differ by less have found the same bench
_STARTS = 3  # at random, beside the one that a scan gives


def wide_priors(unknowns: Sequence[Unknown]) -> Array:
    """Return widths, in each error's unit, that let the searched errors go far beyond the limits of [process]."""
    widths = [
        max(_TIMES_THE_LIMIT * each.limit / each.unit, 1) if each.is_searched else each.limit / each.unit
        for each in unknowns
    ]
    return np.array(widths)


def rough_fit(problem: Problem, unknowns: Sequence[Unknown], start: BenchErrors, most_steps: int = 6) -> Fit:
    """Fit with wide priors, and with a guess of the noise."""
    residuals = problem.explain(start).residuals
    noise = np.linalg.norm(residuals) / np.sqrt(min(residuals.size, _INDEPENDENT_VALUES)) / 2
    return fit(problem, unknowns, start, wide_priors(unknowns), float(noise) or 1, most_steps)


def search(problem: Problem, unknowns: Sequence[Unknown], best: Fit, rng: np.random.Generator) -> Fit:
    """Try other starts than that of the `best` fit so far, until one is good or found twice. Return the best of all."""
    for attempt in range(1 + _STARTS):
        if best.mismatch < GOOD:
            break
        start = problem.trained_for + best.errors.having("camera.")
        if attempt:
            start += BenchErrors.of({each.key: each.unit * rng.normal() for each in unknowns if "plate" in each.key})
        other = rough_fit(problem, unknowns, _scanned(problem, unknowns, start))
        is_found_again = abs(other.mismatch / best.mismatch - 1) < _ALIKE
        best = min(best, other, key=lambda each: each.mismatch)
        if is_found_again and best.mismatch < EXPLAINED:
            break
    return best


def _scanned(problem: Problem, unknowns: Sequence[Unknown], errors: BenchErrors) -> BenchErrors:
    """Step along each error in turn, and stay where the mismatch is least. The first steps move all parts at once."""
    moves = [BenchErrors.of({each.key: each.unit}) for each in unknowns]
    of_object = [sum((move.having(f".{axis}") for move in moves), BenchErrors()).without("camera.") for axis in "xy"]
    for move in (*of_object, *moves):
        steps = (BenchErrors.of({key: step * size for key, size in move.items}) for step in _STEPS)
        errors = min([errors, *(errors + step for step in steps)], key=problem.mismatch)
    return errors
