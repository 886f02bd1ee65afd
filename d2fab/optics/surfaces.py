"""The surface of a fabricated plate within its pixels, where blur and misplaced etch masks change it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.plate import Plate

# Gauss–Legendre nodes crowd towards a pixel's edges, which is where blur changes the height.
_NODES, _WEIGHTS = (torch.from_numpy(part / 2) for part in np.polynomial.legendre.leggauss(10))
_FEW_NODES, _FEW_WEIGHTS = (torch.from_numpy(part / 2) for part in np.polynomial.legendre.leggauss(5))
_SHARP = 1e-8  # of a pixel

# From the distances of pixel edges past each pixel's centre, and the blur, to the share that lies before each edge.
_Sampler = Callable[[Tensor, float], Tensor]


@dataclass(frozen=True)
class Surface:
    """Flat-topped pixels, less what some etch masks took, all smoothed by a Gaussian. Lengths are in metres.

    Attributes:
        heights: Each pixel's height [rows, cols] before those etches.
        pitch: The side of a pixel.
        blur: The Gaussian's standard deviation.
        etches: For each mask, the depth [rows, cols] that it took and the (x, y) by which it was misplaced.
    """

    heights: NDArray[np.float64]
    pitch: float
    blur: float
    etches: Sequence[tuple[NDArray[np.float64], NDArray[np.float64]]] = ()

    @classmethod
    def of_plate(cls, made: FabricatedStack, layer: int) -> "Surface":
        """Return the relief of one fabricated plate, above level 0."""
        depths = made.etches[layer]
        heights = made.thickness[layer] - made.geometry.plate.bottom + depths.sum(0)
        etches = list(zip(depths, made.overlays[layer], strict=False))
        return cls(heights, made.geometry.grid.pitch, made.blurs[layer], etches)

    def mean_exponential(self, exponent: complex, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return the mean of exp(exponent × height) over each pixel, as [rows, cols], by Gauss–Legendre quadrature."""

        def at_nodes(edges: Tensor, blur: float) -> Tensor:
            return torch.special.ndtr((edges - _NODES[:, None]) / blur)

        rows, cols = self.heights.shape
        weights = _WEIGHTS.to(dtype)

        def pixel_means(values: Tensor) -> Tensor:
            return (weights @ values.view(rows, len(weights), -1)).view(rows, cols, -1) @ weights

        heights = self._sampled(at_nodes, dtype)
        amplitude = torch.exp(exponent.real * heights)
        phase = exponent.imag * heights
        return torch.complex(pixel_means(amplitude * phase.cos()), pixel_means(amplitude * phase.sin()))

    def mean_heights(self, samples: int) -> Tensor:
        """Return the mean height in each of a pixel's `samples`² cells, as [rows × samples, cols × samples]."""
        walls = torch.linspace(-0.5, 0.5, samples + 1, dtype=torch.float64)[:, None]

        def cell_means(edges: Tensor, blur: float) -> Tensor:
            x = (edges - walls) / blur
            integral = x * torch.special.ndtr(x) + torch.exp(-(x**2) / 2) / math.sqrt(math.tau)
            return -integral.diff(dim=1) * blur * samples

        return self._sampled(cell_means, torch.float32)

    def _sampled(self, sampler: _Sampler, dtype: torch.dtype) -> Tensor:
        rows, cols = self.heights.shape
        blur = max(self.blur / self.pitch, _SHARP)

        def smoothed(heights: NDArray[np.float64], x: float, y: float) -> Tensor:
            down = _shares(rows, -y / self.pitch, blur, sampler).to(dtype)
            is_alike = (cols, x) == (rows, -y)
            across = down if is_alike else _shares(cols, x / self.pitch, blur, sampler).to(dtype)
            return down @ torch.from_numpy(heights).to(dtype) @ across.T

        surface = smoothed(self.heights, 0, 0)
        for depth, overlay in self.etches:
            surface -= smoothed(depth, *overlay)
        return surface


