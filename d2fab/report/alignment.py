"""bench/alignment.html: the light to expect while the layers are mounted, and how each error shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.bench.files import has_readings, input_names
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_quantity
from d2fab.report.bench import part_name
from d2fab.report.light import LIGHT_BAR, outlines_on
from d2fab.report.page import render_template
from d2fab.report.pictures import GLOW, picture, side_for

if TYPE_CHECKING:
    from d2fab.bench.expectation import Symptom

_PIXELS = 300_000  # that all pictures share


def alignment_page(
    design: Design,
    geometry: Geometry,
    classes: Sequence[str],
    names: Sequence[str],
    shown: Sequence[int],
    light: NDArray[np.float64],
    symptoms: Sequence[Symptom],
) -> str:
    """Return the text of the page.

    Args:
        design: The design.
        geometry: Its layout.
        classes: The names of the classes.
        names: Those of the objects.
        shown: The numbers of the objects whose light is shown.
        light: With no layer and then with each one added, as [stage, object, rows, cols] over the detectors' plane.
        symptoms: How each error shows best.
    """
    word = geometry.hardware.layer_word
    inputs = input_names(design, geometry)
    is_read = has_readings(design, geometry)
    side = side_for(light.shape[0] * light.shape[1], _PIXELS)
    stages = [f"no {word}", *(f"{word} {number + 1} added" for number in range(geometry.layers))]
    series = [
        (
            names[number],
            [{"light": picture(each, 0, each.max(), GLOW, side, average=True), "label": None} for each in own],
        )
        for number, own in zip(shown, light.swapaxes(0, 1), strict=True)
    ]

    def detector(number: int) -> str:
        own = geometry.detectors[number]
        if geometry.camera:
            return f"pixel {number + 1}"
        if inputs:
            return str(number + 1)
        return f"{number + 1} ({'against ' if own.sign < 0 else ''}“{classes[own.label]}”)"

    rows = [
        (
            _error(each, word),
            names[each.object],
            detector(each.detector),
            f"{'rises' if each.change > 0 else 'falls'} by {abs(each.change):.1%}",
        )
        for each in symptoms
    ]
    return render_template(
        "alignment.html",
        design=design,
        geometry=geometry,
        layer=word,
        stages=stages,
        series=series,
        inputs=inputs,
        has_readings=is_read,
        width=_width(geometry),
        outlines=outlines_on(geometry, geometry.output_grid) if is_read else [],
        light_bar=LIGHT_BAR,
        symptoms=rows,
    )


def _width(geometry: Geometry) -> str:
    """Say how far the pictures reach."""
    width = geometry.output_grid.width
    return (
        f"reaches {geometry.across(width / 2)} to each side" if geometry.is_far else f"is {geometry.across(width)} wide"
    )


def _error(symptom: Symptom, layer_word: str) -> str:
    part, _, axis = symptom.key.partition(".")
    name = part_name(part, layer_word)
    if axis == "rotation":
        return f"{name}, {short_quantity(symptom.size, 'rad')} anticlockwise"
    return f"{name}, {short_quantity(symptom.size, 'm')} towards +{axis}"
