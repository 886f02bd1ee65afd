"""The seven wrong ways in which a square thing can lie. Each is as seen from the detectors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from d2fab.design.detectors import Detector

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


def reorderings(detectors: Sequence[Detector]) -> dict[tuple[int, ...], str]:
    """Return the words of each orientation that maps some detectors onto each other, by where each one's light goes."""
    places = np.array([complex(each.x, each.y) for each in detectors])
    compass = np.array([[0, 1j, 0], [-1, 0, 1], [0, -1j, 0]])  # each cell holds its own x + jy
    orders: dict[tuple[int, ...], str] = {}
    for orientation in ORIENTATIONS:
        destinations = orientation.undo(compass)
        moved = places.real * destinations[1, 2] + places.imag * destinations[0, 1]
        distances = abs(moved[:, None] - places)
        if distances.min(axis=1).max() < detectors[0].size / 10:
            orders.setdefault(
                tuple(distances.argmin(axis=1).tolist()), orientation.words.replace("flipped", "mirrored")
            )
    orders.pop(tuple(range(len(places))), None)
    return orders
