"""Maps of the plates as designed, and of how the measured ones differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels, Plate
from d2fab.design.units import format_length, short_length, short_quantity
from d2fab.report.pictures import HEIGHT, SIGNED, ColourBar, picture, side_for
from d2fab.report.verdict import Report

_MAP_PIXELS, _ERROR_PIXELS = 800_000, 400_000
_ERROR_PERCENTILE = 99.5  # one chipped pixel must not bleach the rest of the map


@dataclass(frozen=True)
class Maps:
    pictures: list[str]
    bar: ColourBar
    reduced: bool


@dataclass(frozen=True)
class MeasuredPlate:
    number: int
    kept: bool
    picture: str
    bar: ColourBar
    facts: list[tuple[str, str]]
    notes: list[str]


def layer_maps(geometry: Geometry, levels: Levels, on_modulators: bool) -> Maps:
    """Thickness, or the phase that modulators show."""
    plate, side = geometry.plate, side_for(len(levels), _MAP_PIXELS)
    if on_modulators:
        values, low, high = np.rint(256 * plate.heights / plate.wave_thickness) % 256, 0.0, 256.0
        bar = ColourBar(HEIGHT, "no delay", "one wave")
    else:
        values, low, high = plate.heights, plate.bottom, plate.top
        bar = ColourBar(HEIGHT, short_length(low), short_length(high))
    pictures = [picture(values[pattern], low, high, HEIGHT, side) for pattern in levels]
    return Maps(pictures, bar, max(geometry.grid.shape) > side)


def uneven_heights(plate: Plate) -> list[str]:
    """Nothing if the steps are equal. Enough digits are kept to tell levels apart on a thick substrate."""
    return [format_length(float(f"{height:.9g}")) for height in plate.uneven]


def measured_plates(
    plate: Plate, levels: Levels, scanned: Mapping[int, NDArray[np.float64]], report: Report
) -> list[MeasuredPlate]:
    """A new scan of a kept plate replaces the old one, as it does in `scanned`."""
    kept = {account["plate"]: account for account in report.get("kept", ())}
    accounts = kept | {account["plate"]: account for account in report.get("measured", {}).get("plates", ())}
    plates = []
    for layer, thickness in sorted(scanned.items()):
        error, account = thickness - plate.thickness(levels[layer]), accounts[layer + 1]
        reach = float(f"{max(np.percentile(np.abs(error), _ERROR_PERCENTILE), plate.step / 100):.2g}")
        shown = picture(error, -reach, reach, SIGNED, side_for(len(scanned), _ERROR_PIXELS))
        bar = ColourBar(SIGNED, f"{short_length(reach)} too thin", f"{short_length(reach)} too thick")
        plates.append(MeasuredPlate(layer + 1, layer + 1 in kept, shown, bar, _facts(account, error), account["notes"]))
    return plates


def _facts(account: Report, error: NDArray[np.float64]) -> list[tuple[str, str]]:
    lay = f"turned by {math.degrees(account['rotation']):.2f} deg{', mirrored' * account['mirrored']}"
    return [
        ("scan", account["file"]),
        ("samples", f"{short_length(account['pitch'])} apart, {lay}"),
        ("error", f"{short_length(account['rms_error'])} rms, {short_quantity(np.abs(error).max(), 'm')} at most"),
        ("depth of the relief", f"{account['height_scale']:.1%} of the design's"),
        ("correlation with the design", f"{account['correlation']:.3f}"),
        ("pixels without a sample", f"{account['filled']:.1%}"),
    ]
