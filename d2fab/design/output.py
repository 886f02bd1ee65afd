"""The plane behind the last gap, where it is not the layers' own window: one of another size, or the far field.

In the far field, a place (x, y) is a direction: the sines of its two angles to the beam's own direction.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from d2fab.design.grid import Grid
from d2fab.design.units import format_angle, format_length, parse_angle, parse_length, short_length
from d2fab.design.values import KeyProblem, Size, Table, context_of

if TYPE_CHECKING:
    from d2fab.design.schema import Design

MOST_SAMPLES = 4096  # across an output plane, and across the spectrum that leads to it
_SAMPLES_A_SPECKLE = 3  # of λ / D in the far field. Two would only just hold its intensity.
_SURROUNDINGS = 1.25  # how far the far field is sampled, over how far the target reaches
_FRESNEL_ZONES = 3  # beside a ray, in which its light still counts
_ANGLE_UNITS = ("deg", "°", "rad")


class Output(Table):
    """The [output] table: a detectors' plane with a size and samples of its own."""

    size: Size = Field(description="the side of the square about the axis in which the light is found")
    pitch: Size | None = Field(None, description="the distance between its samples. By default it is `layers.pitch`")


@dataclass(frozen=True)
class Extent:
    """A distance across the output plane as a design gives it: a length in metres, or an angle in radians."""

    value: float
    is_angle: bool = False

    @property
    def on_plane(self) -> float:
        """The length in metres, or the sine of the angle."""
        return math.sin(self.value) if self.is_angle else self.value

    def __str__(self) -> str:
        return format_angle(self.value) if self.is_angle else format_length(self.value)


def _read_extent(text: object, info: ValidationInfo) -> Extent:
    if not str(text).rstrip().endswith(_ANGLE_UNITS):
        return Extent(parse_length(text, context_of(info).wavelength))
    angle = parse_angle(text)
    if abs(angle) > math.pi / 2:
        raise ValueError(f"{text!r} is out of range; give an angle of at most 90 deg")
    return Extent(angle, is_angle=True)


def _read_size(text: object, info: ValidationInfo) -> Extent:
    size = _read_extent(text, info)
    if size.value <= 0:
        raise ValueError(f"{text!r} is out of range; give a length or an angle greater than 0")
    return size


_AS_TEXT = (PlainSerializer(str), WithJsonSchema({"type": "string", "format": "length or angle"}))
Coordinate = Annotated[Extent, PlainValidator(_read_extent), *_AS_TEXT]
Width = Annotated[Extent, PlainValidator(_read_size), *_AS_TEXT]


@dataclass(frozen=True)
class OutputPlane:
    """Where the light is sampled behind the last gap.

    Attributes:
        grid: The samples. In the far field its pitch is a difference of sines.
        far_distance: For the far field, the distance in metres from which a screen sees it. It is 0 for a plane.
        beam_side: For the far field, the side of the square that holds the beam as designed, which is its zeroth order.
    """

    grid: Grid
    far_distance: float = 0
    beam_side: float = 0


@dataclass(frozen=True)
class Walks:
    """How far sideways the plane waves may walk that make up the light on an output plane, in metres.

    Attributes:
        kept: Those that walk less are kept whole, since they can land on the plane.
        dropped: Those that walk more are left out. The others fade.
        period: The distance after which their sum repeats. None that is kept reaches the plane from a repeat.
    """

    kept: float
    dropped: float
    period: float

    @classmethod
    def between(cls, first: float, second: float, wavelength: float, distance: float) -> Walks:
        """Return the walks from a window of one side to a window of another, so far behind it."""
        fringes = _FRESNEL_ZONES * math.sqrt(wavelength * abs(distance))
        kept = (first + second) / 2 + fringes
        dropped = 1.25 * kept + fringes
        return cls(kept, dropped, period=kept + dropped)

    def waves(self, pitch: float, wavelength: float, distance: float) -> int:
        """Return how many plane waves along one axis carry light that is sampled at `pitch`. The number is odd."""
        steepest = self.dropped / math.hypot(self.dropped, distance)
        is_near = abs(distance) < wavelength  # evanescent waves still arrive
        highest = 1 / (2 * pitch) if is_near else min(steepest / wavelength, 1 / (2 * pitch))
        return 2 * math.floor(highest * self.period) + 1


def far_distance(design: Design) -> float:
    """Return the distance from which a screen sees the far field: Fraunhofer's 2 D² / λ, and well beyond all parts."""
    layers = design.layers
    side = max(layers.pixels) * layers.pitch
    last_parts = [each.at + each.depth for each in design.elements if each.gap == layers.count]
    distance = max(2 * side**2 / design.light.wavelength, 10 * side, 2 * max(last_parts, default=0))
    return float(f"{distance:.2g}")


def far_field(layers: Grid, wavelength: float, reach: float, distance: float) -> OutputPlane:
    """Return the far field of some layers, sampled a little beyond a target that reaches this sine from the axis."""
    speckle = wavelength / max(layers.width, layers.height)
    side = 2 * min(max(_SURROUNDINGS * reach, reach + 2 * speckle), 1)
    pitch = max(speckle / _SAMPLES_A_SPECKLE, min(side / MOST_SAMPLES, speckle / 2))
    samples = 2 * math.ceil(side / pitch / 2) + 1  # one of them is on the axis
    return OutputPlane(Grid(samples, samples, pitch), distance)


def scaled_plane(table: Output, layers: Grid, wavelength: float, distance: float) -> OutputPlane:
    """Return the plane of an [output] table, at this distance behind the last layer.

    Raises:
        KeyProblem: If it needs too many samples.
    """
    pitch = table.pitch or layers.pitch
    samples = math.ceil(table.size / pitch - 1e-9)
    if not 2 <= samples <= MOST_SAMPLES:
        advice = f"give {short_length(table.size / MOST_SAMPLES)} to {short_length(table.size / 2)}"
        raise KeyProblem("output.pitch", f"the plane would be {samples:,} samples across; {advice}")
    walks = Walks.between(max(layers.width, layers.height), table.size, wavelength, distance)
    if walks.waves(layers.pitch, wavelength, distance) > MOST_SAMPLES:
        advice = 'make it smaller, or end layers.spacing with "far" and give the target in angles'
        raise KeyProblem("output.size", f"so wide a plane needs over {MOST_SAMPLES:,} plane waves a side; {advice}")
    return OutputPlane(Grid(samples, samples, pitch))


def short_angle(sine: float) -> str:
    """Write a direction in four digits, for a message."""
    return f"{math.degrees(math.asin(min(max(sine, -1), 1))):z.4g} deg"
