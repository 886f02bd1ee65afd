"""Load a data set by name or from a path."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from d2fab.data.folders import describe_folders, load_folders
from d2fab.data.idx import describe_idx, holds_idx, load_idx
from d2fab.data.npz import describe_npz, load_npz
from d2fab.data.published import PUBLISHED, folder_of
from d2fab.data.selection import inverted, resized, with_classes
from d2fab.data.splits import Dataset, Split, Summary
from d2fab.design.schema import DATASETS
from d2fab.errors import InputError

__all__ = ["Dataset", "Split", "Summary", "describe_dataset", "load_dataset"]

_BUNDLED = {"mnist-5k": Path(__file__).with_name("mnist_5k.npz")}


class _Form(NamedTuple):
    load: Callable[[Path], Dataset]
    describe: Callable[[Path], Summary]


def load_dataset(
    source: str, classes: Sequence[str] | None = None, invert: bool = False, shape: tuple[int, int] | None = None
) -> Dataset:
    """Load the data set that `source` gives: one of `DATASETS`, downloaded if need be, or an absolute path."""
    dataset = _load(source, invert, shape)
    dataset = with_classes(dataset, classes) if classes else dataset
    splits = (resized(split, shape) if shape else split for split in (dataset.train, dataset.test))
    train, test = map(inverted, splits) if invert else splits
    return replace(dataset, train=train, test=test)


def _load(source: str, pale_ground: bool, shape: tuple[int, int] | None) -> Dataset:
    try:
        if source in PUBLISHED:
            return PUBLISHED[source].load(folder_of(source))
        if source == "xor":
            return _xor()
        path = _path_of(source)
        return _form_of(path, pale_ground, shape).load(path)
    except OSError as error:
        raise _unreadable(source, error) from error


def describe_dataset(source: str) -> Summary:
    """The classes and picture shape that `load_dataset` would give, with no download and little reading."""
    if source in PUBLISHED:
        return PUBLISHED[source].summary
    if source == "xor":
        return Summary(_xor().classes, (2, 2))
    try:
        path = _path_of(source)
        return _form_of(path).describe(path)
    except OSError as error:
        raise _unreadable(source, error) from error


def _xor() -> Dataset:
    """A row for each bit, lit on the left for 0 and on the right for 1. The four cases are both splits."""
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int64)
    cases = Split(255 * np.eye(2, dtype=np.uint8)[bits], bits[:, 0] ^ bits[:, 1])
    return Dataset(("0", "1"), cases, cases)


def _path_of(source: str) -> Path:
    path = _BUNDLED.get(source, Path(source))
    if not path.exists():
        close = difflib.get_close_matches(path.name.lower(), DATASETS, n=1, cutoff=0.8)
        advice = f"Give its path, or one of {', '.join(DATASETS)}." + "".join(
            f" Did you mean {name}?" for name in close
        )
        raise InputError(f"The data set {source} does not exist. {advice}")
    return path


def _form_of(path: Path, pale_ground: bool = False, shape: tuple[int, int] | None = None) -> _Form:
    if path.is_dir():
        folders = _Form(partial(load_folders, pale_ground=pale_ground, shape=shape), describe_folders)
        return _Form(load_idx, describe_idx) if holds_idx(path) else folders
    if path.suffix.lower() == ".npz":
        return _Form(load_npz, describe_npz)
    raise InputError(
        f"{path} is not a data set. Give an .npz file, a folder of IDX files or a folder of class folders."
    )


def _unreadable(source: str, error: OSError) -> InputError:
    return InputError(f"The data set {source} cannot be read: {error}. Check the path and its permissions.")
