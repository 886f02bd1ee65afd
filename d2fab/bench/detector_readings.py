"""Detectors' readings as a sensor. Each detector has its own gain, dark offset and share of stray light."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from d2fab.bench.sensor import Array, Explanation, Indices, Sensor, fit_lines, one_sided, true_powers
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors
from d2fab.design.detectors import Detector
from d2fab.optics.design_system import DesignSystem

DEAD = 0.15  # a gain below which a detector is taken not to work

# A reading is gain × light + offset + haze × the mean light on all detectors. Each is drawn towards its usual value
# as a reading that is 5% off would pull: the gain to within 30%, the offset to a mean reading, and the haze to 5%.
_USUAL = np.array([1.0, 0, 0])
_STIFFNESS = (0.05 / np.array([0.3, 1, 0.05])) ** 2
_FLOOR = 0.3  # of a mean reading. The error of a model grows with the amplitude of the light, but never falls to 0.
_FEWEST_FOR_BRIGHTNESS = 4  # objects and detectors. With fewer, the brightness would take most of the pattern.
_BENEFIT_OF_DOUBT = 0.05  # added to the correlation of a column with its own detector
_SATURATED = "The detectors are saturated: the brightest readings are cut off. Dim the source, or use a higher range."
_AT_THE_TOP = 0.94  # of the highest reading
_PILE_OF_ONE = 3  # so many readings at the top of one detector's range may have been cut off,
_PILE_OF_ALL = 4  # and so many at the top of all
_FEWEST_CLIPPED = 4
_CLEARLY_CLIPPED = 0.15  # the share of their light that readings at the top must have lost, to be called saturated


@dataclass(frozen=True, eq=False)
class DetectorReadings(Sensor):
    """Readings in any linear unit.

    Attributes:
        objects: See `Sensor`.
        values: As [object, detector], with NaN for a missing one.
        is_clipped: Whether each may have been cut off.
        detectors: Those of the design.
    """

    objects: Tensor
    values: Array
    is_clipped: NDArray[np.bool_]
    detectors: tuple[Detector, ...]

    enough_to_search = 20
    has_own_exposures = False

    @classmethod
    def of(cls, objects: Tensor, values: Array, detectors: tuple[Detector, ...]) -> Self:
        """Return the sensor, having marked the readings that pile up at the top of a range."""
        excess = np.nan_to_num(values - np.nanmin(values))
        own_excess = np.nan_to_num(values - np.ma.masked_invalid(values).min(axis=0).filled(0))
        at_own_top = own_excess > _AT_THE_TOP * own_excess.max(axis=0)
        at_top = (excess > _AT_THE_TOP * excess.max()) & (own_excess > own_excess.max(axis=0) / 2)
        is_clipped = at_own_top & (at_own_top.sum(axis=0) >= _PILE_OF_ONE) | at_top & (at_top.sum() >= _PILE_OF_ALL)
        return cls(objects, values, is_clipped, detectors)

    def take(self, chosen: Indices) -> Self:
        """Return the readings of some of the objects."""
        return replace(
            self, objects=self.objects[chosen], values=self.values[chosen], is_clipped=self.is_clipped[chosen]
        )

    def light(self, system: DesignSystem) -> Array:
        """Return the powers [object, detector]."""
        return true_powers(system, self.objects)

    def explain(self, light: Array, errors: BenchErrors, fitted_to: Indices | slice = slice(None)) -> Explanation:
        """Fit each detector's gain, offset and haze."""
        measured = self._above_dark
        counts = np.zeros(measured.shape, bool)
        counts[fitted_to] = ~self.is_clipped[fitted_to]
        weights = self._weights * counts
        light = light / (light.mean() or 1)
        scale = max(_common_gain(light, measured, weights), 1e-3)

        haze = np.broadcast_to(light.mean(axis=1, keepdims=True), light.shape)
        terms = np.stack([scale * light.T, np.ones(light.T.shape), scale * haze.T], axis=2)
        lines = fit_lines(terms, measured.T, weights.T, _USUAL, _STIFFNESS)
        simulated = (terms @ lines[..., None])[..., 0].T
        gains = lines[:, 0].clip(0.01)
        return Explanation(
            measured=self.values,
            simulated=simulated * self._level + self._darkest,
            residuals=one_sided(simulated - measured, self.is_clipped) * np.sqrt(self._weights),
            spreads=self._spreads,
            gains=gains / gains.mean(),
            offsets=lines[:, 1] * self._level + self._darkest,
        )

    def unknowns(self, of_bench: Sequence[Unknown]) -> list[Unknown]:
        """Return all of the bench's."""
        return list(of_bench)

    def aligned_with(self, lights: Sequence[Array], chosen: Indices | slice = slice(None)) -> list[Self]:
        """Return this for each: the detectors' place is one of the bench's own errors."""
        return [self] * len(lights)

    def rearranged(self, light: Array) -> list[tuple[str, Self]]:
        """Return the columns in the order in which they follow the simulated light best, and in some common ones."""
        present = ~np.isnan(self.values)
        measured, simulated = (_pattern(np.sqrt(each), present) * present for each in (self._above_dark, light))
        lengths = np.outer(np.linalg.norm(simulated, axis=0), np.linalg.norm(measured, axis=0))
        likeness = simulated.T @ measured / np.where(lengths > 0, lengths, 1)
        own = np.arange(len(likeness))
        _, best = linear_sum_assignment(likeness + _BENEFIT_OF_DOUBT * np.eye(len(own)), maximize=True)
        mirrored = _mirrored_orders(self.detectors)
        others = []
        for order in dict.fromkeys([*mirrored, tuple(best.tolist()), tuple(own[::-1].tolist())]):
            moved = [f"detector {n + 1} is in column {column + 1}" for n, column in enumerate(order) if n != column]
            aside = f" It is as if the array were mirrored {mirrored[order]}." if order in mirrored else ""
            in_order = replace(self, values=self.values[:, order], is_clipped=self.is_clipped[:, order])
            if moved:
                others.append((f"The detector columns are in another order: {', '.join(moved)}.{aside}", in_order))
        return others

    def readings(self, errors: BenchErrors) -> Array:
        """Return the readings as they were taken."""
        return self.values

    def response(self, explanation: Explanation) -> tuple[Array, Array]:
        """Return those that were fitted."""
        return explanation.gains, explanation.offsets

    def fewest_objects(self, unknowns: Sequence[Unknown]) -> int:
        """Ask for two readings of each large error, beside those that the gains take and those that are held out."""
        needed = 2 * sum(each.is_searched for each in unknowns) + self.own_freedom
        return math.ceil(1.25 * needed * len(self) / np.count_nonzero(~np.isnan(self.values)))

    @property
    def own_freedom(self) -> float:
        """A gain and an offset for each detector, and some of its haze."""
        return 2.5 * self.values.shape[1]

    def faults(self, explanation: Explanation) -> list[str]:
        """Say if the detectors are saturated, and which of them are dead or have no readings."""
        faults = [_SATURATED] if _is_saturated(explanation, self.is_clipped) else []
        for number, (gain, column) in enumerate(zip(explanation.gains, self.values.T, strict=True), start=1):
            if np.isnan(column).all():
                faults.append(f"Detector {number} has no readings, so every figure takes it to work as designed.")
            elif gain < DEAD:
                faults.append(f"Detector {number} hardly follows its light. Look at its wiring and its aperture.")
        return faults

    @cached_property
    def _darkest(self) -> Array:
        return np.ma.masked_invalid(self.values).min(axis=0).filled(0)

    @cached_property
    def _level(self) -> float:
        """A mean reading, above the dark."""
        return float(np.nanmean(self.values - self._darkest)) or 1

    @cached_property
    def _above_dark(self) -> Array:
        return np.nan_to_num((self.values - self._darkest) / self._level)

    @cached_property
    def _spreads(self) -> Array:
        return (self._weights * _pattern(self._above_dark, self._weights) ** 2).sum(axis=1)

    @cached_property
    def _weights(self) -> Array:
        return ~np.isnan(self.values) / (self._above_dark + _FLOOR)


