"""The pictures of an assembly sheet, drawn from the geometry of the parts. The sheet gives the colours."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from d2fab.design.detectors import Detector
from d2fab.design.geometry import Geometry
from d2fab.fab.kit.model import Picture, Station

if TYPE_CHECKING:
    from shapely import Geometry as Shape

Label = tuple[str, float, float, float]  # the text, the x and y of its centre, and its height, in metres
Box = tuple[float, float, float, float]  # left, bottom, right and top, in metres

# Sizes in the drawings' own units.
_SIDE = 1000  # of a front view
_LENGTH = 640  # of the bench in a side view
_HEIGHT = 190  # of its tallest part
_THINNEST = 3
_TAG_ROOM = 22
_TEETH = 14  # that stand for a relief
_MOST_NAMED = 30  # classes, in a caption


def side_view(stations: Sequence[Station], holder: Sequence[Box] = ()) -> Picture:
    """Draw the bench from the side, true to scale along the beam.

    Args:
        stations: The parts in the beam.
        holder: The pieces of what holds them, each from z to z and from height to height about the axis.
    """
    ends = [z for station in stations for z in station.span] + [z for box in holder for z in (box[0], box[2])]
    start = min(ends)
    along = _LENGTH / (max(ends) - start)
    across = _HEIGHT / max(station.height for station in stations)
    lowest = max([_HEIGHT / 2, *(-box[1] * across for box in holder)])
    top = -_HEIGHT / 2 - 52
    svg = _svg(-110, top, _LENGTH + 170, lowest - top + 12, "side")

    SubElement(svg, "path", {"class": "beam", "d": f"M-100 0H{_LENGTH}M-42 -7l12 7l-12 7"})
    _text(svg, "light", -72, -14)
    for left, bottom, right, upper in holder:
        _rectangle(svg, "holder", (left - start) * along, -upper * across, (right - start) * along, -bottom * across)
    last_tag = -math.inf
    for station in stations:
        left, right = ((z - start) * along for z in station.span)
        half = station.height * across / 2
        _draw_station(svg, station, left, max(right, left + _THINNEST), half)
        is_end = station is stations[0] or station is stations[-1]
        if is_end or left - last_tag >= _TAG_ROOM:
            _text(svg, station.tag, (left + right) / 2, -_HEIGHT / 2 - (38 if is_end else 16))
        if not is_end and left - last_tag >= _TAG_ROOM:
            last_tag = left

    caption = "From the side. Distances along the beam are to scale, and heights have a scale of their own."
    if stations[-1].is_far:
        caption += " The far field is drawn nearer than it is."
    if any(station.has_relief for station in stations):
        caption += " Teeth mark the side of the relief."
    if any(station.foil for station in stations):
        caption += " Red marks the face that is made opaque."
    return Picture(caption, tostring(svg, encoding="unicode"))


def front_view(caption: str, shapes: "Sequence[tuple[str, Shape]]", labels: Iterable[Label] = ()) -> Picture:
    """Draw a flat part as it is seen from the detectors.

    Args:
        caption: Says what it is.
        shapes: Areas in metres about the axis, each after its style: "solid", "foil", "pixels" or "dark".
        labels: Text to put on it.
    """
    import shapely

    reach = np.abs(shapely.total_bounds([shape for _, shape in shapes])).max()
    svg, scale = _square(reach)
    for style, shape in shapes:
        rings = shapely.get_rings(shapely.get_parts(shape))
        outline = "".join(_ring(shapely.get_coordinates(ring)[:-1] * scale) for ring in rings)
        SubElement(svg, "path", {"class": style, "d": outline})
    _add_labels(svg, labels, scale)
    return Picture(caption, tostring(svg, encoding="unicode"))


def detector_map(geometry: Geometry, classes: Sequence[str]) -> Picture:
    """Draw the detectors within the outline of their plane, each with its class unless they are a camera's pixels."""
    grid = geometry.output_grid
    svg, scale = _square(max(grid.width, grid.height) / 2)
    right = grid.width / 2 * scale
    top = grid.height / 2 * scale
    _rectangle(svg, "pixels", -right, -top, right, top)
    for each in geometry.openings:
        half = each.size / 2 * scale
        x = each.x * scale
        y = -each.y * scale
        if each.is_round:
            circle = f"M{x - half:.1f} {y:.1f}a{half:.1f} {half:.1f} 0 1 0 0 -0.01Z"
            SubElement(svg, "path", {"class": "opening", "d": circle})
        else:
            _rectangle(svg, "opening", x - half, y - half, x + half, y + half)
    size = geometry.across_detector()
    if geometry.camera or len(geometry.openings) == 1:
        caption = f"Where the light is read, from behind. Each {geometry.detectors[0].shape} is {size} wide."
        return Picture(caption, tostring(svg, encoding="unicode"))
    _add_labels(svg, detector_labels(geometry), scale)
    caption = f"The detectors from behind, looking back at the source. Each is {size} wide."
    return Picture(caption + class_key(classes), tostring(svg, encoding="unicode"))


