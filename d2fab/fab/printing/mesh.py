"""A thickness map as a closed triangle mesh, and back.

Seen from +z the plate is a floor plan: flat regions that meet along straight edges. The regions are the pixels, the
bridges, and the outside, whose height is 0. Each edge gives one triangle to the region on either side of it, and a
wall where their heights differ. The outside's triangles wind the other way, so they form the flat side.

Where two diagonal pixels both stand above the other two, four walls would share one edge, which no manifold has. A
bridge, a tiny triangular column in the corner of one low pixel, joins the two high pixels there.

Meshes are in millimetres, because they are built to survive being stored in that unit as float32.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.errors import InputError

MM = 1e-3

# Mesh readers merge vertices that are 1e-8 file units apart, and drop triangles that are thinner than that.
_SMALLEST_STEP_MM = 2.0**-25  # a power of two, so that its multiples are exact in float32
_SMALLEST_BRIDGE = 4e-9  # its wall's triangles can be 256 times thinner than it

_START, _END, _LEFT, _RIGHT = range(4)


@dataclass(frozen=True)
class _FloorPlan:
    nodes: NDArray  # [node, (x, y)]
    edges: NDArray  # [edge, (start node, end node, region on the left, region on the right)]
    heights: NDArray  # [region]
    hubs: NDArray  # [region], the node that the region's triangles fan out from


def bridge_size(grid: Grid) -> float:
    """Length in metres of a bridge's two short sides: pitch / 1000, or more where a file would lose that."""
    float32_step = float(np.finfo(np.float32).eps) * max(grid.width, grid.height) / 2
    size = max(grid.pitch / 1000, _SMALLEST_BRIDGE, 8 * float32_step)
    if size > grid.pitch / 16:
        raise InputError(
            f"An STL in millimetres cannot resolve {grid.rows} × {grid.cols} pixels of {grid.pitch:.3g} m. "
            "Use a larger pitch or fewer pixels, or export GDS."
        )
    return size


