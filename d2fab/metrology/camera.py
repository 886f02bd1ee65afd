"""A camera's pictures of the light on the detectors' plane, one for each object. docs/bench.md gives the format."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.data.decoding import open_picture
from d2fab.data.depth import DeepPicture
from d2fab.data.pictures import picture_files
from d2fab.errors import InputError
from d2fab.runtime.files import natural_order

MOST_PICTURES = 60
MOST_PIXELS = 50_000_000  # of one picture

_EXTENSIONS = (".png", ".tif", ".tiff")
_DARK = "dark"  # the stem of a picture that was taken with the beam blocked
_SHORTEST_SIDE = 16
_LONGEST_KEPT = 768  # pixels. Larger pictures are averaged down as they are read.
_FEWEST_TIES = 3  # so many pixels at the very same highest value suggest that the sensor was full

Images = NDArray[np.float32]


@dataclass(frozen=True)
class Photographs:
    """The pictures of one camera.

    Attributes:
        names: Those of the objects, which are the stems of the files.
        places: The files, for messages.
        values: The light, less that of any dark picture, as [object, row, col]. Each has an exposure of its own.
        at_top: The share of each pixel that has its picture's highest value, in the same shape.
        binning: The camera's own pixels across one of these.
    """

    names: tuple[str, ...]
    places: tuple[str, ...]
    values: Images
    at_top: Images
    binning: int


def read_camera(folder: Path) -> Photographs:
    """Read the pictures in a folder.

    Raises:
        InputError: If they cannot be used. The message names the picture.
    """
    paths = _listed(folder)
    dark_path = next((path for path in paths if path.stem.lower() == _DARK), None)
    paths = [path for path in paths if path != dark_path]
    if not 0 < len(paths) <= MOST_PICTURES:
        raise InputError(f"{folder} has {len(paths)} pictures of objects as PNG or TIFF. Give 1 to {MOST_PICTURES}")
    shape = _light_in(paths[0]).shape
    binning = math.ceil(max(shape) / _LONGEST_KEPT)

    def read(path: Path) -> Images:
        light = _light_in(path)
        if light.shape != shape:
            sizes = [f"{cols} by {rows} pixels" for rows, cols in (light.shape, shape)]
            raise InputError(
                f"{path} has {sizes[0]}, but {paths[0].name} has {sizes[1]}. Save them all alike, uncropped"
            )
        return light

    dark = read(dark_path) if dark_path else np.float32(0)
    values = []
    at_top = []
    for path in paths:
        light = read(path)
        if light.min() == light.max():
            raise InputError(f"{path} is the same all over. Take it again, with an exposure that shows the light")
        is_top = light == light.max()
        values.append(binned(light - dark, binning))
        at_top.append(binned(is_top & (is_top.sum() >= _FEWEST_TIES), binning))
    names = tuple(path.stem for path in paths)
    return Photographs(names, tuple(map(str, paths)), np.stack(values), np.stack(at_top), binning)


def binned(pictures: NDArray[np.generic], factor: int) -> Images:
    """Average pictures [..., row, col] over squares of `factor` pixels. What is left over goes from both sides."""
    *others, rows, cols = pictures.shape
    top = rows % factor // 2
    left = cols % factor // 2
    whole = pictures[..., top : top + rows - rows % factor, left : left + cols - cols % factor]
    return whole.reshape(*others, rows // factor, factor, -1, factor).mean((-3, -1), dtype=np.float32)


def _listed(folder: Path) -> list[Path]:
    try:
        paths = picture_files(folder, _EXTENSIONS)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be read ({error.strerror}). Give the folder of the camera's pictures"
        ) from None
    by_stem: dict[str, Path] = {}
    for path in paths:
        if by_stem.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {by_stem[path.stem].name} are of the same object. Keep one")
    return sorted(paths, key=lambda path: natural_order(path.stem))


def _light_in(path: Path) -> Images:
    """Return a picture's values as [row, col], with all their bits. Those of its colours are averaged."""
    picture = open_picture(path)
    rows, cols = picture.values.shape[:2] if isinstance(picture, DeepPicture) else picture.size[::-1]
    if rows * cols > MOST_PIXELS or min(rows, cols) < max(_SHORTEST_SIDE, max(rows, cols) / 10):
        raise InputError(
            f"{path} has {cols} by {rows} pixels. Give at most {MOST_PIXELS:,} in all, "
            f"with at least {_SHORTEST_SIDE} on the shorter side, and a tenth of the longer"
        )
    if isinstance(picture, DeepPicture):
        light = picture.values.astype(np.float32) * (-1 if picture.white_is_zero else 1)
    else:
        light = np.asarray(picture if picture.mode == "L" else picture.convert("RGB"), np.float32)
    return np.nan_to_num(light[..., :3].mean(axis=2) if light.ndim == 3 else light, posinf=0, neginf=0)