def detector_name(detector: Detector, geometry: Geometry) -> str:
    """Return a detector's class, with its sign if each class has two."""
    if not geometry.differential:
        return f"{detector.label}"
    return f"{detector.label}+" if detector.sign > 0 else f"{detector.label}-"


def detector_labels(geometry: Geometry) -> list[Label]:
    """Return a label that fits within each detector."""
    named = [(detector_name(each, geometry), each) for each in geometry.openings]
    return [(name, each.x, each.y, each.size * 1.5 / (len(name) + 1)) for name, each in named]


def class_key(classes: Sequence[str]) -> str:
    """Return a sentence that says which class each number stands for, unless the numbers are the names."""
    if all(name == str(number) for number, name in enumerate(classes)):
        return ""
    if len(classes) > _MOST_NAMED:
        return " The numbers count the classes of manifest.json from 0."
    return f" The classes are {', '.join(f'{number}: {name}' for number, name in enumerate(classes))}."


def _draw_station(svg: Element, station: Station, left: float, right: float, half: float) -> None:
    if station.has_relief:
        rise = 2 * half / (2 * _TEETH + 1)
        depth = max((right - left) / 2, _THINNEST)
        teeth = f"v{rise:.1f}h{-depth:.1f}v{rise:.1f}h{depth:.1f}" * _TEETH
        right = max(right, left + 2 * _THINNEST)
        outline = f"M{left:.1f} {-half:.1f}H{right:.1f}{teeth}V{half:.1f}H{left:.1f}Z"
        SubElement(svg, "path", {"class": "solid", "d": outline})
    else:
        _rectangle(svg, "solid", left, -half, right, half)
    if station.foil:
        x = left - 1 if station.foil == "upstream" else right + 1
        SubElement(svg, "path", {"class": "coat", "d": f"M{x:.1f} {-half:.1f}v{half / 2:.1f}m0 {half:.1f}V{half:.1f}"})


def _svg(left: float, top: float, width: float, height: float, style: str) -> Element:
    return Element("svg", {"viewBox": f"{left:.0f} {top:.0f} {width:.0f} {height:.0f}", "class": style, "role": "img"})


def _square(reach: float) -> tuple[Element, float]:
    """Return a drawing that reaches this far from the axis, in metres, and its units in a metre."""
    return _svg(-_SIDE / 2, -_SIDE / 2, _SIDE, _SIDE, "front"), 0.49 * _SIDE / reach


def _rectangle(svg: Element, style: str, left: float, top: float, right: float, bottom: float) -> None:
    SubElement(svg, "path", {"class": style, "d": f"M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}Z"})


def _ring(points: NDArray[np.float64]) -> str:
    """SVG's y points down."""
    return "M" + "L".join(f"{x:.1f} {-y:.1f}" for x, y in points) + "Z"


def _text(svg: Element, words: str, x: float, y: float) -> Element:
    text = SubElement(svg, "text", {"x": f"{x:.1f}", "y": f"{y:.1f}"})
    text.text = words
    return text


def _add_labels(svg: Element, labels: Iterable[Label], scale: float) -> None:
    for words, x, y, height in labels:
        # As a style, since the style sheet of another drawing on the page would overrule an attribute.
        _text(svg, words, x * scale, -y * scale).set("style", f"font-size: {height * scale:.1f}px")
