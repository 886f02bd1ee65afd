"""`d2fab retrain`: keep the plates that are made, and train the others to make up for them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from d2fab.compiler.commands.new_build import Request, finish, new_build
from d2fab.compiler.commands.reopening import OTHER_TARGET
from d2fab.compiler.data import data_of
from d2fab.compiler.keeping.settings import Carried, carry_settings
from d2fab.compiler.plan import Plan
from d2fab.compiler.scans import Scans
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import Stored, read_build
from d2fab.design.file import design_error
from d2fab.design.kinds import quick_model
from d2fab.design.machine import CPU, Machine
from d2fab.errors import InputError
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks


def retrain(
    source: Path,
    folder: Path,
    scans: Scans,
    overrides: Mapping[str, object],
    progress: Progress,
    machine: Machine = CPU,
    ranks: Ranks = ALONE,
    forget_settings: bool = False,
) -> None:
    """Make a new build in `folder` from the one in `source` and the `scans` of some of its plates."""
    stored = read_build(source, overrides, retraining=True)
    stages_class = stages_for(stored.plan.design)
    if not stages_class.trains_layers:
        read_build(source, overrides)  # nothing is trained again, so the keys of [train] must stay
    known = what_carries_over(stored, folder)
    measured, scanned = scans.read(stored, progress)
    kept = {**stored.kept, **measured}
    if not measured:
        raise InputError(
            "retraining needs the plates that are made already, or a calibrated bench; "
            "give each plate as --measured PLATE=FILE, or give --bench"
        )
    if stages_class.trains_layers and len(kept) == len(stored.levels):
        raise InputError("--measured: with every plate kept, none is left to retrain; leave out those to make again")
    by_number = {each.plate: each for each in (*stored.report.kept, *scanned)}
    known = known.updated(Report(kept=tuple(by_number[number] for number in sorted(by_number))))

    plan, carried = plan_to_retrain(stored, folder, overrides, progress, forget_settings)
    with new_build(Request(plan.on(machine), carried, folder, progress, ranks), known, kept) as compilation:
        stages = stages_class(compilation)
        finish(stages, stages.retrain(stored), stored.levels)


def what_carries_over(stored: Stored, folder: Path) -> Report:
    """Return what the report of a retraining into `folder` takes from the first build, or refuse that build."""
    _require_retrainable(stored, folder)
    if not stages_for(stored.plan.design).trains_layers:
        return Report(kept=stored.report.kept)
    designed = stored.report.designed or stored.report.judged_scores()
    if quick_model(stored.plan.design.train.model) not in designed:
        problem = "the first build has no thick figures to compare with; `d2fab check` it with --set check.thick=true"
        raise design_error(stored.plan.source, [("train.model", problem)])
    return Report(kept=stored.report.kept, designed=designed)


def plan_to_retrain(
    stored: Stored, folder: Path, overrides: Mapping[str, object], progress: Progress, forget_settings: bool
) -> tuple[Plan, Carried]:
    """Return the plan of the new build in `folder`, and what becomes of any settings that are stored there."""

    def planner(settings: Mapping[str, object]) -> Plan:
        return read_build(stored.folder, settings, retraining=True).plan

    plan, carried = carry_settings(folder, stored.plan.source, overrides, planner, forget_settings)
    plan.check_inputs()
    data_of(replace(stored, plan=plan))  # it refuses other data than the first build's
    if stored.report.custom_loss:
        progress.warn(
            f"{stored.folder} was trained with your own loss, but the retraining uses the task's built-in one"
        )
    return plan, carried


def _require_retrainable(stored: Stored, folder: Path) -> None:
    if folder.resolve() == stored.folder.resolve():
        raise InputError(
            f"--out {folder}: this would replace the build that the plates were made from; give a new folder"
        )
    if not stored.simulated:
        score = stored.plan.design.task.score.name
        raise InputError(
            f"{stored.folder} holds imported layers whose {score} is not known yet; run `d2fab check` first"
        )
    if stored.plan.target_changed():
        key = stored.plan.design.task.data_key
        problem = f"{OTHER_TARGET}; restore it, or run `d2fab build` for the new {key.rpartition('.')[2]}"
        raise design_error(stored.plan.source, [(key, problem)])
