"""How finely the Maxwell model samples a design, and what a solve will cost."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from d2fab.design.grid import Grid
from d2fab.design.kinds import FULL_MODEL
from d2fab.design.memory import PROGRAM_BYTES
from d2fab.design.plate import Plate
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

ENERGY_SOLVED = 0.97  # the share of the objects' energy that a full figure solves for,
MOST_SOLVES = 128  # unless that takes more basis images than this
FINER = 4 / 3  # the factor on the samples and slices of the mesh that the usual one is compared with

# In wavelengths of the denser of the two media. With these, trained patches agree with RCWA to 0.999.
_WIDEST_SAMPLE = 0.32
_DEEPEST_SLICE = 0.18
_FEWEST_SAMPLES = 3  # across a pixel: the field is sharp at the edges of even a narrow one
_FEWEST_SLICES = 2
_FEWEST_GUARD_PIXELS = 4

_STEPS_PER_SOLVE = 8  # which keeps the solves quicker than the training
_FEWEST_DEFAULT_SOLVES = 12
_MOST_DEFAULT_SOLVES = 32
_SOLVES_ASKED_FOR = 48  # by train.model
_SLOWEST_DEFAULT_SOLVE = 60  # seconds
_LONGEST_WAIT = 2 * 86_400  # seconds

_SECONDS_PER_CELL = 1e-6
_DENSE_INDEX = 2  # over the medium's. Light rings for longer in a denser material.
_BYTES_PER_CELL = 26  # three complex components, and some padding
_WORKING_POLARISATIONS = 6
_TABLES = 4  # in the size of a polarisation
_UNITS_OF_TIME = ((31_557_600, "years"), (86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


def samples_across(plate: Plate, grid: Grid) -> int:
    """Return the samples across a pixel of `grid`."""
    return max(math.ceil(grid.pitch / (_WIDEST_SAMPLE * _shortest_wavelength(plate))), _FEWEST_SAMPLES)


def slices_in(plate: Plate, depth: float) -> int:
    """Return the slices in a relief that is so many metres deep."""
    return max(math.ceil(depth / (_DEEPEST_SLICE * _shortest_wavelength(plate))), _FEWEST_SLICES)


def guard_pixels(plate: Plate, grid: Grid) -> int:
    """Return the pixels on each side that take the light which walks out of the plate, in one echo through its base."""
    sine = min(plate.wavelength / plate.n_medium / (2 * grid.pitch), 1)  # wide pixels bend light little
    sine_in_base = min(sine * plate.n_medium / plate.n, 0.9)
    walk = sine * plate.relief + 2 * plate.bottom * math.tan(math.asin(sine_in_base))
    return max(math.ceil(walk / grid.pitch), _FEWEST_GUARD_PIXELS)


def ringing(plate: Plate) -> float:
    """Return by what factor a dense material needs more sweeps than a resin does, and has more error in a residual."""
    return max(plate.n / plate.n_medium / _DENSE_INDEX, 1) ** 2


def refinement(geometry: Geometry) -> int:
    """Return the samples across a pixel between the plates, which hold all the light that can land on the next."""
    grid = geometry.grid
    span = max(grid.width, grid.height)
    steepest_sine = span / math.hypot(span, geometry.shortest_open(geometry.gaps))
    return math.ceil(steepest_sine / geometry.steepest_sine)


@dataclass(frozen=True)
class Cost:
    """What solving a design takes. The figures are fitted to benchmarks/solve_speed.py.

    Attributes:
        layers: The plates.
        cells: The samples in all the slices of one.
        ringing: See the function of that name.
    """

    layers: int
    cells: int
    ringing: float

    @classmethod
    def of(cls, geometry: Geometry, fineness: float = 1) -> Cost:
        """Return the cost on the usual mesh, or on one that is finer by a factor."""
        plate = geometry.plate
        grid = geometry.grid
        factor = refinement(geometry)
        samples = factor * math.ceil(fineness * samples_across(plate, grid) / factor)
        guard = 2 * guard_pixels(plate, grid)
        slices = round(fineness * slices_in(plate, plate.relief)) + 2
        return cls(geometry.layers, (grid.rows + guard) * (grid.cols + guard) * samples**2 * slices, ringing(plate))

    @property
    def seconds(self) -> float:
        """The time of one solve on one core."""
        return _SECONDS_PER_CELL * self.layers * self.cells * self.ringing**2  # more sweeps, to a lower residual

    @property
    def bytes_per_solve(self) -> int:
        """What each solve that goes on at the same time needs."""
        return _BYTES_PER_CELL * (self.layers + _WORKING_POLARISATIONS) * self.cells

    @property
    def least_bytes(self) -> int:
        """What the plates and one solve need."""
        return _BYTES_PER_CELL * (self.layers + _TABLES) * self.cells + self.bytes_per_solve

    def duration(self, solves: int) -> str:
        """Say how long so many solves take."""
        seconds = solves * self.seconds
        unit, name = next(each for each in _UNITS_OF_TIME if seconds >= 2 * each[0] or each[0] == 1)
        return f"about {max(float(f'{seconds / unit:.2g}'), 2):,.0f} {name} of one core"


def with_solves(design: Design, geometry: Geometry) -> Design:
    """Return a filled design with `train.solves` and `check.maxwell` stated, or raise KeyProblem.

    A number of solves lapses where there is nothing to solve. A build states its numbers, and its later commands may
    turn to bitmaps or to thin plates.
    """
    train = design.train.model_copy(update={"solves": _in_training(design, geometry)})
    check = design.check.model_copy(update={"maxwell": _in_check(design, geometry)})
    return design.model_copy(update={"train": train, "check": check})


def rounds_of_solves(design: Design) -> int:
    """Return how often training solves each image. A design that names the Maxwell model gets twice the usual."""
    return design.task.rounds_of_solves * (2 if design.train.model == FULL_MODEL else 1)


def needs_solves(design: Design, geometry: Geometry) -> bool:
    """Tell whether the plates are too deep or too dense for the thick model alone. A short trial needs no solves."""
    is_trial = design.train.steps < _FEWEST_DEFAULT_SOLVES * _STEPS_PER_SOLVE
    is_beyond_thick = geometry.relief_is_deep or ringing(geometry.plate) > 1
    return _has_plates(design) and design.check.thick and is_beyond_thick and not is_trial


def most_solves(wanted: int | str) -> int:
    """Return how many solves a value of `check.maxwell` may come to."""
    return MOST_SOLVES if wanted is True else int(wanted)


def require_solvable(design: Design, geometry: Geometry, solves: int, key: str) -> None:
    """Raise KeyProblem for `key` unless the design has plates, and so many solves of them end within days."""
    if not _has_plates(design):
        raise KeyProblem(key, "Maxwell's equations are solved for trained plates, and this design has none")
    _require_time(geometry, solves, key)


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


def _in_training(design: Design, geometry: Geometry) -> int:
    train = design.train
    is_asked_for = train.model == FULL_MODEL
    if not train.has_depth:
        return 0
    if is_asked_for and train.solves in ("auto", 0):
        count = _SOLVES_ASKED_FOR
    elif train.solves == "auto":
        count = 0 if train.recipe == "paper" else _default_solves(design, geometry)
    else:
        count = train.solves
    _require_time(geometry, count * rounds_of_solves(design), "train.model" if is_asked_for else "train.solves")
    return count


def _in_check(design: Design, geometry: Geometry) -> int:
    wanted = design.check.maxwell
    if wanted == "auto":
        is_asked_for = design.train.model == FULL_MODEL and _has_plates(design)
        wanted = is_asked_for or _default_solves(design, geometry)
    if not wanted or (wanted is not True and not (_has_plates(design) and design.check.thick)):
        return False
    require_solvable(design, geometry, most_solves(wanted), "check.maxwell")
    if not design.check.thick:
        raise KeyProblem("check.maxwell", "its solves correct the thick model; set it to false, or check.thick to true")
    return wanted


def _default_solves(design: Design, geometry: Geometry) -> int:
    """Return how many solves "auto" stands for. There are none if they would be slow."""
    if not needs_solves(design, geometry) or Cost.of(geometry).seconds > _SLOWEST_DEFAULT_SOLVE:
        return 0
    return design.task.solves_for(min(design.train.steps // _STEPS_PER_SOLVE, _MOST_DEFAULT_SOLVES), geometry)


def _require_time(geometry: Geometry, solves: int, key: str) -> None:
    if not solves:
        return
    cost = Cost.of(geometry)
    if solves * cost.seconds > _LONGEST_WAIT:
        raise KeyProblem(
            key,
            f"this design is too large for Maxwell's equations. {solves} solves would take {cost.duration(solves)}, "
            f"and {cost.least_bytes / 1e9:,.0f} GB; use the thick model, or fewer layers.pixels",
        )


def _has_plates(design: Design) -> bool:
    return design.hardware.has_relief and design.task.has_yield


def _room(geometry: Geometry) -> int:
    import psutil

    total = psutil.virtual_memory().total
    return min(total, geometry.machine.budget or total) - PROGRAM_BYTES


def _shortest_wavelength(plate: Plate) -> float:
    return plate.wavelength / max(plate.n, plate.n_medium)
