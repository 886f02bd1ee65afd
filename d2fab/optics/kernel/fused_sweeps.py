"""The sweeps of the Maxwell model on the compiled kernel."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.fft import frequency_order
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.launch import address, from_layout, to_layout
from d2fab.optics.kernel.passes import FusedPasses
from d2fab.optics.kernel.stores import large_empty
from d2fab.optics.kernel.sweeps import emit_sweeps, mirror_places, scratch_size
from d2fab.optics.maxwell.background import Background
from d2fab.optics.maxwell.sweeps import TorchSweeps


class FusedSweeps:
    """Does what `TorchSweeps` does, in single precision on the CPU. Several threads may use it at once.

    Its polarisations have their waves in the kernel's own order, with zeros that fill up the last strip.

    Args:
        background: The coefficients.
        lanes: How many floats a vector holds: 4, 8 or 16. By default, as many as this processor's do.
    """

    def __init__(self, background: Background, lanes: int | None = None) -> None:
        rows, cols = background.mesh.shape
        layout = Layout(rows, cols, lanes or native_lanes())
        self.background = background
        self.passes = FusedPasses(layout)
        self._layout = layout
        self._program = load_program(emit_sweeps, layout)
        self._slices = background.mesh.slices
        self._of_this_thread = threading.local()

        flat = torch.tensor(frequency_order(rows))[:, None] * cols + torch.tensor(frequency_order(cols))
        in_strips = pad(flat, (0, 0, 0, -rows % layout.lanes), value=-1).view(-1, layout.lanes, cols)
        waves = in_strips.transpose(1, 2).flatten()
        self._waves = len(waves)
        self._place_of = waves.argsort()[-rows * cols :]
        self._band = self._place_of[background.mesh.band()]

        angles = background.angle_of[waves]
        is_wave = waves >= 0
        self._of_wave = (torch.stack(background.of_wave)[:, waves] * is_wave).to(torch.complex64)
        self._of_slice = (
            torch.stack(background.of_slice, dim=1)[..., None].repeat(1, 1, layout.lanes).to(torch.complex64)
        )
        by_angle = torch.stack(background.of_slice_and_angle, dim=1).to(torch.complex64)
        _, distinct_cols = np.unique(mirror_places(cols), return_index=True)
        distinct = angles.view(-1, cols, layout.lanes)[:, distinct_cols].flatten()
        table = _large(*by_angle.shape[:2], len(distinct))
        self._of_slice_and_wave = torch.index_select(by_angle, 2, distinct, out=table)
        self._lowest_pivots = background.lowest_pivots[:, angles].to(torch.complex64)

    def zeros(self, count: int) -> Tensor:
        """Return `count` polarisations of 0."""
        return self.empty(count).zero_()

    def empty(self, count: int) -> Tensor:
        """Return room for `count` polarisations."""
        return _large(count, self._slices, 3, self._waves)

    def prepared(self, polarisability: Tensor) -> Tensor:
        """Return a plate's polarisability [slices, x y z, rows, cols] as the other methods take it."""
        floats = to_layout(self._layout, polarisability.flatten(0, 1))
        samples = self._layout.rows * self._layout.cols  # the kernel's transforms do not divide by it
        return torch.div(floats, samples, out=large_empty(floats.numel()).view_as(floats))

    def sweep(self, polarisability: Tensor, drive: Tensor | None, polarisation: Tensor, change: Tensor) -> None:
        """Write into `change` what one sweep would add to the `polarisation`."""
        self._descend(polarisation, drive)
        self._call("sweep", polarisation, address(change, torch.complex64), address(polarisability))

    def ends(self, drive: Tensor, polarisation: Tensor) -> Tensor:
        """Return the amplitudes at the ends of the chains, in the shape of the `drive`."""
        self._descend(polarisation, drive)
        parts, amplitudes, _ = self._working_memory()
        bottom = amplitudes[:, self._band]
        bottom[0] = parts[0, 0, self._band] + self._lowest_pivots[0, self._band] * bottom[0]
        self._call("ascend", polarisation)
        return torch.stack([bottom, amplitudes[:, self._band]])

    def fields(self, polarisability: Tensor, drive: Tensor, polarisation: Tensor) -> Iterator[Tensor]:
        """Yield the electric field [x y z, rows, cols] in each slice. Only gradients need it, so torch does it."""
        rows, cols = self.background.mesh.shape
        plain = from_layout(self._layout, polarisability, rows, cols).unflatten(0, (-1, 3)) * (rows * cols)
        return self._plain.fields(plain, drive, polarisation[..., self._place_of])

    @cached_property
    def _plain(self) -> TorchSweeps:
        return TorchSweeps(self.background, like=self._of_wave)

    def _descend(self, polarisation: Tensor, drive: Tensor | None) -> None:
        """Leave each slice's part of its amplitudes in the working memory, and the amplitudes below the first."""
        _, amplitudes, _ = self._working_memory()
        amplitudes.zero_()
        if drive is not None:
            amplitudes[:, self._band] = drive[1]
        self._call("descend", polarisation)
        amplitudes[0] = 0
        if drive is not None:
            amplitudes[:, self._band] += drive[0]
        amplitudes[1] *= self._lowest_pivots[1]

    def _call(self, name: str, polarisation: Tensor, change: int = 0, polarisability: int = 0) -> None:
        if polarisation.shape != (self._slices, 3, self._waves):
            raise ValueError(f"a polarisation of {tuple(polarisation.shape)} does not fit these sweeps")
        parts, amplitudes, scratch = self._working_memory()
        given = (self._of_wave, self._of_slice, self._of_slice_and_wave, polarisation)
        self._program[name](
            self._slices,
            *(address(each, torch.complex64) for each in given),
            change,
            *(address(each, torch.complex64) for each in (parts, amplitudes)),
            polarisability,
            address(scratch),
        )

    def _working_memory(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return this thread's parts, amplitudes and scratch memory."""
        if not hasattr(self._of_this_thread, "memory"):
            scratch = large_empty(scratch_size(self._layout) * 2 * self._layout.lanes).zero_()
            self._of_this_thread.memory = (_large(self._slices, 2, self._waves), _large(2, self._waves), scratch)
        memory: tuple[Tensor, Tensor, Tensor] = self._of_this_thread.memory
        return memory


def _large(*shape: int) -> Tensor:
    """Return uninitialised complex memory."""
    return torch.view_as_complex(large_empty(2 * math.prod(shape)).view(*shape, 2))
