"""A continuous spectrum, and the few wavelengths that sample it best."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from d2fab.design.units import SPEED_OF_LIGHT, format_length, parse_frequency, parse_length
from d2fab.design.values import KeyProblem, Number, Table, Wavelength

Array = NDArray[np.float64]

MOST_LINES = 64

_FULL_WIDTH = math.sqrt(8 * math.log(2))  # of a Gaussian at half its height, in units of σ
_TAIL = 3  # σ, where a Gaussian band is cut off
_WIDEST = 0.7  # of the centre: a wider Gaussian would come too near to a wavelength or a frequency of 0
_FINE_STEPS = 4096


class Band(Table):
    """A spectrum as a build keeps it: Gauss's quadrature with many nodes, from which any coarser one follows."""

    wavelengths: Annotated[tuple[Wavelength, ...], Field(min_length=1, max_length=MOST_LINES)]
    weights: tuple[Annotated[Number, Field(gt=0)], ...]

    @classmethod
    def of_density(cls, wavelengths: Array, density: Array, per_frequency: bool = False) -> Self:
        """Return the band of a curve of power, whose points are joined by straight lines.

        Args:
            wavelengths: In vacuum, in metres, in any order.
            density: The power at each, for a unit of wavelength or else `per_frequency`. None is negative.
            per_frequency: Whether the curve runs over frequency.
        """
        axis = 1 / wavelengths if per_frequency else wavelengths
        order = np.argsort(axis)
        edges = np.union1d(axis, np.linspace(axis.min(), axis.max(), _FINE_STEPS))
        middles = (edges[1:] + edges[:-1]) / 2
        powers = np.interp(middles, axis[order], density[order] / density.max()) * np.diff(edges)
        nodes, weights = gauss_rule(1 / middles if per_frequency else middles, powers, MOST_LINES)
        return cls.model_construct(wavelengths=_rounded(nodes), weights=_rounded(weights))

    @property
    def centre(self) -> float:
        """The mean wavelength, weighted by power."""
        return float(f"{np.average(self.wavelengths, weights=self.weights):.6g}")

    @model_validator(mode="after")
    def _has_a_weight_for_each(self) -> Self:
        if len(self.weights) != len(self.wavelengths):
            raise KeyProblem("weights", "give one for each wavelength")
        return self


@dataclass(frozen=True)
class Bandwidth:
    """The full width at half height of a Gaussian spectrum, in metres or in hertz. It is Gaussian over that axis."""

    value: float
    is_frequency: bool = False

    @classmethod
    def read(cls, text: object, wavelength: float) -> Self:
        """Read a length, a frequency, or a percentage of the `wavelength`. Raises ValueError with advice."""
        typed = str(text).strip()
        if typed.lower().endswith("hz"):
            width = cls(parse_frequency(typed), is_frequency=True)
        elif typed.endswith("%"):
            width = cls(parse_length(typed.removesuffix("%") + " lambda", wavelength / 100))
        elif not typed[-1:].isalpha():
            raise ValueError(f'{text!r} has no unit; write it as "30 nm", "20 GHz" or "5%"')
        else:
            width = cls(parse_length(text, wavelength))
        if not 0 <= width.share_of(wavelength) <= _WIDEST:
            raise ValueError(f"{text!r} is out of range; give up to {_WIDEST:.0%} of the centre, or a light.spectrum")
        return width

    def share_of(self, wavelength: float) -> float:
        """Return the width as a fraction of the centre."""
        return self.value / (SPEED_OF_LIGHT / wavelength if self.is_frequency else wavelength)

    def about(self, wavelength: float) -> Band:
        """Return the band that has its peak at this wavelength."""
        sigmas = np.linspace(-_TAIL, _TAIL, _FINE_STEPS)
        ratios = 1 + sigmas * self.share_of(wavelength) / _FULL_WIDTH
        wavelengths = wavelength / ratios if self.is_frequency else wavelength * ratios
        return Band.of_density(wavelengths, np.exp(-(sigmas**2) / 2), self.is_frequency)

    def __str__(self) -> str:
        return f"{self.value!r} Hz" if self.is_frequency else format_length(self.value)


def gauss_rule(wavelengths: Array, powers: Array, count: int) -> tuple[Array, Array]:
    """Return `count` rising wavelengths, and their shares of the power, that stand for many.

    This is Gauss's quadrature with the spectrum as its weight, found by Lanczos's method (Golub and Welsch). It is
    exact for any polynomial of the wavenumber below the degree 2 × count.
    """
    is_lit = powers > 0
    wavenumbers = 1 / wavelengths[is_lit]
    middle = wavenumbers.mean()
    offsets = wavenumbers - middle
    polynomials = np.sqrt(powers[is_lit] / powers.sum())[None]  # orthonormal, each times the root of the weight
    while len(polynomials) < min(count, len(np.unique(offsets))):
        following = offsets * polynomials[-1]
        for _ in range(2):  # once would leave too much rounding
            following -= polynomials.T @ (polynomials @ following)
        polynomials = np.vstack([polynomials, following / np.linalg.norm(following)])
    nodes, vectors = np.linalg.eigh((polynomials * offsets) @ polynomials.T)
    return 1 / (middle + nodes[::-1]), vectors[0, ::-1] ** 2


def curve_as_band(source: Path | str, wavelengths: Array, density: Array, per_frequency: bool = False) -> Band:
    """Return the band of a user's curve, which messages call `source`. Raises ValueError if it is no spectrum."""
    if len(np.unique(wavelengths)) < 2:
        raise ValueError(f"{source} has fewer than two wavelengths; give more, or use light.wavelength for one")
    if (density < 0).any():
        raise ValueError(f"{source} has a negative power, {density.min():g}; give 0 or more, or head decibels with dBm")
    if not density.any():
        raise ValueError(f"{source} has no power at any wavelength; check its second column")
    return Band.of_density(wavelengths, density, per_frequency)


def _rounded(values: Array) -> tuple[float, ...]:
    """Another processor must store the same digits."""
    return tuple(max(float(f"{value:.9g}"), 1e-30) for value in values)
