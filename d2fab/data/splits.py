"""What a data set is, and the rules that every form of it shares."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.data.store import MOST_CLASSES, taken
from d2fab.errors import InputError


@dataclass(frozen=True)
class Split:
    pictures: NDArray[np.uint8]  # [count, height, width]
    labels: NDArray[np.int64]  # [count], indices into the data set's classes

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: NDArray[np.intp]) -> "Split":
        return Split(taken(self.pictures, index), self.labels[index])


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    test: Split
    skipped: tuple[str, ...] = ()  # what lay among the pictures, and may be pictures too


@dataclass(frozen=True)
class Summary:
    classes: tuple[str, ...]
    picture_shape: tuple[int, int]  # (height, width)


def class_names(source: Path, train_labels: np.ndarray) -> tuple[str, ...]:
    """The distinct labels, in ascending order."""
    if len(labels := np.unique(train_labels)) < 2:
        raise InputError(f"{source}: the training labels name {len(labels)} class(es). Give at least two classes.")
    if len(labels) > 100 * MOST_CLASSES:  # input.classes may choose among more than a design can have
        raise InputError(f"{source}: the training labels name {len(labels):,} classes. Give one label for each class.")
    return tuple(map(str, labels))


def from_given_splits(
    source: Path,
    train_pictures: np.ndarray,
    train_labels: np.ndarray,
    test_pictures: np.ndarray,
    test_labels: np.ndarray,
) -> Dataset:
    """Keep the user's split and order, and number the classes from 0."""
    classes = class_names(source, train_labels)
    known = np.unique(train_labels)
    if train_labels.dtype.kind != test_labels.dtype.kind:
        raise InputError(f"{source}: the labels are names in one split and numbers in the other. Use one kind.")
    if (unknown := test_labels[~np.isin(test_labels, known)]).size:
        raise InputError(f"{source}: test label {unknown[0]} has no training picture. Add some, or drop that class.")
    if train_pictures.shape[1:] != test_pictures.shape[1:]:
        raise InputError(
            f"{source}: training pictures have shape {train_pictures.shape[1:]} but test pictures "
            f"{test_pictures.shape[1:]}. Give both the same shape."
        )

    def numbered(part: str, pictures: np.ndarray, labels: np.ndarray) -> Split:
        check_counts(source, part, pictures, labels)
        return Split(pictures, np.searchsorted(known, labels).astype(np.int64))

    return Dataset(
        classes, numbered("training", train_pictures, train_labels), numbered("test", test_pictures, test_labels)
    )


def check_counts(source: Path, part: str, pictures: np.ndarray, labels: np.ndarray) -> None:
    if len(pictures) != len(labels) or not len(labels):
        raise InputError(
            f"{source}: the {part} set has {len(pictures)} pictures and {len(labels)} labels. "
            "Give at least one picture, and one label for each."
        )


def hold_out_a_fifth(source: Path, classes: tuple[str, ...], whole: Split) -> Dataset:
    """Test on the 2nd, 7th, 12th... picture of each class, so that a class of two still reaches both splits."""
    counts = np.bincount(whole.labels, minlength=len(classes))
    if counts.min() < 2:
        raise InputError(
            f"{source}: class {classes[counts.argmin()]!r} has only one picture. "
            "Give each class at least two, one to train on and one to test."
        )
    held_out = _rank_in_class(whole.labels) % 5 == 1
    train, test = (interleave(whole.take(np.flatnonzero(part))) for part in (~held_out, held_out))
    return Dataset(classes, train, test)


def interleave(split: Split) -> Split:
    """Spread each class evenly along the split, so that any stretch of it is a fair sample."""
    place = (_rank_in_class(split.labels) + 0.5) / np.bincount(split.labels)[split.labels]
    return split.take(np.argsort(place, kind="stable"))


def _rank_in_class(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    ranks = np.empty_like(labels)
    for label, count in enumerate(np.bincount(labels)):
        ranks[labels == label] = np.arange(count)
    return ranks
