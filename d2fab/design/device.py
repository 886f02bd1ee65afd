"""The [device] table: a light modulator that shows the layers. docs/slm.md gives the model and the presets' sources."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from d2fab.design.values import AnyCase, Flag, KeyProblem, Number, Radians, Size, Table, Whole, angle

_PRESETS = {
    "holoeye-pluto-2": ([1080, 1920], "8 um", 8),
    "holoeye-gaea-2": ([2464, 4160], "3.74 um", 8),
    "hamamatsu-x15213": ([1024, 1272], "12.5 um", 8),
    "meadowlark-1920": ([1152, 1920], "9.2 um", 8),
    "santec-slm-200": ([1200, 1920], "8 um", 10),
}
_Side = Annotated[Whole, Field(ge=2, le=8192)]


class Device(Table):
    name: Annotated[str, AnyCase] | None = None
    pixels: tuple[_Side, _Side]  # rows, cols
    pitch: Size
    bits: Literal[8, 10] = 8
    stroke: Annotated[Number, Field(ge=0.1, le=10)] = 1.0  # in waves, over the 2^bits greys
    crosstalk: Annotated[Number, Field(ge=0, le=10)] = 0.4  # σ of a Gaussian over the phase, in the device's pixels
    fill_factor: Annotated[Number, Field(gt=0, le=1)] = 0.93
    unmodulated: Annotated[Number, Field(ge=0, lt=1)] = 0.005  # the share of the power that the cover glass returns
    reflective: Flag = True
    incidence: Annotated[Radians, angle(0, 45)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "name" not in table:
            return table
        name = str(table["name"]).strip().lower()
        if name not in _PRESETS:
            advice = f"use one of {', '.join(_PRESETS)}, or remove it and give pixels and pitch"
            raise KeyProblem("name", f"unknown device {table['name']!r}; {advice}")
        return dict(zip(("pixels", "pitch", "bits"), _PRESETS[name], strict=True)) | table

    @model_validator(mode="after")
    def _slants_only_to_reflect(self) -> Self:
        if self.incidence and not self.reflective:
            raise KeyProblem("incidence", "only a reflective panel is lit at an angle; remove this, or reflective")
        return self

    @property
    def modulated(self) -> float:
        """The share of the field that takes the displayed phase. The rest leaves as it would from grey 0."""
        return self.fill_factor * (1 - math.sqrt(self.unmodulated))
