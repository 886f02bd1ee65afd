"""Calibration tables, such as a depth curve or a modulator's lookup table: columns of numbers under any header."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError

_NUMBER = r'"?[-+−]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"?'
_SLIP = r"[^\s\d,;#%/]+ ?"  # such as "about " or "<"
_STARTS_AS_A_ROW = re.compile(
    rf"[\s,;]*{_NUMBER}(?:[\s,;]*$|[\s,;|]+(?:{_SLIP})?{_NUMBER}(?![\d:/.-]))|{_SLIP}{_NUMBER}[,;\t]{_NUMBER}$"
)
_COMMENT_AFTER_A_ROW = re.compile(r"(?m)^([^#\n]*\d[\"\s]*?)[ \t]+#.*$")
_WORDS, _GAP = r'"?[^\W\d_][^,;\t|]*', r" *[,;\t| ] *"
_ROW_WITH_A_NOTE = re.compile(
    rf" *(?:{_NUMBER}{_GAP}{_NUMBER}{_GAP}(?P<after>{_WORDS}).*|(?P<before>{_WORDS})(?:[,;\t|] *{_NUMBER}){{2}} *)$"
)
_FIX = "Save one row a point in UTF-8, as plain numbers with no units or thousands separators"
_MOST_COLUMNS = 2
_LARGEST_FILE = 20_000_000


@dataclass(frozen=True)
class Curve:
    """`header` holds the cells of each line above the numbers, in lower case, with "u" for the micro sign."""

    columns: NDArray[np.float64]  # [column, row], finite, in the file's order
    header: tuple[tuple[str, ...], ...]


def read_curve(path: Path) -> Curve:
    """Raises InputError, with the file's name and the fix. Empty rows and columns are left out."""
    from d2fab.fab.scan.table import parse_table  # its package loads SciPy

    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over 20 MB, so it is no calibration table. Check the path")
        text = _COMMENT_AFTER_A_ROW.sub(r"\1", path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path") from None
    try:
        header, table = parse_table(text)
    except InputError as error:  # its advice is for height maps
        _refuse_notes(path, text)
        raise InputError(f"{path} {str(error).split('. ')[0].replace('heights', 'numbers')}. {_FIX}") from None
    _refuse_rows_left_out(path, text, table)
    given = ~np.isnan(table)
    table = table[given.any(axis=1)][:, given.any(axis=0)]
    if table.shape[1] > _MOST_COLUMNS:
        raise InputError(f"{path} has {table.shape[1]} columns of numbers. Keep at most {_MOST_COLUMNS}")
    if not np.isfinite(table).all():
        row = np.flatnonzero(~np.isfinite(table).all(axis=1))[0] + 1
        raise InputError(f"{path} lacks a value in row {row} of its numbers. Fill it in, or remove the row")
    return Curve(table.T.copy(), tuple(tuple(filter(None, map(_folded, line))) for line in header))


def _refuse_rows_left_out(path: Path, text: str, table: NDArray[np.float64]) -> None:
    """A first or last row with a slip in it must not pass for a title or a footnote."""
    rows = [(number, line) for number, line in enumerate(text.split("\n"), 1) if _STARTS_AS_A_ROW.match(line)]
    if len(rows) > len(table):
        _refuse_notes(path, text)
        worded = [row for row in (rows[0], rows[-1]) if re.search(r"[^\d\s.,;|\"eE+−-]", row[1])]
        number, line = (worded or rows)[0]
        raise InputError(f"{path} has {line.strip()[:40]!r} on line {number}, unlike its other rows. {_FIX}")


def _refuse_notes(path: Path, text: str) -> None:
    """For a table that cannot be read, since a title may look like such a row."""
    found = [(number, row) for number, line in enumerate(text.split("\n"), 1) if (row := _ROW_WITH_A_NOTE.match(line))]
    if found:
        number, row = found[-1]
        note = (row["after"] or row["before"]).strip('" ')
        raise InputError(
            f"{path} has {note[:40]!r} beside the numbers on line {number}. "
            "Remove the column of notes or labels, and put any unit in the header"
        ) from None


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("μ", "u").strip()
