"""From a design to its geometry, deciding everything that it leaves to "auto"."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from d2fab.design.elements import check_places, in_order_of_light
from d2fab.design.export import Export
from d2fab.design.feasibility import check_clearance, check_tilt, check_transparency
from d2fab.design.full_wave.counts import with_solves
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.output import OutputPlane, far_distance, far_field, scaled_plane
from d2fab.design.schema import Design, Layers
from d2fab.design.scope import misplaced_keys
from d2fab.design.spectra.colour import has_several_wavelengths, primaries_of
from d2fab.design.spectra.lines import OWN_LINE, Lines, lines_of
from d2fab.design.spectra.sampling import lines_for_training
from d2fab.design.training import filled_training
from d2fab.design.values import KeyProblem, KeyProblems

_DECIDE_THE_READOUT = (
    "layers.spacing",
    "output",
    "target.spots",
    "target.spot_size",
    "target.size",
    "target.per_wavelength",
)


def lay_out(
    design: Design,
    classes: int,
    target: NDArray[Any] | None = None,
    is_asked_for: Callable[[str], bool] = lambda name: True,
) -> tuple[Design, Geometry]:
    """Return the design with every physical default filled in, and its geometry.

    Args:
        design: The design as it was read.
        classes: The number of classes, or of a target's outputs.
        target: What a [target] asks for.
        is_asked_for: Tells whether the author wants a named format. One that an override only brought along is
            dropped if it cannot make these layers, where one that is wanted is refused.

    Raises:
        KeyProblem: With every reason why the design cannot exist.
    """
    problems = KeyProblems()
    problems.found += misplaced_keys(design)
    if any(key in _DECIDE_THE_READOUT for key, _ in problems.found):
        problems.stop_if_any()  # the detectors could not be placed
    filled: dict[str, object] = {}
    with problems.noting():
        filled["layers"], geometry = _without_detectors(design)
    if not filled:
        problems.stop_if_any()
    with problems.noting():
        filled["detectors"], geometry = design.task.place_detectors(design, geometry, classes)
        geometry = design.task.with_inputs(geometry, target)
    with problems.noting():
        check_clearance(design, geometry)
        check_places(design.elements, geometry)
    with problems.noting():
        check_transparency(geometry)
    with problems.noting():
        check_tilt(geometry)
    with problems.noting():
        filled["train"] = filled_training(design, geometry)
    with problems.noting():
        filled["export"] = _exports(design, geometry, is_asked_for)
    problems.stop_if_any()
    filled |= design.task.default_tables(design)
    geometry = replace(geometry, methods=_propagation_methods(geometry, design.layers.propagation))
    return with_solves(design.model_copy(update=filled), geometry), geometry


def _without_detectors(design: Design) -> tuple[Layers, Geometry]:
    """Return the filled [layers] table, and the geometry as far as that decides it."""
    hardware = design.hardware
    layers, plate = hardware.levels(design)
    grid = Grid(*layers.pixels, layers.pitch)
    gaps = (*layers.gaps[:-1], far_distance(design)) if layers.is_far else layers.gaps
    lines = lines_of(design, plate)
    shortest = min((line.ratio for line in lines), default=1) * plate.wavelength / plate.n_medium
    geometry = Geometry(
        grid=grid,
        plate=plate,
        light=design.light,
        gaps=gaps,
        methods=(layers.propagation,) * len(gaps),
        detectors=(),
        object_size=design.input.size,
        elements=in_order_of_light(design.elements),
        output=_output_plane(design, grid, shortest, gaps[-1]),
        device=design.device,
        slants=hardware.slants(len(gaps)),
        hardware=hardware,
    )
    if geometry.output and geometry.is_far:
        beam_side = min(2 * geometry.medium_wavelength / geometry.lit_width, geometry.output.grid.width)
        geometry = replace(geometry, output=replace(geometry.output, beam_side=beam_side))
    if design.input.colour and has_several_wavelengths(design):
        geometry = replace(geometry, primaries=primaries_of(lines, design.light.is_band))
    return layers, with_spectrum(geometry, lines, design.light.is_band)


def with_spectrum(geometry: Geometry, lines: Lines, is_band: bool) -> Geometry:
    """Return the geometry in light of these wavelengths. If they are a band, a few lines sample it."""
    if geometry.primaries and not lines:  # only a line can pick its transmission from a colour object
        return replace(geometry, lines=(OWN_LINE,), band=())
    if not is_band:
        return replace(geometry, lines=lines, band=())
    geometry = replace(geometry, lines=(), band=lines)
    count = max(lines_for_training(geometry), len(geometry.primaries))  # each channel needs one
    return geometry.with_line_count(count)


def _output_plane(design: Design, grid: Grid, wavelength: float, last_gap: float) -> OutputPlane | None:
    if design.layers.is_far:
        return far_field(grid, wavelength, design.task.far_reach, last_gap)
    return scaled_plane(design.output, grid, wavelength, last_gap) if design.output else None


def _exports(design: Design, geometry: Geometry, is_asked_for: Callable[[str], bool]) -> Export:
    """Name every format that will be written, with its defaults filled in."""
    export = design.hardware.exports(design)
    problems = KeyProblems()
    filled: dict[str, object] = {}
    for name, settings in export.formats().items():
        obstacle = settings.obstacle(geometry)
        with problems.noting():
            if obstacle and name in export.named() and is_asked_for(name):
                raise KeyProblem(f"export.{name}", obstacle)
            filled[name] = None if obstacle else settings.laid_out(design, geometry)
    problems.stop_if_any()
    return export.model_copy(update=filled)


def _propagation_methods(geometry: Geometry, propagation: str) -> tuple[str, ...]:
    """Return how each gap is crossed."""
    methods = [propagation] * len(geometry.gaps)
    if propagation == "auto":
        shortest = geometry.alias_free_gap
        methods = ["rayleigh-sommerfeld" if gap >= shortest else "angular-spectrum" for gap in geometry.gaps]
    if geometry.object_is_close:  # the Rayleigh–Sommerfeld response has no value in a gap of 0
        methods[0] = "angular-spectrum"
    return tuple(methods)
