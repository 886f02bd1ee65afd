"""Design files: reading one with its overrides, and writing one."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from d2fab.design.draft import Draft, draft_design
from d2fab.design.earlier import belongs_to_a_build
from d2fab.design.light import SPECTRAL_KEYS, Light
from d2fab.design.messages import explain
from d2fab.design.process import PROCESS_WORDS
from d2fab.design.schema import Design, Robustness
from d2fab.design.source import Source, file_of, folder_of
from d2fab.design.suited import suited_process
from d2fab.design.tables import read_tables
from d2fab.design.units import parse_length
from d2fab.design.values import Context, lower_case
from d2fab.errors import InputError

# The top-level keys and tables that have no bearing on the trained levels.
AFTER_TRAINING = ("format", "name", "process", "export", "frames", "check")
_LOOKED_UP = ("material.name", "material.file", "substrate.name", "substrate.file")
_ANY_WAVELENGTH = 1e-3  # stands in for one that cannot be read, so that the other keys can be checked


def read_design(source: Source, overrides: Mapping[str, object] | None = None) -> Design:
    """Read a design and validate its keys.

    Args:
        source: The design's file, or its tables in memory.
        overrides: Values by dotted key, as the file would hold them.

    Raises:
        InputError: With one line for each mistake.
    """
    overrides = overrides or {}
    draft = read_draft(source, overrides)
    if draft.problems or draft.design is None:
        raise mistakes_error(source, overrides, draft.problems)
    return draft.design


def read_draft(source: Source, overrides: Mapping[str, object]) -> Draft:
    """Read as much of a design as its mistakes allow. Only a file that cannot be parsed raises InputError."""
    values = read_tables(source, overrides).values
    light = _spectrum(values.get("light"), folder_of(source))
    wavelength = light.wavelength if light else _ANY_WAVELENGTH
    context = Context(
        wavelength,
        folder_of(source),
        stored=_belongs_to_a_build(source) and "name" not in overrides,
        process=_default_process(values, wavelength),
        spectrum=tuple(own for own, _ in light.shares()) if light else (),
        uncertain=_uncertain(light, values.get("light")),
    )
    draft = draft_design(values, context)
    if not light:  # a material cannot be looked up at a wavelength that could not be read
        draft.doubtful.add("light.wavelength")
        draft.problems = [(key, text) for key, text in draft.problems if key not in _LOOKED_UP]
    return draft


def read_ranges(design: Design, **ranges: object) -> Robustness:
    """Read a shift, scale and rotation that are given outside a design file, but written as they would be in one."""
    try:
        return Robustness.model_validate(ranges, context=Context(design.light.wavelength, Path()))
    except ValidationError as error:
        raise InputError("\n".join(": ".join(explain(details, {})) for details in error.errors())) from None


def design_error(source: Source, problems: Iterable[tuple[str, str]]) -> InputError:
    """Return the error that lists (dotted key, message) pairs under the name of their design."""
    return InputError("\n".join(f"{source}: {key}: {message}" for key, message in problems))


def mistakes_error(source: Source, overrides: Mapping[str, object], problems: Iterable[tuple[str, str]]) -> InputError:
    """Return the error that lists each problem under the file that gave its key, which may be a base."""
    origins = read_tables(source, overrides).origins

    def origin_of(key: str) -> Source:
        is_of_element = key.startswith("elements.")  # one file gives the whole list
        return origins.get("elements" if is_of_element else key, source)

    return InputError("\n".join(f"{origin_of(key)}: {key}: {text}" for key, text in problems))


def parse_overrides(settings: Iterable[str]) -> dict[str, object]:
    """Read settings of the form KEY=VALUE, as `--set` takes them."""
    overrides: dict[str, object] = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals:
            raise InputError(f"--set {setting}: write KEY=VALUE, such as --set train.steps=100")
        overrides[key] = parse_value(text)
    return overrides


def parse_value(text: str) -> object:
    """Read a value as TOML, or else take it for plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def design_text(design: Design) -> str:
    """Write a design as TOML. Reading this gives the same numbers, to the last bit."""
    return tomli_w.dumps(design.model_dump(exclude_none=True))


def dotted_keys(design: Design) -> dict[str, Any]:
    """Return each key of each table with its value as JSON would hold it. A key that is not set has None."""
    keys: dict[str, Any] = {}
    for name, value in design.model_dump(mode="json").items():
        if isinstance(value, dict):
            keys |= {f"{name}.{key}": each for key, each in value.items()}
        else:
            keys[name] = value
    return keys


def trained_keys(design: Design) -> dict[str, Any]:
    """Return those of the `dotted_keys` that decide the levels."""
    return {key: value for key, value in dotted_keys(design).items() if key.split(".")[0] not in AFTER_TRAINING}


def _belongs_to_a_build(source: Source) -> bool:
    file = file_of(source)
    return file is not None and belongs_to_a_build(file)


def _default_process(values: Mapping[str, Any], wavelength: float) -> str:
    """Find `Design.suited_process` in the raw tables, because the defaults of the errors depend on it."""

    def table(name: str) -> dict[str, Any]:
        return values[name] if isinstance(values.get(name), dict) else {}

    named = str(lower_case(table("process").get("name")))
    if named in PROCESS_WORDS:
        return named
    if values.get("device") is not None:
        return "slm"
    try:
        pitch = parse_length(table("layers").get("pitch"), wavelength)
    except ValueError:  # the schema will report it
        pitch = wavelength
    formats = [name for name, settings in table("export").items() if settings is not None]
    return suited_process(wavelength, pitch, formats)


def _spectrum(light: object, folder: Path) -> Light | None:
    """Read the wavelengths by themselves. Other lengths may be given in them, and materials are looked up at them."""
    if not isinstance(light, dict):
        return None
    for keys in (SPECTRAL_KEYS, ("wavelength", "frequency")):  # the schema will report what is wrong with the others
        with suppress(ValidationError):
            given = {key: light[key] for key in keys if key in light}
            return Light.model_validate(given, context=Context(_ANY_WAVELENGTH, folder))
    return None


def _uncertain(spectrum: Light | None, light: object) -> tuple[str, ...]:
    """Name the errors that only some light has."""
    has_band = bool(spectrum and spectrum.is_band)
    has_length = isinstance(light, dict) and lower_case(light.get("coherence", "full")) not in ("full", "none")
    return ("bandwidth",) * has_band + ("coherence",) * has_length
