"""Figures as text, for the terminal and the page."""

from collections.abc import Sequence

from d2fab.design.units import short_quantity
from d2fab.report.model import Report, ScannedPlate
from d2fab.tolerance.records import ErrorCurve

Row = tuple[str, str]  # a label and its value

NOTABLE_LOSS = 0.01  # an accuracy that falls by more than this earns a caution
_WORST_ERRORS = 5


def percentage(share: float) -> str:
    """Write a share to three significant digits, so that a tiny efficiency does not read as 0.00%."""
    return f"{100 * share:.3g}%"


def points(difference: float) -> str:
    """Write a difference of two scores in percentage points, with its sign."""
    return f"{100 * difference:+.2f} points"


def plates_named(plates: Sequence[ScannedPlate]) -> str:
    """Name some plates by their numbers: "plate 2", or "plates 1, 3"."""
    numbers = ", ".join(str(scan.plate) for scan in plates)
    return f"plates {numbers}" if len(plates) > 1 else f"plate {numbers}"


def budget_rows(report: Report) -> list[tuple[str, str, str]]:
    """List the worst errors: each one's key, its stated size, and the largest size that keeps the required score.

    The list is empty if the errors were not tried one by one. The page has them all.
    """
    errors = report.tolerance.errors if report.tolerance else ()
    return [(error.key, stated_size(error), largest_size(error)) for error in errors[:_WORST_ERRORS]]


def stated_size(error: ErrorCurve) -> str:
    """Write the size that the design gives an error, or a dash if it gives none."""
    return short_quantity(error.size, error.unit) if error.size else "-"


def largest_size(error: ErrorCurve) -> str:
    """Write the largest size of an error that keeps the required score."""
    if not error.limit:
        return "none will do"
    limit = short_quantity(error.limit, error.unit)
    return limit if error.limit_reached else f"over {limit}"
