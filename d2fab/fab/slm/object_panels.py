"""The panels that show objects: a DMD's mirrors for amplitude objects, and a phase modulator for phase objects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import ValidationError

from d2fab.design.device import Device
from d2fab.design.grid import Grid
from d2fab.design.messages import explain
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import Context
from d2fab.errors import InputError
from d2fab.fab.slm.bitmap import WHITE, load, read_copies, write_copies
from d2fab.fab.slm.response import Response

_OF_ANY_PANEL = ("pixels", "pitch")
_OF_MODULATORS = ("name", "sign", "stroke", "bits")
_FEWEST_ACROSS = 4  # of the panel's pixels, along an object's shorter side
_BYTES_PER_PIXEL = {8: 1.5, 10: 9}  # of all copies of a frame, by the bits


class ObjectPanel(ABC):
    """A panel whose centre is on the axis, with the object upright in its middle.

    Attributes:
        grid: All its pixels.
        covered: Those whose centres lie on the object.
    """

    def __init__(self, grid: Grid, covered: Grid) -> None:
        self.grid = grid
        self.covered = covered

    @property
    @abstractmethod
    def frame_bytes(self) -> float:
        """About how much room the files of one frame take, at most."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A sentence or two on what a frame holds, and how to show it."""

    @abstractmethod
    def write(self, stem: Path, transmission: NDArray[Any]) -> None:
        """Write the frame that comes nearest to an object's `transmission` [rows, cols] on the `covered` pixels."""

    @abstractmethod
    def read(self, stem: Path) -> NDArray[Any]:
        """Return the transmission that a frame's files give the `covered` pixels."""

    def _in_frame(self, values: NDArray[Any], ground: int) -> NDArray[Any]:
        top, left = self.grid.margins((1, *self.covered.shape))
        return np.pad(values, ((top, top), (left, left)), constant_values=ground)

    def _middle(self, frame: NDArray[Any]) -> NDArray[Any]:
        top, left = self.grid.margins((1, *self.covered.shape))
        return frame[top : top + self.covered.rows, left : left + self.covered.cols]


class Mirrors(ObjectPanel):
    """Mirrors that are on or off. In coherent light, the amplitude behind a patch is the share of them that are on.

    Greys are therefore dithered by Floyd and Steinberg's error diffusion, unless there is a `threshold` to cut them at.
    """

    _SUFFIXES: ClassVar = (".png", ".bmp")

    def __init__(self, grid: Grid, covered: Grid, threshold: float | None) -> None:
        super().__init__(grid, covered)
        self._threshold = threshold

    @property
    def frame_bytes(self) -> float:
        """One bit a pixel, in each copy."""
        return len(self._SUFFIXES) * self.grid.pixels / 8

    @property
    def description(self) -> str:
        """How the greys became binary."""
        if self._threshold is None:
            return "White is on. Greys are dithered, so that the share of the mirrors that are on is the amplitude."
        return f"White is on. A mirror is on where the grey is {self._threshold:g} or more."

    def write(self, stem: Path, transmission: NDArray[Any]) -> None:
        """Write a PNG and a BMP of one bit."""
        if self._threshold is None:
            is_on = np.asarray(Image.fromarray(np.rint(WHITE * transmission).astype(np.uint8)).convert("1"))
        else:
            is_on = transmission >= self._threshold
        frame = Image.fromarray(self._in_frame(is_on, ground=False))
        for suffix in self._SUFFIXES:
            frame.save(stem.with_suffix(suffix))

    def read(self, stem: Path) -> NDArray[Any]:
        """Return 1 for a mirror that is on in both copies, and otherwise 0."""
        copies = [self._middle(load(stem.with_suffix(suffix), self.grid.shape))[..., 0] for suffix in self._SUFFIXES]
        return np.all(copies, axis=0).astype(np.float32)


