"""Spots in the far field by the weighted Gerchberg-Saxton method (Di Leonardo et al., Opt. Express 15, 1913, 2007).

The last layer takes the phase of a sum of plane waves, one for each spot. Each round gives every wave the phase that
its spot then has, and raises the weights of the spots that are too weak.

The plain method ends in one of many local optima. So it is first run from many random starts at once, on coarse
samples, with noise on the phases that dies away. The best of those is finished on the layer's own pixels.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.train.starts import Problem, Start

_GAIN = 0.4  # the power to which a spot's shortfall enters its weight. At 1, a few spots would oscillate.
_SEARCHING_ROUNDS = 400
_FINISHING_ROUNDS = 30
_FIRST_NOISE = 0.4  # radians, rms
_NOISY_SHARE = 0.7  # of the search
_OVERSHOOT = 2.5  # each phase moves so many times as far as the plain method would take it, while there is noise
_SAMPLES_A_PERIOD = 4.5  # of the steepest wave, in the search
_SAMPLES_OF_SMALL_CELL = 1024  # such a cell is searched on its own pixels
_SAMPLES_AT_ONCE = 1 << 15  # in all starts together
_MOST_STARTS = 256


class WeightedGerchbergSaxton(Start):
    """The last layer makes the spots, and any others are flat."""

    def suits(self, geometry: Geometry) -> bool:
        """Tell whether the far field follows the last layer at once."""
        return geometry.is_far and all(each.gap < geometry.layers for each in geometry.elements)

    def phases(self, problem: Problem) -> Tensor:
        """Return the best that any start has reached."""
        geometry = problem.beamline.geometry
        grid = geometry.grid
        last = geometry.layers - 1
        frequencies = np.array([(each.x, each.y) for each in geometry.detectors]) / geometry.medium_wavelength
        envelope = np.sinc(frequencies * grid.pitch).prod(1)
        amplitudes = torch.from_numpy(np.sqrt(problem.wanted) / envelope).float()
        if problem.cell:
            cell = Grid(*problem.cell, grid.pitch)
            phase = _best_phase(cell, torch.ones(cell.shape), frequencies, amplitudes, problem.rng)
            return problem.flat_but_for(last, phase.tile(grid.rows // cell.rows, grid.cols // cell.cols))
        (light,) = problem.light_on(last)
        phase = _best_phase(grid, light.abs(), frequencies, amplitudes, problem.rng)
        return problem.flat_but_for(last, phase - light.angle())


def _best_phase(
    grid: Grid, beam: Tensor, frequencies: NDArray[np.float64], amplitudes: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return a phase [rows, cols] that sends a `beam` of this amplitude into waves of the wanted `amplitudes`."""
    periods = np.abs(frequencies).max(0)[::-1] * (grid.height, grid.width)
    rows, cols = np.clip(np.ceil(_SAMPLES_A_PERIOD * periods), 8, grid.shape).astype(int).tolist()
    coarse_beam = beam if grid.pixels <= _SAMPLES_OF_SMALL_CELL else adaptive_avg_pool2d(beam[None], (rows, cols))[0]
    coarse = _Rounds(_Waves(grid, coarse_beam.shape, frequencies), coarse_beam, amplitudes)
    exact = _Rounds(_Waves(grid, beam.shape, frequencies), beam, amplitudes)

    starts = min(max(_SAMPLES_AT_ONCE // coarse_beam.numel(), 1), _MOST_STARTS)
    phases = torch.from_numpy(rng.uniform(0, math.tau, (starts, len(amplitudes)))).float()
    coefficients = torch.polar(amplitudes.expand_as(phases), phases)
    for noise in np.linspace(_FIRST_NOISE, 0, round(_NOISY_SHARE * _SEARCHING_ROUNDS)):
        plain, _ = coarse.improved(coefficients)
        jolts = noise * torch.from_numpy(rng.standard_normal(phases.shape, np.float32))
        turn = _OVERSHOOT * (plain * coefficients.conj()).angle() + jolts
        coefficients = torch.polar(plain.abs(), coefficients.angle() + turn)
    best = coarse.best(coefficients, round((1 - _NOISY_SHARE) * _SEARCHING_ROUNDS))
    return exact.waves.sum(exact.best(best, _FINISHING_ROUNDS))[0].angle()


class _Waves:
    """Plane waves of the spatial `frequencies` [spots, 2], on samples of a `shape` that fill a grid's window."""

    def __init__(self, grid: Grid, shape: tuple[int, ...], frequencies: NDArray[np.float64]) -> None:
        def along(side: float, samples: int, of_spots: NDArray[np.float64]) -> tuple[Tensor, Tensor]:
            distinct, which = np.unique(of_spots, return_inverse=True)  # the spots of an array share rows and columns
            places = ((np.arange(samples) + 0.5) / samples - 0.5) * side
            waves = np.exp(1j * math.tau * np.outer(distinct, places)).astype(np.complex64)
            return torch.from_numpy(waves), torch.from_numpy(which)

        self._across, self._col = along(grid.width, shape[1], frequencies[:, 0])
        self._down, self._row = along(-grid.height, shape[0], frequencies[:, 1])  # rows run along −y

    def sum(self, coefficients: Tensor) -> Tensor:
        """Return the sums [starts, rows, cols] of the waves with these coefficients [starts, spots]."""
        lattice = coefficients.new_zeros(len(coefficients), len(self._down), len(self._across))
        lattice[:, self._row, self._col] = coefficients
        return self._down.T @ lattice @ self._across

    def in_light(self, light: Tensor) -> Tensor:
        """Return how much of each wave some light [starts, rows, cols] holds, as [starts, spots]."""
        return (self._down.conj() @ (light @ self._across.conj().T))[:, self._row, self._col]


@dataclass(frozen=True)
class _Rounds:
    """The plain method, for a beam of some amplitude on the samples of the waves."""

    waves: _Waves
    beam: Tensor
    amplitudes: Tensor

    def improved(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """Return the coefficients [starts, spots] after one round, and the weakest spot of each start before it."""
        total = self.waves.sum(coefficients)
        spots = self.waves.in_light(total * (self.beam * (total.real**2 + total.imag**2).clamp_min(1e-20).rsqrt()))
        strength = (spots.abs() / self.amplitudes).clamp_min(1e-20)
        weights = coefficients.abs() * (strength.mean(1, keepdim=True) / strength) ** _GAIN
        return weights / weights.amax(1, keepdim=True) * spots.sgn(), strength.amin(1)

    def best(self, coefficients: Tensor, rounds: int) -> Tensor:
        """Return the coefficients [1, spots], of all rounds and starts, whose weakest spot is the strongest."""
        best = coefficients[:1]
        strongest = 0.0
        for _ in range(rounds):
            following, weakest = self.improved(coefficients)
            if weakest.max() > strongest:
                best = coefficients[weakest.argmax()][None]
                strongest = float(weakest.max())
            coefficients = following
        return best