def _is_saturated(explanation: Explanation, is_clipped: NDArray[np.bool_]) -> bool:
    """Tell whether the readings at the top of the range should have been clearly higher."""
    if is_clipped.sum() < _FEWEST_CLIPPED:
        return False
    floor = np.nanmin(explanation.measured)
    kept = (explanation.measured[is_clipped] - floor).sum() / (explanation.simulated[is_clipped] - floor).sum()
    return bool(0 < kept < 1 - _CLEARLY_CLIPPED)


def _centred(values: Array, weights: NDArray[np.number | np.bool_]) -> Array:
    """Return values [object, detector] less each detector's weighted mean."""
    return values - (weights * values).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)


def _common_gain(light: Array, measured: Array, weights: Array) -> float:
    varying = _centred(light, weights)
    return float((weights * varying * measured).sum() / ((weights * varying**2).sum() or 1))


def _pattern(values: Array, weights: NDArray[np.number | np.bool_]) -> Array:
    """Return what is left of values [object, detector] beside each detector's mean and each object's brightness.

    Any model gets those two about right, so they are no evidence for it.
    """
    centred = _centred(values, weights)
    if min(values.shape) < _FEWEST_FOR_BRIGHTNESS:
        return centred
    present = weights > 0
    brightness = (centred * present).sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    brightness = _centred(brightness, weights)
    slopes = (weights * centred * brightness).sum(axis=0) / np.maximum((weights * brightness**2).sum(axis=0), 1e-12)
    return centred - slopes * brightness


def _mirrored_orders(detectors: Sequence[Detector]) -> dict[tuple[int, ...], str]:
    """Return the order of the detectors in a mirror image of their array, for each mirror that maps it on itself."""
    places = np.array([(each.x, each.y) for each in detectors])
    orders = {}
    for signs, words in (((-1, 1), "left to right"), ((1, -1), "top to bottom")):
        distances = np.linalg.norm(places[:, None] * signs - places, axis=2)
        if distances.min(axis=1).max() < detectors[0].size / 10:
            orders[tuple(distances.argmin(axis=1).tolist())] = words
    return orders
