"""Emits the kernel for `TorchSlices`: a batch of fields through the slices of a thick plate, or back through them.

`d2fab.optics.plates.slices` gives the equation of a slice. Between slices the field stays half transformed, down its
columns only, so a slice is two loops: along the rows to the spectrum and back, and along the columns to the samples and
back. Both directions take three 2-D transforms a slice.

A plate is two of the `Batch`'s masks. The first holds the slice in which each sample's material ends, as its real part,
and the share of U_material there, as its imaginary part. `FIXED_FLAG` is added to that real part where the share is
at its bound, and so has no gradient. A slice's number equals the real part only without the flag, and lies within the
flag of it either way. The second mask holds exp(E f).

A slice's transfer functions are complex vectors [row strip, material or medium, column], with the frequencies in the
order of `fft`. The exit's follow the last slice's, and it has only the first of the two.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from d2fab.optics.kernel.batch import Batch, Layout
from d2fab.optics.kernel.fft import Fft, Load, Store
from d2fab.optics.kernel.vectors import FLOAT, FLOATS, INDEX, Array, Complex, Index, Stream

FIXED_FLAG = 0.25


def emit_slices(layout: Layout, backward: bool, recording: bool) -> ir.Module:
    """Return a module with the `Batch` function "slices". The exit counts as one of its steps.

    Its own arguments are the number of the first item's first mask, how many masks further each next item's lie (0 if
    all share one plate), the floats of E and exp(E), and the memory for the recorded fields.

    Args:
        layout: The fields' shape.
        backward: Emit the adjoint.
        recording: Keep a field for each item, of which the heights' gradient is made. Forwards it is du'/df at each
            sample's surface, and backwards the light there.
    """
    module = ir.Module("d2fab")
    batch = Batch(module, "slices", layout, [INDEX, INDEX, FLOATS, FLOATS])
    emit = batch.emit
    first_mask, masks_per_item, constants, records = batch.extra
    with emit.loop(batch.count) as item:
        plate = batch.field(batch.masks, emit.index(first_mask, item, masks_per_item))
        record = batch.field(Array(emit, records), item) if recording else None
        crossing = _Crossing(batch, layout, _Relief(batch, layout, plate, constants, record))
        batch.scatter(item, batch.working_field())
        if backward:
            crossing.backward()
        else:
            crossing.forward()
        batch.gather(item, batch.working_field())
    emit.builder.ret_void()
    return module


class _Relief:
    """Emits what one plate does to the light at its samples."""

    def __init__(self, batch: Batch, layout: Layout, plate: Array, constants: ir.Value, record: Array | None) -> None:
        emit = batch.emit
        self._emit = emit
        self._surfaces = Stream.of(plate, layout.rows)
        self._transmissions = Stream.of(batch.field(plate, 1), layout.rows)
        self._record = record and Stream.of(record, layout.rows)
        parts = [emit.broadcast(emit.offset(constants, number)) for number in range(4)]
        self._exponent = Complex(emit, *parts[:2])
        self._of_full_slice = Complex(emit, *parts[2:])

    def blend(self, at: Index, number: ir.Value, material: Complex, medium: Complex) -> Complex:
        """Return the light behind a slice, given U_material and U_medium."""
        share, transmission = self._in_slice(at, number)
        difference = material - medium
        leaving = transmission * (medium + difference.scaled(share))
        if self._record is not None:
            slope = self._exponent * leaving
            is_followed = self._emit.builder.fcmp_ordered("==", number, self._surfaces[at].re)
            self._keep(at, number, (slope + transmission * difference).where(is_followed, slope))
        return leaving

    def split(self, at: Index, number: ir.Value, light: Complex) -> tuple[Complex, Complex]:
        """Apply the adjoint of `blend`."""
        share, transmission = self._in_slice(at, number)
        self._keep(at, number, light)
        whole = light * transmission.conjugate()
        material = whole.scaled(share)
        return material, whole - material

    def _in_slice(self, at: Index, number: ir.Value) -> tuple[ir.Value, Complex]:
        """Return the share of the material in the blend, and the thin transmission."""
        emit = self._emit
        builder = emit.builder
        is_full, is_empty = self._is_below_and_above(at, number)
        in_surface = builder.select(is_empty, emit.constant(0), self._surfaces[at].im)
        share = builder.select(is_full, emit.constant(1), in_surface)
        clear = Complex(emit, emit.constant(1), emit.constant(0))
        return share, self._of_full_slice.where(is_full, clear.where(is_empty, self._transmissions[at]))

    def _keep(self, at: Index, number: ir.Value, value: Complex) -> None:
        """Record the value for the samples whose material ends in this slice."""
        if self._record is not None:
            is_elsewhere = self._emit.builder.or_(*self._is_below_and_above(at, number))
            self._record[at] = self._record[at].where(is_elsewhere, value)

    def _is_below_and_above(self, at: Index, number: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Return in which lanes a slice lies wholly below the surface, and in which wholly above it."""
        emit = self._emit
        surface = self._surfaces[at].re
        is_below = emit.builder.fcmp_ordered("<", emit.add(number, emit.constant(FIXED_FLAG)), surface)
        return is_below, emit.builder.fcmp_ordered(">", number, surface)


