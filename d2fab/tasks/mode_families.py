"""The named families of modes: Gaussian spots, Hermite-Gauss and Laguerre-Gauss. Each is at its waist."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.polynomial.hermite import hermval
from numpy.typing import NDArray
from pydantic import Field, model_validator

from d2fab.design.grid import Grid
from d2fab.design.values import AnyCase, KeyProblem, Size, Table


class Family(Table):
    """Modes in the order of `orders`. Mode (m, n) of one family is the natural partner of mode (m, n) of another."""

    family: Annotated[Literal["spots", "hermite-gauss", "laguerre-gauss"], AnyCase] = Field(
        description="Gaussian spots side by side, or modes that share the axis"
    )
    waist: Size = Field(description="the 1/e² radius of a spot, or of the family's first mode")
    spacing: Size | None = Field(None, description="between neighbouring spots")
    layout: Annotated[Literal["triangle", "row"], AnyCase] | None = Field(
        None, description="of spots. By default spot (m, n) lies m steps along x and n along y, which makes a triangle"
    )

    def modes(self, count: int, grid: Grid) -> NDArray[Any]:
        """Return the first modes as [count, rows, cols]. Each has Σ |u|² = 1 if the samples hold it whole."""
        x, y = (axis / self.waist for axis in grid.centres())
        profiles: list[NDArray[Any]]
        if self.family == "spots":
            profiles = [np.outer(_hermite(0, y - up), _hermite(0, x - right)) for right, up in self._centres(count)]
        elif self.family == "hermite-gauss":
            profiles = [np.outer(_hermite(n, y), _hermite(m, x)) for m, n in orders(count)]
        else:
            profiles = [_laguerre(min(m, n), m - n, x, y[:, None]) for m, n in orders(count)]
        return np.stack(profiles) * (grid.pitch / self.waist)

    def finest_period(self, count: int) -> float:
        """Return the shortest period in metres that the first modes hold, as far as 1/e² of their spectra."""
        order = 0 if self.family == "spots" else sum(orders(count)[-1])
        return math.pi * self.waist / math.sqrt(2 * order + 1)

    def _centres(self, count: int) -> NDArray[np.float64]:
        """Return each spot's (x, y) in waists. The box round them is centred on the axis."""
        steps = np.array([(number, 0) for number in range(count)] if self.layout == "row" else orders(count))
        return (steps - steps.max(0) / 2) * (self.spacing or 0) / self.waist

    @model_validator(mode="after")
    def _only_spots_have_places(self) -> Self:
        if self.family == "spots" and self.spacing is None:
            raise KeyProblem("spacing", 'is missing; give the distance between neighbouring spots, such as "127 um"')
        for key in ("spacing", "layout"):
            if self.family != "spots" and getattr(self, key):
                raise KeyProblem(key, f"has no use with {self.family} modes, which share the axis; remove it")
        return self


def orders(count: int) -> list[tuple[int, int]]:
    """Return the first pairs (m, n), group by group: (0, 0), (1, 0), (0, 1), (2, 0), (1, 1) and so on."""
    groups = range(math.isqrt(2 * count) + 1)
    return [(group - n, n) for group in groups for n in range(group + 1)][:count]


def _hermite(order: int, x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return Hₘ(√2 x) exp(−x²), scaled so that the integral of its square is 1."""
    norm = (2 / math.pi) ** 0.25 / math.sqrt(2**order * math.factorial(order))
    return norm * hermval(math.sqrt(2) * x, [0] * order + [1]) * np.exp(-(x**2))


def _laguerre(rings: int, charge: int, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Return (√2 r)^|l| Lₚ^|l|(2r²) exp(−r²) exp(j l φ), scaled likewise, with p `rings` and the `charge` l."""
    from scipy.special import eval_genlaguerre  # it is slow to import

    size = abs(charge)
    norm = math.sqrt(2 / math.pi * math.factorial(rings) / math.factorial(rings + size))
    squared = x**2 + y**2
    vortex = (math.sqrt(2) * (x + 1j * np.sign(charge) * y)) ** size
    return norm * vortex * eval_genlaguerre(rings, size, 2 * squared) * np.exp(-squared)
