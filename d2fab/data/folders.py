"""A folder of class folders of pictures, with or without train/ and test/ above them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from d2fab.data.pictures import read_picture, shape_of_picture
from d2fab.data.splits import Dataset, Split, Summary, hold_out_a_fifth, interleave
from d2fab.data.store import gathered
from d2fab.errors import InputError

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
_OTHER_PICTURES = (".jfif", ".jpe", ".avif", ".heic", ".heif", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw")
_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
_TEST_NAMES = ("test", "testing", "val", "valid", "validation")


def load_folders(folder: Path, pale_ground: bool = False, shape: tuple[int, int] | None = None) -> Dataset:
    summary = describe_folders(folder)
    summary, parts = Summary(summary.classes, shape or summary.picture_shape), _splits(folder)
    inside = (path for part in parts or (folder,) for name in _classes(part) for path in _visible(part / name))
    unread = (path for path in inside if path.is_dir() or path.suffix.lower() in _OTHER_PICTURES)
    skipped = tuple(sorted(path.relative_to(folder).as_posix() for path in unread))
    if not parts:
        return replace(
            hold_out_a_fifth(folder, summary.classes, _read_split(folder, summary, pale_ground)), skipped=skipped
        )
    train, test = (interleave(_read_split(part, summary, pale_ground)) for part in parts)
    return Dataset(summary.classes, train, test, skipped)


def describe_folders(folder: Path) -> Summary:
    """The first picture of the first class sets the shape of all."""
    train, test = _splits(folder) or (folder, None)
    classes = _classes(train)
    if len(classes) < 2:
        raise InputError(f"{train} holds {len(classes)} class folder(s). Make at least two, each full of pictures.")
    if test:
        _check_test_classes(test, classes)
    return Summary(classes, shape_of_picture(min(_picture_files(train / classes[0]))))


def _splits(folder: Path) -> tuple[Path, Path] | None:
    """The folders to train and to test on, in any letter case. Without test/, a train/ of pictures is a class."""
    inner = {path.name.lower(): path for path in sorted(_visible(folder)) if path.is_dir()}
    train, test = (next(filter(None, map(inner.get, names)), None) for names in (("train", "training"), _TEST_NAMES))
    if not train or ("test" not in inner and any(_picture_files(train))):
        return None
    if not test:
        raise InputError(f"{folder} has train/ but no test/. Add test/, or give the path of train/ as the data set.")
    return train, test


def _check_test_classes(test: Path, classes: tuple[str, ...]) -> None:
    test_classes = _classes(test)
    if not test_classes:
        raise InputError(f"{test} holds no class folders. Sort its pictures into folders named as those in train/.")
    if unknown := [name for name in test_classes if name not in classes]:
        raise InputError(f"{test / unknown[0]} has no folder of the same name in train/. Add one, or remove this one.")


def _visible(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _LITTER)


def _picture_files(folder: Path) -> Iterator[Path]:
    return (path for path in _visible(folder) if path.suffix.lower() in EXTENSIONS)


def _classes(folder: Path) -> tuple[str, ...]:
    names = sorted(path.name for path in _visible(folder) if path.is_dir())
    for name in names:
        if not any(_picture_files(folder / name)):
            raise InputError(f"{folder / name} holds no pictures ({' '.join(EXTENSIONS)}). Add some, or remove it.")
    return tuple(sorted(names, key=int) if all(name.isdecimal() for name in names) else names)


def _read_split(folder: Path, summary: Summary, pale_ground: bool) -> Split:
    files = [path for name in _classes(folder) for path in sorted(_picture_files(folder / name))]
    pictures = (read_picture(path, summary.picture_shape, pale_ground)[None] for path in files)
    return Split(
        gathered(pictures, len(files), summary.picture_shape),
        np.array([summary.classes.index(path.parent.name) for path in files], np.int64),
    )
