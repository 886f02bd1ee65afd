"""Renewing a finished build of trained layers: which of its stages `export` and `check` must run again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from d2fab.bench.files import FOLDER as BENCH_FOLDER
from d2fab.bench.files import SHEET, bench_files
from d2fab.compiler.freshness import evaluation_changes, model_changes, tolerance_changes
from d2fab.compiler.stored import ADAPTED, DESIGN, MAXWELL, MEASURED, Plates, Stored
from d2fab.design.file import design_error
from d2fab.errors import InputError
from d2fab.report.model import ScannedPlate

if TYPE_CHECKING:
    from d2fab.compiler.stages.layers import LayerStages

SOLVED = ("solves_asked_for", "maxwell")  # the parts of the report that solves give


def needs_files(stored: Stored) -> bool:
    """Tell whether a check must simulate the formats' own figures from the files that the build has."""
    if stored.plan.design.hardware.judged_formats or not stored.simulated:
        return True
    return bool(model_changes(stored.report, stored.plan.design))


class Renewal:
    """One command's `stages`, at work on the finished build `stored`. Each method returns the files that end."""

    def __init__(self, stages: LayerStages, stored: Stored) -> None:
        self._stages = stages
        self._stored = stored
        self._compilation = stages.compilation
        self._design = stages.compilation.plan.design

    def export(self, formats: Sequence[str]) -> list[str]:
        """Write these formats, and renew whichever of the evaluation and the tolerance are then out of date."""
        stages = self._stages
        stored = self._stored
        compilation = self._compilation
        measured = stored.measured()
        if edited := model_changes(stored.report, self._design):
            problems = [(key, "has been edited; run `d2fab check` first") for key in edited]
            raise design_error(compilation.plan.source, problems)
        added = set(formats).difference(stored.report.exports)
        if added.intersection(stages.formats_to_adapt()) and ADAPTED not in stored.manifest.files:
            compilation.space.claim([ADAPTED])
            stages.adapt(stored.levels)
        for name in formats:
            compilation.add(stages.export(stored.levels, name))
        if not stored.simulated:
            return []
        renewed = self._evaluate_if_outdated()
        has_other_errors = bool(tolerance_changes(stored.report, self._design))
        if has_other_errors and not renewed:
            note = f"[process] or [check] was edited in {DESIGN}, so the tolerance is simulated again"
            compilation.progress.note(note)
        if renewed or has_other_errors:
            compilation.add(stages.simulate_errors(stored.levels, measured))
        if renewed or stored.report.expected:
            renewed += self._expect_if_outdated(bool(renewed))
        return renewed

    def check(self, measured: Plates, scans: Sequence[ScannedPlate]) -> list[str]:
        """Renew whatever is out of date, and then the tolerance, with any `measured` plates as they are."""
        stages = self._stages
        levels = self._stored.levels
        compilation = self._compilation
        if needs_files(self._stored):
            compilation.add(stages.simulate_files(levels))
        renewed = self._evaluate_if_outdated()
        renewed += self._expect_if_outdated(bool(renewed))
        if measured:
            compilation.space.claim([MEASURED])
            compilation.add(stages.predict_measured(levels, measured, scans))
        compilation.add(stages.simulate_errors(levels, measured))
        return renewed

    def _evaluate_if_outdated(self) -> list[str]:
        stored = self._stored
        compilation = self._compilation
        lacks_solves = stored.report.maxwell and not stored.is_intact(MAXWELL)
        if not (lacks_solves or evaluation_changes(stored.report, compilation.plan, compilation.report)):
            return []
        compilation.space.claim(self._stages.own_files)
        for part in SOLVED:
            compilation.discard(part)
        compilation.add(self._stages.evaluate(stored.levels))
        return list(self._stages.own_files)

    def _expect_if_outdated(self, was_evaluated: bool) -> list[str]:
        """Write the folder bench/ again if it needs that."""
        stored = self._stored
        compilation = self._compilation
        earlier = [name for name in stored.manifest.files if name.startswith(f"{BENCH_FOLDER}/")]
        wanted = bench_files(self._design, compilation.plan.geometry)
        expected = stored.report.expected
        is_whole = set(earlier) == set(wanted) and all((stored.folder / name).is_file() for name in earlier)
        if is_whole and not was_evaluated and expected and expected.inputs == self._stages.inputs_of_expectation():
            return []
        compilation.discard("expected")
        if wanted:
            compilation.space.claim(wanted)
            try:
                compilation.add(self._stages.expect(stored.levels))
            except InputError as error:  # the files for the workshop must not wait for the data set
                compilation.progress.warn(
                    f"{BENCH_FOLDER}/ is removed as out of date; `d2fab check` writes it again: {error}"
                )
        if SHEET in earlier and (stored.folder / SHEET).is_file() and not stored.is_intact(SHEET):
            (compilation.space.staged / SHEET).unlink(missing_ok=True)  # the user has filled it in
            earlier.remove(SHEET)
        return earlier
