"""A data set in one NumPy archive."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from d2fab.data.pictures import colour_to_grey, to_bytes
from d2fab.data.splits import Dataset, Split, Summary, check_counts, class_names, from_given_splits, hold_out_a_fifth
from d2fab.errors import InputError

_SPLIT_KEYS = ("x_train", "y_train", "x_test", "y_test")
_WHOLE_KEYS = ("images", "labels")


def load_npz(path: Path) -> Dataset:
    with _open(path) as archive:
        keys = _keys(path, archive)
        pictures = _pictures(path, {key: archive[key] for key in keys[::2]})
        labels = [_labels(path, key, archive[key]) for key in keys[1::2]]
    if keys == _SPLIT_KEYS:
        return from_given_splits(path, pictures[0], labels[0], pictures[1], labels[1])
    check_counts(path, "data", pictures[0], labels[0])
    numbers = np.unique_inverse(labels[0]).inverse_indices.astype(np.int64)
    return hold_out_a_fifth(path, class_names(path, labels[0]), Split(pictures[0], numbers))


def describe_npz(path: Path) -> Summary:
    with _open(path) as archive:
        pictures_key, labels_key, *_ = _keys(path, archive)
        shape = _picture_shape(path, pictures_key, _stored_shape(archive, pictures_key))
        return Summary(class_names(path, _labels(path, labels_key, archive[labels_key])), shape)


@contextmanager
def _open(path: Path) -> Iterator[NpzFile]:
    try:
        with path.open("rb") as stream, NpzFile(stream, allow_pickle=False) as archive:
            yield archive
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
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


def _stored_shape(archive: NpzFile, key: str) -> tuple[int, ...]:
    assert archive.zip is not None
    with archive.zip.open(f"{key}.npy") as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        return read_header(stream)[0]


def _picture_shape(path: Path, key: str, shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
        raise InputError(
            f"{path}: {key} has shape {shape}. Give it the shape [count, height, width], "
            "or [count, height, width, 3] for colour."
        )
    return shape[1], shape[2]


def _pictures(path: Path, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Grey bytes from each array. All share one scale, or a dark test set could be read differently."""
    for key, array in arrays.items():
        _picture_shape(path, key, array.shape)
        if array.dtype.kind not in "buif" or not (array.min() >= 0 and array.max() <= 255):
            raise InputError(f"{path}: {key} must hold numbers from 0 to 255, or from 0 to 1. Rescale it.")
    white = 1 if all(array.max() <= 1 for array in arrays.values()) else 255
    return [_grey(to_bytes(array, white)) for array in arrays.values()]


def _grey(pictures: np.ndarray) -> np.ndarray:
    return colour_to_grey(pictures) if pictures.shape[3:] == (3,) else pictures.reshape(pictures.shape[:3])


def _labels(path: Path, key: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim and labels.shape[1:] in ((), (1,)):
        if labels.dtype.kind in "US":
            return labels.ravel().astype(str)
        if labels.dtype.kind in "buif" and np.isfinite(labels).all() and (labels % 1 == 0).all():
            return labels.ravel().astype(np.int64)
    raise InputError(
        f"{path}: {key} is {labels.dtype} of shape {labels.shape}. "
        "Give one whole number or one name for each picture, not one-hot rows."
    )
