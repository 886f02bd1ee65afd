"""The constant phase of each imported layer.

A constant changes nothing in an ideal mask. But it decides where the phase wraps, and a wrap is a cliff in a relief
and a blurred seam on a panel. Both scatter light.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.foreign.rounding import NEAR_ENOUGH, Array, best_offset, nearest_in_phase, rms
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Plate

Levels = NDArray[np.intp]  # [layer, row, col]
Choice = tuple[int, ...]  # the number of a candidate for each layer

_PIXELS_TRIED = 10_000
_WIDEST_GAP = math.tau / 14  # between candidates
_MOST_CANDIDATES = 256
_HARMLESS_ROUNDING = 0.25  # radians rms, which scatter 6% of the light
_USUAL_ROUNDING = 0.35  # of a step, rms; more means that phases are out of the levels' reach
_NUDGE = 1e-4  # of a step, lest the last digits decide how a phase midway between two levels is rounded
_ON_LEVELS = 0.05  # of a step, rms; phases that fall anywhere are 0.29 of a step off
_FIRST_TRIES = 8  # round the circle, for each layer
_FINEST_SEARCH = 64  # steps round the circle
_WORTH_A_MOVE = 0.99  # of the loss so far
_CLEARLY_BETTER = 0.01  # of the task's score


class Trial(Protocol):
    """Tries levels as they would be made. The test set takes no part."""

    def falls_short(self, levels: Levels) -> bool:
        """Tell whether the made part scores clearly worse than ideal masks of the same phases."""

    def quick_loss(self, levels: Levels) -> float:
        """Return a loss, by a model that is quick enough for a search."""

    def best_of(self, finalists: Sequence[Levels]) -> int:
        """Return the number of the finalist with the least loss in the model that judges the build."""

    def gain(self, levels: Levels, over: Levels) -> float:
        """Return how much better the task's score is with `levels`, in that model."""


@dataclass(frozen=True)
class _Candidates:
    """The constants that are worth trying for one layer, in their order round the circle.

    Attributes:
        offsets: In radians.
        roughness: For each, the mean square of the height between neighbouring pixels. It is infinite if the phases
            round badly, since a layer that is cut off is smooth at the price of its purpose.
        is_exact: For each, whether it puts the phases on the levels.
    """

    offsets: Array
    roughness: Array
    is_exact: NDArray[np.bool_]


def choose_offsets(phases: Array, geometry: Geometry, make_trial: Callable[[], Trial] | None) -> Array:
    """Return the phase to add to each layer of `phases` [layer, row, col], in radians.

    Layers that lie on the levels may have been trained as they will be made, wraps and all. So they stay on the
    levels, unless they fall short of ideal masks and other constants are clearly better.

    Args:
        phases: In radians.
        geometry: Gives the levels and the hardware.
        make_trial: Gives the means to try the layers as made. Without it, each layer gets its smoothest relief.
    """
    plate = geometry.plate
    if not geometry.hardware.wraps_matter:
        return np.array([best_offset(layer, plate) for layer in phases])

    def levels_with(offsets: Array) -> Levels:
        return nearest_in_phase(phases + offsets[:, None, None], plate)[0]

    candidates = [_candidates(layer, plate) for layer in phases]

    def offsets_of(choice: Choice) -> Array:
        return np.array([each.offsets[number] for each, number in zip(candidates, choice, strict=True)])

    smoothest = tuple(int(each.roughness.argmin()) for each in candidates)
    exact = _exact_offsets(phases, plate, candidates)
    if make_trial is None:
        return offsets_of(smoothest) if exact is None else exact

    trial = make_trial()
    if exact is not None and not trial.falls_short(levels_with(exact)):
        return exact
    counts = [len(each.offsets) for each in candidates]
    found = _search(smoothest, counts, cache(lambda choice: trial.quick_loss(levels_with(offsets_of(choice)))))
    finalists = [offsets_of(choice) for choice in dict.fromkeys([found, smoothest, *_neighbours(found, counts)])]
    best = finalists[trial.best_of([levels_with(offsets) for offsets in finalists])]
    if exact is None or trial.gain(levels_with(best), over=levels_with(exact)) > _CLEARLY_BETTER:
        return best
    return exact


