"""The [light] table: the beam that lights the object."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from d2fab.design.units import SPEED_OF_LIGHT, format_length, parse_frequency
from d2fab.design.values import (
    AnyCase,
    Distance,
    KeyProblem,
    PathText,
    Radians,
    SignedLength,
    Size,
    Table,
    TableWithPaths,
    Wavelength,
    angle,
    listed,
)


class Fibre(Table):
    """A single-mode fibre on the axis, whose Gaussian mode spreads on its way to the object."""

    mode_diameter: Size = Field(description="the mode field diameter, at 1/e² of the intensity")
    distance: Distance = Field(description="from the fibre's end to the object, through air")

    def beam(self, wavelength: float) -> tuple[float, float | None]:
        """Return w = w₀ √(1 + z²/z_R²) and R = z + z_R²/z at the object, in metres. R is None if it is infinite."""
        waist = self.mode_diameter / 2
        rayleigh_range = math.pi * waist**2 / wavelength
        curvature = self.distance + rayleigh_range**2 / self.distance if self.distance else None
        return waist * math.hypot(1, self.distance / rayleigh_range), curvature


class Light(TableWithPaths):
    """A plane wave, unless it has a waist, a curvature or a profile of its own. A fibre gives the first two."""

    path_keys = ("profile",)

    wavelength: Wavelength
    frequency: str | None = Field(None, exclude=True)
    waist: Size | None = None
    curvature: SignedLength | None = None
    tilt: Annotated[
        tuple[Annotated[Radians, angle(-80, 80)], Annotated[Radians, angle(-80, 80)]], listed(lambda x: [x, "0 deg"])
    ] = (0.0, 0.0)
    polarisation: Annotated[Literal["x", "y", "circular"], AnyCase] = "x"
    fibre: Fibre | None = Field(None, exclude=True)
    profile: PathText | None = None
    profile_size: Size | None = None

    @property
    def steepest_tilt_sine(self) -> float:
        """The sine of the larger of the two tilts."""
        return max(abs(math.sin(each)) for each in self.tilt)

    @model_validator(mode="before")
    @classmethod
    def _wavelength_from_frequency(cls, table: Any) -> Any:
        if not isinstance(table, dict) or "frequency" not in table:
            return table
        if "wavelength" in table:
            raise KeyProblem("frequency", "give either wavelength or frequency; remove one")
        try:
            hertz = parse_frequency(table["frequency"])
        except ValueError as error:
            raise KeyProblem("frequency", str(error)) from None
        if not 1e5 <= hertz <= 1e18:
            raise KeyProblem("frequency", 'give a frequency from 1e5 to 1e18 Hz, such as "0.4 THz"')
        return table | {"wavelength": format_length(SPEED_OF_LIGHT / hertz)}

    @model_validator(mode="after")
    def _beam_of_fibre(self) -> Self:
        if self.fibre is None:
            return self
        for key in ("waist", "curvature", "profile"):
            if getattr(self, key) is not None:
                raise KeyProblem(key, "light.fibre gives the whole beam; remove one of the two")
        if self.fibre.mode_diameter < 2 * self.wavelength:
            raise KeyProblem("fibre", "a mode under two wavelengths wide spreads as no Gaussian beam; check its unit")
        waist, curvature = self.fibre.beam(self.wavelength)
        return self.model_copy(update={"waist": waist, "curvature": curvature, "fibre": None})

    @model_validator(mode="after")
    def _profile_has_a_size(self) -> Self:
        if self.profile and not self.profile_size:
            raise KeyProblem("profile_size", "is missing; give the length of the profile's longer side")
        if self.profile_size and not self.profile:
            raise KeyProblem("profile_size", "has no use without light.profile; remove it")
        return self

    @field_validator("wavelength", mode="before")
    @classmethod
    def _is_no_frequency(cls, text: object) -> object:
        if isinstance(text, str) and text.strip().lower().endswith("hz"):
            raise ValueError(f"{text!r} is a frequency; give it as light.frequency instead")
        return text

    @field_validator("curvature")
    @classmethod
    def _radius_is_not_zero(cls, radius: float) -> float:
        if radius == 0:
            raise ValueError("this is the wavefront's radius and cannot be 0; leave it out for a flat wavefront")
        return radius
