"""Which of a colour picture's channels each wavelength meets, and what `input.colour` cannot go with.

Red, green and blue each belong to one wavelength of the design's light. Those three are kept as ratios to the design's
own wavelength, as the lines are. So an error of that wavelength takes them along, and other lines find them in place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.design.spectra.lines import Lines
from d2fab.design.units import short_length

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

CHANNELS = ("red", "green", "blue")

Primaries = tuple[float, ...]  # for each of the `CHANNELS`, its wavelength over the design's

_POWER_BELOW = (5 / 6, 1 / 2, 1 / 6)  # in a band, whose faint ends would give red and blue no light


def primaries_of(lines: Lines, is_band: bool) -> Primaries:
    """Return the wavelengths of red, green and blue, as ratios.

    In a list they are the longest, the median and the shortest. A band is cut into three parts of equal power, and
    each of them halves the power of its part.
    """
    ratios = np.array([line.ratio for line in lines])
    if not is_band:
        return float(ratios.max()), float(np.median(ratios)), float(ratios.min())
    weights = np.array([line.weight for line in lines])
    power_below = weights.cumsum() - weights / 2
    return tuple(np.interp(_POWER_BELOW, power_below, ratios).tolist())


def channel_shares(primaries: Primaries, lines: Lines) -> NDArray[np.float64]:
    """Return the shares s [lines, 3] for which a line meets the transmission s₀ red + s₁ green + s₂ blue.

    They are linear in the wavelength between two primaries, and constant beyond the outer ones.
    """
    ratios = [line.ratio for line in lines]
    rising = primaries[::-1]
    return np.stack([np.interp(ratios, rising, own[::-1]) for own in np.eye(len(CHANNELS))], axis=1)


def has_several_wavelengths(design: Design) -> bool:
    """Tell whether the light is a list of wavelengths or a band."""
    return len(design.light.shares()) > 1


def colour_keys(design: Design) -> Iterator[tuple[str, str]]:
    """Yield (dotted key, message) for all that does not go with colour pictures, if the design asks for them."""
    if not design.input.colour:
        return
    if not design.task.takes_colour:
        yield "input.colour", "only a classifier of fixed layers takes colour pictures; remove this key"
        return
    if not has_several_wavelengths(design):
        example = 'light.wavelength = ["450 nm", "532 nm", "633 nm"]'
        yield "input.colour", f"this needs light of several wavelengths, such as {example}; give that, or remove this"
    if design.input.encoding != "amplitude":
        yield "input.encoding", 'a colour picture dims each wavelength; use "amplitude", or remove input.colour'
    colourless = "a stencil has no colours; remove this key, or input.colour"
    if design.train.stencils not in ("auto", 0):
        yield "train.stencils", colourless
    for name, settings in design.export.named().items():
        if "stencils" in settings.classifier_keys and settings.asks_for("stencils"):
            yield f"export.{name}.stencils", colourless


def colour_advice(geometry: Geometry) -> Iterator[str]:
    """Warn if the pictures' green has no wavelength."""
    if geometry.primaries and not geometry.band and geometry.line_count < len(CHANNELS):
        yield "input.colour: two wavelengths meet only the pictures' red and blue; list a third one for their green"


def colour_sizes(geometry: Geometry) -> dict[str, str]:
    """Name the wavelength of each channel, for the table of sizes."""
    if not geometry.primaries:
        return {}
    lengths = (short_length(ratio * geometry.plate.wavelength) for ratio in geometry.primaries)
    return {"colour": ", ".join(f"{name} at {length}" for name, length in zip(CHANNELS, lengths, strict=True))}
