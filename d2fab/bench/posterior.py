"""The close fit of a bench's errors, and how sure it is.

Most of what a fit leaves unexplained is no random noise. It comes from flaws that the model lacks, such as errors of
height, and those shift many values alike. Counting the values as independent would give intervals that are far too
narrow. So such flaws are simulated, as random screens on the layers, strong enough to leave the same residual.
How far they would mislead the fit is its uncertainty.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from d2fab.bench.fit import Fit, Problem, fit
from d2fab.bench.search import wide_priors
from d2fab.bench.sensor import Array
from d2fab.bench.unknowns import LAYERS_AXIAL, LAYERS_SIDEWAYS
from d2fab.design.bench import Uncertainty

_GRAINS = (0, 1, 2, 4)  # the σ of the flaws' smoothing, in pixels. Each flaw has one of these.
_FLAWS = 32
_FLAW_PHASE = 0.05  # radians rms, which is little enough for their effect to be linear
_FOLLOWING = 0.15  # the size of each part of a flaw that follows the relief, over that of its random part
_SAMPLES_PER_FLAW = 12
_FEW = 5  # objects. Fewer leave some errors all but unseen, and those may be far beyond their limits.
_STEPS = 2  # in a round
_STEPS_FOR_FEW = 6  # along the flat valleys that such errors make
_TRUST_IN_LIMITS = 3  # a kind's prior is as if so many errors of its limit's size had been seen already


@dataclass(frozen=True)
class Flaws:
    """What some random flaws do to a problem, near its fit.

    Attributes:
        residuals: The change of each, as [flaw, value].
        gains: The change of the sensor's gains, as [flaw, gain].
    """

    residuals: Array
    gains: Array

    @classmethod
    def of(cls, problem: Problem, fitted: Fit, rng: np.random.Generator) -> "Flaws":
        """Simulate them."""
        errors = fitted.errors
        sensor = problem.sensor
        here = problem.explain(errors)
        others = problem.light(errors) - sensor.light(problem.model.quick(errors.without("camera.")))
        changed = []
        for grain in np.resize(_GRAINS, _FLAWS):
            flaw = _flaw(problem.model.thickness, grain, rng)
            screens = torch.from_numpy(np.exp(_FLAW_PHASE * flaw)).to(torch.complex64)
            light = sensor.light(problem.model.quick(errors.without("camera."), screens))
            changed.append(sensor.explain(light + others, errors))
        residuals = np.array([(each.residuals - here.residuals).ravel() for each in changed])
        return cls(residuals, np.array([each.gains - here.gains for each in changed]))

    def like(self, fitted: Fit) -> "Flaws":
        """Return the flaws, each so strong that a fit would leave as much of it as this one has left."""
        directions = np.linalg.qr(fitted.jacobian).Q
        left = np.linalg.norm(self.residuals - self.residuals @ directions @ directions.T, axis=1, keepdims=True)
        factors = np.linalg.norm(fitted.residuals) / np.maximum(left, 1e-12)
        return Flaws(self.residuals * factors, self.gains * factors)

    def noise(self, fitted: Fit, freedom: float) -> float:
        """Return the σ of independent residuals that would mislead the fit as much as these flaws do, or more."""
        directions = np.linalg.qr(fitted.jacobian).Q
        misleading = np.sqrt(np.mean(np.square(self.residuals @ directions)))
        return max(float(misleading), _scatter(fitted, freedom), 1e-9)


@dataclass(frozen=True)
class Posterior:
    """A close fit.

    Attributes:
        problem: What was fitted, with its correction by a fine model.
        fit: The result.
        uncertainty: How far the true errors may be from it.
        gain_deviations: The same for the sensor's gains, as [sample, gain].
        learnt: For each unknown, the share of its prior's variance that the measurements have removed.
    """

    problem: Problem
    fit: Fit
    uncertainty: Uncertainty
    gain_deviations: Array
    learnt: Array


def refine(problem: Problem, rough: Fit, rng: np.random.Generator, rounds: int) -> Posterior:
    """Fit closely.

    Args:
        problem: The measurements, with a correction by a fine model.
        rough: A fit to them of all the unknowns, to start from.
        rng: Draws the flaws and the samples.
        rounds: How often the noise and the priors are estimated anew.
    """
    best = rough
    flaws = Flaws.of(problem, best, rng)
    freedom = problem.sensor.own_freedom
    widths = wide_priors(best.unknowns)
    are_few = len(problem.sensor) < _FEW
    least_widths = widths if are_few else 0
    for _ in range(rounds):
        noise = flaws.like(best).noise(best, freedom)
        widths = np.maximum(_learnt_widths(best, noise, widths), least_widths)
        best = fit(problem, best.unknowns, best, widths, noise, _STEPS_FOR_FEW if are_few else _STEPS)

    flaws = flaws.like(best)
    covariance = _covariance(best, noise, widths)
    estimator = covariance @ best.jacobian.T / noise**2
    count = _FLAWS * _SAMPLES_PER_FLAW
    signs = np.resize([1, -1], (_SAMPLES_PER_FLAW, 1, 1))
    by_flaws = (signs * (flaws.residuals @ -estimator.T)).reshape(count, -1)
    of_gains = (signs * flaws.gains).reshape(count, -1)
    # Where the measurements say little, the true value may lie anywhere in the prior.
    by_scatter = _scatter(best, freedom) ** 2 * estimator @ estimator.T + covariance @ np.diag(widths**-2) @ covariance
    if are_few:  # a flaw of another kind than those simulated may then lead a fit far along a valley
        by_scatter = covariance
    deviations = by_flaws + rng.multivariate_normal(0 * widths, by_scatter, count, check_valid="ignore")
    deviations *= problem.sensor.widening
    units = [each.unit for each in best.unknowns]
    return Posterior(
        problem=problem,
        fit=best,
        uncertainty=Uncertainty(tuple(each.key for each in best.unknowns), deviations * units),
        gain_deviations=of_gains + deviations @ best.gain_slopes.T,
        learnt=1 - np.diag(covariance) / widths**2,
    )


def _flaw(thickness: Array, grain: int, rng: np.random.Generator) -> NDArray[np.complexfloating]:
    """Return the logarithm [layer, row, col] of a random flaw's transmission, of about unit size.

    A part of it follows the relief and its edges, since that is where a printer and a scalar model go wrong.
    """

    def of_unit_size(pattern: Array) -> Array:
        return (pattern - pattern.mean()) / (pattern.std() or 1)

    noise = gaussian_filter(rng.standard_normal(thickness.shape), (0, grain, grain))
    edges = thickness - gaussian_filter(thickness, (0, 1, 1))
    flaw = 1j * of_unit_size(noise)
    for pattern in (thickness, edges, np.abs(edges)):
        flaw = flaw + _FOLLOWING * of_unit_size(pattern) * complex(*rng.standard_normal(2))
    return flaw


def _scatter(fitted: Fit, freedom: float) -> float:
    """Return the σ of one residual, allowing for all that was fitted."""
    values = np.count_nonzero(fitted.residuals)
    return float(
        np.linalg.norm(fitted.residuals) / np.sqrt(max(values - freedom - len(fitted.unknowns), values / 10, 1))
    )


def _covariance(fitted: Fit, noise: float, widths: Array) -> Array:
    return np.linalg.inv(fitted.jacobian.T @ fitted.jacobian / noise**2 + np.diag(widths**-2)).astype(float)


def _learnt_widths(fitted: Fit, noise: float, widths: Array) -> Array:
    """Return priors that are as wide as the errors of each kind turn out to be, and never narrower than their limits.

    This is MacKay's evidence approximation (Neural Computation 4, 415, 1992), for the problem as it is near the fit.
    """
    kinds = np.array([each.kind for each in fitted.unknowns])
    same_kind = (kinds[:, None] == kinds).astype(float)
    # Light hardly shows a layer's distance. A mount that is far off sideways is taken to be as far off that way too.
    is_sideways = kinds == LAYERS_SIDEWAYS
    follows_sideways = kinds == LAYERS_AXIAL
    limits = np.array([each.limit / each.unit for each in fitted.unknowns])
    pull = fitted.jacobian.T @ (fitted.jacobian @ fitted.deviations - fitted.residuals) / noise**2
    information = fitted.jacobian.T @ fitted.jacobian / noise**2
    for _ in range(30):
        covariance = np.linalg.inv(information + np.diag(widths**-2))
        sizes = covariance @ pull / limits
        learnt = 1 - np.diag(covariance) / widths**2
        excess = (same_kind @ sizes**2 + _TRUST_IN_LIMITS) / (same_kind @ learnt + _TRUST_IN_LIMITS)
        least = np.where(follows_sideways, excess[is_sideways].max(initial=1), 1)
        widths = limits * np.sqrt(np.maximum(excess, least))
    return widths
