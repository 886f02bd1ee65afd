"""The formats by their names, and the questions that are put to all of a design's formats at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design import kinds
from d2fab.design.export import DEFAULT_FORMATS
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.fab.format import Format
from d2fab.fab.slm.samples import sample_frame_files


@dataclass(frozen=True)
class Violation:
    """A broken design rule of a format. It is `binding` once the design names the process that it belongs to."""

    format: str
    text: str
    binding: bool
    setting: tuple[str, str] | None = None  # the dotted key and the value that would mend it

    def __str__(self) -> str:
        return f"export.{self.format}: {self.text}"


def format_named(name: str) -> Format[Any]:
    """Return the format that is registered under this name."""
    kind: type[Format[Any]] = kinds.load(kinds.FORMATS[name])
    return kind(name)


def formats_of(design: Design) -> list[Format[Any]]:
    """Return the formats that a design is exported in."""
    return [format_named(name) for name in design.export.formats()]


def chosen_formats(design: Design, geometry: Geometry) -> list[Format[Any]]:
    """Return the formats that the user means to make, which are the ones to be warned about.

    A design gets every default format that can make its layers, unless it names some, though one bench needs only one.
    So of those, only the headline's counts, with any that the design has settings for or has named the process of.
    """
    formats = formats_of(design)
    possible = {name for name, table in DEFAULT_FORMATS.items() if not table().obstacle(geometry)}
    if not possible <= design.export.formats().keys():
        return formats
    headline = design.hardware.headline_format(design)

    def is_chosen(each: Format[Any]) -> bool:
        is_extra = each.name in DEFAULT_FORMATS and each.name != headline
        return not is_extra or design.process.name in each.processes or each.settings(design).is_customised()

    return list(filter(is_chosen, formats))


def with_kits(design: Design, geometry: Geometry, has_pictures: Callable[[], bool]) -> Design:
    """Return the design with the parts of each format's kit decided. See `Format.with_kit`."""
    for each in formats_of(design):
        design = each.with_settings(design, each.with_kit(design, geometry, has_pictures))
    return design


def check_writable(design: Design, geometry: Geometry) -> None:
    """Raise KeyProblem if any of the design's formats can never be written."""
    for each in formats_of(design):
        each.check_writable(design, geometry)


def violations(
    design: Design, geometry: Geometry, levels: Levels | None = None, formats: list[Format[Any]] | None = None
) -> list[Violation]:
    """Return the broken design rules of these formats, or of all. Without levels, give those known already."""
    return [
        Violation(each.name, str(text), design.process.name in each.processes, getattr(text, "setting", None))
        for each in formats or formats_of(design)
        for text in each.violations(design, geometry, levels)
    ]


def export_advice(design: Design, geometry: Geometry) -> list[str]:
    """Return the warnings of the `chosen_formats`."""
    return [text for each in chosen_formats(design, geometry) for text in each.advice(design, geometry)]


def on_bench(design: Design, geometry: Geometry) -> Geometry:
    """Return the geometry with the beam and the layers where the design's files put them."""
    for each in formats_of(design):
        geometry = each.on_bench(design, geometry)
    return geometry


def background_phase(design: Design, geometry: Geometry) -> NDArray[np.float64] | None:
    """Return the phase that the design's files add to the trained one, if any do. This reads the user's files."""
    phases = (each.background_phase(design, geometry) for each in formats_of(design))
    return next((phase for phase in phases if phase is not None), None)


def simulation_bytes(design: Design, geometry: Geometry) -> int:
    """Estimate the memory needed to simulate the design's files, beyond what the layers themselves need."""
    return max(each.simulation_bytes(design, geometry) for each in formats_of(design))


def file_purposes(design: Design, geometry: Geometry) -> dict[str, str]:
    """Return every exported path, with its purpose."""
    purposes = unitary_files(design, geometry)
    for each in formats_of(design):
        purposes |= each.all_files(design, geometry)
    return purposes


def unitary_files(design: Design, geometry: Geometry) -> dict[str, str]:
    """Return the paths that a [frames] table adds, with their purposes: the samples' bitmaps, and the pinholes."""
    if design.frames is None:
        return {}
    purposes = sample_frame_files(geometry, design.frames.samples)
    for each in formats_of(design):
        purposes |= each.pinhole_files(design, geometry)
    return purposes
