"""Cascades of masks and gaps on the compiled kernel, under autograd."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from d2fab.optics.cascade import TorchCascade
from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.cascade import emit_cascade
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.launch import (
    address,
    field_floats,
    from_layout,
    launch,
    once_each,
    places,
    threads_for,
    to_layout,
)
from d2fab.optics.kernel.shifted_fft import shifted_frequencies, shifted_length
from d2fab.optics.kernel.stores import Loan
from d2fab.optics.propagation import transfer_function, window_shape
from d2fab.optics.recompute import gradients_through


class FusedCascade:
    """Does what `TorchCascade` does, in single precision on the CPU.

    Args:
        make_responses: Gives the impulse response of the gap after each mask, [2 rows - 1, 2 cols - 1]. They are too
            large to keep, so it is called again if a second derivative needs them.
        lanes: How many floats a vector holds: 4, 8 or 16. By default, as many as this processor's do.
    """

    def __init__(self, make_responses: Callable[[], Sequence[Tensor]], lanes: int | None = None) -> None:
        self._make_responses = make_responses
        responses = make_responses()
        rows, cols = window_shape(responses[0])
        self._layout = Layout(shifted_length(rows), shifted_length(cols), (lanes or native_lanes()) // 2)
        self._places = places(self._layout, rows, cols)
        self._masks_shape = (len(responses), rows, cols)
        distinct = {id(response): response for response in responses}
        symmetric = all(map(_is_symmetric, distinct.values()))
        self._program = load_program(emit_cascade, self._layout, symmetric)
        self._transfers = once_each(lambda response: _transfer_table(response, self._layout, symmetric), responses)

    def __call__(self, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, fixed: int = 0) -> Tensor:
        """Carry fields through each mask and the gap after it.

        Args:
            fields: The light on the first mask, [batch, inlet pixels].
            masks: Complex transmissions, [gaps, rows, cols].
            inlet: The flat index of each pixel that `fields` gives. The others are dark.
            outlet: The flat index of each pixel that is wanted after the last gap.
            fixed: How many of the first masks take no gradient.

        Returns:
            The light after the last gap, [batch, outlet pixels].
        """
        if fields.shape[1:] != inlet.shape or masks.shape != self._masks_shape:
            raise ValueError(f"fields {tuple(fields.shape)} or masks {tuple(masks.shape)} do not fit this cascade")
        fields = fields.to(torch.complex64)
        masks = masks.to(torch.complex64)
        if torch.is_grad_enabled() and (fields.requires_grad or masks.requires_grad):
            return _Differentiable.apply(fields, masks, inlet, outlet, self, fixed)
        nothing_saved = torch.empty(len(fields), 0, dtype=torch.float32)
        return self.forward(fields, self.mask_table(masks), inlet, outlet, nothing_saved)

    def mask_table(self, masks: Tensor) -> Tensor:
        """Return the masks in the kernel's layout, followed by the clear one that `backward` starts with."""
        return to_layout(self._layout, torch.cat([masks, torch.ones_like(masks[:1])]))

    def forward(self, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, saved: Tensor) -> Tensor:
        """Run the kernel on a `mask_table`, and fill `saved` [batch, count, floats] for the last `count` masks."""

        def extras(first: int, _: int) -> list[int]:
            return [address(saved[first]), saved.shape[1]]

        source = self._places[inlet]
        target = self._places[outlet]
        return launch(self._program["forward"], self._layout, fields, masks, self._transfers, source, target, extras)

    def backward(
        self, gradient: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, saved: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Carry the gradient at the outlet back, as far as `forward` saved the light.

        Returns:
            The gradient of the fields, [batch, inlet pixels], which holds only if the light was saved at every mask,
            and that of the masks, [gaps, rows, cols], which is 0 where it was not.
        """
        layout = self._layout
        gaps, rows, cols = self._masks_shape
        skipped = gaps - saved.shape[1]
        # Each thread adds to its own.
        sums = torch.zeros(threads_for(len(gradient)), gaps, field_floats(layout), dtype=torch.float32)

        def extras(first: int, thread: int) -> list[int]:
            return [address(saved[first]), address(sums[thread, skipped])]

        function = self._program["backward"]
        transfers = self._conjugate_transfers[skipped:]
        source = self._places[outlet]
        target = self._places[inlet]
        of_fields = launch(function, layout, gradient, masks[skipped:], transfers, source, target, extras)
        return of_fields, from_layout(layout, sums.sum(0), rows, cols)

    def borrow_store(self, batch: int, masks: int) -> Loan:
        """Return room for the light that `backward` needs, [batch, masks, floats]."""
        return Loan(batch, masks, field_floats(self._layout))

    @cached_property
    def plain(self) -> TorchCascade:
        """The same cascade in plain torch, whose gradient can be differentiated again."""
        return TorchCascade(self._make_responses())

    @cached_property
    def _conjugate_transfers(self) -> list[Tensor]:
        signs = torch.tensor([[1], [-1]])  # along a table's axis of real and imaginary parts
        return once_each(lambda transfer: transfer * signs, self._transfers)


def _is_symmetric(response: Tensor) -> bool:
    """Say whether a response is even along both axes."""
    parts = torch.view_as_real(response.resolve_conj())
    rounding = 1e-9 * parts.abs().max()
    return all((parts - parts.flip(axis)).abs().max() <= rounding for axis in (1, 0))


def _transfer_table(response: Tensor, layout: Layout, symmetric: bool) -> Tensor:
    """Return a response's transfer function as `Convolution.filter_rows` reads it. That module gives the symbols."""
    cols = layout.cols
    pairs = layout.lanes // 2
    ramp = torch.outer(_ramp(response.shape[0], layout.rows), _ramp(response.shape[1], cols))
    transfer = transfer_function(response.to(torch.complex64) * ramp, (2 * layout.rows, 2 * cols))
    row_bins = _bins(layout.rows)
    col_bins = _bins(cols)
    if symmetric:
        table = transfer[row_bins[0]][:, col_bins[0]].view(-1, pairs, cols, 1)
    else:
        in_strips = row_bins.view(2, -1, pairs).transpose(0, 1).flatten()  # [row strip, + or -, frequency]
        rows = transfer[in_strips] / 4  # one half is that of E and O, and the other undoes the columns' 2 C and 2 S
        plus, minus = (rows[:, bins].view(-1, 2 * pairs, cols) for bins in col_bins)
        table = torch.stack([plus + minus, plus - minus], dim=-1)
    # The table is complex [row strip, row within the strip, column, E or O] so far.
    return torch.view_as_real(table).permute(0, 2, 3, 4, 1).contiguous()


def _ramp(offsets: int, length: int) -> Tensor:
    """Return exp(-2πj n / 4N) / N at each of a response's offsets n, for transforms of N = `length`.

    It moves bin m of an ordinary transform of 2N values to the frequency m / 2 + 1/4, and holds the 1 / N that the
    kernel's transforms leave out.
    """
    angles = (torch.arange(offsets, dtype=torch.float32) - offsets // 2) * (-math.tau / 4 / length)
    return torch.polar(torch.ones_like(angles), angles) / length


def _bins(length: int) -> Tensor:
    """Return which of those bins m has the frequency ±(k + 1/4), as [+ or -, position in the kernel's spectrum]."""
    plus = 2 * torch.from_numpy(shifted_frequencies(length))
    return torch.stack([plus, -1 - plus]) % (2 * length)


class _Differentiable(torch.autograd.Function):
    """Tells autograd that `FusedCascade.backward` is the derivative of `FusedCascade.forward`."""

    @staticmethod
    def forward(
        ctx: Any, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, cascade: FusedCascade, fixed: int
    ) -> Tensor:
        skipped = 0 if fields.requires_grad else fixed  # the way back can end at the first mask that is trained
        ctx.fixed = fixed
        ctx.cascade = cascade
        ctx.kept_masks = len(masks) - skipped
        ctx.loan = cascade.borrow_store(len(fields), ctx.kept_masks)
        table = cascade.mask_table(masks)
        ctx.save_for_backward(fields, masks, table, inlet, outlet)
        return cascade.forward(fields, table, inlet, outlet, ctx.loan.memory)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        fields, masks, table, inlet, outlet = ctx.saved_tensors
        if torch.is_grad_enabled():  # the gradient is to be differentiated, and autograd cannot see into the kernel
            plain = partial(ctx.cascade.plain, inlet=inlet, outlet=outlet, fixed=ctx.fixed)
            return *gradients_through(plain, [fields, masks], gradient), None, None, None, None
        loan = ctx.loan
        ctx.loan = None  # the graph may live on, and the next part of the batch needs the room
        if loan is None:  # a retained graph is gone through again
            loan = ctx.cascade.borrow_store(len(fields), ctx.kept_masks)
            ctx.cascade.forward(fields, table, inlet, outlet, loan.memory)
        fields_need_it = ctx.needs_input_grad[0]
        if not fields_need_it:
            inlet = inlet[:1]  # their gradient is large, but the kernel must write at least one sample
        of_fields, of_masks = ctx.cascade.backward(gradient, table, inlet, outlet, loan.memory)
        of_masks[: ctx.fixed] = 0
        return of_fields if fields_need_it else None, of_masks, None, None, None, None
