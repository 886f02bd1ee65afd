"""The ways from the last layer to a plane with samples of its own: the far field, and a scaled plane.

Both are sums of plane waves. Each sum runs along one axis at a time, as a matrix, so the samples may lie anywhere.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.design.output import Walks
from d2fab.optics import arguments
from d2fab.optics.constant import Cache, Constant
from d2fab.optics.elements.base import Element
from d2fab.optics.field import Field, Plane, require_field
from d2fab.optics.propagation import Pair, axial_component

_GRAZING = 0.05  # the cosine below which a wave's power is not enlarged any further


@dataclass(frozen=True)
class _Sums:
    """The matrices of v = down (weights ⊙ (by_row u by_colᵀ)) acrossᵀ. The far field needs no `down` or `across`."""

    by_row: Constant
    by_col: Constant
    weights: Constant
    down: Constant | None = None
    across: Constant | None = None

    def __call__(self, values: Tensor) -> Tensor:
        waves = self.weights.like(values) * (self.by_row.like(values) @ values @ self.by_col.like(values).T)
        if self.down is None or self.across is None:
            return waves
        return self.down.like(values) @ waves @ self.across.like(values).T


class OntoPlane(Element):
    """An element whose light leaves on the samples of its own `grid`."""

    def __init__(self, pixels: int | tuple[int, int], pitch: float) -> None:
        super().__init__()
        self.grid = Grid(*arguments.rows_and_cols("pixels", pixels), arguments.positive_length("pitch", pitch))
        self._kept = Cache(2)

    def forward(self, field: Field) -> Field:
        """Return the light on the whole of the element's grid."""
        plane = require_field(field).plane
        x, y = map(torch.from_numpy, self.grid.centres())
        sums = self._kept.get((plane.grid, plane.wavelength), lambda: self._sums(plane, x, y))
        return Field(sums(field.values), self.grid.pitch, field.wavelength)

    def on_samples(self, field: Field, pixels: Constant) -> Tensor:
        """Return `forward` at some flat indices alone, as [..., pixels]. Only their rows and columns are summed."""
        plane = field.plane

        def make() -> tuple[_Sums, Constant]:
            rows, in_rows = (pixels.values // self.grid.cols).unique(return_inverse=True)
            cols, in_cols = (pixels.values % self.grid.cols).unique(return_inverse=True)
            x, y = map(torch.from_numpy, self.grid.centres())
            return self._sums(plane, x[cols], y[rows]), Constant(in_rows * len(cols) + in_cols)

        sums, places = self._kept.get((plane.grid, plane.wavelength, pixels), make)
        return sums(field.values).flatten(-2)[..., places.on(plane.device)]

    @abstractmethod
    def _sums(self, plane: Plane, x: Tensor, y: Tensor) -> _Sums:
        """Return what takes light on `plane` to the lattice of these columns and rows."""


class FarField(OntoPlane):
    """Gives the light by direction, as a distant screen or the focal plane of a lens shows it.

    The result is U(s) = (1/λ) ∫ u(r) exp(−jk s·r) d²r, times the factor below. Its coordinates s = (sin θx, sin θy)
    take the place of x and y, so its `power()` is in the unit of the light that came in.

    Args:
        pixels: The rows and columns of the result, or one number for a square.
        pitch: The difference of sines between its samples.
        flat_pixels: Whether each sample stands for a square of even light, as behind a thin mask. The factor is then
            the pixel's envelope, sinc(sx p/λ) sinc(sy p/λ). Otherwise the samples hold all the light that there is,
            and the factor is √cos θ, which makes |U|² the power that flows.
        offset: Where the phase is measured from, as (x, y, z) in metres.
        slant: The sines of a beam's axis that is not square to the first plane. The angles are then from that axis.
        centre: The sines of the direction that the middle sample has, such as that of a tilted beam.

    Example:
        >>> light = Field.gaussian_beam(64, waist=100e-6, pitch=8e-6, wavelength=633e-9)
        >>> FarField(101, pitch=1e-4)(light).intensity().shape
        torch.Size([101, 101])
    """

    def __init__(
        self,
        pixels: int | tuple[int, int],
        pitch: float,
        flat_pixels: bool = False,
        *,
        offset: tuple[float, float, float] = (0, 0, 0),
        slant: Pair = (0, 0),
        centre: Pair = (0, 0),
    ) -> None:
        super().__init__(pixels, pitch)
        self.flat_pixels = flat_pixels
        self.offset = arguments.numbers("offset", offset, 3, "three numbers of metres, along x, y and z")
        self.slant = arguments.sines("slant", slant)
        self.centre = arguments.numbers("centre", centre, 2, "two sines, along x and y")

    def as_power_flow(self, light: Tensor) -> Tensor:
        """Turn the far field of Ex and Ey, as [..., 2, rows, cols], into two components whose squares are its power.

        A wave that is polarised in its plane of incidence has a part Ez too, which makes it 1 / cos θ as strong.
        """
        x, y = (torch.from_numpy(sines).to(light.real) for sines in self.grid.centres())
        sines = torch.stack(torch.broadcast_tensors(x + self.centre[0], y[:, None] + self.centre[1]))
        cosine = (1 - sines.square().sum(0)).clamp_min(_GRAZING**2).sqrt()
        radial = (sines * light).sum(-3, keepdim=True)
        return light + sines * radial / (cosine * (1 + cosine))

    def _sums(self, plane: Plane, x: Tensor, y: Tensor) -> _Sums:
        x = x + self.centre[0]
        y = y + self.centre[1]
        columns, rows = map(torch.from_numpy, plane.grid.centres())
        by_col = self._along(plane, x, columns - self.offset[0], self.slant[0])
        by_row = self._along(plane, y, rows - self.offset[1], self.slant[1])
        cosine = (1 - x**2 - y[:, None] ** 2).clamp_min(0).sqrt()
        size = (cosine > 0).double() if self.flat_pixels else cosine.sqrt()
        weights = torch.polar(size * plane.pitch**2 / plane.wavelength, plane.wavenumber * self.offset[2] * cosine)
        return _Sums(Constant(by_row), Constant(by_col), Constant(weights))

    def _along(self, plane: Plane, sines: Tensor, places: Tensor, slant: float) -> Tensor:
        """Return the matrix [directions, samples] of one axis."""
        angles = sines.clamp(-1, 1).asin()
        to_normal = angles + math.asin(slant)
        frequencies = (to_normal.sin() - slant) / plane.wavelength
        stretch = (to_normal.cos() / angles.cos().clamp_min(_GRAZING)).clamp_min(0) if slant else torch.ones(())
        cycles = frequencies * plane.pitch
        envelope = torch.sinc(cycles) if self.flat_pixels else (cycles.abs() <= 0.5).double()
        return (envelope * stretch.sqrt())[:, None] * _waves(-frequencies, places)


class ScaledFreeSpace(OntoPlane):
    """Carries light to a parallel window of another size and pitch, with no paraxial approximation.

    The angular spectrum is summed over the plane waves that can reach that window, at its own samples.

    Args:
        distance: The way to the second window in metres, 0 or more.
        pixels: Its rows and columns, or one number for a square.
        pitch: The distance between its samples, in metres.
        offset: How far it is moved from its place, as (x, y, z) in metres.

    Example:
        >>> light = Field.gaussian_beam(64, waist=20e-6, pitch=8e-6, wavelength=633e-9)
        >>> ScaledFreeSpace(0.1, pixels=50, pitch=100e-6)(light).pitch
        0.0001
    """

    def __init__(
        self,
        distance: float,
        pixels: int | tuple[int, int],
        pitch: float,
        *,
        offset: tuple[float, float, float] = (0, 0, 0),
    ) -> None:
        super().__init__(pixels, pitch)
        self.distance = arguments.length("distance", distance)
        self.offset = arguments.numbers("offset", offset, 3, "three numbers of metres, along x, y and z")

    def _sums(self, plane: Plane, x: Tensor, y: Tensor) -> _Sums:
        right, up, further = self.offset
        distance = self.distance + further
        first = max(plane.grid.width, plane.grid.height)
        second = max(self.grid.width, self.grid.height) + 2 * max(abs(right), abs(up))
        walks = Walks.between(first, second, plane.wavelength, distance)
        count = walks.waves(plane.pitch, plane.wavelength, distance)
        frequencies = (torch.arange(count, dtype=torch.float64) - count // 2) / walks.period

        axial, fading = axial_component(complex(1 / plane.wavelength), frequencies**2 + frequencies[:, None] ** 2)
        walk = torch.where(fading > 0, 0, abs(distance) * frequencies.abs() / axial.clamp_min(1e-9 / plane.wavelength))
        beyond = ((walk - walks.kept) / (walks.dropped - walks.kept)).clamp(0, 1)
        band = torch.cos(math.pi / 2 * beyond) ** 2
        size = band * band.T * torch.exp(-math.tau * fading * abs(distance)) * (plane.pitch / walks.period) ** 2
        weights = torch.polar(size, math.tau * (axial * distance).frac())

        columns, rows = map(torch.from_numpy, plane.grid.centres())
        there = (_waves(-frequencies, rows), _waves(-frequencies, columns))
        back = (_waves(y + up, frequencies), _waves(x + right, frequencies))
        return _Sums(*map(Constant, (*there, weights, *back)))


def _waves(first: Tensor, second: Tensor) -> Tensor:
    """Return exp(j2π a b) for each a of `first` and each b of `second`. One holds places, the other frequencies."""
    return torch.exp(1j * math.tau * torch.outer(first, second))
