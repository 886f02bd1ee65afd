"""Finding the account of a bench that explains its measurements: any blunders, and roughly where the parts are.

Each blunder is scored as it stands, and the most promising get a rough fit of their own. One is named only if it then
explains the measurements, and clearly better than misplaced parts alone do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from d2fab.bench.blunders import blunders_of
from d2fab.bench.fit import Fit, Problem
from d2fab.bench.records import EXPLAINED
from d2fab.bench.search import GOOD, rough_fit, search
from d2fab.bench.sensor import Indices
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors

_CLEARLY_BETTER = 0.75  # the most that a blunder's mismatch may be, over that without it
_PROMISING = 3  # so many blunders get a fit,
_NEARLY_AS_GOOD = 1.1  # but beside a good fit only those that start no worse than this, over the bench without them
_TRIED = 40  # beside a poor fit, so many may compete for those places
_MOST_BLUNDERS = 2
_ALIKE = 1.1  # two blunders whose mismatches are within this factor cannot be told apart


@dataclass(frozen=True)
class Account:
    """One way to explain the measurements.

    Attributes:
        problem: The measurements of all objects and the layers, as they are with the blunders.
        errors: Roughly those of the bench.
        mismatch: What that leaves unexplained, of the objects that were searched on.
        on_bench: The blunders in how the layers stand, which the user must put right.
        in_files: Those in how the measurements were laid out, which a fit can allow for.
    """

    problem: Problem
    errors: BenchErrors
    mismatch: float = 1
    on_bench: tuple[str, ...] = ()
    in_files: tuple[str, ...] = ()

    def fitted(self, fit: Fit) -> "Account":
        """Return the account with the errors of a fit."""
        return replace(self, errors=fit.errors, mismatch=fit.mismatch)


def without_diagnosis(problem: Problem) -> Account:
    """Return the account of a bench that is as it should be. Only a camera's place is looked for."""
    (sensor,) = problem.sensor.aligned_with([problem.simulated(problem.trained_for)])
    return Account(replace(problem, sensor=sensor), problem.trained_for)


def diagnose(problem: Problem, unknowns: Sequence[Unknown], few: Indices, rng: np.random.Generator) -> Account:
    """Return the best account of a problem.

    Args:
        problem: The measurements as they were given, and the layers as they should stand.
        unknowns: All the errors that the sensor can tell.
        few: The objects to search on.
        rng: Gives further starts, if the first find nothing.
    """
    searched = [each for each in unknowns if each.is_searched]
    start = problem.trained_for
    plain = without_diagnosis(problem)
    plain_fit = rough_fit(plain.problem.take(few), searched, start)

    account = plain
    best = plain_fit
    for _ in range(_MOST_BLUNDERS):
        rivals = _promising_rivals(account, best, few)
        fits = [rough_fit(each.problem.take(few), searched, each.errors) for each in rivals]
        if not fits or min(each.mismatch for each in fits) > _CLEARLY_BETTER * best.mismatch:
            break
        account, best = _best_rival(rivals, fits)
        if best.mismatch < EXPLAINED:
            break

    if account is not plain:
        best = search(account.problem.take(few), searched, best, rng)
    if account is plain or best.mismatch > GOOD:
        # Parts that are far off can look like a blunder, until they have been searched for as long.
        plain_fit = search(plain.problem.take(few), searched, plain_fit, rng)
    is_named = best.mismatch < min(EXPLAINED, _CLEARLY_BETTER * plain_fit.mismatch)
    return account.fitted(best) if is_named else _or_near_its_design(plain.fitted(plain_fit), searched, few)


def _best_rival(rivals: Sequence[Account], fits: Sequence[Fit]) -> tuple[Account, Fit]:
    """Return the blunder that fits best, with its fit.

    Under a symmetric beam, a mirrored camera sees just what flipped plates would show it. The camera is then blamed,
    as the commoner cause, but both are named.
    """
    least = min(each.mismatch for each in fits)
    alike = [(rival, fit) for rival, fit in zip(rivals, fits, strict=True) if fit.mismatch <= _ALIKE * least]
    account, best = min(alike, key=lambda each: (len(each[0].on_bench), each[1].mismatch))
    if graver := [rival.on_bench[-1] for rival, _ in alike if len(rival.on_bench) > len(account.on_bench)]:
        account = replace(account, in_files=(f"{account.in_files[0]} This would look the same: {graver[0]}",))
    return account, best


def _or_near_its_design(account: Account, searched: Sequence[Unknown], few: Indices) -> Account:
    """Return the account, or one that starts from the fine model's light for a perfect bench, if that is better.

    On a bench that is nearly right, the quick model's own error is most of the mismatch, and leads a fit astray.
    """
    start = account.problem.trained_for
    corrected = account.problem.corrected_at(start, few)
    if corrected.take(few).mismatch(start) > EXPLAINED:
        return account
    fit = rough_fit(corrected.take(few), searched, start)
    return Account(corrected, fit.errors, fit.mismatch) if fit.mismatch < account.mismatch else account


def _promising_rivals(account: Account, fit: Fit, few: Indices) -> list[Account]:
    """Return the few accounts with one more blunder that are most worth a fit."""
    scored = sorted(_rivals(account, few), key=lambda each: each.mismatch)
    if fit.mismatch < EXPLAINED or scored[0].mismatch < _CLEARLY_BETTER * scored[1].mismatch:
        own = account.problem.take(few).mismatch(account.problem.trained_for)
        return [each for each in scored[:_PROMISING] if each.mismatch < _NEARLY_AS_GOOD * own]
    # Misplaced parts hide a blunder from a score that has no fit, so more of them get the first steps of one.
    tried = [each.fitted(rough_fit(each.problem.take(few), fit.unknowns, each.errors, 2)) for each in scored[:_TRIED]]
    return sorted(tried, key=lambda each: each.mismatch)[:_PROMISING]


def _rivals(account: Account, few: Indices) -> Iterator[Account]:
    problem = account.problem
    start = problem.trained_for
    sensor = problem.sensor
    blunders = blunders_of(problem.model)
    lights = [sensor.take(few).light(model.quick(start)) for _, model in blunders]
    for (sentence, model), light, aligned in zip(blunders, lights, sensor.aligned_with(lights, few), strict=True):
        mismatch = aligned.take(few).explain(light, start).mismatch()
        yield Account(Problem(model, aligned), start, mismatch, (*account.on_bench, sentence), account.in_files)
    if account.in_files:
        return
    light = problem.simulated(start)
    for sentence, rearranged in sensor.rearranged(light):
        mismatch = rearranged.take(few).explain(light[few], start).mismatch()
        yield Account(Problem(problem.model, rearranged), start, mismatch, account.on_bench, (sentence,))
