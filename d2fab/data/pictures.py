"""Turn the user's pictures into 8-bit grey."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

# Pillow's own conversion clips these modes at 255 instead of scaling them.
_WHITE_OF_DEEP_MODE = {"I;16": 65535, "I;16L": 65535, "I;16B": 65535, "I;16N": 65535, "I": 65535, "F": 1}
_SAVE_ANEW = "Save it anew as PNG or JPEG."


def read_picture(path: Path, shape: tuple[int, int]) -> NDArray[np.uint8]:
    """The picture in grey, scaled to fit `shape` (height, width) and centred on black, which passes no light."""
    from PIL import Image

    picture = _open_grey(path)
    height, width = shape
    scale = min(width / picture.width, height / picture.height)
    fitted_size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    fitted = picture.resize(fitted_size, Image.Resampling.BILINEAR)
    canvas = Image.new("L", (width, height))
    canvas.paste(fitted, ((width - fitted.width) // 2, (height - fitted.height) // 2))
    return np.array(canvas)


def shape_of_picture(path: Path) -> tuple[int, int]:
    """Height and width, the right way up."""
    picture = _open_grey(path)
    return picture.height, picture.width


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


def _open_grey(path: Path) -> "Image.Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        # Given a path, Pillow maps the file into memory, and that scrambles a rotated TIFF.
        with path.open("rb") as stream, Image.open(stream) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            return _to_grey(picture)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} cannot be read as a picture: its format is unknown. {_SAVE_ANEW}") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}. {_SAVE_ANEW}") from error


def _to_grey(picture: "Image.Image") -> "Image.Image":
    from PIL import Image

    if white := _WHITE_OF_DEEP_MODE.get(picture.mode):
        return Image.fromarray(to_bytes(np.nan_to_num(np.asarray(picture)), white))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    return picture.convert("L")
