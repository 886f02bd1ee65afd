"""The binary version of CIFAR-10, as an archive or unpacked."""

import io
import tarfile
from pathlib import Path

import numpy as np

from d2fab.data.files import REPLACE, find_copy, read_unpacked
from d2fab.data.pictures import colour_to_grey
from d2fab.data.splits import Split
from d2fab.errors import InputError

ARCHIVE = "cifar-10-binary.tar.gz"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_UNPACKED = "cifar-10-batches-bin"
_BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, 32, 32))])


def find_cifar(folder: Path) -> Path | None:
    """Return the folder's copy of CIFAR-10, packed or not, or None if it has none."""
    return find_copy(folder, ARCHIVE, ARCHIVE.removesuffix(".gz"), _UNPACKED)


def load_cifar(path: Path, colour: bool = False) -> tuple[Split, Split]:
    """Return the training and test splits, in grey or in `colour`."""
    batches = [read_unpacked(path / name) for name in _BATCHES] if path.is_dir() else _read_archive(path)
    full_size = max(len(batch) for batch in batches)  # all six are equally long
    records = [_records(path, name, batch, full_size) for name, batch in zip(_BATCHES, batches, strict=True)]
    return _to_split(np.concatenate(records[:-1]), colour), _to_split(records[-1], colour)


def _read_archive(path: Path) -> list[bytes]:
    try:
        # Unpacked first because tarfile stops short of gzip's checksum, and so misses damage.
        with tarfile.open(fileobj=io.BytesIO(read_unpacked(path))) as archive:
            streams = [archive.extractfile(f"{_UNPACKED}/{name}") for name in _BATCHES]
            return [stream.read() if stream else b"" for stream in streams]
    except (tarfile.TarError, KeyError, EOFError, OSError) as error:
        raise InputError(f"{path} is not the whole binary version of CIFAR-10. {REPLACE}") from error


def _records(path: Path, name: str, batch: bytes, full_size: int) -> np.ndarray:
    if not batch or len(batch) != full_size or len(batch) % _RECORD.itemsize:
        raise InputError(f"{path}: {name} is cut short. {REPLACE}")
    records = np.frombuffer(batch, _RECORD)
    if records["label"].max() >= len(CLASSES):
        raise InputError(f"{path}: {name} has labels above 9, so it is not CIFAR-10. {REPLACE}")
    return records


def _to_split(records: np.ndarray, colour: bool) -> Split:
    colours = np.moveaxis(records["planes"], 1, -1)
    return Split(colours.copy() if colour else colour_to_grey(colours), records["label"].astype(np.int64))
