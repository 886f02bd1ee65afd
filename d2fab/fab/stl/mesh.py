"""A terrain as a closed mesh whose only vertices are the solid's corners, so that no mesh of it is smaller.

Every face is a polygon with edges along two axes, which `mountains` cuts into triangles. The faces of one plane need
nothing from any other plane. So the mesh is made a slab of a few parallel planes at a time, which stays in the cache
however large the terrain is.

A corner is given by three indices into the terrain's coordinates: i into y, j into x, and k into z.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from d2fab.fab.stl.mountains import Indices, Lines
from d2fab.fab.stl.slivers import widen_slivers
from d2fab.fab.stl.solids import Mesh
from d2fab.fab.stl.terrain import Terrain

_BAND = 1 << 18  # cells, or corners, that are searched at once
_SLAB = 1 << 16  # corners that are joined into triangles at once, unless one plane has more

# The columns of the table of corners. The last two are the j at which its rays across its top or underside end.
_I, _J, _K, _WEST_END, _EAST_END = range(5)


@dataclass(frozen=True)
class _Patch:
    """Some of a surface's triangles, with corners of their own."""

    numbers: NDArray[np.int32]  # each corner's row in the whole terrain's table
    corners: NDArray  # [corner, (i, j, k)]
    faces: NDArray  # [triangle, 3], which count the patch's corners


@dataclass(frozen=True)
class _Family:
    """The faces that are normal to one axis.

    Attributes:
        plane: The column of the table of corners that is constant on a face.
        depth: The column that rays run along.
        along: The third.
        rays: Takes the cells, some corners, and whether the rays run forward. Returns the depth at which each ray
            ends, and whether its triangle must be turned over to face outwards.
    """

    plane: int
    depth: int
    along: int
    rays: Callable[[NDArray, NDArray, bool], tuple[NDArray, NDArray[np.bool_]]]


def terrain_mesh(terrain: Terrain) -> Mesh:
    """Return the triangles of a terrain's whole surface. The terrain must have no saddles."""
    cells = _padded_cells(terrain)
    corners = _corners(cells)
    faces = bytearray()  # grows in place, whereas joining a list of arrays would need twice the memory
    for patch in _patches(terrain, cells, corners):
        faces += patch.numbers.take(patch.faces).tobytes()
    return _positions(terrain, corners), np.frombuffer(faces, np.int32).reshape(-1, 3)


def terrain_patches(terrain: Terrain) -> Iterator[Mesh]:
    """Give the triangles of `terrain_mesh` in the same order, as many small meshes, which need far less memory."""
    cells = _padded_cells(terrain)
    for patch in _patches(terrain, cells, _corners(cells)):
        yield _positions(terrain, patch.corners), patch.faces


def _padded_cells(terrain: Terrain) -> NDArray:
    """Return the ranks within a border of empty cells, so that node (i, j) lies between [i, j] and [i + 1, j + 1]."""
    return np.ascontiguousarray(np.pad(terrain.rank, 1))


def _positions(terrain: Terrain, corners: NDArray) -> NDArray[np.float64]:
    """Return where corners are, [corner, (x, y, z)] in metres."""
    positions = np.empty((3, len(corners)))
    for first in range(0, len(corners), _SLAB):
        part = slice(first, first + _SLAB)
        positions[0, part] = terrain.x.take(corners[part, _J])
        positions[1, part] = terrain.y.take(corners[part, _I])
        positions[2, part] = terrain.z.take(corners[part, _K])
    return positions.T


