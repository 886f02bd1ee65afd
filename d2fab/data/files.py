"""Data files that may or may not be compressed."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from d2fab.errors import InputError

REPLACE = "Replace it with a sound copy."


def find_copy(folder: Path, *names: str) -> Path | None:
    """The first of `names` that is in `folder`. A dangling link counts, so that no download replaces it."""
    return next((path for name in names if (path := folder / name).exists() or path.is_symlink()), None)


def find_packed_or_not(folder: Path, name: str) -> Path | None:
    return find_copy(folder, name, name.removesuffix(".gz"))


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}. {REPLACE}") from error


def read_unpacked(path: Path, size: int = -1) -> bytes:
    """The first `size` bytes of a file's content, or all of it."""
    with unpacked(path) as stream:
        return stream.read(size)