class _RowStrip(NamedTuple):
    """One strip of each of the two transposed fields, and of the transfer function for each."""

    material: Array
    medium: Array
    material_transfer: Array
    medium_transfer: Array


class _Crossing:
    """Emits the way of the working field through a plate. Light that is not split lies in the material's field."""

    def __init__(self, batch: Batch, layout: Layout, relief: _Relief) -> None:
        emit = batch.emit
        self._batch = batch
        self._emit = emit
        self._layout = layout
        self._relief = relief
        self._slices = emit.index(batch.steps, -1)
        self._line = batch.scratch.part(0, layout.line_size)
        self._other_line = batch.scratch.part(1, layout.line_size)
        self._material = batch.scratch.part(2, layout.line_size)
        self._medium = self._material.part(layout.transposed_size)
        self._column_fft = Fft(emit, layout.rows, self._line)
        self._row_fft = Fft(emit, layout.cols, self._line)
        self._other_row_fft = Fft(emit, layout.cols, self._other_line)

    def forward(self) -> None:
        """Carry the field across all the slices, and then through the exit."""
        self._enter()
        with self._emit.loop(self._slices) as number:
            self._cross_both_ways(number)
            self._blend(number)
        self._through_exit(backward=False)
        self._leave()

    def backward(self) -> None:
        """Apply the adjoint of `forward`."""
        self._enter()
        self._through_exit(backward=True)
        with self._emit.loop(self._slices) as count:
            number = self._emit.from_the_end(count, self._slices)
            self._split(number)
            self._cross_back_and_join(number)
        self._leave()

    def _enter(self) -> None:
        layout = self._layout
        with self._emit.loop(layout.column_strips) as strip:
            self._column_fft.forward(self._batch.working_field().part(strip, layout.rows).__getitem__)
            layout.line_to_tiles(self._line, self._material, strip)

    def _leave(self) -> None:
        layout = self._layout
        with self._emit.loop(layout.column_strips) as strip:
            layout.tiles_to_line(self._material, strip, self._line)
            self._column_fft.inverse(self._batch.working_field().part(strip, layout.rows).__setitem__)

    def _through_exit(self, backward: bool) -> None:
        fft = self._row_fft
        with self._row_strips(self._slices) as rows:
            fft.forward_outer(rows.material.__getitem__)
            with self._emit.loop(fft.blocks) as block:
                fft.forward_inner(block)
                fft.inverse_inner(block, _filtered(self._line, rows.material_transfer, backward))
            fft.inverse_outer(rows.material.__setitem__)

    def _cross_both_ways(self, number: Index) -> None:
        fft = self._row_fft
        other_fft = self._other_row_fft
        with self._row_strips(number) as rows:
            fft.forward_outer(rows.material.__getitem__)
            with self._emit.loop(fft.blocks) as block:
                fft.forward_inner(block)
                # The first way back works in the other line, because the second still needs the spectrum.
                other_fft.inverse_inner(block, _filtered(self._line, rows.medium_transfer))
                fft.inverse_inner(block, _filtered(self._line, rows.material_transfer))
            fft.inverse_outer(rows.material.__setitem__)
            other_fft.inverse_outer(rows.medium.__setitem__)

    def _cross_back_and_join(self, number: Index) -> None:
        fft = self._row_fft
        other_fft = self._other_row_fft
        with self._row_strips(number) as rows:
            material = _filtered(self._line, rows.material_transfer, backward=True)
            medium = _filtered(self._other_line, rows.medium_transfer, backward=True)
            fft.forward_outer(rows.material.__getitem__)
            other_fft.forward_outer(rows.medium.__getitem__)
            with self._emit.loop(fft.blocks) as block:
                fft.forward_inner(block)
                other_fft.forward_inner(block)
                fft.inverse_inner(block, lambda at: material(at) + medium(at))
            fft.inverse_outer(rows.material.__setitem__)

    def _blend(self, number: Index) -> None:
        layout = self._layout
        line = self._line
        other_line = self._other_line
        in_lanes = self._in_lanes(number)
        with self._emit.loop(layout.column_strips) as strip:

            def blend(row: Index, material: Complex) -> None:
                at = self._emit.index(row, strip, layout.rows)
                line[row] = self._relief.blend(at, in_lanes, material, other_line[row])

            def keep(row: Index, medium: Complex) -> None:
                layout.prefetch_next_tiles(self._medium, strip, row)
                other_line[row] = medium

            self._to_samples(self._medium, strip, other_line, keep)
            self._to_samples(self._material, strip, line, blend)
            self._to_tiles(line, self._material, strip)

    def _split(self, number: Index) -> None:
        layout = self._layout
        line = self._line
        other_line = self._other_line
        in_lanes = self._in_lanes(number)
        with self._emit.loop(layout.column_strips) as strip:

            def split(row: Index, light: Complex) -> None:
                at = self._emit.index(row, strip, layout.rows)
                line[row], other_line[row] = self._relief.split(at, in_lanes, light)

            self._to_samples(self._material, strip, line, split)
            self._to_tiles(line, self._material, strip)
            self._to_tiles(other_line, self._medium, strip)

    def _to_samples(self, transposed: Array, strip: Index, line: Array, store: Store) -> None:
        """Transform a strip of columns back, in `line`, and hand its samples to `store`."""
        self._layout.tiles_to_line(transposed, strip, line)
        Fft(self._emit, self._layout.rows, line).inverse(store)

    def _to_tiles(self, line: Array, transposed: Array, strip: Index) -> None:
        """Transform the samples in `line` forward, into a strip of columns."""

        def load(row: Index) -> Complex:
            self._layout.prefetch_next_tiles(transposed, strip, row)
            return line[row]

        Fft(self._emit, self._layout.rows, line).forward(load)
        self._layout.line_to_tiles(line, transposed, strip)

    def _in_lanes(self, number: Index) -> ir.Value:
        return self._emit.splat(self._emit.builder.sitofp(number, FLOAT))

    @contextmanager
    def _row_strips(self, step: Index) -> Iterator[_RowStrip]:
        layout = self._layout
        with self._emit.loop(layout.row_strips) as strip:
            transfers = self._batch.transfer(step).part(strip, 2 * layout.cols)
            yield _RowStrip(
                material=Stream.of(self._material.part(strip, layout.line_size), layout.line_size),
                medium=Stream.of(self._medium.part(strip, layout.line_size), layout.line_size),
                material_transfer=Stream.of(transfers, 2 * layout.cols),
                medium_transfer=Stream.of(transfers.part(layout.cols), 2 * layout.cols),
            )


def _filtered(spectrum: Array, transfer: Array, backward: bool = False) -> Load:
    """Return what loads the spectrum times the transfer function, or times its conjugate on the way back."""
    return lambda at: spectrum[at] * (transfer[at].conjugate() if backward else transfer[at])
