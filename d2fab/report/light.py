"""Sample objects, and their light on the detectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.report.pictures import GLOW, GREY, ColourBar, picture, side_for

LIGHT_BAR = ColourBar(GLOW, "dark", "brightest")

_LIGHT_PIXELS, _OBJECT_PIXELS = 320_000, 50_000
_SURROUNDINGS = 1.4  # how far the pictures reach from the axis, over how far the detectors do


@dataclass(frozen=True)
class Sample:
    label: int
    name: str
    read_as: str
    correct: bool
    object: str
    light: str


@dataclass(frozen=True)
class Outline:
    """A detector, in pixels from the window's top left corner."""

    label: int
    sign: int
    left: float
    top: float
    side: float


def window(geometry: Geometry) -> Grid:
    """The centre of the grid that is shown. On the whole of it, the detectors may be too small to see."""
    reach = _SURROUNDINGS * max(max(abs(each.x), abs(each.y)) + each.size / 2 for each in geometry.detectors)
    return geometry.grid.within(reach)


def samples(geometry: Geometry, classes: Sequence[str], light: Mapping[str, NDArray[Any]]) -> list[Sample]:
    if not light:
        return []
    labels, read = light["labels"].tolist(), light["scores"].argmax(1).tolist()
    part = window(geometry)
    top, left = geometry.grid.margins((len(labels), *part.shape))
    intensities = light["intensity"][:, top : top + part.rows, left : left + part.cols]
    object_side, light_side = side_for(len(labels), _OBJECT_PIXELS), side_for(len(labels), _LIGHT_PIXELS)
    return [
        Sample(
            label,
            classes[label],
            classes[guess],
            guess == label,
            picture(shown, 0, 255, GREY, object_side, average=True),
            picture(intensity, 0, float(np.max(intensity)), GLOW, light_side, average=True),
        )
        for label, guess, shown, intensity in zip(labels, read, light["pictures"], intensities, strict=True)
    ]


def outlines(geometry: Geometry) -> list[Outline]:
    grid = window(geometry)
    return [
        Outline(
            detector.label,
            detector.sign,
            round((grid.width / 2 + detector.x - detector.size / 2) / grid.pitch, 2),
            round((grid.height / 2 - detector.y - detector.size / 2) / grid.pitch, 2),
            round(detector.size / grid.pitch, 2),
        )
        for detector in geometry.detectors
    ]
