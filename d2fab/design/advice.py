"""Warnings about designs that can be built but may not do what their author expects.

Each starts with the key to change. Those that hold for one task or one kind of hardware are in its own file.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from d2fab.design.geometry import Geometry
from d2fab.design.resolution import unresolved_elements
from d2fab.design.sampling import walking_distance
from d2fab.design.schema import Design
from d2fab.design.spectra.scope import light_advice
from d2fab.design.units import short_length

if TYPE_CHECKING:
    from d2fab.data.splits import Summary

_ROUNDING = 1e-9
_HARMLESS_WALK = 0.4  # pixels in each gap


def physics_warnings(design: Design, geometry: Geometry, data: Summary) -> list[str]:
    """Return every warning on a design whose defaults are filled in. `data` describes its pictures."""
    task = design.task
    hardware = design.hardware
    by_name = {
        "wide pixels": _wide_pixels(design, geometry),
        "output": _output(geometry),
        "inputs": task.input_advice(design, geometry, data),
        "small detectors": _small_detectors(geometry),
        "aliasing": _aliasing(design, geometry),
        "beam": _beam(design, geometry),
        "light": light_advice(design, geometry),
        "elements": _elements(geometry),
        "connection": _connection(design, geometry),
        "levels": hardware.level_advice(geometry),
        "window": _window(design, geometry),
        "hardware": hardware.advice(design),
        "task": task.advice(design, geometry),
        "requirement": task.requirement_advice(design),
        "holders": _holders(design),
    }
    needless = task.needless_advice + hardware.needless_advice
    return [warning for name, warnings in by_name.items() if name not in needless for warning in warnings]


def _wide_pixels(design: Design, geometry: Geometry) -> Iterator[str]:
    wavelengths = geometry.grid.pitch / geometry.medium_wavelength
    is_exact = geometry.is_far and geometry.layers == 1  # the far field of flat pixels has a closed form
    if wavelengths > 1 and not (design.train.has_depth or is_exact):  # depth takes several samples across a pixel
        yield (
            f"layers.pitch: the sampling is coarse. The thin model takes one sample a pixel of {wavelengths:.3g} "
            "wavelengths, and leaves out the light that pixel edges send into higher orders; "
            f"{design.hardware.finer_sampling}"
        )


def _output(geometry: Geometry) -> Iterator[str]:
    """The fringes between the light from two opposite edges of the last layer need two samples each."""
    if geometry.output is None or geometry.is_far:
        return
    side = max(geometry.grid.width, geometry.grid.height)
    finest = max(geometry.medium_wavelength * geometry.gaps[-1] / side / 2, geometry.grid.pitch)
    if geometry.output.grid.pitch > 2 * finest * (1 + _ROUNDING):
        yield f"output.pitch: the sampling is too coarse for the finest fringes; use {short_length(finest)} or less"


def _small_detectors(geometry: Geometry) -> Iterator[str]:
    pitch = geometry.output_grid.pitch
    if geometry.detectors[0].size < pitch * (1 - _ROUNDING):
        yield f"detectors.size: the sampling is too coarse for detectors under one pixel; use {short_length(pitch)}"


def _aliasing(design: Design, geometry: Geometry) -> Iterator[str]:
    shortest = geometry.shortest_open(geometry.gaps)
    if design.layers.propagation == "rayleigh-sommerfeld" and shortest < geometry.alias_free_gap:
        yield (
            "layers.propagation: the sampling is too coarse for Rayleigh-Sommerfeld, which aliases in gaps under "
            f'{short_length(geometry.alias_free_gap)}; use "auto"'
        )


def _beam(design: Design, geometry: Geometry) -> Iterator[str]:
    light = design.light
    grid = geometry.grid
    if light.waist and light.waist < grid.pitch:
        advice = f"use {short_length(grid.pitch)} or more"
        yield f"light.waist: the sampling is too coarse for a beam under one pixel; {advice}"
    if not light.curvature:
        return
    # At a distance r from the axis, a wavefront of radius R travels at the sine r / R.
    edge = min(design.robustness.reach(design.input.size), max(grid.width, grid.height) / 2)
    lit_radius = min(edge, 2 * (light.waist or edge))
    tightest = lit_radius / (geometry.steepest_sine - light.steepest_tilt_sine)
    if abs(light.curvature) < tightest:
        yield (
            "light.curvature: the sampling is too coarse for this wavefront, which aliases at the object's edge; "
            f"use a radius of {short_length(tightest)} or more, or a finer layers.pitch"
        )


def _elements(geometry: Geometry) -> Iterator[str]:
    for together, share in unresolved_elements(geometry):
        first = together[0]
        names = " and ".join(placed.kind for placed in together)
        yield (
            f"elements: the sampling is too coarse for the {names} at {short_length(first.at)} in gap {first.gap}. "
            f"Of the light that passes when the whole window is lit, {share:.0%} leaves at angles that the pixels "
            "cannot hold; use a finer layers.pitch, or an element with coarser detail"
        )
    for placed in geometry.elements:
        yield from placed.advice(geometry)


def _connection(design: Design, geometry: Geometry) -> Iterator[str]:
    shortest = geometry.shortest_open(geometry.gaps)
    wanted = geometry.connecting_gap
    if design.hardware.has_relief:
        # Wide pixels connect only across gaps so long that the beam's error of pointing would cost plates more than
        # they gain. A modulator gains more, since long gaps also take its stray orders off the next layer.
        wanted = min(wanted, walking_distance(_HARMLESS_WALK * geometry.grid.pitch, design.process.beam_tilt))
    if shortest < wanted:
        yield (
            f"layers.spacing: layers {short_length(shortest)} apart are too close to connect all pixels; "
            f"light from one pixel reaches the whole next layer from {short_length(geometry.connecting_gap)} on"
        )


def _window(design: Design, geometry: Geometry) -> Iterator[str]:
    span = 2 * design.robustness.reach(design.input.size)
    side = min(geometry.grid.width, geometry.grid.height)
    if span > side * (1 + _ROUNDING):
        yield (
            f"input.size: objects can leave the window. With their shift, scale and rotation they need "
            f"{short_length(span)}, and it is {short_length(side)} across; add layers.pixels or shrink the ranges"
        )


def _holders(design: Design) -> Iterator[str]:
    if design.elements:
        for settings in design.export.named().values():
            yield from settings.element_advice()