class PhasePanel(ObjectPanel):
    """A modulator whose delay is linear in the grey. It cannot be dark, so a stop must block all round the object."""

    def __init__(self, grid: Grid, covered: Grid, bits: int, response: Response) -> None:
        super().__init__(grid, covered)
        self._bits = bits
        self._response = response

    @property
    def frame_bytes(self) -> float:
        """That of the bitmaps, and with 10 bits of the table too."""
        return _BYTES_PER_PIXEL[self._bits] * self.grid.pixels

    @property
    def description(self) -> str:
        """Which way the greys run, and the size of the stop."""
        return (
            f"A lighter grey delays the light {'more' if self._response.direction > 0 else 'less'}. Block the light "
            f"outside the middle {short_length(self.covered.width)} by {short_length(self.covered.height)}."
        )

    def write(self, stem: Path, transmission: NDArray[Any]) -> None:
        """Write the copies that a layer's bitmap has. All round the object is the grey of no delay."""
        greys = self._response.greys(np.angle(transmission).astype(np.float64))
        write_copies(stem, self._in_frame(greys, ground=int(self._response.used[0])), self._bits)

    def read(self, stem: Path) -> NDArray[Any]:
        """Return exp(jφ)."""
        greys = self._middle(read_copies(stem, self.grid.shape, self._bits))
        return np.exp(1j * self._response.phase(greys)).astype(np.complex64)


def panel_for(
    design: Design, picture_shape: tuple[int, int], table: Mapping[str, object], threshold: float | None
) -> ObjectPanel:
    """Return the panel that shows a design's objects.

    Args:
        design: Its [input] gives the objects' size, and whether they are of amplitude or of phase.
        picture_shape: The height and width of their pictures.
        table: The panel's keys, as [device] has them.
        threshold: The grey from 0 to 1 at which a DMD's frames are cut, or None to dither them.

    Raises:
        InputError: If the panel cannot show these objects.
    """
    is_phase = design.input.encoding == "phase"
    device = _read_device(design, table, is_phase)
    grid = Grid(*device.pixels, device.pitch)
    covered = _covered(grid, design.input.size, picture_shape)
    if not is_phase:
        if threshold is not None and not 0 < threshold < 1:
            raise InputError(f"threshold: give a grey between 0 and 1, such as 0.5, and not {threshold:g}")
        return Mirrors(grid, covered, design.input.threshold or threshold)
    if threshold is not None:
        raise InputError("threshold: phase objects keep their greys; leave it out")
    if device.sign is None:
        raise InputError("sign: give 1 if a lighter grey delays the light more, or -1 if less; or name a preset")
    if design.input.max_phase > math.tau * device.stroke * (1 + 1e-9):
        needed = design.input.max_phase / math.tau
        raise InputError(f"stroke: input.max_phase needs {needed:.3g} waves; use a panel that has as many")
    response = Response.linear(device.bits, 2**device.bits / device.stroke, device.sign)
    return PhasePanel(grid, covered, device.bits, response)


def _read_device(design: Design, table: Mapping[str, object], is_phase: bool) -> Device:
    for key in table:
        if key not in (*_OF_ANY_PANEL, *_OF_MODULATORS):
            raise InputError(f"panel: there is no key {key!r}; use {', '.join((*_OF_ANY_PANEL, *_OF_MODULATORS))}")
        if key in _OF_MODULATORS and not is_phase:
            raise InputError(
                f"panel: {key} = {table[key]!r} is for a phase modulator, but this design has amplitude objects; "
                "give only the pixels and the pitch of a DMD"
            )
    if "name" not in table and not all(key in table for key in _OF_ANY_PANEL):
        preset = ", or name a preset with --panel" if is_phase else ""
        raise InputError(f'panel: give its pixels and pitch, as in --pixels 1080x1920 --pitch "7.56 um"{preset}')
    try:
        return Device.model_validate(dict(table), context=Context(design.light.wavelength, Path()))
    except ValidationError as error:
        problems = (": ".join(("panel", *explain(details, {}))) for details in error.errors())
        raise InputError("\n".join(problems)) from None


def _covered(grid: Grid, size: float, picture_shape: tuple[int, int]) -> Grid:
    """Return the pixels whose centres lie on a picture whose longer side is `size`."""
    height, width = (size * side / max(picture_shape) for side in picture_shape)
    if height > grid.height + grid.pitch or width > grid.width + grid.pitch:
        least = short_length(max(height / grid.rows, width / grid.cols))
        raise InputError(
            f"pitch: an object of {short_length(width)} by {short_length(height)} does not fit on a panel of "
            f"{short_length(grid.width)} by {short_length(grid.height)}; "
            f"magnify the panel onto the object's plane, and give the pitch there, of {least} or more"
        )
    if min(height, width) < _FEWEST_ACROSS * grid.pitch:
        most = short_length(min(height, width) / _FEWEST_ACROSS)
        raise InputError(f"pitch: an object would have hardly any of the panel's pixels; give {most} or less")
    return Grid(grid.within((height - grid.pitch) / 2).rows, grid.within((width - grid.pitch) / 2).cols, grid.pitch)
