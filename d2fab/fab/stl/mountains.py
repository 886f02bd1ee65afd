"""Triangles for polygons whose edges run along two axes, found by comparing indices alone.

From each vertex of a polygon, cast a ray each way along one axis, passing just beside the vertex's own line. The
vertices whose rays end on one edge form a monotone mountain on that edge, and the mountains tile the polygon (Fournier
and Montuno, 1984). In a mountain, each vertex makes one triangle with its nearest lower neighbours. So every ray gives
one triangle.

A vertex has three indices: its `plane`, its `depth`, which rays run along, and its place `along` the edges they end on.
"""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Lines:
    """Vertices in parallel planes, numbered by `plane`, then by `depth`, then by their place `along` an edge.

    Attributes:
        order: Where each vertex stood in the arguments.
    """

    def __init__(self, plane: NDArray, depth: NDArray, along: NDArray) -> None:
        self._stride = int(along.max()) + 1  # what one step in depth adds to a key
        planes_before = (plane - plane.min()).astype(np.int64)
        keys = (planes_before * (int(depth.max()) + 1) + depth) * self._stride + along
        self._keys, self.order = _sort(keys)
        self._depth = depth[self.order]

    def triangles(self, end: NDArray, forward: bool) -> Indices:
        """Return a triangle for each ray, [corner, triangle], anticlockwise in (depth, along) and with its apex second.

        Args:
            end: The depth at which each vertex's ray ends. A vertex without a ray has its own depth.
            forward: Whether the rays run towards greater depths.
        """
        apex = np.flatnonzero(end != self._depth)
        length = end[apex].astype(np.int64) - self._depth[apex]
        hit, order = _sort(self._keys[apex] + length * self._stride)
        # The edge that each ray ends on is its mountain's base, and runs from the vertex `first` to `last`.
        edge = np.searchsorted(self._keys, hit, "left" if forward else "right")
        if forward:
            # Forward rays see the same picture turned by half a turn.
            order = order[::-1]
            edge = edge[::-1]
        first = edge if forward else edge - 1
        last = edge - 1 if forward else edge

        apex = apex[order]
        height = np.abs(length[order])
        before = _lower_neighbours(height, edge, -1)
        after = _lower_neighbours(height, edge, 1)
        return np.stack([np.where(before < 0, first, apex[before]), apex, np.where(after < 0, last, apex[after])])


def _sort(keys: Indices) -> tuple[Indices, Indices]:
    """Return keys, none of them negative, in rising order, and where each stood. Equal keys keep their order."""
    place_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + place_bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # Sorting numbers is several times quicker than `argsort`, so each key carries its place in its last bits.
    packed = keys << place_bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> place_bits, packed & ((1 << place_bits) - 1)


def _lower_neighbours(height: Indices, mountain: Indices, step: int) -> Indices:
    """Return the nearest vertex of the same mountain that is lower (`step` 1) or no higher (`step` -1), or else -1."""
    nearest = np.arange(step, len(height) + step)
    to_neighbour = np.diff(mountain, append=-1) if step > 0 else np.diff(mountain, prepend=-1)
    nearest[to_neighbour != 0] = -1
    too_high = np.greater_equal if step > 0 else np.greater
    searching = np.flatnonzero(nearest >= 0)
    while len(searching):
        other = nearest[searching]
        searching = searching[(other >= 0) & too_high(height[other], height[searching])]
        nearest[searching] = nearest[nearest[searching]]  # all that the other has passed over is too high as well
    return nearest