def phasor(phase: Tensor) -> Tensor:
    """Return exp(j phase). torch's complex exponential is several times slower on the CPU."""
    return torch.complex(phase.cos(), phase.sin())


def transmission(plate: Plate, relief: Tensor) -> Tensor:
    """Return exp(−2π κ h / λ) exp(j2π (n − n_medium) h / λ), where h is level 0 plus the `relief` in metres.

    Any substrate gives one more such factor, with its own index and thickness.
    """
    decay, phase = torch.view_as_real(plate.exponent * relief).movedim(-1, 0).contiguous()
    return decay.exp() * phasor(phase) * _base_transmission(plate)


def mean_transmission(made: FabricatedStack, layer: int) -> Tensor:
    """Return a fabricated plate's thin mask [rows, cols]: each pixel's transmission, averaged over its area."""
    plate = made.geometry.plate
    if made.is_sharp:
        mask = plate.transmission(made.thickness[layer]) * plate.substrate_transmission
        return torch.from_numpy(mask).to(torch.complex64)
    return Surface.of_plate(made, layer).mean_exponential(plate.exponent) * _base_transmission(plate)


def blurred_transmission(plate: Plate, relief: Tensor, blur: float) -> Tensor:
    """Return about what `mean_transmission` does for a wide `blur`, with the true gradient of a `relief` [rows, cols].

    That gradient knows that a step between neighbours costs light. `blur` is the Gaussian's σ in pixels.
    """

    def at_nodes(edges: Tensor, blur: float) -> Tensor:
        return torch.special.ndtr((edges - _FEW_NODES[:, None]) / blur)

    rows, cols = relief.shape
    down, across = (_shares(side, 0, blur, at_nodes).to(relief.real) for side in relief.shape)
    heights = down @ relief.real @ across.T
    if relief.is_complex():
        heights = torch.complex(heights, down @ relief.imag @ across.T)
    values = transmission(plate, heights).view(rows, len(_FEW_NODES), cols, len(_FEW_NODES))
    weights = _FEW_WEIGHTS.to(values)
    return weights @ (values @ weights)


def mean_relief(made: FabricatedStack, layer: int, samples: int) -> Tensor:
    """Return a fabricated plate's mean height above level 0 in each of a pixel's `samples`² cells, in metres."""
    if made.is_sharp:
        return split_pixels(torch.from_numpy(made.thickness[layer] - made.geometry.plate.bottom).float(), samples)
    return Surface.of_plate(made, layer).mean_heights(samples)


def split_pixels(values: Tensor, samples: int) -> Tensor:
    """Give each pixel `samples`² cells of its value. On CUDA, `repeat_interleave` promises no repeatable gradient."""
    cells = values[..., :, None, :, None].expand(*values.shape[:-1], samples, values.shape[-1], samples)
    return cells.flatten(-2).flatten(-3, -2)


def _base_transmission(plate: Plate) -> complex:
    """The base and the substrate are kept apart, in double precision, because they can be thousands of waves thick."""
    return complex(plate.transmission(np.array(plate.bottom))) * plate.substrate_transmission


def _shares(pixels: int, moved: float, blur: float, sampler: _Sampler) -> Tensor:
    """Return [pixels × samples, pixels]: the share of each flat-topped pixel in the height at each sample."""
    # The share depends only on how many pixels lie between a sample's own and the edge, and those cases are few.
    apart = torch.arange(1 - pixels, pixels, dtype=torch.float64)
    by_distance = sampler((apart + 0.5 + moved)[None, None], blur)[0]
    before = by_distance.unfold(1, pixels, 1).flip(1)[..., :-1].transpose(0, 1).flatten(0, 1)
    rim = before.new_ones(len(before), 1)  # it keeps its height outwards
    shares = before.diff(dim=1, prepend=0 * rim, append=rim)
    return torch.where(shares > 1e-9, shares, 0)  # denormal numbers would slow the product down
