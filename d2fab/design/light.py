"""The [light] table: the beam that lights the object."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from d2fab.design.spectra.band import MOST_LINES, Band, Bandwidth, curve_as_band
from d2fab.design.spectra.spectrometer import read_band
from d2fab.design.units import SPEED_OF_LIGHT, format_length, parse_frequency
from d2fab.design.values import (
    AnyCase,
    Distance,
    KeyProblem,
    Number,
    PathText,
    Radians,
    SignedLength,
    Size,
    Table,
    TableWithPaths,
    Wavelength,
    angle,
    context_of,
    listed,
    lower_case,
    read_wavelength,
)
from d2fab.errors import InputError

SPECTRAL_KEYS = ("wavelength", "frequency", "weights", "bandwidth", "spectrum")

_COHERENCES = {"full": math.inf, "none": 0.0}
_MOST_ROWS = 10_000
_Rows = Annotated[list[tuple[Wavelength, Number]], Field(max_length=_MOST_ROWS)]


def _read_coherence(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, str) and (word := str(lower_case(value))) in _COHERENCES:
        return _COHERENCES[word]
    if not any(character.isdigit() for character in str(value)):
        raise ValueError(f'must be "full", "none" or a length such as "50 um", not {value!r}')
    return handler(value)


def _written_coherence(length: float) -> str:
    return next((word for word, value in _COHERENCES.items() if value == length), None) or format_length(length)


_Coherence = Annotated[
    Distance,
    WrapValidator(_read_coherence),
    PlainSerializer(_written_coherence),
    WithJsonSchema({"anyOf": [{"enum": [*_COHERENCES], "type": "string"}, {"type": "string", "format": "length"}]}),
]
_Bandwidth = Annotated[Bandwidth, PlainSerializer(str)]
_WrittenBandwidth = Annotated[str, WithJsonSchema({"type": "string", "format": "length, frequency or percentage"})]
_Spectrum = Annotated[Band, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array"}, {"type": "object"}]})]
_ONE_OR_LIST = {"anyOf": [{"type": "string", "format": "length"}, {"type": "array"}]}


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
    """A plane wave, unless it has a waist, a curvature or a profile of its own. A fibre gives the first two.

    Attributes:
        wavelength: The design's own: the only one, the first of a list, or the centre of a band.
        wavelengths: The whole list, if `wavelength` or `frequency` was given as one of several.
        coherence: The coherence length at the object. It is infinite for "full", and 0 for "none".
    """

    path_keys = ("profile", "spectrum")

    spectrum: _Spectrum | None = None
    wavelength: Annotated[Wavelength, WithJsonSchema(_ONE_OR_LIST)]
    frequency: str | tuple[str, ...] | None = Field(None, exclude=True)
    wavelengths: SkipJsonSchema[tuple[float, ...]] = Field((), exclude=True)
    weights: tuple[Number, ...] | None = None
    bandwidth: _Bandwidth | None = None
    coherence: _Coherence = math.inf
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

    @property
    def is_band(self) -> bool:
        """Whether the spectrum is continuous, so that d2fab chooses the wavelengths that sample it."""
        return bool(self.spectrum or (self.bandwidth and self.bandwidth.value))

    @property
    def is_coherent(self) -> bool:
        """Whether the light of all points of the object interferes."""
        return math.isinf(self.coherence)

    def shares(self) -> list[tuple[float, float]]:
        """Return each wavelength in metres with its share of the power. A band has many, and a plain beam none."""
        band = self.spectrum or (self.bandwidth.about(self.wavelength) if self.is_band and self.bandwidth else None)
        wavelengths = band.wavelengths if band else self.wavelengths
        weights = np.array((band.weights if band else self.weights) or [1.0] * len(wavelengths))
        weights /= weights.max(initial=0)  # so that their sum cannot overflow
        return list(zip(wavelengths, (weights / weights.sum()).tolist(), strict=False))

    @model_validator(mode="before")
    @classmethod
    def _own_wavelength(cls, table: Any, info: ValidationInfo) -> Any:
        """Find the design's wavelength, whichever way the spectrum is given."""
        if not isinstance(table, dict):
            return table
        if "wavelengths" in table:
            raise KeyProblem("wavelengths", "is no key; give the list as light.wavelength")
        if "frequency" in table and "wavelength" in table:
            raise KeyProblem("frequency", "give either wavelength or frequency; remove one")
        if "spectrum" in table:
            table = table | {"spectrum": _band(table["spectrum"], info)}
        key = "frequency" if "frequency" in table else "wavelength"
        if key not in table:
            return table | {"wavelength": format_length(table["spectrum"].centre)} if "spectrum" in table else table
        wavelengths = _wavelengths(key, table[key])
        several = wavelengths if len(wavelengths) > 1 else ()
        return table | {"wavelength": format_length(wavelengths[0]), "wavelengths": several}

    @model_validator(mode="after")
    def _has_one_spectrum(self) -> Self:
        if self.bandwidth and self.spectrum:
            raise KeyProblem("bandwidth", "light.spectrum gives the whole spectrum; remove one of the two")
        for key in ("bandwidth", "spectrum"):
            if self.wavelengths and getattr(self, key):
                raise KeyProblem(key, "light.wavelength is a list, which is the whole spectrum; remove one of the two")
        if self.weights is None:
            return self
        if len(self.weights) != (count := len(self.wavelengths) or 1) or self.is_band:
            problem = "a band has none" if self.is_band else f"there are {len(self.weights)} for {count} wavelength(s)"
            raise KeyProblem("weights", f"{problem}; give one for each of a list of wavelengths, or remove the key")
        if min(self.weights) <= 0:
            advice = "give each wavelength a power above 0, or leave it out of both lists"
            raise KeyProblem("weights", f"{min(self.weights):g} is no power; {advice}")
        return self

    @model_serializer(mode="wrap")
    def _with_whole_list(self, write: SerializerFunctionWrapHandler) -> Any:
        table = write(self)
        return table | {"wavelength": [*map(format_length, self.wavelengths)]} if self.wavelengths else table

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

    @field_validator("bandwidth", mode="plain", json_schema_input_type=_WrittenBandwidth)
    @classmethod
    def _about_the_wavelength(cls, text: object, info: ValidationInfo) -> Bandwidth | None:
        # A wavelength that could not be read has its own error.
        return Bandwidth.read(text, info.data["wavelength"]) if "wavelength" in info.data else None

    @field_validator("curvature")
    @classmethod
    def _radius_is_not_zero(cls, radius: float) -> float:
        if radius == 0:
            raise ValueError("this is the wavefront's radius and cannot be 0; leave it out for a flat wavefront")
        return radius


