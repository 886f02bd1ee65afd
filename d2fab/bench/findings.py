"""A fitted bench in its user's terms, with the 95% interval of each figure."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from d2fab.bench.posterior import Posterior
from d2fab.bench.records import BenchValues
from d2fab.design.bench import AXES, FLATNESS_TERMS, OF_MATERIAL, RESPONSE_TERMS, BenchErrors, Uncertainty, parts_of
from d2fab.design.geometry import Geometry

_HALF_WIDTH = 2.04  # of a 95% interval, in σ. This is Student's factor for the number of flaws that σ comes from.
_CONFOUNDED = 0.9  # the correlation of two errors that cannot be told apart
_SEEN = 0.5  # the share of a prior's variance that the measurements must remove
_CLEARLY_GAUSSIAN = 4  # σ


class Findings:
    """What a close fit says of the bench of this geometry.

    Attributes:
        errors: Those that later commands simulate: the fit's, with the detectors' gains but not the camera's place.
        uncertainty: That of the errors which the light meets.
    """

    def __init__(self, posterior: Posterior, geometry: Geometry) -> None:
        self._posterior = posterior
        self._geometry = geometry
        problem = posterior.problem
        fitted = posterior.fit.errors
        self._gains, self.dark_offsets = problem.sensor.response(problem.explain(fitted))
        if problem.sensor.has_own_exposures:  # a camera cannot tell the detectors' gains, so any known ones stay
            self._gains = np.array([geometry.bench.gain(number) for number in range(len(self._gains))])
        gains = {f"detector{number + 1}.gain": gain - 1 for number, gain in enumerate(self._gains)}
        self.errors = fitted.without("camera.") + BenchErrors.of(gains) + geometry.bench.having(".weight")
        keys = posterior.uncertainty.keys
        optical = [number for number, key in enumerate(keys) if not key.startswith("camera.")]
        self.uncertainty = Uncertainty(tuple(keys[n] for n in optical), posterior.uncertainty.deviations[:, optical])

    def values_and_intervals(self) -> tuple[BenchValues, BenchValues]:
        """Return the figures, and the half-widths of their 95% intervals."""
        posterior = self._posterior
        fitted = posterior.fit.errors
        samples = [fitted + posterior.uncertainty.sample(n) for n in range(len(posterior.uncertainty.deviations))]
        narrowings = [self._narrowing(each) for each in samples]
        is_gaussian = self._narrowing(fitted) > _CLEARLY_GAUSSIAN * np.std(narrowings) and min(narrowings) > 0
        values = self._figures(fitted, is_gaussian)
        sampled = [self._figures(each, is_gaussian) for each in samples]
        intervals = {key: _HALF_WIDTH * float(np.std([each[key] for each in sampled])) for key in values}
        has_gains = not posterior.problem.sensor.has_own_exposures
        of_gains = _HALF_WIDTH * posterior.gain_deviations.std(axis=0) if has_gains else 0 * self._gains
        return self._arranged(values, self._gains.tolist()), self._arranged(intervals, of_gains.tolist())

    def confounded(self) -> tuple[tuple[str, ...], ...]:
        """Return the groups of errors in which a change of one can be made up for by the others."""
        uncertainty = self._posterior.uncertainty
        is_linked = np.abs(np.corrcoef(uncertainty.deviations.T)) > _CONFOUNDED
        count, group_of = connected_components(is_linked)
        groups = (tuple(np.compress(group_of == number, uncertainty.keys).tolist()) for number in range(count))
        return tuple(group for group in groups if len(group) > 1)

    def unseen(self) -> tuple[str, ...]:
        """Return the errors whose values come more from the prior than from the measurements."""
        return tuple(np.compress(self._posterior.learnt < _SEEN, self._posterior.uncertainty.keys).tolist())

    def _narrowing(self, errors: BenchErrors) -> float:
        return (self._geometry.light.waist or math.inf) ** -2 + errors["beam.narrowing"]

    def _figures(self, errors: BenchErrors, is_gaussian: bool) -> dict[str, float]:
        """Return the figures by dotted key. Those of the material and the beam are whole values, and not errors."""
        plate = self._geometry.plate
        light = self._geometry.light
        figures = {key: errors[key] for key in self.uncertainty.keys}
        whole = {"index": plate.n, "kappa": plate.kappa, "depth_scale": 1}
        figures |= {key: figures[key] + value for key, value in whole.items() if key in figures}
        if "kappa" in figures:
            figures["kappa"] = max(figures["kappa"], 0)
        figures["beam.divergence"] += 1 / (light.curvature or math.inf)
        figures["beam.narrowing"] = narrowing = self._narrowing(errors)
        for axis, tilt in zip("xy", light.tilt, strict=True):
            figures[f"beam.tilt_{axis}"] += tilt
            if is_gaussian and f"beam.slope_{axis}" in figures:
                figures[f"beam.{axis}"] = errors[f"beam.slope_{axis}"] / (2 * narrowing)
        if is_gaussian:
            figures["beam.waist"] = narrowing**-0.5
        return figures | self._posterior.problem.sensor.own_figures(errors)

    def _arranged(self, figures: Mapping[str, float], gains: list[float]) -> BenchValues:
        def group(name: str, terms: tuple[str, ...] | None = None) -> dict[str, float]:
            own = {key.removeprefix(name): value for key, value in figures.items() if key.startswith(name)}
            return own if terms is None else {term: own[term] for term in terms if term in own}

        plates = parts_of(self._geometry.layers)[1:-1]
        panels = sorted({tile.panel for tile in self._geometry.tiles})
        degrees = tuple(f"{x}{y}" for x, y in FLATNESS_TERMS)
        optional: dict[str, Any] = {
            **{key: figures.get(key) for key in OF_MATERIAL},
            "camera": group("camera.") or None,
            "panels": [group(f"panel{panel + 1}.", RESPONSE_TERMS) for panel in panels],
            "flatness": [terms for plate in plates if (terms := group(f"{plate}.flatness_", degrees))],
        }
        return BenchValues(
            plates=tuple(group(f"{plate}.", (*AXES, "rotation")) for plate in plates),
            detectors=group("detectors."),
            beam=group("beam."),
            detector_gain=tuple(gains),
            **optional,
        )
