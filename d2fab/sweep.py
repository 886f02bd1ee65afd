"""`d2fab sweep`: a family of builds in one folder, and their comparison."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from d2fab import pipeline
from d2fab.design.file import design_text, trained_keys
from d2fab.design.machine import Machine
from d2fab.design.schema import Design, Robustness
from d2fab.errors import InputError
from d2fab.family import Member, plan_family
from d2fab.folder import sha256
from d2fab.manifest import MANIFEST
from d2fab.progress import Progress
from d2fab.ranks import Ranks
from d2fab.report.comparison import CURVES, FILES, Entry, write_comparison
from d2fab.simulator import part_of
from d2fab.stored import DESIGN, NETWORK, Stored, read_build

LEDGER = "sweep.json"

_WIDEST_SHIFT = 0.64  # of the object's size
_WIDEST_SCALE, _WIDEST_ROTATION = 0.8, math.radians(60)
_POINTS = {"shift": 17, "scale": 9, "rotation": 13}
_MOST_POINTS = 1000

Point = tuple[str, float]  # a curve's name, and a half-width in metres, as a fraction or in radians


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
            builds.append(_built(member, folder / member.folder, builds, machine, progress, ranks))
        entries = []
        for member, stored in zip(members, builds, strict=True):
            points = _points(stored.plan.design, [each.plan.design for each in builds], request)
            accuracies = ledger.accuracies(stored, points, machine, progress)
            entries.append(Entry(member.label, member.folder, stored.plan.design, stored.report, accuracies))
        write_comparison(folder, entries)
    return folder, entries


def _built(
    member: Member, folder: Path, siblings: list[Stored], machine: Machine, progress: Progress, ranks: Ranks
) -> Stored:
    plan, earlier = member.plan.on(machine), _earlier_build(folder)
    if earlier and design_text(earlier.plan.design) == design_text(plan.design) and _is_intact(earlier):
        progress.note("Skipped: it is built already")
        return earlier
    for other in [*filter(None, [earlier]), *siblings]:
        if _same_levels(other.plan.design, plan.design):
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


def _same_levels(one: Design, other: Design) -> bool:
    """A device's layers are trained for what its frames add to them."""
    alike = (one.on_modulators, one.check.thick) == (other.on_modulators, other.check.thick)
    return alike and trained_keys(one) == trained_keys(other) and (not one.device or one.export == other.export)


def _points(design: Design, family: list[Design], request: Request) -> list[Point]:
    """Out to the published study's ranges, or to the family's widest."""
    widest = {"shift": _WIDEST_SHIFT * design.input.size, "scale": _WIDEST_SCALE, "rotation": _WIDEST_ROTATION}
    points = []
    for curve, (key, _) in CURVES.items():
        if request.own_curves and not getattr(design.robustness, key) and design.robustness != Robustness():
            continue
        last = max(widest[key], *(getattr(each.robustness, key) for each in family))
        sizes = np.linspace(0, last, _POINTS[key] if request.points is None else request.points)
        points += [(curve, size) for size in sizes.tolist()]
    return points


class Ledger:
    """The accuracies measured so far, by what was trained. It also marks a folder as a sweep's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            content: dict[str, Any] = (
                json.loads(path.read_bytes()) if path.exists() else {"format": 1, "accuracies": {}}
            )
            self._known: dict[str, dict[str, float]] = {key: dict(each) for key, each in content["accuracies"].items()}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{path} is damaged or not d2fab's; move it away, or choose another --out") from None
        self._save()

    def accuracies(
        self, stored: Stored, points: Sequence[Point], machine: Machine, progress: Progress
    ) -> dict[Point, float]:
        design = stored.plan.design
        identity = json.dumps([stored.manifest.files[NETWORK], trained_keys(design), design.on_modulators])
        known = self._known.setdefault(hashlib.sha256(identity.encode()).hexdigest()[:16], {})
        keys = {(curve, size): f"{curve} {size:.9g}" if size else "none" for curve, size in points}
        if missing := {key: point for point, key in keys.items() if key not in known}:
            from d2fab.check.curves import Curves

            widest = {key: max([0.0, *(size for curve, size in points if CURVES[curve][0] == key)]) for key in _POINTS}
            part, test = part_of(stored, None, machine), stored.plan.load_dataset().test
            curves = Curves(design, part.geometry, test, part.system, Robustness().model_copy(update=widest))
            with progress.task(f"Testing {stored.folder.name}", len(missing)) as advance:
                for key, (curve, size) in missing.items():
                    transformation, sign = CURVES[curve]
                    known[key] = curves.accuracy(Robustness().model_copy(update={transformation: size}), sign)
                    self._save()
                    advance(curve)
        return {point: known[key] for point, key in keys.items()}

    def _save(self) -> None:
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps({"format": 1, "accuracies": self._known}, indent=1) + "\n", encoding="utf-8")
        partial.replace(self._path)


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    if not (folder / LEDGER).exists():
        for name in (MANIFEST, *FILES):
            if (folder / name).exists():
                raise InputError(f"{folder / name} was not written by a sweep; move it away, or choose another --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=0):
            yield Ledger(folder / LEDGER)
    except Timeout:
        raise InputError(f"{folder} is being written by another d2fab; wait for it, or choose another --out") from None
    except OSError as error:
        raise InputError(f"{folder}: {error}; mend this, or choose another --out") from None
