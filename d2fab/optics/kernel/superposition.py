"""The kernel for `TorchSuperposition`, which takes light to a tilted or bowed plate and back.

Each of the `Batch`'s steps is one term. Its mask is the weight, and its transfer function is complex vectors
[row strip, column]. The first transposed field holds the spectrum, and the second one term on its way.
"""

from typing import Any

import torch
from llvmlite import ir
from torch import Tensor

from d2fab.optics.kernel.batch import Batch, Layout
from d2fab.optics.kernel.fft import Fft
from d2fab.optics.kernel.jit import load_program, native_lanes
from d2fab.optics.kernel.launch import launch, places, spectrum_table, to_layout
from d2fab.optics.kernel.vectors import Complex, Index


class FusedSuperposition:
    """Does what `TorchSuperposition` does, in single precision on the CPU. `lanes` is as in `FusedSlices`."""

    def __init__(self, transfers: Tensor, weights: Tensor, lanes: int | None = None) -> None:
        rows, cols = transfers.shape[1:]
        self._layout = Layout(rows, cols, lanes or native_lanes())
        self._program = load_program(emit_superposition, self._layout)
        self._shape = weights.shape[1:]
        self._places = places(self._layout, *self._shape)
        self._weights = to_layout(self._layout, weights.to(torch.complex64))
        self._transfers = [spectrum_table(self._layout, transfer[None]) for transfer in transfers]

    def __call__(self, fields: Tensor) -> Tensor:
        """Return the filtered fields."""
        return _Linear.apply(fields, self, False)

    def adjoint(self, fields: Tensor) -> Tensor:
        """Apply the conjugate transpose of the filter."""
        return _Linear.apply(fields, self, True)

    def run(self, fields: Tensor, backward: bool) -> Tensor:
        """Run the kernel in one direction."""
        if fields.shape[1:] != self._shape:
            raise ValueError(f"fields {tuple(fields.shape)} do not fit this filter")
        function = self._program["backward" if backward else "forward"]
        tables = (self._weights, self._transfers, self._places, self._places)
        return launch(function, self._layout, fields.flatten(1), *tables, lambda *_: []).view(fields.shape)


class _Linear(torch.autograd.Function):
    """The gradient of a linear map is its adjoint."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor, superposition: FusedSuperposition, backward: bool) -> Tensor:
        ctx.way_back = (superposition, not backward)
        return superposition.run(fields, backward)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *ctx.way_back), None, None


def emit_superposition(layout: Layout) -> ir.Module:
    """Return a module with the `Batch` functions "forward" and "backward"."""
    module = ir.Module("d2fab")
    for name, emit_sum in (("forward", _Terms.forward), ("backward", _Terms.backward)):
        batch = Batch(module, name, layout, [])
        with batch.emit.loop(batch.count) as item:
            batch.scatter(item, batch.working_field())
            emit_sum(_Terms(batch, layout))
            batch.gather(item, batch.working_field())
        batch.emit.builder.ret_void()
    return module


class _Terms:
    """Emits the sum of the terms for the working field, in place."""

    def __init__(self, batch: Batch, layout: Layout) -> None:
        self._batch = batch
        self._emit = batch.emit
        self._layout = layout
        self._field = batch.working_field()
        self._line = batch.scratch
        self._spectrum = batch.scratch.part(2, layout.line_size)
        self._term = self._spectrum.part(layout.transposed_size)
        self._column_fft = Fft(batch.emit, layout.rows, self._line)
        self._row_fft = Fft(batch.emit, layout.cols, self._line)

    def forward(self) -> None:
        emit = self._emit
        layout = self._layout
        with emit.loop(layout.column_strips) as strip:
            self._column_fft.forward(self._field.part(strip, layout.rows).__getitem__)
            layout.line_to_tiles(self._line, self._spectrum, strip)
        with emit.loop(layout.row_strips) as strip:
            rows = self._spectrum.part(strip, layout.line_size)
            Fft(emit, layout.cols, rows).forward(rows.__getitem__)
        with emit.loop(layout.field_size) as at:
            self._field[at] = Complex.zero(emit)
        with emit.loop(self._batch.steps) as term:
            self._add_to_field(term)

    def backward(self) -> None:
        emit = self._emit
        layout = self._layout
        with emit.loop(layout.transposed_size) as at:
            self._spectrum[at] = Complex.zero(emit)
        with emit.loop(self._batch.steps) as term:
            self._add_to_spectrum(term)
        with emit.loop(layout.row_strips) as strip:
            rows = self._spectrum.part(strip, layout.line_size)
            Fft(emit, layout.cols, rows).inverse(rows.__setitem__)
        with emit.loop(layout.column_strips) as strip:
            layout.tiles_to_line(self._spectrum, strip, self._line)
            self._column_fft.inverse(self._field.part(strip, layout.rows).__setitem__)

    def _add_to_field(self, term: Index) -> None:
        emit = self._emit
        layout = self._layout
        with emit.loop(layout.row_strips) as strip:
            spectrum = self._spectrum.part(strip, layout.line_size)
            transfer = self._batch.transfer(term).part(strip, layout.cols)
            with emit.loop(self._row_fft.blocks) as block:
                self._row_fft.inverse_inner(block, lambda at: spectrum[at] * transfer[at])
            self._row_fft.inverse_outer(self._term.part(strip, layout.line_size).__setitem__)
        with emit.loop(layout.column_strips) as strip:
            field = self._field.part(strip, layout.rows)
            weight = self._batch.field(self._batch.masks, term).part(strip, layout.rows)

            def add(row: Index, value: Complex) -> None:
                field[row] += value * weight[row]

            layout.tiles_to_line(self._term, strip, self._line)
            self._column_fft.inverse(add)

    def _add_to_spectrum(self, term: Index) -> None:
        emit = self._emit
        layout = self._layout
        with emit.loop(layout.column_strips) as strip:
            field = self._field.part(strip, layout.rows)
            weight = self._batch.field(self._batch.masks, term).part(strip, layout.rows)
            self._column_fft.forward(lambda row: field[row] * weight[row].conjugate())
            layout.line_to_tiles(self._line, self._term, strip)
        with emit.loop(layout.row_strips) as strip:
            spectrum = self._spectrum.part(strip, layout.line_size)
            transfer = self._batch.transfer(term).part(strip, layout.cols)
            self._row_fft.forward(self._term.part(strip, layout.line_size).__getitem__)
            with emit.loop(layout.cols) as at:
                spectrum[at] += self._line[at] * transfer[at].conjugate()
