"""Spots in the far field by the weighted Gerchberg-Saxton method (Di Leonardo et al., Opt. Express 15, 1913, 2007).

The last layer takes the phase of a sum of plane waves, one for each spot. Each round gives every wave the phase that
its spot then has, and raises the weights of the spots that are too weak. The method ends in one of many local optima,
so small problems are run from many random starts at once.
"""

import math

import numpy as np
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.train.starts import Problem, Start

_ROUNDS = 200
_GAIN = 0.4  # the power to which a spot's shortfall enters its weight. At 1, a few spots would oscillate.
_SAMPLES_AT_ONCE = 1 << 16  # in all starts together
_MOST_STARTS = 256


class WeightedGerchbergSaxton(Start):
    """The last layer makes the spots, and any others are flat."""

    def suits(self, geometry: Geometry) -> bool:
        """Tell whether the far field follows the last layer at once."""
        return geometry.is_far and all(each.gap < geometry.layers for each in geometry.elements)

    def phases(self, problem: Problem) -> Tensor:
        """Return the best that any start has reached."""
        geometry = problem.beamline.geometry
        last = geometry.layers - 1
        sines = np.array([(each.x, each.y) for each in geometry.detectors])
        frequencies = sines / geometry.medium_wavelength
        envelope = np.sinc(frequencies * geometry.grid.pitch).prod(1)
        amplitudes = torch.from_numpy(np.sqrt(problem.wanted) / envelope).float()
        if problem.cell:
            cell = Grid(*problem.cell, geometry.grid.pitch)
            phase = _best_phase(_Waves(cell, frequencies), torch.ones(cell.shape), amplitudes, problem.rng)
            return problem.flat_but_for(
                last, phase.tile(geometry.grid.rows // cell.rows, geometry.grid.cols // cell.cols)
            )
        (light,) = problem.light_on(last)
        waves = _Waves(geometry.grid, frequencies)
        return problem.flat_but_for(last, _best_phase(waves, light.abs(), amplitudes, problem.rng) - light.angle())


class _Waves:
    """Plane waves of the spatial `frequencies` [spots, 2]. The spots of an array share their rows and columns."""

    def __init__(self, grid: Grid, frequencies: np.ndarray) -> None:
        def along(places: np.ndarray, of_spots: np.ndarray) -> tuple[Tensor, Tensor]:
            distinct, which = np.unique(of_spots, return_inverse=True)
            waves = np.exp(1j * math.tau * np.outer(distinct, places)).astype(np.complex64)
            return torch.from_numpy(waves), torch.from_numpy(which)

        x, y = grid.centres()
        self._across, self._col = along(x, frequencies[:, 0])
        self._down, self._row = along(y, frequencies[:, 1])

    def sum(self, coefficients: Tensor) -> Tensor:
        """Return the sums [starts, rows, cols] of the waves with these coefficients [starts, spots]."""
        lattice = coefficients.new_zeros(len(coefficients), len(self._down), len(self._across))
        lattice[:, self._row, self._col] = coefficients
        return self._down.T @ lattice @ self._across

    def in_light(self, light: Tensor) -> Tensor:
        """Return how much of each wave some light [starts, rows, cols] holds, as [starts, spots]."""
        return (self._down.conj() @ (light @ self._across.conj().T))[:, self._row, self._col]


def _best_phase(waves: _Waves, beam: Tensor, amplitudes: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the phase [rows, cols], of all rounds and starts, whose weakest spot is the strongest."""
    starts = min(max(_SAMPLES_AT_ONCE // beam.numel(), 1), _MOST_STARTS)
    phases = torch.from_numpy(rng.uniform(0, math.tau, (starts, len(amplitudes)))).float()
    coefficients = torch.polar(amplitudes.expand_as(phases), phases)
    best = coefficients[:1]
    best_weakest = 0.0
    for _ in range(_ROUNDS):
        total = waves.sum(coefficients)
        size = (total.real**2 + total.imag**2).clamp_min(1e-20).rsqrt()
        spots = waves.in_light(total * (beam * size))
        strength = (spots.abs() / amplitudes).clamp_min(1e-20)
        weakest, start = strength.amin(1).max(0)
        if weakest > best_weakest:
            best = coefficients[start][None]
            best_weakest = float(weakest)
        weights = coefficients.abs() * (strength.mean(1, keepdim=True) / strength) ** _GAIN
        coefficients = weights / weights.amax(1, keepdim=True) * spots.sgn()
    return waves.sum(best)[0].angle()
