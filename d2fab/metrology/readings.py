"""The readings of a bench's detectors, as a table with a row for each object. docs/bench.md gives the format."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError
from d2fab.runtime.sheets import Sheet, plain_words, read_sheet, read_text

MOST_OBJECTS = 300
MOST_BYTES = 5e6

_OBJECT = r"objects?"
_POWER_IN = r"power.in\b.*"
_CLASS = r"class|label"
_REMARK = r"(notes?|comments?|remarks?|date|time|timestamp|repeat|run)\b.*"
_DECIBELS = r"(?<![a-z])db(m|w|fs|[mu]?v)?(?![a-z])"
_LINEAR_UNIT = r"(?<![a-z])[fpnumk]?[wva](?![a-z])"
_ABSURD = 30  # times the brightest of the other rows: no object is that much brighter than all others


@dataclass(frozen=True)
class Readings:
    """What the detectors read for each object. Repeated rows have been averaged.

    Attributes:
        names: Those of the objects.
        places: Where each first stands in the file, for messages.
        values: In one linear unit, as [object, detector]. NaN marks a missing one.
        classes: The name of each object's class, by the object's name, as far as the file gives them.
        powers_in: The power that went in for each object, in the same unit. NaN marks one that was not given.
    """

    names: tuple[str, ...]
    places: tuple[str, ...]
    values: NDArray[np.float64]
    classes: Mapping[str, str]
    powers_in: NDArray[np.float64]


def write_readings(
    path: Path,
    names: Sequence[str],
    values: NDArray[np.float64],
    classes: Sequence[str] = (),
    powers_in: NDArray[np.float64] | None = None,
) -> None:
    """Write a table that `read_readings` takes. A value of NaN leaves its cell empty."""
    headings = [f"detector_{number}" for number in range(1, values.shape[1] + 1)]
    if powers_in is not None:
        headings.append("power_in")
        values = np.column_stack([values, powers_in])
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["object", *headings, *(["class"] if classes else [])])
        for number, (name, row) in enumerate(zip(names, values, strict=True)):
            cells = ["" if np.isnan(value) else f"{value:.5e}" for value in row]
            table.writerow([name, *cells, *classes[number : number + 1]])


def read_readings(path: Path, detectors: int, spelling: Callable[[str], str] = str) -> Readings:
    """Read the table of a bench that has so many detectors. Rows are repeats if their names have the same `spelling`.

    Raises:
        InputError: If it cannot be used. The message names the line.
    """
    if not re.search(r"[,;\t |]\W*\d", "".join(read_text(path, MOST_BYTES).splitlines(keepends=True)[1:])):
        raise InputError(f"{path} has no readings yet. Fill in a row for each object, and save it as CSV")
    sheet = read_sheet(path, MOST_BYTES)
    heading_line, headings = _headings(sheet)
    rows = np.flatnonzero(sheet.lines > heading_line)
    first = next(place for place, cell in enumerate(headings) if re.fullmatch(_OBJECT, cell))
    columns = _detector_columns(sheet, headings, first, rows, detectors)
    _refuse_words(sheet, heading_line, rows, columns)
    of_power_in = [place for place, cell in enumerate(headings) if re.fullmatch(_POWER_IN, cell)][:1]
    numeric = columns + of_power_in
    values = _linear(sheet, sheet.numbers(numeric)[rows], [headings[place] for place in numeric])
    if not of_power_in:
        values = np.column_stack([values, np.full(len(values), np.nan)])
    is_filled = ~np.isnan(values[:, :-1]).all(axis=1)
    rows = rows[is_filled]
    values = values[is_filled]
    _refuse_short(sheet, rows, columns)
    _refuse_absurd(path, values[:, :-1], sheet.lines[rows])
    if (is_dark := values[:, -1] <= 0).any():
        line = sheet.lines[rows[is_dark][0]]
        raise InputError(f"{path} has a power_in of 0 or less on line {line}. Correct it, or leave the cell empty")

    class_column = next((place for place, cell in enumerate(headings) if re.fullmatch(_CLASS, cell)), None)
    repeats: dict[str, list[int]] = {}
    classes = {}
    for number, row in enumerate(rows.tolist()):
        cells = sheet.cells(row)
        if not cells[first]:
            raise InputError(f"{path} names no object on line {sheet.lines[row]}. Give each row's object, as stencil_3")
        name = spelling(cells[first])
        repeats.setdefault(name, []).append(number)
        if class_column is not None and cells[class_column]:
            classes[name] = cells[class_column]
    if not 0 < len(repeats) <= MOST_OBJECTS:
        raise InputError(f"{path} has readings of {len(repeats):,} objects. Give from 1 to {MOST_OBJECTS}")
    means = np.array([np.ma.masked_invalid(values[own]).mean(axis=0).filled(np.nan) for own in repeats.values()])
    places = (f"{path}, line {sheet.lines[rows[numbers[0]]]}" for numbers in repeats.values())
    return Readings(tuple(repeats), tuple(places), means[:, :-1], classes, means[:, -1])


def _headings(sheet: Sheet) -> tuple[int, list[str]]:
    """Return the line of the headings, and each column's. Headings that are numbers pass for a row, and come first."""
    width = len(sheet.cells(0))
    for line, cells in [*sheet.beside, (int(sheet.lines[0]), sheet.cells(0))]:
        words = [plain_words(cell) for cell in cells]
        if line <= sheet.lines[0] and any(re.fullmatch(_OBJECT, word) for word in words):
            return line, (words + [""] * width)[:width]
    if headings := sheet.headings(f"^{_OBJECT}$"):  # they stand in a comment
        return sheet.header_end, headings
    raise InputError(f"{sheet.path} has no column called object. Start with the line: object,detector_1,detector_2,...")


