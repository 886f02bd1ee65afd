"""Turn the user's pictures into 8-bit grey or colour, in the shape of a data set."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.data.decoding import Picture, open_picture
from d2fab.data.depth import WHITE_OF_16_BITS, DeepPicture, GreyScale, Whites, on_one_scale
from d2fab.data.files import visible
from d2fab.data.store import Pictures
from d2fab.design.spectra.colour import CHANNELS
from d2fab.errors import InputError
from d2fab.runtime.files import natural_order

if TYPE_CHECKING:
    from PIL import Image

EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
_RARE_JPEG = (".jfif", ".jpe")
_OTHER_PICTURES = (*_RARE_JPEG, ".avif", ".heic", ".heif", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw")
_SHORTEST_KEPT = 16  # pixels along the longer side
_LONGEST_KEPT = 256


def read_picture(
    path: Path,
    shape: tuple[int, int],
    pale_ground: bool = False,
    trained_whites: Whites | None = None,
    warn: Callable[[str], None] | None = None,
    colour: bool = False,
) -> NDArray[np.uint8]:
    """Read one picture, scaled to fit `shape` (height, width) and centred on black, or else on white.

    Args:
        path: The picture's file.
        shape: The height and width of the result.
        pale_ground: Whether white, and not black, lies round the picture and behind its transparent parts.
        trained_whites: Those of the training set, so that a dark picture stays as dark as it would be there.
        warn: Is told if the number of bits had to be judged from this picture alone.
        colour: Whether the result has a last axis of red, green and blue. Otherwise it is grey.
    """
    picture = open_picture(path)
    image, whites = on_one_scale(partial(to_image, picture, pale_ground, colour=colour), least_whites=trained_whites)
    white = whites.get("uint16")
    if warn and white and white < WHITE_OF_16_BITS and white != (trained_whites or {}).get("uint16"):
        warn(
            f"{path} is read as {white.bit_length()} bits, since no value is above {white:,}; "
            "if it is a dark picture of 16 bits, save it with 8"
        )
    return fitted(image, shape, pale_ground)


def picture_files(folder: Path, extensions: tuple[str, ...] = EXTENSIONS) -> list[Path]:
    """List the pictures that lie directly in a folder, without hidden files, in the order of their names."""
    return [path for path in visible(folder) if path.suffix.lower() in extensions and not path.is_dir()]


def left_out(folder: Path) -> list[Path]:
    """List what `picture_files` passes over, although it may be or hold pictures."""
    return [path for path in visible(folder) if path.is_dir() or path.suffix.lower() in _OTHER_PICTURES]


def with_folders_listed(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Path]:
    """Put each folder's pictures in its place, in natural order: 2 before 10."""
    listed = []
    for path in paths:
        if not path.is_dir():
            listed.append(path)
            continue
        try:
            pictures = picture_files(path, EXTENSIONS + _RARE_JPEG)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
        if not pictures:
            raise InputError(f"{path} holds no pictures ({' '.join(EXTENSIONS)}). Give the folder that they lie in.")
        if others := [each for each in left_out(path) if each not in pictures]:
            warn(f"{len(others):,} inner folders or unread kinds of picture are left out, such as {others[0]}")
        listed += sorted(pictures, key=lambda picture: natural_order(picture.stem))
    return listed


def fitting_shape(picture: Picture) -> tuple[int, int]:
    """Return its height and width, reduced to what an object's samples can show."""
    height, width = picture.values.shape[:2] if isinstance(picture, DeepPicture) else picture.size[::-1]
    shrink = min(1, _LONGEST_KEPT / max(height, width))
    return _scaled((height, width), shrink)


def reduced_shape(shape: tuple[int, int], samples: float) -> tuple[int, int]:
    """Return the shape for an object with so many samples across, which is `shape` unless that is much finer.

    The samples would fall between the strokes of a much finer picture, so it is averaged down first.
    """
    shrink = max(int(samples + 1e-6), _SHORTEST_KEPT) / max(shape)
    return shape if shrink >= 0.5 else _scaled(shape, shrink)


def _scaled(sides: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, round(sides[0] * factor)), max(1, round(sides[1] * factor))


def fitted(picture: "Image.Image", shape: tuple[int, int], pale_ground: bool) -> NDArray[np.uint8]:
    """Scale an image to fit `shape` (height, width), keeping its proportions, and centre it on the ground."""
    from PIL import Image

    height, width = shape
    scale = min(width / picture.width, height / picture.height)
    resized = picture.resize(_scaled(picture.size, scale), Image.Resampling.BILINEAR)
    canvas = Image.new(picture.mode, (width, height), "white" if pale_ground else "black")
    canvas.paste(resized, ((width - resized.width) // 2, (height - resized.height) // 2))
    return np.array(canvas)


def colour_to_grey(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert colours [..., 3] to greys [...], in the same way as a picture file's."""
    from PIL import Image

    rows = Image.fromarray(colours.reshape(-1, *colours.shape[-2:]))
    return np.array(rows.convert("L")).reshape(colours.shape[:-1])


def in_colour(pictures: Pictures) -> Pictures:
    """Return pictures as [count, height, width, 3]. Grey ones get three equal channels."""
    return pictures if pictures.ndim == 4 else pictures[..., None].repeat(len(CHANNELS), axis=3)


def with_channels(shape: tuple[int, int], colour: bool) -> tuple[int, ...]:
    """Return the shape of the array of one picture, given its height and width."""
    return (*shape, len(CHANNELS)) if colour else shape


def to_image(picture: Picture, pale_ground: bool, scale: GreyScale, colour: bool = False) -> "Image.Image":
    """Return 8-bit grey or colour, with the ground's colour behind any transparent part."""
    from PIL import Image

    image = scale.to_8_bits(picture) if isinstance(picture, DeepPicture) else picture
    if image.mode == "LAB":  # Pillow has no direct way from lightness to grey.
        image = image.convert("RGB")
    if image.mode == "La":
        image = image.convert("LA")
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, "white" if pale_ground else "black")
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image.convert("RGB" if colour else "L")
