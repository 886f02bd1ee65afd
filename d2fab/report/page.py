"""The report as HTML: report.html, which needs no other file and has no script, and a summary for a notebook."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.report import bench, spectrum
from d2fab.report.charts import draw
from d2fab.report.contents import file_rows, kit_links
from d2fab.report.layers import layer_maps, measured_plates
from d2fab.report.model import Report
from d2fab.report.origin import origin_of
from d2fab.report.presenters import presenter_for
from d2fab.report.presenters.base import Presenter
from d2fab.report.side_view import side_view
from d2fab.report.tables import Row
from d2fab.report.verdict import is_advice, is_bad_news, passing_verb

_SUMMARY_PIXELS = 80_000  # that the maps of a summary share; a notebook stores them with each cell


def render_page(
    design: Design,
    geometry: Geometry,
    classes: Sequence[str],
    levels: Levels,
    report: Report,
    sizes: Mapping[str, str],
    light: Mapping[str, NDArray[Any]],
    scanned: Mapping[int, NDArray[np.float64]],
    files: Collection[str],
    compared: Mapping[str, NDArray[Any]] | None = None,
) -> str:
    """Return the text of report.html. The same arguments give the same text.

    Args:
        design: The design, with its defaults filled in.
        geometry: Its sizes and positions.
        classes: The name of each class, or of each output.
        levels: The level of every pixel, as [layer, row, col].
        report: The whole report, with its verdict.
        sizes: The plan's derived sizes, as text.
        light: The arrays of light.npz, or none if that file is missing or has changed.
        scanned: The thickness of the measured plates in metres, by layer from 0.
        files: The paths that the build has, from its folder.
        compared: The arrays of compared.npz, if the build has it.
    """
    presenter = presenter_for(design, geometry)
    mounting = presenter.mounting()
    return _render(
        presenter.template,
        presenter,
        report,
        classes=classes,
        sizes=_sizes_on_the_bench(presenter, sizes),
        mounting=mounting,
        side_view=side_view(mounting, levels),
        maps=layer_maps(geometry, levels, presenter.hardware),
        heights=presenter.hardware.uneven_heights(geometry.plate),
        measured=measured_plates(geometry.plate, levels, scanned, report),
        spectrum=spectrum.chart(report, presenter.score),
        kit=kit_links(design, files),
        files=file_rows(design, geometry, files, presenter.light_purpose),
        **_of_bench(report, classes, presenter, compared or {}),
        **presenter.page_values(report, classes, light),
    )


def summary_html(design: Design, geometry: Geometry, report: Report, levels: Levels) -> str:
    """Return a fragment of HTML with a build's name, verdict, figures and small maps of its layers.

    It is meant to stand inside another page, such as a notebook's, so it styles only its own elements.
    """
    presenter = presenter_for(design, geometry)
    maps = layer_maps(geometry, levels, presenter.hardware, _SUMMARY_PIXELS)
    return _render("summary.html", presenter, report, maps=maps)


def _render(template: str, presenter: Presenter, report: Report, **values: object) -> str:
    """Fill a template with these values, and with those that every template has."""
    shared = {
        "design": presenter.design,
        "geometry": presenter.geometry,
        "hardware": presenter.hardware,
        "score": presenter.score,
        "layer": presenter.layer_word,
        "output": presenter.output_word,
        "report": report,
        "origin": origin_of(report),
        "figures": presenter.figure_rows(report),
    }
    return render_template(template, **shared | values)


def render_template(template: str, **values: object) -> str:
    """Fill one of the templates in this package. Every value is escaped."""
    text = _environment().get_template(template).render(values)
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _of_bench(
    report: Report, classes: Sequence[str], presenter: Presenter, compared: Mapping[str, NDArray[Any]]
) -> dict[str, object]:
    """Return the values of bench.html."""
    geometry = presenter.geometry
    comparison = report.comparison and {
        "lines": list(bench.comparison_lines(report.comparison)),
        "table": bench.comparison_table(report.comparison, classes, geometry),
        "pictures": bench.compared_pictures(report.comparison, compared),
    }
    calibration = report.bench and {
        "advice": list(bench.advice_lines(report, presenter.score)),
        "places": bench.place_table(report.bench, presenter.layer_word),
        "rows": list(bench.calibration_rows(report.bench, geometry)),
        "lines": list(bench.calibration_lines(report.bench)),
    }
    return {"comparison": comparison, "calibration": calibration}


def _sizes_on_the_bench(presenter: Presenter, sizes: Mapping[str, str]) -> list[Row]:
    """Pick the sizes that someone who mounts the stack needs, which leaves out how it was computed."""
    rows = presenter.hardware.size_rows(sizes)
    if "inputs" in sizes:
        rows.append(("inputs", sizes["inputs"]))
    else:
        rows.append(("object", f"{short_length(presenter.design.input.size)} across"))
    rows += [(label, sizes[label]) for label in ("spectrum", "coherence") if label in sizes]
    rows.append(("detectors", sizes["detectors"]))
    if "process" in sizes:
        rows.append(("process", sizes["process"]))
    return rows


def _percent(share: float, decimals: int = 2) -> str:
    return f"{share:.{decimals}%}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("d2fab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        percent=_percent, counted=_counted, metres=short_length, svg=draw, passing_verb=passing_verb
    )
    environment.tests["bad_news"] = is_bad_news
    environment.tests["advice"] = is_advice
    return environment
