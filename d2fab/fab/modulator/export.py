"""The `Trade` of [export.slm]."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export import Slm
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.errors import InputError
from d2fab.fab.modulator.bitmap import read_bitmap, write_bitmap
from d2fab.fab.modulator.rules import violations
from d2fab.fab.trade import Job, layer_names

__all__ = ["advice", "check_inputs", "check_writable", "files", "read", "violations", "write"]


def check_writable(design: Design, geometry: Geometry) -> None:
    """Any grid can be a bitmap."""


def check_inputs(design: Design, geometry: Geometry) -> None:
    """No file is read."""


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    yield from ()


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    mirrored = " Mirrored left to right." * _settings(design).mirror
    purposes = {
        ".png": "For a modulator: 256 greys to one wave of delay. Apply your panel's own lookup table.",
        ".bmp": "The same bitmaps, for drivers that need BMP.",
    }
    return {name: use + mirrored for suffix, use in purposes.items() for name in layer_names("slm", suffix, geometry)}


def write(folder: Path, job: Job) -> dict[str, Any]:
    geometry, levels = job.geometry, _settings(job.design).oriented(job.levels)
    for suffix in (".png", ".bmp"):
        for name, pattern in zip(layer_names("slm", suffix, geometry), levels, strict=True):
            write_bitmap(folder / name, geometry.plate.exponent.imag * geometry.plate.thickness(pattern))
    return {}


def read(folder: Path, design: Design, geometry: Geometry) -> NDArray[np.float64]:
    phases = []
    for png, bmp in zip(layer_names("slm", ".png", geometry), layer_names("slm", ".bmp", geometry), strict=True):
        phases.append(read_bitmap(folder / png, geometry.grid))
        if not np.array_equal(phases[-1], read_bitmap(folder / bmp, geometry.grid)):
            raise InputError(f"{folder / png} and {Path(bmp).name} differ; run `d2fab export` again")
    return _settings(design).oriented(np.stack(phases)) / geometry.plate.exponent.imag


def _settings(design: Design) -> Slm:
    return design.export.slm or Slm()
