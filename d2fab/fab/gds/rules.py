"""Design rules, on the polygons as written. Width and space lie between parallel edges that face each other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.units import short_length
from d2fab.fab.format import outer_size
from d2fab.fab.gds.database import at_least
from d2fab.fab.gds.die import Die, mask_name
from d2fab.fab.gds.pattern import Integers
from d2fab.fab.mendable import Mendable

_CONTACT_MASK_FEATURE = 1e-6
_LARGEST_USUAL_WAFER = 0.2


@dataclass(frozen=True)
class Flaws:
    """The places where one mask of one plate breaks one rule.

    Attributes:
        number: The plate's, from 1.
        layer: The mask's.
        rule: "width" or "space".
        boxes: The places in the plate's file, as `Pattern.narrow` gives them.
    """

    number: int
    layer: int
    rule: str
    boxes: Integers


def find_flaws(die: Die, levels: NDArray, number: int) -> Iterator[Flaws]:
    """Give the places where the masks of one plate, with these levels [row, col], are too narrow."""
    for layer in die.masks:
        pattern = die.mask(levels, number, layer)
        for rule, limit in _limits(die).items():
            boxes = pattern.narrow(limit, gaps=rule == "space")
            if len(boxes):
                yield Flaws(number, layer, rule, boxes)


def violations(die: Die, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    """Give what is too narrow on the masks, too deep to etch, or too large for a wafer."""
    yield from _narrow_features(die, geometry.layers, levels)
    settings = die.settings
    relief = geometry.plate.top - geometry.plate.bottom
    if relief > settings.max_depth:
        yield (
            f"the usual mask-and-etch process cannot make a relief {short_length(relief)} deep "
            f"(about {short_length(settings.max_depth)} at most); only deep etching of silicon goes further, "
            "and export.gds.max_depth sets the limit"
        )
    if max(die.grid.width, die.grid.height) > _LARGEST_USUAL_WAFER and not settings.wafer:
        yield (
            f"plates of {outer_size(geometry)} are larger than the usual wafer (200 mm); "
            "use fewer pixels, or give yours as export.gds.wafer"
        )


def _limits(die: Die) -> dict[str, int]:
    return {"width": at_least(die.settings.min_width, die.unit), "space": at_least(die.settings.min_space, die.unit)}


def _narrow_features(die: Die, plate_count: int, levels: Levels | None) -> Iterator[str]:
    finest = die.pixel - 2 * abs(die.bias)
    pixels_at_risk = finest < max(_limits(die).values())
    if pixels_at_risk and levels is not None:
        plates = list(levels)
    elif die.settings.has_marks:
        # No arrangement of pixels can break a rule, or none is known yet, so only the marks are left to check.
        plates = [np.zeros(die.grid.shape, np.uint8)] * plate_count
    else:
        plates = []
    flaws = [each for number, plate in enumerate(plates, 1) for each in find_flaws(die, plate, number)]
    if pixels_at_risk and (levels is None or flaws):
        wide_enough = (max(_limits(die).values()) + 2 * abs(die.bias)) * die.unit
        yield Mendable.by("layers.pitch", short_length(wide_enough), _pixels_too_fine(die, finest))
    for (_, _, on_plate), group in sorted(_grouped(die, flaws).items()):
        if levels is not None or not on_plate:
            yield _described(die, group, on_plate)


def _pixels_too_fine(die: Die, finest: int) -> str:
    pitch = die.grid.pitch
    limit = max(die.settings.min_width, die.settings.min_space)
    if pitch < _CONTACT_MASK_FEATURE <= limit:
        return (
            f"a contact mask cannot make a pitch of {short_length(pitch)} (about 1 um at best); it needs e-beam, "
            "and that writer's export.gds.min_width and min_space"
        )
    return (
        f"a lone pixel or gap is drawn {short_length(finest * die.unit)} wide, but the rules ask for up to "
        f"{short_length(limit)}; {_pixel_fix(die)}, or lower export.gds.min_width and min_space if your mask shop can"
    )


def _pixel_fix(die: Die) -> str:
    return "use a larger layers.pitch or less export.gds.bias" if die.bias else "use a larger layers.pitch"


def _grouped(die: Die, flaws: list[Flaws]) -> dict[tuple[int, str, bool], list[Flaws]]:
    """Gather all plates' flaws by their layer, their rule, and whether they lie on the plate or beside it."""
    corner = np.array([edges[-1] for edges in die.edges]) + abs(die.bias)
    groups = defaultdict(list)
    for each in flaws:
        inside = (np.abs(each.boxes[:, :4]) <= np.tile(corner, 2)).all(axis=1)
        for on_plate in np.unique(inside).tolist():
            groups[each.layer, each.rule, on_plate].append(replace(each, boxes=each.boxes[inside == on_plate]))
    return groups


def _described(die: Die, group: list[Flaws], on_plate: bool) -> str:
    """Describe one group of flaws in a line, with the worst place of any plate."""
    rule = group[0].rule
    numbers = np.concatenate([np.full(len(each.boxes), each.number) for each in group])
    boxes = np.concatenate([each.boxes for each in group])
    worst = np.argmin(boxes[:, 4])
    x, y = (boxes[worst, :2] + boxes[worst, 2:4]) / 2 * die.unit * 1e6  # in micrometres
    limit = getattr(die.settings, f"min_{rule}")
    places = "place" if len(boxes) == 1 else "places"
    among = "pixels" if on_plate else "marks"
    fix = _pixel_fix(die) if on_plate else "raise export.gds.mark_width"
    return (
        f"mask {mask_name(group[0].layer)} has a {rule} under {short_length(limit)} in {len(boxes):,} {places} among "
        f"the {among}, down to {short_length(boxes[worst, 4] * die.unit)} at x = {x:.10g} um, y = {y:.10g} um in "
        f"gds/layer_{numbers[worst]}.gds; {fix}, or lower export.gds.min_{rule} if your mask shop can"
    )
