"""A rough surface, which scrambles the phase of the light."""

import math
from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.placed import PlacedElement
from d2fab.design.seeds import Stream
from d2fab.design.units import short_length
from d2fab.design.values import Flag, KeyProblem, Number, Size, Whole
from d2fab.optics.constant import Cache
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.field import Plane
from d2fab.optics.surfaces import phasor

_RIM = 4  # bumps beyond the window, so that its edge is as rough as its middle
_TILE = 64  # bumps
_MOST_TILES = 1 << 16  # from the axis


class Diffuser(ThinElement):
    """A thin screen t = exp(jk δ h), whose height h is Gaussian noise with the autocorrelation rms² exp(−r²/ℓ²).

    The surface is a lattice of Gaussian bumps with random heights. So it is the same surface on any samples.

    Args:
        roughness: The rms of δ h, which is the optical path over the medium's index, in metres.
        correlation_length: ℓ in metres.
        key: Whole numbers that decide the surface.
    """

    def __init__(self, roughness: float, correlation_length: float, key: tuple[int, ...]) -> None:
        super().__init__()
        self._roughness = roughness
        self._width = correlation_length / 2  # the σ of a bump, and the step between two
        self._key = key
        self._sampled = Cache(2)

    def transmission(self, plane: Plane) -> Tensor:
        """Return the screen's phase factor."""
        return self._sampled.get(
            (plane.grid, plane.wavelength), lambda: phasor(plane.wavenumber * self.path(plane.grid))
        )

    def path(self, grid: Grid) -> Tensor:
        """Return δ h at each sample in metres, as [rows, cols]."""
        tiles = math.ceil((max(grid.width, grid.height) / 2 / self._width + _RIM) / _TILE)
        numbers = range(-tiles, tiles)
        heights = torch.from_numpy(np.block([[self._tile(row, col) for col in numbers] for row in numbers]))
        centres = (torch.arange(len(heights), dtype=torch.float64) - tiles * _TILE) * self._width
        across, down = (self._bumps(torch.from_numpy(places)[:, None] - centres) for places in grid.centres())
        return self._roughness / math.sqrt(math.pi) * (down @ heights @ across.T)  # a row of squared bumps sums to √π

    def _tile(self, row: int, col: int) -> NDArray[np.float64]:
        """Return the heights of one square of bumps. Each has its own generator, so a wider window only adds more."""
        place = (row + _MOST_TILES, col + _MOST_TILES)
        return np.random.default_rng((Stream.DIFFUSER, *self._key, *place)).standard_normal((_TILE, _TILE))

    def _bumps(self, distances: Tensor) -> Tensor:
        return torch.exp(-0.5 * (distances / self._width).square().clamp_max(100))  # denormal numbers are slow


class PlacedDiffuser(PlacedElement):
    """A thin rough screen that fills the window."""

    roughness: Size = pydantic.Field(description="the rms of its height")
    correlation_length: Size = pydantic.Field(description="where the autocorrelation of its height has fallen to 1/e")
    n: Annotated[Number, pydantic.Field(gt=0, le=100, description="its refractive index")]
    redraw: Flag = pydantic.Field(
        True, description="whether the layers must work with any such diffuser. With `false`, they are for one alone"
    )
    seed: Annotated[
        Whole, pydantic.Field(ge=0, lt=2**63, description="decides its surface. Two in one gap need different seeds")
    ] = 0
    _draw: int = pydantic.PrivateAttr(0)

    @property
    def varies(self) -> bool:
        """Whether training draws it anew."""
        return self.redraw

    def drawn(self, number: int) -> Self:
        """Return a diffuser with the same statistics and, if it is drawn anew, another surface."""
        other = self.model_copy()
        other._draw = number if self.redraw else 0
        return other

    def element(self, geometry: Geometry) -> Diffuser:
        """Return the screen."""
        contrast = self.n / geometry.plate.n_medium - 1
        return Diffuser(contrast * self.roughness, self.correlation_length, (self.seed, self.gap, self._draw))

    def check(self, geometry: Geometry) -> None:
        """Refuse a grain that is finer than the pixels."""
        pitch = geometry.grid.pitch
        if self.correlation_length < pitch:
            advice = f"give {short_length(pitch)} or more, or use a finer layers.pitch"
            raise KeyProblem("correlation_length", f"a grain under one pixel cannot be simulated; {advice}")

    def advice(self, geometry: Geometry) -> Iterator[str]:
        """Warn that no bench has the very surface that a fixed diffuser stands for."""
        if not self.redraw:
            yield (
                "elements.redraw: the layers will fit one random surface, which no diffuser that you buy will have; "
                'for a real one, measure it and give it as a "mask"'
            )
