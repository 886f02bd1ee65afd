"""The multi-slice method in plain torch: its kernel's reference, and the path for CUDA and double precision.

The light u crosses each slice twice, as if the slice were all material and as if it were all medium. Where material
fills the share f of its depth, the two results are blended, and then delayed and dimmed as by a thin mask:

    u' = exp(E f) [f U_material + (1 − f) U_medium],    U = F⁻¹[H F u]

F is the 2-D Fourier transform, and exp(E) the thin transmission of a full slice, which H_material leaves out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fft import fft2, ifft2

from d2fab.optics.constant import Constant

# A made plate may lie beyond its levels, with f below 0 or above 1. The blend follows it by this much and no more.
_MOST_OVERSHOOT = 0.5


@dataclass(frozen=True)
class Slicing:
    """The slices that light crosses, on a grid of fine samples that wraps round.

    Attributes:
        transfers: Each slice's H, as [material or medium, rows, cols].
        exit: The transfer function [rows, cols] that follows the last slice.
        exponent: E.
        stride: Fields enter and leave on every so many samples. They may cover only the middle of the grid.
        blends: If not, a sample takes U_material up to its nearest whole slice, and there the rest of its exp(E f).
            Only stored builds need that.
    """

    transfers: Sequence[Tensor]
    exit: Tensor
    exponent: complex
    stride: int
    blends: bool = True

    def samples_of(self, fields: Tensor) -> tuple[slice, ...]:
        """Return the rows and the columns of the grid on which `fields` [batch, r, c] lie."""
        stride = self.stride
        sides = zip(self.exit.shape, fields.shape[1:], strict=True)
        spans = [((whole // stride - own) // 2, own) for whole, own in sides]
        return tuple(slice(stride * margin, stride * (margin + own), stride) for margin, own in spans)

    def surface(self, heights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the number of the slice in which the material ends, and the share of U_material there.

        The `heights` are in slices. A share that is within its bounds has their gradient.
        """
        real = heights.detach().real
        last = len(self.transfers) - 1
        if not self.blends:
            return (real.round() - 1).clamp(0, last), (real.round() > 0).to(real)
        number = real.floor().clamp(0, last)
        bounded = (real - number).clamp(-_MOST_OVERSHOOT, 1 + _MOST_OVERSHOOT)
        return number, torch.where(bounded == real - number, heights - number, bounded)


class TorchSlices:
    """Takes fields [batch, r, c] through the slices of plates.

    A plate is the `heights` [1 or batch, rows, cols] of its samples, in slices. They may be complex for the sake of
    their gradient.
    """

    def __init__(self, slicing: Slicing) -> None:
        distinct = {id(pair): Constant(pair) for pair in slicing.transfers}  # most slices share one
        self._transfers = [distinct[id(pair)] for pair in slicing.transfers]
        self._exit = Constant(slicing.exit)
        self._slicing = slicing

    def __call__(self, fields: Tensor, heights: Tensor) -> Tensor:
        """Return the light behind the last slice, in the shape of `fields`."""
        light = self._spread(fields)
        for number, pair in enumerate(self._transfers):
            both_ways = ifft2(fft2(light) * pair.like(light)[:, None])
            light = (self._weights(heights, number) * both_ways).sum(0)
        light = ifft2(fft2(light) * self._exit.like(light))
        return light[:, *self._slicing.samples_of(fields)]

    def adjoint(self, fields: Tensor, heights: Tensor) -> Tensor:
        """Return the light sent back to before the first slice."""
        light = self._spread(fields)
        light = ifft2(fft2(light) * self._exit.like(light).conj())
        for number, pair in reversed(list(enumerate(self._transfers))):
            both_ways = fft2(self._weights(heights, number).conj() * light)
            light = ifft2((both_ways * pair.like(light).conj()[:, None]).sum(0))
        return light[:, *self._slicing.samples_of(fields)]

    def _weights(self, heights: Tensor, number: int) -> Tensor:
        """Return the factors of U_material and U_medium in one slice, as [2, plates, rows, cols]."""
        surface, share_at_surface = self._slicing.surface(heights)
        is_full = (surface > number).to(heights)
        filled = torch.where(surface == number, heights - number, is_full)
        share = torch.where(surface == number, share_at_surface, is_full)
        return torch.exp(self._slicing.exponent * filled) * torch.stack([share, 1 - share])

    def _spread(self, fields: Tensor) -> Tensor:
        """Return the fields on the fine samples, with zeros between and round their own."""
        light = fields.new_zeros(len(fields), *self._slicing.exit.shape)
        light[:, *self._slicing.samples_of(fields)] = fields
        return light
