"""What the commands that put new layers into a folder share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from d2fab.bench.files import bench_files
from d2fab.compiler.compilation import Compilation
from d2fab.compiler.folder import workspace
from d2fab.compiler.keeping.data import remove_unused_copies, with_own_copy
from d2fab.compiler.keeping.plates import require_replaceable
from d2fab.compiler.keeping.settings import Carried
from d2fab.compiler.plan import Plan
from d2fab.compiler.publishing import publish
from d2fab.compiler.stages import Stages, stages_for
from d2fab.compiler.stored import DESIGN, KEPT, NETWORK, PAGE, REPORT, Plates
from d2fab.design.disk import disk_bytes
from d2fab.design.plate import Levels
from d2fab.fab.exports import file_purposes
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks


@dataclass(frozen=True)
class Request:
    """A design to build into a folder. `plan` and `carried` come together from `carry_settings`."""

    plan: Plan
    carried: Carried
    folder: Path
    progress: Progress
    ranks: Ranks = ALONE


@contextmanager
def new_build(request: Request, report: Report, kept: Plates | None = None) -> Iterator[Compilation]:
    """Take the folder for a new build, after refusing whatever that would lose or could not finish.

    Args:
        request: What to build, and where.
        report: What is known before the first stage.
        kept: The plates that a retraining keeps.
    """
    plan = request.plan
    files = [DESIGN, NETWORK, REPORT, PAGE, *stages_for(plan.design).own_files]
    files += file_purposes(plan.design, plan.geometry) | bench_files(plan.design, plan.geometry)
    with workspace(request.folder) as space:
        if kept:  # a retraining copies the plates that it replaces
            files.append(KEPT)
        else:
            are_own = bool(report.imported or report.custom_loss or report.trained_for)
            require_replaceable(request.folder, by_own_layers=are_own)
        space.claim(files, renew_forms=True)
        space.require_room(disk_bytes(plan.design, plan.geometry))
        request.carried.say(request.progress)
        plan = with_own_copy(plan, request.folder)
        yield Compilation(plan, space, request.progress, report, request.carried, kept or {}, request.ranks)
        removed = remove_unused_copies(request.folder)
        if removed:
            request.progress.note(f"Removing the copies of data that this build no longer uses: {', '.join(removed)}")


def finish(stages: Stages, levels: Levels, start: Levels | None = None) -> None:
    """Run the stages after training, publish the build, and forget the checkpoint of the run from `start`."""
    stages.finish(levels)
    publish(stages.compilation, levels, measured={}, unchanged={})
    stages.compilation.space.forget_progress(stages.checkpoint(start))
