"""A torch `Dataset`, or any sequence of (picture, label), saved as an .npz data set."""

import hashlib
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.data.npz import NAMES
from d2fab.data.pictures import as_picture, fitted, fitting_shape, to_grey
from d2fab.data.store import Pictures, check_size, gathered
from d2fab.errors import InputError


def save_items(folder: Path, train: Any, test: Any, invert: bool) -> Path:
    """Named for its content, so that no other file is ever replaced. `invert` only decides the ground's colour."""
    parts, shape = (
        {"x_train y_train": train, "x_test y_test": test} if test is not None else {"images labels": train},
        None,
    )
    arrays: dict[str, Any] = {}
    for keys, items in parts.items():
        pictures, labels = _read("test_dataset" if "test" in keys else "dataset", items, shape, invert)
        arrays, shape = arrays | dict(zip(keys.split(), (pictures, labels), strict=True)), pictures.shape[1:]
    if (names := getattr(train, "classes", None)) is not None and labels.dtype.kind in "iu":
        arrays[NAMES] = np.array(list(map(str, names)))
    digest = hashlib.sha256()
    for key, array in arrays.items():
        digest.update(f"{key}{array.shape}".encode())
        digest.update(array.data)
    path = folder / f"dataset_{digest.hexdigest()[:12]}.npz"
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".partial").open("wb") as file:
                np.savez(file, **arrays)
            path.with_suffix(".partial").replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; mend this, or choose another out") from None
    return path.resolve()


def _read(name: str, items: Any, shape: tuple[int, ...] | None, invert: bool) -> tuple[Pictures, np.ndarray]:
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
    height, width = shape or fitting_shape(first)
    check_size(name, length, (height, width))
    parts = (fitted(each, (height, width), invert)[None] for each in chain([first], pictures))
    return gathered(parts, length, (height, width)), np.array(labels)
