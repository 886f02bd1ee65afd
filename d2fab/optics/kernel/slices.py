"""Emits the kernel for `TorchSlices`: a batch of fields through the slices of a plate, or back through them.

Each direction takes three transforms a slice. A plate's masks are two fields: the slice in which each sample's
material ends (in the real part), and its trim. A slice's transfer is [row strip, material or medium, column].
"""

from llvmlite import ir

from d2fab.optics.kernel.batch import Batch, Layout
from d2fab.optics.kernel.fft import Fft
from d2fab.optics.kernel.vectors import FLOAT, FLOATS, INDEX, Array, Complex, Index


def emit_slices(layout: Layout, backward: bool, recording: bool) -> ir.Module:
    """`recording` also keeps, for each item, the field at the plate's surface, which gradients need."""
    module = ir.Module("d2fab")
    batch = Batch(module, "slices", layout, [INDEX, INDEX, FLOATS])
    emit, (first_mask, masks_per_item, surfaces) = batch.emit, batch.extra
    field = batch.working_field()
    with emit.loop(batch.count) as item:
        batch.scatter(item, field)
        masks = batch.field(batch.masks, emit.index(first_mask, item, masks_per_item))
        surface = batch.field(Array(emit, surfaces), item) if recording else None
        with emit.loop(batch.steps) as step:
            number = emit.index(emit.index(batch.steps, -1), step, -1) if backward else step
            each = _Slice(batch, layout, number, masks, surface)
            each.backward(field) if backward else each.forward(field)
        batch.gather(item, field)
    emit.builder.ret_void()
    return module


class _Slice:
    def __init__(self, batch: Batch, layout: Layout, number: ir.Value, masks: Array, surface: Array | None) -> None:
        emit = self._emit = batch.emit
        self._layout, self._surface, self._transfer = layout, surface, batch.transfer(number)
        self._ends, self._trim = masks, batch.field(masks, 1)
        self._number = emit.splat(emit.builder.sitofp(number, FLOAT))
        self._line, self._other_line, self._material = (batch.scratch.part(n, layout.line_size) for n in range(3))
        self._medium = self._material.part(layout.transposed_size)
        self._down, self._across = Fft(emit, layout.rows, self._line), Fft(emit, layout.cols, self._line)
        self._other_across = Fft(emit, layout.cols, self._other_line)

    def forward(self, field: Array) -> None:
        emit, layout, line = self._emit, self._layout, self._line
        with emit.loop(layout.column_strips) as strip:
            self._down.forward(field.part(strip, layout.rows).__getitem__)
            layout.line_to_tiles(line, self._material, strip)
        with emit.loop(layout.row_strips) as strip:
            material, medium, in_material, in_medium = self._rows(strip)
            self._across.forward(material.__getitem__)
            self._other_across.inverse(material.__setitem__, lambda at: line[at] * in_material[at])
            self._across.inverse(medium.__setitem__, lambda at: line[at] * in_medium[at])
        with emit.loop(layout.column_strips) as strip:

            def keep_what_is_there(row: Index, through_medium: Complex) -> None:
                at = emit.index(row, strip, layout.rows)
                field[at] = self._where("<=", at, self._trimmed(at, self._other_line[row]), through_medium)

            layout.tiles_to_line(self._material, strip, line)
            self._down.inverse(self._other_line.__setitem__)
            layout.tiles_to_line(self._medium, strip, line)
            self._down.inverse(keep_what_is_there)

    def backward(self, field: Array) -> None:
        """The adjoint of `forward`, given the conjugates of its transfers and trim."""
        emit, layout, line = self._emit, self._layout, self._line
        dark = Complex(emit, emit.constant(0), emit.constant(0))
        with emit.loop(layout.column_strips) as strip:

            def from_material(row: Index) -> Complex:
                at = emit.index(row, strip, layout.rows)
                return self._where("<=", at, self._trimmed(at, field[at]), dark)

            def from_medium(row: Index) -> Complex:
                at = emit.index(row, strip, layout.rows)
                return self._where("<=", at, dark, field[at])

            self._down.forward(from_material)
            layout.line_to_tiles(line, self._material, strip)
            self._down.forward(from_medium)
            layout.line_to_tiles(line, self._medium, strip)
        with emit.loop(layout.row_strips) as strip:
            material, medium, in_material, in_medium = self._rows(strip)
            self._across.forward(material.__getitem__)
            self._other_across.forward(medium.__getitem__)
            self._across.inverse(
                material.__setitem__, lambda at: line[at] * in_material[at] + self._other_line[at] * in_medium[at]
            )
        with emit.loop(layout.column_strips) as strip:
            layout.tiles_to_line(self._material, strip, line)
            self._down.inverse(field.part(strip, layout.rows).__setitem__)

    def _rows(self, strip: Index) -> tuple[Array, Array, Array, Array]:
        """A strip of each transposed field, and its transfer for each."""
        size, cols = self._layout.line_size, self._layout.cols
        transfers = self._transfer.part(strip, 2 * cols)
        return self._material.part(strip, size), self._medium.part(strip, size), transfers, transfers.part(cols)

    def _trimmed(self, at: Index, value: Complex) -> Complex:
        if self._surface is not None:
            self._surface[at] = self._where("==", at, value, self._surface[at])
        return self._where("==", at, value * self._trim[at], value)

    def _where(self, comparison: str, at: Index, chosen: Complex, otherwise: Complex) -> Complex:
        """Compares this slice's number with that of the sample's last slice of material."""
        builder = self._emit.builder
        holds = builder.fcmp_ordered(comparison, self._number, self._ends[at].re)
        parts = builder.select(holds, chosen.re, otherwise.re), builder.select(holds, chosen.im, otherwise.im)
        return Complex(self._emit, *parts)
