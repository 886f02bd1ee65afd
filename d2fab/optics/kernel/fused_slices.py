"""A thick plate's slices on the compiled kernel, under autograd."""

import cmath
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.weak import WeakTensorKeyDictionary

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.launch import address, field_floats, from_layout, launch, once_each, places, spectrum_table
from d2fab.optics.kernel.slices import FIXED_FLAG, emit_slices
from d2fab.optics.plates.slices import Slicing, TorchSlices
from d2fab.optics.recompute import gradients_through

_MASKS_A_PLATE = 2


class FusedSlices:
    """Does what `TorchSlices` does, in single precision on the CPU.

    Args:
        slicing: The slices.
        lanes: How many floats a vector holds: 4, 8 or 16. By default, as many as this processor's do.

    Attributes:
        plain: The same slices in plain torch, for the derivatives that the kernel does not give.
    """

    def __init__(self, slicing: Slicing, lanes: int | None = None) -> None:
        rows, cols = slicing.exit.shape
        self.plain = TorchSlices(slicing)
        self._slicing = slicing
        self._shape = (rows, cols)
        self._layout = Layout(rows, cols, lanes or native_lanes())
        load_program(emit_slices, self._layout, False, False)  # now, while the caller can still turn to torch
        pairs = [*slicing.transfers, slicing.exit.expand(2, -1, -1)]
        self._transfers = once_each(partial(spectrum_table, self._layout), pairs)
        constants = torch.tensor([slicing.exponent, cmath.exp(slicing.exponent)], dtype=torch.complex64)
        self._constants = torch.view_as_real(constants)
        self._masks = WeakTensorKeyDictionary()  # by their heights, which many batches go through

    def __call__(self, fields: Tensor, heights: Tensor) -> Tensor:
        """Carry fields [batch, r, c] through plates of these `heights`, which must not be changed in place later."""
        if torch.is_grad_enabled() and (fields.requires_grad or heights.requires_grad):
            return _Differentiable.apply(fields, heights, self)
        return self.run(fields, heights, backward=False, recording=False)[0]

    def adjoint(self, fields: Tensor, heights: Tensor) -> Tensor:
        """Apply the conjugate transpose of the plate's operator."""
        if torch.is_grad_enabled() and (fields.requires_grad or heights.requires_grad):
            return self.plain.adjoint(fields, heights)
        return self.run(fields, heights, backward=True, recording=False)[0]

    def run(self, fields: Tensor, heights: Tensor, backward: bool, recording: bool) -> tuple[Tensor, Tensor]:
        """Run the kernel in one direction.

        Returns:
            The fields that leave and, if `recording`, what `emit_slices` records, in the kernel's layout.
        """
        layout = self._layout
        samples = places(layout, *self._shape).view(self._shape)[self._slicing.samples_of(fields)]
        fits = fields.shape[1:] == samples.shape and heights.shape[1:] == self._shape
        if not fits or len(heights) not in (1, len(fields)):
            raise ValueError(f"fields {tuple(fields.shape)} or plates {tuple(heights.shape)} do not fit these slices")
        if heights not in self._masks:
            self._masks[heights] = self._mask_table(heights)
        masks_per_item = _MASKS_A_PLATE if len(heights) > 1 else 0
        records = torch.zeros(len(fields), field_floats(layout) if recording else 1, dtype=torch.float32)

        def extras(first: int, _: int) -> list[int]:
            return [masks_per_item * first, masks_per_item, address(self._constants), address(records[first])]

        function = load_program(emit_slices, layout, backward, recording)["slices"]
        entering = fields.to(torch.complex64).flatten(1)
        listed = samples.flatten().contiguous()
        leaving = launch(function, layout, entering, self._masks[heights], self._transfers, listed, listed, extras)
        return leaving.view(fields.shape), records

    def height_gradient(self, forward: Tensor, backward: Tensor) -> Tensor:
        """Return the heights' gradient, as complex [batch, rows, cols], from what `run` recorded each way."""
        slope = from_layout(self._layout, forward, *self._shape)
        adjoint = from_layout(self._layout, backward, *self._shape)
        return adjoint * slope.conj()

    def _mask_table(self, heights: Tensor) -> Tensor:
        """Return the masks of `emit_slices`, as floats [plate, mask, strip, row, re or im, lane]."""
        layout = self._layout
        padded = pad(heights.detach().real.float(), (0, layout.padded_cols - layout.cols))
        in_strips = padded.unflatten(2, (-1, layout.lanes)).transpose(1, 2).contiguous()
        surface, share = self._slicing.surface(in_strips)
        filled = in_strips - surface
        is_fixed = share != filled if self._slicing.blends else True
        amplitude = torch.exp(self._slicing.exponent.real * filled)
        phase = self._slicing.exponent.imag * filled
        table = in_strips.new_empty(len(heights), _MASKS_A_PLATE, layout.column_strips, layout.rows, 2, layout.lanes)
        table[:, 0, ..., 0, :] = surface + FIXED_FLAG * is_fixed
        table[:, 0, ..., 1, :] = share
        torch.mul(amplitude, phase.cos(), out=table[:, 1, ..., 0, :])
        torch.mul(amplitude, phase.sin(), out=table[:, 1, ..., 1, :])
        return table


class _Differentiable(torch.autograd.Function):
    """Gives autograd the gradients of the fields and of the heights."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor, heights: Tensor, slices: FusedSlices) -> Tensor:
        leaving, slopes = slices.run(fields, heights, backward=False, recording=True)
        ctx.slices = slices
        ctx.save_for_backward(fields, heights, slopes)
        return leaving

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        fields, heights, slopes = ctx.saved_tensors
        if torch.is_grad_enabled():  # the gradient is to be differentiated, and autograd cannot see into the kernel
            return *gradients_through(ctx.slices.plain, [fields, heights], gradient), None
        of_fields, adjoints = ctx.slices.run(gradient, heights, backward=True, recording=True)
        of_heights = ctx.slices.height_gradient(slopes, adjoints).sum_to_size(heights.shape)
        return of_fields, of_heights if heights.is_complex() else of_heights.real, None
