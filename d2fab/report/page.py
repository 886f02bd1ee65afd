"""report.html: one page that needs no other file."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design, Robustness
from d2fab.design.units import short_length
from d2fab.report.accuracy import confusion, learning_curve, sweep_charts
from d2fab.report.contents import file_rows
from d2fab.report.kinds import kind_of
from d2fab.report.light import LIGHT_BAR, outlines, samples, window
from d2fab.report.mounting import Mounting
from d2fab.report.plates import layer_maps, measured_plates, uneven_heights
from d2fab.report.verdict import Report
from d2fab.report.workshop import budget, histogram, measure, signal_rows


def render_page(
    design: Design,
    geometry: Geometry,
    classes: Sequence[str],
    levels: Levels,
    report: Report,
    sizes: dict[str, str],
    light: Mapping[str, NDArray[Any]],
    scanned: Mapping[int, NDArray[np.float64]],
    files: Collection[str],
) -> str:
    """`light` holds the arrays of light.npz, or none. `scanned` has the thickness of measured plates, from 0."""
    modulators = design.on_modulators
    layer = "mask" if design.unitary else "modulator" if modulators else "plate"
    mounting = Mounting(geometry, modulators, bool(design.unitary))
    kind, results = kind_of(design), {}
    if kind.page_values:
        results = kind.page_values(report, light, layer)
    elif "accuracy" in report:
        results = _simulated(design, geometry, classes, report, light, layer)
    page = (
        _environment()
        .get_template(kind.template)
        .render(
            design=design,
            geometry=geometry,
            classes=classes,
            layer=layer,
            report=report,
            transforms=design.robustness != Robustness(),
            figures=kind.figure_rows(design, report),
            measure=measure(report),
            sizes=_sizes_on_the_bench(design, sizes),
            mounting=mounting,
            side_view=mounting.side_view(levels),
            maps=layer_maps(geometry, levels, modulators),
            heights=[] if modulators else uneven_heights(geometry.plate),
            measured=measured_plates(geometry.plate, levels, scanned, report),
            outlines=outlines(geometry),
            window=window(geometry),
            light_bar=LIGHT_BAR,
            **results,
            files=file_rows(design, geometry, files),
        )
    )
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _simulated(
    design: Design,
    geometry: Geometry,
    classes: Sequence[str],
    report: Report,
    light: Mapping[str, NDArray[Any]],
    layer: str,
) -> dict[str, object]:
    """What imported layers lack until their first check."""
    return {
        "histogram": histogram(report),
        "budget": budget(report, layer),
        "signal": signal_rows(report),
        "samples": samples(geometry, classes, light),
        "confusion": confusion(classes, report),
        "sweeps": sweep_charts(design.robustness, report),
        "learning": learning_curve(report) if "training" in report else None,
    }


def _sizes_on_the_bench(design: Design, sizes: dict[str, str]) -> list[tuple[str, str]]:
    """Modulators have no thickness or material, and nobody who mounts a stack needs to know how it was computed."""
    if design.device:
        rows = [(label, sizes[label]) for label in ("layers", "device", "light")]
    elif design.on_modulators:
        rows = [("modulators", sizes["plates"]), ("light", short_length(design.light.wavelength))]
    else:
        rows = [(label, sizes[label]) for label in ("plates", "thickness", "light")]
    source = ("inputs", sizes["inputs"]) if design.target else ("object", f"{short_length(design.input.size)} across")
    return [*rows, source, ("detectors", sizes["detectors"])]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("d2fab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["percent"] = lambda share, decimals=2: f"{share:.{decimals}%}"
    environment.filters["counted"] = lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}"
    environment.filters["metres"] = short_length
    return environment
