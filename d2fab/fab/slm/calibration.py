"""What is known of each modulator: its response to the greys, and the correction for its flatness."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from d2fab.design.device import Device
from d2fab.design.export.slm import Slm
from d2fab.errors import InputError
from d2fab.fab.slm.bitmap import Greys, load, read_copies, unpack
from d2fab.fab.slm.lookup import read_lookup
from d2fab.fab.slm.response import Phase, Response

_FLATNESS_ADVICE = "Give the maker's correction for this panel, as a grey PNG or BMP, or as Santec's CSV"


@dataclass(frozen=True)
class GreyScale:
    """What a modulator's greys do, before any measurement. The defaults are for a modulator that is not named.

    Attributes:
        bits: There are 2^bits greys.
        stroke: The delay across all of them, in waves.
        sign: 1 if a lighter grey delays the light more, -1 if less, and None if that is not known.
    """

    bits: int = 8
    stroke: float = 1
    sign: int | None = None

    @classmethod
    def of(cls, device: Device) -> Self:
        """Return the greys of a [device]."""
        return cls(device.bits, device.stroke, device.sign)


@dataclass(frozen=True)
class Calibration:
    """The way between one modulator's phases, as it shows them, and its greys, as the files hold them.

    Attributes:
        settings: They say how the files are flipped.
        response: The delay of each grey.
        correction: The phase that makes the panel flat, [row, col] as the panel shows it.
    """

    settings: Slm
    response: Response
    correction: Phase | None = None

    def corrected(self, phase: Phase) -> Phase:
        """Add any flatness correction to a phase."""
        return phase if self.correction is None else phase + self.correction

    def greys(self, phase: Phase) -> Greys:
        """Return the greys that come nearest to giving the light this phase."""
        return self.settings.oriented(self.response.greys(self.corrected(phase)))

    def delay(self, greys: Greys) -> Phase:
        """Return the phase of the liquid crystal alone, or NaN where the lookup table lacks a grey."""
        return self.response.phase(self.settings.oriented(greys))

    def read_delay(self, stem: Path, shape: tuple[int, int], bits: int) -> Phase:
        """Return the `delay` of the picture whose copies lie at `stem`."""
        delay = self.delay(read_copies(stem, shape, bits))
        require_known_greys(stem, delay)
        return delay


def require_known_greys(stem: Path, delay: Phase) -> None:
    """Refuse the picture at `stem` if its `delay` shows that it has greys which the lookup table lacks."""
    if np.isnan(delay).any():
        raise InputError(f"{stem}.png has greys that the lookup table lacks; run `d2fab export` again")


def panels_differ(settings: Slm) -> bool:
    """Say whether each modulator has a calibration file of its own."""
    return any(len(paths or ()) > 1 for paths in (settings.lut, settings.flatness))


def calibrate(settings: Slm, scale: GreyScale, count: int) -> list[Calibration]:
    """Return the calibrations of `count` modulators that are taken to be flat. This reads any lookup tables."""
    if panels_differ(settings):
        return [Calibration(settings, read_response(settings, scale, panel)) for panel in range(count)]
    return [Calibration(settings, read_response(settings, scale, 0))] * count


def calibrate_panels(settings: Slm, device: Device, count: int) -> list[Calibration]:
    """Return the calibrations of `count` panels, with any flatness corrections. This reads the user's files."""
    distinct = count if panels_differ(settings) else 1
    calibrations = calibrate(settings, GreyScale.of(device), distinct)
    if settings.flatness:
        for panel, flat in enumerate(calibrations):
            # The maker's file holds greys to add, so its sign is that of the response.
            correction = flat.response.direction * read_flatness(_file_of(panel, settings.flatness), device)
            calibrations[panel] = replace(flat, correction=settings.oriented(correction))
    return calibrations * (count // distinct)


def read_response(settings: Slm, scale: GreyScale, panel: int) -> Response:
    """Return one modulator's response: that of its lookup table, or else a linear one, for which no file is read."""
    if not settings.lut:
        greys_per_wave = settings.grey_2pi or 2**scale.bits / scale.stroke
        return Response.linear(scale.bits, greys_per_wave, _sign(settings, scale, rising=True))
    waves = read_lookup(_file_of(panel, settings.lut), scale.bits, scale.stroke)
    known = waves[np.isfinite(waves)]
    return Response.of(_sign(settings, scale, rising=known[-1] > known[0]) * waves)


def opposite_sign(settings: Slm, scale: GreyScale) -> int:
    """Return the value of export.slm.sign that would reverse the first modulator's greys."""
    response = read_response(settings, scale, 0)
    as_written = read_response(settings.model_copy(update={"sign": 1}), scale, 0)
    return -response.direction * as_written.direction


def read_flatness(path: Path, device: Device) -> Phase:
    """Read a flatness correction in radians, [row, col] as its file shows it.

    One wave is 256 in an 8-bit picture, and otherwise the device's number of greys.
    """
    try:
        values = load(path, device.pixels)
    except InputError as error:
        raise InputError(f"{error}. {_FLATNESS_ADVICE}") from None
    if values.ndim == 3:
        values = _greys_of_colours(path, values, device.bits)
    wave = 256 if values.dtype == np.uint8 else 2**device.bits
    if values.max() >= wave and path.suffix.lower() != ".csv":
        raise InputError(f"{path} has greys up to {values.max()}. Scale it so that {wave} is one wave, and wrap it")
    return values * (math.tau / wave)


def _greys_of_colours(path: Path, colours: NDArray[np.integer], bits: int) -> NDArray[np.integer]:
    """Return the greys of an RGB picture whose channels are equal, or hold 10 bits between them."""
    if (colours == colours[..., :1]).all():
        return colours[..., 0]
    greys = unpack(colours) if bits == 10 else None
    if greys is None:
        raise InputError(f"{path} is in colour. {_FLATNESS_ADVICE}")
    return greys


def _sign(settings: Slm, scale: GreyScale, rising: bool) -> int:
    """Return the factor that turns a curve of phase against grey into delay. `rising` says which way the curve runs.

    Most ways to measure a panel give the size of its phase but not the sign. So where the panel's sign is known,
    the curve gives only the shape: a table must not reverse frames that were right without it.
    """
    if settings.sign:
        return settings.sign
    if scale.sign:
        return scale.sign if rising else -scale.sign
    return 1


def _file_of(panel: int, paths: tuple[str, ...]) -> Path:
    """Return a panel's own file, or the one that all share."""
    return Path(paths[panel % len(paths)])
