"""A folder with an .npy file of pictures for each class, as Quick, Draw! has them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from d2fab.data.arrays import PictureArray, common_shape, shared_white
from d2fab.data.files import data_files
from d2fab.data.npy import StoredArray
from d2fab.data.pictures import with_channels
from d2fab.data.selection import chosen_classes
from d2fab.data.splits import Dataset, Request, Split, Summary, hold_out_a_fifth, in_class_order, too_few
from d2fab.data.store import check_size, gathered, stretches
from d2fab.errors import InputError

_DOWNLOAD_PREFIX = "full_numpy_bitmap_"  # A browser makes this of the folders that Quick, Draw! keeps its files in.


@dataclass(frozen=True)
class ClassArrays:
    """The `Reader` of such a folder. It holds out a fifth of each class for testing."""

    folder: Path
    files: dict[str, Path]  # by class

    def describe(self, request: Request) -> Summary:
        """Return all the classes and the pictures' shape."""
        return Summary(in_class_order(self.files), common_shape(list(self._arrays(request).values())))

    def load(self, request: Request) -> Dataset:
        """Read the files of the classes that are asked for."""
        arrays = self._arrays(request)
        shape = common_shape(list(arrays.values()))
        counts = [array.shape[0] for array in arrays.values()]
        check_size(self.folder, sum(counts), shape)
        wanted = [(array, np.ones(array.shape[0], bool)) for array in arrays.values()]
        white, whites = shared_white(wanted)
        classes = (array.to_pictures(everything, white, request.colour) for array, everything in wanted)
        stored = with_channels(shape, request.colour)
        parts = (pictures[part] for pictures in classes for part in stretches(len(pictures), stored))
        labels = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
        whole = Split(gathered(parts, sum(counts), stored), labels)
        return replace(hold_out_a_fifth(self.folder, tuple(arrays), whole), whites=whites)

    def _arrays(self, request: Request) -> dict[str, PictureArray]:
        """Open only the files of the chosen classes."""
        if len(self.files) < 2:
            raise InputError(f"{self.folder} holds one .npy file. Give one for each class, and at least two.")
        chosen = chosen_classes(in_class_order(self.files), request.classes)
        arrays = {name: StoredArray(self.files[name]).as_pictures() for name in chosen}
        for name, array in arrays.items():
            if array.shape[:1] == (1,):
                raise too_few(self.folder, name)
        return arrays


def find(path: Path) -> ClassArrays | None:
    """Return the reader of a folder that holds .npy files, or None for any other path."""
    if not path.is_dir():
        return None
    files: dict[str, Path] = {}
    for file in data_files(path):
        if file.suffix.lower() == ".npy":
            name = file.stem.removeprefix(_DOWNLOAD_PREFIX)
            if files.setdefault(name, file) != file:
                raise InputError(f"{files[name]} and {file.name} are both of class {name!r}. Remove one.")
    return ClassArrays(path, files) if files else None
