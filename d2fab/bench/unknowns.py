"""What a fit looks for, and how large each error is expected to be."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from d2fab.design.bench import FLATNESS_TERMS, parts_of
from d2fab.design.geometry import Geometry
from d2fab.design.process import Process

LAYERS_SIDEWAYS = "layers sideways"  # two kinds of error
LAYERS_AXIAL = "layers axial"

# [process] may call a part perfect, but no real one is. These are the least that is expected.
_LEAST_SHARE = 0.05  # of an error's `unit`
_LEAST_BEAM_TILT = math.radians(0.05)
_LEAST_BEAM_WAIST = 0.1
_LEAST_BEAM_SAG = 0.05  # wavelengths, at the object's edge
_LEAST_DEPTH_SCALE = 0.01
_UNCERTAIN_KAPPA = 0.2  # of the material's own
_RESPONSE = 0.15  # radians
_FLATNESS = 0.2  # radians, in each term of up to the second degree. Higher terms have a third of that.


@dataclass(frozen=True)
class Unknown:
    """One error to fit.

    Attributes:
        key: As in `BenchErrors`.
        kind: Errors of one kind share a prior, which widens if the measurements show that they are larger.
        limit: How large [process] expects it to be.
        unit: A size that changes the light plainly, but not beyond recognition. A search steps by it.
        is_searched: Whether it may be so large that a fit would not find it without a search.
    """

    key: str
    kind: str
    limit: float
    unit: float
    is_searched: bool = False

    @property
    def is_place(self) -> bool:
        """Whether it is the shift or the turn of a part."""
        return self.key.endswith((".x", ".y", ".z", ".rotation"))


def unknowns_of(geometry: Geometry, process: Process) -> list[Unknown]:
    """List the errors of a bench. The object is not among them, since all places are measured from it."""
    of_layers = _of_material if geometry.hardware.has_relief else _of_modulators
    return [*_places(geometry, process), *_of_beam(geometry, process), *of_layers(geometry, process)]


def _near_gaps(geometry: Geometry) -> list[float]:
    """Return the gaps but for the way to a far field. None is shorter than a pixel is wide."""
    return [max(gap, geometry.grid.pitch) for gap in (geometry.gaps[:-1] if geometry.is_far else geometry.gaps)]


def _places(geometry: Geometry, process: Process) -> Iterator[Unknown]:
    pitch = geometry.grid.pitch
    gaps = _near_gaps(geometry)
    # A pixel's light is this deep in focus, unless the window is too narrow for its steepest rays to land.
    steepest = min(geometry.steepest_sine, geometry.grid.width / 2 / max(gaps))
    depth = min(geometry.medium_wavelength / steepest**2, min(gaps[1:], default=math.inf) / 10)
    turn = min(2 * pitch / geometry.object_size, math.radians(2))
    parts = parts_of(geometry.layers)
    for part in parts[1:-1] if geometry.is_far else parts[1:]:  # the far field is the same from anywhere
        is_layer = part != "detectors"
        sideways = process.shift if is_layer else max(process.detector_shift, process.shift)
        axial = process.axial if is_layer else max(process.detector_axial, process.axial)
        sideways = max(math.hypot(sideways, process.object_shift), _LEAST_SHARE * pitch)
        axial = max(math.hypot(axial, process.object_axial), _LEAST_SHARE * depth)
        across, along = (LAYERS_SIDEWAYS, LAYERS_AXIAL) if is_layer else ("detectors sideways", "detectors axial")
        for axis in "xy":
            yield Unknown(f"{part}.{axis}", across, sideways, pitch, is_searched=True)
        yield Unknown(f"{part}.z", along, axial, depth, is_searched=True)
        if is_layer:
            yield Unknown(f"{part}.rotation", "rotation", max(process.rotation, _LEAST_SHARE * turn), turn)


def _of_beam(geometry: Geometry, process: Process) -> Iterator[Unknown]:
    edge = geometry.object_size / 2
    wavelength = geometry.medium_wavelength
    tilt = min(geometry.grid.pitch / max(_near_gaps(geometry)), wavelength / edge / 4)
    least_tilt = min(_LEAST_BEAM_TILT, tilt)
    sag = max(process.beam_curvature, _LEAST_BEAM_SAG * wavelength)
    radius = geometry.light.waist or edge
    waist = max(process.beam_waist, _LEAST_BEAM_WAIST)
    for axis in "xy":
        yield Unknown(f"beam.tilt_{axis}", "tilt", max(process.beam_tilt, least_tilt), tilt)
        yield Unknown(f"beam.slope_{axis}", "slope", waist / radius, 0.5 / edge)
    yield Unknown("beam.divergence", "divergence", 2 * sag / edge**2, wavelength / 2 / edge**2)
    yield Unknown("beam.narrowing", "narrowing", 2 * waist / radius**2, 0.5 / edge**2)


def _of_material(geometry: Geometry, process: Process) -> Iterator[Unknown]:
    plate = geometry.plate
    per_radian = plate.wavelength / (math.tau * plate.relief)  # the index that delays the top level by so much
    depth = 1 / (plate.exponent.imag * plate.relief)
    yield Unknown("index", "delay", max(process.index, 0.01 * per_radian), per_radian, is_searched=True)
    yield Unknown("kappa", "kappa", max(_UNCERTAIN_KAPPA * plate.kappa, 0.01 * per_radian), per_radian / 2)
    limit = max(process.height_scale, process.etch_depth, _LEAST_DEPTH_SCALE)
    yield Unknown("depth_scale", "delay", limit, depth)


def _of_modulators(geometry: Geometry, process: Process) -> Iterator[Unknown]:
    stroke = max(process.stroke, _LEAST_DEPTH_SCALE)
    if not geometry.device:  # plain bitmaps are thin, clear plates
        yield Unknown("depth_scale", "stroke", stroke, 1 / math.tau, is_searched=True)
    for panel in sorted({tile.panel for tile in geometry.tiles}):
        yield Unknown(f"panel{panel + 1}.stroke", "stroke", stroke, 1 / math.tau, is_searched=True)
        yield Unknown(f"panel{panel + 1}.bend", "response", _RESPONSE, 1)
        yield Unknown(f"panel{panel + 1}.ripple", "response", _RESPONSE, 1)
    for part in parts_of(geometry.layers)[1:-1]:
        for x, y in FLATNESS_TERMS:
            is_low = x + y <= 2
            kind = "flatness" if is_low else "fine flatness"
            yield Unknown(f"{part}.flatness_{x}{y}", kind, _FLATNESS if is_low else _FLATNESS / 3, 1, is_low)
