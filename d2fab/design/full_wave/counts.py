"""How many solves a build makes: the meaning of `train.solves` and `check.maxwell`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from d2fab.design.full_wave.cost import Cost, require_time
from d2fab.design.full_wave.fineness import ringing
from d2fab.design.kinds import FULL_MODEL
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

ENERGY_SOLVED = 0.97  # the share of the objects' energy that a full figure solves for,
MOST_SOLVES = 128  # unless that takes more basis images than this

_STEPS_PER_SOLVE = 8  # which keeps the solves quicker than the training
_FEWEST_DEFAULT_SOLVES = 12
_MOST_AFFORDABLE_SOLVES = 32
_SOLVES_ASKED_FOR = 48  # by train.model
_SLOWEST_DEFAULT_SOLVE = 60  # seconds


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
    """Tell whether the plates are too deep or too dense for the thick model alone."""
    is_beyond_thick = any(each.relief_is_deep or ringing(each.plate) > 1 for each in geometry.by_line)
    return _has_plates(design) and design.check.thick and is_beyond_thick


def solves_in_training(design: Design, geometry: Geometry) -> int:
    """Return how many solves the training of a filled design makes."""
    return design.task.solves_made(int(design.train.solves), geometry) * rounds_of_solves(design)


def most_solves(design: Design, geometry: Geometry, wanted: int | str) -> int:
    """Return how many solves a value of `check.maxwell` may come to."""
    return design.task.solves_made(MOST_SOLVES if wanted is True else int(wanted), geometry)


def solves_as_text(wanted: int | str | None) -> str:
    """Return a value of `check.maxwell` in a form that can be compared. To Python, `true` would equal 1."""
    return str(wanted or False)


def require_solvable(design: Design, geometry: Geometry, solves: int, key: str) -> None:
    """Raise KeyProblem for `key` unless the design has plates, and so many solves of them end within days."""
    if not _has_plates(design):
        raise KeyProblem(key, "Maxwell's equations are solved for trained plates, and this design has none")
    _require_same_light(geometry, solves, key)
    require_time(geometry, solves, key)


def obstacle_to_solves(geometry: Geometry) -> str | None:
    """Say why no few solves can stand for this design's light, or return None if they can."""
    if geometry.has_varying_elements:
        return "a solve holds for one diffuser, and this design draws them anew"
    if not geometry.light.is_coherent:
        return "a few solves cannot stand for light that is not coherent"
    if geometry.primaries:
        return "there are no solves for colour pictures, unless you remove input.colour"
    return None


def _require_same_light(geometry: Geometry, solves: int, key: str) -> None:
    obstacle = obstacle_to_solves(geometry)
    if solves and obstacle:
        raise KeyProblem(key, f"{obstacle}; use the thick model")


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
    made = design.task.solves_made(count, geometry) * rounds_of_solves(design)
    key = "train.model" if is_asked_for else "train.solves"
    _require_same_light(geometry, made, key)
    require_time(geometry, made, key)
    return count


def _in_check(design: Design, geometry: Geometry) -> int:
    wanted = design.check.maxwell
    if wanted == "auto":
        is_asked_for = design.train.model == FULL_MODEL and _has_plates(design)
        wanted = is_asked_for or _default_solves(design, geometry)
    if not wanted or (wanted is not True and not (_has_plates(design) and design.check.thick)):
        return False
    require_solvable(design, geometry, most_solves(design, geometry, wanted), "check.maxwell")
    if not design.check.thick:
        raise KeyProblem("check.maxwell", "its solves correct the thick model; set it to false, or check.thick to true")
    return wanted


def _default_solves(design: Design, geometry: Geometry) -> int:
    """Return how many solves "auto" stands for. There are none for a short trial, or if they would be slow."""
    is_trial = design.train.steps < _FEWEST_DEFAULT_SOLVES * _STEPS_PER_SOLVE
    if is_trial or not needs_solves(design, geometry) or Cost.of(geometry).seconds > _SLOWEST_DEFAULT_SOLVE:
        return 0
    if obstacle_to_solves(geometry):
        return 0
    return design.task.solves_for(min(design.train.steps // _STEPS_PER_SOLVE, _MOST_AFFORDABLE_SOLVES), geometry)


def _has_plates(design: Design) -> bool:
    return design.hardware.has_relief and design.task.has_yield
