"""Periodic cells of a relief, and the figures by which the light behind them is compared. It runs nothing by itself.

Lengths are in wavelengths. Light is the tangential electric field of each diffraction order, as [..., x y, order], with
its origin at the centre of the cell. It meets the flat side, and leaves at the height `plate.top`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.design.plate import Plate

Array = NDArray[np.float64]
Waves = NDArray[np.complex128]

PITCH = 0.53
PLATE = Plate(0.66, 2, bits=4, n=1.7227, kappa=0.031, n_medium=1, wavelength=1)
PATCH = 5  # pixels a side. It is odd, because an even period sends an order to the very edge of the pixels' band.


@dataclass(frozen=True)
class Cell:
    """One period of a plate in air. Its `thickness` is [rows, cols], and a grating has one row."""

    thickness: Array
    plate: Plate = PLATE
    pitch: float = PITCH

    def grid(self, samples: int = 1) -> Grid:
        rows, cols = self.thickness.shape
        return Grid(rows * samples, cols * samples, self.pitch / samples)

    @property
    def periods(self) -> Array:
        """Along x and y."""
        return np.array([self.grid().width, self.grid().height])

    @cached_property
    def orders(self) -> NDArray[np.int_]:
        """The orders that travel, as [order, x y]. The first is the one along the axis."""
        candidates = product(*(range(-int(period), int(period) + 1) for period in self.periods))
        by_angle = sorted((math.hypot(*(order / self.periods)), order) for order in candidates)
        return np.array([order for sine, order in by_angle if sine < 1])

    @property
    def sines(self) -> Array:
        """Of each order, as [x y, order]."""
        return (self.orders / self.periods).T

    @property
    def cosines(self) -> Array:
        return np.sqrt(1 - (self.sines**2).sum(0))

    @property
    def held(self) -> NDArray[np.bool_]:
        """Which orders the pixels hold."""
        return abs(self.sines).max(0) < 1 / (2 * self.pitch)

    def places_in(self, orders: NDArray[np.int_]) -> NDArray[np.intp]:
        """Return where each order that travels stands among another solver's `orders` [order, x y]."""
        return np.array([np.flatnonzero((orders == order).all(1))[0] for order in self.orders])

    def plane_waves(self, samples: int = 1) -> Waves:
        """Return each order on a grid of so many samples across a pixel, as [order, rows, cols]."""
        x, y = self.grid(samples).centres()
        along_x, along_y = self.sines[..., None, None]
        return np.exp(1j * math.tau * (along_x * x + along_y * y[:, None]))

    def incident(self, order: tuple[int, int]) -> Waves:
        """Return one order with a power of 1, polarised along x and then along y, as [2, x y, order]."""
        amplitudes = np.eye(2)[..., None] * (self.orders == order).all(1)
        radial = (self.sines * amplitudes).sum(-2, keepdims=True)
        return (amplitudes - self.sines * radial / (1 + self.cosines)) / np.sqrt(self.cosines) + 0j

    def amplitudes(self, light: Waves) -> Waves:
        """Turn each order on to the axis (Ludwig's third definition), and scale it so that its square is its power."""
        radial = (self.sines * light).sum(-2, keepdims=True)
        return (light + self.sines * radial / (self.cosines * (1 + self.cosines))) * np.sqrt(self.cosines)


def power(amplitudes: Waves) -> Array:
    return (abs(amplitudes) ** 2).sum((-2, -1))


def overlap(first: Waves, second: Waves) -> Array:
    """Return |⟨a, b⟩| / (|a| |b|), over both polarisations and all orders."""
    return abs((first.conj() * second).sum((-2, -1))) / np.sqrt(power(first) * power(second))


def binary(period: int) -> Cell:
    """Half a wave deep."""
    return Cell(PLATE.thickness([2 ** (PLATE.bits - 1) * (np.arange(period) < period // 2)]))


def blazed(period: int) -> Cell:
    return Cell(PLATE.thickness([np.round(2**PLATE.bits * np.arange(period) / period)]))


def trained_levels(build: Path, count: int, side: int = PATCH) -> list[NDArray[np.uint8]]:
    """Return patches from each plate of a build in turn, at random in its middle half, where the light is."""
    with np.load(build / "network.npz") as network:
        levels = network["levels"]
    shape = np.array(levels.shape[1:])
    if levels.max() > PLATE.top_level or shape.min() < 2 * side:
        raise SystemExit(f"{build} needs plates of {PLATE.bits} bits, with {2 * side} pixels a side or more")
    corners = shape // 4 + np.random.default_rng(0).integers(shape // 2 - side + 1, size=(count, 2))
    return [levels[k % len(levels), row : row + side, col : col + side] for k, (row, col) in enumerate(corners)]
