"""What every kernel shares: how fields lie in memory, and the code that moves a batch in and out of that layout."""

from dataclasses import dataclass

from llvmlite import ir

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
    def transposed_size(self) -> int:
        return self.row_strips * self.line_size

    @property
    def scratch_size(self) -> int:
        """Two lines and two transposed fields. The working field follows it."""
        return 2 * (self.line_size + self.transposed_size)

    def tile(self, transposed: Array, row_strip: Index, column_strip: Index) -> Array:
        return transposed.part(row_strip, self.line_size).part(column_strip, self.lanes)

    def line_to_tiles(self, line: Array, transposed: Array, strip: Index) -> None:
        with line.emit.loop(self.row_strips) as block:
            _transpose(line.part(block, self.lanes), self.tile(transposed, block, strip))

    def tiles_to_line(self, transposed: Array, strip: Index, line: Array) -> None:
        with line.emit.loop(self.row_strips) as block:
            _transpose(self.tile(transposed, block, strip), line.part(block, self.lanes))


def _transpose(source: Array, target: Array) -> None:
    emit = source.emit
    # A loop over the real and imaginary planes keeps one square in registers at a time.
    with emit.loop(2) as plane:
        planes = [Array(emit, emit.offset(array.pointer, plane, emit.lanes)) for array in (source, target)]
        rows = emit.transpose([emit.builder.load(planes[0].address(row), align=4) for row in range(emit.lanes)])
        for number, row in enumerate(rows):
            emit.builder.store(row, planes[1].address(number), align=4)


class Batch:
    """The body of a function that takes `count` fields through `steps` steps. `launch` passes its arguments."""

    def __init__(self, module: ir.Module, name: str, layout: Layout, extra: list[ir.Type]) -> None:
        shared = [INDEX, INDEX, FLOATS, INDICES, FLOATS, FLOATS, INDICES, INDEX, FLOATS, INDICES, INDEX]
        self.emit = emit = Emitter(module, name, shared + extra, layout.lanes)
        self.count, self.steps, masks, self._transfers, scratch, *rest = emit.function.args
        self._source, self._target, self.extra = rest[:3], rest[3:6], rest[6:]
        self._layout = layout
        self.masks, self.scratch = Array(emit, masks), Array(emit, scratch)

    def field(self, fields: Array, number: Index) -> Array:
        return fields.part(number, self._layout.field_size)

    def working_field(self) -> Array:
        return self.scratch.part(self._layout.scratch_size)

    def transfer(self, step: Index) -> Array:
        builder = self.emit.builder
        return Array(self.emit, builder.inttoptr(builder.load(self.emit.offset(self._transfers, step)), FLOATS))

    def scatter(self, item: Index, field: Array) -> None:
        self._copy(self._source, item, field, into_field=True)

    def gather(self, item: Index, field: Array) -> None:
        self._copy(self._target, item, field, into_field=False)

    def _copy(self, samples: list[ir.Value], item: Index, field: Array, into_field: bool) -> None:
        """Between torch's interleaved complex numbers and a field: at a table's places or, with no table, all of it."""
        emit, (values, places, count) = self.emit, samples
        values = emit.offset(values, emit.index(0, item, count), 2)
        with emit.builder.if_else(emit.builder.icmp_unsigned("==", places, INDICES(None))) as (whole, listed):
            with whole:
                self._copy_whole(Array(emit, values), field, into_field)
            with listed:
                if into_field:
                    with emit.loop(self._layout.field_size) as position:
                        field[position] = Complex(emit, emit.constant(0), emit.constant(0))
                with emit.loop(count) as number:
                    sample = emit.offset(values, number, 2)
                    place = emit.offset(field.pointer, emit.builder.load(emit.offset(places, number)))
                    for half in (0, 1):
                        ends = emit.offset(sample, half), emit.offset(place, half, emit.lanes)
                        origin, destination = ends if into_field else ends[::-1]
                        emit.builder.store(emit.builder.load(origin), destination)

    def _copy_whole(self, interleaved: Array, field: Array, into_field: bool) -> None:
        emit, layout, floats = self.emit, self._layout, range(2 * self._layout.lanes)
        picks = [*floats[::2], *floats[1::2]] if into_field else [k // 2 + k % 2 * emit.lanes for k in floats]
        with emit.loop(layout.rows) as row, emit.loop(layout.column_strips) as strip:
            ends = (
                interleaved.part(emit.index(strip, row, layout.column_strips)),
                field.part(emit.index(row, strip, layout.rows)),
            )
            origin, destination = ends if into_field else ends[::-1]
            value = origin[0]
            halves = (emit.shuffle(value.re, value.im, half) for half in (picks[: emit.lanes], picks[emit.lanes :]))
            destination[0] = Complex(emit, *halves)
