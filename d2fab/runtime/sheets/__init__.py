"""The one reader of tables in text files. docs/tables.md says what it takes.

CleverCSV finds the separator, and the csv module splits the cells. `rows` sets titles and footnotes apart from the rows
of numbers, and `marks` refuses a number that could be read in two ways. What the columns mean is left to the caller.
"""

import csv
import re
from pathlib import Path

import numpy as np

from d2fab.errors import InputError
from d2fab.runtime.sheets.marks import refuse_doubtful_marks
from d2fab.runtime.sheets.rows import find_body, is_comment, parse_cells, without_comment_marks
from d2fab.runtime.sheets.sheet import JOINT, Sheet, plain_words

__all__ = ["Sheet", "plain_words", "read_sheet", "read_text"]

_SHORT_HEADER = 10  # lines
_PLAIN_CELL = r"[^\s,;|]+(,\d[^\s,;|]*)?"  # with no separator in it, but perhaps a decimal comma


def read_text(path: Path, most_bytes: float) -> str:
    """Return a UTF-8 file's text. Like all of this package, it raises `InputError` with the file's name and the fix."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"{path} is over the limit of {most_bytes / 1e6:,g} MB for this table. Check the path")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path") from None
    if JOINT in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8")
    return text.replace("−", "-").replace("\ufffdm", "µm")  # Windows writes the micro sign as a byte of its own


def read_sheet(path: Path, most_bytes: float) -> Sheet:
    """Read the table in a text file of at most `most_bytes`."""
    text = read_text(path, most_bytes).split("\n")
    comments = {number for number, line in enumerate(text, 1) if is_comment(line)}
    text = [without_comment_marks(line) for line in text]
    separator = _find_separator(text)
    by_line = _split(path, text, separator)

    lines = [line for line in by_line if line not in comments]
    rows = [by_line[line] for line in lines]
    numbers, is_word = parse_cells(path, rows, most_bytes)
    body = find_body(path, rows, numbers, is_word)
    refuse_doubtful_marks(path, rows[body], lines[body], separator)

    above = [line for line, row in by_line.items() if line < lines[body.start] and row.strip(JOINT)]
    header = tuple(tuple(map(str.strip, by_line[line].split(JOINT))) for line in above)
    header_end = max(above, default=0)
    beside = tuple((line, by_line[line].split(JOINT)) for line in (*lines[: body.start], *lines[body.stop :]))
    cells = rows[body], numbers[body], is_word[body]
    return Sheet(path, header, header_end, np.array(lines[body]), separator, *cells, beside)


def _find_separator(text: list[str]) -> str:
    from clevercsv import Detector  # slow to import

    # Neither a long header nor the padding of cells may outweigh the rows' own separator.
    first_row = next((index for index, line in enumerate(text) if re.match(r"\W*\d", line)), 0)
    first = first_row - 2 if first_row > _SHORT_HEADER else 0
    starts = [re.sub(r"(?<=\d) *([;\t|]) *", r"\1", line[:400]) for line in text[first : first + 200]]
    # Where a space alone parts two numbers, commas mark decimals. CleverCSV would split "1,5 2,5" at them.
    rows = [line for line in starts if re.search(r"\d", line) and not re.search(r"[^\W\d]{4}", line)]
    spaced = filter(_is_spaced, rows)
    if 2 * sum(map(len, spaced)) > sum(map(len, rows)):
        return " "
    dialect = Detector().detect("\n".join(starts), delimiters=list(",;\t| "))
    return (dialect and dialect.delimiter) or ","


def _is_spaced(line: str) -> bool:
    """Whether spaces part a line's numbers. In "100,1 250" the space may as well mark thousands."""
    if not re.search(r"\d +[-+]?\d", line) or re.fullmatch(r"\d+,[1-9]\d{0,2}( \d{3})+(\.\d+)?", line):
        return False
    return bool(re.fullmatch(rf"{_PLAIN_CELL}( +{_PLAIN_CELL})+,?", line))


def _split(path: Path, text: list[str], separator: str) -> dict[int, str]:
    """Return the joined cells of each line that is not empty, by the line's number."""
    # A quote that is never closed would swallow all later lines, and so the empty one that is added here.
    reader = csv.reader([*text, ""], delimiter=separator, skipinitialspace=True)
    rows = {}
    line = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(text):
                raise csv.Error("it is never closed")
            if cells:
                rows[line] = JOINT.join(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path} has a stray quote on line {line} ({error}). Remove it") from None
    return rows
