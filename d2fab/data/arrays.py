"""A data set of pictures in arrays, with a label for each. NumPy's files, IDX files and tables all become one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.data.depth import WHITE_OF_16_BITS, Whites, to_bytes, white_of
from d2fab.data.pictures import colour_to_grey, in_colour, with_channels
from d2fab.data.selection import chosen_classes
from d2fab.data.splits import Dataset, Request, Split, Summary, check_counts, class_names, hold_out_a_fifth, too_few
from d2fab.data.store import Pictures, check_size, gathered
from d2fab.errors import InputError

Mask = NDArray[np.bool_]  # [count]: which pictures of an array are wanted


@dataclass(frozen=True)
class PictureArray:
    """Pictures that are read a few at a time, so that they need not fit in memory as they are stored."""

    name: str  # what a refusal names
    shape: tuple[int, ...]  # [count, height, width], perhaps with channels last; or [count, pixels] of squares
    parts: Callable[[], Iterator[np.ndarray]]  # consecutive stretches of it
    transposed: bool = False  # whether each picture is stored column by column
    lines: NDArray[np.intp] | None = None  # [count]: where each picture is in a text file

    @property
    def picture_shape(self) -> tuple[int, int]:
        """The height and width of a picture, as it is shown."""
        height, width = self._stored_shape()[:2]
        return (width, height) if self.transposed else (height, width)

    def to_pictures(self, wanted: Mask, white: int, colour: bool) -> Pictures:
        """Return the wanted pictures as bytes [count, height, width], with a last axis of 3 for `colour`."""
        shape = self._stored_shape()

        def converted() -> Iterator[Pictures]:
            for part, mask in self.masked_parts(wanted):
                if mask.any():
                    values = to_bytes(part[mask].reshape(-1, *shape), white)
                    if shape[2:] != (3,):
                        values = values.reshape(-1, *shape[:2])
                    elif not colour:
                        values = colour_to_grey(values)
                    upright = values.swapaxes(1, 2) if self.transposed else values
                    yield in_colour(upright) if colour else upright

        return gathered(converted(), int(wanted.sum()), with_channels(self.picture_shape, colour))

    def masked_parts(self, wanted: Mask) -> Iterator[tuple[np.ndarray, Mask]]:
        """Yield each part of the array, with the stretch of `wanted` that belongs to it."""
        start = 0
        for part in self.parts():
            yield part, wanted[start : start + len(part)]
            start += len(part)

    def _stored_shape(self) -> tuple[int, ...]:
        """Return the shape of one picture as it is stored, with any channels. Flat pictures are taken as squares."""
        shape = self.shape[1:]
        if len(shape) == 1 and is_square(shape[0]):
            shape = (math.isqrt(shape[0]),) * 2
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or 0 in self.shape:
            raise InputError(
                f"{self.name} has shape {self.shape}. Give it at least one picture, in the shape "
                "[count, height, width], or [count, height, width, 3] for colour."
            )
        check_size(self.name, self.shape[0], shape[:2])
        return shape


def is_square(pixels: int) -> bool:
    """Say whether so many pixels make a square picture, of at least 2 × 2."""
    return pixels > 1 and math.isqrt(pixels) ** 2 == pixels


def shared_white(arrays: Sequence[tuple[PictureArray, Mask]]) -> tuple[int, Whites]:
    """Return the white of all the arrays together, since a dark test set alone could be read differently.

    A picture that is not wanted counts too, unless it is faulty, so that the choice of classes changes no picture.
    The second result has that white if the arrays have 16 bits.
    """
    white = 1
    sixteen_bits = False
    for array, wanted in arrays:
        start = 0
        for part, mask in array.masked_parts(wanted):
            if part.dtype.kind not in "buif":
                raise InputError(f"{array.name} must hold numbers from 0 to 255, but holds {part.dtype}. Convert it.")
            sixteen_bits |= part.dtype.name == "uint16"
            rows = part.reshape(len(part), -1)
            brightest = rows.max(axis=1)
            most = WHITE_OF_16_BITS if part.dtype.name == "uint16" else 255
            sound = (rows.min(axis=1) >= 0) & (brightest <= most)
            faulty = np.flatnonzero(mask & ~sound)
            if faulty.size:
                index = start + faulty[0]
                place = f"its picture [{index}]" if array.lines is None else f"line {array.lines[index]}"
                raise InputError(
                    f"{array.name} must hold numbers from 0 to 255, or from 0 to 1, "
                    f"and {place} has others, or a gap. Mend or rescale it."
                )
            white = max(white, white_of(brightest[sound].max(initial=0).item(), part.dtype))
            start += len(part)
    return white, {"uint16": white} if sixteen_bits else {}


def common_shape(arrays: Sequence[PictureArray]) -> tuple[int, int]:
    """Return the height and width that the pictures of all the arrays must share."""
    first = arrays[0]
    for other in arrays[1:]:
        if other.picture_shape != first.picture_shape:
            raise InputError(
                f"{first.name} has pictures of shape {first.picture_shape}, but {other.name} has "
                f"{other.picture_shape}. Give both the same shape."
            )
    return first.picture_shape


@dataclass(frozen=True)
class Labelled:
    """One split as the user gave it: its pictures, and a label for each."""

    pictures: PictureArray
    labels: np.ndarray  # [count]: whole numbers, or names


@dataclass(frozen=True)
class LabelledArrays:
    """The `Reader` of such a data set. It keeps a given split and its order, or else holds out a fifth."""

    source: Path
    train: Labelled
    test: Labelled | None = None
    names: tuple[str, ...] | None = None  # of the distinct training labels, in ascending order
    white: int | None = None  # if the format fixes it
    whites: Whites | None = None  # of the deep pictures that these were made from
    warnings: tuple[str, ...] = ()

    def describe(self, request: Request) -> Summary:
        """Return all the classes and the pictures' shape, once the labels have been checked."""
        classes = self.names or class_names(self.source, self.train.labels)
        summary = Summary(classes, common_shape([each.pictures for each in self._given()]))
        self._class_numbers(classes, request)  # for its refusals
        return summary

    def load(self, request: Request) -> Dataset:
        """Read the pictures of the classes that are asked for."""
        classes = self.describe(request).classes
        numbers = self._class_numbers(classes, request)
        arrays = [(each.pictures, own >= 0) for each, own in zip(self._given(), numbers, strict=True)]
        white, whites = (self.white, {}) if self.white else shared_white(arrays)
        splits = [
            Split(array.to_pictures(wanted, white, request.colour), own[wanted])
            for (array, wanted), own in zip(arrays, numbers, strict=True)
        ]
        chosen = chosen_classes(classes, request.classes)
        if self.test:
            dataset = Dataset(chosen, train=splits[0], test=splits[1])
        else:
            dataset = hold_out_a_fifth(self.source, chosen, whole=splits[0])
        return replace(dataset, whites=self.whites or whites, warnings=self.warnings)

    def _given(self) -> list[Labelled]:
        return [self.train, self.test] if self.test else [self.train]

    def _class_numbers(self, classes: tuple[str, ...], request: Request) -> list[NDArray[np.int64]]:
        """Return, for each given split, each picture's place among the chosen classes, or -1 if it has none."""
        chosen = chosen_classes(classes, request.classes)
        distinct, counts = np.unique(self.train.labels, return_counts=True)
        is_chosen = np.isin(classes, chosen)
        lone = np.flatnonzero(is_chosen & (counts < 2))
        if self.test:
            self._check_test_labels(self.test.labels, distinct, all_wanted=not request.classes)
        elif lone.size:
            raise too_few(self.source, classes[lone[0]])
        wanted = distinct[is_chosen]
        numbers = []
        parts = ("training", "test") if self.test else ("data",)
        for part, each in zip(parts, self._given(), strict=True):
            check_counts(self.source, part, each.pictures.shape[0], each.labels)
            places = np.where(np.isin(each.labels, wanted), np.searchsorted(wanted, each.labels), -1)
            numbers.append(places.astype(np.int64))
        return numbers

    def _check_test_labels(self, labels: np.ndarray, known: np.ndarray, all_wanted: bool) -> None:
        if labels.dtype.kind != known.dtype.kind:
            raise InputError(
                f"{self.source}: the labels are names in one split and numbers in the other. Use one kind."
            )
        unknown = labels[~np.isin(labels, known)]
        if all_wanted and unknown.size:
            raise InputError(
                f"{self.source}: test label {unknown[0]} has no training picture. "
                "Add some, or list the other classes in input.classes."
            )
