"""The stages of layers that are trained, and so can be simulated, measured and checked."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from d2fab.bench.files import FOLDER as BENCH_FOLDER
from d2fab.bench.files import bench_files
from d2fab.bench.records import Expected
from d2fab.compiler.adapting import adapted_formats, for_other_layers
from d2fab.compiler.folder import sha256
from d2fab.compiler.freshness import evaluation_inputs, format_inputs, tolerance_inputs
from d2fab.compiler.journal import Stage, run_stage, selecting
from d2fab.compiler.read_back import save_read_back
from d2fab.compiler.stages.base import Stages
from d2fab.compiler.stages.renewal import SOLVED, Renewal
from d2fab.compiler.stored import (
    ADAPTED,
    LIGHT,
    MAXWELL,
    MEASURED,
    NETWORK,
    READ_BACK,
    Plates,
    Stored,
    read_arrays,
    save_plates,
)
from d2fab.design.full_wave.counts import solves_as_text
from d2fab.design.kinds import FULL_MODEL, PLATE_MODELS
from d2fab.design.plate import Levels
from d2fab.fab.exports import format_named
from d2fab.fab.format import ACCESSORY_FIGURES, Accessories, ReadBack
from d2fab.report.model import Exported, Figures, Measured, Report, ScannedPlate
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.records import ByWavelength, Solves, Tolerance

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.optics.design_system import DesignSystem
    from d2fab.tolerance.draws import Draws
    from d2fab.tolerance.modelled import ModelledStack
    from d2fab.train.loop import Trained
    from d2fab.train.objective import Objective
    from d2fab.train.own_loss import OwnLoss

_EVALUATED = (
    "test_images",
    "scores",
    "by_model",
    "by_wavelength",
    "hybrid",
    "model",
    "efficiency",
    "reflection_loss",
    "confusion",
    "sweeps",
)


class LayerStages(Stages):
    """Train, export each format, evaluate the levels, and simulate the process errors."""

    own_files = (LIGHT, READ_BACK, MAXWELL)
    command_of_table: ClassVar = {"export": "export", "frames": "export", "process": "check", "check": "check"}
    can_adopt = True
    trains_layers = True

    @abstractmethod
    def train_layers(self, start: Levels | None, loss: OwnLoss | None = None) -> Report:
        """Train with the task's own loss or with the user's, and stage the levels."""

    @abstractmethod
    def evaluate(self, levels: Levels) -> Report:
        """Score the levels without errors, and stage the light that the page shows and the headline's layers."""

    @abstractmethod
    def simulate_errors(self, levels: Levels, measured: Plates) -> Report:
        """Score stacks with the process errors. The `measured` plates exist already, and keep their heights."""

    @abstractmethod
    def settle_for_files(self, levels: Levels) -> Report:
        """Choose the sampling of a finished build's layers, which may not have been simulated yet."""

    @abstractmethod
    def _objective(self, loss: OwnLoss | None = None) -> Objective:
        """Return what training is to achieve."""

    @abstractmethod
    def _figures(self, judged: Judged) -> Figures:
        """Return the score of one stack."""

    @abstractmethod
    def _solves(self, judged: Judged) -> Solves:
        """Return the account of a stack's solves."""

    def _accessory_figures(self, accessories: Accessories, judged: Judged, name: str) -> Exported:
        """Return what the parts beside the layers, in the format `name`, do to the score."""
        return Exported()

    @abstractmethod
    def _write_expectations(self, levels: Levels) -> Mapping[str, int]:
        """Stage the `bench_files`. Return the class of each object in them that has one, by its name."""

    def finish(self, levels: Levels) -> None:
        """Export, evaluate and check, but for the stages that need not be done again."""
        compilation = self.compilation
        simulation = self._inputs_of_simulation()
        adapted = self.formats_to_adapt()
        if adapted:
            compilation.space.claim([ADAPTED])
            inputs = {**simulation, **self._inputs_of_training(levels)}
            run_stage(compilation, Stage("adapt", inputs, partial(self.adapt, levels), selecting(), (ADAPTED,)))

        for name in self._design.export.formats():
            own = {ADAPTED: sha256(self._staged / ADAPTED)} if name in adapted else {}
            stage = Stage(
                f"export {name}",
                inputs={
                    **simulation,
                    **own,
                    **format_inputs(self._plan, name),
                    "process.name": self._design.process.name,
                },
                work=partial(self.export, levels, name),
                select=partial(_part_of_format, name),
                files=tuple(format_named(name).all_files(self._design, self._geometry)),
            )
            run_stage(compilation, stage)

        inputs = {**simulation, **evaluation_inputs(self._plan, compilation.report)}
        work = partial(self.evaluate, levels)
        files = tuple(name for name in self.own_files if name != MAXWELL or self._design.check.maxwell)
        run_stage(compilation, Stage("evaluate", inputs, work, selecting(*_EVALUATED, *SOLVED), files))

        if files := tuple(bench_files(self._design, self._geometry)):
            own_inputs = {**inputs, "name": self._design.name, "expected": self.inputs_of_expectation()}
            work = partial(self.expect, levels)
            run_stage(compilation, Stage("expect", own_inputs, work, selecting("expected"), files))

        inputs = {**inputs, **tolerance_inputs(self._design)}
        work = partial(self.simulate_errors, levels, {})
        run_stage(compilation, Stage("check", inputs, work, selecting("tolerance", "signal")))

    def export(self, levels: Levels, name: str) -> Report:
        """Write one format, read it back, and score what its files make."""
        levels = self.levels_for(name, levels)
        exported, files = self.write_format(levels, name)
        if self.compilation.report.sampling is not None:  # imported layers wait for their first check
            self._read_back[name] = files
            accessories = format_named(name).accessories(self._design, self._geometry)
            if not (self._has_figures(exported, files) and exported.accessories_sha256 == accessories.digest):
                exported = self._with_figures(exported, name, files, levels)
        return Report(exports={name: exported})

    def levels_for(self, name: str, levels: Levels) -> Levels:
        """Return the levels that a format is written from: the build's own, or else the copy that was adapted to it."""
        stored = self.compilation.stored
        if format_named(name).has_relief == self._trained_for_plates:
            return levels
        if (self._staged / ADAPTED).exists():
            return read_arrays(self._staged / ADAPTED)["levels"]
        if stored and ADAPTED in stored.manifest.files:
            return stored.arrays(ADAPTED)["levels"]
        return levels

    def export_again(self, stored: Stored, formats: Sequence[str]) -> list[str]:
        """Write these formats, and renew whichever figures are then out of date."""
        return Renewal(self, stored).export(formats)

    def check_again(self, stored: Stored, measured: Plates, scans: Sequence[ScannedPlate]) -> list[str]:
        """Simulate the errors again, and renew whichever other figures are out of date."""
        return Renewal(self, stored).check(measured, scans)

    def retrain(self, stored: Stored) -> Levels:
        """Train the plates that are not kept."""
        return self.train(stored.levels)

    def simulate_files(self, levels: Levels) -> Report:
        """Score the files that a build has already, such as those of imported layers."""
        compilation = self.compilation
        read = {name: self._read(name) for name in self._design.export.formats()}
        for name in read:
            job = self._job(self.levels_for(name, levels))
            compilation.warnings += format_named(name).outdated(compilation.folder_with(name), job)
        part = self.settle_for_files(levels)
        written = compilation.report.exports
        exports = {name: self._with_figures(written[name], name, files, levels) for name, files in read.items()}
        return part.updated(Report(exports=exports))

    def predict_measured(self, levels: Levels, measured: Plates, scans: Sequence[ScannedPlate]) -> Report:
        """Score the stack with some plates as they were scanned, and stage those plates."""
        self._progress.note("Simulating the stack with the measured plates")
        figures = self._figures(self._headline(levels, measured)).model_dump(exclude_unset=True)
        save_plates(self._staged / MEASURED, measured)
        return Report(measured=Measured(**figures, plates=tuple(scans)))

    def judged_in(self, model: str, levels: Levels) -> Judged:
        """Return any levels in one plate model. One with depth has the solves that the design asks for."""
        judge = self.compilation.judge
        stack = judge.in_model(self._geometry.plate.thickness(levels), model)
        return judge.with_solves(stack) if PLATE_MODELS[stack.model].has_depth else Judged(stack)

    def score_in(self, model: str, levels: Levels) -> float:
        """Return the score of any levels in one plate model, as the headline would give it."""
        score = self._figures(self.judged_in(model, levels)).score
        assert score is not None, "a simulated stack has one"
        return score

    def expect(self, levels: Levels) -> Report:
        """Stage the folder bench/."""
        self._progress.note(f"Writing {BENCH_FOLDER}/, with the light to expect")
        with self._timing("evaluate"):
            classes = self._write_expectations(levels)
        return Report(expected=Expected(inputs=self.inputs_of_expectation(), classes=classes))

    def inputs_of_expectation(self) -> tuple[str | None, ...]:
        """Return the digests of the files that the folder bench/ follows from."""
        headline = self.compilation.report.exports[self._design.hardware.headline_format(self._design)]
        return headline.plates_sha256, headline.accessories_sha256

    def _training_stage(self, start: Levels | None) -> Stage:
        work = partial(self.train_layers, start)
        return Stage("train", self._inputs_of_training(start), work, selecting("training"), (NETWORK,))

    def _descend(self, objective: Objective, start: Levels | None) -> Trained:
        """Run the training loop."""
        from d2fab.train.loop import Restart, train

        compilation = self.compilation
        restart = None if start is None else Restart(start, compilation.kept, self._frozen)
        checkpoint = self.checkpoint(start)
        with self._timing("train"), self._blaming_design():
            return train(
                self._design, self._geometry, objective, checkpoint, self._progress, restart, compilation.ranks
            )

    def formats_to_adapt(self) -> list[str]:
        """Name the formats that need levels of their own. The user's own layers are exported as they are."""
        report = self.compilation.report
        if not report.training or report.custom_loss:
            return []
        return adapted_formats(self._design, self._trained_for_plates)

    @cached_property
    def _trained_for_plates(self) -> bool:
        """Whether the build's own levels are for plates. `check` and `export` may change the design's hardware."""
        stored = self.compilation.stored
        if stored and ADAPTED in stored.manifest.files:
            return not stored.arrays(ADAPTED)["for_plates"]
        if stored and stored.report.headline and stored.report.headline.export:
            return format_named(stored.report.headline.export).has_relief
        return self._design.hardware.has_relief

    def adapt(self, levels: Levels) -> Report:
        """Train a copy of the levels on for the other kind of layer, and stage it."""
        from d2fab.train.loop import Restart, train

        folders = " and ".join(f"{name}/" for name in self.formats_to_adapt())
        self._progress.note(f"Adapting a copy of the levels to {folders}")
        design, geometry = for_other_layers(self._design, self._geometry, self._trained_for_plates)
        restart = Restart(levels, kept={})
        with self._timing("train"), self._blaming_design():
            adapted = train(design, geometry, self._objective(), None, self._progress, restart, self.compilation.ranks)
        np.savez_compressed(self._staged / ADAPTED, levels=adapted.levels, for_plates=not self._trained_for_plates)
        return Report()

    def _headline(self, levels: Levels, measured: Plates | None = None) -> Judged:
        """Return what the headline's files make, with any `measured` plates in the place of theirs."""
        thickness = self._geometry.plate.thickness(levels)
        return self.compilation.judge.of_files(self._headline_files, thickness, measured)

    @cached_property
    def _headline_files(self) -> ReadBack:
        """As this command has read them, or else as they were when a finished build was evaluated."""
        name = self._design.hardware.headline_format(self._design)
        load_files = self.compilation.load_files
        if name in self._read_back:
            return self._read_back[name]
        return load_files() if load_files else self._read(name)

    @cached_property
    def _read_back(self) -> dict[str, ReadBack]:
        """The formats that this command has scored."""
        return {}

    def _levels_in(self, model: str, levels: Levels) -> ModelledStack:
        """Return the levels in one plate model, on the headline's bench."""
        thickness = self._geometry.plate.thickness(levels)
        return self.compilation.judge.in_model(thickness, model, self._headline_files.missing_surround)

    def _save_evaluated(self, light: Mapping[str, Any]) -> None:
        """Stage the light that the page shows, and a copy of what the headline's files hold."""
        np.savez_compressed(self._staged / LIGHT, **light)
        name = self._design.hardware.headline_format(self._design)
        save_read_back(self._staged / READ_BACK, name, self._headline_files)

    def _by_wavelength(self, made: Judged, line_scores: Callable[[DesignSystem], Sequence[float]]) -> Report:
        """Give the score of the headline's files at each wavelength, if there are several."""
        geometry = made.stack.geometry
        if not geometry.lines:
            return Report()
        weights = tuple(line.weight for line in geometry.lines)
        scores = tuple(line_scores(made.system))
        are_classes = geometry.detectors[0].line is not None
        found = ByWavelength(
            wavelengths=tuple(geometry.wavelengths), weights=weights, scores=scores, are_classes=are_classes
        )
        return Report(by_wavelength=found)

    def _with_solves(self, evaluated: Report, made: Judged) -> Report:
        """Add the solves of the headline's files to the `evaluated` part of the report, and stage them."""
        judge = self.compilation.judge
        if not (made.solved and judge.solving):
            return evaluated
        judge.solving.save(self._staged / MAXWELL, made.stack, judge.solves_wanted)
        scores = dict(evaluated.scores)
        if judge.solves_wanted is True:
            figures = self._figures(made)
            own = {FULL_MODEL: figures.score, f"{FULL_MODEL}_transformed": figures.score_transformed}
            scores |= {key: score for key, score in own.items() if score is not None}
        solves = self._solves(made)
        return evaluated.updated(Report(scores=scores, solves_asked_for=judge.solves_wanted, maxwell=solves))

    def _headline_to_check(self, levels: Levels, measured: Plates) -> Judged:
        judged = self._headline(levels, measured)
        stack = judged.stack
        self.compilation.judge.keep_only(stack)
        if self._design.check.draws:
            self._progress.note(f"Checking the tolerance in the {stack.model} model")
        else:
            self._progress.note("Simulating no process errors, since check.draws is 0")
        return judged

    def _tolerance(self, draws: Draws) -> Tolerance:
        """Run the Monte Carlo and the error budget.

        A stack with measured plates is held to the design's own score, lest a botched plate lower its requirement.
        """
        from d2fab.tolerance.assessment import assess_tolerance
        from d2fab.tolerance.draws import Scores

        report = self.compilation.report
        designed = None
        if draws.stack.measured:
            scores = report.designed or report.judged_scores()
            designed = Scores(scores[draws.stack.model], scores.get(f"{draws.stack.model}_transformed"))
        tolerance = assess_tolerance(self._design, draws, self._progress, designed, self.compilation.ranks)
        return tolerance.model_copy(update={"settings": tolerance_inputs(self._design)})

    def _read(self, name: str) -> ReadBack:
        """Read a format's files as they will stand in the build."""
        return format_named(name).read(self.compilation.folder_with(name), self._design, self._geometry)

    def _has_figures(self, exported: Exported, files: ReadBack) -> bool:
        """Tell whether a format's entry was scored on these layers, in the model that would score them now."""
        judge = self.compilation.judge
        same_solves = solves_as_text(exported.solves_asked_for) == solves_as_text(judge.solves_for(files))
        return exported.model == judge.model_of_files(files) and same_solves and exported.plates_sha256 == files.digest

    def _with_figures(self, exported: Exported, name: str, files: ReadBack, levels: Levels) -> Exported:
        """Score a format's files, unless its entry has the figures of the same layers in the same model."""
        judge = self.compilation.judge
        accessories = format_named(name).accessories(self._design, self._geometry)
        self._read_back[name] = files
        exported = exported.without(*ACCESSORY_FIGURES, "without_surrounds")
        if files.missing_surround:
            exported = exported.updated(Exported(without_surrounds=True))
        if self._has_figures(exported, files) and not accessories:
            return exported
        self._progress.note(f"Simulating what was read back from {name}/")
        with self._timing("evaluate"):
            judged = judge.of_files(files, self._geometry.plate.thickness(levels))
            figures = self._figures(judged).model_dump(exclude_unset=True)
            beside = self._accessory_figures(accessories, judged, name)
        exported = exported.without("solves_asked_for")
        if judged.solved:
            figures["solves_asked_for"] = judge.solves_wanted
        if accessories:
            beside = beside.updated(Exported(accessories_sha256=accessories.digest))
        return exported.updated(Exported(**figures, plates_sha256=files.digest)).updated(beside)


def _part_of_format(name: str, report: Report) -> Report:
    return Report(exports={name: report.exports[name]})
