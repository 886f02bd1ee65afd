"""From a picture to the pixels that its stencil leaves open. Walls are the other pixels, and all beyond them."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid

Mask = NDArray[np.bool_]
Block = tuple[slice, slice]


def bright_pixels(pictures: NDArray[np.uint8], window: Grid, size: float, threshold: float) -> Mask:
    """Return the objects that training with this threshold uses, [picture, row, col] on the window.

    Args:
        pictures: Greys [picture, row, col].
        window: The design's pixels that the object covers.
        size: The length of a picture's longer side, in metres.
        threshold: The share of white from which a pixel is open.
    """
    x, y = window.centres()
    height, width = pictures.shape[1:]
    pixels_per_metre = max(height, width) / size
    resampled = (
        bilinear_weights(-y * pixels_per_metre, height) @ pictures @ bilinear_weights(x * pixels_per_metre, width).T
    )
    return resampled >= np.float32(255 * threshold)


def without_pinches(opening: Mask) -> Mask:
    """Shut one more pixel wherever two walls meet only at a corner, which no solid can."""
    opening = opening.copy()
    # These are views, so shutting a pixel of one shuts it in the opening.
    nw = opening[:-1, :-1]
    ne = opening[:-1, 1:]
    sw = opening[1:, :-1]
    se = opening[1:, 1:]
    while True:
        pinched = (nw == se) & (ne == sw) & (nw != ne)
        if not pinched.any():
            return opening
        nw &= ~pinched
        ne &= ~pinched


def with_bridges(opening: Mask, width: int) -> Mask:
    """Join every piece of wall to the rim by a path `width` pixels wide, with the least length of straight bridges.

    Such a path is one along which a square of that width can slide within the walls.
    """
    from scipy.ndimage import label

    wall = np.ones(np.add(opening.shape, 2 * width), dtype=bool)
    within_rim = wall[width:-width, width:-width]
    within_rim &= ~opening
    _widen_specks(wall, width)
    for rows, cols in _shortest_links(*label(_squares_within(wall, width))):
        wall[rows.start : rows.stop + width - 1, cols.start : cols.stop + width - 1] = True
    return without_pinches(~within_rim)


def bilinear_weights(from_centre: NDArray[np.float64], pixels: int) -> NDArray[np.float32]:
    """Return interpolation weights [sample, pixel]. The outermost pixels reach the picture's edge at full value."""
    index = np.clip(from_centre + (pixels - 1) / 2, 0, pixels - 1)
    weights = np.maximum(1 - np.abs(index[:, None] - np.arange(pixels)), 0)
    on_picture = np.abs(from_centre) <= pixels / 2
    return (weights * on_picture[:, None]).astype(np.float32)


def _widen_specks(wall: Mask, width: int) -> None:
    """Grow, in place, each loose piece of wall that holds no square of this width, so that a bridge can reach it."""
    from scipy.ndimage import find_objects, label

    pieces, count = label(wall)
    if count <= 1:
        return
    squares = _squares_within(wall, width)
    roomy = pieces[: squares.shape[0], : squares.shape[1]][squares]
    for speck in np.flatnonzero(np.bincount(roomy, minlength=count + 1)[1:] == 0):
        rows, cols = find_objects(pieces)[speck]
        first_pixel = np.argwhere(pieces[rows, cols] == speck + 1)[0] + [rows.start, cols.start]
        top, left = first_pixel - (width - 1) // 2
        wall[top : top + width, left : left + width] = True


def _squares_within(wall: Mask, width: int) -> Mask:
    """Find the north-west pixels of the squares that are all wall. This is an erosion, along each axis in turn."""
    for _ in range(2):
        wall = reduce(np.logical_and, (wall[k : len(wall) - width + 1 + k] for k in range(width))).T
    return wall


def _shortest_links(regions: NDArray[np.int32], count: int) -> list[Block]:
    """Return gaps along rows and columns that join all the numbered regions: Kruskal's minimum spanning tree."""
    from scipy.cluster.hierarchy import DisjointSet

    if count == 1:
        return []
    gaps = [(*gap, False) for gap in _gaps(regions)] + [(*gap, True) for gap in _gaps(regions.T)]
    joined = DisjointSet(range(1, count + 1))
    links = []
    for length, line, start, before, after, in_column in sorted(gaps):
        if joined.merge(before, after):
            along = slice(start, start + length)
            across = slice(line, line + 1)
            links.append((along, across) if in_column else (across, along))
        if joined.n_subsets == 1:
            break
    return links


def _gaps(regions: NDArray[np.int32]) -> list[list[int]]:
    """Return (length, row, first column, region before, region after) for each gap between two regions in a row."""
    flat = regions.ravel()  # the rim is at both ends of every row, so no gap runs from one into the next
    changes = np.flatnonzero(flat[1:] != flat[:-1])
    before = changes[::2]
    after = changes[1::2] + 1
    row, col = np.divmod(before + 1, regions.shape[1])
    gaps = np.column_stack([after - before - 1, row, col, flat[before], flat[after]])
    return gaps[flat[before] != flat[after]].tolist()
