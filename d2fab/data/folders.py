"""A folder of class folders of pictures, with or without train/ and test/ above them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from d2fab.data.decoding import open_picture
from d2fab.data.depth import DeepPicture, GreyScale, on_one_scale
from d2fab.data.files import visible
from d2fab.data.pictures import EXTENSIONS, fitted, fitting_shape, left_out, picture_files, to_image, with_channels
from d2fab.data.selection import chosen_classes
from d2fab.data.splits import Dataset, Request, Split, Summary, hold_out_a_fifth, in_class_order, interleave, too_few
from d2fab.data.store import gathered
from d2fab.errors import InputError

_TRAIN_NAMES = ("train", "training")
_TEST_NAMES = ("test", "testing", "val", "valid", "validation")


@dataclass(frozen=True)
class ClassFolders:
    """The `Reader` of such a folder. Without test/, it holds out a fifth of each class."""

    folder: Path

    def describe(self, request: Request) -> Summary:
        """Return all the classes and the pictures' shape, once the folders have been checked."""
        train, *test = self._splits()
        classes = _classes(train)
        if len(classes) < 2:
            raise InputError(f"{train} holds {len(classes)} class folder(s). Make at least two, each full of pictures.")
        chosen = chosen_classes(classes, request.classes)
        for class_folder in (each for split in (train, *test) for each in _class_folders(split, chosen)):
            count = len(picture_files(class_folder))
            if count == 0:
                raise InputError(
                    f"{class_folder} holds no pictures ({' '.join(EXTENSIONS)}). "
                    "Add some, remove it, or list the other classes in input.classes."
                )
            if count == 1 and request.classes and not test:
                raise too_few(self.folder, class_folder.name)
        if test:
            _check_test_classes(test[0], classes, all_wanted=not request.classes)
        return Summary(classes, _first_shape(train, classes, chosen))

    def load(self, request: Request) -> Dataset:
        """Read the pictures of the classes that are asked for, and note what else lay among them."""
        summary = self.describe(request)
        chosen = chosen_classes(summary.classes, request.classes)
        shape = request.shape or summary.picture_shape
        folders = self._splits()

        def read(scale: GreyScale) -> list[Split]:
            return [_read_split(folder, chosen, shape, request, scale) for folder in folders]

        splits, whites = on_one_scale(read, _unchosen_deep_pictures(folders, chosen))
        if len(splits) == 1:
            dataset = hold_out_a_fifth(self.folder, chosen, splits[0])
        else:
            dataset = Dataset(chosen, interleave(splits[0]), interleave(splits[1]))
        unread = (path for split in folders for each in _class_folders(split, chosen) for path in left_out(each))
        skipped = tuple(sorted(path.relative_to(self.folder).as_posix() for path in unread))
        return replace(dataset, skipped=skipped, whites=whites)

    def _splits(self) -> list[Path]:
        """Return the folders to train and to test on, in any letter case, or else the whole folder."""
        inner = {path.name.lower(): path for path in visible(self.folder) if path.is_dir()}
        train = next((inner[name] for name in _TRAIN_NAMES if name in inner), None)
        test = next((inner[name] for name in _TEST_NAMES if name in inner), None)
        # Without test/, a train/ that holds no class folders is itself a class.
        if not train or ("test" not in inner and (picture_files(train) or not _classes(train))):
            return [self.folder]
        if not test:
            raise InputError(
                f"{self.folder} has train/ but no test/. Add test/, or give the path of train/ as the data set."
            )
        return [train, test]


def find(path: Path) -> ClassFolders | None:
    """Find two class folders that hold pictures, either here or in train/."""
    if not path.is_dir():
        return None
    training = [inner for inner in visible(path) if inner.name.lower() in _TRAIN_NAMES and inner.is_dir()]
    for parent in (path, *training):
        full = (name for name in _classes(parent) if _pictures_if_readable(parent / name))
        if next(full, None) and next(full, None):
            return ClassFolders(path)
    return None


def _classes(folder: Path) -> tuple[str, ...]:
    return in_class_order(path.name for path in visible(folder) if path.is_dir())


def _class_folders(folder: Path, chosen: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in _classes(folder) if name in chosen]


def _pictures_if_readable(folder: Path) -> list[Path]:
    with suppress(OSError):
        return picture_files(folder)
    return []


def _check_test_classes(test: Path, classes: tuple[str, ...], all_wanted: bool) -> None:
    test_classes = _classes(test)
    if not test_classes:
        raise InputError(f"{test} holds no class folders. Sort its pictures into folders named as those in train/.")
    unknown = [name for name in test_classes if name not in classes]
    if not all_wanted:  # One that differs from a training class only in letter case is no other class.
        unknown = [name for name in unknown if name.casefold() in map(str.casefold, classes)]
    if unknown:
        raise InputError(f"{test / unknown[0]} has no folder of the same name in train/. Add one, or remove this one.")


def _first_shape(train: Path, classes: tuple[str, ...], chosen: tuple[str, ...]) -> tuple[int, int]:
    """The first picture sets the shape of all, even in a class that is not chosen, unless it cannot be read there."""
    for name in classes[: classes.index(chosen[0])]:
        with suppress(InputError):
            for first in _pictures_if_readable(train / name)[:1]:
                return fitting_shape(open_picture(first))
    return fitting_shape(open_picture(picture_files(train / chosen[0])[0]))


def _unchosen_deep_pictures(splits: list[Path], chosen: tuple[str, ...]) -> Iterator[DeepPicture]:
    """They may show that the chosen classes are dark pictures, and not pictures of fewer bits."""
    folders = (split / name for split in splits for name in _classes(split) if name not in chosen)
    for path in (path for folder in folders for path in _pictures_if_readable(folder)):
        with suppress(InputError):
            if isinstance(picture := open_picture(path), DeepPicture):
                yield picture


def _read_split(
    folder: Path, chosen: tuple[str, ...], shape: tuple[int, int], request: Request, scale: GreyScale
) -> Split:
    files = [path for class_folder in _class_folders(folder, chosen) for path in picture_files(class_folder)]
    images = (to_image(open_picture(path), request.pale_ground, scale, request.colour) for path in files)
    parts = (fitted(image, shape, request.pale_ground)[None] for image in images)
    pictures = gathered(parts, len(files), with_channels(shape, request.colour))
    return Split(pictures, np.array([chosen.index(path.parent.name) for path in files], np.int64))
