"""The heights of any mesh over the pixel centres, by scan conversion of its triangles."""

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.fab.stl.facets import area_vectors, select

_MARGIN = 1e-6  # of the pitch: a centre on the edge between two triangles must not fall through
_MOST_ROWS = 1 << 19  # crossed by the triangles that are worked on at once


def raise_to_tops(surface: NDArray[np.float64], tops: NDArray[np.float64], grid: Grid) -> None:
    """Raise a surface, in place, to each triangle that lies over it.

    Args:
        surface: Heights in metres at the pixels' centres, [row, col].
        tops: Triangles that face upwards, [triangle, corner, (x, y, z)].
        grid: The pixels.
    """
    x, y = grid.centres()
    margin = _MARGIN * grid.pitch
    first_row = np.searchsorted(-y, -tops[:, :, 1].max(axis=1) - margin)
    stop_row = np.searchsorted(-y, -tops[:, :, 1].min(axis=1) + margin)
    if (stop_row - first_row).sum() > _MOST_ROWS and len(tops) > 1:
        for half in np.array_split(tops, 2):
            raise_to_tops(surface, half, grid)
        return
    # A strip is one triangle's part of one row. Merged faces have long thin triangles, whose bounding boxes would
    # hold far too many centres.
    triangle, row = _ranges(first_row, stop_row)

    # Seen from above the corners run anticlockwise, so falling edges bound a strip on the left and rising ones on the
    # right.
    corners = select(tops, triangle)
    edges = np.roll(corners, -1, axis=1) - corners
    rise = edges[:, :, 1]
    crossing = corners[:, :, 0] + edges[:, :, 0] * (y[row, None] - corners[:, :, 1]) / np.where(rise == 0, 1, rise)
    left = np.searchsorted(x, np.where(rise < 0, crossing, -np.inf).max(axis=1) - margin)
    right = np.searchsorted(x, np.where(rise > 0, crossing, np.inf).min(axis=1) + margin)
    strip, col = _ranges(left, np.maximum(left, right))

    # Measuring from the first corner keeps a flat face's height exact, so equal pixels read back equal.
    origin = corners[:, 0]
    normal = select(area_vectors(tops), triangle)
    slope = -normal[:, :2] / normal[:, 2:]
    on_row = origin[:, 2] + slope[:, 1] * (y[row] - origin[:, 1])
    heights = on_row[strip] + slope[strip, 0] * (x[col] - origin[strip, 0])
    np.maximum.at(surface, (row[strip], col), heights)


def _ranges(start: NDArray, stop: NDArray) -> tuple[NDArray, NDArray]:
    """Return i and the value, for every value in every range(start[i], stop[i])."""
    counts = stop - start
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(counts))[owner]
