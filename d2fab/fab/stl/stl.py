"""Plates as binary STL: millimetres, centred on the axis, flat side at z = 0, relief along +z."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.stl import Stl
from d2fab.design.grid import Grid
from d2fab.errors import InputError
from d2fab.fab.stl.facets import UNITS, area_vectors, read_facets, select, unusable, write_facets
from d2fab.fab.stl.mesh import terrain_mesh, terrain_patches
from d2fab.fab.stl.rim import Rim
from d2fab.fab.stl.solids import solid_names, write_solid
from d2fab.fab.stl.surface import raise_to_tops
from d2fab.fab.stl.terrain import plate_terrain

_MM = UNITS["mm"]
_VOLUME_TOLERANCE = 0.01  # above what the largest bridges add


def write_stl(
    path: Path, thickness: NDArray, pitch: float, rim: Rim | None = None, settings: Stl | None = None
) -> None:
    """Write a plate as one closed solid, with flat pixel tops and vertical walls.

    Args:
        path: The STL in millimetres.
        thickness: In metres, [row, col].
        pitch: The side of a pixel, in metres.
        rim: What surrounds the pixels, if anything does.
        settings: Any copies that they ask for are written beside `path`.
    """
    try:
        terrain = plate_terrain(thickness, pitch)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if rim:
        terrain = terrain.with_heights(rim.areas)
    stem = path.with_suffix("")
    settings = settings or Stl()
    original, *copies = solid_names(stem.name, settings)
    if copies:
        write_solid(stem, *terrain_mesh(terrain), settings)
    else:
        # A single STL can be written as it is made, without ever holding the whole mesh.
        write_facets(stem.with_name(original), terrain_patches(terrain), "mm")


def read_stl(path: Path, grid: Grid, rim: Rim | None = None) -> NDArray[np.float64]:
    """Return the thickness in metres at each pixel's centre, [row, col], however the faces are split or ordered."""
    thickness = np.zeros(grid.shape)
    volume = 0.0
    bounds = []
    for triangles in read_facets(path, "mm"):
        shadows = area_vectors(triangles)[:, 2]  # the areas seen from above, negative for faces that look down
        raise_to_tops(thickness, select(triangles, np.flatnonzero(shadows > 0)), grid)
        # By the divergence theorem, the volume is the sum of each shadow times its triangle's mean height.
        volume += float(shadows @ triangles[:, :, 2].sum(axis=1)) / 3
        bounds += [(axis.min(), axis.max()) for axis in triangles.T]
    ranges = np.reshape(bounds, (-1, 3, 2))
    size = (rim.side, rim.side) if rim else (grid.width, grid.height)
    _check_extent(path, ranges.min(axis=(0, 2)), ranges.max(axis=(0, 2)), size, grid.pitch)

    # Sampling the top says nothing of cavities, missing faces or finer pixels; the enclosed volume does.
    pixel_volume = thickness.sum() * grid.pitch**2
    rim_volume = rim.volume if rim else 0.0
    tolerance = _VOLUME_TOLERANCE * pixel_volume + 1e-6 * rim_volume
    if thickness.min() <= 0 or abs(volume - rim_volume - pixel_volume) > tolerance:
        raise unusable(path, f"is not a solid plate of {grid.rows} × {grid.cols} flat pixels")
    return thickness


def _check_extent(path: Path, low: NDArray, high: NDArray, size: tuple[float, float], pitch: float) -> None:
    """Refuse a solid, with the corners `low` and `high`, that is not of this size, centred and standing on z = 0."""
    if np.abs(np.array([-low[:2], high[:2]]) - np.divide(size, 2)).max() > pitch / 100:
        raise unusable(
            path,
            f"spans x = {low[0] / _MM:g} to {high[0] / _MM:g} mm and y = {low[1] / _MM:g} to {high[1] / _MM:g} mm, "
            f"but the design's plate is {size[0] / _MM:g} × {size[1] / _MM:g} mm and centred on the axis",
        )
    if abs(low[2]) > 1e-6 * abs(high[2]):
        raise unusable(path, f"has its flat side at z = {low[2] / _MM:g} mm, not at 0")
