"""The holder: a trough with an upright slot for each card. It has no overhang, so it prints without supports.

In its file the light travels along +x, and x is the manifest's z. The file's y is the design's x, and the file's z
is the design's y plus `axis_height`. All lengths are in metres.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.fab.stl.card import card_notch, card_side, card_thickness, foil_thickness, rim_width
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.terrain import Terrain, bare_ground, smallest_length


@dataclass(frozen=True)
class Slot:
    """The slot of one `part`. It runs from `start` to `end` along the beam, and the part's `face` rests at `datum`.

    The first `substrate` metres of a plate's slot hold its substrate, which has no notch and so meets no rib.
    """

    part: str
    face: str
    datum: float
    start: float
    end: float
    substrate: float = 0.0


@dataclass(frozen=True)
class Holder:
    """The sizes of a holder.

    Attributes:
        slots: In the order in which the light meets them.
        clearance: How much wider a slot is than its card, both along the beam and across it.
        card: The side of a card.
        wall: The thickness of the base and of the walls, and how far the walls overlap a card.
    """

    slots: tuple[Slot, ...]
    clearance: float
    card: float
    wall: float

    @property
    def axis_height(self) -> float:
        """The height of the optical axis above the table."""
        return self.wall + self.card / 2

    @property
    def size(self) -> tuple[float, float, float]:
        """The length, width and height of the whole."""
        length = self.slots[-1].end - self.slots[0].start + 2 * self.wall
        width = self.card + self.clearance + 2 * self.wall
        height = self.axis_height + self.card / 4
        return length, width, height

    @property
    def rib_width(self) -> float:
        """The width of the rib in each slot, over which a card's notch fits."""
        return self.wall - self.clearance

    def partitions(self) -> list[tuple[float, Slot, Slot]]:
        """Return the room between each two slots, followed by those two."""
        return [(after.start - before.end, before, after) for before, after in pairwise(self.slots)]


def plan_holder(design: Design, geometry: Geometry) -> Holder | None:
    """Return the holder's sizes, or None if the design asks for no holder."""
    settings = stl_settings(design)
    if not settings.holder:
        return None
    clearance = float(settings.clearance)
    width = card_thickness(geometry) + foil_thickness(geometry) + clearance
    substrate = geometry.plate.substrate.thickness
    face = geometry.plate.first_face
    *plates, detectors = geometry.mounts()
    slots: tuple[Slot, ...] = (
        Slot("object", "downstream face", 0.0, -width, 0.0),
        *(Slot(f"plate {number}", face, z, z, z + substrate + width, substrate) for number, z in enumerate(plates, 1)),
        Slot("detector aperture", "upstream face", detectors, detectors, detectors + width),
    )
    if geometry.is_far:
        slots = slots[:-1]
    return Holder(slots, clearance, card_side(geometry), rim_width(geometry) / 2)


def check_holder(holder: Holder) -> None:
    """Raise KeyProblem if the clearance leaves no rib or no wall, or is too small for the file's numbers."""
    key = "export.stl.clearance"
    clearance = short_length(holder.clearance)
    least = smallest_length(max(holder.size))
    if holder.clearance > holder.wall / 2:
        most = short_length(0.99 * holder.wall / 2)
        raise KeyProblem(key, f"{clearance} would leave too little of the holder's key; give at most {most}")
    if holder.clearance < 2 * least:
        problem = f"an STL of a holder {short_length(max(holder.size))} long cannot resolve {clearance}"
        raise KeyProblem(key, f"{problem}; give at least {short_length(2.01 * least)}")
    for room, before, after in holder.partitions():
        if room < least:
            raise KeyProblem(
                "export.stl.holder",
                f"no wall is left between the slots of {before.part} and {after.part}; widen layers.spacing there by "
                f"more than {short_length(least - room)}, lower {key} from {clearance}, or remove this key",
            )


def holder_terrain(holder: Holder, design: Design, geometry: Geometry) -> Terrain:
    """Return the holder's solid, as areas of its floor plan with their heights."""
    from shapely import box, union_all

    wall = holder.wall
    _, width, height = holder.size
    play = holder.clearance / 2
    half_card = holder.card / 2
    start = holder.slots[0].start - wall
    end = holder.slots[-1].end + wall

    base = box(start, -width / 2, end, width / 2)
    beam = box(start, wall - half_card, end, half_card - wall)
    slots = union_all([box(slot.start, -half_card - play, slot.end, half_card + play) for slot in holder.slots])
    # Between cards that are well apart only the base and two rails remain. The rest are gates that hold the cards.
    bays = union_all(
        [
            box(before.end + wall, -width / 2, after.start - wall, width / 2)
            for room, before, after in holder.partitions()
            if room > 3 * wall
        ]
    )
    gates = base if bays.is_empty else base.difference(bays)
    left, bottom, right, top = card_notch(design, geometry).bounds
    ribs = slots.intersection(box(start, left + play, end, right - play))
    for slot in holder.slots:
        if slot.substrate:
            ribs = ribs.difference(box(slot.start, -half_card, slot.start + slot.substrate + play, half_card))
    return bare_ground().with_heights(
        [
            (base, wall),
            (base.difference(beam), 3 * wall),  # the rails
            (gates, 2 * wall),  # the sills under the beam
            (gates.difference(beam), height),  # the posts beside it
            (slots, wall),
            (ribs, wall + top - bottom - play),
        ]
    )


def holder_facts(holder: Holder) -> dict[str, Any]:
    """Return the holder's sizes and how to load it, for report.json."""
    return {
        "clearance": holder.clearance,
        "size": list(holder.size),
        "axis_height": holder.axis_height,
        "slots": [
            {"part": slot.part, "datum_face": slot.face, "z": slot.datum, "width": slot.end - slot.start}
            for slot in holder.slots
        ],
        "orientation": (
            "Print the holder on its base. Light travels along its file's +x. Lower each card with its notch over the "
            "rib: a plate's number and relief then face the detectors' end. Press the object towards the detectors, "
            "and every other card towards the source. A plate's foil goes on its downstream face; a stencil's and the "
            "aperture plate's go on the datum face."
        ),
    }
