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
    colours: Colours
    low: str
    high: str


def side_for(count: int, pixels: int) -> int:
    """The longest side that lets `count` pictures share so many pixels. A pixel adds up to 1.4 bytes to the page."""
    return min(math.isqrt(pixels // count), _LONGEST_SIDE)


def picture(values: NDArray[Any], low: float, high: float, colours: Colours, side: int, average: bool = False) -> str:
    """A data URI. A large array loses rows and columns, which keeps its range, unless it is to be averaged."""
    shares = Image.fromarray(np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).astype(np.float32))
    shares.thumbnail((side, side), Image.Resampling.BOX if average else Image.Resampling.NEAREST, reducing_gap=None)
    image = Image.fromarray(np.rint(255 * np.clip(np.asarray(shares), 0, 1)).astype(np.uint8))
    image.putpalette(_palette(colours))
    buffer = io.BytesIO()
    image.save(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _palette(colours: Colours) -> bytes:
    channels = np.array([ImageColor.getrgb(colour) for colour in colours]).T
    stops = np.linspace(0, 255, len(colours))
    return np.rint([np.interp(np.arange(256), stops, channel) for channel in channels]).T.astype(np.uint8).tobytes()
