"""The seven wrong ways in which a square thing can lie. Each is as seen from the detectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = NDArray[Any]  # [..., row, col]


class Orientation(NamedTuple):
    """One way to lie.

    Attributes:
        words: Complete "plate 2 is ...".
        apply: Turns arrays that lie rightly into those that lie this way.
        undo: Turns them back.
    """

    words: str
    apply: Callable[[Arrays], Arrays]
    undo: Callable[[Arrays], Arrays]


def _turn(words: str, quarters: int) -> Orientation:
    return Orientation(
        f"turned by {words}",
        lambda arrays: np.rot90(arrays, quarters, axes=(-2, -1)),
        lambda arrays: np.rot90(arrays, -quarters, axes=(-2, -1)),
    )


def _flip(words: str, flipped: Callable[[Arrays], Arrays]) -> Orientation:
    return Orientation(f"flipped {words}", flipped, flipped)


ORIENTATIONS = (
    _turn("a quarter anticlockwise", 1),
    _turn("a half", 2),
    _turn("a quarter clockwise", 3),
    _flip("left to right", lambda arrays: arrays[..., ::-1]),
    _flip("top to bottom", lambda arrays: arrays[..., ::-1, :]),
    _flip("about the diagonal from its top left corner", lambda arrays: arrays.mT),
    _flip("about the diagonal from its top right corner", lambda arrays: arrays[..., ::-1, ::-1].mT),
)
