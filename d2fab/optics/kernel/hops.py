"""Emits the kernel for masks and gaps: one hop, and a batch of fields forward and backward through a cascade of hops.

A linear convolution needs transforms of twice the field's length, half of them zeros. The even frequencies of such a
transform are a plain transform of the field, and the odd ones a plain transform of the field times `half_bin`. So a
hop is four unpadded convolutions: no zero is touched, and each line of work fits the first-level cache.
"""

from functools import partial

from llvmlite import ir

from d2fab.optics.kernel.batch import Batch, Layout
from d2fab.optics.kernel.fft import Fft, Load
from d2fab.optics.kernel.vectors import FLOATS, Array, Complex, Emitter, Index


def emit_hops(layout: Layout) -> ir.Module:
    module = ir.Module("d2fab")
    hop = _emit_hop(module, layout)
    _emit_forward(module, layout, hop)
    _emit_backward(module, layout, hop)
    return module


def _emit_hop(module: ir.Module, layout: Layout) -> ir.Function:
    """target = (source * mask) convolved. `transfer` is [row parity, row strip, column parity, column]."""
    emit = Emitter(module, "hop", [FLOATS] * 5, layout.lanes)
    source, mask, transfer, target, scratch = (Array(emit, argument) for argument in emit.function.args)
    line, even_half, transposed = (scratch.part(number, layout.line_size) for number in range(3))
    down, across = Fft(emit, layout.rows, line), Fft(emit, layout.cols, line)
    for odd in (0, 1):
        with emit.loop(layout.column_strips) as strip:
            masked = partial(_product, source.part(strip, layout.rows), mask.part(strip, layout.rows))
            down.forward(partial(_shifted, down, masked) if odd else masked)
            layout.line_to_tiles(line, transposed, strip)
        with emit.loop(layout.row_strips) as strip:
            rows = transposed.part(strip, layout.line_size)
            filters = transfer.part(emit.index(strip, odd, layout.row_strips), 2 * layout.cols)
            across.filter(rows.__getitem__, filters, even_half.__setitem__)
            across.filter(
                partial(_shifted, across, rows.__getitem__),
                filters.part(layout.cols),
                partial(_add_odd_half, across, even_half, rows),
            )
        with emit.loop(layout.column_strips) as strip:
            layout.tiles_to_line(transposed, strip, line)
            columns = target.part(strip, layout.rows)
            down.inverse(partial(_add_odd_half, down, columns, columns) if odd else columns.__setitem__)
    emit.builder.ret_void()
    return emit.function


def _product(a: Array, b: Array, position: Index) -> Complex:
    return a[position] * b[position]


def _shifted(fft: Fft, load: Load, position: Index) -> Complex:
    return load(position) * fft.half_bin(position)


def _add_odd_half(fft: Fft, even_half: Array, target: Array, position: Index, value: Complex) -> None:
    target[position] = even_half[position] + value * fft.half_bin(position).conjugate()


def _call(batch: Batch, hop: ir.Function, number: Index) -> Array:
    source, target = batch.working_field(number), batch.working_field(batch.emit.index(number, 1))
    arrays = source, batch.field(batch.masks, number), batch.transfer(number), target, batch.scratch
    batch.emit.builder.call(hop, [array.pointer for array in arrays])
    return target


def _emit_forward(module: ir.Module, layout: Layout, hop: ir.Function) -> None:
    """Unless `saved` is null, it receives the field that meets each mask, as [item, hop]."""
    batch = Batch(module, "forward", layout, [FLOATS])
    emit = batch.emit
    saved = Array(emit, batch.extra[0])
    with emit.loop(batch.count) as item:
        batch.scatter(item, batch.working_field(0))
        with emit.loop(batch.steps) as number:
            with emit.builder.if_then(emit.builder.icmp_unsigned("!=", saved.pointer, FLOATS(None))):
                incident, copy = batch.working_field(number), batch.field(saved, emit.index(number, item, batch.steps))
                with emit.loop(layout.field_size) as position:
                    copy[position] = incident[position]
            _call(batch, hop, number)
        batch.gather(item, batch.working_field(batch.steps))
    emit.builder.ret_void()


def _emit_backward(module: ir.Module, layout: Layout, hop: ir.Function) -> None:
    """Given masks and transfers conjugated and in reverse order, adds each mask's gradient to `gradients`."""
    batch = Batch(module, "backward", layout, [FLOATS, FLOATS])
    emit = batch.emit
    saved, gradients = (Array(emit, argument) for argument in batch.extra)
    with emit.loop(batch.count) as item:
        batch.scatter(item, batch.working_field(0))
        with emit.loop(batch.steps) as number:
            adjoint = _call(batch, hop, number)
            mask = emit.index(emit.index(batch.steps, -1), number, -1)
            incident, gradient = batch.field(saved, emit.index(mask, item, batch.steps)), batch.field(gradients, mask)
            with emit.loop(layout.field_size) as position:
                gradient[position] += adjoint[position] * incident[position].conjugate()
        batch.gather(item, batch.working_field(batch.steps))
    emit.builder.ret_void()
