"""Edge flips that widen the needles which a bridge's tiny sides leave in a large face.

A triangle's shape is its altitude over its longest side. It is negative if the triangle runs clockwise.
"""

import numpy as np
from numpy.typing import NDArray

_NEEDLE = 1e-4  # a shape; a bridge's side and a pixel's far corner give 1e-3
_MOST_ROUNDS = 8
_PART = 1 << 13  # triangles worked on at once


def widen_slivers(faces: NDArray, u: NDArray, v: NDArray) -> None:
    """Flip the edges of needles, in place.

    Args:
        faces: Triangles [triangle, corner] that lie in parallel planes.
        u: Each vertex's first coordinate in those planes.
        v: Its second.
    """
    shapes = np.concatenate([_shapes(part, u, v) for part in np.split(faces, range(_PART, len(faces), _PART))])
    for _ in range(_MOST_ROUNDS):
        # Needles are rare, so most of the work is done on their neighbours alone.
        on_a_needle = np.zeros(len(u), bool)
        on_a_needle[faces[np.abs(shapes) < _NEEDLE]] = True
        near = np.flatnonzero(on_a_needle[faces[:, 0]] | on_a_needle[faces[:, 1]] | on_a_needle[faces[:, 2]])
        near_faces = faces[near]
        near_shapes = shapes[near]
        rounds = 0
        while rounds < _MOST_ROUNDS and _flip_once(near_faces, near_shapes, u, v):
            rounds += 1
        if not rounds:
            return
        faces[near] = near_faces
        shapes[near] = near_shapes


def _flip_once(faces: NDArray, shapes: NDArray, u: NDArray, v: NDArray) -> bool:
    """Flip needles' longest sides where that widens them, and say whether any was flipped.

    The needle abc and its neighbour bad become cad and dbc.
    """
    needles = np.flatnonzero(np.abs(shapes) < _NEEDLE)
    a, b, c = _from_longest_side(faces[needles], u, v)
    neighbours, d = _across(faces, a, b, len(u))
    first = np.column_stack([c, a, d])
    second = np.column_stack([d, b, c])
    first_shapes = _shapes(first, u, v)
    second_shapes = _shapes(second, u, v)

    # A flip that would fold the face turns one triangle over, which never counts as wider.
    side = np.sign(shapes[needles])
    wider = np.minimum(side * first_shapes, side * second_shapes) > np.abs(shapes[needles])
    flips = np.flatnonzero((neighbours >= 0) & wider)
    flips = flips[_first_claims(needles[flips], neighbours[flips])]
    faces[needles[flips]] = first[flips]
    shapes[needles[flips]] = first_shapes[flips]
    faces[neighbours[flips]] = second[flips]
    shapes[neighbours[flips]] = second_shapes[flips]
    return bool(len(flips))


def _sides(faces: NDArray, u: NDArray, v: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sides' components along u and along v, each [side, triangle]. Side n starts at corner n."""
    us = u.take(faces.T)
    vs = v.take(faces.T)
    return us[[1, 2, 0]] - us, vs[[1, 2, 0]] - vs


def _shapes(faces: NDArray, u: NDArray, v: NDArray) -> NDArray[np.float32]:
    du, dv = _sides(faces, u, v)
    twice_the_area = du[0] * dv[1] - du[1] * dv[0]
    longest_squared = (du**2 + dv**2).max(axis=0)
    return (twice_the_area / longest_squared).astype(np.float32)


def _from_longest_side(faces: NDArray, u: NDArray, v: NDArray) -> list[NDArray]:
    """Return the triangles' three corners, turned so that the longest side joins the first two."""
    longest = np.hypot(*_sides(faces, u, v)).argmax(axis=0)
    return [faces[np.arange(len(faces)), (longest + turn) % 3] for turn in range(3)]


def _across(faces: NDArray, a: NDArray, b: NDArray, vertex_count: int) -> tuple[NDArray, NDArray]:
    """Return the triangle with a side from b to a, or -1 if there is none, and its third corner."""
    is_end = np.zeros(vertex_count, np.uint8)
    is_end[a] = is_end[b] = 1
    near = np.flatnonzero(is_end[faces[:, 0]] + is_end[faces[:, 1]] + is_end[faces[:, 2]] >= 2)
    # Each side gets one number, made of its start and its end.
    starts = faces[near].astype(np.int64)
    sides = (starts * vertex_count + np.roll(starts, -1, axis=1)).ravel()
    wanted = b.astype(np.int64) * vertex_count + a
    order = np.argsort(sides)
    found = order[np.searchsorted(sides, wanted, sorter=order) % max(len(sides), 1)]
    triangle, corner = np.divmod(found, 3)
    return np.where(sides[found] == wanted, near[triangle], -1), starts[triangle, (corner + 2) % 3]


def _first_claims(first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    """Find the pairs that are the earliest to name both of their triangles, so that none is flipped twice at once."""
    _, earliest = np.unique(np.column_stack([first, second]), return_index=True)
    claims = np.zeros(2 * len(first), bool)
    claims[earliest] = True
    return claims[::2] & claims[1::2]
