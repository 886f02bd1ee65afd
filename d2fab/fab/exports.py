"""A stack of plates to each format's files, and those files back to thicknesses."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Format
from d2fab.errors import InputError
from d2fab.fab.gds import read_gds, write_gds
from d2fab.fab.slm import read_bitmap, write_bitmap
from d2fab.fab.stl import read_stl, write_stl

_SUFFIXES = {"stl": ("stl",), "gds": ("gds",), "slm": ("png", "bmp")}


def layer_files(name: str, layer: int) -> list[str]:
    """Paths inside a build folder. Layers count from 0 here and from 1 in file names."""
    return [f"{name}/layer_{layer + 1}.{suffix}" for suffix in _SUFFIXES[name]]


def write_format(folder: Path, name: str, settings: Format, geometry: Geometry, levels: NDArray[np.uint8]) -> None:
    plate, pitch = geometry.plate, geometry.grid.pitch
    (folder / name).mkdir(exist_ok=True)
    for layer, pattern in enumerate(_oriented(levels, settings)):
        for path in (folder / file for file in layer_files(name, layer)):
            if name == "stl":
                write_stl(path, plate.thickness(pattern), pitch)
            elif name == "gds":
                write_gds(path, pattern, plate.bits, pitch)
            else:
                write_bitmap(path, plate.exponent.imag * plate.thickness(pattern))


def read_format(folder: Path, name: str, settings: Format, geometry: Geometry) -> NDArray[np.float64]:
    """The thickness [layers, rows, cols] that the files make; for bitmaps, the least that has their phase."""
    plate, grid = geometry.plate, geometry.grid

    def read(path: Path) -> NDArray[np.float64]:
        if name == "stl":
            return read_stl(path, grid)
        if name == "gds":
            return plate.thickness(read_gds(path, grid, plate.bits))
        return read_bitmap(path, grid) / plate.exponent.imag

    plates = []
    for layer in range(geometry.layers):
        paths = [folder / file for file in layer_files(name, layer)]
        first, *copies = map(read, paths)
        if any(not np.array_equal(first, copy) for copy in copies):
            raise InputError(f"{paths[0]} and {paths[1].name} differ; run `d2fab export` again")
        plates.append(first)
    return _oriented(np.stack(plates), settings)


def _oriented(plates: np.ndarray, settings: Format) -> np.ndarray:
    return np.ascontiguousarray(plates[..., ::-1]) if settings.mirror else plates
