"""What a data set is, and the rules that every form of it shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from d2fab.data.depth import Whites
from d2fab.data.store import MOST_CLASSES, taken
from d2fab.errors import InputError


@dataclass(frozen=True)
class Split:
    """Labelled pictures of 8 bits, such as those to train on or those to test on."""

    pictures: NDArray[np.uint8]  # [count, height, width], or [count, height, width, 3] in colour
    labels: NDArray[np.int64]  # [count], indices into the data set's classes

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: NDArray[np.intp]) -> "Split":
        """Return the pictures and labels at these indices, in this order."""
        return Split(taken(self.pictures, index), self.labels[index])


@dataclass(frozen=True)
class Dataset:
    """A data set that has been read: the names of its classes, and its two splits."""

    classes: tuple[str, ...]
    train: Split
    test: Split
    skipped: tuple[str, ...] = ()  # what lay among the pictures, and may be pictures too
    whites: Whites = field(default_factory=dict)  # of pictures that had more than 8 bits
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    """What can be known of a data set without reading all its pictures."""

    classes: tuple[str, ...]
    picture_shape: tuple[int, int]  # (height, width)


@dataclass(frozen=True)
class Request:
    """What a design asks of a data set."""

    classes: Sequence[str] | None = None  # None asks for all
    pale_ground: bool = False  # round a picture, and behind its transparent parts
    shape: tuple[int, int] | None = None  # A reader may already fit its pictures to this.
    colour: bool = False  # whether the pictures keep their red, green and blue


class Reader(Protocol):
    """A data set that has been found. A fault in a class that is not asked for stops neither method."""

    def describe(self, request: Request) -> Summary:
        """Give all the classes, asked for or not, with little reading."""

    def load(self, request: Request) -> Dataset:
        """Give at least the classes that are asked for, in the data set's own order."""


def class_names(source: Path, train_labels: np.ndarray) -> tuple[str, ...]:
    """Return the distinct labels, in ascending order. Too few or too many are refused."""
    labels = np.unique(train_labels)
    if len(labels) < 2:
        raise InputError(f"{source}: the training labels name {len(labels)} class(es). Give at least two classes.")
    if len(labels) > 100 * MOST_CLASSES:  # input.classes may choose among more than a design can have
        raise InputError(f"{source}: the training labels name {len(labels):,} classes. Give one label for each class.")
    return tuple(map(str, labels))


def in_class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort by number if all are numbers, and otherwise by name."""
    ordered = sorted(names)
    return tuple(sorted(ordered, key=int) if all(name.isdecimal() for name in ordered) else ordered)


def check_counts(source: Path, part: str, pictures: int, labels: np.ndarray) -> None:
    """Refuse a split that is empty, or that has not one label for each picture."""
    if pictures != len(labels) or not len(labels):
        raise InputError(
            f"{source}: the {part} set has {pictures} pictures and {len(labels)} labels. "
            "Give at least one picture, and one label for each."
        )


def hold_out_a_fifth(source: Path, classes: tuple[str, ...], whole: Split) -> Dataset:
    """Test on the 2nd, 7th, 12th... picture of each class, so that a class of two still reaches both splits."""
    counts = np.bincount(whole.labels, minlength=len(classes))
    if counts.min() < 2:
        raise too_few(source, classes[counts.argmin()])
    held_out = _rank_in_class(whole.labels) % 5 == 1
    train, test = (interleave(whole.take(np.flatnonzero(part))) for part in (~held_out, held_out))
    return Dataset(classes, train, test)


def too_few(source: Path, name: str) -> InputError:
    """Return the refusal of a class that is too small to hold a picture out of."""
    return InputError(
        f"{source}: class {name!r} has only one picture. Give it at least two, one to train on and one to test, "
        "or list the other classes in input.classes."
    )


def interleave(split: Split) -> Split:
    """Spread each class evenly along the split, so that any stretch of it is a fair sample."""
    place = (_rank_in_class(split.labels) + 0.5) / np.bincount(split.labels)[split.labels]
    return split.take(np.argsort(place, kind="stable"))


def _rank_in_class(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    ranks = np.empty_like(labels)
    for label, count in enumerate(np.bincount(labels)):
        ranks[labels == label] = np.arange(count)
    return ranks
