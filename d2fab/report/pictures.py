"""Arrays as PNG pictures that sit inside the page."""

import base64
import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

Colours = tuple[str, ...]  # evenly spaced, from the lowest value to the highest

# Each can be read without telling red from green.
HEIGHT: Colours = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
GLOW: Colours = ("#000004", "#57106e", "#bc3754", "#f98e09", "#fcffa4")
SIGNED: Colours = ("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b")
SHARE: Colours = ("#ffffff", "#9ecae1", "#08519c")
GREY: Colours = ("#000000", "#ffffff")

_LONGEST_SIDE = 512


@dataclass(frozen=True)
class ColourBar:
    """The colours of a picture, with the labels of their two ends."""

    colours: Colours
    low: str
    high: str


def side_for(count: int, pixels: int) -> int:
    """Return the longest side that lets `count` pictures share so many pixels, of up to 1.4 bytes each on the page."""
    return min(math.isqrt(pixels // count), _LONGEST_SIDE)


def picture(values: NDArray[Any], low: float, high: float, colours: Colours, side: int, average: bool = False) -> str:
    """Return an array as a PNG picture in a data URI.

    Args:
        values: An array [row, col].
        low: The value that gets the first of the colours.
        high: The value that gets the last.
        colours: Those in between are interpolated.
        side: The most pixels along either side.
        average: Whether to average a larger array. Otherwise it loses rows and columns, which keeps its range.
    """
    shares = np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1))
    reduced = Image.fromarray(shares.astype(np.float32))
    resampling = Image.Resampling.BOX if average else Image.Resampling.NEAREST
    reduced.thumbnail((side, side), resampling, reducing_gap=None)
    image = Image.fromarray(np.rint(255 * np.clip(np.asarray(reduced), 0, 1)).astype(np.uint8))
    image.putpalette(_palette(colours))
    return _data_uri(image)


def object_picture(values: NDArray[np.uint8], side: int) -> str:
    """Return a data set's picture, [row, col] in grey or [row, col, 3] in colour, averaged down to at most `side`."""
    if values.ndim == 2:
        return picture(values, 0, 255, GREY, side, average=True)
    image = Image.fromarray(values)
    image.thumbnail((side, side), Image.Resampling.BOX, reducing_gap=None)
    return _data_uri(image)


def _data_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _palette(colours: Colours) -> bytes:
    """Return 256 colours as red, green and blue bytes."""
    channels = np.array([ImageColor.getrgb(colour) for colour in colours]).T
    stops = np.linspace(0, 255, len(colours))
    ramps = [np.interp(np.arange(256), stops, channel) for channel in channels]
    return np.rint(ramps).T.astype(np.uint8).tobytes()
