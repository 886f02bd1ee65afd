"""Where on the detectors' plane a beam can be sent, and how finely it can be focused there."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from d2fab.design.output import Extent, short_angle
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design


def in_wrong_units(design: Design, key: str, extents: Iterable[Extent]) -> Iterator[tuple[str, str]]:
    """Yield a problem for `key` unless its extents are angles in the far field, and lengths anywhere else."""
    if any(each.is_angle != design.layers.is_far for each in extents if each.value):
        if design.layers.is_far:
            yield key, 'the last gap is "far", so give angles, such as "2 deg" or "30 mrad"'
        else:
            yield key, 'angles are for the far field; give lengths, or end layers.spacing with "far"'


def require_within_band(geometry: Geometry, key: str, reach: float, noun: str) -> None:
    """Raise KeyProblem for `key` if a far field's target reaches a sine that the pixels cannot turn the light to."""
    limit = min(geometry.steepest_sine, 1)
    if reach > limit * (1 + 1e-9):
        finer = ", or use a finer layers.pitch" if limit < 1 else ""
        problem = f"{noun} reaches {short_angle(reach)}, and the pixels turn light by {short_angle(limit)} at most"
        raise KeyProblem(key, f"{problem}; move it inwards{finer}")


def too_steep(geometry: Geometry, key: str, farthest: float, noun: str) -> Iterator[str]:
    """Pixels turn light by asin(λ / 2 pitch) at most. Each gap behind a layer can carry it that far aside."""
    if geometry.steepest_sine >= 1 or geometry.is_far:
        return
    slope = math.tan(math.asin(geometry.steepest_sine))
    path = sum(geometry.gaps[1:])
    if farthest > slope * path:
        yield (
            f"{key}: light from the axis gets only {short_length(slope * path)} aside at the steepest angle that the "
            f"pixels allow, and {noun} is {short_length(farthest)} aside; move it inwards, use a finer layers.pitch, "
            f"or lengthen the gaps behind the layers to {short_length(farthest / slope)} in all"
        )


def finest_focus(geometry: Geometry) -> float:
    """Return about λ z / D, or λ / D in the far field. One layer has only the beam's width D, several the window's."""
    grid = geometry.grid
    width = min(grid.width, grid.height)
    if geometry.layers == 1:
        width = min(width, geometry.object_size, 3 * (geometry.light.waist or math.inf))
    return geometry.medium_wavelength * (1 if geometry.is_far else geometry.gaps[-1]) / width
