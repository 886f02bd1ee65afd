"""The block of numbers in a text file, and the lines above it."""

import csv
import math
import re
from collections import Counter

import numpy as np

from d2fab.errors import InputError
from d2fab.fab.scan.model import Array

MOST_POINT_COLUMNS = 7  # a plate is wider
_MISSING = re.compile(r"|-+|\*+|\?|#?n/?a|null|none|bad|no ?data|#num!|#value!|#div/0!|-?1\.#(qnan|ind)\d*", re.I)


def parse_table(text: str) -> tuple[list[list[str]], Array]:
    """The cells of the header's lines, and the numbers [row, col] with NaN for missing ones."""
    if "\0" in text:
        raise InputError("is not UTF-8 text. Save it as CSV in UTF-8.")
    lines = {number: line for number, line in enumerate(text.replace("−", "-").split("\n"), 1) if line.strip()}
    delimiter = _delimiter(list(lines.values()))
    cells = {number: _split(line, delimiter) for number, line in lines.items()}
    rows = {number: row for number in cells if (row := _numbers(cells[number])) is not None}
    filled = [number for number, row in rows.items() if not np.isnan(row).all()]
    if not filled:
        raise InputError(
            "has no rows of plain numbers. Save a matrix of heights or x, y, z columns, "
            "without labels, units or thousands separators in the cells."
        )
    width = Counter(len(rows[number]) for number in filled).most_common(1)[0][0]
    first = next(number for number in filled if len(rows[number]) == width)
    # A first or last row with a word in it must not pass for a header or a footer.
    spoilt = [number for number in lines if number not in rows and _mostly_heights(cells[number], width)]
    first, last = min([first, *spoilt]), max([filled[-1], *spoilt])
    body = [number for number in lines if first <= number <= last and (number in rows or not _remark(lines[number]))]
    for number in body:
        if number not in rows:
            cell = next(cell for cell in cells[number] if _numbers([cell]) is None)
            raise InputError(f"has {cell[:40]!r} on line {number}, among the heights. Put a number or nothing there.")
        if len(rows[number]) != width:
            raise InputError(
                f"has {len(rows[number])} values on line {number}, but {width} on most lines. "
                "Export it again, with NaN for missing points."
            )
    _refuse_ambiguous({number: cells[number] for number in body}, delimiter)
    return [cells[number] for number in lines if number < first], np.array([rows[number] for number in body])


def _remark(line: str) -> bool:
    return line.lstrip().startswith(("#", "%", "//"))


def _mostly_heights(cells: list[str], width: int) -> bool:
    """Evenly rising numbers are the columns' positions, after a label."""
    if len(cells) != width or width <= MOST_POINT_COLUMNS or _remark(cells[0]):
        return False
    values = [row[0] for cell in cells if (row := _numbers([cell])) and math.isfinite(row[0])]
    return len(values) > 0.75 * width and not evenly_spaced(np.array(values))


def evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    step = np.median(steps)
    return bool((np.abs(steps - step) < 0.1 * abs(step)).all())


def _delimiter(lines: list[str]) -> str:
    """By a vote of the lines without words, since a header may be written another way."""
    votes: Counter[str] = Counter()
    for line in lines[:: max(1, len(lines) // 200)]:
        if re.search(r"\d", line) and not re.search(r"[a-z]{4}", line[:200], re.I):
            spaced = "," not in line or re.search(r'[\d"]\s+[-+"\d]', line)
            votes[next((mark for mark in ";\t|" if mark in line), " " if spaced else ",")] += len(line)
    return max(votes, key=votes.__getitem__, default=",")


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.replace('"', "").split()
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _numbers(cells: list[str]) -> list[float] | None:
    row = []
    for cell in cells:
        try:
            row.append(float(cell.replace(",", ".")))
        except ValueError:
            if not _MISSING.fullmatch(cell.strip()):
                return None
            row.append(math.nan)
    return row


def _refuse_ambiguous(body: dict[int, list[str]], delimiter: str) -> None:
    text = "\n".join(";".join(cells) for cells in body.values())

    def refuse(found: re.Match[str], problem: str) -> InputError:
        line = list(body)[text.count("\n", 0, found.start())]
        return InputError(f"has {found[0]!r} on line {line}, where {problem}. Save plain numbers with decimal points.")

    if "," in text and "." in text and (found := re.search(r"\d*,\d*", text)):
        raise refuse(found, "the comma may mark decimals or thousands, as other numbers have points")
    if delimiter == "," and "." not in text and "," not in text and (found := re.search(r"(?<=;)0\d+", text)):
        raise refuse(found, "commas seem to mark both decimals and columns")
    # 987 beside 1,012, and no number that could only be a decimal.
    only_decimal = re.search(r"[.,](?!\d{3}\b)|\d{4}[.,]|(?<!\d)0[.,]", text)
    if (
        not only_decimal
        and re.search(r"(?<![\d.,])\d{3}(?![\d.,])", text)
        and (found := re.search(r"\d+[.,]\d+", text))
    ):
        raise refuse(found, "the separator may mark decimals or thousands")
