"""Placing a design's fixed elements in the gaps between its layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from d2fab.design.geometry import Geometry
from d2fab.design.placed import PlacedElement
from d2fab.design.units import format_length, short_length
from d2fab.design.values import KeyProblem, KeyProblems

_ROUNDING = 1e-9  # of a gap


def in_order_of_light(elements: Sequence[PlacedElement]) -> tuple[PlacedElement, ...]:
    """Sort elements as the light meets them. Those at one place keep their order."""
    return tuple(sorted(elements, key=lambda element: (element.gap, element.at)))


def check_places(elements: Sequence[PlacedElement], geometry: Geometry) -> None:
    """Raise KeyProblem for each element that does not stand in free space. They are numbered from 1, as given."""
    problems = KeyProblems()
    for number, element in enumerate(elements, start=1):
        with problems.noting():
            _check_place(element, f"element {number}", geometry)
            _check_clear_of_others(number, elements)
        with problems.noting(), _naming(number):
            element.check(geometry)
    problems.stop_if_any()


def _check_place(element: PlacedElement, label: str, geometry: Geometry) -> None:
    gap = element.gap
    if gap > geometry.layers:
        advice = f"give 0 (after the object) to {geometry.layers} (before the detectors)"
        raise KeyProblem("elements.gap", f"{label}: there is no gap {gap}; {advice}")
    length = geometry.gaps[gap]
    first, last = geometry.hardware.free_span(geometry, gap)
    slack = _ROUNDING * length
    if element.depth > last - first + slack:
        fault = f"it is {short_length(element.depth)} thick, and gap {gap} has {short_length(last - first)} free"
        raise KeyProblem("elements.gap", f"{label}: {fault}; choose another gap, or lengthen layers.spacing")
    end = last
    last = max(end - element.depth, first)
    if first - slack <= element.at <= last + slack:
        return
    if element.at > length + slack:
        fault = f"is beyond the end of gap {gap}, which is {short_length(length)} long"
    elif first <= element.at <= end + slack:
        fault = f"leaves no room for its thickness of {short_length(element.depth)}"
    else:
        fault = f"is inside plate {gap if element.at < first else gap + 1}"
    advice = f"give {_rounded(first, ROUND_CEILING)} to {_rounded(last, ROUND_FLOOR)}, or change layers.spacing"
    raise KeyProblem("elements.at", f"{label}: {short_length(element.at)} {fault}; {advice}")


def _check_clear_of_others(number: int, elements: Sequence[PlacedElement]) -> None:
    """Refuse an element that starts inside another. Of two at one place, the light meets the first listed first."""
    element = elements[number - 1]
    for other_number, other in enumerate(elements, start=1):
        comes_first = other.gap == element.gap and (other.at, other_number) < (element.at, number)
        end = other.at + other.depth
        if comes_first and other.depth and element.at < end * (1 - _ROUNDING):
            fault = f"{short_length(element.at)} is inside the {other.kind} of element {other_number}"
            raise KeyProblem("elements.at", f"element {number}: {fault}; give {_rounded(end, ROUND_CEILING)} or more")


def check_files(elements: Sequence[PlacedElement]) -> None:
    """Raise KeyProblem for each element whose files cannot be used."""
    problems = KeyProblems()
    for number, element in enumerate(elements, start=1):
        with problems.noting(), _naming(number):
            element.check_inputs()
    problems.stop_if_any()


@contextmanager
def _naming(number: int) -> Iterator[None]:
    """Say which element a problem with one of its own keys belongs to."""
    try:
        yield
    except KeyProblem as problem:
        raise KeyProblem(f"elements.{problem.key}", f"element {number}: {problem}") from None


def _rounded(metres: float, direction: str) -> str:
    """Write a limit in four digits, rounded towards the side that is allowed."""
    return format_length(float(Context(prec=4, rounding=direction).create_decimal(f"{metres:.12g}")))
