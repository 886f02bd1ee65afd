"""Turn the user's pictures into 8-bit grey."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

# Pillow's own conversion clips these modes at 255 instead of scaling them.
_WHITE_OF_DEEP_MODE = {"I;16": 65535, "I;16L": 65535, "I;16B": 65535, "I;16N": 65535, "I": 65535, "F": 1}
_SHORTEST_KEPT, _LONGEST_KEPT = 16, 256
_SAVE_ANEW = "Save it anew as PNG or JPEG."


def read_picture(path: Path, shape: tuple[int, int], pale_ground: bool = False) -> NDArray[np.uint8]:
    """The picture in grey, scaled to fit `shape` (height, width) and centred on black, or else on white."""
    return fitted(_open_grey(path, pale_ground), shape, pale_ground)


def shape_of_picture(path: Path) -> tuple[int, int]:
    return fitting_shape(_open_grey(path, False))


def fitting_shape(picture: "Image.Image") -> tuple[int, int]:
    """Its height and width, reduced to what an object's samples can show."""
    shrink = min(1, _LONGEST_KEPT / max(picture.size))
    return max(1, round(picture.height * shrink)), max(1, round(picture.width * shrink))


def reduced_shape(shape: tuple[int, int], samples: float) -> tuple[int, int]:
    """For an object with so many samples across. They would fall between the strokes of a much finer picture."""
    shrink = max(int(samples + 1e-6), _SHORTEST_KEPT) / max(shape)
    return shape if shrink >= 0.5 else (max(1, round(shape[0] * shrink)), max(1, round(shape[1] * shrink)))


def fitted(picture: "Image.Image", shape: tuple[int, int], pale_ground: bool) -> NDArray[np.uint8]:
    from PIL import Image

    height, width = shape
    scale = min(width / picture.width, height / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    canvas = Image.new("L", (width, height), 255 * pale_ground)
    canvas.paste(picture.resize(size, Image.Resampling.BILINEAR), ((width - size[0]) // 2, (height - size[1]) // 2))
    return np.array(canvas)


def as_picture(given: Any) -> "Image.Image":
    """From Pillow's own, or an array or tensor with any channels first or last. Raises ValueError."""
    from PIL import Image, ImageOps

    if isinstance(given, Image.Image):
        return ImageOps.exif_transpose(given)
    values = np.asarray(given.numpy(force=True) if hasattr(given, "detach") else given)
    if values.ndim == 3 and len(values) <= 4 and (len(values) == 1 or values.shape[2] > 4):
        values = np.moveaxis(values, 0, 2)
    if values.ndim not in (2, 3) or values.shape[2:] > (4,) or not values.size or values.dtype.kind not in "buif":
        raise ValueError(f"it is {values.dtype} of shape {values.shape}; give [height, width], with up to 4 channels")
    white = 1 if values.dtype.kind in "bf" else 65535 if values.dtype == np.uint16 else 255
    if not (values.min() >= 0 and values.max() <= white * 1.001):
        raise ValueError(f"its values must run from 0 to {white}; rescale them, and leave out any Normalize")
    return Image.fromarray(to_bytes(values[..., 0] if values.shape[2:] == (1,) else values, white))


def colour_to_grey(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[..., 3] to [...], by the same conversion that picture files get."""
    from PIL import Image

    rows = Image.fromarray(colours.reshape(-1, *colours.shape[-2:]))
    return np.array(rows.convert("L")).reshape(colours.shape[:-1])


def to_bytes(values: np.ndarray, white: int) -> NDArray[np.uint8]:
    """Map 0 to `white` onto 0 to 255."""
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def _open_grey(path: Path, pale_ground: bool) -> "Image.Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        # Given a path, Pillow maps the file into memory, and that scrambles a rotated TIFF.
        with path.open("rb") as stream, Image.open(stream) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            return to_grey(picture, pale_ground)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} cannot be read as a picture: its format is unknown. {_SAVE_ANEW}") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}. {_SAVE_ANEW}") from error


def to_grey(picture: "Image.Image", pale_ground: bool) -> "Image.Image":
    from PIL import Image

    if white := _WHITE_OF_DEEP_MODE.get(picture.mode):
        values = np.nan_to_num(np.asarray(picture))
        if picture.mode == "F" and np.median(values[values > 0] if values.any() else 0) > 1:
            raise ValueError("its floating-point values must run from 0 to 1")
        return Image.fromarray(to_bytes(values, white))
    if picture.has_transparency_data:
        ground = Image.new("RGBA", picture.size, "white" if pale_ground else "black")
        picture = Image.alpha_composite(ground, picture.convert("RGBA"))
    return picture.convert("L")
