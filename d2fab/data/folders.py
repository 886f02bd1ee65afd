"""A folder of class folders of pictures, with or without train/ and test/ above them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from d2fab.data.pictures import read_picture, shape_of_picture
from d2fab.data.splits import Dataset, Split, Summary, hold_out_a_fifth, interleave
from d2fab.errors import InputError

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
LONGEST_SIDE = 256  # every picture is held in memory, which photographs at full size would fill


def load_folders(folder: Path) -> Dataset:
    summary = describe_folders(folder)
    if not _is_split(folder):
        return hold_out_a_fifth(folder, summary.classes, _read_split(folder, summary))
    train, test = (interleave(_read_split(folder / part, summary)) for part in ("train", "test"))
    return Dataset(summary.classes, train, test)


def describe_folders(folder: Path) -> Summary:
    """The first picture of the first class sets the shape of all."""
    train = folder / "train" if _is_split(folder) else folder
    classes = _classes(train)
    if len(classes) < 2:
        raise InputError(f"{train} holds {len(classes)} class folder(s). Make at least two, each full of pictures.")
    if _is_split(folder):
        _check_test_classes(folder / "test", classes)
    height, width = shape_of_picture(min(_picture_files(train / classes[0])))
    shrink = min(1, LONGEST_SIDE / max(height, width))
    return Summary(classes, (max(1, round(height * shrink)), max(1, round(width * shrink))))


def _is_split(folder: Path) -> bool:
    has_train, has_test = (folder / "train").is_dir(), (folder / "test").is_dir()
    # Without test/, a train/ that holds pictures is a class like any other.
    if has_train and not has_test and not any(_picture_files(folder / "train")):
        raise InputError(f"{folder} has train/ but no test/. Add test/, or give the path of train/ as the data set.")
    return has_train and has_test


def _check_test_classes(test: Path, classes: tuple[str, ...]) -> None:
    test_classes = _classes(test)
    if not test_classes:
        raise InputError(f"{test} holds no class folders. Sort its pictures into folders named as those in train/.")
    if unknown := [name for name in test_classes if name not in classes]:
        raise InputError(f"{test / unknown[0]} has no folder of the same name in train/. Add one, or remove this one.")


def _visible(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")


def _picture_files(folder: Path) -> Iterator[Path]:
    return (path for path in _visible(folder) if path.suffix.lower() in EXTENSIONS)


def _classes(folder: Path) -> tuple[str, ...]:
    names = sorted(path.name for path in _visible(folder) if path.is_dir())
    for name in names:
        if not any(_picture_files(folder / name)):
            raise InputError(f"{folder / name} holds no pictures ({' '.join(EXTENSIONS)}). Add some, or remove it.")
    return tuple(sorted(names, key=int) if all(name.isdecimal() for name in names) else names)


def _read_split(folder: Path, summary: Summary) -> Split:
    files = [path for name in _classes(folder) for path in sorted(_picture_files(folder / name))]
    pictures = np.stack([read_picture(path, summary.picture_shape) for path in files])
    return Split(pictures, np.array([summary.classes.index(path.parent.name) for path in files], np.int64))
