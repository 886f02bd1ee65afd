"""The last step of every command: judge the figures, write the report, and make the staged files the build."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict

from d2fab.compiler.compilation import Compilation
from d2fab.compiler.folder import is_export
from d2fab.compiler.keeping.data import shared_copies
from d2fab.compiler.keeping.plates import set_plates_aside, set_scans_aside
from d2fab.compiler.manifest import describe
from d2fab.compiler.stored import BENCH, COMPARED, DESIGN, LIGHT, MEASURED, NETWORK, PAGE, REPORT, Plates, read_arrays
from d2fab.design.file import design_text
from d2fab.design.plate import Levels
from d2fab.fab.exports import chosen_formats, violations
from d2fab.report.model import BrokenRule, Report

_MOST_NAMES_SHOWN = 9


def publish(compilation: Compilation, levels: Levels, measured: Plates, unchanged: Mapping[str, str]) -> None:
    """Replace the folder's build by the staged one.

    Args:
        compilation: Its stages are done.
        levels: Those of the build, [layer, row, col].
        measured: The plates that the last check was given scans of.
        unchanged: The files of the earlier build that stay, with their SHA-256.
    """
    plan = compilation.plan
    space = compilation.space
    altered = space.altered(dict(unchanged))
    report = _concluded(compilation, levels, altered)
    files = {DESIGN, REPORT, PAGE, *unchanged, *space.staged_names()}
    texts = {
        DESIGN: design_text(plan.design),
        REPORT: json.dumps(report.to_json(plan.design.task.score), indent=2, allow_nan=False) + "\n",
        PAGE: _page(compilation, report, levels, measured, files, altered),
    }
    for name, text in texts.items():
        (space.staged / name).write_text(text, encoding="utf-8", newline="\n")

    _set_users_work_aside(compilation, replaces_plates=NETWORK not in unchanged, keeps_scans=MEASURED in files)
    retiring = space.retiring(unchanged)
    if retiring:
        shown = ", ".join(retiring[:_MOST_NAMES_SHOWN])
        more = " ..." if len(retiring) > _MOST_NAMES_SHOWN else ""
        compilation.progress.note(f"Removing what this design no longer has: {shown}{more}")
    origins = compilation.carried.origins(plan.design)
    manifest = describe(plan, report.sampling, origins, shared_copies(space.folder, plan))
    space.publish(manifest, dict(unchanged))


def _concluded(compilation: Compilation, levels: Levels, altered: Collection[str]) -> Report:
    """Return the report with its warnings, its broken rules and its verdict."""
    from d2fab.report.presenters import presenter_for

    design = compilation.plan.design
    geometry = compilation.plan.geometry
    report = compilation.report
    broken = violations(design, geometry, levels)
    warnings = [*compilation.plan.advice, *compilation.warnings]
    chosen = [each.name for each in chosen_formats(design, geometry)]
    warnings += [str(rule) for rule in broken if not rule.binding and rule.format in chosen]
    warnings += report.data_warnings
    for exported in report.exports.values():
        warnings += exported.facts.get("warnings", [])
    rules = tuple(BrokenRule(**asdict(rule)) for rule in broken)
    seconds = compilation.stopwatch.seconds
    report = report.updated(
        Report(name=design.name, warnings=tuple(dict.fromkeys(warnings)), rules=rules, seconds=seconds)
    )
    altered_exports = [name for name in altered if is_export(name)]
    return report.updated(presenter_for(design, geometry).judge(report, altered_exports))


def _page(
    compilation: Compilation,
    report: Report,
    levels: Levels,
    measured: Plates,
    files: set[str],
    altered: Collection[str],
) -> str:
    from d2fab.report.page import render_page

    plan = compilation.plan
    light, compared = (
        read_arrays(compilation.folder_with(name) / name) if name in files and name not in altered else {}
        for name in (LIGHT, COMPARED)
    )
    scanned = {**compilation.kept, **measured}
    classes = plan.data.classes
    return render_page(
        plan.design, plan.geometry, classes, levels, report, plan.sizes(), light, scanned, files, compared
    )


def _set_users_work_aside(compilation: Compilation, replaces_plates: bool, keeps_scans: bool) -> None:
    """Copy whatever of the user's work the staged files are about to replace."""
    space = compilation.space
    warn = compilation.progress.warn
    for copy in space.set_edits_aside():
        warn(f"a file of the build had been changed, and is kept as {copy}")
    if compilation.carried.losses and (space.folder / DESIGN).is_file():
        warn(f"the earlier settings are kept in {space.set_aside(DESIGN)}")
    if replaces_plates:
        if earlier := set_plates_aside(space):
            is_calibrated = (earlier / BENCH).exists()
            reason = (
                "the new build has no calibration" if is_calibrated else "no design may give the earlier plates again"
            )
            warn(f"{reason}, so {'the earlier' if is_calibrated else 'their'} build is kept as {earlier}")
    elif not keeps_scans and (earlier := set_scans_aside(space)):
        warn(f"this check has no scans, so the build with the measured plates is kept as {earlier}")
