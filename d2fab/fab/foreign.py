"""Layers that were made in another tool, as a design's levels."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels, Plate
from d2fab.design.units import short_length
from d2fab.errors import InputError

Array = NDArray[np.float64]

_OFFSETS_TRIED, _PIXELS_TRIED = 256, 20_000
_NEAR_ENOUGH = 1.25  # of the least rms error: an offset that gains less is not worth its surprise


def read_layers(path: Path, kind: str, geometry: Geometry) -> tuple[Levels, dict[str, Any]]:
    """The nearest levels to a .npy file of "levels", "thickness" or "phase", and what rounding changed."""
    plate, values = geometry.plate, _load(path, geometry)
    offsets = np.zeros(len(values))
    if kind == "levels":
        levels, error = _whole_levels(path, values, plate), np.zeros(1)
    elif kind == "thickness":
        levels = _thickness_levels(path, values, geometry)
        error = plate.exponent.imag * (plate.thickness(levels) - values)
    else:
        offsets = np.array([_best_offset(layer, plate) for layer in values])
        levels, error = _nearest_in_phase(values + offsets[:, None, None], plate)
    phase = {"rms": _rms(error), "max": float(np.abs(error).max())}
    account = {
        "file": path.name,
        "kind": kind,
        "phase_error": phase,
        "thickness_error": {name: size / plate.exponent.imag for name, size in phase.items()},
        "phase_offsets": offsets.tolist(),
    }
    return levels.astype(np.min_scalar_type(plate.top_level)), account


def _load(path: Path, geometry: Geometry) -> Array:
    try:
        stored = open_memmap(path, mode="r")  # mapped, so that a wrong shape is refused before it is read
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a file saved with numpy.save") from None
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers ({error}); save one with numpy.save") from None
    shape = geometry.layers, *geometry.grid.shape
    if stored.shape != shape and (1, *stored.shape) != shape:
        raise InputError(
            f"{path} has the shape {list(stored.shape)}, but the design has [layer, row, col] = {list(shape)}; "
            "reorder its axes, or change layers.count and layers.pixels"
        )
    if stored.dtype.kind not in "buif":
        advice = "for a complex transmission, save numpy.angle of it and use --phase"
        raise InputError(f"{path} holds {stored.dtype}, not real numbers; {advice}")
    values = np.array(stored, np.float64).reshape(shape)
    _require(path, values, np.isfinite(values), "replace what is not finite")
    return values


def _whole_levels(path: Path, values: Array, plate: Plate) -> NDArray[np.intp]:
    allowed = (values >= 0) & (values <= plate.top_level) & (values == np.rint(values))
    advice = f"levels are whole numbers from 0 to {plate.top_level}: change layers.bits, or use --phase or --thickness"
    _require(path, values, allowed, advice)
    return values.astype(np.intp)


def _thickness_levels(path: Path, values: Array, geometry: Geometry) -> NDArray[np.intp]:
    plate = geometry.plate
    reach = 1.001 * plate.step  # a whole wave of relief ends one step above the top that "auto" gives
    least = max(plate.bottom - reach, -1e-3 * plate.step)  # below 0 by no more than rounding
    span = f"{short_length(plate.bottom)} to {short_length(plate.top)}"
    advice = (
        f"a [device] has optical paths of {span} in place of a thickness: give them in metres, or use --phase"
        if geometry.device
        else f"the design's plates are {span} thick: give the whole thickness in metres, or change layers.thickness"
    )
    _require(path, values, (values >= least) & (values <= plate.top + reach), advice)
    return plate.nearest_level(values)


def _nearest_in_phase(phase: Array, plate: Plate) -> tuple[NDArray[np.intp], Array]:
    """Round the circle. Also returns the delay that the levels have too much."""
    circle, levels = np.unique(plate.exponent.imag * plate.heights % math.tau, return_index=True)
    circle, levels = np.r_[circle[-1] - math.tau, circle, circle[0] + math.tau], np.r_[levels[-1], levels, levels[0]]
    wrapped = phase % math.tau
    nearest = np.searchsorted((circle[1:] + circle[:-1]) / 2, wrapped)
    return levels[nearest], circle[nearest] - wrapped


def _best_offset(phase: Array, plate: Plate) -> float:
    """A delay common to a whole layer changes no power, and can bring its phases within the levels' reach.

    Phases are taken as the whole plate's delay if that fits, and next as counted from level 0.
    """
    few = np.random.default_rng(0).choice(phase.ravel(), min(phase.size, _PIXELS_TRIED), replace=False)
    offsets = np.r_[0, plate.exponent.imag * plate.bottom % math.tau, np.linspace(0, math.tau, _OFFSETS_TRIED, False)]
    errors = np.array([_rms(_nearest_in_phase(few + offset, plate)[1]) for offset in offsets])
    return float(offsets[np.argmax(errors <= _NEAR_ENOUGH * errors.min() + 1e-3)])


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _require(path: Path, values: Array, allowed: NDArray[np.bool_], advice: str) -> None:
    if not allowed.all():
        place = [int(index) for index in np.unravel_index(allowed.argmin(), allowed.shape)]
        raise InputError(f"{path} holds {values[*place]:g} at [layer, row, col] = {place}; {advice}")
