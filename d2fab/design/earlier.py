"""The design of a build that was made under earlier defaults, which must keep its own settings and figures.

A build's design.toml states every key that its version had. So a key that it lacks was added later, and is given here
the value that describes what that version did. Users' own design files are not touched: they get today's defaults.
"""

import math
from pathlib import Path
from typing import Any

from d2fab.design.plate import Plate
from d2fab.design.sampling import Slices

Tables = dict[str, Any]

# The parts that were written only if they were asked for, by format.
_NO_PARTS: dict[str, Tables] = {
    "stl": {"frame": False, "holder": False, "stencils": {"count": 0}},
    "gds": {
        "marks": False,
        "labels": False,
        "dicing": False,
        "order_sheet": False,
        "aperture": False,
        "stencils": False,
    },
}
_LATER_TRAINING: Tables = {"stencils": 0.0, "solves": 0}  # today's builds all state these keys
_SURROUND_KEYS = {"stl": "surrounds", "gds": "surround"}


def belongs_to_a_build(file: Path) -> bool:
    """Tell whether a file is the design.toml of a build folder."""
    return file.name == "design.toml" and file.with_name("manifest.json").is_file()


def with_earlier_defaults(tables: Tables) -> Tables:
    """Return the raw tables of a build's design.toml, with the earlier defaults stated if the build needs them."""
    train = tables.get("train")
    if not isinstance(train, dict) or _LATER_TRAINING.keys() <= train.keys():  # a user may have added one of them
        return tables
    tables = with_earlier_exports(tables)
    if "device" in tables and isinstance(tables.get("process"), dict):  # its panel was taken to be flat
        tables = tables | {"process": {"driver_correction": "0 m"} | tables["process"]}
    check = tables.get("check", {})
    if isinstance(check, dict):
        tables = tables | {"check": {"maxwell": False} | check}
    return tables | {"train": _LATER_TRAINING | train}


def with_earlier_exports(tables: Tables) -> Tables:
    """State the parts that an earlier build has, and that its headline is that of its first format."""
    export = tables.get("export")
    if not isinstance(export, dict):
        return tables
    export = {name: with_earlier_parts(name, each) if isinstance(each, dict) else each for name, each in export.items()}
    check = tables.get("check", {})
    if "stl" in export and "gds" in export and isinstance(check, dict):
        tables = tables | {"check": {"headline": "stl"} | check}
    return tables | {"export": export}


def with_earlier_parts(name: str, table: Tables) -> Tables:
    """Return the table that one format was written with, stating the parts that it lacks if it is an earlier one."""
    if "assembly_sheet" in table:  # today's tables all state this key
        return table
    stated = {key: value for key, value in table.items() if value is not None}
    table = table | _NO_PARTS.get(name, {}) | stated | {"assembly_sheet": False}
    key = _SURROUND_KEYS.get(name)
    if key and table.get(key, False) is False:
        table[key] = "own"  # every figure counted on surrounds, whether or not they were written
    return table


def earlier_slices(plate: Plate, sample: float) -> Slices:
    """Return the slices of a build whose report does not state them, for samples that are so many metres apart."""
    wavelength = plate.wavelength / plate.n_medium
    needed = math.ceil(plate.relief / max(0.1 * wavelength, 1.4 * sample**2 / wavelength))
    on_levels = math.ceil(needed / plate.top_level) * plate.top_level
    return Slices(on_levels if on_levels <= 1.25 * needed else needed, blends=False)
