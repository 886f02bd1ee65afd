"""The `Trade` of [export.gds]."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export import Gds
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.lithography.gds import database_unit, read_gds, write_gds
from d2fab.fab.lithography.rules import violations
from d2fab.fab.trade import Job, layer_names

__all__ = ["advice", "check_inputs", "check_writable", "files", "read", "violations", "write"]


def check_writable(design: Design, geometry: Geometry) -> None:
    try:
        database_unit(geometry.grid)
    except InputError as error:
        raise KeyProblem("layers.pitch", str(error)) from None


def check_inputs(design: Design, geometry: Geometry) -> None:
    """No file is read."""


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    yield from ()


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    mirrored = " Mirrored left to right." * _settings(design).mirror
    purpose = "For lithography: the etch masks of one plate. Layer k is mask k, and its polygons are etched."
    return dict.fromkeys(layer_names("gds", ".gds", geometry), purpose + mirrored)


def write(folder: Path, job: Job) -> dict[str, Any]:
    geometry, levels = job.geometry, _settings(job.design).oriented(job.levels)
    for name, pattern in zip(layer_names("gds", ".gds", geometry), levels, strict=True):
        write_gds(folder / name, pattern, geometry.plate.bits, geometry.grid.pitch)
    return {}


def read(folder: Path, design: Design, geometry: Geometry) -> NDArray[np.float64]:
    names = layer_names("gds", ".gds", geometry)
    levels = np.stack([read_gds(folder / name, geometry.grid, geometry.plate.bits) for name in names])
    return _settings(design).oriented(geometry.plate.thickness(levels))


def _settings(design: Design) -> Gds:
    return design.export.gds or Gds()
