"""The time and the memory of a solve, and the refusal of a design that has not got them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from d2fab.design.full_wave.fineness import FINER, guard_pixels, refinement, ringing, samples_across, slices_in
from d2fab.design.memory import PROGRAM_BYTES
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

_LONGEST_WAIT = 2 * 86_400  # seconds
_SECONDS_PER_CELL = 0.6e-6
_BYTES_PER_CELL = 26  # three complex components, and some padding
_WORKING_POLARISATIONS = 6
_TABLES = 4  # in the size of a polarisation
_UNITS_OF_TIME = ((31_557_600, "years"), (86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


@dataclass(frozen=True)
class Cost:
    """What solving a design takes. The time is a rough rule, which benchmarks/solve_speed.py checks for any build.

    Attributes:
        layers: The plates.
        cells: The samples in all the slices of one.
        ringing: See the function of that name.
        lines: The time of all wavelengths over that of the one with most cells, which the others describe.
    """

    layers: int
    cells: int
    ringing: float
    lines: float = 1

    @classmethod
    def of(cls, geometry: Geometry, fineness: float = 1) -> Cost:
        """Return the cost on the usual mesh, or on one that is finer by a factor."""
        if geometry.lines:
            by_line = [cls.of(each, fineness) for each in geometry.by_line]
            dearest = max(by_line, key=lambda each: each.cells)
            return replace(dearest, lines=sum(each.seconds for each in by_line) / dearest.seconds)
        plate = geometry.plate
        grid = geometry.grid
        factor = refinement(geometry)
        samples = factor * math.ceil(round(fineness * samples_across(plate, grid)) / factor)
        guard = 2 * guard_pixels(plate, grid)
        slices = round(fineness * slices_in(plate, plate.relief)) + 2
        cells = (grid.rows + guard) * (grid.cols + guard) * samples**2 * slices
        return cls(geometry.layers, cells, ringing(plate))

    @property
    def seconds(self) -> float:
        """The time of one solve on one core."""
        sweeps = self.ringing**2  # there are more, to a lower residual
        return _SECONDS_PER_CELL * self.lines * self.layers * self.cells * sweeps

    @property
    def bytes_per_solve(self) -> int:
        """What each solve that goes on at the same time needs."""
        return _BYTES_PER_CELL * (self.layers + _WORKING_POLARISATIONS) * self.cells

    @property
    def least_bytes(self) -> int:
        """What the plates and one solve need."""
        return _BYTES_PER_CELL * (2 * self.layers + _TABLES) * self.cells + self.bytes_per_solve

    def duration(self, solves: int) -> str:
        """Say how long so many solves take."""
        seconds = solves * self.seconds
        unit, name = next(each for each in _UNITS_OF_TIME if seconds >= 2 * each[0] or each[0] == 1)
        return f"about {max(float(f'{seconds / unit:.2g}'), 2):,.0f} {name} of one core"


def require_time(geometry: Geometry, solves: int, key: str) -> None:
    """Raise KeyProblem for `key` unless so many solves end within days."""
    if not solves:
        return
    cost = Cost.of(geometry)
    if solves * cost.seconds > _LONGEST_WAIT:
        raise KeyProblem(
            key,
            f"this design is too large for Maxwell's equations. {solves} solves would take {cost.duration(solves)}, "
            f"and {cost.least_bytes / 1e9:,.0f} GB; use the thick model, or fewer layers.pixels",
        )


def require_room_to_solve(geometry: Geometry, solves: int, key: str) -> None:
    """Raise KeyProblem for `key` unless a solve fits in this computer, and in its budget."""
    cost = Cost.of(geometry)
    room = _room(geometry)
    if cost.least_bytes > room:
        raise KeyProblem(
            key,
            f"Maxwell's equations need {(cost.least_bytes + PROGRAM_BYTES) / 1e9:,.1f} GB for this design, and there "
            f"are {(room + PROGRAM_BYTES) / 1e9:,.1f}. {solves} solves would take {cost.duration(solves)}; allow more "
            "--memory, or do without them: check.maxwell = false and train.solves = 0",
        )


def has_room_for_finer(geometry: Geometry) -> bool:
    """Tell whether a solve on the finer mesh fits in the memory too."""
    return Cost.of(geometry, FINER).least_bytes <= _room(geometry)


def _room(geometry: Geometry) -> int:
    import psutil

    total = psutil.virtual_memory().total
    return min(total, geometry.machine.budget or total) - PROGRAM_BYTES
