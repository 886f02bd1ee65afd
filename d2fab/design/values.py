"""The kinds of value that a design key can hold."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    Strict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from d2fab.design.units import format_angle, format_length, parse_angle, parse_length

# No bench is larger, and squares of longer lengths would leave the range of single precision.
_LONGEST = 1e4
_SHORTEST = 1e-10


@dataclass(frozen=True)
class Context:
    """What reading a value needs to know: the length of "lambda", and where relative paths start."""

    wavelength: float
    folder: Path

    def locate(self, path: str) -> Path:
        return (self.folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path's raises for an unknown user)


class KeyProblem(ValueError):
    """Raised by a check on a whole table, to blame one of its keys."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Table(BaseModel):
    # Built on first use, as one schema: building each table by itself would slow every command's start.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def context_of(info: ValidationInfo) -> Context:
    assert isinstance(info.context, Context), "read designs with read_design"
    return info.context


def _length(text: object, info: ValidationInfo) -> float:
    return parse_length(text, context_of(info).wavelength)


def _absolute_length(text: object) -> float:
    return parse_length(text)


def _lower_case(text: object) -> object:
    return text.strip().lower() if isinstance(text, str) else text


def _or_auto(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """One message for a bad value, where a union would give one for each alternative."""
    if _lower_case(value) == "auto":
        return "auto"
    try:
        return handler(value)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ") + ', or "auto"') from None


def listed(fill: Callable[[object], list[object]]) -> BeforeValidator:
    """Accept a single value where a list is stored."""
    return BeforeValidator(lambda value: value if isinstance(value, list) else fill(value))


AnyCase = BeforeValidator(_lower_case)
OrAuto = WrapValidator(_or_auto)
Auto = Literal["auto"]

Whole = Annotated[int, Strict()]
Number = Annotated[float, Strict()]
Flag = Annotated[bool, Strict()]

_as_length = PlainSerializer(lambda metres: format_length(metres))
SignedLength = Annotated[float, Field(ge=-_LONGEST, le=_LONGEST), BeforeValidator(_length), _as_length]
Distance = Annotated[float, Field(ge=0, le=_LONGEST), BeforeValidator(_length), _as_length]
Size = Annotated[float, Field(gt=0, ge=_SHORTEST, le=_LONGEST), BeforeValidator(_length), _as_length]
Wavelength = Annotated[float, Field(gt=0, ge=_SHORTEST, le=_LONGEST), BeforeValidator(_absolute_length), _as_length]


def angle(low: float, high: float) -> BeforeValidator:
    """An angle between two limits in degrees."""

    def parse(text: object) -> float:
        radians = parse_angle(text)
        if not parse_angle(f"{low} deg") <= radians <= parse_angle(f"{high} deg") * (1 + 1e-6):
            raise ValueError(f"{text!r} is out of range; give {low} to {high} deg")
        return radians

    return BeforeValidator(parse)


Radians = Annotated[float, PlainSerializer(format_angle)]
