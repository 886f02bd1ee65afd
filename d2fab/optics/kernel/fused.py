"""Runs the compiled kernel on torch tensors, one field a thread, under autograd."""

import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from d2fab.optics.kernel.fft import fft_length, frequency_order
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.program import Layout
from d2fab.optics.propagation import transfer_function, window_shape


class FusedCascade:
    """`TorchCascade`, in single precision on the CPU. `lanes` is the vector width: 4, 8 or 16."""

    def __init__(self, responses: Sequence[Tensor], lanes: int | None = None) -> None:
        rows, cols = window_shape(responses[0])
        self._layout = layout = Layout(fft_length(rows), fft_length(cols), lanes or native_lanes())
        self._field_floats = layout.field_size * 2 * layout.lanes
        row, col = torch.arange(rows)[:, None], torch.arange(cols)
        self._places = ((col // layout.lanes * layout.rows + row) * 2 * layout.lanes + col % layout.lanes).flatten()
        self._responses, self._masks_shape = responses, (len(responses), rows, cols)
        self._transfers = self._pack_transfers(adjoint=False)
        self._spare_stores: list[Tensor] = []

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

        return self._run("forward", fields, masks, self._transfers, inlet, outlet, extras)

    def backward(
        self, gradient: Tensor, masks: Tensor, inlet: Tensor, outlet: Tensor, saved: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Gradients of the fields and of the masks."""
        reverse = torch.cat([torch.ones_like(masks[:1]), masks[1:].flip(0).conj()])
        sums = torch.zeros(_threads(len(gradient)), len(masks), self._field_floats)

        def extras(first: int, thread: int) -> list[int]:
            return [saved[first].data_ptr(), sums[thread].data_ptr()]

        at_inlet = self._run("backward", gradient, reverse, self._adjoint_transfers, outlet, inlet, extras)
        total = sums.sum(0)
        of_masks = torch.complex(total[:, self._places], total[:, self._places + self._layout.lanes])
        return at_inlet * masks[0].flatten()[inlet].conj(), of_masks.reshape(masks.shape)

    def borrow_store(self, count: int, borrower: object) -> Tensor:
        """Room for the fields that `backward` needs. It is reused, because fresh pages cost as much as the FFTs."""
        store = self._spare_stores.pop() if self._spare_stores else None
        if store is None or len(store) < count:
            # Room to grow: pages that are never touched cost nothing.
            store = torch.empty(count * 3 // 2, len(self._transfers), self._field_floats)
        weakref.finalize(borrower, self._spare_stores.append, store)
        return store

    @cached_property
    def _adjoint_transfers(self) -> list[Tensor]:
        return self._pack_transfers(adjoint=True)[::-1]

    def _run(
        self,
        name: str,
        fields: Tensor,
        masks: Tensor,
        transfers: list[Tensor],
        source: Tensor,
        target: Tensor,
        extras: Callable[[int, int], list[int]],
    ) -> Tensor:
        layout, program = self._layout, load_program(self._layout)
        fields = fields.detach().resolve_conj().resolve_neg().contiguous()
        packed = torch.zeros(len(masks), self._field_floats)  # zero outside the window: light there is lost
        packed[:, self._places] = masks.detach().real.flatten(1)
        packed[:, self._places + layout.lanes] = masks.detach().imag.flatten(1)
        addresses = torch.tensor([transfer.data_ptr() for transfer in transfers])
        source, target = self._places[source], self._places[target]
        result = torch.empty(len(fields), len(target), dtype=torch.complex64)
        threads = _threads(len(fields))
        scratch = torch.zeros(threads, layout.scratch_size * 2 * layout.lanes + 2 * self._field_floats)

        def work(thread: int, first: int, end: int) -> None:
            program.call(
                name,
                *(end - first, len(masks), packed.data_ptr(), addresses.data_ptr(), scratch[thread].data_ptr()),
                *(fields[first].data_ptr(), source.data_ptr(), len(source)),
                *(result[first].data_ptr(), target.data_ptr(), len(target)),
                *extras(first, thread),
            )

        # Fixed shares, not a queue: sums then come out the same on every run.
        shares = pairwise(len(fields) * thread // max(threads, 1) for thread in range(threads + 1))
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            for job in [pool.submit(work, thread, *share) for thread, share in enumerate(shares)]:
                job.result()
        return result

    def _pack_transfers(self, adjoint: bool) -> list[Tensor]:
        """Equal gaps share one response, and so one table in the processor's cache."""
        distinct = {id(response): response for response in self._responses}
        packed = {key: self._pack_transfer(response, adjoint) for key, response in distinct.items()}
        return [packed[id(response)] for response in self._responses]

    def _pack_transfer(self, response: Tensor, adjoint: bool) -> Tensor:
        rows, cols, lanes = self._layout.rows, self._layout.cols, self._layout.lanes
        transfer = transfer_function(response, (2 * rows, 2 * cols)) / (4 * rows * cols)
        transfer = transfer.conj().resolve_conj() if adjoint else transfer
        halves = torch.view_as_real(transfer).float().reshape(rows, 2, cols, 2, 2)
        halves = halves[frequency_order(rows)][:, :, frequency_order(cols)]
        halves = torch.cat([halves, halves.new_zeros(-rows % lanes, 2, cols, 2, 2)])
        # [strip, lane, row parity, column, column parity, re/im] to the order in which a hop reads it
        return halves.reshape(-1, lanes, 2, cols, 2, 2).permute(2, 0, 4, 3, 5, 1).contiguous()


def _threads(fields: int) -> int:
    return min(torch.get_num_threads(), fields)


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
