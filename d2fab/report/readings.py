"""What each detector reads for each of a task's fixed inputs, as a table for the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from d2fab.design.units import short_length
from d2fab.report.tables import percentage

_MOST_DETECTORS = 32
_MOST_INPUTS = 8


@dataclass(frozen=True)
class ReadingTable:
    """A `note` that says what the numbers are, the `headings` of the columns, and a row for each detector."""

    note: str
    headings: list[str]
    rows: list[list[str]]


def reading_table(made: NDArray[Any], target: NDArray[Any], are_powers: bool) -> ReadingTable:
    """Tabulate the readings, beside the target if that is one number for each detector.

    Args:
        made: The readings [detectors, inputs], for inputs of unit power on average.
        target: What the task wants, with a row for each detector.
        are_powers: Whether the readings can be written as shares of that power.
    """
    shown = made[:_MOST_DETECTORS, :_MOST_INPUTS]
    has_one_input = made.shape[1] == 1
    write = percentage if are_powers else _three_digits

    columns = {"detector": [str(number) for number in range(len(shown))]}
    for number, readings in enumerate(shown.T):
        columns["reading" if has_one_input else f"input {number}"] = [write(each) for each in readings]
    if are_powers and has_one_input and made.any():
        columns["share of all readings"] = [_three_digits(each) for each in shown[:, 0] / made.sum()]
    if target.size == len(made):
        columns["target"] = [_three_digits(each) for each in target.ravel()[: len(shown)]]

    if not are_powers:
        note = "Each reading is as the task defines it."
    elif has_one_input:
        note = "Each reading is a share of the input's power."
    else:
        note = "Each reading is a share of the mean power of one input."
    if shown.shape != made.shape:
        note += f" The table has {shown.size:,} of the {made.size:,} readings, and light.npz has them all."
    return ReadingTable(note, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def spectral_table(shares: NDArray[Any], wavelengths: Sequence[float]) -> ReadingTable:
    """Tabulate the `shares` [spots, wavelengths] of each wavelength's power that land in each spot."""
    shown = shares[:_MOST_DETECTORS, :_MOST_INPUTS]
    headings = ["spot", *map(short_length, wavelengths[:_MOST_INPUTS])]
    rows = [[str(number), *map(percentage, row)] for number, row in enumerate(shown)]
    return ReadingTable("Each reading is a share of that wavelength's power.", headings, rows)


def _three_digits(value: complex) -> str:
    return f"{value:.3g}"
