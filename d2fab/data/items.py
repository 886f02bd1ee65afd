"""A torch `Dataset`, or any sequence of (picture, label), saved as an .npz data set."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.data.npz import NAMES
from d2fab.data.pictures import as_picture, fitted, fitting_shape, reduced_shape, to_grey
from d2fab.data.store import Pictures, check_size, gathered
from d2fab.errors import InputError
from d2fab.saving import replacing


def save_items(folder: Path, train: Any, test: Any, invert: bool, samples: float = math.inf) -> Path:
    """Named for its content, so that no other file is ever replaced. `invert` only decides the ground's colour."""
    pictures, labels = _read(
        "dataset", train, lambda first: reduced_shape(fitting_shape(first), min(samples, 1e6)), invert
    )
    names, arrays = _names(train, labels), dict[str, Any](images=pictures, labels=labels)
    if test is not None:
        x_test, y_test = _read("test_dataset", test, lambda _: (pictures.shape[1], pictures.shape[2]), invert)
        if names and (own := _names(test, y_test)):
            if unknown := {own[label] for label in y_test} - set(names):
                raise InputError(f"test_dataset: its class {min(unknown)!r} is not among those to train on; drop it")
            y_test = np.array([names.index(own[label]) for label in y_test])
        arrays = {"x_train": pictures, "y_train": labels, "x_test": x_test, "y_test": y_test}
    arrays |= {NAMES: np.array(names)} if names else {}
    digest = hashlib.sha256()
    for key, array in arrays.items():
        digest.update(f"{key}{array.shape}".encode())
        digest.update(array.data)
    path = folder / f"dataset_{digest.hexdigest()[:12]}.npz"
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                np.savez(file, **arrays)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; mend this, or choose another out") from None
    return path.resolve()


def _names(items: Any, labels: np.ndarray) -> list[str]:
    """Of numbered labels, if the data set, or the one that it is a subset of, has one for each."""
    while not hasattr(items, "classes") and hasattr(items, "dataset"):
        items = items.dataset
    names = getattr(items, "classes", None)
    fits = (
        isinstance(names, Collection) and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < len(names)
    )
    return [str(name) for name in items.classes] if fits else []


def _read(
    name: str, items: Any, shape_for: Callable[[Any], tuple[int, int]], invert: bool
) -> tuple[Pictures, np.ndarray]:
    if isinstance(items, str) or not (hasattr(items, "__len__") or hasattr(items, "__iter__")):
        raise InputError(f"{name}: give (picture, label) pairs; a path goes in input.dataset")
    length = len(items) if hasattr(items, "__len__") else sum(1 for _ in items)
    pairs = islice(items, length)  # Python counts through a data set that has only an index
    labels: list[Any] = []

    def greys() -> Iterator[Any]:
        for number, pair in zip(count(), pairs):
            try:
                picture, label = pair
                labels.append(np.asarray(label).item())
                yield to_grey(as_picture(picture), invert)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name}[{number}] is not a picture and one label: {error}") from None
        if len(labels) != length or not length:
            raise InputError(f"{name} gave {len(labels)} pictures of {length}; give a data set that can be read twice")

    first = next(pictures := greys())
    height, width = shape_for(first)
    check_size(name, length, (height, width))
    parts = (fitted(each, (height, width), invert)[None] for each in chain([first], pictures))
    return gathered(parts, length, (height, width)), np.array(labels)
