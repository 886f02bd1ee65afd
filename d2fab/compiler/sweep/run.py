"""`d2fab sweep`: a family of builds in one folder, and their comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from d2fab.compiler import commands
from d2fab.compiler.commands.new_build import Request
from d2fab.compiler.folder import sha256
from d2fab.compiler.freshness import calibration_changes, changed_keys, training_inputs
from d2fab.compiler.keeping.plates import require_replaceable
from d2fab.compiler.keeping.settings import carry_settings
from d2fab.compiler.manifest import MANIFEST
from d2fab.compiler.plan import Plan, make_plan
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import DESIGN, Stored, read_build
from d2fab.compiler.sweep.family import Member, folder_name, plan_family
from d2fab.compiler.sweep.ledger import Ledger, Point, open_ledger
from d2fab.design.file import design_text
from d2fab.design.machine import Machine
from d2fab.design.schema import Design, Robustness
from d2fab.errors import InputError
from d2fab.report.comparison import CURVES, Entry
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import Ranks

# The ranges of the published study. The shift is a share of the object's size.
_WIDEST_SHIFT = 0.64
_WIDEST_SCALE = 0.8
_WIDEST_ROTATION = math.radians(60)
_POINTS = {"shift": 17, "scale": 9, "rotation": 13}
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Sweep:
    """The options of `d2fab sweep`.

    Attributes:
        designs: Design files, or folders of them.
        vary: Each varied key as KEY=V1,V2.
        overrides: Dotted keys for all members.
        points: On each curve of accuracy against a transformation. 0 leaves the curves out.
        own_curves: Whether a design with a [robustness] is tested only against what that names.
    """

    designs: Sequence[Path]
    vary: Sequence[str]
    overrides: Mapping[str, object]
    out: Path | None = None
    points: int | None = None
    own_curves: bool = False
    forget_settings: bool = False


def run_sweep(sweep: Sweep, machine: Machine, progress: Progress, ranks: Ranks) -> tuple[Path, list[Entry]]:
    """Build whichever members are not built yet, and compare all. Return the sweep's folder and its rows."""
    if sweep.points not in (None, 0, *range(2, _MOST_POINTS + 1)):
        raise InputError(f"--points {sweep.points}: give 2 to {_MOST_POINTS}, or 0 for no curves")
    members = plan_family(sweep.designs, sweep.vary, sweep.overrides)
    for member in members:
        member.plan.on(machine)  # a budget that is too small for any is refused now
    first = sweep.designs[0]
    name = first.resolve().name if first.is_dir() else members[0].plan.design.name
    folder = sweep.out or Path("exports", f"{folder_name(name)}_sweep")
    with open_ledger(folder) as ledger:
        for member in members:
            _require_usable(folder / member.folder)
        builds: list[Stored] = []
        for number, member in enumerate(members, start=1):
            progress.note(f"[{number}/{len(members)}] {member.label}")
            place = folder / member.folder
            planner = partial(make_plan, member.plan.source)
            plan, carried = carry_settings(place, member.plan.source, member.overrides, planner, sweep.forget_settings)
            request = Request(plan.on(machine), carried, place, progress, ranks)
            was_asked_for = ledger.asked_for(member.folder, member.plan.design) and not sweep.forget_settings
            builds.append(_member_build(member, request, was_asked_for, builds))
            ledger.note_build(member.folder, member.plan.design)
        entries = _entries(sweep, members, builds, ledger, machine, progress)
        ledger.write_comparison(entries)
    return folder, entries


def _require_usable(folder: Path) -> None:
    """Refuse a member's folder that cannot be built into, before any other member trains."""
    require_replaceable(folder)
    if (folder / DESIGN).exists() and not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder / MANIFEST} is missing, so the files there cannot be told from yours; "
            "restore it, or move that folder away and run the sweep again"
        )


