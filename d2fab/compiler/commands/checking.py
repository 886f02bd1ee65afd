"""`d2fab check`: simulate the process errors again, or the plates as they were measured."""

from collections.abc import Mapping
from pathlib import Path

from d2fab.compiler.commands.reopening import (
    claim_formats,
    files_but,
    reopened,
    require_own_keys,
    target_warnings,
)
from d2fab.compiler.compilation import Compilation
from d2fab.compiler.folder import Workspace, is_export
from d2fab.compiler.freshness import calibration_changes, format_changes
from d2fab.compiler.keeping.settings import store_settings
from d2fab.compiler.publishing import publish
from d2fab.compiler.scans import Scans
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stages.renewal import needs_files
from d2fab.compiler.stored import MEASURED, Stored, read_build
from d2fab.design.file import design_error
from d2fab.design.machine import CPU, Machine
from d2fab.errors import InputError
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks


def check(
    folder: Path,
    overrides: Mapping[str, object],
    progress: Progress,
    scans: Scans | None = None,
    machine: Machine = CPU,
    ranks: Ranks = ALONE,
) -> None:
    """Renew a build's tolerance, and any other figure that is out of date. Earlier `scans` no longer count."""
    with reopened(folder) as space:
        stored = read_build(folder, overrides)
        require_own_keys(stored.plan, overrides, "check")
        _require_formats_up_to_date(stored)
        if needs_files(stored):
            _require_files_as_written(stored, space)
        measured, scanned = (scans or Scans()).read(stored, progress)

        compilation = Compilation.reopening(stored, space, progress, store_settings(folder, overrides), machine, ranks)
        compilation.discard("measured")
        compilation.warnings += target_warnings(stored)
        stages = stages_for(stored.plan.design)(compilation)
        for name in _renamed_formats(stored):
            claim_formats(stored.plan, space, [name])
            exported, _ = stages.write_format(stages.levels_for(name, stored.levels), name)
            compilation.add(Report(exports={name: exported}))
        renewed = stages.check_again(stored, measured, scanned)
        compilation.add(stages.record_data())
        publish(compilation, stored.levels, measured, files_but(stored, [MEASURED, *renewed]))


def process_from_coupon(folder: Path, sheet: Path) -> dict[str, object]:
    """Return the overrides for `check` that a filled-in sheet of the build's coupon gives."""
    from d2fab.metrology.coupon import process_from_sheet

    plan = read_build(folder).plan
    solids = plan.design.export.stl
    if solids is None or not solids.coupon:
        raise InputError(f"--coupon: {folder} has none; write one with `d2fab export --set export.stl.coupon=true`")
    return {f"process.{key}": value for key, value in process_from_sheet(sheet, plan.design, plan.geometry).items()}


def _require_formats_up_to_date(stored: Stored) -> None:
    plan = stored.plan
    formats = plan.design.export.formats()
    tables = [f"export.{name}" for name in formats if f"export.{name}" in format_changes(stored.report, plan, name)]
    if tables:
        problem = "has not been written with these settings; run `d2fab export` first"
        raise design_error(plan.source, [(key, problem) for key in tables])
    # Files that are judged as they are can be simulated under the calibration as it is now.
    others = [name for name in formats if name not in plan.design.hardware.judged_formats]
    keys = calibration_changes(stored.report, plan, others)
    if keys:
        problem = "the file has changed since this format was written; run `d2fab export` first"
        raise design_error(plan.source, [(key, problem) for key in keys])


def _renamed_formats(stored: Stored) -> list[str]:
    formats = stored.plan.design.export.formats()
    return [name for name in formats if "name" in format_changes(stored.report, stored.plan, name)]


def _require_files_as_written(stored: Stored, space: Workspace) -> None:
    exported = {name: digest for name, digest in stored.manifest.files.items() if is_export(name)}
    altered = space.altered(exported)
    if altered:
        raise InputError(f"{stored.folder / altered[0]} is missing or has changed; run `d2fab export` first")
    stored.plan.check_inputs()
