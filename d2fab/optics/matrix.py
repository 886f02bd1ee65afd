"""A whole system as one matrix, which is quicker when very many objects go through it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.optics.pixels import lit_pixels
from d2fab.optics.stack import Stack

_SAMPLES_PER_PART = 1 << 20


@dataclass(frozen=True)
class Matrix:
    """`entries` is [rows, cols, detector pixels], for objects on `window` or on its centre."""

    entries: Tensor
    window: Grid

    @classmethod
    def backwards(cls, stack: Stack, adjoint: Callable[[Tensor], Tensor], window: Grid, on: torch.device) -> "Matrix":
        """Sends each pixel of the detectors back through the system."""
        pixels, part = stack.detectors.pixels, max(_SAMPLES_PER_PART // stack.beam.numel(), 2)
        entries = torch.empty(*window.shape, len(pixels), dtype=torch.complex64, device=on)
        for columns, lit in zip(entries.split(part, 2), pixels.split(part), strict=True):
            light = adjoint(lit_pixels(lit, stack.geometry.grid).to(on))
            top, left = Grid(light.shape[1], light.shape[2], window.pitch).margins((0, *window.shape))
            columns.copy_(light[:, top : top + window.rows, left : left + window.cols].permute(1, 2, 0).conj())
        return cls(entries, window)

    def __call__(self, objects: Tensor) -> Tensor:
        """The field on the detectors' pixels. Of each row, only the stretch that some object lights is multiplied."""
        top, left = self.window.margins(objects.shape)
        entries = self.entries if objects.is_complex() else torch.view_as_real(self.entries).flatten(2)
        lit = objects.count_nonzero(0).cpu() if objects.is_complex() else objects.abs().amax(0).cpu()
        given, total = objects.to(entries), entries.new_zeros(len(objects), entries.shape[2])
        for row in lit.any(1).nonzero()[:, 0].tolist():
            first, last = lit[row].nonzero()[[0, -1], 0].tolist()
            total.addmm_(given[:, row, first : last + 1], entries[top + row, left + first : left + last + 1])
        return (total if objects.is_complex() else torch.view_as_complex(total.unflatten(1, (-1, 2)))).to(
            objects.device
        )
