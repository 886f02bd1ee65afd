"""report.html: one page that needs no other file."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report.plots import curves, thickness_maps
from d2fab.report.tables import figure_rows
from d2fab.report.verdict import Report


def render_page(
    design: Design,
    geometry: Geometry,
    classes: Sequence[str],
    levels: NDArray[np.uint8],
    report: Report,
    sizes: dict[str, str],
    light: Mapping[str, NDArray[Any]],
    scanned: Mapping[int, NDArray[np.float64]],
    files: Collection[str],
) -> str:
    """`light` holds the arrays of light.npz, or none. `scanned` has the thickness of measured plates, from 0."""
    environment = Environment(loader=PackageLoader("d2fab.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    parts = [f"plate {number}, flat side" for number in range(1, geometry.layers + 1)] + ["detectors"]
    return environment.get_template("page.html").render(
        name=design.name,
        report=report,
        figures=figure_rows(design, report),
        sizes=sizes,
        mounts=zip(parts, geometry.mounts(), strict=True),
        maps=thickness_maps(geometry, levels),
        curves=curves(report),
    )