def _corners(cells: NDArray) -> NDArray:
    """Return the table of the solid's corners, [corner, column], in the order of the nodes."""
    index_type = np.min_scalar_type(max(*cells.shape, int(cells.max())))
    rows_a_band = max(_BAND // cells.shape[1], 1)
    tables = []
    for first in range(0, len(cells) - 1, rows_a_band):
        band = cells[first : first + rows_a_band + 1]
        i, j, k = _band_corners(band)
        columns = [first + i, j, k, *(_run_ends(band, i, j, k, forward) for forward in (False, True))]
        tables.append(np.stack(columns, axis=1, dtype=index_type, casting="unsafe"))
    return np.concatenate(tables)


def _band_corners(band: NDArray) -> tuple[Indices, Indices, NDArray]:
    """Return i, j and k of each corner between some rows of cells."""
    # The four cells round each node. In a cell's number, bit 0 is its column and bit 1 its row.
    four = [band[:-1, :-1], band[:-1, 1:], band[1:, :-1], band[1:, 1:]]
    is_corner = []
    for number, own in enumerate(four):
        beside = four[number ^ 0b01]
        beyond = four[number ^ 0b10]
        opposite = four[number ^ 0b11]
        # A top that runs straight past a node, above both other cells or below both, has no corner there.
        straight = (own == beside) & _same_side(own, beyond, opposite)
        straight |= (own == beyond) & _same_side(own, beside, opposite)
        # Cells of one height share their corner, so only the first of them counts.
        is_corner.append(np.logical_and.reduce([~straight, *(own != earlier for earlier in four[:number])]))
    found = np.flatnonzero(np.stack(is_corner, axis=-1))
    nodes_a_row = band.shape[1] - 1
    node = found // 4
    i = node // nodes_a_row
    j = node - i * nodes_a_row
    return i, j, np.stack(four, axis=-1).take(found)


def _same_side(own: NDArray, first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    """Find where two cells are both above `own`, both below it, or both level with it."""
    return ((first > own) == (second > own)) & ((first < own) == (second < own))


def _run_ends(band: NDArray, i: Indices, j: Indices, k: NDArray, forward: bool) -> Indices:
    """Return the j at which each corner's ray along x leaves its top or the underside: its own j, if it has no ray."""
    width = band.shape[1]
    # The first cell that each ray would cross.
    cell = i * width + j + (1 if forward else width)
    rank = band.take(cell)
    on_a_top = (k > 0) & (rank == k)
    on_the_underside = (k == 0) & (rank > 0)
    ends = j.copy()
    for plan, on_face in ((band.ravel(), on_a_top), (band.ravel() > 0, on_the_underside)):
        run_ends = np.flatnonzero(plan[1:] != plan[:-1])  # the last cell of each run of equal cells
        apex = np.flatnonzero(on_face)
        run = np.searchsorted(run_ends, cell[apex])
        ends[apex] = run_ends[run if forward else run - 1] % width
    return ends


def _flat_rays(cells: NDArray, corners: NDArray, forward: bool) -> tuple[NDArray, NDArray[np.bool_]]:
    """Cast rays along x, across the tops and the underside."""
    is_underside = corners[:, _K] == 0
    return corners[:, _EAST_END if forward else _WEST_END], is_underside


def _rays_on_walls_along_x(cells: NDArray, corners: NDArray, upward: bool) -> tuple[NDArray, NDArray[np.bool_]]:
    """Cast rays along z, on the walls between rows."""
    width = cells.shape[1]
    cell = corners[:, _I].astype(np.int64) * width + corners[:, _J] + (0 if upward else 1)
    south = cells.take(cell)
    north = cells.take(cell + width)
    return _wall_ends(south, north, corners[:, _K], upward), north > south


def _rays_on_walls_along_y(cells: NDArray, corners: NDArray, upward: bool) -> tuple[NDArray, NDArray[np.bool_]]:
    """Cast rays along z, on the walls between columns."""
    width = cells.shape[1]
    cell = corners[:, _I].astype(np.int64) * width + corners[:, _J] + (0 if upward else width)
    west = cells.take(cell)
    east = cells.take(cell + 1)
    return _wall_ends(west, east, corners[:, _K], upward), west > east


def _wall_ends(one_side: NDArray, other_side: NDArray, k: NDArray, upward: bool) -> NDArray:
    """Return the top or the foot of the wall between two cells, or k itself for a corner that is not on that wall."""
    foot = np.minimum(one_side, other_side)
    top = np.maximum(one_side, other_side)
    on_the_wall = (foot <= k) & (k <= top)
    return np.where(on_the_wall, top if upward else foot, k)


_FLATS = _Family(plane=_K, depth=_J, along=_I, rays=_flat_rays)
_WALLS_ALONG_X = _Family(plane=_I, depth=_K, along=_J, rays=_rays_on_walls_along_x)
_WALLS_ALONG_Y = _Family(plane=_J, depth=_K, along=_I, rays=_rays_on_walls_along_y)


def _patches(terrain: Terrain, cells: NDArray, corners: NDArray) -> Iterator[_Patch]:
    """Give the tops, then the underside, then the walls."""
    underside, *tops = _slabs(corners[:, _K])
    yield from _family_patches(terrain, cells, corners, _FLATS, tops)
    yield from _family_patches(terrain, cells, corners, _FLATS, [underside])
    del underside, tops  # the walls' slabs can use their memory
    for walls in (_WALLS_ALONG_X, _WALLS_ALONG_Y):
        yield from _family_patches(terrain, cells, corners, walls, _slabs(corners[:, walls.plane]))


def _slabs(plane: NDArray) -> list[NDArray[np.int32]]:
    """Share corners among slabs of whole planes, and return the numbers of each slab's. Plane 0 is a slab by itself."""
    starts = range(0, len(plane), _BAND)
    plane_count = int(plane.max()) + 1
    counts = sum(np.bincount(plane[first : first + _BAND], minlength=plane_count) for first in starts)
    corners_before = np.cumsum(counts) - counts
    slab_of_plane = corners_before // _SLAB + 1
    slab_of_plane[0] = 0
    slab_count = int(slab_of_plane[-1]) + 1
    slab_of_plane = slab_of_plane.astype(np.min_scalar_type(slab_count))

    sizes = np.bincount(slab_of_plane, weights=counts).astype(np.int64)
    stops = np.cumsum(sizes)
    next_free = stops - sizes
    numbers = np.empty(len(plane), np.int32)
    for first in starts:
        slab = slab_of_plane.take(plane[first : first + _BAND])
        order = np.argsort(slab, kind="stable")  # for small integers a radix sort, whose time is linear
        shares = np.bincount(slab, minlength=slab_count)
        shifts = next_free - (np.cumsum(shares) - shares)
        numbers[np.arange(len(order)) + np.repeat(shifts, shares)] = first + order
        next_free += shares
    return [slab for slab in np.split(numbers, stops) if len(slab)]


def _family_patches(
    terrain: Terrain, cells: NDArray, corners: NDArray, family: _Family, slabs: Iterable[NDArray[np.int32]]
) -> Iterator[_Patch]:
    """Give the triangles of all backward rays, and then those of all forward rays, from the last plane to the first.

    That order does not depend on where the slabs are cut, so neither do a file's bytes.
    """
    waiting = []
    for numbers in slabs:
        backward, forward = _slab_patches(terrain, cells, corners.take(numbers, axis=0), numbers, family)
        yield backward
        waiting.append(forward)
    while waiting:
        yield waiting.pop()


def _slab_patches(
    terrain: Terrain, cells: NDArray, corners: NDArray, numbers: NDArray[np.int32], family: _Family
) -> tuple[_Patch, _Patch]:
    """Return the triangles of the backward rays and those of the forward rays, for the corners of one slab."""
    lines = Lines(corners[:, family.plane], corners[:, family.depth], corners[:, family.along])
    corners = corners.take(lines.order, axis=0)
    numbers = numbers[lines.order]
    halves = []
    for forward in (False, True):
        ends, is_turned = family.rays(cells, corners, forward)
        triangles = lines.triangles(ends, forward)
        halves.append(np.where(is_turned[triangles[1]], triangles[::-1], triangles))
    faces = np.concatenate(halves, axis=1).T

    metres = {_I: terrain.y, _J: terrain.x, _K: terrain.z}
    depth = metres[family.depth].take(corners[:, family.depth])
    along = metres[family.along].take(corners[:, family.along])
    widen_slivers(faces, depth, along)

    # The second patch has to wait, so it holds no more than it needs.
    corners = corners[:, :_WEST_END].copy(order="F")
    backward_faces, forward_faces = np.split(faces, [halves[0].shape[1]])
    return _Patch(numbers, corners, backward_faces), _Patch(numbers, corners, forward_faces.astype(np.int32))
