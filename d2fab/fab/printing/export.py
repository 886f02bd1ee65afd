"""The `Trade` of [export.stl]."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export import Stl
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.printing.mesh import bridge_size
from d2fab.fab.printing.rules import violations
from d2fab.fab.printing.stl import read_stl, write_stl
from d2fab.fab.trade import Job, layer_names

__all__ = ["advice", "check_inputs", "check_writable", "files", "read", "violations", "write"]


def check_writable(design: Design, geometry: Geometry) -> None:
    try:
        bridge_size(geometry.grid)
    except InputError as error:
        raise KeyProblem("layers.pitch", str(error)) from None


def check_inputs(design: Design, geometry: Geometry) -> None:
    """No file is read."""


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    yield from ()


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    mirrored = " Mirrored left to right." * _settings(design).mirror
    purpose = "For a 3D printer: one solid a plate, in millimetres, with the flat side at z = 0."
    return dict.fromkeys(layer_names("stl", ".stl", geometry), purpose + mirrored)


def write(folder: Path, job: Job) -> dict[str, Any]:
    geometry, levels = job.geometry, _settings(job.design).oriented(job.levels)
    for name, pattern in zip(layer_names("stl", ".stl", geometry), levels, strict=True):
        write_stl(folder / name, geometry.plate.thickness(pattern), geometry.grid.pitch)
    return {}


def read(folder: Path, design: Design, geometry: Geometry) -> NDArray[np.float64]:
    plates = [read_stl(folder / name, geometry.grid) for name in layer_names("stl", ".stl", geometry)]
    return _settings(design).oriented(np.stack(plates))


def _settings(design: Design) -> Stl:
    return design.export.stl or Stl()
