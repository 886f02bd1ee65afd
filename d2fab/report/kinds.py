"""How each kind of design is presented."""

from collections.abc import Callable
from typing import Any, NamedTuple

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report import fit, tables, unitary, verdict
from d2fab.report.verdict import Report


class Kind(NamedTuple):
    title: str
    judge: Callable[[Design, Geometry, Report, list[str]], Report]
    figure_rows: Callable[[Design, Report], list[tuple[str, str]]]
    template: str
    page_values: Callable[..., dict[str, Any]] | None


def kind_of(design: Design) -> Kind:
    if design.unitary:
        return Kind("a digital network", unitary.judge, unitary.figure_rows, "unitary.html", unitary.page_values)
    if design.target:
        return Kind("fidelity to the map", fit.judge, fit.figure_rows, "fit.html", fit.page_values)
    return Kind("test accuracy", verdict.judge, tables.figure_rows, "page.html", None)