def _member_build(member: Member, request: Request, was_asked_for: bool, others: Sequence[Stored]) -> Stored:
    """Return the build in the member's folder if it can stand, or else a new one, with `others`' levels if they fit."""
    progress = request.progress
    earlier = _earlier_build(request.folder)
    if earlier and _is_up_to_date(earlier, member.plan, request.plan.design, was_asked_for):
        progress.note("Skipped: it is built already")
        if keys := _stored_keys(earlier):
            progress.note(f"It keeps the settings that are stored in it: {', '.join(keys)}")
        return earlier
    digests = request.plan.fingerprints(request.plan.load_data())
    for other in [earlier, *others]:
        if other and _trained_alike(other, request.plan, digests):
            progress.note(f"Taking the levels of {other.folder.name}, which was trained alike")
            return commands.build_on(request, other)
    return commands.build(request)


def _earlier_build(folder: Path) -> Stored | None:
    try:
        stored = read_build(folder)
    except InputError:
        return None
    return stored if stored.report.training and not (stored.kept or stored.report.trained_for) else None


def _stored_keys(stored: Stored) -> tuple[str, ...]:
    return stored.manifest.settings.stored if stored.manifest.settings else ()


def _is_up_to_date(earlier: Stored, plain: Plan, with_stored: Design, was_asked_for: bool) -> bool:
    """Tell whether a member's build can stand.

    Args:
        earlier: The build in its folder.
        plain: The member as the sweep gives it.
        with_stored: Its design with the settings that are stored in the folder.
        was_asked_for: Whether the last sweep wanted the same plain design there.
    """
    design = earlier.plan.design
    was_added_to = was_asked_for and training_inputs(earlier.plan) == training_inputs(plain)
    if not was_added_to and design_text(design) != design_text(with_stored):
        return False
    # The data must be the same wherever it lies, but a stored calibration file takes the place of the design's.
    replaced = set(_stored_keys(earlier)) - {plain.data_key}
    digests = {key: digest for key, digest in plain.fingerprints(plain.load_data()).items() if key not in replaced}
    recalibrated = calibration_changes(earlier.report, earlier.plan, design.export.formats())
    if recalibrated or changed_keys(digests, earlier.report.inputs or {}):
        return False
    paths = {earlier.folder / name: digest for name, digest in earlier.manifest.files.items()}
    return all(path.is_file() and sha256(path) == digest for path, digest in paths.items())


def _trained_alike(other: Stored, plan: Plan, digests: Mapping[str, str]) -> bool:
    """Tell whether training this plan would give the `other` build's levels."""
    design = plan.design
    its_design = other.plan.design
    its_digests = other.report.inputs or {}
    if not stages_for(design).can_adopt or design.hardware.name != its_design.hardware.name:
        return False
    # Layers are trained for whatever the files that judge them add to their phase.
    if plan.design.hardware.judged_formats and (design.export != its_design.export or digests != its_digests):
        return False
    same_data = digests[plan.data_key] == its_digests.get(plan.data_key)
    return same_data and training_inputs(plan) == training_inputs(other.plan)


def _entries(
    sweep: Sweep,
    members: Sequence[Member],
    builds: Sequence[Stored],
    ledger: Ledger,
    machine: Machine,
    progress: Progress,
) -> list[Entry]:
    designs = [stored.plan.design for stored in builds]
    entries = []
    for member, stored in zip(members, builds, strict=True):
        design = stored.plan.design
        accuracies = ledger.accuracies(stored, _points(design, designs, sweep), machine, progress)
        entries.append(Entry(member.label, member.folder, design, stored.report, accuracies))
    return entries


def _points(design: Design, family: Sequence[Design], sweep: Sweep) -> list[Point]:
    """List where a member's curves are measured: out to the published study's ranges, or to the family's widest."""
    if not stages_for(design).has_robustness:
        return []
    widest = {"shift": _WIDEST_SHIFT * design.input.size, "scale": _WIDEST_SCALE, "rotation": _WIDEST_ROTATION}
    only_its_own = sweep.own_curves and design.robustness != Robustness()
    points = []
    for curve, (key, _) in CURVES.items():
        if only_its_own and not getattr(design.robustness, key):
            continue
        last = max(widest[key], *(getattr(each.robustness, key) for each in family))
        sizes = np.linspace(0, last, _POINTS[key] if sweep.points is None else sweep.points)
        points += [(curve, size) for size in sizes.tolist()]
    return points
