"""Cascades of masks and gaps on the compiled kernel, under autograd."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.fft import fft_length, frequency_order
from d2fab.optics.kernel.hops import emit_hops
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.launch import field_floats, launch, pack, places, threads_for, unpack
from d2fab.optics.propagation import transfer_function, window_shape

_spare_stores: list[Tensor] = []


class FusedCascade:
    """`TorchCascade`, in single precision on the CPU. `lanes` is the vector width: 4, 8 or 16."""

    def __init__(self, responses: Sequence[Tensor], lanes: int | None = None) -> None:
        rows, cols = window_shape(responses[0])
        self._layout = Layout(fft_length(rows), fft_length(cols), lanes or native_lanes())
        self._places, self._program = places(self._layout, rows, cols), load_program(emit_hops, self._layout)
        self._masks_shape = len(responses), rows, cols
        # Equal gaps share one response, and so one table in the processor's cache.
        packed = {key: self._pack_transfer(each) for key, each in {id(each): each for each in responses}.items()}
        self._transfers = [packed[id(response)] for response in responses]

    def __call__(self, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor) -> Tensor:
        if fields.shape[1:] != inlet.shape or masks.shape != self._masks_shape:
            raise ValueError(f"fields {tuple(fields.shape)} or masks {tuple(masks.shape)} do not fit this cascade")
        fields, masks = fields.to(torch.complex64), masks.to(torch.complex64)
        if torch.is_grad_enabled() and (fields.requires_grad or masks.requires_grad):
            return _Differentiable.apply(fields, masks, inlet, outlet, self)
        return self.forward(fields, masks, inlet, outlet, None)

    def forward(self, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, saved: Tensor | None) -> Tensor:
        def extras(first: int, _: int) -> list[int]:
            return [0 if saved is None else saved[first].data_ptr()]

        layout, ends = self._layout, (self._places[inlet], self._places[outlet])
        return launch(self._program["forward"], layout, fields, pack(layout, masks), self._transfers, *ends, extras)

    def backward(
        self, gradient: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, saved: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Gradients of the fields and of the masks."""
        layout, ends = self._layout, (self._places[outlet], self._places[inlet])
        reverse = pack(layout, torch.cat([torch.ones_like(masks[:1]), masks[1:].flip(0).conj()]))
        sums = torch.zeros(threads_for(len(gradient)), len(masks), field_floats(layout))

        def extras(first: int, thread: int) -> list[int]:
            return [saved[first].data_ptr(), sums[thread].data_ptr()]

        at_inlet = launch(self._program["backward"], layout, gradient, reverse, self._adjoints, *ends, extras)
        return at_inlet * masks[0].flatten()[inlet].conj(), unpack(layout, sums.sum(0), *masks.shape[1:])

    def borrow_store(self, count: int, borrower: object) -> Tensor:
        """Room for the fields that `backward` needs. It is reused, because fresh pages cost as much as the FFTs."""
        shape = torch.Size([count, len(self._transfers), field_floats(self._layout)])
        store = _spare_stores.pop() if _spare_stores else None
        if store is None or len(store) < shape.numel():
            store = torch.empty(shape.numel() * 3 // 2)  # room to grow: pages that are never touched cost nothing
        weakref.finalize(borrower, _keep_one, store)
        return store[: shape.numel()].view(shape)

    @cached_property
    def _adjoints(self) -> list[Tensor]:
        distinct = {id(transfer): transfer for transfer in self._transfers}
        conjugated = {key: transfer * torch.tensor([[1], [-1]]) for key, transfer in distinct.items()}
        return [conjugated[id(transfer)] for transfer in self._transfers[::-1]]

    def _pack_transfer(self, response: Tensor) -> Tensor:
        rows, cols, lanes = self._layout.rows, self._layout.cols, self._layout.lanes
        transfer = transfer_function(response.to(torch.complex64) / (4 * rows * cols), (2 * rows, 2 * cols))
        halves = torch.view_as_real(transfer).reshape(rows, 2, cols, 2, 2)
        halves = halves[frequency_order(rows)][:, :, frequency_order(cols)]
        halves = torch.cat([halves, halves.new_zeros(-rows % lanes, 2, cols, 2, 2)])
        # [strip, lane, row parity, column, column parity, re/im] to the order in which a hop reads it
        return halves.reshape(-1, lanes, 2, cols, 2, 2).permute(2, 0, 4, 3, 5, 1).contiguous()


def release_memory() -> None:
    """Give back what gradients have needed, once training is over."""
    _spare_stores.clear()


def _keep_one(store: Tensor) -> None:
    _spare_stores[:] = [store]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, fields: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, cascade: FusedCascade
    ) -> Tensor:
        ctx.cascade, ctx.store = cascade, cascade.borrow_store(len(fields), ctx)
        ctx.save_for_backward(masks, inlet, outlet)
        return cascade.forward(fields, masks, inlet, outlet, ctx.store)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None, None]:
        masks, inlet, outlet = ctx.saved_tensors
        wanted = ctx.needs_input_grad[0]  # training never asks for the fields' gradient, and it is large
        of_fields, of_masks = ctx.cascade.backward(gradient, masks, inlet if wanted else inlet[:1], outlet, ctx.store)
        return of_fields if wanted else None, of_masks, None, None, None
