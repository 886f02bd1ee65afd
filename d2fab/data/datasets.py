"""Load a data set by name or from a path."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from d2fab.data import class_arrays, folders, idx, npz, separate_arrays, tables
from d2fab.data.files import visible
from d2fab.data.pictures import in_colour
from d2fab.data.published import PUBLISHED, folder_of
from d2fab.data.selection import inverted, resized, with_classes
from d2fab.data.splits import Dataset, Reader, Request, Split, Summary
from d2fab.design.schema import DATASETS
from d2fab.errors import InputError

__all__ = ["Dataset", "Split", "Summary", "describe_dataset", "is_at_hand", "load_dataset"]

_BUNDLED = {"mnist-5k": Path(__file__).with_name("mnist_5k.npz")}

# Each kind of data set has a function that returns its reader, or None for a path of another kind. The first reader
# counts, so class folders stay class folders whatever tables or arrays lie beside them.
_KINDS: tuple[Callable[[Path], Reader | None], ...] = (
    idx.find_mnist,
    folders.find,
    idx.find,
    separate_arrays.find,
    npz.find,
    tables.find,
    class_arrays.find,
)
_MOST_WRAPPERS = 3


def load_dataset(
    source: str,
    classes: Sequence[str] | None = None,
    invert: bool = False,
    shape: tuple[int, int] | None = None,
    colour: bool = False,
) -> Dataset:
    """Load a data set, as a design asks for it.

    Args:
        source: One of `DATASETS`, which is downloaded if need be, or an absolute path.
        classes: The classes to keep, which are numbered in this order. By default, all are kept.
        invert: Whether to exchange black and white.
        shape: The height and width to fit the pictures to. By default, they keep their own.
        colour: Whether the pictures have a last axis of red, green and blue. Otherwise they are grey.

    Raises:
        InputError: The data set is missing or faulty.
    """
    with _refusing_unreadable(source):
        if source in PUBLISHED:
            dataset = PUBLISHED[source].load(folder_of(source), colour)
        elif source == "xor":
            dataset = _xor(colour)
        else:
            dataset = _reader_of(_path_of(source)).load(Request(classes, invert, shape, colour))
    if classes:
        dataset = with_classes(dataset, classes)

    def prepared(split: Split) -> Split:
        if shape:
            split = resized(split, shape)
        return inverted(split) if invert else split

    return replace(dataset, train=prepared(dataset.train), test=prepared(dataset.test))


def is_at_hand(source: str) -> bool:
    """Tell whether a data set can be found without a download."""
    if source in PUBLISHED:
        return PUBLISHED[source].is_in(folder_of(source))
    try:
        describe_dataset(source)
    except InputError:
        return False
    return True


def describe_dataset(source: str, classes: Sequence[str] | None = None) -> Summary:
    """Give all the classes and the picture shape, with no download and little reading.

    If `classes` are given, a fault in another class is passed over.
    """
    if source in PUBLISHED:
        return PUBLISHED[source].summary
    if source == "xor":
        return Summary(_xor().classes, (2, 2))
    with _refusing_unreadable(source):
        return _reader_of(_path_of(source)).describe(Request(classes))


def _xor(colour: bool = False) -> Dataset:
    """Return the four cases of exclusive or, which are both splits.

    A picture has a row for each bit, lit on the left for 0 and on the right for 1.
    """
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int64)
    greys = 255 * np.eye(2, dtype=np.uint8)[bits]
    cases = Split(in_colour(greys) if colour else greys, bits[:, 0] ^ bits[:, 1])
    return Dataset(("0", "1"), cases, cases)


def _path_of(source: str) -> Path:
    path = _BUNDLED.get(source, Path(source))
    if not path.exists():
        close = difflib.get_close_matches(path.name.lower(), DATASETS, n=1, cutoff=0.8)
        advice = f"Give its path, or one of {', '.join(DATASETS)}."
        if close:
            advice += f" Did you mean {close[0]}?"
        raise InputError(f"The data set {source} does not exist. {advice}")
    return path


def _reader_of(path: Path) -> Reader:
    inner = path
    for _ in range(_MOST_WRAPPERS + 1):
        for find in _KINDS:
            if reader := find(inner):
                return reader
        # Unpacking an archive often wraps its content in one more folder.
        entries = visible(inner) if inner.is_dir() else []
        if len(entries) != 1 or entries[0].name.lower() == "train":
            break
        inner = entries[0]
    if path.is_dir():  # This reader says what the folder lacks.
        return folders.ClassFolders(inner if any(entry.is_dir() for entry in entries) else path)
    raise InputError(
        f"{path} is not a data set. Give an .npz or .csv file, or a folder of class folders, of IDX files or of "
        "NumPy files. Unpack an archive first."
    )


@contextmanager
def _refusing_unreadable(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The data set {source} cannot be read: {error}. Check the path and its permissions."
        ) from error
