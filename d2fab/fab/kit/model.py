"""What a format says about the bench that its files are for. Lengths are in metres."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["print", "cut", "order", "make", "show", "buy"]


@dataclass(frozen=True)
class Item:
    """A row of the parts list.

    Attributes:
        action: How to get it.
        name: What it is.
        count: How many are needed.
        files: The files that it is made from, from the build's folder. They are alternatives.
        note: Its size, its material or whatever else must be known to get the right one.
    """

    action: Action
    name: str
    count: int = 1
    files: tuple[str, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class Station:
    """A part that stands in the beam.

    Attributes:
        name: What the sheet calls it.
        tag: Its short label in the side view.
        z: Where its `face` lies along the beam, from the object.
        face: The face that sets its position.
        thickness: How far it reaches downstream from that face. A negative one reaches upstream.
        height: Its size across the beam.
        remark: Which way it faces, and what else to mind.
        has_relief: Whether its downstream face is a relief.
        foil: The face that an opaque foil lies on, if any does.
        is_far: Whether it is in the far field, so that `z` is only where it is drawn.
    """

    name: str
    tag: str
    z: float
    face: str
    thickness: float
    height: float
    remark: str = ""
    has_relief: bool = False
    foil: Literal["upstream", "downstream"] | None = None
    is_far: bool = False

    @property
    def span(self) -> tuple[float, float]:
        """The z of its upstream face, and of its downstream face."""
        return min(self.z, self.z + self.thickness), max(self.z, self.z + self.thickness)


@dataclass(frozen=True)
class Picture:
    """A drawing as an SVG element, in which any text of the user's is escaped already."""

    caption: str
    svg: str


@dataclass(frozen=True)
class Kit:
    """All that the parts list and the assembly sheet say.

    Attributes:
        title: What kind of bench this is.
        items: The parts list.
        steps: What to do, in order.
        stations: The parts in the beam, in the order in which the light meets them.
        overview: The whole bench.
        details: Single parts.
        objects: The test objects.
    """

    title: str
    items: tuple[Item, ...]
    steps: tuple[str, ...]
    stations: tuple[Station, ...]
    overview: Picture
    details: tuple[Picture, ...] = ()
    objects: tuple[Picture, ...] = ()
