"""How many lines sample a band."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from d2fab.design.spectra.band import MOST_LINES
from d2fab.design.spectra.lines import spread

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

_LINES_A_WAVE = 6  # of the rms by which the band changes the difference between two paths
_MOST_IN_TRAINING = 9
_NEGLIGIBLE_WAVES = 0.01
_GROWTH = 1.5


def lines_for_training(geometry: Geometry) -> int:
    """Return about how many lines follow the speckle as it changes across the geometry's band."""
    waves = spread(geometry.band) * _path_difference(geometry) / geometry.medium_wavelength
    if waves < _NEGLIGIBLE_WAVES:
        return 1
    return min(1 + math.ceil(_LINES_A_WAVE * waves), _MOST_IN_TRAINING)


def counts_to_try(first: int) -> Iterator[int]:
    """Yield ever larger counts of lines, for trying until the scores settle."""
    count = first
    while count < MOST_LINES:
        yield count
        count = math.ceil(_GROWTH * count) + 1
    yield MOST_LINES


def _path_difference(geometry: Geometry) -> float:
    """Return by how many metres two typical ways from the object to the detectors differ."""
    aside = max(geometry.grid.width, geometry.grid.height) / 4
    steepest = math.asin(min(geometry.steepest_sine, 0.9))
    detours = [min(math.hypot(gap, aside) - gap, gap / math.cos(steepest) - gap) for gap in geometry.gaps]
    if geometry.is_far:
        detours[-1] = aside * geometry.output_grid.width / 2
    plate = geometry.plate
    through_relief = (plate.n / plate.n_medium - 1) * plate.relief / 2
    return math.hypot(*detours, *[through_relief] * geometry.layers)
