"""The [device] table: a light modulator that shows the layers. docs/slm.md gives the model and the presets' sources."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from d2fab.design.values import AnyCase, Flag, KeyProblem, Number, Radians, Sign, Size, Table, Whole, angle

# Pixels are [rows, cols]. docs/slm.md says how sure each sign is.
_PRESETS: dict[str, dict[str, object]] = {
    "holoeye-pluto-2": {"pixels": [1080, 1920], "pitch": "8 um", "bits": 8, "sign": -1},
    "holoeye-gaea-2": {"pixels": [2464, 4160], "pitch": "3.74 um", "bits": 8, "sign": -1},
    "hamamatsu-x15213": {"pixels": [1024, 1272], "pitch": "12.5 um", "bits": 8, "sign": -1},
    "meadowlark-1920x1152": {"pixels": [1152, 1920], "pitch": "9.2 um", "bits": 8, "sign": -1},
    "meadowlark-1920x1200": {"pixels": [1200, 1920], "pitch": "8 um", "bits": 8, "sign": -1},
    "santec-slm-200": {"pixels": [1200, 1920], "pitch": "8 um", "bits": 10, "sign": -1},
}
# A name that fits two panels, with the one that it stands for and then the other.
AMBIGUOUS_NAMES = {"meadowlark-1920": ("meadowlark-1920x1152", "meadowlark-1920x1200")}
_NEARLY_A_WAVE = 0.8
_Side = Annotated[Whole, Field(ge=2, le=8192)]


class Device(Table):
    """The pixels, the greys and the flaws of a phase modulator's panel.

    Attributes:
        name: A preset, which gives the pixels, the pitch, the bits and the sign.
        pixels: The panel's rows and columns.
        pitch: The side of one of its pixels, in metres.
        bits: It shows 2^bits greys.
        sign: 1 if a lighter grey delays the light more, -1 if less, and None if that is not known.
        stroke: The delay over all the greys, in waves.
        crosstalk: The σ of a Gaussian blur of the phase, in the panel's pixels.
        fill_factor: The share of the area that is modulated.
        unmodulated: The share of the power that the cover glass returns.
        reflective: False for a panel that the light goes through.
        incidence: The beam's angle to the panel's normal, in radians.
    """

    name: Annotated[str, AnyCase] | None = None
    pixels: tuple[_Side, _Side]
    pitch: Size
    bits: Literal[8, 10] = 8
    sign: Sign | None = None
    stroke: Annotated[Number, Field(ge=0.1, le=10)] = 1.0
    crosstalk: Annotated[Number, Field(ge=0, le=10)] = 0.4
    fill_factor: Annotated[Number, Field(gt=0, le=1)] = 0.93
    unmodulated: Annotated[Number, Field(ge=0, lt=1)] = 0.005
    reflective: Flag = True
    incidence: Annotated[Radians, angle(0, 45)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "name" not in table:
            return table
        name = str(table["name"]).strip().lower()
        if name in AMBIGUOUS_NAMES:
            name = AMBIGUOUS_NAMES[name][0]
        if name not in _PRESETS:
            advice = f"use one of {', '.join(_PRESETS)}, or remove it and give pixels and pitch"
            raise KeyProblem("name", f"unknown device {table['name']!r}; {advice}")
        return _PRESETS[name] | table

    @model_validator(mode="after")
    def _slants_only_to_reflect(self) -> Self:
        if self.incidence and not self.reflective:
            raise KeyProblem("incidence", "only a reflective panel is lit at an angle; remove this, or reflective")
        return self

    @property
    def spans_a_wave(self) -> bool:
        """Whether the greys cover so much of a wave that a phase can be wrapped onto them."""
        return self.stroke >= _NEARLY_A_WAVE

    @property
    def modulated(self) -> float:
        """The share of the field that takes the displayed phase. The rest leaves as it would with no delay."""
        return self.fill_factor * (1 - math.sqrt(self.unmodulated))
