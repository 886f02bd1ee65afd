"""Binary STL, a part at a time: a large plate's file is gigabytes long.

Arrays of triangles are in Fortran order. NumPy's inner loops then run over thousands of triangles and not over three
coordinates, which is several times quicker.
"""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError

UNITS = {"mm": 1e-3, "um": 1e-6}  # in metres
PART = 1 << 15  # triangles that are worked on at once

_BATCH = 1 << 13  # triangles that are encoded at once: few enough for the cache
_PIECE = PART  # triangles that are decoded at once
_HEADER = 80  # bytes, after which four more count the triangles
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def stored(lengths: NDArray, unit: str) -> NDArray[np.float32]:
    """Convert metres to what a file holds: single precision, in its own unit."""
    return np.divide(lengths, UNITS[unit], out=np.empty(lengths.shape, np.float32))


def select(rows: NDArray, which: NDArray) -> NDArray:
    """Return `rows[which]` in Fortran order, which indexing would lose."""
    return rows.T.take(which, axis=-1).T


def area_vectors(triangles: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the outward normal times the area of each of `triangles` [triangle, corner, (x, y, z)]."""
    a, b, c = triangles.transpose(1, 2, 0)
    ux, uy, uz = b - a
    vx, vy, vz = c - a
    # Unlike `np.cross`, this keeps the Fortran order.
    cross = np.stack([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx])
    return cross.T / 2


def write_facets(path: Path, meshes: Iterable[tuple[NDArray, NDArray]], unit: str) -> None:
    """Write the triangles of meshes, each its vertices in metres and its faces, as one STL in one of the `UNITS`."""
    count = 0
    with path.open("wb") as file:
        file.write(f"d2fab, in {unit}".encode().ljust(_HEADER + 4, b"\0"))
        for vertices, faces in meshes:
            coordinates = stored(vertices.T, unit)
            for first in range(0, len(faces), _BATCH):
                file.write(_facets(coordinates, faces[first : first + _BATCH]).data)
            count += len(faces)
        # The count is known only now. Until it is there, no reader takes an unfinished file for a whole one.
        file.seek(_HEADER)
        file.write(count.to_bytes(4, "little"))


def _facets(coordinates: NDArray[np.float32], faces: NDArray) -> NDArray:
    """Return a file's records for `faces`, whose vertices have the `coordinates` [(x, y, z), vertex]."""
    corners = coordinates.take(faces.T, axis=1).T
    areas = area_vectors(corners.astype(np.float64))
    sizes = np.linalg.norm(areas, axis=1, keepdims=True)
    facets = np.zeros(len(faces), _FACET)
    facets["corners"] = corners
    facets["normal"] = areas / np.where(sizes > 0, sizes, 1)
    return facets


def read_facets(path: Path, unit: str) -> Iterator[NDArray[np.float64]]:
    """Give the triangles [triangle, corner, (x, y, z)] in metres, `PART` at a time.

    trimesh decodes them, so that a mistake in the writer above cannot be undone by the same mistake here.
    """
    # Importing trimesh takes half a second, which `validate` must not pay.
    from trimesh.exchange.stl import load_stl_binary

    for piece in _pieces(path):
        corners = load_stl_binary(piece)["vertices"].reshape(-1, 3, 3)
        if not np.isfinite(corners).all():
            raise unusable(path, "has coordinates that are not finite")
        for first in range(0, len(corners), PART):
            yield corners[first : first + PART].astype(np.float64, order="F") * UNITS[unit]


def _pieces(path: Path) -> Iterator[io.BytesIO]:
    """Give the file whole or, if it is long, as several STL files. trimesh needs twice the memory of its input."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER)
            count = int.from_bytes(file.read(4), "little")
            if path.stat().st_size != _HEADER + 4 + count * _FACET.itemsize:
                raise unusable(path, "is cut short or is not a binary STL")
            if not count:
                raise unusable(path, "has no triangles")
            for first in range(0, count, _PIECE):
                size = min(_PIECE, count - first)
                yield io.BytesIO(header + size.to_bytes(4, "little") + file.read(size * _FACET.itemsize))
    except OSError as error:
        raise unusable(path, f"cannot be read ({error.strerror})") from error


def unusable(path: Path, problem: str) -> InputError:
    """Return the error for an exported file that cannot be used. `problem` follows its name in the sentence."""
    return InputError(f"{path} {problem}. Run `d2fab export` again.")
