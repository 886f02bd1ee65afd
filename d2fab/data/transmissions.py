"""The user's own mask, from an array or a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.data.decoding import open_picture
from d2fab.data.depth import on_one_scale
from d2fab.data.npy import StoredArray
from d2fab.data.pictures import to_grey
from d2fab.errors import InputError

MOST_SIDE = 4096
_WHITE = 255
_ROUNDING = 1e-3  # half precision leaves exp(jφ) about this far from the unit circle


def read_transmission(path: Path) -> NDArray[np.complex64]:
    """Return the factor [rows, cols] by which a mask multiplies the field.

    A .npy file holds those factors. In a picture, white is clear and black is opaque.

    Raises:
        InputError: If the file cannot be read, or no passive mask has its values.
    """
    values = StoredArray(path).whole() if path.suffix.lower() == ".npy" else _greys(path) / _WHITE
    if values.ndim != 2 or not 0 < min(values.shape) <= max(values.shape) <= MOST_SIDE:
        raise InputError(f"{path} has the shape {list(values.shape)}; give [rows, cols], each from 1 to {MOST_SIDE:,}")
    if values.dtype.kind not in "buifc" or not np.isfinite(values).all():
        raise InputError(f"{path} holds something other than finite numbers; save real or complex transmissions")
    transmission = values.astype(np.complex128)
    largest = np.abs(transmission).max()
    if largest > 1 + _ROUNDING:
        raise InputError(
            f"{path} holds values up to {largest:.3g}, and a mask cannot add light; "
            "divide greys by that of white, or save phases as exp(1j * phase)"
        )
    if not largest:
        raise InputError(f"{path} is opaque everywhere; give a mask that passes some light")
    return transmission.astype(np.complex64)


def _greys(path: Path) -> NDArray[Any]:
    picture = open_picture(path)
    grey, _ = on_one_scale(lambda scale: to_grey(picture, False, scale))
    return np.asarray(grey)
