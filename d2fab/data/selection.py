"""What a design makes of a data set: some of its classes, and bright for dark."""

import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from d2fab.data.pictures import colour_to_grey, fitted
from d2fab.data.splits import Dataset, Split
from d2fab.data.store import Pictures, gathered, stretches
from d2fab.design.schema import Input
from d2fab.design.values import KeyProblem, KeyProblems

_MOST_CLASSES_LISTED = 20
_PICTURES_LOOKED_AT = 200
_PALE = 150  # a rim with a mean grey above this is a pale ground
_DIM = 24  # a picture with no grey this bright is nearly black
_MOST_OF_THEM = 0.7


def class_numbers(known: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the place of each wanted class among the known ones, or refuse `input.classes`.

    Letter case counts only where two classes differ in nothing else.
    """
    numbers = []
    problems = KeyProblems()
    for name in wanted:
        found = [number for number, each in enumerate(known) if _folded(each) == _folded(name)]
        if name in known:
            numbers.append(known.index(name))
        elif len(found) == 1:
            numbers.append(found[0])
        else:
            problems.found.append(("input.classes", f"the data set has no class {name!r}; {_choices(name, known)}"))
    problems.stop_if_any()
    if len(set(numbers)) < len(numbers):
        raise KeyProblem("input.classes", "a class is listed twice; give each once")
    return numbers


def _choices(name: str, known: Sequence[str]) -> str:
    """Say which classes could stand in place of an unknown one."""
    advice = f"use some of {', '.join(map(repr, known[:_MOST_CLASSES_LISTED]))}"
    if len(known) > _MOST_CLASSES_LISTED:
        advice += f" and {len(known) - _MOST_CLASSES_LISTED:,} more"
    close = difflib.get_close_matches(name, known, n=1)
    if close and not name.isdecimal():  # 10 is no misspelling of 1
        return f"did you mean {close[0]!r}? If not, {advice}"
    return advice


def _folded(name: str) -> str:
    """macOS stores an accented letter of a folder's name as two characters, where a keyboard types one."""
    return unicodedata.normalize("NFC", name).casefold()


def is_among(name: str, wanted: Sequence[str] | None) -> bool:
    """Say whether `input.classes`, which may be absent, could mean this class."""
    return not wanted or _folded(name) in map(_folded, wanted)


def chosen_classes(known: Sequence[str], wanted: Sequence[str] | None) -> tuple[str, ...]:
    """Return the classes that are wanted, or else all, in the data set's own order."""
    return tuple(known[number] for number in sorted(class_numbers(known, wanted))) if wanted else tuple(known)


def with_classes(dataset: Dataset, wanted: Sequence[str]) -> Dataset:
    """Keep only the pictures of the wanted classes, and number those in the order in which they are wanted."""
    numbers = class_numbers(dataset.classes, wanted)
    renumbered = np.full(len(dataset.classes), -1)
    renumbered[numbers] = range(len(numbers))
    whole = (Split(split.pictures, renumbered[split.labels]) for split in (dataset.train, dataset.test))
    train, test = (split.take(np.flatnonzero(split.labels >= 0)) for split in whole)
    if not len(test):
        raise KeyProblem("input.classes", "the test set has no picture of these classes; add some")
    return replace(dataset, classes=tuple(dataset.classes[number] for number in numbers), train=train, test=test)


def inverted(split: Split) -> Split:
    """Return the split with black and white exchanged."""
    count, *shape = split.pictures.shape
    parts = (255 - split.pictures[part] for part in stretches(count, tuple(shape)))
    return Split(gathered(parts, count, tuple(shape)), split.labels)


def resized(split: Split, shape: tuple[int, int]) -> Split:
    """Return the split with each picture fitted to `shape` (height, width), on black."""
    from PIL import Image

    if split.pictures.shape[1:3] == shape:
        return split
    parts = (fitted(Image.fromarray(picture), shape, False)[None] for picture in split.pictures)
    return Split(gathered(parts, len(split), shape + split.pictures.shape[3:]), split.labels)


def data_warnings(settings: Input, dataset: Dataset) -> Iterator[str]:
    """Yield a warning for each sign that the pictures will not make the objects that the user has in mind."""
    pictures = dataset.train.pictures
    other = "false" if settings.invert else "true"
    if settings.encoding == "amplitude" and looks_inverted(pictures):
        yield (
            "input.invert: the objects come out dark on a pale ground, whose light will drown theirs; "
            f"set this to {other}, unless the real ones are like that"
        )
    few = _a_few(pictures)
    if settings.colour and (few == few[..., :1]).all():
        yield "input.colour: the pictures are grey, so all wavelengths meet the same object; remove this key"
    is_dim = few.reshape(len(few), -1).max(1) < _DIM
    if is_dim.mean() > _MOST_OF_THEM:
        yield (
            "input.dataset: most objects come out black, or nearly. For ink on a transparent ground, set input.invert "
            f"to {other}. Give all pictures the same number of bits, and crop or thicken fine drawings"
        )
    if skipped := dataset.skipped:
        yield (
            f"input.dataset: {len(skipped):,} files or folders among the pictures are left out, such as {skipped[0]}; "
            "save them as PNG or JPEG directly in their class's folder, if they are wanted"
        )
    for warning in dataset.warnings:
        yield f"input.dataset: {warning}"


def looks_inverted(pictures: Pictures) -> bool:
    """Say whether most of the pictures are dark objects on a pale ground."""
    few = _a_few(pictures)
    greys = colour_to_grey(few) if few.ndim == 4 else few
    return bool(np.mean([_has_pale_ground(picture) for picture in greys]) > _MOST_OF_THEM)


def _a_few(pictures: Pictures) -> Pictures:
    return pictures[:: max(len(pictures) // _PICTURES_LOOKED_AT, 1)]


def _has_pale_ground(picture: Pictures) -> bool:
    rows, cols = (np.flatnonzero(picture.any(axis)) for axis in (1, 0))
    if not len(rows):
        return False
    own = picture[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]  # without the bars that fit it to the shape
    spans = len(own) == len(picture) or own.shape[1] == picture.shape[1]
    rim = np.concatenate([own[0], own[-1], own[:, 0], own[:, -1]])
    return bool(spans and rim.mean() > max(_PALE, own.mean()))
