"""The pictures that a design can name in the place of a file. Each is an intensity [rows, cols] from 0 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

_SIDE = 256


def _square(x: _Array, y: _Array) -> _Array:
    return np.ones((_SIDE, _SIDE))


def _disc(x: _Array, y: _Array) -> _Array:
    return (np.hypot(x, y) <= 1).astype(np.float64)


def _test_card(x: _Array, y: _Array) -> _Array:
    """A ring round a letter F, which shows any flip, and beside it a wedge of four greys."""

    def box(left: float, bottom: float, right: float, top: float) -> _Array:
        return ((left <= x) & (x < right) & (bottom <= y) & (y < top)).astype(np.float64)

    ring = 1.0 * (np.abs(np.hypot(x, y) - 0.9) <= 0.08)
    letter = box(-0.5, -0.5, -0.3, 0.5) + box(-0.3, 0.3, 0.1, 0.5) + box(-0.3, -0.1, 0, 0.1)
    wedge = box(0.25, -0.5, 0.5, 0.5) * np.ceil(4 * (y + 0.5)) / 4
    return ring + letter + wedge


SHAPES: dict[str, Callable[[_Array, _Array], _Array]] = {"square": _square, "disc": _disc, "test-card": _test_card}


def draw_shape(name: str) -> _Array:
    """Return the picture of one of the `SHAPES`."""
    across = (np.arange(_SIDE) + 0.5) * 2 / _SIDE - 1
    return SHAPES[name](across, -across[:, None])