def _candidates(phase: Array, plate: Plate) -> _Candidates:
    """Return the constants that put the central pixel on each level, or between levels that are far apart.

    They give the same reliefs whatever constant the file had, and include all that put the whole layer on the levels.
    """
    rows, cols = phase.shape
    step = plate.exponent.imag * plate.step
    offsets = (_places_on_circle(plate) + _NUDGE * step - phase[rows // 2, cols // 2]) % math.tau
    pixels = np.random.default_rng(0).choice(phase.size, min(phase.size, _PIXELS_TRIED), replace=False)
    row, col = np.unravel_index(pixels, phase.shape)
    below = phase[np.minimum(row + 1, rows - 1), col]
    beside = phase[row, np.minimum(col + 1, cols - 1)]
    few = np.stack([phase[row, col], below, beside])

    errors = np.empty(len(offsets))
    roughness = np.empty(len(offsets))
    for number, offset in enumerate(offsets):
        levels, error = nearest_in_phase(few + offset, plate)
        heights = plate.thickness(levels) / plate.step
        errors[number] = rms(error)
        roughness[number] = np.mean((heights[1:] - heights[0]) ** 2)
    rounds_well = errors <= max(NEAR_ENOUGH * errors.min(), _USUAL_ROUNDING * step)
    roughness[~rounds_well] = np.inf
    fits = rounds_well | (errors <= _HARMLESS_ROUNDING)
    return _Candidates(offsets[fits], roughness[fits], _is_on_levels(errors[fits], plate))


def _places_on_circle(plate: Plate) -> Array:
    """Return the levels' phases in rising order, with more in any wide gap."""
    circle = np.unique(plate.exponent.imag * plate.heights % math.tau)
    circle = circle[:: math.ceil(len(circle) / _MOST_CANDIDATES)]
    gaps = zip(circle, np.r_[circle[1:], circle[0] + math.tau], strict=True)
    parts = [np.linspace(low, high, math.ceil((high - low) / _WIDEST_GAP), endpoint=False) for low, high in gaps]
    return np.concatenate(parts)


def _is_on_levels(errors: Array, plate: Plate) -> NDArray[np.bool_]:
    return errors <= _ON_LEVELS * plate.exponent.imag * plate.step


def _exact_offsets(phases: Array, plate: Plate, candidates: Sequence[_Candidates]) -> Array | None:
    """Return constants that put every layer on the levels, if there are any.

    The phases are taken as the whole plate's delay if that fits, and next as counted from level 0.
    """
    for offset in (0.0, plate.exponent.imag * plate.bottom % math.tau):
        errors = np.array([rms(nearest_in_phase(layer + offset, plate)[1]) for layer in phases])
        if _is_on_levels(errors, plate).all():
            return np.full(len(phases), offset)
    if not all(each.is_exact.any() for each in candidates):
        return None
    return np.array([each.offsets[np.where(each.is_exact, each.roughness, np.inf).argmin()] for each in candidates])


def _search(start: Choice, counts: Sequence[int], loss: Callable[[Choice], float]) -> Choice:
    """Improve one layer at a time: first all round the circle, and then in ever smaller steps."""

    def improved(choice: Choice, layer: int, steps: Iterable[int]) -> Choice:
        best = min((_moved(choice, layer, step, counts) for step in steps), key=loss)
        return best if loss(best) < _WORTH_A_MOVE * loss(choice) else choice

    choice = start
    for layer, count in enumerate(counts):
        choice = improved(choice, layer, range(0, count, _step(count, _FIRST_TRIES)))
    parts = _FIRST_TRIES
    while parts < _FINEST_SEARCH:
        parts *= 2
        for layer, count in enumerate(counts):
            step = _step(count, parts)
            choice = improved(choice, layer, (-step, step))
    return choice


def _neighbours(choice: Choice, counts: Sequence[int]) -> list[Choice]:
    """Return the choices that differ in one layer, by about a sixteenth of a wave."""
    steps = [_step(count, 2 * _FIRST_TRIES) for count in counts]
    return [_moved(choice, layer, sign * step, counts) for layer, step in enumerate(steps) for sign in (-1, 1)]


def _step(count: int, parts: int) -> int:
    """Return the step that divides `count` candidates into about so many parts."""
    return max(round(count / parts), 1)


def _moved(choice: Choice, layer: int, step: int, counts: Sequence[int]) -> Choice:
    return (*choice[:layer], (choice[layer] + step) % counts[layer], *choice[layer + 1 :])
