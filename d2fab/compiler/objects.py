"""The user's pictures as objects in front of a design's layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.data.pictures import in_colour
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design, Robustness
from d2fab.design.spectra.colour import CHANNELS
from d2fab.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


def place_pictures(design: Design, geometry: Geometry, pictures: NDArray[np.uint8]) -> Tensor:
    """Return the transmissions [count, rows, cols] of pictures [count, height, width], placed as the design says.

    With `input.colour`, the pictures may be [count, height, width, 3], and the result is [count, 3, rows, cols].
    """
    from d2fab.data.objects import ObjectPlane

    pictures = np.array(pictures, order="C")
    is_colour = design.input.colour and pictures.shape[3:] == (len(CHANNELS),)
    if not (pictures.ndim == 3 or is_colour) or pictures.dtype != np.uint8:
        shape = "[count, height, width, 3]" if design.input.colour else "[count, height, width]"
        raise InputError(f"give pictures as uint8 {shape}, not {pictures.dtype} {pictures.shape}")
    if design.input.colour:
        pictures = in_colour(pictures)
    plane = ObjectPlane(geometry.grid, design.input, Robustness())
    return plane.on_grid(as_bright_on_dark(design, pictures))


def checked_objects(geometry: Geometry, objects: Tensor | NDArray[np.generic]) -> Tensor:
    """Return transmissions as a tensor. Pictures are refused, since they would be taken at another size."""
    import torch

    tensor = torch.as_tensor(objects)
    is_transmission = tensor.is_floating_point() or tensor.is_complex()
    shape = (len(CHANNELS), *geometry.grid.shape) if geometry.primaries else geometry.grid.shape
    if not is_transmission or tuple(tensor.shape[1:]) not in (shape, geometry.grid.shape):
        sides = ", ".join(map(str, shape))
        raise InputError(
            f"give objects as transmissions [batch, {sides}] on the layers' grid, not {tensor.dtype} "
            f"{list(tensor.shape)}; the method objects(pictures) places pictures there at the size of input.size"
        )
    return tensor


def as_bright_on_dark(design: Design, pictures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return pictures as the optics takes them, which is inverted if `input.invert` says so."""
    return 255 - pictures if design.input.invert else pictures
