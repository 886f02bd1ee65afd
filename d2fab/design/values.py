"""What the tables of a design are made of: their base classes, the kinds of value, and the problems with keys."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    Strict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
)

from d2fab.design.units import format_angle, format_length, format_power, parse_angle, parse_length, parse_power

# Nothing on a bench is outside these, and squares of such lengths would leave the range of single precision.
_SHORTEST = 1e-10
_LONGEST = 1e4
_ABOVE_ZERO = "greater than 0 (from 0.1 nm)"


@dataclass(frozen=True)
class Context:
    """What reading a value needs to know.

    Attributes:
        wavelength: The length of the unit "lambda", in metres.
        folder: Where relative paths start.
        stored: Whether the design, with its name, is a build's own.
        process: The process whose errors are the defaults of a table that names none.
        spectrum: All the wavelengths of light that has several.
        uncertain: The keys of [process] for what else this light has: "bandwidth", "coherence", or both.
    """

    wavelength: float
    folder: Path
    stored: bool = False
    process: str = "resin"
    spectrum: tuple[float, ...] = ()
    uncertain: tuple[str, ...] = ()

    def locate(self, path: str) -> Path:
        """Return the absolute path of a file that the design names."""
        return (self.folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path's raises for an unknown user)


class KeyProblem(ValueError):
    """A mistake in a design, with the key to blame. The message says what is wrong, and then what to do."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key

    def listed(self) -> list[tuple[str, str]]:
        """Return the problems as (key, message) pairs."""
        return [(self.key, str(self))]


class KeyProblems(KeyProblem):
    """Gathers the problems of checks that do not depend on each other, so that all are shown at once."""

    def __init__(self) -> None:
        self.found: list[tuple[str, str]] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Run a block, and note a KeyProblem that it raises in place of passing it on."""
        try:
            yield
        except KeyProblem as problem:
            self.found += problem.listed()

    def listed(self) -> list[tuple[str, str]]:
        """Return the problems as (key, message) pairs, each once."""
        return list(dict.fromkeys(self.found))

    def stop_if_any(self) -> None:
        """Raise this object if it has noted a problem."""
        if self.found:
            super().__init__(*self.found[0])
            raise self


class Table(BaseModel):
    """A table of a design file. Its fields are its keys; it refuses other keys, and cannot be changed."""

    # Built on first use, as one schema: building each table by itself would slow every command's start.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class TableWithPaths(Table):
    """A table whose keys may name files.

    Attributes:
        path_keys: The keys that hold a path, or a list of them. Each path starts at the file that gives it, and is
            absolute once it is read.
    """

    path_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def located(cls, key: str, text: str, context: Context) -> str:
        """Return the absolute path that a key's text stands for. A subclass may keep names that are not paths."""
        return str(context.locate(text))

    @classmethod
    def with_located_paths(cls, key: str, value: Any, context: Context) -> Any:
        """Return a key's value with every path in it made absolute. What cannot be a path is left as it is."""
        if isinstance(value, list | tuple):
            return type(value)(cls.with_located_paths(key, each, context) for each in value)
        if isinstance(value, str) and value and "\0" not in value:
            return cls.located(key, value, context)
        return value

    def paths(self, key: str) -> list[Path]:
        """Return the files that one of the `path_keys` names."""
        value = getattr(self, key) or ()
        named = [Path(text) for text in ([value] if isinstance(value, str) else value)]
        return [path for path in named if path.is_absolute()]

    @field_validator("*")
    @classmethod
    def _absolute_paths(cls, value: Any, info: ValidationInfo) -> Any:
        key = info.field_name
        if key is None or key not in cls.path_keys or value is None:
            return value
        return cls.with_located_paths(key, value, context_of(info))


def context_of(info: ValidationInfo) -> Context:
    """Return the context in which a validator runs."""
    assert isinstance(info.context, Context), "make designs with Design.from_dict or Design.from_file"
    return info.context


def read_wavelength(text: object) -> float:
    """Read a length in metres that cannot itself be given in wavelengths. Raises ValueError with advice."""
    return _within(text, parse_length(text), _SHORTEST, _ABOVE_ZERO)


def _length(shortest: float, sign_rule: str) -> BeforeValidator:
    def parse(text: object, info: ValidationInfo) -> float:
        return _within(text, parse_length(text, context_of(info).wavelength), shortest, sign_rule)

    return BeforeValidator(parse)


def _within(text: object, metres: float, shortest: float, sign_rule: str) -> float:
    if not shortest <= metres <= _LONGEST:
        raise ValueError(f"{text!r} is out of range; give a length {sign_rule} and up to 10,000 m")
    return metres


def lower_case(text: object) -> object:
    """Return text in lower case, without the full-width letters that a Chinese or Japanese keyboard types."""
    return unicodedata.normalize("NFKC", text).strip().lower() if isinstance(text, str) else text


def _or_auto(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """Give one message for a bad value, where a union would give one for each alternative."""
    if lower_case(value) == "auto":
        return "auto"
    try:
        return handler(value)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ") + ', or "auto"') from None


def _fraction(value: float) -> float:
    if 0 <= value <= 1:
        return value
    advice = "write a fraction from 0 to 1"
    if 1 < value <= 100:  # probably a percentage
        advice += f", such as {value / 100:g} for {value:g}%"
    raise ValueError(f"{value:g} is out of range; {advice}")


def _sign(value: int) -> int:
    if abs(value) != 1:
        raise ValueError(f"must be 1 if a lighter grey delays the light more, or -1 if less, not {value}")
    return value


def listed(fill: Callable[[object], list[object]]) -> BeforeValidator:
    """Accept a single value where a list is stored. `fill` makes the list from it."""

    def one_or_list(value: object) -> object:
        return value if isinstance(value, list) else fill(value)

    return BeforeValidator(one_or_list)


def _written_as(quantity: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "format": quantity, "pattern": r"^\s*[-+−]?[0-9.]+\S*\s*\S*\s*$"})


AnyCase = BeforeValidator(lower_case)
OrAuto = WrapValidator(_or_auto)
Auto = Literal["auto"]

Whole = Annotated[int, Strict()]
Number = Annotated[float, Strict()]
Fraction = Annotated[Number, AfterValidator(_fraction)]
PathText = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Flag = Annotated[bool, Strict()]
Sign = Annotated[Whole, AfterValidator(_sign), WithJsonSchema({"type": "integer", "enum": [1, -1]})]

Metres = Annotated[float, PlainSerializer(format_length), _written_as("length")]
SignedLength = Annotated[Metres, _length(-_LONGEST, "of either sign")]
Distance = Annotated[Metres, _length(0, "of 0 or more")]
Size = Annotated[Metres, _length(_SHORTEST, _ABOVE_ZERO)]
Wavelength = Annotated[Metres, BeforeValidator(read_wavelength)]


def angle(low: float, high: float) -> BeforeValidator:
    """Accept an angle with its unit, between two limits in degrees, and give it in radians."""

    def parse(text: object) -> float:
        radians = parse_angle(text)
        if not parse_angle(f"{low} deg") <= radians <= parse_angle(f"{high} deg") * (1 + 1e-6):
            raise ValueError(f"{text!r} is out of range; give {low} to {high} deg")
        return radians

    return BeforeValidator(parse)


Radians = Annotated[float, PlainSerializer(format_angle), _written_as("angle")]
Power = Annotated[float, BeforeValidator(parse_power), Field(ge=0), PlainSerializer(format_power), _written_as("power")]
