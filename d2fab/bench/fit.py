"""Fitting a bench's errors to measurements, by least squares with a Gaussian prior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import least_squares

from d2fab.bench.model import BenchModel
from d2fab.bench.sensor import Array, Explanation, Indices, Sensor
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors
from d2fab.optics.constant import Cache

_STEP = 0.02  # of an error's unit, for a derivative. The light has single precision, so a smaller one would be noisy.
_SETTLED = 0.01  # a fit ends when a step gains less than this share of its cost


@dataclass(frozen=True, eq=False)
class Problem:
    """Measurements, and the layers that are thought to have made them.

    Attributes:
        correction: What the finest model adds to the `simulated` light, near the errors that have been found.
        is_fine: Whether that light is the fine scalar model's, and not the quick one's.
    """

    model: BenchModel
    sensor: Sensor
    correction: Array | None = None
    is_fine: bool = False
    _lights: Cache = field(default_factory=lambda: Cache(2), init=False)

    @property
    def trained_for(self) -> BenchErrors:
        """The errors that the layers were trained for, which are the middle of the prior."""
        return self.model.geometry.bench.without(".gain", ".weight")

    def take(self, chosen: Indices) -> "Problem":
        """Return the problem for some of the objects."""
        correction = None if self.correction is None else self.correction[chosen]
        return replace(self, sensor=self.sensor.take(chosen), correction=correction)

    def simulated(self, errors: BenchErrors) -> Array:
        """Return the light without the `correction`. Moving a camera needs no new simulation."""
        optical = errors.without("camera.")

        def simulate() -> Array:
            return self.sensor.light(self.model.scalar(optical) if self.is_fine else self.model.quick(optical))

        return self._lights.get(optical, simulate)

    def light(self, errors: BenchErrors) -> Array:
        """Return the light with the `correction`."""
        light = self.simulated(errors)
        return light if self.correction is None else light + self.correction

    def explain(self, errors: BenchErrors) -> Explanation:
        """Set the light of a bench with these errors beside the measurements."""
        return self.sensor.explain(self.light(errors), errors)

    def mismatch(self, errors: BenchErrors) -> float:
        """Return how much of the measurements these errors leave unexplained."""
        return self.explain(errors).mismatch()

    def corrected_at(self, errors: BenchErrors, judges: Indices | slice = slice(None)) -> "Problem":
        """Return the problem whose light is a fine model's at these errors.

        Solves of Maxwell's equations were made for the bench as designed, and hold less on one that is far from it.
        So the objects `judges` choose between the fine model with and without them.
        """
        simulated = self.simulated(errors)
        lights = [self.sensor.light(system) for system in self.model.fine(errors.without("camera."))]
        best = min(lights, key=lambda light: self.sensor.explain(light, errors, judges).mismatch(judges))
        return replace(self, correction=best * (simulated.sum() / (best.sum() or 1)) - simulated)


@dataclass(frozen=True)
class Fit:
    """The errors that explain a problem best. Vectors run over the `unknowns`, and count in their units.

    Attributes:
        errors: All of them, also those that were not fitted.
        residuals: The weighted residuals of all measured values.
        jacobian: Their derivatives, as [value, unknown].
        gain_slopes: Those of the sensor's gains, as [gain, unknown].
        deviations: How far each error is from the middle of its prior.
    """

    unknowns: Sequence[Unknown]
    errors: BenchErrors
    mismatch: float
    residuals: Array
    jacobian: Array
    gain_slopes: Array
    deviations: Array


def fit(
    problem: Problem,
    unknowns: Sequence[Unknown],
    start: BenchErrors | Fit,
    widths: Array,
    noise: float,
    most_steps: int,
) -> Fit:
    """Minimise Σ (residual / noise)² + Σ (deviation / width)², by a trust-region method.

    Args:
        problem: What to explain.
        unknowns: The errors that may change.
        start: Where they start. All others stay as they are here. An earlier fit of this problem lends its slopes.
        widths: The σ of each one's prior, in its unit.
        noise: The σ of a residual, as if all were independent.
        most_steps: How many steps may be tried.
    """
    first = start.errors if isinstance(start, Fit) else start
    units = np.array([each.unit for each in unknowns])
    at_start = np.array([first[each.key] - problem.trained_for[each.key] for each in unknowns]) / units
    gain_slopes = np.zeros(0)

    def errors_at(moves: Array) -> BenchErrors:
        return first + BenchErrors.of({each.key: move for each, move in zip(unknowns, moves * units, strict=True)})

    def costs(moves: Array) -> Array:
        return np.append(problem.explain(errors_at(moves)).residuals / noise, (at_start + moves) / widths)

    def slopes(moves: Array) -> Array:
        nonlocal gain_slopes
        if isinstance(start, Fit) and not moves.any():
            gain_slopes = start.gain_slopes
            return np.vstack([start.jacobian / noise, np.diag(1 / widths)])
        here = problem.explain(errors_at(moves))
        nearby = [problem.explain(errors_at(moves + step)) for step in _STEP * np.eye(len(moves))]
        gain_slopes = np.column_stack([each.gains - here.gains for each in nearby]) / _STEP
        of_residuals = np.column_stack([(each.residuals - here.residuals).ravel() for each in nearby]) / _STEP
        return np.vstack([of_residuals / noise, np.diag(1 / widths)])

    result = least_squares(costs, np.zeros(len(units)), slopes, ftol=_SETTLED, xtol=1e-4, max_nfev=most_steps + 1)
    errors = errors_at(result.x)
    values = slice(-len(units))
    return Fit(
        unknowns=unknowns,
        errors=errors,
        mismatch=problem.mismatch(errors),
        residuals=result.fun[values] * noise,
        jacobian=result.jac[values] * noise,
        gain_slopes=gain_slopes,
        deviations=at_start + result.x,
    )
