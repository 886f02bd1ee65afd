"""Plates as binary STL: millimetres, centred on the axis, flat side at z = 0, relief along +z."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from trimesh import Trimesh
from trimesh.exchange.stl import HeaderError, export_stl, load_stl_binary

from d2fab.design.grid import Grid
from d2fab.errors import InputError
from d2fab.fab.printing.mesh import MM, area_vectors, plate_mesh, top_surface

_VOLUME_TOLERANCE = 0.01  # above what the largest bridges add


def write_stl(path: Path, thickness: NDArray, pitch: float) -> None:
    """Write `thickness` [row, col], in metres, as one closed solid with flat pixel tops and vertical walls."""
    try:
        vertices, faces = plate_mesh(thickness, pitch)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    path.write_bytes(export_stl(Trimesh(vertices, faces, process=False)))


def read_stl(path: Path, grid: Grid) -> NDArray[np.float64]:
    """Thickness [row, col] in metres at each pixel centre, however the file's faces are split or ordered."""
    triangles = _load_triangles(path)
    _check_extent(path, triangles, grid)
    thickness = top_surface(triangles, grid)
    # Sampling the top says nothing of cavities, missing faces or finer pixels; the enclosed volume does.
    volume = area_vectors(triangles)[:, 2] @ triangles[:, :, 2].mean(axis=1) * MM**3
    if thickness.min() <= 0 or abs(volume / (thickness.sum() * grid.pitch**2) - 1) > _VOLUME_TOLERANCE:
        raise _unusable(path, f"is not a solid plate of {grid.rows} × {grid.cols} flat pixels")
    return thickness


def _load_triangles(path: Path) -> NDArray[np.float64]:
    try:
        with path.open("rb") as file:
            mesh = load_stl_binary(file)
    except OSError as error:
        raise _unusable(path, f"cannot be read ({error.strerror})") from error
    except HeaderError as error:
        raise _unusable(path, "is cut short or is not a binary STL") from error
    if "faces" not in mesh:
        raise _unusable(path, "has no triangles")
    if not np.isfinite(mesh["vertices"]).all():
        raise _unusable(path, "has coordinates that are not finite")
    return mesh["vertices"][mesh["faces"]].astype(np.float64)


def _check_extent(path: Path, triangles: NDArray, grid: Grid) -> None:
    x, y, z = triangles.reshape(-1, 3).T * MM
    outline = np.array([-x.min(), x.max(), -y.min(), y.max()])
    if np.abs(outline - np.repeat([grid.width, grid.height], 2) / 2).max() > grid.pitch / 100:
        raise _unusable(
            path,
            f"spans x = {x.min() / MM:g} to {x.max() / MM:g} mm and y = {y.min() / MM:g} to {y.max() / MM:g} mm, "
            f"but the design's plate is {grid.width / MM:g} × {grid.height / MM:g} mm and centred on the axis",
        )
    if abs(z.min()) > 1e-6 * abs(z.max()):
        raise _unusable(path, f"has its flat side at z = {z.min() / MM:g} mm, not at 0")


def _unusable(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Run `d2fab export` again.")
