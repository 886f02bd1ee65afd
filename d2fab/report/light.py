"""Sample objects, and their light on the detectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.report.pictures import GLOW, GREY, ColourBar, picture, side_for

LIGHT_BAR = ColourBar(GLOW, "dark", "brightest")

_LIGHT_PIXELS, _OBJECT_PIXELS = 320_000, 50_000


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
    """A detector, in pixels from the grid's top left corner."""

    label: int
    sign: int
    left: float
    top: float
    side: float


def samples(classes: Sequence[str], light: Mapping[str, NDArray[Any]]) -> list[Sample]:
    if not light:
        return []
    labels, read = light["labels"].tolist(), light["scores"].argmax(1).tolist()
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
        for label, guess, shown, intensity in zip(labels, read, light["pictures"], light["intensity"], strict=True)
    ]


def outlines(geometry: Geometry) -> list[Outline]:
    grid = geometry.grid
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
