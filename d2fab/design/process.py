"""The [process] table: the errors of making and mounting the layers. docs/tolerance.md describes each error."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, model_validator

from d2fab.design.units import short_length
from d2fab.design.values import AnyCase, Distance, Number, Power, Radians, Table, angle, context_of

PRINTERS = ("polyjet", "resin", "filament", "two-photon")

# What messages call each process.
PROCESS_WORDS = {
    "polyjet": "a PolyJet printer",
    "resin": "a resin printer",
    "filament": "a filament printer",
    "two-photon": "a two-photon printer",
    "lithography": "lithography",
    "slm": "a light modulator",
}

# In watts. It stands for the source of a design that states none: a laser diode, or a terahertz multiplier chain.
ORDINARY_SOURCE_POWER = 10e-3
ORDINARY_DETECTOR_NOISE = 1e-9  # likewise, as the rms of a reading

# The typical errors of each process. The lengths are in metres, in the order of their keys.
_LENGTH_KEYS = ("height_noise", "layer_height", "blur", "shift", "axial", "bow")
_LENGTHS = {
    "polyjet": (40e-6, 16e-6, 60e-6, 100e-6, 150e-6, 50e-6),
    "resin": (20e-6, 25e-6, 25e-6, 50e-6, 100e-6, 100e-6),
    "filament": (80e-6, 100e-6, 200e-6, 200e-6, 300e-6, 200e-6),
    "two-photon": (20e-9, 100e-9, 100e-9, 200e-9, 500e-9, 100e-9),
    "lithography": (5e-9, 0, 100e-9, 1e-6, 5e-6, 200e-9),
    "slm": (0, 0, 0, 2e-6, 50e-6, 0),
}
_OTHERS: dict[str, dict[str, object]] = {
    "two-photon": {"height_scale": 0.03, "index": 0.005},
    "lithography": {"height_scale": 0, "index": 0.001, "etch_depth": 0.03, "overlay": "0.5 um", "rotation": "0.02 deg"},
    "slm": {"height_scale": 0, "index": 0, "crosstalk": 0.3, "stroke": 0.05, "flicker": "0.1 rad"},
}
_BENCH = {
    "tilt": "0.1 deg",
    "beam_waist": 0.1,
    "beam_curvature": "0.05 lambda",
    "beam_tilt": "0.05 deg",
    "detector_gain": 0.02,
}
_OF_LIGHT = {"bandwidth": 0.1, "coherence": 0.2}  # for light that has a band, and a coherence length

# The errors that belong to one way of making a layer. Every other error is the bench's.
OWN_ERRORS = {
    "printer": frozenset({"height_noise", "height_scale", "layer_height", "blur", "index"}),
    "lithography": frozenset({"height_noise", "blur", "index", "etch_depth", "overlay"}),
    "slm": frozenset({"crosstalk", "stroke", "flicker"}),
}

Share = Annotated[Number, Field(ge=0, lt=1)]
SmallAngle = Annotated[Radians, angle(0, 10)]


class Process(Table):
    """The size of each error, in metres, radians, watts or as a fraction. A `name` gives typical sizes for all.

    Without a name, the sizes are those of the process that suits the design.

    Most errors are uniform, up to their size in either direction. Noise and flicker are Gaussian, with it as their rms.
    """

    name: Annotated[Literal["polyjet", "resin", "filament", "two-photon", "lithography", "slm"], AnyCase] | None = None
    height_noise: Distance
    height_scale: Share = 0.01
    layer_height: Distance
    blur: Distance
    index: Share = 0.02
    etch_depth: Share = 0.0
    overlay: Distance = 0.0
    crosstalk: Annotated[Number, Field(ge=0, le=10)] = 0.0
    stroke: Share = 0.0
    flicker: Annotated[Radians, angle(0, 180)] = 0.0
    phase_offset: Annotated[Radians, angle(0, 180)] = 0.0
    driver_correction: Distance = 0.0
    shift: Distance
    axial: Distance
    rotation: SmallAngle = math.radians(0.1)
    tilt: SmallAngle = 0.0
    bow: Distance = 0.0
    wavelength: Annotated[Number, Field(ge=0, le=0.5)] = 0.002
    bandwidth: Share = 0.0
    coherence: Share = 0.0
    beam_waist: Annotated[Number, Field(ge=0, le=10)] = 0.0
    beam_curvature: Distance = 0.0
    beam_tilt: SmallAngle = 0.0
    object_shift: Distance = 0.0
    object_axial: Distance = 0.0
    detector_shift: Distance = 0.0
    detector_axial: Distance = 0.0
    detector_gain: Share = 0.0
    detector_noise: Power = ORDINARY_DETECTOR_NOISE
    source_power: Annotated[Power, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        name = str(table.get("name")).strip().lower()
        context = context_of(info)
        of_light = {key: _OF_LIGHT[key] for key in context.uncertain}
        return (_preset(name) if name in _LENGTHS else _assumed(context.process)) | of_light | table

    def alone(self, key: str, size: float) -> "Process":
        """Return the process with this one error, and no other."""
        return self.model_copy(update=dict.fromkeys(ERROR_KEYS, 0.0) | {key: size})


ERROR_KEYS = tuple(key for key in Process.__annotations__ if key not in ("name", "source_power"))


def _assumed(name: str) -> dict[str, object]:
    """Return the errors of a table that names no process, in a design that the process `name` suits."""
    preset = _preset(name)
    if name != "resin":
        return preset
    # The published terahertz networks are compared on a perfect bench, so these are the plates' own errors alone.
    return {key: preset[key] for key in _LENGTH_KEYS if key != "bow"}


def _preset(name: str) -> dict[str, object]:
    lengths = dict(zip(_LENGTH_KEYS, map(short_length, _LENGTHS[name]), strict=True))
    # The object and the detectors sit in the same holder as the plates.
    held = {f"{part}_{error}": lengths[error] for part in ("object", "detector") for error in ("shift", "axial")}
    return {**lengths, **held, **_BENCH, **_OTHERS.get(name, {})}
