"""What stands in the beam's way. Only the active areas count: housings and mounts need more room.

The stops of the beam are numbered along it: 0 is the object, 1 is the first layer, and the last is the camera. Gap k
runs from stop k to stop k + 1. `halves` always holds the beam's half-width at each stop, as `half_widths` gives it.
"""

import math
from collections.abc import Iterator

import numpy as np

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.slm.fold import Fold

_TOUCHING = 1e-9  # metres


def half_widths(design: Design, geometry: Geometry) -> list[float]:
    """Return half the width along x of the light that counts: at the object, at each layer and at the detectors."""
    at_layer = geometry.grid.width / 2
    at_object = min(design.robustness.reach(design.input.size), at_layer)
    at_detectors = max(abs(detector.x) + detector.size / 2 for detector in geometry.detectors)
    if geometry.is_far:  # the beam is still about as wide as a layer where the lens takes it
        at_detectors = at_layer
    return [at_object, *[at_layer] * geometry.layers, at_detectors]


def mirror_clearances(fold: Fold, halves: list[float]) -> dict[str, float]:
    """Return the room between the mirror's edges and the beams next to them. It is negative where one is clipped.

    Each edge must catch the beam on its inner side, and let the one on its outer side by. Each key names a beam.
    """
    mirror = fold.mirror
    if mirror is None:
        return {}
    last = len(fold.tiles)
    # The edge's x, the direction to the mirror's middle, the nearest layer, and the gap and name of the outer beam.
    edges = ((mirror.low, 1, 1, 0, "from the object"), (mirror.high, -1, last, last, "to the camera"))
    clearances = {}
    for edge, inwards, layer, outer_gap, outer_beam in edges:
        inside = inwards * (fold.axis[layer, 0] - edge)
        inner_gap = outer_gap + inwards
        caught = inside + mirror.distance * fold.tangents[inner_gap, 0] - halves[layer]
        clearances[f"between layers {inner_gap} and {inner_gap + 1}"] = float(caught)
        if fold.depths[outer_gap] > mirror.distance - _TOUCHING:
            half = _half_width(fold, halves, layer, outer_gap, mirror.distance)
            clearances[outer_beam] = float(mirror.distance * fold.tangents[outer_gap, 0] - inside - half)
    return clearances


def clipping(fold: Fold, halves: list[float]) -> Iterator[str]:
    """Give a broken rule for each beam that the mirror's edge cuts."""
    for beam, room in mirror_clearances(fold, halves).items():
        # Whole pixels leave tiles that touch up to half a pixel closer than the beams are.
        if room < -fold.device.pitch:
            change = "wider" if beam.startswith("between") else "narrower"
            yield (
                f"the mirror's edge clips {short_length(-room)} off the beam {beam}; make export.slm.fold_mirror "
                f"{short_length(-2 * room)} {change}, or remove that key"
            )


def obstructions(fold: Fold, halves: list[float]) -> Iterator[str]:
    """Give a broken rule for each part in a beam. At each bounce, the nearer neighbour must let the other's beam by."""
    if fold.arrangement not in ("tiled", "zigzag"):
        return
    for layer in range(1, len(fold.tiles) + 1):
        yield from _obstruction(fold, halves, layer, near=layer - 1, far=layer + 1)
        yield from _obstruction(fold, halves, layer, near=layer + 1, far=layer - 1)


def _obstruction(fold: Fold, halves: list[float], layer: int, near: int, far: int) -> Iterator[str]:
    """Say if the part at the stop `near` is in the beam between a layer and the stop `far`, or in that part itself."""
    last = len(fold.tiles)
    near_gap = min(layer, near)
    far_gap = min(layer, far)
    depth = fold.depths[near_gap]
    if fold.mirror and (0 < near <= last or depth > fold.mirror.distance + _TOUCHING):
        return  # only the object and the camera can stand between a tiled panel and its mirror
    side_by_side = math.isclose(depth, fold.depths[far_gap]) and not fold.mirror
    if side_by_side and near > far:
        return  # this pair has been seen the other way round
    if not side_by_side and depth > fold.depths[far_gap]:
        return  # the other one is the nearer

    names = ["the object", *(f"panel {number}" for number in range(1, last + 1)), "the camera"]
    half_panel = fold.device.pixels[1] * fold.device.pitch / 2
    half_parts = [halves[0], *[half_panel] * last, halves[-1]]
    if side_by_side:
        blocked = names[far]
        needed = half_parts[near] + half_parts[far]
    else:
        blocked = f"the beam that {'leaves' if far > layer else 'comes to'} layer {layer}"
        needed = half_parts[near] + _half_width(fold, halves, layer, far_gap, depth)
    apart = depth * abs(fold.tangents[layer - 1, 0] + fold.tangents[layer, 0])
    if apart < needed - _TOUCHING:
        or_tile = ", or set export.slm.tiled = true" if last > 1 and not fold.mirror else ""
        yield (
            f"{names[near]} is in the way of {blocked}: their centres are {short_length(apart)} apart, and need "
            f"{short_length(needed)}; widen gap {near_gap + 1} of layers.spacing, or raise device.incidence{or_tile}"
        )


def _half_width(fold: Fold, halves: list[float], layer: int, gap: int, depth: float) -> float:
    """Return the half-width of the beam in a gap, at some depth from the layer at one of its ends."""
    other_end = gap if gap < layer else gap + 1
    return float(np.interp(depth, [0, fold.depths[gap]], [halves[layer], halves[other_end]]))
