"""A torch `Dataset`, or any sequence of (picture, label), saved as an .npz data set."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from d2fab.data.decoding import as_picture
from d2fab.data.depth import GreyScale, on_one_scale
from d2fab.data.npz import NAMES, WHITE
from d2fab.data.pictures import fitted, fitting_shape, reduced_shape, to_image, with_channels
from d2fab.data.selection import is_among
from d2fab.data.splits import Request
from d2fab.data.store import Pictures, check_size, gathered, taken
from d2fab.errors import InputError
from d2fab.runtime.saving import replacing

if TYPE_CHECKING:
    from PIL import Image


def save_items(
    folder: Path,
    train: Any,
    test: Any,
    invert: bool,
    samples: float = math.inf,
    classes: Sequence[str] | None = None,
    colour: bool = False,
) -> Path:
    """Save the items in a file that is named for its content, so that no other file is ever replaced.

    Args:
        folder: Where the file goes.
        train: The (picture, label) pairs to train on.
        test: Those to test on, or None to hold out some of the others.
        invert: Whether the design inverts its pictures. Here it only decides the ground's colour.
        samples: The object's samples across. Much finer pictures are reduced to them.
        classes: Those that the design selects. A faulty item of another class is left out.
        colour: Whether the pictures keep their red, green and blue.
    """
    request = Request(classes, invert, colour=colour)
    arrays, whites = on_one_scale(lambda scale: _arrays(train, test, request, samples, scale))
    arrays |= {WHITE + number_type: np.array(white) for number_type, white in whites.items()}
    path = folder / name_of_copy(arrays)
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                np.savez(file, **arrays)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; mend this, or choose another out") from None
    return path.resolve()


def name_of_copy(arrays: Mapping[str, Any]) -> str:
    """Return the file name that belongs to these arrays. The scale of their greys is no part of it."""
    digest = hashlib.sha256()
    for key, array in arrays.items():
        if not key.startswith(WHITE):
            digest.update(f"{key}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return f"dataset_{digest.hexdigest()[:12]}.npz"


def _arrays(train: Any, test: Any, request: Request, samples: float, scale: GreyScale) -> dict[str, Any]:
    """Return the content of the .npz file, under the keys that `npz` reads."""

    def shape_for(first: "Image.Image") -> tuple[int, int]:
        return reduced_shape(fitting_shape(first), min(samples, 1e6))

    pictures, labels = _read("dataset", train, shape_for, request, scale)
    names = _names(train, labels)
    named = {NAMES: np.array(names)} if names else {}
    if test is None:
        return {"images": pictures, "labels": labels} | named
    x_test, y_test = _read("test_dataset", test, lambda _: (pictures.shape[1], pictures.shape[2]), request, scale)
    if names and (own := _names(test, y_test)):
        for unknown in sorted({own[label] for label in y_test} - set(names)):
            if is_among(unknown, request.classes):
                raise InputError(f"test_dataset: its class {unknown!r} is not among those to train on; drop it")
        known = np.flatnonzero([own[label] in names for label in y_test])
        x_test = taken(x_test, known)
        y_test = np.array([names.index(own[label]) for label in y_test[known]])
    return {"x_train": pictures, "y_train": labels, "x_test": x_test, "y_test": y_test} | named


def _names(items: Any, labels: np.ndarray) -> list[str]:
    """Return the names of numbered labels, if the data set, or the one that it is a subset of, has one for each."""
    while not hasattr(items, "classes") and hasattr(items, "dataset"):
        items = items.dataset
    names = getattr(items, "classes", None)
    if not isinstance(names, Collection) or labels.dtype.kind not in "iu":
        return []
    names_every_label = 0 <= labels.min() <= labels.max() < len(names)
    return [str(name) for name in names] if names_every_label else []


def _read(
    name: str, items: Any, shape_for: Callable[[Any], tuple[int, int]], request: Request, scale: GreyScale
) -> tuple[Pictures, np.ndarray]:
    if isinstance(items, str) or not (hasattr(items, "__len__") or hasattr(items, "__iter__")):
        raise InputError(f"{name}: give (picture, label) pairs; a path goes in input.dataset")
    length = len(items) if hasattr(items, "__len__") else sum(1 for _ in items)
    labels: list[Any] = []

    def images() -> Iterator["Image.Image"]:
        count = 0
        for count, pair in enumerate(islice(items, length), 1):  # Python counts through items that have only an index.
            source = f"{name}[{count - 1}]"
            label = None
            try:
                picture, given_label = pair
                label = np.asarray(given_label).item()
                image = to_image(as_picture(picture, source), request.pale_ground, scale, request.colour)
            except (TypeError, ValueError, OSError) as error:
                if label is None or is_among(_class_of(items, label), request.classes):
                    raise InputError(f"{source} is not a picture and one label: {error}") from None
            else:
                labels.append(label)
                yield image
        if count != length or not labels:
            raise InputError(f"{name} gave {len(labels)} pictures of {length}; give a data set that can be read twice")

    pictures = images()
    first = next(pictures)
    shape = shape_for(first)
    check_size(name, length, shape)
    parts = (fitted(each, shape, request.pale_ground)[None] for each in chain([first], pictures))
    return gathered(parts, length, with_channels(shape, request.colour))[: len(labels)], np.array(labels)


def _class_of(items: Any, label: Any) -> str:
    if names := _names(items, np.array([label])):
        return names[label]
    return str(int(label) if isinstance(label, bool | float) and label % 1 == 0 else label)
