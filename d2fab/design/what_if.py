"""Reading the definite errors that `evaluate --error` is given."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from d2fab.design.bench import AXES, FLATNESS_TERMS, OF_MATERIAL, BenchErrors, parts_of
from d2fab.design.geometry import Geometry
from d2fab.design.units import parse_angle, parse_length, short_quantity
from d2fab.errors import InputError

_BEAM_SHAPE = ("beam.waist", "beam.curvature", "beam.x", "beam.y")  # the user's terms, which are not errors' own keys
_STEEPEST_TURN = math.radians(20)


class _Key(NamedTuple):
    """How an error is read, and the largest size that can be simulated, in the unit of `short_quantity`."""

    parse: Callable[[object], float]
    largest: float
    unit: str


def parse_errors(settings: Iterable[str]) -> dict[str, object]:
    """Split errors of the form KEY=VALUE, as `--error` takes them."""
    given: dict[str, object] = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals) or key in given:
            raise InputError(f'--error {setting}: write KEY=VALUE once for each key, such as --error plate2.x="0.2 mm"')
        given[key] = text.strip("\"'")
    return given


def read_errors(given: Mapping[str, object], geometry: Geometry, feels_gains: bool = True) -> BenchErrors:
    """Return the errors of the geometry's own bench with the `given` ones added. docs/bench.md lists their keys.

    A detector has a gain only if the task `feels_gains`.

    Raises:
        InputError: For a key that this design does not have, or a value that cannot be read or simulated.
    """
    if not given:
        return geometry.bench
    known = _keys(geometry)
    values: dict[str, float] = {}
    for typed, text in given.items():
        key = re.sub(r"^(plate|layer|modulator)[ _]?", "plate", str(typed).strip().lower())
        if key.endswith(".gain") and not feels_gains:
            raise InputError(f"--error {typed}: this task's figures are of the light, whatever reads it; leave it out")
        if key.startswith("detectors.") and geometry.is_far:
            raise InputError(f"--error {typed}: the far field is read by direction, wherever from; leave it out")
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            advice = f"did you mean {close[0]}?" if close else "give one such as plate1.x or detectors.z"
            raise InputError(f"--error {typed}: this design of {geometry.layers} layers has no such error; {advice}")
        if key in values:
            raise InputError(f"--error {typed}: {key} is given twice; keep one")
        values[key] = _value(key, known[key], text)
    own = {key: value for key, value in values.items() if key not in _BEAM_SHAPE}
    # A gain multiplies the one that the detector has already.
    own |= {key: value * (1 + geometry.bench[key]) for key, value in own.items() if key.endswith(".gain")}
    errors = geometry.bench + BenchErrors.of(own) + _beam_shape(values, geometry)
    _require_order(errors, geometry)
    kappa = geometry.plate.kappa + geometry.bench["kappa"]
    if own.get("kappa", 0) < -max(kappa, 0):
        raise InputError(f"--error kappa: the material's is {kappa:.3g}, and cannot fall below 0; take off less")
    return errors


def _keys(geometry: Geometry) -> dict[str, _Key]:
    length = partial(parse_length, wavelength=geometry.plate.wavelength)
    sideways = _Key(length, max(geometry.grid.width, geometry.grid.height), "m")
    along = _Key(length, 10 * sum(geometry.gaps), "m")
    turn = _Key(parse_angle, _STEEPEST_TURN, "rad")
    phase = _Key(parse_angle, 10 * math.tau, "rad")
    difference = _Key(_number, 0.5, "")
    parts = parts_of(geometry.layers)

    keys = {f"{part}.{axis}": along if axis == "z" else sideways for part in parts for axis in AXES}
    keys |= {f"{part}.rotation": turn for part in parts[1:-1]}
    keys |= {"beam.tilt_x": turn, "beam.tilt_y": turn, "beam.x": sideways, "beam.y": sideways}
    keys |= dict.fromkeys(("beam.waist", "beam.curvature"), _Key(length, math.inf, "m"))
    keys |= {f"detector{number + 1}.gain": _Key(_number, 1, "") for number in range(len(geometry.detectors))}
    if geometry.hardware.has_relief:
        return keys | dict.fromkeys(OF_MATERIAL, difference)
    keys |= {f"{part}.flatness_{x}{y}": phase for part in parts[1:-1] for x, y in FLATNESS_TERMS}
    for panel in {f"panel{tile.panel + 1}" for tile in geometry.tiles}:
        keys |= {f"{panel}.stroke": difference, f"{panel}.bend": phase, f"{panel}.ripple": phase}
    return keys if geometry.device else keys | {"depth_scale": difference}


def _value(name: str, key: _Key, text: object) -> float:
    try:
        value = key.parse(text)
    except ValueError as problem:
        raise InputError(f"--error {name}: {problem}") from None
    if not abs(value) <= key.largest:
        most = short_quantity(key.largest, key.unit)
        raise InputError(f"--error {name}: give the difference from the design, of at most {most} either way")
    if (name == "beam.waist" and value <= 0) or (name == "beam.curvature" and value == 0):
        raise InputError(f"--error {name}: give the beam's radius as it is, and not a difference")
    return math.sin(value) if name.startswith("beam.tilt") else value


def _number(text: object) -> float:
    try:
        return float(str(text))
    except ValueError:
        raise ValueError(f"cannot read {text!r}; write a plain number, such as 0.02") from None


def _beam_shape(values: Mapping[str, float], geometry: Geometry) -> BenchErrors:
    """Return what to add to the bench's errors for a beam of the given waist, curvature and centre."""
    light = geometry.light
    bench = geometry.bench
    narrowing = (light.waist or math.inf) ** -2 + bench["beam.narrowing"]
    added = {}
    if "beam.waist" in values:
        added["beam.narrowing"] = max(values["beam.waist"], geometry.grid.pitch) ** -2 - narrowing
        narrowing += added["beam.narrowing"]
    if "beam.curvature" in values:
        divergence = 1 / (light.curvature or math.inf) + bench["beam.divergence"]
        added["beam.divergence"] = 1 / values["beam.curvature"] - divergence
    for axis in "xy":
        if f"beam.{axis}" in values:
            if narrowing <= 0:
                raise InputError(f"--error beam.{axis}: a plane wave has no centre; give beam.waist as well")
            added[f"beam.slope_{axis}"] = 2 * narrowing * values[f"beam.{axis}"]
    return BenchErrors.of(added)


def _require_order(errors: BenchErrors, geometry: Geometry) -> None:
    parts = parts_of(geometry.layers)
    for before, behind, gap in zip(parts, parts[1:], geometry.clear_gaps(), strict=False):
        closing = errors[f"{before}.z"] - errors[f"{behind}.z"]
        closed_already = geometry.bench[f"{before}.z"] - geometry.bench[f"{behind}.z"]
        if closing > max(gap, closed_already):
            room = short_quantity(gap, "m")
            other, moved = sorted((before, behind), key=lambda part: abs(errors[f"{part}.z"]))
            raise InputError(f"--error {moved}.z: it would pass through {other}, which is {room} away; give less")
