"""Emits the kernel's functions: one hop, and a batch of fields forward and backward through a cascade of hops.

A linear convolution needs transforms of twice the field's length, half of them zeros. The even frequencies of such a
transform are a plain transform of the field, and the odd ones a plain transform of the field times `half_bin`. So a
hop is four unpadded convolutions: no zero is touched, and each line of work fits the first-level cache.
"""

from dataclasses import dataclass
from functools import partial

from llvmlite import ir

from d2fab.optics.kernel.fft import Fft, Load
from d2fab.optics.kernel.vectors import FLOATS, INDEX, INDICES, Array, Complex, Emitter, Index


@dataclass(frozen=True)
class Layout:
    """A field is stored as strips of `lanes` columns, each strip a complex vector a row. Sizes count such vectors."""

    rows: int
    cols: int
    lanes: int

    @property
    def column_strips(self) -> int:
        return -(-self.cols // self.lanes)

    @property
    def row_strips(self) -> int:
        return -(-self.rows // self.lanes)

    @property
    def field_size(self) -> int:
        return self.column_strips * self.rows

    @property
    def line_size(self) -> int:
        return max(self.column_strips, self.row_strips) * self.lanes

    @property
    def scratch_size(self) -> int:
        """Two lines and a transposed field."""
        return (2 + self.row_strips) * self.line_size


def emit_program(layout: Layout) -> ir.Module:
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

    def tile(row_strip: Index, column_strip: Index) -> Array:
        return transposed.part(row_strip, layout.line_size).part(column_strip, layout.lanes)

    for odd in (0, 1):
        with emit.loop(layout.column_strips) as strip:
            masked = partial(_product, source.part(strip, layout.rows), mask.part(strip, layout.rows))
            down.forward(partial(_shifted, down, masked) if odd else masked)
            with emit.loop(layout.row_strips) as block:
                _transpose(line.part(block, layout.lanes), tile(block, strip))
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
            with emit.loop(layout.row_strips) as block:
                _transpose(tile(block, strip), line.part(block, layout.lanes))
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


def _transpose(source: Array, target: Array) -> None:
    emit = source.emit
    # A loop over the real and imaginary planes keeps one square in registers at a time.
    with emit.loop(2) as plane:
        planes = [Array(emit, emit.offset(array.pointer, plane, emit.lanes)) for array in (source, target)]
        rows = emit.transpose([emit.builder.load(planes[0].address(row), align=4) for row in range(emit.lanes)])
        for number, row in enumerate(rows):
            emit.builder.store(row, planes[1].address(number), align=4)


class _Batch:
    """The arguments that both directions share, in the order that `FusedCascade` passes them."""

    def __init__(self, module: ir.Module, name: str, layout: Layout, hop: ir.Function, extra: list[ir.Type]) -> None:
        shared = [INDEX, INDEX, FLOATS, INDICES, FLOATS, FLOATS, INDICES, INDEX, FLOATS, INDICES, INDEX]
        self.emit = emit = Emitter(module, name, shared + extra, layout.lanes)
        self.count, self.hops, masks, self._transfers, scratch, *rest = emit.function.args
        self._source, self._target, self.extra = rest[:3], rest[3:6], rest[6:]
        self._layout, self._hop = layout, hop
        self._masks, self._scratch = Array(emit, masks), Array(emit, scratch)

    def field(self, fields: Array, number: Index) -> Array:
        return fields.part(number, self._layout.field_size)

    def working_field(self, hops_done: Index) -> Array:
        """One of two fields behind the hop's own scratch space, used in turn."""
        turn = self.emit.builder.and_(self.emit.index(hops_done), INDEX(1))
        return self.field(self._scratch.part(self._layout.scratch_size), turn)

    def scatter(self, item: Index) -> None:
        zero = self.emit.constant(0)
        field = self.working_field(0)
        with self.emit.loop(self._layout.field_size) as position:
            field[position] = Complex(self.emit, zero, zero)
        self._copy_samples(self._source, item, field, into_field=True)

    def gather(self, item: Index) -> None:
        self._copy_samples(self._target, item, self.working_field(self.hops), into_field=False)

    def hop(self, number: Index) -> Array:
        emit = self.emit
        transfer = emit.builder.inttoptr(emit.builder.load(emit.offset(self._transfers, number)), FLOATS)
        source, target = self.working_field(number), self.working_field(emit.index(number, 1))
        mask = self.field(self._masks, number)
        emit.builder.call(self._hop, [source.pointer, mask.pointer, transfer, target.pointer, self._scratch.pointer])
        return target

    def _copy_samples(self, samples: list[ir.Value], item: Index, field: Array, into_field: bool) -> None:
        """Between torch's interleaved complex numbers and the places in a field that a table gives."""
        emit = self.emit
        values, places, count = samples
        with emit.loop(count) as number:
            sample = emit.offset(values, emit.index(number, item, count), 2)
            place = emit.offset(field.pointer, emit.builder.load(emit.offset(places, number)))
            for half in (0, 1):
                ends = emit.offset(sample, half), emit.offset(place, half, emit.lanes)
                origin, destination = ends if into_field else ends[::-1]
                emit.builder.store(emit.builder.load(origin), destination)


def _emit_forward(module: ir.Module, layout: Layout, hop: ir.Function) -> None:
    """Unless `saved` is null, it receives the field that meets each mask, as [item, hop]."""
    batch = _Batch(module, "forward", layout, hop, [FLOATS])
    emit = batch.emit
    saved = Array(emit, batch.extra[0])
    with emit.loop(batch.count) as item:
        batch.scatter(item)
        with emit.loop(batch.hops) as number:
            with emit.builder.if_then(emit.builder.icmp_unsigned("!=", saved.pointer, FLOATS(None))):
                incident, copy = batch.working_field(number), batch.field(saved, emit.index(number, item, batch.hops))
                with emit.loop(layout.field_size) as position:
                    copy[position] = incident[position]
            batch.hop(number)
        batch.gather(item)
    emit.builder.ret_void()


def _emit_backward(module: ir.Module, layout: Layout, hop: ir.Function) -> None:
    """Given masks and transfers conjugated and in reverse order, adds each mask's gradient to `gradients`."""
    batch = _Batch(module, "backward", layout, hop, [FLOATS, FLOATS])
    emit = batch.emit
    saved, gradients = (Array(emit, argument) for argument in batch.extra)
    with emit.loop(batch.count) as item:
        batch.scatter(item)
        with emit.loop(batch.hops) as number:
            adjoint = batch.hop(number)
            mask = emit.index(emit.index(batch.hops, -1), number, -1)
            incident, gradient = batch.field(saved, emit.index(mask, item, batch.hops)), batch.field(gradients, mask)
            with emit.loop(layout.field_size) as position:
                gradient[position] += adjoint[position] * incident[position].conjugate()
        batch.gather(item)
    emit.builder.ret_void()
