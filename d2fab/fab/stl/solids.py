"""Closed triangle meshes, and the files that [export.stl] asks for of each."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.stl import Stl
from d2fab.fab.stl.facets import read_facets, unusable, write_facets
from d2fab.fab.stl.threemf import read_3mf, write_3mf

# Vertices [vertex, (x, y, z)] in metres, and faces [triangle, corner], anticlockwise seen from outside.
Mesh = tuple[NDArray[np.float64], NDArray[np.integer]]


def solid_names(stem: str, settings: Stl) -> list[str]:
    """Return the files of one solid, such as "stl/holder". The first is its STL in millimetres."""
    names = [f"{stem}.stl"]
    if settings.unit == "um":
        names.append(f"{stem}_um.stl")
    if settings.with_3mf:
        names.append(f"{stem}.3mf")
    return names


def write_solid(stem: Path, vertices: NDArray, faces: NDArray, settings: Stl) -> None:
    """Write a mesh, given in metres, to each of `solid_names`."""
    original, *copies = solid_names(stem.name, settings)
    write_facets(stem.with_name(original), [(vertices, faces)], "mm")
    unit = "um" if settings.unit == "um" else "mm"
    for name in copies:
        if name.endswith(".3mf"):
            write_3mf(stem.with_name(name), vertices, faces, unit)
        else:
            write_facets(stem.with_name(name), [(vertices, faces)], unit)


def check_copies(stem: Path, settings: Stl) -> None:
    """Raise InputError unless a solid's other files hold the triangles of its STL in millimetres."""
    original, *copies = solid_names(stem.name, settings)
    for name in copies:
        path = stem.with_name(name)
        parts = read_3mf(path) if name.endswith(".3mf") else read_facets(path, "um")
        for expected in read_facets(stem.with_name(original), "mm"):
            found = next(parts, expected[:0])
            # Each file rounds to single precision in its own unit.
            if found.shape != expected.shape or not np.allclose(found, expected, rtol=3e-7, atol=0):
                raise unusable(path, f"is not the solid of {original}")
        if next(parts, None) is not None:
            raise unusable(path, f"is not the solid of {original}")
