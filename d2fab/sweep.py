"""`d2fab sweep`: a family of builds in one folder, and their comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from d2fab import pipeline
from d2fab.design.file import design_text, trained_keys
from d2fab.design.machine import Machine
from d2fab.design.schema import Design, Robustness
from d2fab.errors import InputError
from d2fab.family import plan_family
from d2fab.folder import sha256
from d2fab.ledger import Point, open_ledger
from d2fab.plan import Plan
from d2fab.progress import Progress
from d2fab.ranks import Ranks
from d2fab.report.comparison import CURVES, Entry
from d2fab.stored import DESIGN, Stored, read_build

_WIDEST_SHIFT = 0.64  # of the object's size
_WIDEST_SCALE, _WIDEST_ROTATION = 0.8, math.radians(60)
_POINTS = {"shift": 17, "scale": 9, "rotation": 13}
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Request:
    designs: Sequence[Path]
    vary: Sequence[str]
    overrides: Mapping[str, object]
    out: Path | None = None
    points: int | None = None
    own_curves: bool = False


def run_sweep(request: Request, machine: Machine, progress: Progress, ranks: Ranks) -> tuple[Path, list[Entry]]:
    if request.points is not None and request.points != 0 and not 2 <= request.points <= _MOST_POINTS:
        raise InputError(f"--points {request.points}: give 2 to {_MOST_POINTS}, or 0 for no curves")
    members = plan_family(request.designs, request.vary, request.overrides)
    for member in members:
        member.plan.on(machine)  # a budget that is too small for any is refused now
    first = request.designs[0]
    name = first.resolve().name if first.is_dir() else members[0].plan.design.name
    folder = request.out or Path("exports", f"{name}_sweep")
    with open_ledger(folder) as ledger:
        builds: list[Stored] = []
        for number, member in enumerate(members, start=1):
            progress.note(f"[{number}/{len(members)}] {member.label}")
            plan, asked = member.plan.on(machine), ledger.asked_for(member.folder, member.plan.design)
            builds.append(_built(plan, folder / member.folder, asked, builds, progress, ranks))
            ledger.note_build(member.folder, plan.design)
        entries = []
        for member, stored in zip(members, builds, strict=True):
            points = _points(stored.plan.design, [each.plan.design for each in builds], request)
            accuracies = ledger.accuracies(stored, points, machine, progress)
            entries.append(Entry(member.label, member.folder, stored.plan.design, stored.report, accuracies))
        ledger.write_comparison(entries)
    return folder, entries


def _built(plan: Plan, folder: Path, asked: bool, siblings: list[Stored], progress: Progress, ranks: Ranks) -> Stored:
    """`asked` says that the last sweep wanted this same design there."""
    earlier, inputs = _earlier_build(folder), plan.fingerprints(None if plan.design.target else plan.load_dataset())
    if earlier and earlier.report.get("inputs") == inputs and _is_intact(earlier):
        added_to = asked and trained_keys(earlier.plan.design) == trained_keys(plan.design)
        if added_to or design_text(earlier.plan.design) == design_text(plan.design):
            progress.note("Skipped: it is built already")
            return earlier
    for other in [*filter(None, [earlier]), *siblings]:
        if _trained_alike(other, plan.design, inputs):
            progress.note(f"Taking the levels of {other.folder.name}, which was trained alike")
            pipeline.build_on(plan, other, folder, progress, ranks)
            return read_build(folder)
    return pipeline.build(plan, folder, progress, ranks)


def _earlier_build(folder: Path) -> Stored | None:
    try:
        stored = read_build(folder)
    except InputError:
        return None
    return stored if "training" in stored.report and not stored.kept else None


def _is_intact(stored: Stored) -> bool:
    paths = {
        stored.folder / name: digest for name, digest in stored.manifest.files.items() if "/" in name or name == DESIGN
    }
    return all(path.is_file() and sha256(path) == digest for path, digest in paths.items())


def _trained_alike(stored: Stored, design: Design, inputs: Mapping[str, str]) -> bool:
    """A device's layers are trained for what its frames add to them."""
    other, its_inputs = stored.plan.design, stored.report.get("inputs", {})
    if design.unitary or (design.device and (design.export, inputs) != (other.export, its_inputs)):
        return False
    same_data = all(inputs.get(key) == its_inputs.get(key) for key in ("input.dataset", "target.matrix"))
    return same_data and design.on_modulators == other.on_modulators and trained_keys(design) == trained_keys(other)


def _points(design: Design, family: list[Design], request: Request) -> list[Point]:
    """Out to the published study's ranges, or to the family's widest."""
    if design.unitary or design.target:
        return []
    widest = {"shift": _WIDEST_SHIFT * design.input.size, "scale": _WIDEST_SCALE, "rotation": _WIDEST_ROTATION}
    points = []
    for curve, (key, _) in CURVES.items():
        if request.own_curves and not getattr(design.robustness, key) and design.robustness != Robustness():
            continue
        last = max(widest[key], *(getattr(each.robustness, key) for each in family))
        sizes = np.linspace(0, last, _POINTS[key] if request.points is None else request.points)
        points += [(curve, size) for size in sizes.tolist()]
    return points
