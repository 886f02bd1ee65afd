"""The user's own mask or beam, from an array or a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.data.decoding import open_picture
from d2fab.data.depth import on_one_scale
from d2fab.data.npy import StoredArray
from d2fab.data.pictures import to_image
from d2fab.errors import InputError

MOST_SIDE = 4096
_WHITE = 255
_NOISE = 0.1  # of the peak
_ROUNDING = 1e-3  # half precision leaves exp(jφ) about this far from the unit circle


def read_transmission(path: Path) -> NDArray[np.complex64]:
    """Return the factor [rows, cols] by which a mask multiplies the field.

    A .npy file holds those factors. In a picture, white is clear and black is opaque.

    Raises:
        InputError: If the file cannot be read, or no passive mask has its values.
    """
    transmission = read_map(path, "real or complex transmissions").astype(np.complex128)
    largest = np.abs(transmission).max()
    if largest > 1 + _ROUNDING:
        raise InputError(
            f"{path} holds values up to {largest:.3g}, and a mask cannot add light; "
            "divide greys by that of white, or save phases as exp(1j * phase)"
        )
    if not largest:
        raise InputError(f"{path} is opaque everywhere; give a mask that passes some light")
    return transmission.astype(np.complex64)


def read_beam(path: Path) -> NDArray[np.complex64]:
    """Return the field [rows, cols] of a beam, with a peak of 1.

    A complex .npy file holds that field. A real one, like a camera's picture, holds its intensity.

    Raises:
        InputError: If the file cannot be read, or is dark.
    """
    values = read_map(path, "a complex field or a real intensity")
    field = values.astype(np.complex128) if np.iscomplexobj(values) else np.sqrt(as_intensity(path, values))
    peak = np.abs(field).max()
    if not peak:
        raise InputError(f"{path} is dark everywhere; give a beam that has some light")
    return (field / peak).astype(np.complex64)


def as_intensity(path: Path, values: NDArray[Any]) -> NDArray[np.float64]:
    """Return real values as an intensity. A little below 0 is a camera's noise, and more raises InputError."""
    if np.iscomplexobj(values) or values.min() < -_NOISE * values.max():
        raise InputError(f"{path} holds values that no intensity has; save abs(field) ** 2")
    return values.astype(np.float64).clip(0)


def read_map(path: Path, wanted: str) -> NDArray[Any]:
    """Return the numbers [rows, cols] of a .npy file, or a picture's greys from 0 to 1. `wanted` is for messages."""
    values = StoredArray(path).whole() if path.suffix.lower() == ".npy" else _greys(path) / _WHITE
    if values.ndim != 2 or not 0 < min(values.shape) <= max(values.shape) <= MOST_SIDE:
        raise InputError(f"{path} has the shape {list(values.shape)}; give [rows, cols], each from 1 to {MOST_SIDE:,}")
    if values.dtype.kind not in "buifc" or not np.isfinite(values).all():
        raise InputError(f"{path} holds something other than finite numbers; save {wanted}")
    return values


def _greys(path: Path) -> NDArray[Any]:
    picture = open_picture(path)
    grey, _ = on_one_scale(lambda scale: to_image(picture, False, scale))
    return np.asarray(grey)
