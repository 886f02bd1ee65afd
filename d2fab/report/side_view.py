"""The stack as seen from the side, laid out for the macro `stack` of templates/parts.html."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from d2fab.design.plate import Levels
from d2fab.report.charts import round_up
from d2fab.report.mounting import Mounting

# The most that the drawing takes, without its labels.
_WIDTH = 520
_HEIGHT = 260
# Height over length. Beyond these, a drawing that is true to scale shows nothing.
_FLATTEST = 0.06
_TALLEST = 1.0
# The room that labels need, at the size that they have on a phone.
_NUMBER_ROOM = 34
_DIGIT_ROOM = 11
_MOST_STEPS = 200  # in the outline of one relief


class Label(NamedTuple):
    """Some text, centred at x."""

    x: float
    text: str


@dataclass(frozen=True)
class SideView:
    """A drawing in its own units, where x runs along the beam from the object, and y downwards from the axis.

    Attributes:
        stretch: How much taller than true it is drawn.
        layers: The SVG path of a cut through the middle of each layer.
        elements: The x of each fixed element.
        detectors: The y of the top and of the bottom of each row of detectors.
        numbers: The labels of the layers.
        tags: The labels of the fixed elements.
        distances: The labels of the ruler.
    """

    length: float
    height: float
    stretch: float
    object_height: float
    layers: list[str]
    elements: list[float]
    detectors: list[tuple[float, float]]
    numbers: list[Label]
    tags: list[Label]
    distances: list[Label]


def side_view(mounting: Mounting, levels: Levels) -> SideView:
    """Lay out the object, the layers with their relief, the fixed elements and the detectors."""
    geometry = mounting.geometry
    *layer_positions, length = mounting.positions
    height = max(geometry.grid.height, geometry.object_size)
    stretch = _stretch(height / length)
    along = min(_WIDTH / length, _HEIGHT / (height * stretch))  # units of the drawing in a metre
    across = along * stretch

    cuts = geometry.plate.substrate.thickness + geometry.plate.thickness(levels[:, :, geometry.grid.cols // 2])
    if not mounting.hardware.has_relief:
        cuts = np.zeros_like(cuts)
    outlines = [
        _outline(z * along, cut * along, geometry.grid.height * across)
        for z, cut in zip(layer_positions, cuts, strict=True)
    ]
    spans = np.array([(-each.y - each.size / 2, -each.y + each.size / 2) for each in geometry.detectors])
    spans *= geometry.grid.height / geometry.output_grid.height  # a plane of another size is drawn as high as a layer
    detector_spans = set(map(tuple, spans.clip(-height / 2, height / 2).tolist()))

    numbers = [Label(round(z * along, 1), str(number)) for number, z in enumerate(layer_positions, start=1)]
    tags = [Label(round(element.z * along, 1), element.tag) for element in mounting.elements]
    distances = [
        Label(round(part.z * along, 1), "far" if part.is_far else mounting.distance(part.z))
        for part in mounting.parts()
    ]
    distance_room = _DIGIT_ROOM * (len(distances[-1].text) + 1)
    return SideView(
        length=round(length * along, 1),
        height=round(height * across, 1),
        stretch=stretch,
        object_height=round(geometry.object_size * across, 1),
        layers=outlines,
        elements=[tag.x for tag in tags],
        detectors=[(round(top * across, 1), round(bottom * across, 1)) for top, bottom in sorted(detector_spans)],
        numbers=_spaced(numbers, _NUMBER_ROOM),
        tags=_spaced(tags, _NUMBER_ROOM),
        distances=_spaced([Label(0, "0"), *distances], distance_room),
    )


def _stretch(aspect: float) -> float:
    """Return a round factor that brings a ratio of height to length into the range that can be read."""
    if aspect < _FLATTEST:
        return round_up(2 * _FLATTEST / aspect)
    if aspect > 2 * _TALLEST:
        return 1 / round_up(aspect / _TALLEST)
    return 1


def _outline(flat_side: float, thickness: NDArray[np.float64], height: float) -> str:
    """Return a path that goes down the steps of the relief, and back up the flat side."""
    shown = thickness[:: math.ceil(len(thickness) / _MOST_STEPS)]
    bottoms = np.linspace(-height / 2, height / 2, len(shown) + 1)[1:]
    steps = "".join(f"H{flat_side + step:.1f}V{y:.1f}" for step, y in zip(shown, bottoms, strict=True))
    return f"M{flat_side:.1f} {-height / 2:.1f}{steps}H{flat_side:.1f}Z"


def _spaced(labels: Sequence[Label], room: float) -> list[Label]:
    """Keep the last label, and those before it that do not run into each other."""
    if not labels:
        return []
    *others, last = labels
    kept: list[Label] = []
    for label in others:
        clears_previous = not kept or label.x - kept[-1].x >= room
        if clears_previous and last.x - label.x >= room:
            kept.append(label)
    return [*kept, last]
