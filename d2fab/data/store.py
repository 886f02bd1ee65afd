"""Where pictures are kept: in memory or, if they are many, in a file that the system pages in as it is needed."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from d2fab.errors import InputError

Pictures = NDArray[np.uint8]  # [count, height, width], with a last axis of red, green and blue if they are in colour

MOST_PICTURES = 20_000_000
LONGEST_SIDE = 4096  # pixels
MOST_CLASSES = 1000
_MOST_BYTES_IN_MEMORY = 200 << 20
_BYTES_AT_ONCE = 8 << 20


def check_size(source: object, count: int, shape: tuple[int, ...]) -> None:
    """Refuse `count` pictures of this height and width if they are too many or too large."""
    if count > MOST_PICTURES or max(shape) > LONGEST_SIDE:
        raise InputError(
            f"{source} has {count:,} pictures of {shape[0]:,} x {shape[1]:,} pixels. "
            f"Give at most {MOST_PICTURES:,}, of at most {LONGEST_SIDE:,} pixels a side."
        )


def gathered(parts: Iterable[Pictures], count: int, shape: tuple[int, ...]) -> Pictures:
    """Join `parts`, which hold at most `count` pictures in all."""
    size = count * math.prod(shape)
    if size <= _MOST_BYTES_IN_MEMORY:
        pictures = np.empty((count, *shape), np.uint8)
        filled = 0
        for part in parts:
            pictures[filled : filled + len(part)] = part
            filled += len(part)
        return pictures
    folder = platformdirs.user_cache_path("d2fab", ensure_exists=True)  # the temporary folder may itself be memory
    _require_space(folder, size)
    with tempfile.TemporaryFile(dir=folder) as file:  # it goes with its last user, even after a kill
        for part in parts:
            file.write(part.tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=(count, *shape)))


def taken(pictures: Pictures, index: NDArray[np.intp]) -> Pictures:
    """Return a copy of the pictures at these indices, without ever holding many in memory."""
    parts = (pictures[index[part]] for part in stretches(len(index), pictures.shape[1:]))
    return gathered(parts, len(index), pictures.shape[1:])


def stretches(count: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Cut `count` pictures of this shape into consecutive slices, each small enough to work on in memory."""
    length = max(_BYTES_AT_ONCE // math.prod(shape), 1)
    return (slice(first, min(first + length, count)) for first in range(0, count, length))


def _require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise InputError(
            f"The pictures need {size / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            "Make room there, or give fewer or smaller pictures."
        )
