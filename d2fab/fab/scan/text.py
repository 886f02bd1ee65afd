"""A table as a height map: a matrix or x, y, z columns, with the units that its header states."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError
from d2fab.fab.scan.model import UNITS, Array, Scan
from d2fab.fab.scan.table import MOST_POINT_COLUMNS, evenly_spaced, parse_table

_GAP = r"[\s:=,;_(\[\])/]"
_UNIT = rf"(?P<unit>[mun]?m)(?={_GAP}|\.|$)"
_NUMBER = r"(?P<number>\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)"
# No number may come between: "Height: 80 mm" is the size of the scan.
_NAMED_UNIT = re.compile(rf"\b(?:z|heights?|values?)(?:{_GAP}+(?:units?|in))?{_GAP}+{_UNIT}")
_BARE_UNIT = re.compile(rf"^\W*units?{_GAP}+{_UNIT}")  # the lateral unit, if the heights have their own
_AXIS = r"(?P<axis>xy|x|y|scan|sample|pixel|lateral)"
_STEP = rf"(?:^\W*|[,;]\s*)(?:{_AXIS}{_GAP}*)?(?:pitch|spacing|step|calibration|(?<=pixel.)size)"
_PITCHES = [re.compile(rf"{_STEP}{_GAP}+{a}{_GAP}*{b}") for a, b in ((_NUMBER, _UNIT), (_UNIT, _NUMBER))]
_COLUMN = re.compile(rf"(?<![a-z])(?P<name>[xyz]|height)(?![a-z])(?:{_GAP}+{_UNIT})?")


def parse_text(text: str) -> Scan:
    cells, table = parse_table(text)
    header = [unicodedata.normalize("NFKC", " ".join(line)).lower().replace("μ", "u") for line in cells]
    stated = (pattern.search(line) for pattern in (_NAMED_UNIT, _BARE_UNIT) for line in header)
    unit = next((UNITS[found["unit"]] for found in stated if found), None)
    # Trailing delimiters and a table that starts in column B leave empty columns.
    used = np.flatnonzero(~np.isnan(table).all(axis=0))
    table = table[:, used[0] : used[-1] + 1]
    if table.shape[1] <= MOST_POINT_COLUMNS:
        return _from_points(table, header, unit)

    steps = {
        found["axis"] == "y": float(found["number"].replace(",", ".")) * UNITS[found["unit"]]
        for line in header
        for pattern in _PITCHES
        for found in pattern.finditer(line)
    }
    across, down = steps.get(False) or None, steps.get(True)
    table = table[int(_starts_with_axis(table)) :, int(_starts_with_axis(table.T)) :]
    empty = int(np.isnan(table).all(axis=1).sum())
    notes = (f"Rows with no height, kept as missing scan lines: {empty}.",) if empty else ()
    return Scan(table, unit, across, down / across if across and down else 1.0, notes)


def _starts_with_axis(table: Array) -> bool:
    """Whether the first row numbers the columns. A tilted flat rises evenly too, but so does the row after it."""
    if min(table.shape) < 3:
        return False
    return evenly_spaced(table[0, 1:]) and not evenly_spaced(table[1, 1:])


def _from_points(table: Array, header: list[str], unit: float | None) -> Scan:
    if table.shape[1] == 4 and (np.diff(table[:, 0]) == 1).all():
        table = table[:, 1:]
    if table.shape[1] != 3:
        raise InputError(f"has {table.shape[1]} columns. Save a matrix of heights, or the three columns x, y, z.")
    units: dict[str, float | None] = dict.fromkeys("xyz")
    for line in header:
        named = {found["name"].replace("height", "z"): UNITS.get(found["unit"]) for found in _COLUMN.finditer(line)}
        if len(named) == 3:
            units = named
    placed = np.isfinite(table[:, [name != "z" for name in units]]).all(axis=1)
    columns = dict(zip(units, table[placed].T, strict=True))
    col, across = _lattice(columns["x"], "x")
    row, down = _lattice(-columns["y"], "y")
    shape = row.max() + 1, col.max() + 1
    if shape[0] * shape[1] > 20 * len(row):
        raise _scattered("x and y")
    if len(np.unique(row * shape[1] + col)) < len(row):
        raise InputError("has several heights at one x and y. Export one scan, with enough digits in x and y.")
    heights = np.full(shape, np.nan)
    heights[row, col] = columns["z"]
    x_unit, y_unit = units["x"], units["y"]
    aspect = down / across * (y_unit / x_unit if x_unit and y_unit else 1)
    return Scan(heights, units["z"] or unit, across * x_unit if x_unit else None, aspect)


def _lattice(positions: Array, name: str) -> tuple[NDArray[np.intp], float]:
    """The index of each position, and their step."""
    values, which = np.unique(positions, return_inverse=True)
    if len(values) < 2:
        raise _scattered(name)
    # Gap by gap, since rounded positions give the step too roughly to count from the start.
    gaps = np.diff(values)
    indices = np.concatenate([[0], np.cumsum(np.rint(gaps / np.median(gaps)))])
    step = (values[-1] - values[0]) / indices[-1]
    if indices[-1] > len(positions) or np.abs(values - values[0] - indices * step).max() > 0.3 * step:
        raise _scattered(name)
    return indices.astype(np.intp)[which], float(step)


def _scattered(name: str) -> InputError:
    return InputError(f"has {name} values that are not on an even grid. Export the scan resampled to a grid.")
