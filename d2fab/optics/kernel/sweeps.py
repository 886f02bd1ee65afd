"""Emits the kernel for `TorchSweeps`. The arithmetic is that of `d2fab.optics.maxwell.recurrence` itself.

Plane waves lie as a transposed field does, in the order of `fft`: [row strip, column, row within the strip]. Unlike the
other kernels' arrays, their real and imaginary parts alternate, so that torch can work on them between sweeps.

All three functions take the number of slices, and then the addresses of `_Arguments`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.fft import Fft, frequency_order
from d2fab.optics.kernel.planes import Planes
from d2fab.optics.kernel.vectors import FLOATS, INDEX, INDICES, Array, Complex, Emitter, Index, Stream
from d2fab.optics.maxwell.recurrence import OfSlice, OfSliceAndWave, OfWave, Pair, Step, Triple

_COMPONENTS = 3


def scratch_size(layout: Layout) -> int:
    """Return the complex vectors of working memory that the kernel needs: a line and a transposed field a component."""
    return _COMPONENTS * (layout.line_size + layout.transposed_size)


def mirror_places(cols: int) -> list[int]:
    """Return the place of each column's coefficients. Mirror images share theirs, which halves what a sweep reads."""
    sizes = [min(frequency, cols - frequency) for frequency in frequency_order(cols)]
    place_of = {size: place for place, size in enumerate(dict.fromkeys(sizes))}
    return [place_of[size] for size in sizes]


def emit_sweeps(layout: Layout) -> ir.Module:
    """Return a module with three functions.

    "descend" fills in the parts. The amplitudes go in as those above the last slice, and come out as those that the
    first hands down. "ascend" takes the amplitudes from below the first slice to the last. "sweep" does the same, and
    fills in the change of the polarisation on its way.
    """
    module = ir.Module("d2fab")
    _Function(module, "descend", layout).descend()
    _Function(module, "ascend", layout).ascend()
    _Function(module, "sweep", layout).sweep()
    return module


class _Arguments(NamedTuple):
    """The memory that the functions work on. Each but the last two is complex [..., waves]."""

    of_wave: ir.Value  # [coefficient]
    of_slice: ir.Value  # [slice, coefficient], with one value in all lanes
    of_slice_and_wave: ir.Value  # [slice, coefficient], with only the columns of `mirror_places`
    polarisation: ir.Value  # [slice, component]
    change: ir.Value  # [slice, component]
    parts: ir.Value  # [slice, chain]
    amplitudes: ir.Value  # [chain]
    polarisability: ir.Value  # fields [slice, component]
    scratch: ir.Value


class _Waves(NamedTuple):
    """One vector of plane waves: its column, its place among all the waves, and that of its angles' coefficients."""

    column: Index
    at: Index
    angles: Index


