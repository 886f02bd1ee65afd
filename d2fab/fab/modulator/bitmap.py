"""Phase masks as bitmaps for a spatial light modulator: 8-bit grey, one pixel a design pixel."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from d2fab.design.grid import Grid
from d2fab.errors import InputError

_FORMATS = {".png": "PNG", ".bmp": "BMP"}
_GREYS = 256  # to a full wave, so grey 255 is one step short of 2π


def write_bitmap(path: Path, phase: NDArray) -> None:
    """Write `phase` [row, col], in radians, as PNG or BMP by suffix: grey = round(256 φ / 2π) mod 256."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a bitmap is PNG or BMP. End its name in .png or .bmp.")
    if not np.isfinite(phase).all():
        raise InputError(f"{path}: the phase is not finite at every pixel. Check the layers that it came from.")
    grey = np.rint(_GREYS * phase.astype(np.float64) / (2 * np.pi)) % _GREYS
    # An image's first row is its top and its first column its left, which is the grid's own view.
    Image.fromarray(grey.astype(np.uint8)).save(path, _FORMATS[path.suffix.lower()])


def read_bitmap(path: Path, grid: Grid) -> NDArray[np.float64]:
    """The phase [row, col] that the bitmap displays, in [0, 2π)."""
    try:
        grey = _load_grey(path, grid)
    except FileNotFoundError as error:
        raise _unusable(path, f"cannot be read ({error.strerror})") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise _unusable(path, f"cannot be read as a whole PNG or BMP ({error})") from error
    return grey * (2 * np.pi / _GREYS)


def _load_grey(path: Path, grid: Grid) -> NDArray[np.float64]:
    # Decoding skips a PNG's data checksums and its end. Verifying reads them, but uses the image up.
    with Image.open(path, formats=list(_FORMATS.values())) as image:
        image.verify()
    with Image.open(path) as image:
        if (image.height, image.width) != grid.shape:
            raise _unusable(
                path, f"has {image.height} × {image.width} pixels, but the design has {grid.rows} × {grid.cols}"
            )
        if image.mode != "L":
            raise _unusable(path, f"is not 8-bit grey (its mode is {image.mode})")
        return np.asarray(image, dtype=np.float64)


def _unusable(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Run `d2fab export` again.")
