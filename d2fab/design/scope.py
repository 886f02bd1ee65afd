"""Which keys each kind of design has a use for. One that would do nothing is refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from d2fab.design.schema import Design

# A build's own design file has these where the user's had "auto".
_FILLED_IN = {"train.smoothness": 0, "train.efficiency": 0, "train.stencils": 0, "train.errors": False}


def misplaced_keys(design: Design) -> Iterator[tuple[str, str]]:
    """Yield (dotted key, message) for each key that the design's task or hardware has no use for."""
    if design.unitary and design.target:
        yield "target", "a design has [unitary] or [target]; remove one. To fit a trained layer, name its build here"
        return
    yield from design.task.misplaced_keys(design)
    yield from design.hardware.misplaced_keys(design)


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
    if design.device:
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