class _Function:
    """Emits one of the three functions. LLVM drops the loads of whatever coefficients it does not use."""

    def __init__(self, module: ir.Module, name: str, layout: Layout) -> None:
        emit = Emitter(module, name, [INDEX, *[FLOATS] * len(_Arguments._fields)], layout.lanes)
        self._emit = emit
        self._layout = layout
        self._slices, *addresses = emit.function.args
        given = _Arguments(*addresses)
        waves = layout.row_strips * layout.cols
        self._distinct_cols = layout.cols // 2 + 1
        angles = layout.row_strips * self._distinct_cols
        places = mirror_places(layout.cols)
        self._mirror_places = emit.global_constant(ir.ArrayType(INDEX, len(places))(places)).bitcast(INDICES)
        self._of_wave = Planes(Array(emit, given.of_wave), len(OfWave._fields), waves)
        self._of_slice = Planes(Array(emit, given.of_slice), len(OfSlice._fields), 1)
        self._of_both = Planes(Array(emit, given.of_slice_and_wave), len(OfSliceAndWave._fields), angles)
        self._polarisation = Planes(Array(emit, given.polarisation), _COMPONENTS, waves)
        self._change = Planes(Array(emit, given.change), _COMPONENTS, waves)
        self._parts = Planes(Array(emit, given.parts), 2, waves)
        self._amplitudes = Planes(Array(emit, given.amplitudes), 2, waves)
        self._polarisability = Array(emit, given.polarisability)
        self._lines = Array(emit, given.scratch)
        self._transposed = self._lines.part(_COMPONENTS, layout.line_size)

    def descend(self) -> None:
        emit = self._emit
        with emit.loop(self._layout.row_strips) as strip, emit.loop(self._slices) as count:
            number = emit.from_the_end(count, self._slices)
            with self._waves_of(strip) as waves:
                polarisation = _triple(self._polarisation.load(number, waves.at))
                part, handed_down = self._step(number, waves).descend(
                    polarisation, _pair(self._amplitudes.load(0, waves.at))
                )
                self._parts.store(number, waves.at, part)
                self._amplitudes.store(0, waves.at, handed_down)
        emit.builder.ret_void()

    def ascend(self) -> None:
        emit = self._emit
        with (
            emit.loop(self._layout.row_strips) as strip,
            emit.loop(self._slices) as number,
            self._waves_of(strip) as waves,
        ):
            self._rise(number, waves)
        emit.builder.ret_void()

    def sweep(self) -> None:
        """One pass along the rows ends a slice and begins the next, while their strip is in the cache."""
        emit = self._emit
        builder = emit.builder
        with emit.loop(emit.index(self._slices, 1)) as number:
            has_one_below = builder.icmp_signed(">", number, INDEX(0))
            is_a_slice = builder.icmp_signed("<", number, self._slices)
            with emit.loop(self._layout.row_strips) as strip:
                with builder.if_then(has_one_below):
                    self._end_slice(emit.index(number, -1), strip)
                with builder.if_then(is_a_slice):
                    self._begin_slice(number, strip)
            with builder.if_then(is_a_slice):
                self._polarise(number)
        builder.ret_void()

    def _begin_slice(self, number: Index, strip: Index) -> None:
        """Find the local field of a strip of waves, and transform it back along the rows."""
        with self._waves_of(strip) as waves:
            below, here = self._rise(number, waves)
            field = self._step(number, waves).local_field(
                _triple(self._polarisation.load(number, waves.at)), below, here
            )
            for component, value in enumerate(field):
                self._line(component)[waves.column] = value
        with self._emit.loop(_COMPONENTS) as component:
            Fft(self._emit, self._layout.cols, self._line(component)).inverse(self._strip(component, strip).__setitem__)

    def _polarise(self, number: Index) -> None:
        """Transform back up the columns, multiply by the polarisability, and transform forward again."""
        emit = self._emit
        layout = self._layout
        line = self._line(0)
        with emit.loop(_COMPONENTS) as component, emit.loop(layout.column_strips) as strip:
            plane = self._polarisability.part(emit.index(component, number, _COMPONENTS), layout.field_size)
            polarisability = Stream.of(plane.part(strip, layout.rows), layout.rows)
            transposed = self._transposed.part(component, layout.transposed_size)
            fft = Fft(emit, layout.rows, line)

            def polarise(row: Index, field: Complex) -> None:
                line[row] = field * polarisability[row]

            def polarisation(row: Index) -> Complex:
                layout.prefetch_next_tiles(transposed, strip, row)
                return line[row]

            layout.tiles_to_line(transposed, strip, line)
            fft.inverse(polarise)
            fft.forward(polarisation)
            layout.line_to_tiles(line, transposed, strip)

    def _end_slice(self, number: Index, strip: Index) -> None:
        """Transform a strip of the new polarisation along the rows, and let the amplitudes feel its change."""
        with self._emit.loop(_COMPONENTS) as component:
            Fft(self._emit, self._layout.cols, self._line(component)).forward(self._strip(component, strip).__getitem__)
        with self._waves_of(strip) as waves:
            step = self._step(number, waves)
            raised = _triple([self._line(component)[waves.column] for component in range(_COMPONENTS)])
            change = step.change(_triple(self._polarisation.load(number, waves.at)), raised)
            self._change.store(number, waves.at, change)
            self._amplitudes.store(0, waves.at, step.respond(change, _pair(self._amplitudes.load(0, waves.at))))

    def _rise(self, number: Index, waves: _Waves) -> tuple[Pair, Pair]:
        """Take the amplitudes up into a slice, and return those below it and its own."""
        below = _pair(self._amplitudes.load(0, waves.at))
        here = self._step(number, waves).ascend(_pair(self._parts.load(number, waves.at)), below)
        self._amplitudes.store(0, waves.at, here)
        return below, here

    def _step(self, number: Index, waves: _Waves) -> Step:
        wave = OfWave(*self._of_wave.load(0, waves.at))
        of_both = OfSliceAndWave(*self._of_both.load(number, waves.angles))
        return Step(wave, OfSlice(*self._of_slice.load(number, 0)), of_both)

    @contextmanager
    def _waves_of(self, strip: Index) -> Iterator[_Waves]:
        """Loop over the vectors of a strip."""
        emit = self._emit
        with emit.loop(self._layout.cols) as column:
            shared = emit.builder.load(emit.offset(self._mirror_places, column))
            at = emit.index(column, strip, self._layout.cols)
            yield _Waves(column, at, emit.index(shared, strip, self._distinct_cols))

    def _line(self, number: Index) -> Array:
        return self._lines.part(number, self._layout.line_size)

    def _strip(self, component: Index, strip: Index) -> Array:
        return self._transposed.part(component, self._layout.transposed_size).part(strip, self._layout.line_size)


def _pair(values: Sequence[Complex]) -> Pair:
    return values[0], values[1]


def _triple(values: Sequence[Complex]) -> Triple:
    return values[0], values[1], values[2]
