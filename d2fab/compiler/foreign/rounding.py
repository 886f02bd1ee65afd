"""The design's nearest levels to thicknesses or phases."""

import math

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.foreign.stack import Layers
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Plate
from d2fab.design.units import short_length

Array = NDArray[np.float64]

_OFFSETS_TRIED = 256
_PIXELS_TRIED = 20_000
NEAR_ENOUGH = 1.25  # of the least rms error: an offset that gains less is not worth its surprise


def whole_levels(file: Layers, plate: Plate) -> NDArray[np.intp]:
    """Return the file's numbers as they are. Each must be one of the plate's levels."""
    values = file.values
    allowed = (values >= 0) & (values <= plate.top_level) & (values == np.rint(values))
    advice = f"levels are whole numbers from 0 to {plate.top_level}: change layers.bits, or use --phase or --thickness"
    file.require(allowed, advice)
    return values.astype(np.intp)


def thickness_levels(file: Layers, geometry: Geometry) -> NDArray[np.intp]:
    """Return the nearest level to each thickness in metres. None may be over a step outside the plate's range."""
    values = file.values
    plate = geometry.plate
    reach = 1.001 * plate.step  # a whole wave of relief ends one step above the top that "auto" gives
    least = max(plate.bottom - reach, -1e-3 * plate.step)  # below 0 by no more than rounding
    span = f"{short_length(plate.bottom)} to {short_length(plate.top)}"
    advice = geometry.hardware.thickness_advice(span)
    file.require((values >= least) & (values <= plate.top + reach), advice)
    return plate.nearest_level(values)


def nearest_in_phase(phase: Array, plate: Plate) -> tuple[NDArray[np.intp], Array]:
    """Return the level whose delay is nearest to each phase, modulo 2π, and that delay less the phase, in radians."""
    circle, levels = np.unique(plate.exponent.imag * plate.heights % math.tau, return_index=True)
    # The last level is repeated below 0, and the first above 2π, to close the circle.
    circle = np.r_[circle[-1] - math.tau, circle, circle[0] + math.tau]
    levels = np.r_[levels[-1], levels, levels[0]]
    wrapped = phase % math.tau
    nearest = np.searchsorted((circle[1:] + circle[:-1]) / 2, wrapped)
    return levels[nearest], circle[nearest] - wrapped


def best_offset(phase: Array, plate: Plate) -> float:
    """Return the phase to add to a whole layer so that it rounds well to the levels, in radians.

    This is for layers whose wraps do no harm. A delay that is common to such a layer changes no power, and can
    bring its phases within the levels' reach. Phases are taken as the whole plate's delay if that fits, and next as
    counted from level 0.
    """
    few = np.random.default_rng(0).choice(phase.ravel(), min(phase.size, _PIXELS_TRIED), replace=False)
    delay_of_base = plate.exponent.imag * plate.bottom % math.tau
    offsets = np.r_[0, delay_of_base, np.linspace(0, math.tau, _OFFSETS_TRIED, endpoint=False)]
    errors = np.array([rms(nearest_in_phase(few + offset, plate)[1]) for offset in offsets])
    is_near_enough = errors <= NEAR_ENOUGH * errors.min() + 1e-3
    return float(offsets[is_near_enough][0])


def rms(values: Array) -> float:
    """Return the root of the mean square."""
    return float(np.sqrt(np.mean(values**2)))
