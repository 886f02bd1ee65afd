"""Design files: reading one with its overrides, explaining what is wrong with it, and writing one."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from d2fab.design.schema import Design, Light, Robustness
from d2fab.design.tables import read_tables
from d2fab.design.values import Context, KeyProblem, Table
from d2fab.errors import InputError

AFTER_TRAINING = ("format", "name", "process", "export", "frames", "check")


def read_design(path: Path, overrides: Mapping[str, object] | None = None) -> Design:
    """`overrides` maps dotted keys to values as the file would hold them."""
    tables = read_tables(path, overrides or {})
    wavelength = _wavelength(tables.values.get("light"))
    try:
        return Design.model_validate(tables.values, context=Context(wavelength or 1e-3, path.parent))
    except ValidationError as error:
        problems = dict.fromkeys(_explain(details) for details in error.errors())
        # A material cannot be looked up at a wavelength that could not be read.
        unknowable = () if wavelength else ("material.name", "material.file")
        lines = [f"{tables.origins.get(key, path)}: {key}: {text}" for key, text in problems if key not in unknowable]
        raise InputError("\n".join(lines)) from None


def read_ranges(design: Design, **ranges: object) -> Robustness:
    """Shift, scale and rotation given outside a design file, written as they would be in one."""
    try:
        return Robustness.model_validate(ranges, context=Context(design.light.wavelength, Path()))
    except ValidationError as error:
        raise InputError("\n".join(": ".join(_explain(details)) for details in error.errors())) from None


def design_error(path: Path, problems: Iterable[tuple[str, str]]) -> InputError:
    return InputError("\n".join(f"{path}: {key}: {message}" for key, message in problems))


def parse_overrides(settings: Iterable[str]) -> dict[str, object]:
    """From KEY=VALUE, where VALUE is TOML or else a plain string."""
    overrides: dict[str, object] = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals:
            raise InputError(f"--set {setting}: write KEY=VALUE, such as --set train.steps=100")
        overrides[key] = parse_value(text)
    return overrides


def parse_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def design_text(design: Design) -> str:
    """Reading this gives the same numbers, to the last bit."""
    return tomli_w.dumps(design.model_dump(exclude_none=True))


def dotted_keys(design: Design) -> dict[str, Any]:
    """Every key's value as JSON would hold it, with None for one that is not set."""
    keys: dict[str, Any] = {}
    for name, value in design.model_dump(mode="json").items():
        keys |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return keys


def trained_keys(design: Design) -> dict[str, Any]:
    """The keys that decide the levels."""
    return {key: value for key, value in dotted_keys(design).items() if key.split(".")[0] not in AFTER_TRAINING}


def _wavelength(light: object) -> float | None:
    """Read first, because other lengths may be given in wavelengths."""
    if not isinstance(light, dict):
        return None
    try:
        given = {key: light[key] for key in ("wavelength", "frequency") if key in light}
        return Light.model_validate(given).wavelength
    except ValidationError:
        return None


def _explain(error: ErrorDetails) -> tuple[str, str]:
    """The dotted key, and what to do about it."""
    keys = [part for part in error["loc"] if isinstance(part, str)]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, KeyProblem):
        keys.append(cause.key)
    in_list = isinstance(error["loc"][-1], int)
    if cause is not None:
        message = str(cause)
    elif error["type"] == "extra_forbidden":
        message = _unknown_key(keys)
    elif error["type"] in ("tuple_type", "too_long", "too_short") or (error["type"] == "missing" and in_list):
        shape = _LIST_SHAPES.get(".".join(keys)) or _LIST_SHAPES.get(keys[-1], "a list as the manual shows it")
        message = f"{error['input']!r} has the wrong shape; write {shape}"
    elif error["type"] == "missing":
        message = "is missing; add it (`d2fab init` prints an example)"
    elif error["type"] == "model_type" and keys[0] == "export" and len(keys) < 3:
        message = "must be a table; write [export.stl], [export.gds] or [export.slm] for just the formats that you want"
    elif error["type"] == "model_type":
        table = ".".join(keys)
        message = (
            f"must be a table; write [{table}] on a line of its own, with its keys below, or --set {table}.KEY=..."
        )
    else:
        message = f"{error['msg'].replace('Input should', 'must')}, not {error['input']!r}"
        quoted = isinstance(error["input"], str) and not isinstance(parse_value(error["input"]), str)
        message += "; remove the quotes" * (quoted and error["type"] in ("int_type", "float_type", "bool_type"))
    return ".".join(keys), message


_LIST_SHAPES = {
    "tilt": "one angle, or [towards x, towards y]",
    "device.pixels": "[rows, cols]",
    "offset": "[rows down, columns right] in the device's pixels",
    "carrier": 'one period, such as "64 um", or [along x, y]',
    "frames.samples": "a list of at most 1,000 test pictures' numbers, such as [0, 1, 2]",
    "classes": 'a list of two or more names, such as ["cat", "dog"]',
    "bed": "one length, or [x, y, z]",
    "pixels": "one number, or [rows, cols]",
    "spacing": "one length, or a list of them",
    "thickness": '[bottom, top], such as ["0.66 lambda", "auto"]',
    "positions": 'a list of [x, y], such as [["-5 mm", "0 mm"], ["5 mm", "0 mm"]]',
}


def _unknown_key(keys: list[str]) -> str:
    table: type[Table] = Design
    for parent in keys[:-1]:
        annotation: Any = table.model_fields[parent].annotation
        table = (get_args(annotation) or [annotation])[0]
    if keys[-1] == "base":
        return "belongs at the top of the file, above the first [table]"
    known = [*table.model_fields, *["base"] * (table is Design)]
    close = difflib.get_close_matches(keys[-1].lower(), known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"remove it, or use one of: {', '.join(known)}"
    return f"unknown key; {advice}"
