"""A design's raw tables: its own, laid over those of its bases, and then overridden."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from d2fab.design import kinds
from d2fab.design.earlier import belongs_to_a_build, with_earlier_defaults
from d2fab.design.export import DEFAULT_FORMATS
from d2fab.design.process import ERROR_KEYS
from d2fab.design.schema import FORMAT, Design
from d2fab.design.source import HeldTables, Source, folder_of, plain_value
from d2fab.design.task import displaced_keys
from d2fab.design.toml_file import read_toml
from d2fab.design.tree import inner_tables
from d2fab.design.values import Context, Table, TableWithPaths, lower_case
from d2fab.errors import InputError

_INDEX_KEYS = {
    "name": ("file", "n", "kappa", "alpha", "dispersion"),
    "file": ("name", "n", "kappa", "alpha", "dispersion"),
    "dispersion": ("name", "file", "n", "kappa", "alpha"),
    "kappa": ("alpha",),
    "alpha": ("kappa",),
}
# Keys that say the same thing in another way: giving one drops the earlier value of the others.
_REPLACES = {
    "light.wavelength": ("frequency", "weights", "spectrum"),
    "light.frequency": ("wavelength", "weights", "spectrum"),
    "light.bandwidth": ("spectrum",),
    "light.spectrum": ("bandwidth", "weights"),
    "light.fibre": ("waist", "curvature", "profile", "profile_size"),
    "light.waist": ("fibre",),
    "check.required": ("required_accuracy",),
    "check.required_accuracy": ("required",),
    **{f"{table}.{key}": rivals for table in ("material", "substrate") for key, rivals in _INDEX_KEYS.items()},
    **{f"target.modes.{side}.family": ("spacing", "layout") for side in ("inputs", "outputs")},
    "device.name": ("pixels", "pitch", "bits", "sign"),
    "export.slm.lut": ("grey_2pi",),
    "export.slm.grey_2pi": ("lut",),
    "detectors.field": ("positions",),
    "process.name": tuple(key for key in ERROR_KEYS if key != "detector_noise"),
}


@dataclass(frozen=True)
class Tables:
    """A design's keys before they are validated.

    Attributes:
        values: The nested tables.
        origins: The base file that gave each dotted key, for the keys that came from one.
        files: The design's own file, if it is one, and then its bases, nearest first.
    """

    values: dict[str, Any]
    origins: dict[str, Path]
    files: list[Path]


def read_tables(source: Source, overrides: Mapping[str, object]) -> Tables:
    """Read a design and its bases into one set of tables.

    Args:
        source: The design's file, or its tables in memory.
        overrides: Values by dotted key, as the file would hold them.
    """
    own = _own_tables(source)
    if "base" in overrides:
        own["base"] = plain_value(overrides["base"])
    bases = list(_bases(source, own.pop("base", None)))

    values: dict[str, Any] = {}
    origins: dict[str, Path] = {}
    for file, base in reversed(bases):
        _locate_paths(base, [Design], Context(1, file.parent))
        origins |= dict.fromkeys(_lay_over(values, base), file)
    for key in _lay_over(values, own):
        origins.pop(key, None)
    if isinstance(source, HeldTables):
        origins |= source.origins

    if isinstance(source, Path) and belongs_to_a_build(source):
        _free_detectors(values, overrides)
    _change_readout(values.get("detectors"), overrides.get("detectors.scheme"))
    for key, value in overrides.items():
        if key.startswith("elements."):
            _override_element(source, values, key, value)
            origins.pop("elements", None)
        elif key != "base":
            _override(source, values, key, value, overrides)
            origins = {known: file for known, file in origins.items() if not is_within(known, key)}
    own_file = [source] if isinstance(source, Path) else []
    return Tables(values, origins, own_file + [file for file, _ in bases])


def hold_tables(source: Source) -> HeldTables:
    """Read a design and its bases once, so that later changes to their files have no effect."""
    tables = read_tables(source, {})
    file = source.absolute() if isinstance(source, Path) else source.file
    return HeldTables(tables.values, folder_of(source).absolute(), str(source), file, tables.origins)


def is_within(key: str, table: str) -> bool:
    """Tell whether a dotted key is `table` itself, or lies inside it."""
    return f"{key}.".startswith(f"{table}.")


def _free_detectors(values: dict[str, Any], overrides: Mapping[str, object]) -> None:
    """Drop the positions that a build's design.toml always states, if another scheme needs another number of them."""
    detectors = values.get("detectors")
    scheme = overrides.get("detectors.scheme")
    if isinstance(detectors, dict) and isinstance(scheme, str) and scheme.lower() != detectors.get("scheme"):
        detectors.pop("positions", None)


