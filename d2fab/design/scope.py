"""Which keys each kind of design has a use for. One that would do nothing is refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from d2fab.design.spectra.colour import colour_keys
from d2fab.design.spectra.scope import light_keys

if TYPE_CHECKING:
    from d2fab.design.schema import Design

# A build's own design file has these where the user's had "auto".
_FILLED_IN = {"train.smoothness": 0, "train.efficiency": 0, "train.stencils": 0, "train.errors": False}
_CAMERA_KEYS = ("pixels", "head", "full_well", "read_noise", "bits")


def misplaced_keys(design: Design) -> Iterator[tuple[str, str]]:
    """Yield (dotted key, message) for each key that the design's task or hardware has no use for."""
    if design.unitary and design.target:
        yield "target", "a design has [unitary] or [target]; remove one. To fit a trained layer, name its build here"
        return
    yield from design.task.misplaced_keys(design)
    yield from design.hardware.misplaced_keys(design)
    yield from _readout_keys(design)
    yield from light_keys(design)
    yield from colour_keys(design)


def has_aperture_plate(design: Design) -> bool:
    """Tell whether a card of the layers' size, with an opening for each detector, can stand before the detectors."""
    return design.task.has_openings(design) and not (design.layers.is_far or design.output)


def _readout_keys(design: Design) -> Iterator[tuple[str, str]]:
    """Refuse a plane, a camera or a cell that the task cannot use."""
    task = design.task
    detectors = design.detectors
    if design.layers.is_far and not task.takes_far_field:
        yield "layers.spacing", '"far" needs a target in angles, which is target.spots or target.picture; give a length'
    if design.output and design.layers.is_far:
        yield "output", "the far field is sampled as its target needs; remove this table"
    elif design.output and not task.takes_output_plane:
        yield "output", "this task is read on the layers' own pixels; remove this table"
    if design.layers.cell and not task.takes_cell:
        yield "layers.cell", "only layers for target.spots can repeat a cell; remove this key"
    if detectors.is_camera and not task.takes_camera:
        yield "detectors.scheme", "a camera with a head is for a classifier of fixed layers; remove this key"
    foreign = ("field", "positions", "shape") if detectors.is_camera else _CAMERA_KEYS
    for key in foreign:
        if getattr(detectors, key) is not None:
            yield f"detectors.{key}", f'has no use with detectors.scheme = "{detectors.scheme}"; remove it'
    for name, settings in design.export.named().items():
        if task.is_one_stack and getattr(settings, "aperture", None) is True and not has_aperture_plate(design):
            yield f"export.{name}.aperture", "this design has no detectors behind a card of openings; remove this key"


def classifier_keys(
    design: Design, table: str, unused: Mapping[str, str], instead: Mapping[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    """Yield (dotted key, message) for each key in the design that only a classifier of fixed layers can use.

    Args:
        design: A design of another kind.
        table: The table that makes it so, such as "target".
        unused: The keys that must stay at their defaults, separated by spaces, under the name of their table.
        instead: The key to use in place of an unused one, where there is one.
    """
    if design.device and design.unitary:
        yield "device", f"a design with [{table}] cannot name a device; give [material] and layers.thickness instead"
    for key in _set_keys(design, unused):
        advice = f"use {instead[key]}" if instead and key in instead else "remove it"
        yield key, f"has no use with [{table}]; {advice}"
    for name, settings in design.export.named().items():
        for key in [key for key in settings.classifier_keys if settings.asks_for(key)][:1]:
            problem = f"is for classifiers of fixed plates, not for a design with [{table}]"
            yield f"export.{name}.{key}", f"{problem}; remove it"
    if design.process.source_power:
        yield "process.source_power", f"detector noise is not simulated with [{table}]; remove this key"


def _set_keys(design: Design, keys: Mapping[str, str]) -> Iterator[str]:
    """Yield, as dotted keys, those that are not at their defaults."""
    for name, names in keys.items():
        table = getattr(design, name)
        for key in names.split():
            default = type(table).model_fields[key].default
            if getattr(table, key) not in (None, default, _FILLED_IN.get(f"{name}.{key}")):
                yield f"{name}.{key}"
