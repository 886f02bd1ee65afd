"""Terrains: solids that stand on z = 0 and have one height over each cell of a rectangular floor plan."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.errors import InputError
from d2fab.fab.stl.facets import UNITS

if TYPE_CHECKING:
    from shapely import Geometry as Shape

# Mesh readers merge vertices that are 1e-8 file units apart, and drop triangles that are thinner than that.
_SMALLEST_STEP = 2.0**-25 * UNITS["mm"]  # a power of two, so that its multiples are exact in float32
_SMALLEST_BRIDGE = 4e-9  # its wall's triangles can be 256 times thinner than it
_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Terrain:
    """A solid whose cell [i, j] spans y[i] to y[i + 1] and x[j] to x[j + 1], and is z[rank[i, j]] high.

    x, y and z rise, and are in metres. A cell of rank 0 is empty. North is +y, and east is +x.
    """

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    z: NDArray[np.float64]
    rank: NDArray[np.integer]

    def split(self, x: NDArray, y: NDArray) -> Self:
        """Return the same solid with more cell edges, which may lie outside it."""
        x = np.union1d(self.x, x)
        y = np.union1d(self.y, y)
        rows = np.searchsorted(self.y, y[:-1], "right")
        cols = np.searchsorted(self.x, x[:-1], "right")
        return replace(self, x=x, y=y, rank=np.pad(self.rank, 1)[rows][:, cols])

    def with_heights(self, areas: "list[tuple[Shape, float]]") -> Self:
        """Cut or fill each area, whose edges run along x and y, to its height. Later areas override earlier ones."""
        import shapely

        corners = shapely.get_coordinates([area for area, _ in areas])
        fine = self.split(_distinct(self.x, corners[:, 0]), _distinct(self.y, corners[:, 1]))
        z = np.sort(_distinct(self.z, np.array([height for _, height in areas])))
        rank = np.searchsorted(z, self.z).astype(np.min_scalar_type(len(z)))[fine.rank]
        for area, height in areas:
            # The area's own few cells are tested, not the terrain's millions.
            x, y = (np.unique(values) for values in shapely.get_coordinates(area).T)
            rows = np.abs(fine.y - y[:, None]).argmin(axis=1)
            cols = np.abs(fine.x - x[:, None]).argmin(axis=1)
            inside = shapely.contains_xy(area, (x[1:] + x[:-1]) / 2, (y[1:, None] + y[:-1, None]) / 2)
            for i, j in np.argwhere(inside):
                rank[rows[i] : rows[i + 1], cols[j] : cols[j + 1]] = np.abs(z - height).argmin()
        return replace(fine, z=z, rank=rank)

    def bridged(self, size: float) -> Self:
        """Return the solid without saddles: corners where two diagonal cells both stand above the other two.

        Four walls would share one edge there, which no manifold has. A bridge, a square column of side `size` in the
        corner of the northern low cell, joins the two high cells.
        """
        sw = self.rank[:-1, :-1]
        se = self.rank[:-1, 1:]
        nw = self.rank[1:, :-1]
        ne = self.rank[1:, 1:]
        west_is_low = np.minimum(ne, sw) > np.maximum(nw, se)
        east_is_low = np.minimum(nw, se) > np.maximum(ne, sw)
        saddles = np.nonzero(west_is_low | east_is_low)
        y = self.y[saddles[0] + 1]
        x = self.x[saddles[1] + 1]
        in_west = west_is_low[saddles]
        fine = self.split(x + np.where(in_west, -size, size), y + size)
        lower_high_cell = np.maximum(np.minimum(ne, sw), np.minimum(nw, se))[saddles]
        fine.rank[np.searchsorted(fine.y, y), np.searchsorted(fine.x, x) - in_west] = lower_high_cell
        return fine


def bare_ground() -> Terrain:
    """Return the terrain with no cells, on which `with_heights` can build."""
    return Terrain(np.zeros(1), np.zeros(1), np.zeros(1), np.zeros((0, 0), np.uint8))


def plate_terrain(thickness: NDArray, pitch: float) -> Terrain:
    """Return a plate of this thickness, [row, col] in metres, centred on the axis and with its bridges."""
    rows, cols = thickness.shape
    grid = Grid(rows, cols, pitch)
    x, y = grid.edges()
    # A picture's rows run downwards, and a terrain's upwards.
    storable = _storable_heights(thickness[::-1])
    heights = np.unique(storable)
    # A plate has few heights, so looking each pixel up is quicker than having `np.unique` trace them through its sort.
    rank = np.searchsorted(heights, storable, "right").astype(np.min_scalar_type(len(heights)))
    return Terrain(x, y[::-1], np.append(0, heights), rank).bridged(bridge_size(grid))


def bridge_size(grid: Grid) -> float:
    """Return a bridge's side in metres: a thousandth of the pitch, or more where a file would lose that."""
    size = max(grid.pitch / 1000, smallest_length(max(grid.width, grid.height) / 2))
    if size > grid.pitch / 16:
        raise InputError(
            f"An STL in millimetres cannot resolve {grid.rows} × {grid.cols} pixels of {grid.pitch:.3g} m. "
            "Use a larger pitch or fewer pixels, or export GDS."
        )
    return size


def smallest_length(reach: float) -> float:
    """Return the smallest length that a file keeps well, up to `reach` from its origin. Both are in metres."""
    return max(_SMALLEST_BRIDGE, 8 * _EPSILON * reach)


def _distinct(edges: NDArray, more: NDArray) -> NDArray:
    """Return `edges`, and those of `more` that single precision can tell from the rest."""
    for edge in np.unique(more):
        if np.abs(edges - edge).min() > 2 * _EPSILON * abs(edge) + _SMALLEST_STEP:
            edges = np.append(edges, edge)
    return edges


def _storable_heights(thickness: NDArray) -> NDArray[np.float64]:
    """Return heights of which any two are either equal or far enough apart for a file and its reader to keep."""
    heights = thickness.astype(np.float64)
    if not (np.isfinite(heights) & (heights >= _SMALLEST_STEP)).all():
        raise InputError("A plate needs a finite thickness above 0 at every pixel. Raise its smallest thickness.")
    resolution = float(np.spacing(np.float32(heights.max() / UNITS["mm"])))  # in millimetres
    step = max(_SMALLEST_STEP, 2 * resolution * UNITS["mm"])
    if (np.diff(np.unique(heights)) < step).any():
        return np.round(heights / step) * step
    return heights
