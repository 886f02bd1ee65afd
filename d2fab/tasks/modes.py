"""Turn the modes of one named family into those of another: a mode sorter, or a multiplexer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem, Table, Whole
from d2fab.tasks.mode_families import Family, orders
from d2fab.tasks.pairs import MOST_PAIRS, Fields, Pairs, with_unit_power

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_LEAST_WITHIN = 0.99  # of a mode's power that must lie in the window
_GROUPS_A_LAYER = 2  # a rule of thumb. A row of spots shares no structure with its partners, and each is a group.


class ModeTable(Table):
    """The two families, and how many modes of each are joined."""

    count: Annotated[Whole, Field(ge=1, le=MOST_PAIRS, description="how many modes there are")]
    inputs: Family
    outputs: Family


class Modes(Pairs):
    """The target is the order (m, n) of each mode."""

    purpose = "sorts modes"
    takes_output_plane = True

    modes: ModeTable

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return the orders."""
        return np.array(orders(self.modes.count))

    def inputs(self, geometry: Geometry) -> NDArray[Any]:
        """Return the modes that come in."""
        return _modes(self.modes.inputs, self.modes.count, geometry.grid)

    def outputs(self, geometry: Geometry) -> Fields:
        """Return the modes that should leave."""
        return _modes(self.modes.outputs, self.modes.count, geometry.output_grid)

    def files_of_inputs(self) -> list[Path]:
        """Return none."""
        return []

    def input_count(self, geometry: Geometry) -> int:
        """Return the number of modes."""
        return self.modes.count

    def with_inputs(self, geometry: Geometry, target: NDArray[Any] | None) -> Geometry:
        """Refuse modes that their samples cannot hold."""
        _require_held("inputs", self.modes.inputs, self.modes.count, geometry.grid, "layers.pixels")
        widening = "output.size" if geometry.output else "layers.pixels"
        _require_held("outputs", self.modes.outputs, self.modes.count, geometry.output_grid, widening)
        return geometry

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Describe the inputs and the outputs."""
        return {"inputs": self._described(self.modes.inputs), "outputs": self._described(self.modes.outputs)}

    def object_remark(self, geometry: Geometry) -> str:
        """Describe the inputs."""
        return f"The inputs have their waist here: {self._described(self.modes.inputs)}."

    def subject(self, geometry: Geometry) -> str:
        """Count the modes."""
        return f"{self.modes.count} modes" if self.modes.count > 1 else "one mode"

    def achievement(self, geometry: Geometry) -> str:
        """Count the modes."""
        return f"convert {self.subject(geometry)}"

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of spots that overlap, and of more modes than the layers can sort."""
        yield from self._beyond_passive_optics(design, geometry)
        table = self.modes
        has_row = "row" in (table.inputs.layout, table.outputs.layout)
        groups = table.count if has_row else sum(orders(table.count)[-1]) + 1
        needed = math.ceil(groups / _GROUPS_A_LAYER) + 1 if groups > 1 else 1
        if geometry.layers < needed:
            yield (
                f"target.modes.count: {table.count} modes are more than {geometry.layers} layers can sort, so expect "
                f"several decibels of loss; use a layers.count of {needed} or more"
            )

    def _described(self, family: Family) -> str:
        waist = f"a waist of {short_length(family.waist)}"
        if family.spacing:
            places = f"{short_length(family.spacing)} apart in a {family.layout or 'triangle'}"
            return f"{self.modes.count} spots with {waist}, {places}"
        return f"{self.modes.count} {family.family.title()} modes with {waist}"


@lru_cache(2)
def _modes(family: Family, count: int, grid: Grid) -> Fields:
    return with_unit_power(family.modes(count, grid))


def _require_held(side: str, family: Family, count: int, grid: Grid, widening: str) -> None:
    key = f"target.modes.{side}"
    finest = family.finest_period(count) / 3
    if grid.pitch > finest:
        advice = f"make the waist larger, or the pitch {short_length(finest)} or less"
        raise KeyProblem(f"{key}.waist", f"samples {short_length(grid.pitch)} apart cannot hold these modes; {advice}")
    within = (np.abs(family.modes(count, grid)) ** 2).sum((1, 2)).min()
    if within < _LEAST_WITHIN:
        advice = f"make them smaller or fewer, or raise {widening}"
        raise KeyProblem(key, f"the window holds only {within:.0%} of the widest mode's power; {advice}")
