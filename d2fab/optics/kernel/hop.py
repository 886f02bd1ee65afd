"""Emits the parts of a hop. Between them a field is half transformed, down its columns, and stored transposed.

Each frequency k + 1/4 down the columns gives two rows. If the response is symmetric, they are the cosine and sine
parts and share a transfer function. If not, they are the waves that run down and up. A row strip holds a few
frequencies: first one row of each, then the other.
"""

from collections.abc import Callable

from llvmlite import ir

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.packed import Strips, times_j
from d2fab.optics.kernel.quarter import QuarterTransform
from d2fab.optics.kernel.vectors import FLOATS, Array, Complex, Emitter, Index

# What happens to the light in a plane. It gets a place in the field, the light that arrives there, and the plane's
# own fields; it returns the light that leaves.
AtPlane = Callable[[Index, ir.Value, list[Strips]], ir.Value]


class Hop:
    """Every function takes the scratch memory first."""

    def __init__(self, module: ir.Module, layout: Layout, symmetric: bool) -> None:
        self._module, self._layout, self._symmetric = module, layout, symmetric
        self._row_size = layout.column_strips * layout.lanes
        self._frequencies = layout.lanes // 2  # in a row strip
        self._down, self._up = self._columns_to_tiles(), self._tiles_to_columns()
        self.rows = self._filter_rows()

    def plane(self, name: str, fields: int, act: AtPlane, first: bool = False, last: bool = False) -> ir.Function:
        """The end of one hop and the start of the next, column strip by column strip.

        The function takes a working field and the plane's own `fields`. The `first` plane reads the light from the
        working field, and the `last` leaves it there. In between, the whole field is never stored.
        """
        emit, line, tiles, (working, *own) = self._function(name, 1 + fields)
        transform, rows = QuarterTransform(emit, self._layout.rows, line), self._layout.rows
        with emit.loop(self._layout.column_strips) as strip:
            arguments = [line.pointer, tiles.part(strip, self._layout.lanes).pointer]
            if not first:
                emit.builder.call(self._up, arguments)
            with emit.loop(transform.outer_count) as offset:
                places = [emit.index(row, strip, rows) for row in transform.outer_positions(offset)]
                arriving = [working[at] for at in places] if first else transform.leave(offset)
                leaving = [act(at, light, own) for at, light in zip(places, arriving, strict=True)]
                if last:
                    for at, light in zip(places, leaving, strict=True):
                        working[at] = light
                else:
                    transform.enter(offset, leaving)
            if not last:
                emit.builder.call(self._down, arguments)
        emit.builder.ret_void()
        return emit.function

    def _function(self, name: str, fields: int) -> tuple[Emitter, Array, Strips, list[Strips]]:
        emit = Emitter(self._module, name, [FLOATS] * (1 + fields), 2 * self._layout.lanes)
        scratch, *rest = (Strips(emit, argument) for argument in emit.function.args)
        return emit, Array(emit, scratch.pointer), scratch.part(2 * self._layout.line_size), rest

    def _tiles(self, strips: Strips, transform: QuarterTransform, block: Index) -> list[Strips]:
        count = transform.inner_radix // self._frequencies
        return [strips.part(strips.emit.index(tile, block, count), self._row_size) for tile in range(count)]

    def _columns_to_tiles(self) -> ir.Function:
        emit, line, _, (strips,) = self._function("down", 1)
        transform, few = QuarterTransform(emit, self._layout.rows, line), self._frequencies

        def transpose(block: Index) -> None:
            spectrum = transform.spectrum(block)
            if not self._symmetric:
                turned = [(value.re, times_j(emit, value.im)) for value in spectrum]
                spectrum = [Complex(emit, emit.add(*pair), emit.subtract(*pair)) for pair in turned]
            for number, tile in enumerate(self._tiles(strips, transform, block)):
                values = spectrum[number * few :][:few]
                for column, value in enumerate(emit.transpose([v.re for v in values] + [v.im for v in values])):
                    tile[column] = value

        transform.between(transpose, forward=True, inverse=False)
        emit.builder.ret_void()
        return emit.function

    def _tiles_to_columns(self) -> ir.Function:
        emit, line, _, (strips,) = self._function("up", 1)
        transform, few = QuarterTransform(emit, self._layout.rows, line), self._frequencies

        def transpose(block: Index) -> None:
            pairs: list[tuple[ir.Value, ir.Value]] = []
            for tile in self._tiles(strips, transform, block):
                rows = emit.transpose([tile[column] for column in range(2 * few)])
                pairs += zip(rows[:few], rows[few:], strict=True)
            if not self._symmetric:
                pairs = [(emit.add(down, up), times_j(emit, emit.subtract(up, down))) for down, up in pairs]
            transform.set_spectrum(block, [Complex(emit, *pair) for pair in pairs])

        transform.between(transpose, forward=False, inverse=True)
        emit.builder.ret_void()
        return emit.function

    def _filter_rows(self) -> ir.Function:
        """Takes the transfer function, and a field to fetch from memory meanwhile, for the next plane.

        The transfer function is [row strip, column, even or odd across, re or im, row].
        """
        emit, line, tiles, (transfer, ahead) = self._function("rows", 2)
        layout = self._layout
        transform = QuarterTransform(emit, layout.cols, line)

        def filtered(at: Index, value: Complex) -> Complex:
            if self._symmetric:
                even = transfer.factor(at, self._frequencies)
                return Complex(emit, even.times(value.re), even.times(value.im))
            even, odd = (transfer.factor(emit.index(part, at, 2)) for part in (0, 1))
            re = emit.add(even.times(value.re), times_j(emit, odd.times(value.im)))
            return Complex(emit, re, emit.subtract(even.times(value.im), times_j(emit, odd.times(value.re))))

        with emit.loop(layout.rows // self._frequencies) as strip:
            row = tiles.part(strip, self._row_size)

            def multiply(block: Index) -> None:
                turn, share = emit.index(block, strip, transform.inner_count), transform.inner_radix // 2
                ahead.prefetch(emit.index(0, turn, share), share)
                first, spectrum = emit.index(0, turn, transform.inner_radix), transform.spectrum(block)
                transform.set_spectrum(block, [filtered(emit.index(first, k), v) for k, v in enumerate(spectrum)])

            with emit.loop(transform.outer_count) as offset:
                transform.enter(offset, [row[column] for column in transform.outer_positions(offset)])
            transform.between(multiply, forward=True, inverse=True)
            with emit.loop(transform.outer_count) as offset:
                for column, value in zip(transform.outer_positions(offset), transform.leave(offset), strict=True):
                    row[column] = value
        emit.builder.ret_void()
        return emit.function
