"""What the kernels share: how a field lies in memory, and the code that moves a batch in and out of that layout.

A field is cut into *strips* of `lanes` neighbouring columns, so that one complex vector holds one row of a strip:

    field           floats [column strip, row, re or im, column within the strip]

A transform down a strip then treats every lane alike. To transform along the rows, the field is first transposed, one
square *tile* of `lanes` × `lanes` samples at a time:

    transposed      floats [row strip, column, re or im, row within the strip]

A *line* is a buffer for one strip of either kind, in which a transform works. Each thread has its own *scratch* memory:

    two lines | two transposed fields | the working field
"""

from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

from d2fab.optics.kernel.vectors import FLOATS, INDEX, INDICES, Array, Complex, Emitter, Index


@dataclass(frozen=True)
class Layout:
    """The shape of a field in the kernel's memory. Every size counts complex vectors of `lanes` samples."""

    rows: int
    cols: int
    lanes: int

    @property
    def column_strips(self) -> int:
        """How many strips cover the columns. The last may be partly empty."""
        return -(-self.cols // self.lanes)

    @property
    def row_strips(self) -> int:
        """How many strips cover the rows. The last may be partly empty."""
        return -(-self.rows // self.lanes)

    @property
    def padded_cols(self) -> int:
        """The number of columns, rounded up to whole strips."""
        return self.column_strips * self.lanes

    @property
    def field_size(self) -> int:
        """The size of one field."""
        return self.column_strips * self.rows

    @property
    def line_size(self) -> int:
        """The size of a buffer that can hold a strip of columns or one of rows, in whole tiles."""
        return max(self.column_strips, self.row_strips) * self.lanes

    @property
    def transposed_size(self) -> int:
        """The size of a transposed field, which has a line for each strip of rows."""
        return self.row_strips * self.line_size

    @property
    def scratch_size(self) -> int:
        """The size of two lines and two transposed fields. The working field follows them."""
        return 2 * (self.line_size + self.transposed_size)

    def line_to_tiles(self, line: Array, transposed: Array, column_strip: Index) -> None:
        """Emit code that writes a strip of columns into its place in a transposed field."""
        with line.emit.loop(self.row_strips) as row_strip:
            _transpose(line.part(row_strip, self.lanes), self._tile(transposed, row_strip, column_strip))

    def tiles_to_line(self, transposed: Array, column_strip: Index, line: Array) -> None:
        """Emit code that reads a strip of columns out of a transposed field."""
        with line.emit.loop(self.row_strips) as row_strip:
            _transpose(self._tile(transposed, row_strip, column_strip), line.part(row_strip, self.lanes))

    def prefetch_next_tiles(self, transposed: Array, column_strip: Index, row: Index) -> None:
        """Emit code that asks for one row's share of the tiles of the strip of columns after this one."""
        emit = transposed.emit
        row_strip = emit.builder.udiv(emit.index(row), INDEX(self.lanes))
        within = emit.builder.urem(emit.index(row), INDEX(self.lanes))
        self._tile(transposed, row_strip, emit.index(column_strip, 1)).prefetch(within)

    def _tile(self, transposed: Array, row_strip: Index, column_strip: Index) -> Array:
        return transposed.part(row_strip, self.line_size).part(column_strip, self.lanes)


def _transpose(source: Array, target: Array) -> None:
    emit = source.emit
    # A loop over the real and imaginary parts keeps one square in registers at a time.
    with emit.loop(2) as part:
        source_part = Array(emit, emit.offset(source.pointer, part, emit.lanes))
        target_part = Array(emit, emit.offset(target.pointer, part, emit.lanes))
        rows = [emit.builder.load(source_part.address(row), align=4) for row in range(emit.lanes)]
        for number, column in enumerate(emit.transpose(rows)):
            emit.builder.store(column, target_part.address(number), align=4)


class _Samples(NamedTuple):
    """The arguments that describe a torch tensor of complex numbers, [item, sample].

    Attributes:
        values: Its address. Real and imaginary parts alternate.
        places: The address of a table of each sample's place in a field. Null means a whole field, row by row.
        length: How many samples an item has.
    """

    values: ir.Value
    places: ir.Value
    length: ir.Value


_SAMPLES_TYPES = [FLOATS, INDICES, INDEX]


class Batch:
    """The body of a function that takes `count` fields through `steps` steps. `launch` passes its arguments.

    Those are, in order: the count, the steps, the masks, the address of each step's transfer function, the scratch
    memory, three for the source, three for the target, and the kernel's own, whose types are `extra`.

    Attributes:
        masks: Fields that the kernel multiplies by, one after another.
        extra: The kernel's own arguments.
    """

    def __init__(self, module: ir.Module, name: str, layout: Layout, extra: list[ir.Type]) -> None:
        shared = [INDEX, INDEX, FLOATS, INDICES, FLOATS, *_SAMPLES_TYPES, *_SAMPLES_TYPES]
        self.emit = Emitter(module, name, shared + extra, layout.lanes)
        self.count, self.steps, masks, self._transfers, scratch, *rest = self.emit.function.args
        self._source = _Samples(*rest[:3])
        self._target = _Samples(*rest[3:6])
        self.extra = rest[6:]
        self._layout = layout
        self.masks = Array(self.emit, masks)
        self.scratch = Array(self.emit, scratch)

    def field(self, fields: Array, number: Index) -> Array:
        """Return one of several fields that lie one after another."""
        return fields.part(number, self._layout.field_size)

    def working_field(self) -> Array:
        """Return the part of the scratch memory that holds the item on its way through the steps."""
        return self.scratch.part(self._layout.scratch_size)

    def transfer(self, step: Index) -> Array:
        """Return the transfer function of a step."""
        builder = self.emit.builder
        address = builder.load(self.emit.offset(self._transfers, step))
        return Array(self.emit, builder.inttoptr(address, FLOATS))

    def scatter(self, item: Index, field: Array) -> None:
        """Emit code that copies an item of the source into `field`, which is dark wherever the source has no sample."""
        self._copy(self._source, item, field, into_field=True)

    def gather(self, item: Index, field: Array) -> None:
        """Emit code that copies the wanted samples of `field` into an item of the target."""
        self._copy(self._target, item, field, into_field=False)

    def _copy(self, samples: _Samples, item: Index, field: Array, into_field: bool) -> None:
        emit = self.emit
        values = emit.offset(samples.values, emit.index(0, item, samples.length), 2)
        has_no_table = emit.builder.icmp_unsigned("==", samples.places, INDICES(None))
        with emit.builder.if_else(has_no_table) as (whole, listed):
            with whole:
                self._copy_whole(Array(emit, values), field, into_field)
            with listed:
                self._copy_listed(samples._replace(values=values), field, into_field)

    def _copy_listed(self, samples: _Samples, field: Array, into_field: bool) -> None:
        """Copy one float at a time, to or from the places in the table."""
        emit = self.emit
        if into_field:
            with emit.loop(self._layout.field_size) as position:
                field[position] = Complex.zero(emit)
        with emit.loop(samples.length) as number:
            sample = emit.offset(samples.values, number, 2)
            place = emit.offset(field.pointer, emit.builder.load(emit.offset(samples.places, number)))
            for part in (0, 1):
                in_tensor = emit.offset(sample, part)
                in_field = emit.offset(place, part, emit.lanes)
                origin, destination = (in_tensor, in_field) if into_field else (in_field, in_tensor)
                emit.builder.store(emit.builder.load(origin), destination)

    def _copy_whole(self, interleaved: Array, field: Array, into_field: bool) -> None:
        """Copy a complex vector at a time. Shuffles separate the real and imaginary parts, or interleave them."""
        emit = self.emit
        layout = self._layout
        floats = range(2 * layout.lanes)
        separating = [*floats[::2], *floats[1::2]]
        interleaving = [k // 2 + k % 2 * emit.lanes for k in floats]
        picks = separating if into_field else interleaving
        with emit.loop(layout.rows) as row, emit.loop(layout.column_strips) as strip:
            in_tensor = interleaved.part(emit.index(strip, row, layout.column_strips))
            in_field = field.part(emit.index(row, strip, layout.rows))
            origin, destination = (in_tensor, in_field) if into_field else (in_field, in_tensor)
            value = origin[0]
            first = emit.shuffle(value.re, value.im, picks[: emit.lanes])
            second = emit.shuffle(value.re, value.im, picks[emit.lanes :])
            destination[0] = Complex(emit, first, second)
