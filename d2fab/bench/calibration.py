"""A whole calibration: search, fit, judge on objects that were held out, and fit again to all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from d2fab.bench.diagnosis import Account, diagnose
from d2fab.bench.fit import Problem
from d2fab.bench.posterior import Posterior, refine
from d2fab.bench.records import EXPLAINED
from d2fab.bench.search import rough_fit
from d2fab.bench.sensor import Indices
from d2fab.bench.unknowns import Unknown
from d2fab.runtime.progress import Progress

_HELD_OUT = 0.2  # of the objects
_FEWEST_TO_HOLD_OUT = 3  # objects
_MOST_FOR_FINE_SLOPES = 15  # objects. With more, the slopes are the quick model's, which is many times faster.
_STRAY = 3  # an object fits this many times worse than most, and is not explained: it was probably another
_MOST_STRAYS = 0.1  # of the objects


@dataclass(frozen=True)
class Calibration:
    """What a calibration has found.

    Attributes:
        account: Any blunders, and the rough errors.
        held_out: How many objects were kept out of the first fit. A task with one or two inputs can spare none.
        mismatch: What that fit leaves unexplained of them, or else of its own objects.
        strays: The numbers of the objects that fit far worse than the others, and were left out.
        posterior: The fit to all the other objects. None if a blunder must be put right, or nothing explains them.
    """

    account: Account
    held_out: int
    mismatch: float
    strays: tuple[int, ...] = ()
    posterior: Posterior | None = None


def calibrate(
    problem: Problem, unknowns: Sequence[Unknown], rng: np.random.Generator, progress: Progress
) -> Calibration:
    """Fit these errors of a bench to its measurements."""
    count = len(problem.sensor)
    spared = math.ceil(_HELD_OUT * count) if count >= _FEWEST_TO_HOLD_OUT else 0
    held_out, used = np.split(rng.permutation(count), [spared])
    progress.note("Searching for blunders, and for where the parts roughly are")
    account = diagnose(problem, unknowns, used[: problem.sensor.enough_to_search], rng)
    problem = account.problem
    if account.on_bench:
        return Calibration(account, len(held_out), problem.take(held_out if spared else used).mismatch(account.errors))

    progress.note(f"Fitting {len(unknowns)} errors to {len(used)} of {count} objects")
    strays = _strays(problem.explain(account.errors).mismatches)
    used = np.setdiff1d(used, strays)
    if not np.isin(held_out, strays).all():
        held_out = np.setdiff1d(held_out, strays)
    errors = rough_fit(problem.take(used), unknowns, account.errors, most_steps=4).errors
    problem = problem.corrected_at(errors, used)
    errors = rough_fit(problem.take(used), unknowns, errors, most_steps=2).errors
    mismatch = problem.sensor.explain(problem.light(errors), errors, used).mismatch(held_out if spared else used)
    if mismatch > EXPLAINED:
        return Calibration(account, len(held_out), mismatch)

    progress.note("Fitting them to all objects, and finding how sure they are")
    problem = problem.take(np.setdiff1d(np.arange(count), strays))
    problem = replace(problem, is_fine=len(problem.sensor) <= _MOST_FOR_FINE_SLOPES).corrected_at(errors)
    posterior = refine(problem, rough_fit(problem, unknowns, errors, most_steps=0), rng, rounds=2)
    return Calibration(account, len(held_out), mismatch, tuple(strays.tolist()), posterior)


def _strays(mismatches: np.ndarray) -> Indices:
    strays = np.flatnonzero(mismatches > max(_STRAY * np.median(mismatches), EXPLAINED))
    return strays if len(strays) <= _MOST_STRAYS * len(mismatches) else strays[:0]