def _detector_columns(sheet: Sheet, headings: list[str], first: int, rows: NDArray[np.intp], count: int) -> list[int]:
    """Return the columns behind the objects', but for classes and remarks. A dead detector's may be empty."""
    has_number = ~np.isnan(sheet.numbers(range(len(headings)))[rows])
    columns = []
    for place in range(first + 1, len(headings)):
        is_empty = not any(sheet.cells(row)[place] for row in rows.tolist())
        holds_readings = has_number[:, place].any() or (is_empty and headings[place])
        if holds_readings and not re.fullmatch(f"{_CLASS}|{_REMARK}|{_POWER_IN}", headings[place]):
            columns.append(place)
    unheaded = [place for place in columns if not headings[place]]
    if unheaded:
        line = sheet.lines[rows[has_number[:, unheaded].any(axis=1)][0]]
        raise InputError(
            f"{sheet.path} has more cells than headings on line {line}. "
            "Use decimal points and no thousands separators, and give each column a heading"
        )
    if len(columns) != count:
        span = f", from {headings[columns[0]][:40]!r} to {headings[columns[-1]][:40]!r}" if columns else ""
        raise InputError(
            f"{sheet.path} has {len(columns)} columns of readings{span}, but the build has {count} detectors. "
            "Give one column for each, in the manifest's order. Any others must be called class or notes"
        )
    return columns


def _refuse_words(sheet: Sheet, heading_line: int, rows: NDArray[np.intp], columns: list[int]) -> None:
    """A first or last row with a word in it would otherwise pass for a title or a footnote."""
    for line, cells in sheet.beside:
        own = [cell.strip() for cell in cells[columns[0] : columns[-1] + 1]]
        if line > heading_line and any(re.match(r"[-+]?\.?\d", cell) for cell in own):
            raise InputError(
                f"{sheet.path} has a word among the readings on line {line}. "
                "Put a number there or leave the cell empty, and give any unit in the header"
            )
    sheet.rows_from(int(rows[0]) if len(rows) else len(sheet.lines)).columns(columns)


def _refuse_short(sheet: Sheet, rows: NDArray[np.intp], columns: list[int]) -> None:
    """A cell that was left out would move the rest of its row to the wrong detectors."""
    short = rows[sheet.lengths()[rows] <= columns[-1]]
    if len(short):
        raise InputError(
            f"{sheet.path} has fewer cells than detectors on line {sheet.lines[short[0]]}. "
            "Leave an empty cell, or write NaN, in the place of each missing reading"
        )


def _linear(sheet: Sheet, values: NDArray[np.float64], headings: list[str]) -> NDArray[np.float64]:
    """Return the readings in one linear unit. Decibels may be named in a heading, a title or a line of units."""
    path = sheet.path
    # A title may name a setting, as in "gain 40 dB", which is no unit.
    header = [re.sub(rf"\d *{_DECIBELS}", "", plain_words(cell)) for line in sheet.header for cell in line]
    decibels = {found[0] for cell in (*header, *headings) if (found := re.search(_DECIBELS, cell))}
    units = {found[0] for cell in headings if (found := re.search(f"[(\\[/_ ]{_LINEAR_UNIT}", cell))}
    if len(decibels) + len({unit[1:] for unit in units}) > 1:
        raise InputError(f"{path} has columns in different units. Give all the detectors in one")
    if decibels:
        per_decade = 20 if decibels.pop().endswith("v") else 10  # a detector's voltage goes with the light's power
        with np.errstate(over="ignore"):
            return 10 ** (values / per_decade)
    if not (values > 0).any() and not np.isnan(values).all():
        raise InputError(
            f"{path} has no reading above 0. If they are decibels, write dB or dBm in the header. "
            "If the detectors' signal is negative, change its sign"
        )
    return values


def _refuse_absurd(path: Path, values: NDArray[np.float64], lines: NDArray[np.intp]) -> None:
    """One lost decimal point, or a meter's mark for an overload, would outweigh all other readings."""
    peaks = np.nan_to_num(np.abs(values), posinf=np.inf).max(axis=1, initial=0)
    usual = np.quantile(peaks, 0.8, method="lower") if len(peaks) > 2 else float(np.finfo(np.float32).max)
    if (is_absurd := peaks > _ABSURD * usual).any():
        raise InputError(
            f"{path} has a reading of {peaks[is_absurd][0]:g} on line {lines[is_absurd][0]}, far beyond the others. "
            "Correct it, or leave the cell empty"
        )
