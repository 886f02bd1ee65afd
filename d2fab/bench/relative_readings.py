"""Readings as a sensor, where one instrument takes them all and each object has a scale of its own.

A hybrid network's camera exposes each frame anew, and a task's inputs are launched one by one. A few such rows could
not tell each detector's gain from the light, so all detectors are taken to be alike, and to read 0 in the dark.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from d2fab.bench.orientations import reorderings
from d2fab.bench.sensor import Array, Explanation, Indices, Sensor, true_powers
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors
from d2fab.design.detectors import Detector
from d2fab.optics.design_system import DesignSystem

_FLOOR = 0.3  # of a mean reading: see `detector_readings`
_LEAST_CONTRAST = 0.3  # of a row's pattern. Equal spots have none, and then any noise would count as unexplained.
_READINGS_AN_ERROR = 3  # that a fit needs for each large error, before its success means anything


@dataclass(frozen=True, eq=False)
class RelativeReadings(Sensor):
    """Readings in any linear unit, above the dark level.

    Attributes:
        objects: See `Sensor`.
        values: As [object, detector], with NaN for a missing one.
        detectors: Those of the design.
    """

    objects: Tensor
    values: Array
    detectors: tuple[Detector, ...]

    enough_to_search = 12
    has_own_exposures = True

    def take(self, chosen: Indices) -> Self:
        """Return the readings of some of the objects."""
        return replace(self, objects=self.objects[chosen], values=self.values[chosen])

    def light(self, system: DesignSystem) -> Array:
        """Return the powers [object, detector]."""
        return true_powers(system, self.objects)

    def explain(self, light: Array, errors: BenchErrors, fitted_to: Indices | slice = slice(None)) -> Explanation:
        """Fit each object's scale. No object has a say in another's."""
        measured = self._relative
        weights = self._weights
        light = light / np.maximum(light.mean(axis=1, keepdims=True), 1e-300)
        scales = (weights * light * measured).sum(axis=1) / np.maximum((weights * light**2).sum(axis=1), 1e-300)
        simulated = scales[:, None] * light
        return Explanation(
            measured=self.values,
            simulated=simulated * self._levels,
            residuals=(simulated - measured) * np.sqrt(weights),
            spreads=self._spreads,
            gains=scales,
            offsets=np.zeros(len(self)),
        )

    def unknowns(self, of_bench: Sequence[Unknown]) -> list[Unknown]:
        """Return all of the bench's."""
        return list(of_bench)

    def aligned_with(self, lights: Sequence[Array], chosen: Indices | slice = slice(None)) -> list[Self]:
        """Return this for each: the detectors' place is one of the bench's own errors."""
        return [self] * len(lights)

    def rearranged(self, light: Array) -> list[tuple[str, Self]]:
        """Return the columns as they would stand if the detectors had been counted from another corner or side."""
        return [
            (
                f"The columns are in another order, as if the light were {words}.",
                replace(self, values=self.values[:, order]),
            )
            for order, words in reorderings(self.detectors).items()
        ]

    def readings(self, errors: BenchErrors) -> Array:
        """Return the readings as they were taken."""
        return self.values

    def response(self, explanation: Explanation) -> tuple[Array, Array]:
        """Return gains of 1 and no offsets."""
        return np.ones(len(self.detectors)), np.zeros(len(self.detectors))

    def fewest_objects(self, unknowns: Sequence[Unknown]) -> int:
        """Ask for a few readings of each large error, beside those that the scales take."""
        needed = _READINGS_AN_ERROR * sum(each.is_searched for each in unknowns)
        spare = np.count_nonzero(~np.isnan(self.values)) - self.own_freedom
        return math.ceil(needed * len(self) / max(spare, 1))

    @property
    def own_freedom(self) -> float:
        """A scale for each object."""
        return len(self)

    def faults(self, explanation: Explanation) -> list[str]:
        """Name none, since no detector has a gain of its own."""
        return []

    @cached_property
    def _levels(self) -> Array:
        """Each object's mean reading, as [object, 1]."""
        return np.maximum(np.nanmean(abs(self.values), axis=1, keepdims=True), 1e-300)

    @cached_property
    def _relative(self) -> Array:
        return np.nan_to_num(self.values / self._levels)

    @cached_property
    def _weights(self) -> Array:
        return ~np.isnan(self.values) / (self._relative.clip(0) + _FLOOR)

    @cached_property
    def _spreads(self) -> Array:
        weights = self._weights
        means = (weights * self._relative).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        spreads = (weights * (self._relative - means) ** 2).sum(axis=1)
        return np.maximum(spreads, _LEAST_CONTRAST**2 * weights.sum(axis=1))
