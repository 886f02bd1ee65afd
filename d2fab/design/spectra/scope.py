"""What a design's light allows, and the warnings about it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from d2fab.design.spectra.colour import colour_advice, colour_sizes
from d2fab.design.units import short_length

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_MODES_A_CELL = 1.2  # about how many coherent modes each square of the coherence length takes
_MANY_FIELDS = 300  # for each object


def light_keys(design: Design) -> Iterator[tuple[str, str]]:
    """Yield (dotted key, message) for light that the design's task cannot use."""
    light = design.light
    if design.unitary and (light.wavelengths or light.is_band):
        key = "light.wavelength" if light.wavelengths else "light.spectrum" if light.spectrum else "light.bandwidth"
        yield key, "a design with [unitary] is for one wavelength; give only that"
    if (design.unitary or design.task.reads_phase) and not light.is_coherent:
        yield "light.coherence", "this task is about the light's phase, which needs full coherence; remove this key"
    if 0 < light.coherence < design.layers.pitch:
        advice = f'give {short_length(design.layers.pitch)} or more, or "none" for pixels that share no phase'
        yield "light.coherence", f"a length under one pixel cannot be simulated; {advice}"
    if design.task.needs_listed_lines(design) and not light.wavelengths:
        key = "target.per_wavelength" if design.target else "detectors.scheme"
        yield key, 'this needs a list of wavelengths, such as light.wavelength = ["450 nm", "532 nm", "633 nm"]'
    for name, settings in design.export.named().items():
        for key in ("surround", "surrounds"):
            if getattr(settings, key, None) is False and not light.is_coherent:
                yield f"export.{name}.{key}", "light round bare plates is simulated only if it is coherent; remove this"


def light_advice(design: Design, geometry: Geometry) -> Iterator[str]:
    """Yield warnings on a spectrum and on coherence, each starting with its key."""
    yield from colour_advice(geometry)
    length = design.light.coherence
    if not length and geometry.steepest_sine < 1 and geometry.gaps[0] < geometry.connecting_gap / 2:
        yield (
            f"light.coherence: the pixels hold incoherent light only up to the sine {geometry.steepest_sine:.2g}, and "
            f"steeper light would reach layer 1; make the first gap {short_length(geometry.connecting_gap / 2)} or "
            "more, or light the object within that angle"
        )
    if length and (modes := fields_per_object(geometry)) > _MANY_FIELDS:
        advice = 'give a longer length, or "none"'
        yield f"light.coherence: each object takes about {modes:,} fields, so a build will be slow; {advice}"


def fields_per_object(geometry: Geometry) -> int:
    """Return about how many coherent fields make up one object's light at each wavelength."""
    length = geometry.light.coherence
    if math.isinf(length):
        return 1
    pixels = geometry.grid.within(geometry.object_size / 2).pixels
    return min(round(_MODES_A_CELL * (geometry.object_size / length + 1.5) ** 2), pixels) if length else pixels


def light_sizes(design: Design, geometry: Geometry) -> dict[str, str]:
    """Describe a spectrum and a coherence, for the table of sizes."""
    sizes = {}
    if geometry.band:
        ends = (short_length(each.ratio * geometry.plate.wavelength) for each in (geometry.band[0], geometry.band[-1]))
        sizes["spectrum"] = f"{' to '.join(ends)}, sampled at {geometry.line_count} wavelength(s) in training"
    elif geometry.lines:
        sizes["spectrum"] = ", ".join(map(short_length, geometry.wavelengths))
    if not design.light.coherence:
        sizes["coherence"] = "none, so each of the object's pixels is a source of its own"
    elif not design.light.is_coherent:
        sizes["coherence"] = f"{short_length(design.light.coherence)}, in about {fields_per_object(geometry)} modes"
    return sizes | colour_sizes(geometry)
