"""A system in light that is partly coherent or incoherent at the object. Every sum is exact, with no random phases.

Partly coherent light is a sum of `coherent_modes`. In incoherent light each of the object's pixels is a source of its
own, so the system is linear in intensity: I = Σ |t(r)|² |h(r)|², where h is the response to one lit pixel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.design.memory import may_keep_matrix
from d2fab.errors import InputError
from d2fab.optics.design_system import DesignSystem, Quadratic
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.field import Field
from d2fab.optics.matrix import Matrix
from d2fab.optics.mixed.coherent_modes import coherent_modes
from d2fab.optics.pixels import centred, lit_pixels

_SAMPLES_AT_ONCE = 1 << 21
_OBJECTS_AT_ONCE = 1000
_DARK = 1e-37  # added to an intensity, since its root has no slope at 0
_TYPICAL_MODES = 16


class IncoherentSystem(DesignSystem):
    """A `coherent` system, whose objects are lit with the coherence `length` in metres. That is 0 for no coherence."""

    is_linear = False

    def __init__(self, coherent: DesignSystem, length: float) -> None:
        super().__init__(coherent.beamline, coherent.layers, coherent.like, coherent.object_grid)
        if coherent.stray_light is not None:
            advice = 'give the plates surrounds, or set light.coherence = "full"'
            raise InputError(f"light.coherence: light round bare plates is simulated only if it is coherent; {advice}")
        light = coherent.geometry.light.model_copy(update={"coherence": length})
        self.geometry = replace(coherent.geometry, light=light)
        self.detectors = coherent.detectors
        self.coherent = coherent
        self.length = length
        self._responses: tuple[Grid, Tensor] | None = None

    @property
    def by_line(self) -> Sequence[DesignSystem]:
        """The coherent system of each wavelength."""
        return self.coherent.by_line

    def with_lines(self, by_line: Sequence[DesignSystem]) -> DesignSystem:
        """Return the same light, through another coherent system at each wavelength."""
        return type(self)(self.coherent.with_lines(by_line), self.length)

    def line(self, number: int) -> DesignSystem:
        """Return the system in one of its wavelengths, with the same coherence."""
        return type(self)(self.coherent.line(number), self.length)

    def with_draw(self, number: int) -> DesignSystem:
        """Return the system with another draw of the fixed elements that vary."""
        coherent = self.coherent.with_draw(number)
        return self if coherent is self.coherent else type(self)(coherent, self.length)

    @property
    def is_quick(self) -> bool:
        """Whether thousands of objects take little time. Each takes many fields, unless there is no coherence."""
        return not self.length

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects."""
        if self.length:
            self.coherent.precompute(_TYPICAL_MODES * count)

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the root of the intensity, which the `detectors` read as they would a field. It has no phase."""
        window = self._window_of(objects)
        if not self.length and (responses := self._responses_within(window)) is not None:
            intensity = (_power(objects).flatten(1).to(responses) @ responses).to(objects.device)
        else:
            intensity = self._over_parts(lambda system, each: _power(system.on_detectors(each)), objects)
        return (intensity + _DARK).sqrt().to(self.plane.dtype)

    def powers_of_sums(self, fields: Tensor, coefficients: Tensor, rough: bool = False) -> Tensor:
        """Return the powers of weighted sums of a few objects. Each coherent mode is linear in those."""
        if self.length:
            modes = coherent_modes(self._window_of(fields), self.length).on(fields.device)
            return torch.stack(
                [self.coherent.powers_of_sums(fields * mode, coefficients, rough) for mode in modes]
            ).sum(0)
        flat = fields.flatten(1)
        sums = ((part.to(flat) @ flat).unflatten(1, fields.shape[1:]) for part in coefficients.split(_OBJECTS_AT_ONCE))
        return torch.cat([self.detectors.powers(self.on_detectors(objects)) for objects in sums])

    def powers_through(self, matrix: Matrix, objects: Tensor) -> Tensor:
        """Return the powers [batch, detectors], given a matrix of the `coherent` system."""
        return powers_by_matrix(matrix, self.detectors, objects, self.length)

    def summed(self, quadratic: Quadratic, objects: Tensor) -> Tensor:
        """Return the sum over the modes or the pixels, and over the wavelengths."""
        return self._over_parts(lambda system, each: system.summed(quadratic, each), objects)

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Refuse: this light has no one field. `summed` adds its intensities."""
        raise TypeError("light that is not coherent has no one field")

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Refuse, for the same reason."""
        raise InputError("light.coherence: light that is not fully coherent has no one field; ask for its powers")

    def matrix_from_detectors(self, window: Grid) -> None:
        """Return None: no matrix gives this light from an object's amplitude."""

    def _over_parts(self, quadratic: Quadratic, objects: Tensor) -> Tensor:
        """Add up what each coherent part of the light gives."""
        if not len(objects):
            return quadratic(self.coherent, objects)
        terms = self._by_mode(quadratic, objects) if self.length else self._by_pixel(quadratic, objects)
        return sum(terms, next(terms))

    def _by_mode(self, quadratic: Quadratic, objects: Tensor) -> Iterator[Tensor]:
        modes = coherent_modes(self._window_of(objects), self.length).on(objects.device)
        for some in modes.split(max(self._at_once // len(objects), 1)):
            lit = (some[:, None] * objects).flatten(0, 1)
            yield quadratic(self.coherent, lit).unflatten(0, (len(some), -1)).sum(0)

    def _by_pixel(self, quadratic: Quadratic, objects: Tensor) -> Iterator[Tensor]:
        window = self._window_of(objects)
        transmittance = _power(objects).flatten(1)
        lit = transmittance.any(0).nonzero()[:, 0].cpu()
        for pixels in (lit if len(lit) else lit.new_zeros(1)).split(self._at_once):
            responses = quadratic(self.coherent, lit_pixels(pixels, window).to(objects.device))
            yield torch.tensordot(transmittance[:, pixels].to(responses), responses, dims=1)

    def _responses_within(self, window: Grid) -> Tensor | None:
        """Return |h|² as [the window's pixels, detectors.width], if there is room to keep that."""
        known, responses = self._responses or (None, None)
        if known is None or responses is None or window.rows > known.rows or window.cols > known.cols:
            # Going back from the detectors takes as long for any window, so then the whole grid is kept.
            known = self.object_grid if goes_backwards(self.coherent, window) else window
            if not may_keep_matrix(self.geometry, known.pixels * self.detectors.width):
                return None
            responses = _power(quickest_matrix(self.coherent, known).entries)
            self._responses = known, responses
        top, left = known.margins((0, *window.shape))
        return responses[top : top + window.rows, left : left + window.cols].flatten(0, 1)

    def _window_of(self, objects: Tensor) -> Grid:
        return Grid(objects.shape[-2], objects.shape[-1], self.object_grid.pitch)

    @property
    def _at_once(self) -> int:
        return max(_SAMPLES_AT_ONCE // self.plane.grid.pixels, 2)


def goes_backwards(system: DesignSystem, window: Grid) -> bool:
    """Tell whether a system's matrix is found sooner from the detectors' samples than from the window's pixels."""
    return not system.geometry.output and len(system.detectors.pixels) < window.pixels


def quickest_matrix(system: DesignSystem, window: Grid) -> Matrix:
    """Return a coherent system's matrix for objects within `window`, by the way that takes fewer fields."""
    matrix = system.matrix_from_detectors(window) if goes_backwards(system, window) else None
    return matrix or system.matrix_from_objects(window)


def powers_by_matrix(matrix: Matrix, detectors: DetectorArray, objects: Tensor, length: float) -> Tensor:
    """Return the powers [batch, detectors] that an `IncoherentSystem` gives, from the matrix of its coherent one."""
    entries = matrix.entries.flatten(0, 1)
    objects = centred(objects, matrix.window).flatten(1)
    if not length:
        return _power(objects) @ detectors.powers(entries)
    modes = coherent_modes(matrix.window, length).on(objects.device).flatten(1)
    lit = (modes[:, None] * objects).flatten(0, 1)
    if lit.is_complex():
        light = lit @ entries
    else:  # real objects need half the arithmetic
        light = torch.view_as_complex((lit @ torch.view_as_real(entries).flatten(1)).unflatten(1, (-1, 2)))
    return detectors.powers(light).unflatten(0, (len(modes), -1)).sum(0)


def _power(values: Tensor) -> Tensor:
    return values.real**2 + values.imag**2 if values.is_complex() else values**2