def plate_mesh(thickness: NDArray, pitch: float) -> tuple[NDArray[np.float32], NDArray]:
    """Vertices [vertex, (x, y, z)] in millimetres, and faces [triangle, corner], anticlockwise seen from outside."""
    rows, cols = thickness.shape
    plan = _floor_plan(_storable_heights(thickness), Grid(rows, cols, pitch))
    start, end, left, right = np.concatenate([plan.edges, plan.edges[:, [_END, _START, _RIGHT, _LEFT]]]).T

    # Vertices are numbered by node and then by height, so those above one node are consecutive.
    z, rank = np.unique(plan.heights, return_inverse=True)
    uses = [(start, left), (end, left), (plan.hubs[left], left), (start, right), (end, right)]
    keys, vertex = np.unique([node * len(z) + rank[region] for node, region in uses], return_inverse=True)
    top_start, top_end, hub, foot_start, foot_end = vertex.reshape(len(uses), -1)
    vertices = np.column_stack([plan.nodes[keys // len(z)] / MM, z[keys % len(z)]]).astype(np.float32)

    flats = np.column_stack([top_start, top_end, hub])[(hub != top_start) & (hub != top_end)]
    drops = rank[left] > rank[right]
    wall_ends = _wall_fans(foot_start[drops], foot_end[drops], top_end[drops])
    wall_starts = _wall_fans(top_end[drops], foot_start[drops], top_start[drops])[:, ::-1]
    return vertices, np.concatenate([flats, wall_ends, wall_starts])


def area_vectors(triangles: NDArray[np.float64]) -> NDArray[np.float64]:
    """The outward normal times the area of each of `triangles` [triangle, corner, (x, y, z)]."""
    a, b, c = triangles.transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


def top_surface(triangles: NDArray[np.float64], grid: Grid) -> NDArray[np.float64]:
    """Height in metres of the highest upward face over each pixel centre, or 0 where there is none."""
    corners = triangles[area_vectors(triangles)[:, 2] > 0] * MM
    x, y = grid.centres()
    triangle, row, col = _centres_in_bounding_boxes(corners, grid)

    # Barycentric weights: the areas that the pixel centre spans with each side of the triangle.
    dx, dy = corners[triangle, :, 0] - x[col, None], corners[triangle, :, 1] - y[row, None]
    weights = dx[:, [1, 2, 0]] * dy[:, [2, 0, 1]] - dx[:, [2, 0, 1]] * dy[:, [1, 2, 0]]
    weights /= weights.sum(axis=1, keepdims=True)
    inside = (weights > -1e-9).all(axis=1)

    # Measuring from the first corner keeps a flat face's height exact, so equal pixels read back equal.
    z = corners[triangle, :, 2]
    hit = z[:, 0] + (weights * (z - z[:, :1])).sum(axis=1)
    surface = np.zeros(grid.shape)
    np.maximum.at(surface, (row[inside], col[inside]), hit[inside])
    return surface


def _storable_heights(thickness: NDArray) -> NDArray[np.float32]:
    """Heights in millimetres, any two of which are either equal or far enough apart for a reader to keep."""
    heights = (thickness.astype(np.float64) / MM).astype(np.float32)
    if (np.diff(np.unique(heights)) < _SMALLEST_STEP_MM).any():
        heights[:] = np.round(heights / _SMALLEST_STEP_MM) * _SMALLEST_STEP_MM
    if not (np.isfinite(heights) & (heights >= _SMALLEST_STEP_MM)).all():
        raise InputError("A plate needs a finite thickness above 0 at every pixel. Raise its smallest thickness.")
    return heights


def _floor_plan(heights: NDArray, grid: Grid) -> _FloorPlan:
    """The pixels, the outside and the bridges. North is the side of row 0 and west the side of column 0."""
    pixel = np.arange(heights.size).reshape(grid.shape)
    outside = heights.size
    region = np.pad(pixel, 1, constant_values=outside)
    corner = np.arange((grid.rows + 1) * (grid.cols + 1)).reshape(grid.rows + 1, grid.cols + 1)
    eastward = np.stack([corner[:, :-1], corner[:, 1:], region[:-1, 1:-1], region[1:, 1:-1]], axis=-1)
    northward = np.stack([corner[1:], corner[:-1], region[1:-1, :-1], region[1:-1, 1:]], axis=-1)

    # A bridge stands in the low pixel north of its corner, and has one more node on each of that pixel's two sides.
    row, col, in_west, bridge_heights = _saddles(heights)
    low_col = col - in_west
    low_pixel, saddle = pixel[row - 1, low_col], corner[row, col]
    bridge = outside + 1 + np.arange(len(row))
    size = bridge_size(grid) / grid.pitch
    nodes, (_, centre, axis, north, aside) = _number_nodes(
        _points(grid, *(np.indices(corner.shape) - 0.5)),
        _points(grid, *np.indices(grid.shape)),
        np.zeros((1, 2)),
        _points(grid, row - 0.5 - size, col - 0.5),
        _points(grid, row - 0.5, col - 0.5 + np.where(in_west, -size, size)),
    )
    bridge_sides = [
        _cut_ends(northward, (row - 1, col), np.full_like(row, _START), north),
        _cut_ends(eastward, (row, low_col), np.where(in_west, _END, _START), aside),
    ]
    for side in bridge_sides:
        side[:, _LEFT:] = np.where(side[:, _LEFT:] == low_pixel[:, None], bridge[:, None], side[:, _LEFT:])
    chamfers = np.column_stack([np.where(in_west, aside, north), np.where(in_west, north, aside), low_pixel, bridge])

    # A fan from a pixel's corner saves two triangles, but would hold one of no area if that corner's sides were cut.
    north_west = corner[:-1, :-1]
    sides = [eastward[:-1, :, :_LEFT], northward[:, :-1, :_LEFT]]
    uncut = (np.concatenate(sides, axis=-1) < corner.size).all(axis=-1)
    return _FloorPlan(
        nodes=nodes,
        edges=np.concatenate([eastward.reshape(-1, 4), northward.reshape(-1, 4), *bridge_sides, chamfers]),
        heights=np.concatenate([heights.ravel(), [0], bridge_heights]),
        hubs=np.concatenate([np.where(uncut.ravel(), north_west.ravel(), centre), axis, saddle]),
    )


def _saddles(heights: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Corners that need a bridge: row, column, whether the north-west pixel is low, and the lower high pixel's top."""
    nw, ne, sw, se = heights[:-1, :-1], heights[:-1, 1:], heights[1:, :-1], heights[1:, 1:]
    west_is_low = np.minimum(ne, sw) > np.maximum(nw, se)
    east_is_low = np.minimum(nw, se) > np.maximum(ne, sw)
    top = np.maximum(np.minimum(ne, sw), np.minimum(nw, se))
    row, col = np.nonzero(west_is_low | east_is_low)
    return row + 1, col + 1, west_is_low[row, col], top[row, col]


def _points(grid: Grid, row: NDArray, col: NDArray) -> NDArray:
    return np.column_stack(grid.position(row.ravel(), col.ravel()))


def _number_nodes(*groups: NDArray) -> tuple[NDArray, list[NDArray]]:
    """All the groups' points in one array, and each group's indices into it."""
    nodes = np.concatenate(groups)
    return nodes, np.split(np.arange(len(nodes)), np.cumsum([len(group) for group in groups[:-1]]))


def _cut_ends(edges: NDArray, index: tuple[NDArray, NDArray], end: NDArray, node: NDArray) -> NDArray:
    """Shorten `edges[index]` in place so that their `end` is at `node`, and return the pieces cut off."""
    pieces = edges[index]
    pieces[np.arange(len(node)), _START + _END - end] = node
    edges[*index, end] = node
    return pieces


def _wall_fans(apex: NDArray, foot: NDArray, top: NDArray) -> NDArray:
    """A triangle from `apex` to every step between `foot` and `top`: skipping a vertex would leave a T-junction."""
    wall, step = _ranges(foot, top)
    return np.column_stack([apex[wall], step, step + 1])


def _centres_in_bounding_boxes(corners: NDArray, grid: Grid) -> tuple[NDArray, NDArray, NDArray]:
    """(triangle, row, col) of each pixel centre in each triangle's bounding box."""
    x, y = grid.centres()
    margin = grid.pitch * 1e-6
    low, high = corners.min(axis=1) - margin, corners.max(axis=1) + margin
    triangle, row = _ranges(np.searchsorted(-y, -high[:, 1]), np.searchsorted(-y, -low[:, 1]))
    strip, col = _ranges(np.searchsorted(x, low[triangle, 0]), np.searchsorted(x, high[triangle, 0]))
    return triangle[strip], row[strip], col


def _ranges(start: NDArray, stop: NDArray) -> tuple[NDArray, NDArray]:
    """(i, value) for every value in every range(start[i], stop[i])."""
    counts = stop - start
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(counts))[owner]