def _wavelengths(key: str, given: object) -> tuple[float, ...]:
    """Read the value of "wavelength" or "frequency", which is one quantity or a list, as wavelengths in metres."""
    texts = given if isinstance(given, list) else [given]
    if not 1 <= len(texts) <= MOST_LINES:
        raise KeyProblem(key, f"the list has {len(texts)} entries; give 1 to {MOST_LINES}, or a light.spectrum")
    try:
        wavelengths = tuple(map(_of_frequency if key == "frequency" else _of_wavelength, texts))
    except ValueError as error:
        raise KeyProblem(key, str(error)) from None
    if len(set(wavelengths)) < len(wavelengths):
        raise KeyProblem(key, "the list has the same value twice; give it once, with more of light.weights")
    return wavelengths


def _of_frequency(text: object) -> float:
    hertz = parse_frequency(text)
    if not 1e5 <= hertz <= 1e18:
        raise ValueError('give a frequency from 1e5 to 1e18 Hz, such as "0.4 THz"')
    return SPEED_OF_LIGHT / hertz


def _of_wavelength(text: object) -> float:
    if isinstance(text, str) and text.strip().lower().endswith("hz"):
        raise ValueError(f"{text!r} is a frequency; give it as light.frequency instead")
    return read_wavelength(text)


def _band(given: object, info: ValidationInfo) -> Band:
    """Read `light.spectrum`: a file, rows of a wavelength and its power, or the table that a build has stored."""
    try:
        if isinstance(given, dict):
            return Band.model_validate(given, context=info.context)
        if isinstance(given, str) and given and "\0" not in given:
            return read_band(context_of(info).locate(given))
        wavelengths, density = np.reshape(TypeAdapter(_Rows).validate_python(given), (-1, 2)).T
        return curve_as_band("the list", wavelengths, density)
    except ValidationError:
        advice = f'give a file, or up to {_MOST_ROWS:,} rows such as [["620 nm", 0], ["630 nm", 1], ["640 nm", 0]]'
        raise KeyProblem("spectrum", f"cannot be read; {advice}") from None
    except (ValueError, InputError) as error:
        raise KeyProblem("spectrum", str(error)) from None
