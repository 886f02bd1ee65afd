"""Whole optical systems: linear maps from objects to the field on the detectors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.design.grid import Grid
from d2fab.design.memory import MATRIX_BYTES
from d2fab.optics.enlarged import Enlarged
from d2fab.optics.frames import Warp, rotate
from d2fab.optics.pixels import centred, coarsen, lit_pixels, refine
from d2fab.optics.stack import Stack

Passage = Callable[[Tensor], Tensor]

_SAMPLES_PER_PART = 1 << 20  # few enough fields at a time for the memory to be reused


class Masked:
    """Thin masks square to the axis, which the kernel takes in one go."""

    is_quick = True

    def __init__(self, stack: Stack, masks: Tensor) -> None:
        self.stack, self.detectors, self.masks = stack, stack.detectors, masks

    def on_detectors(self, objects: Tensor) -> Tensor:
        return self.stack.on_detectors(objects, self.masks)

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        return self.stack.on_detector_plane(objects, self.masks)

    def expect(self, count: int) -> None:
        """A matrix would be no quicker than the kernel."""


@dataclass(frozen=True)
class Mounted:
    """A plate as it sits in the holder. `forward` and `adjoint` work in the plate's own frame."""

    forward: Passage
    adjoint: Passage
    rotation: float
    warp: Warp | None

    def __call__(self, fields: Tensor, backwards: bool = False) -> Tensor:
        fields = rotate(self.warp(fields) if self.warp else fields, -self.rotation)
        fields = rotate((self.adjoint if backwards else self.forward)(fields), self.rotation)
        return self.warp.adjoint(fields) if self.warp else fields


class Chain:
    """Any plates, one at a time. Objects come on `grid`; the stack's own grid may be a whole multiple finer."""

    def __init__(self, stack: Stack, plates: Sequence[Mounted], grid: Grid) -> None:
        self.stack, self.detectors, self._plates, self._grid = stack, stack.detectors, plates, grid
        self._carrier = stack.geometry.grid.rows // grid.rows
        self._part = max(_SAMPLES_PER_PART // stack.beam.numel(), 2)
        self._matrix: Tensor | None = None

    @property
    def is_quick(self) -> bool:
        return self._matrix is not None

    def on_detectors(self, objects: Tensor) -> Tensor:
        if self._matrix is None:
            return torch.cat(
                [self._forward(part).flatten(1)[:, self.detectors.pixels] for part in objects.split(self._part)]
            )
        top, left = self._grid.margins(objects.shape)
        # Whole rows lie together in the matrix, so they are used where they are.
        rows, flat = self._matrix[top : self._grid.rows - top].flatten(0, 1), pad(objects, (left, left)).flatten(1)
        if objects.is_complex():
            return flat @ rows
        return torch.view_as_complex((flat @ torch.view_as_real(rows).flatten(1)).unflatten(1, (-1, 2)))

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        return torch.cat([self._forward(part) for part in objects.split(self._part)])

    def expect(self, count: int) -> None:
        """If many objects will come, send each pixel through once instead, from the end that has fewer."""
        pixels, grid = self.detectors.pixels, self._grid
        sides = grid.rows * grid.cols, len(pixels)
        if self._matrix is not None or count <= min(sides) or 8 * math.prod(sides) > MATRIX_BYTES:
            return
        matrix = torch.empty(sides, dtype=torch.complex64)
        if sides[0] < sides[1]:
            for rows in torch.arange(sides[0]).split(self._part):
                matrix[rows] = self.on_detectors(lit_pixels(rows, grid))
        else:
            for columns, part in zip(matrix.split(self._part, 1), pixels.split(self._part), strict=True):
                columns.copy_(self._adjoint(lit_pixels(part, self.stack.geometry.grid)).flatten(1).mH)
        self._matrix = matrix.unflatten(0, grid.shape)

    def _forward(self, objects: Tensor) -> Tensor:
        if self._carrier > 1:
            objects = refine(centred(objects, self._grid), self._carrier)
        light = self.stack.on_first_plate(objects)
        for gap, plate in enumerate(self._plates, start=1):
            light = self.stack.across(gap, plate(light))
        return light

    def _adjoint(self, light: Tensor) -> Tensor:
        for gap, plate in reversed(list(enumerate(self._plates, start=1))):
            light = plate(self.stack.across(gap, light, backwards=True), backwards=True)
        light = self.stack.across(0, light, backwards=True) * self.stack.beam.conj().to(light)
        return coarsen(light, self._carrier)


System = Masked | Chain | Enlarged
