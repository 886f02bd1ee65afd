"""A table that has been read, and the ways to ask for its columns."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError

JOINT = "\0"  # between a row's cells, since one string takes far less memory than a list of them


@dataclass(frozen=True)
class Sheet:
    """A table's rows of numbers, and the lines above them. Columns keep their places in the file, counted from 0."""

    path: Path
    header: tuple[tuple[str, ...], ...]  # the cells of each line above the numbers, without any comment mark
    header_end: int  # the header's last line in the file, or 0 without one
    lines: NDArray[np.intp]  # [row]: each row's line in the file, counted from 1
    _separator: str
    _rows: list[str]
    _numbers: NDArray[np.float64]  # [row, col], NaN where a cell holds no number
    _is_word: NDArray[np.bool_]  # [row, col]
    beside: tuple[tuple[int, list[str]], ...] = ()  # each line that is neither a row nor a comment, with its cells

    def cells(self, row: int) -> list[str]:
        """Return the text of a row's cells, with an empty one for each that the row lacks."""
        cells = [cell.strip() for cell in self._rows[row].split(JOINT)]
        return cells + [""] * (self._numbers.shape[1] - len(cells))

    def lengths(self) -> NDArray[np.intp]:
        """Return how many cells each row has."""
        return np.array([row.count(JOINT) + 1 for row in self._rows])

    def number_columns(self) -> list[int]:
        """Return the columns that are neither empty nor mostly words. "2 um" counts as a spoilt number."""
        numbers = np.count_nonzero(~np.isnan(self._numbers), axis=0)
        words = np.count_nonzero(self._is_word, axis=0)
        for row in np.flatnonzero(self._is_word.any(axis=1)).tolist():
            spoilt = self._is_word[row] & [bool(re.match(r"[-+]?\d", cell)) for cell in self.cells(row)]
            numbers += spoilt
            words -= spoilt
        return np.flatnonzero((numbers > 0) & (numbers >= words)).tolist()

    def columns(self, wanted: Iterable[int]) -> NDArray[np.float64]:
        """Return these columns as [row, col], with NaN for a blank or a mark such as #N/A. A word is refused."""
        wanted = list(wanted)
        is_word = self._is_word[:, wanted]
        if is_word.any():
            row, place = np.argwhere(is_word)[0]
            raise _not_a_number(self.path, self.cells(row)[wanted[place]], self.lines[row])
        return self._numbers[:, wanted]

    def numbers(self, wanted: Iterable[int]) -> NDArray[np.float64]:
        """Do as `columns` does, but give NaN for a word too, for a caller that refuses only some of the rows."""
        return self._numbers[:, list(wanted)]

    def matrix(self) -> NDArray[np.float64]:
        """Return all `columns` from the first that holds numbers to the last. Uneven rows are refused."""
        used = self.number_columns() or [0]
        lengths = np.minimum(self.lengths(), used[-1] + 1)
        numbers = self.columns(range(used[0], used[-1] + 1))
        short = int(lengths.argmin())
        long = int((lengths > lengths[short]).argmax())
        if lengths[long] == lengths[short]:
            return numbers
        if short == len(lengths) - 1 and (lengths[:-1] == lengths[0]).all():
            raise InputError(f"{self.path} is cut short on line {self.lines[short]}, its last row. Export it again")
        if short == 0 and (lengths[1:] == lengths[-1]).all():
            raise InputError(
                f"{self.path} has {lengths[0]} cell(s) on line {self.lines[0]}, but {lengths[-1]} on all later lines. "
                "Put a # before it if it is no row. Else complete it, or remove any comma that splits later numbers"
            )
        raise InputError(
            f"{self.path} has {lengths[long]} cells on line {self.lines[long]}, but {lengths[short]} on line "
            f"{self.lines[short]}. Remove any thousands separator or decimal comma that splits a number, "
            "and write NaN for a missing one"
        )

    def headings(self, *patterns: str) -> list[str]:
        """Return each column's heading as `plain_words` gives it, joined to any row of units below it.

        The headings are in the last line of the header in which every one of the regular expressions `patterns` is
        found, in at least as many cells as there are patterns. Without such a line, the list is empty.
        """
        width = self._numbers.shape[1]
        header = [[plain_words(cell) for cell in line] for line in self.header]
        for start, line in reversed(list(enumerate(header))):
            found = [{place for place, cell in enumerate(line) if re.search(each, cell)} for each in patterns]
            if all(found) and len(set().union(*found)) >= len(patterns):
                if self._separator == " " and len(line) != self.lengths().min():
                    break  # a heading of several words does not stand over its column
                self._refuse_cells_beyond(line)
                padded = [cells + [""] * width for cells in header[start:]]
                return [" ".join(cells[place] for cells in padded).strip() for place in range(width)]
        return []

    def split_at_headings(self, pattern: str) -> list["Sheet"]:
        """Split a stack of tables into a sheet for each. A row with `pattern` and no number heads a table."""
        wordy = np.flatnonzero(np.isnan(self._numbers).all(axis=1)).tolist()
        heads = [row for row in wordy if any(re.search(pattern, plain_words(cell)) for cell in self.cells(row))]
        headers = [self.header, *((tuple(self.cells(row)),) for row in heads)]
        parts = [slice(head + 1, end) for head, end in zip([-1, *heads], [*heads, None], strict=True)]
        return [self._part(rows, header) for rows, header in zip(parts, headers, strict=True) if self._rows[rows]]

    def rows_from(self, row: int) -> "Sheet":
        """Return the sheet without the rows before this one."""
        return self._part(slice(row, None), self.header)

    def _part(self, rows: slice, header: tuple[tuple[str, ...], ...]) -> "Sheet":
        cells = self._rows[rows], self._numbers[rows], self._is_word[rows]
        return Sheet(self.path, header, self.header_end, self.lines[rows], self._separator, *cells)

    def _refuse_cells_beyond(self, headings: list[str]) -> None:
        """A comma within a number moves the rest of its row under the wrong headings."""
        last = max(place for place, heading in enumerate(headings) if heading)
        is_long = (~np.isnan(self._numbers[:, last + 1 :])).any(axis=1)
        if self._separator == ",":
            is_long |= self.lengths() > max(len(headings), self.lengths().min())
        if is_long.any():
            raise InputError(
                f"{self.path} has more cells than headings on line {self.lines[is_long][0]}. "
                "Use decimal points and no thousands separators, and give each column a heading"
            )


def plain_words(text: str) -> str:
    """Return a heading in lower case, with ordinary brackets and spaces, and with "u" for the micro sign."""
    return unicodedata.normalize("NFKC", text).lower().replace("μ", "u").strip()


def _not_a_number(path: Path, cell: str, line: int) -> InputError:
    if re.fullmatch(r"[-+]?\d{1,3}([\s,.'’]\d{3})+([.,]\d*)?", cell):
        return InputError(f"{path} has {cell!r} on line {line}. Save plain numbers, with no thousands separators")
    return InputError(
        f"{path} has {cell[:40]!r} on line {line}, among the numbers. Put a number there, and any unit in the header"
    )
