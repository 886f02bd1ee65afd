"""A data set in one NumPy archive."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from d2fab.data.pictures import colour_to_grey, to_bytes
from d2fab.data.splits import Dataset, Split, Summary, check_counts, class_names, from_given_splits, hold_out_a_fifth
from d2fab.data.store import check_size, gathered, stretches
from d2fab.errors import InputError

NAMES = "d2fab_classes"  # of numbered labels
_SPLIT_KEYS = ("x_train", "y_train", "x_test", "y_test")
_WHOLE_KEYS = ("images", "labels")
_MOST_BYTES_AT_ONCE = 500 << 20
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def load_npz(path: Path) -> Dataset:
    with _open(path) as archive:
        keys = _keys(path, archive)
        labels = [_labels(path, key, archive) for key in keys[1::2]]
        pictures, classes = _pictures(path, archive, keys[::2]), _names(path, archive, labels[0])
    if keys == _SPLIT_KEYS:
        return replace(from_given_splits(path, pictures[0], labels[0], pictures[1], labels[1]), classes=classes)
    check_counts(path, "data", pictures[0], labels[0])
    numbers = np.unique_inverse(labels[0]).inverse_indices.astype(np.int64)
    return hold_out_a_fifth(path, classes, Split(pictures[0], numbers))


def describe_npz(path: Path) -> Summary:
    with _open(path) as archive:
        pictures_key, labels_key, *_ = _keys(path, archive)
        shape = _picture_shape(path, archive, pictures_key)
        return Summary(_names(path, archive, _labels(path, labels_key, archive)), shape)


@contextmanager
def _open(path: Path) -> Iterator[NpzFile]:
    try:
        with path.open("rb") as stream, NpzFile(stream, allow_pickle=False) as archive:
            yield archive
    except _DAMAGE as error:
        raise InputError(
            f"{path} cannot be read: {error}. Save plain arrays, not Python objects, with numpy.savez."
        ) from error


def _keys(path: Path, archive: NpzFile) -> tuple[str, ...]:
    for keys in (_SPLIT_KEYS, _WHOLE_KEYS):
        if set(keys) <= set(archive.files):
            return keys
    raise InputError(
        f"{path} holds the arrays {archive.files}. Name them x_train, y_train, x_test and y_test, or images and labels."
    )


@contextmanager
def _member(archive: NpzFile, key: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
    """The stream after its header; the shape, whether it is in Fortran's order, and the type."""
    assert archive.zip is not None
    with archive.zip.open(name := f"{key}.npy") as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{key} holds Python objects")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > archive.zip.getinfo(name).file_size:
            raise ValueError(f"{key} is cut short")
        yield stream, shape, fortran, dtype


def _small(archive: NpzFile, key: str) -> np.ndarray:
    with _member(archive, key) as (_, shape, _, dtype):
        if math.prod(shape) * dtype.itemsize > _MOST_BYTES_AT_ONCE:
            raise ValueError(f"{key} of shape {shape} is too large to read at once")
    return archive[key]


def _parts(archive: NpzFile, key: str) -> Iterator[np.ndarray]:
    with _member(archive, key) as (stream, (count, *shape), fortran, dtype):
        if fortran:  # its pictures are not stored one after another
            yield np.ascontiguousarray(_small(archive, key))
        for part in () if fortran else stretches(count, (*shape, dtype.itemsize)):
            size = (part.stop - part.start) * math.prod(shape) * dtype.itemsize
            yield np.frombuffer(stream.read(size), dtype).reshape(part.stop - part.start, *shape)


def _picture_shape(path: Path, archive: NpzFile, key: str) -> tuple[int, int]:
    with _member(archive, key) as (_, shape, _, _):
        if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
            raise InputError(
                f"{path}: {key} has shape {shape}. Give it the shape [count, height, width], "
                "or [count, height, width, 3] for colour."
            )
    check_size(f"{path}: {key}", shape[0], shape[1:3])
    return shape[1], shape[2]


def _pictures(path: Path, archive: NpzFile, keys: tuple[str, ...]) -> list[np.ndarray]:
    """Grey bytes from each array. All share one scale, or a dark test set could be read differently."""
    shapes, counts, brightest = [_picture_shape(path, archive, key) for key in keys], dict.fromkeys(keys, 0), 0
    for key in keys:
        for part in _parts(archive, key):
            most = 65535 if part.dtype == np.uint16 else 255
            if part.dtype.kind not in "buif" or not (part.min() >= 0 and part.max() <= most):
                raise InputError(f"{path}: {key} must hold numbers from 0 to 255, or from 0 to 1. Rescale it.")
            counts[key], brightest = counts[key] + len(part), max(brightest, part.max())
    white = next(each for each in (1, 255, 1023, 4095, 16383, 65535) if brightest <= each)
    return [
        gathered((_grey(to_bytes(part, white)) for part in _parts(archive, key)), counts[key], shape)
        for key, shape in zip(keys, shapes, strict=True)
    ]


def _names(path: Path, archive: NpzFile, labels: np.ndarray) -> tuple[str, ...]:
    numbered = class_names(path, labels)
    if NAMES not in archive.files or labels.dtype.kind != "i":
        return numbered
    names = _small(archive, NAMES)
    if names.ndim != 1 or names.dtype.kind != "U" or labels.min() < 0 or labels.max() >= len(names):
        raise InputError(f"{path}: the labels run from {labels.min()} to {labels.max()}. Give a class name for each.")
    return tuple(map(str, names[np.unique(labels)]))


def _grey(pictures: np.ndarray) -> np.ndarray:
    return colour_to_grey(pictures) if pictures.shape[3:] == (3,) else pictures.reshape(pictures.shape[:3])


def _labels(path: Path, key: str, archive: NpzFile) -> np.ndarray:
    labels = _small(archive, key)
    if labels.ndim and labels.shape[1:] in ((), (1,)):
        if labels.dtype.kind in "US":
            return labels.ravel().astype(str)
        if labels.dtype.kind in "buif" and np.isfinite(labels).all() and (labels % 1 == 0).all():
            return labels.ravel().astype(np.int64)
    raise InputError(
        f"{path}: {key} is {labels.dtype} of shape {labels.shape}. "
        "Give one whole number or one name for each picture, not one-hot rows."
    )
