"""Emits one propagation through free space: the linear convolution of a field with a gap's impulse response.

The work is done by two functions, which are called in turn:

    a plane         transform each column back, act on the light (a mask), and transform each column forward again
    `filter_rows`   transform each row, multiply by the transfer function, and transform it back

Between them the field is half transformed, down its columns only. The light in a plane exists only in registers.

Both directions use `shifted_fft`, on packed vectors. For a complex sequence u, the two parts of its result are
themselves complex. With θ = 2π (k + 1/4) n / N, they are

    C = Σ_n u(n) cos θ    and    S = -Σ_n u(n) sin θ

So in this module `Complex.re` is C and `Complex.im` is S, each as a packed vector. The plane waves of frequency
±(k + 1/4) have the amplitudes U± = C ± j S, and the transfer function multiplies them by H±. That is

    C' = E C + j O S    and    S' = E S - j O C,    with E = (H₊ + H₋) / 2 and O = (H₊ - H₋) / 2

A *symmetric* response is even along both axes, as that of a gap without shift or slant is. Then O = 0, and C and S are
simply multiplied by H. For any other, the formula above is used along the rows, and the columns' C and S are turned
into U₊ and U₋, which each have their own rows of H.

Either way, each frequency down the columns gives a pair of rows. The half-transformed field is stored transposed, and
a strip of rows holds the pairs of `layout.lanes / 2` frequencies:

    floats [row strip, column, re or im, first or second of the pair, frequency within the strip]
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from llvmlite import ir

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.packed import PackedArray, times_j
from d2fab.optics.kernel.shifted_fft import ShiftedFft
from d2fab.optics.kernel.vectors import FLOATS, Array, Complex, Emitter, Index

# A larger field does not stay in the second-level cache. The code then asks for each strip while it works on the one
# before, since the processor cannot foresee its leaps from tile to tile.
_MOST_SAMPLES_IN_CACHE = 256**2

# Emits what happens to the light in a plane. It gets a place in the field, the light that arrives there, and the
# plane's own fields, such as its mask. It returns the light that leaves.
AtPlane = Callable[[Index, ir.Value, list[PackedArray]], ir.Value]


class _Function(NamedTuple):
    """A function that is being written: its emitter, the two parts of its scratch memory, and its other arguments."""

    emit: Emitter
    line: Array
    transposed: PackedArray
    arguments: list[PackedArray]


class Convolution:
    """Emits the functions of a propagation into `module`. Each takes the scratch memory as its first argument.

    Attributes:
        filter_rows: The function that applies a transfer function. Its further arguments are that table, and a field
            which it fetches into the cache meanwhile, for the next plane. The table is floats
            [row strip, column, E or O, re or im, row within the strip]. A symmetric response has no O, and one row for
            each pair.
    """

    def __init__(self, module: ir.Module, layout: Layout, symmetric: bool) -> None:
        self._module = module
        self._layout = layout
        self._symmetric = symmetric
        self._pairs_in_strip = layout.lanes // 2
        self._is_large = layout.rows * layout.cols > _MOST_SAMPLES_IN_CACHE
        self._finish_columns = self._emit_finish_columns()
        self._restore_columns = self._emit_restore_columns()
        self.filter_rows = self._emit_filter_rows()

    def plane(self, name: str, fields: int, act: AtPlane, first: bool = False, last: bool = False) -> ir.Function:
        """Emit a function that ends one propagation and starts the next, one strip of columns at a time.

        Args:
            name: The function's name.
            fields: How many fields of its own it takes, after the working field.
            act: What happens to the light.
            first: Read the light from the working field, because no propagation comes before.
            last: Leave the light in the working field, because none comes after.
        """
        emit, line, transposed, (working, *own) = self._function(name, 1 + fields)
        layout = self._layout
        transform = ShiftedFft(emit, layout.rows, line)
        with emit.loop(layout.column_strips) as strip:
            line_and_tiles = [line.pointer, transposed.part(strip, layout.lanes).pointer]
            if not first:
                emit.builder.call(self._restore_columns, line_and_tiles)
            with emit.loop(transform.outer_count) as offset:
                places = [emit.index(row, strip, layout.rows) for row in transform.outer_positions(offset)]
                arriving = [working[at] for at in places] if first else transform.inverse_outermost(offset)
                if self._is_large:
                    for field, at in product(own, places):
                        field.prefetch(emit.index(at, layout.rows), 1)
                leaving = [act(at, light, own) for at, light in zip(places, arriving, strict=True)]
                if last:
                    for at, light in zip(places, leaving, strict=True):
                        working[at] = light
                else:
                    transform.forward_outermost(offset, leaving)
            if not last:
                emit.builder.call(self._finish_columns, line_and_tiles)
        emit.builder.ret_void()
        return emit.function

    def _function(self, name: str, arguments: int) -> _Function:
        emit = Emitter(self._module, name, [FLOATS] * (1 + arguments), 2 * self._layout.lanes)
        scratch, *rest = (PackedArray(emit, argument) for argument in emit.function.args)
        # The line holds both C and S, so it fills the room of two. So does the transposed field after it.
        return _Function(emit, Array(emit, scratch.pointer), scratch.part(2 * self._layout.line_size), rest)

    def _tiles(self, columns: PackedArray, transform: ShiftedFft, block: Index) -> list[PackedArray]:
        """Return the tiles of a strip of columns that hold the frequencies of one innermost block."""
        count = transform.inner_radix // self._pairs_in_strip
        row_size = self._layout.padded_cols
        return [columns.part(columns.emit.index(tile, block, count), row_size) for tile in range(count)]

    def _emit_finish_columns(self) -> ir.Function:
        """Emit the forward stages after the outermost, from the line into the tiles of one strip of columns."""
        emit, line, _, (columns,) = self._function("finish_columns", 1)
        transform = ShiftedFft(emit, self._layout.rows, line)
        pairs = self._pairs_in_strip

        def write_tiles(block: Index) -> None:
            spectrum = transform.forward_innermost(block)
            if not self._symmetric:
                spectrum = _to_plane_waves(emit, spectrum)
            for number, tile in enumerate(self._tiles(columns, transform, block)):
                values = spectrum[number * pairs : (number + 1) * pairs]
                rows = [value.re for value in values] + [value.im for value in values]
                for column, vector in enumerate(emit.transpose(rows)):
                    tile[column] = vector

        transform.middle_stages(write_tiles, forward=True, inverse=False)
        emit.builder.ret_void()
        return emit.function

    def _emit_restore_columns(self) -> ir.Function:
        """Emit the inverse stages before the outermost, from the tiles of one strip of columns into the line."""
        emit, line, _, (columns,) = self._function("restore_columns", 1)
        transform = ShiftedFft(emit, self._layout.rows, line)
        pairs = self._pairs_in_strip

        def read_tiles(block: Index) -> None:
            spectrum = []
            for tile in self._tiles(columns, transform, block):
                if self._is_large:
                    tile.prefetch(2 * pairs, 2 * pairs)
                rows = emit.transpose([tile[column] for column in range(2 * pairs)])
                spectrum += [Complex(emit, *pair) for pair in zip(rows[:pairs], rows[pairs:], strict=True)]
            if not self._symmetric:
                spectrum = _from_plane_waves(emit, spectrum)
            transform.inverse_innermost(block, spectrum)

        transform.middle_stages(read_tiles, forward=False, inverse=True)
        emit.builder.ret_void()
        return emit.function

    def _emit_filter_rows(self) -> ir.Function:
        emit, line, transposed, (transfer, next_field) = self._function("filter_rows", 2)
        layout = self._layout
        transform = ShiftedFft(emit, layout.cols, line)
        with emit.loop(layout.rows // self._pairs_in_strip) as strip:
            row = transposed.part(strip, layout.padded_cols)

            def filter_block(block: Index) -> None:
                number = emit.index(block, strip, transform.inner_count)
                first = emit.index(0, number, transform.inner_radix)
                if self._is_large:
                    row.prefetch(emit.index(layout.padded_cols, block, transform.inner_radix), transform.inner_radix)
                    size = transform.inner_radix // 2 if self._symmetric else 2 * transform.inner_radix
                    transfer.prefetch(emit.index(0, emit.index(number, transform.inner_count), size), size)
                else:
                    # A field is half the size of a transposed one, so the blocks together fetch all of it.
                    share = transform.inner_radix // 2
                    next_field.prefetch(emit.index(0, number, share), share)
                spectrum = transform.forward_innermost(block)
                filtered = [self._filtered(value, transfer, emit.index(first, k)) for k, value in enumerate(spectrum)]
                transform.inverse_innermost(block, filtered)

            with emit.loop(transform.outer_count) as offset:
                transform.forward_outermost(offset, [row[column] for column in transform.outer_positions(offset)])
            transform.middle_stages(filter_block, forward=True, inverse=True)
            with emit.loop(transform.outer_count) as offset:
                columns = transform.outer_positions(offset)
                for column, value in zip(columns, transform.inverse_outermost(offset), strict=True):
                    row[column] = value
        emit.builder.ret_void()
        return emit.function

    def _filtered(self, value: Complex, transfer: PackedArray, at: Index) -> Complex:
        """Return C' and S', from C and S and one entry of the transfer function."""
        emit = value.emit
        if self._symmetric:
            even = transfer.multiplier(at, self._pairs_in_strip)
            return Complex(emit, even.times(value.re), even.times(value.im))
        even = transfer.multiplier(emit.index(0, at, 2))
        odd = transfer.multiplier(emit.index(1, at, 2))
        cosine_part = emit.add(even.times(value.re), times_j(emit, odd.times(value.im)))
        sine_part = emit.subtract(even.times(value.im), times_j(emit, odd.times(value.re)))
        return Complex(emit, cosine_part, sine_part)


def _to_plane_waves(emit: Emitter, spectrum: list[Complex]) -> list[Complex]:
    """Turn each pair (C, S) into (U₊, U₋) = (C + j S, C - j S)."""
    terms = [(value.re, times_j(emit, value.im)) for value in spectrum]
    return [Complex(emit, emit.add(c, j_s), emit.subtract(c, j_s)) for c, j_s in terms]


def _from_plane_waves(emit: Emitter, waves: list[Complex]) -> list[Complex]:
    """Turn each pair (U₊, U₋) into (2 C, 2 S). The transfer function makes up for the 2."""
    pairs = [(wave.re, wave.im) for wave in waves]
    return [Complex(emit, emit.add(plus, minus), times_j(emit, emit.subtract(minus, plus))) for plus, minus in pairs]
