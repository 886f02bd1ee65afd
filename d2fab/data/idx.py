"""A folder of the four IDX files, the format of MNIST and its look-alikes."""

import hashlib
import math
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from d2fab.data.files import REPLACE, find_packed_or_not, read_unpacked, unpacked
from d2fab.data.splits import Dataset, Summary, class_names, from_given_splits
from d2fab.data.store import check_size, gathered, stretches
from d2fab.errors import InputError

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
_AXES = (3, 1, 3, 1)
_UNSIGNED_BYTE = 0x08
_SURPLUS_COUNTED = 1 << 20


def holds_idx(folder: Path) -> bool:
    return any(find_packed_or_not(folder, name) for name in FILES)


def load_idx(folder: Path, content_sha256: Sequence[str | None] = (None,) * 4) -> Dataset:
    """Read the four files, checking each against the digest of its unpacked content where one is given."""
    return from_given_splits(folder, *map(_read_array, _paths(folder), _AXES, content_sha256))


def describe_idx(folder: Path) -> Summary:
    pictures, labels, _, _ = _paths(folder)
    _, height, width = _shape(pictures, read_unpacked(pictures, _header_size(3)), axes=3)
    return Summary(class_names(folder, _read_array(labels, axes=1)), (height, width))


def _paths(folder: Path) -> list[Path]:
    found = {name: find_packed_or_not(folder, name) for name in FILES}
    if missing := [name for name, path in found.items() if path is None]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. Put all four IDX files there, with or without .gz.")
    return [path for path in found.values() if path]


def _header_size(axes: int) -> int:
    return 4 + 4 * axes


def _shape(path: Path, content: bytes, axes: int) -> tuple[int, ...]:
    if len(content) < _header_size(axes) or content[:4] != bytes([0, 0, _UNSIGNED_BYTE, axes]):
        raise InputError(f"{path} is not an IDX file of 8-bit {'pictures' if axes == 3 else 'labels'}. {REPLACE}")
    shape = struct.unpack_from(f">{axes}I", content, offset=4)
    if 0 in shape:
        raise InputError(f"{path} is empty: its shape is {shape}. {REPLACE}")
    check_size(path, shape[0], shape[1:] or (1, 1))
    return shape


def _read_array(path: Path, axes: int, sha256: str | None = None) -> np.ndarray:
    with unpacked(path) as stream:
        digest = hashlib.sha256(header := stream.read(_header_size(axes)))
        count, *rest = _shape(path, header, axes)
        size, shape = math.prod(rest), tuple(rest)

        def parts() -> Iterator[np.ndarray]:
            for part in stretches(count, shape):
                digest.update(content := stream.read((part.stop - part.start) * size))
                held = (
                    part.start * size + len(content) + (len(stream.read(_SURPLUS_COUNTED)) if part.stop == count else 0)
                )
                if held != part.stop * size:
                    raise InputError(f"{path} holds {held} values where its header promises {count * size}. {REPLACE}")
                yield np.frombuffer(content, np.uint8).reshape(-1, *shape)

        values = gathered(parts(), count, shape)
    if sha256 and digest.hexdigest() != sha256:
        raise InputError(
            f"{path} differs from the published file. {REPLACE} "
            "To train on other pictures, give their folder's path as the data set instead of a name."
        )
    return values