def _change_readout(earlier: object, scheme: object) -> None:
    """Empty an `earlier` [detectors] if a later scheme turns to a camera or from one. No key means the same to both."""
    if isinstance(earlier, dict) and scheme is not None:
        was_camera, is_camera = (lower_case(each) == "camera" for each in (earlier.get("scheme"), scheme))
        if was_camera != is_camera:
            earlier.clear()


def _own_tables(source: Source) -> dict[str, Any]:
    if isinstance(source, HeldTables):
        return copy.deepcopy(source.values)
    return {"name": source.stem} | _read_file(source)


def _read_file(file: Path) -> dict[str, Any]:
    tables = read_toml(file)
    return with_earlier_defaults(tables) if belongs_to_a_build(file) else tables


def _bases(source: Source, name: object) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Follow the chain of `base` keys, and yield each file with its tables, nearest first."""
    seen = [source.resolve()] if isinstance(source, Path) else []
    while name is not None:
        if not isinstance(name, str) or "\0" in name:
            raise InputError(f'{source}: base: must name one design file, as in base = "standard.toml", not {name!r}')
        base = Context(1, folder_of(source)).locate(name)
        if not os.path.isfile(base):  # noqa: PTH113 (Path's raises for a name that is too long)
            advice = "give its path, starting from this file's folder"
            raise InputError(f"{source}: base: there is no file {base}; {advice}")
        if base in seen:
            raise InputError(f"{source}: base: {base} leads back to this file; remove one of the two base keys")
        seen.append(base)
        tables = _read_file(base)
        name = tables.pop("base", None)
        yield base, tables
        source = base


def _locate_paths(values: dict[str, Any], classes: list[type[Table]], context: Context) -> None:
    """Make the paths in a base file's tables absolute, since each starts at the file that holds it."""
    for name, value in values.items():
        for table in classes:
            if issubclass(table, TableWithPaths) and name in table.path_keys:
                values[name] = table.with_located_paths(name, value, context)
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    _locate_paths(inner, inner_tables(table, name, inner), context)


def _lay_over(below: dict[str, Any], above: dict[str, Any], prefix: str = "") -> list[str]:
    """Write the keys of `above` into `below`, and return them as dotted keys."""
    if prefix == "detectors.":
        _change_readout(below, above.get("scheme"))
    for name in above:
        for rival in _rivals(prefix + name, below):
            below.pop(rival, None)
    written = []
    for name, value in above.items():
        key = prefix + name
        if key == "format" and below.get(name, FORMAT) != FORMAT:
            continue  # a base of a later format must be refused, whatever stands on it
        written.append(key)
        if not isinstance(value, dict):
            below[name] = value
            continue
        if not isinstance(below.get(name), dict):
            below[name] = {}
        written += _lay_over(below[name], value, f"{key}.")
    return written


def _rivals(key: str, earlier: Mapping[str, object]) -> tuple[str, ...]:
    """Return the keys of the same table whose `earlier` values end when this key is given."""
    table, _, name = key.rpartition(".")
    if table == "target" and name in kinds.TARGETS:
        return displaced_keys(name, earlier)
    return _REPLACES.get(key, ())


def _override(source: Source, values: dict[str, Any], key: str, value: object, all_keys: Mapping[str, object]) -> None:
    """Set one dotted key. It displaces its rivals, except those that are overridden too."""
    *parents, name = key.split(".")
    sets_key_of_format = len(parents) > 1 and parents[0] == "export"
    if sets_key_of_format and not values.get("export") and "device" not in values:
        values["export"] = {each: {} for each in DEFAULT_FORMATS}  # one format's setting must not drop the others
    table = values
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise InputError(f"{source}: {key}: {parent} is a value, not a table; set it as a whole")
    for rival in _rivals(key, table):
        if ".".join([*parents, rival]) not in all_keys:
            table.pop(rival, None)
    if key == "export.stl.frame" and value is False and "export.stl.holder" not in all_keys:
        table.pop("holder", None)  # a build states its holder, which would bring the frames back
    table[name] = plain_value(value)


def _override_element(source: Source, values: dict[str, Any], key: str, value: object) -> None:
    """Set "elements.N.name", which is one key of element N. They are counted from 1, as messages count them."""
    elements = values.get("elements")
    if not (isinstance(elements, list) and elements):
        raise InputError(f"{source}: {key}: the design has no [[elements]]; add them to its file")
    by_prefix = {f"elements.{number}": table for number, table in enumerate(elements, start=1)}
    prefix, _, name = key.rpartition(".")
    if prefix not in by_prefix:
        advice = f"give its number, counted from 1, and one key, such as elements.{len(elements)}.at for the last"
        raise InputError(f"{source}: {key}: names no key of an element; {advice}")
    if isinstance(by_prefix[prefix], dict):  # the schema refuses anything else
        by_prefix[prefix][name] = plain_value(value)
