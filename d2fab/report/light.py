"""Sample objects, and their light on the plane of the detectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.report.pictures import GLOW, ColourBar, object_picture, picture, side_for

LIGHT_BAR = ColourBar(GLOW, "dark", "brightest")

# The pixels that all pictures of one kind share.
_LIGHT_PIXELS = 320_000
_OBJECT_PIXELS = 50_000
_SURROUNDINGS = 1.4  # how far the pictures reach from the axis, over how far the detectors do


@dataclass(frozen=True)
class Sample:
    """One test picture, and what the stack makes of it.

    Attributes:
        label: The number of its true class.
        name: The name of that class.
        read_as: The name of the class with the highest score.
        object: A picture of the object.
        light: A picture of the intensity within the `window`, scaled to its own brightest point.
    """

    label: int
    name: str
    read_as: str
    correct: bool
    object: str
    light: str


@dataclass(frozen=True)
class Outline:
    """A detector's square, in pixels from the top left corner of the `window`, with the radius of its corners."""

    label: int
    sign: int
    left: float
    top: float
    side: float
    rounding: float


def window(geometry: Geometry) -> Grid:
    """Return the centre of the grid that is shown. On the whole grid, the detectors may be too small to see."""
    furthest = max(max(abs(each.x), abs(each.y)) + each.size / 2 for each in geometry.openings)
    return geometry.grid.within(_SURROUNDINGS * furthest)


def samples(geometry: Geometry, classes: Sequence[str], light: Mapping[str, NDArray[Any]]) -> list[Sample]:
    """Make pictures of the objects in light.npz and of their light. Without its arrays, there are none."""
    if not light:
        return []
    count = len(light["labels"])
    shown = window(geometry)
    top, left = geometry.grid.margins((count, *shown.shape))
    found = []
    for number, label in enumerate(light["labels"].tolist()):
        read_as = int(light["scores"][number].argmax())
        intensity = light["intensity"][number, top : top + shown.rows, left : left + shown.cols]
        sample = Sample(
            label=label,
            name=classes[label],
            read_as=classes[read_as],
            correct=read_as == label,
            object=object_picture(light["pictures"][number], side_for(count, _OBJECT_PIXELS)),
            light=picture(intensity, 0, float(intensity.max()), GLOW, side_for(count, _LIGHT_PIXELS), average=True),
        )
        found.append(sample)
    return found


def outlines(geometry: Geometry) -> list[Outline]:
    """Return where each detector lies in the pictures of the light."""
    return outlines_on(geometry, window(geometry))


def outlines_on(geometry: Geometry, grid: Grid) -> list[Outline]:
    """Return where each detector lies in a picture of any centred grid."""
    return [
        Outline(
            label=-1 if geometry.camera else detector.label,
            sign=detector.sign,
            left=round((grid.width / 2 + detector.x - detector.size / 2) / grid.pitch, 2),
            top=round((grid.height / 2 - detector.y - detector.size / 2) / grid.pitch, 2),
            side=round(detector.size / grid.pitch, 2),
            rounding=round(detector.is_round * detector.size / grid.pitch / 2, 2),
        )
        for detector in geometry.openings
    ]
