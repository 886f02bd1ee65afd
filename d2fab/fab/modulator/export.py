"""The `Trade` of [export.slm]."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.modulator.bitmap import SUFFIXES, write_copies
from d2fab.fab.modulator.calibration import bits_of, calibrate, read_flatness, read_response
from d2fab.fab.modulator.fit import check_writable
from d2fab.fab.modulator.fold import fold_of
from d2fab.fab.modulator.frames import compose, frame_names, read_delays, read_frames, settings_of, wrapped
from d2fab.fab.modulator.rules import violations
from d2fab.fab.trade import Job

__all__ = ["advice", "check_inputs", "check_writable", "files", "read", "violations", "write"]


def check_inputs(design: Design, geometry: Geometry) -> None:
    settings, device = settings_of(design), geometry.device
    with _blaming("export.slm.lut"):
        for panel in range(len(settings.lut or ())):
            read_response(settings, device, panel)
    with _blaming("export.slm.flatness"):
        for path in settings.flatness or ():
            assert device, "check_writable has refused this"
            read_flatness(Path(path), device)


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    yield from ()


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    mirrored = " Mirrored left to right." * settings_of(design).mirror
    purposes = {
        ".png": "For a modulator: 256 greys to one wave of delay. Apply your panel's own lookup table.",
        ".bmp": "The same bitmaps, for drivers that need BMP.",
        ".csv": "The same, as Santec's CSV.",
    }
    names = frame_names(settings_of(design), geometry)
    return {
        name + suffix: purposes[suffix] + mirrored for suffix in SUFFIXES[bits_of(geometry.device)] for name in names
    }


def write(folder: Path, job: Job) -> dict[str, Any]:
    geometry, settings, device = job.geometry, settings_of(job.design), job.geometry.device
    phases = geometry.plate.exponent.imag * geometry.plate.thickness(job.levels)
    frames = compose(fold_of(settings, geometry), phases, geometry.binning) if device else list(phases)
    calibrations = calibrate(settings, device, len(frames))
    for name, frame, calibration in zip(frame_names(settings, geometry), frames, calibrations, strict=True):
        write_copies(folder / name, calibration.greys(frame), bits_of(device))
    return {}


def read(folder: Path, design: Design, geometry: Geometry) -> NDArray[np.float64]:
    if geometry.device:
        phases = read_frames(folder, design, geometry).layers(geometry.binning)
    else:
        phases = np.stack([delay for delay, _ in read_delays(folder, design, geometry)])
    return wrapped(phases) / geometry.plate.exponent.imag


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise KeyProblem(key, str(error)) from None
