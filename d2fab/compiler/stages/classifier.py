"""The stages of layers that classify pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from d2fab.compiler.freshness import Inputs
from d2fab.compiler.inference import ClassifierInference
from d2fab.compiler.stages.layers import LayerStages
from d2fab.compiler.stored import HEAD, HEAD_SCRIPT, Plates
from d2fab.data.datasets import Split
from d2fab.data.store import stretches
from d2fab.design.kinds import quick_model
from d2fab.design.plate import Levels
from d2fab.fab.exports import format_named
from d2fab.fab.format import Accessories
from d2fab.fab.stl.accessories.stencils import Recipe, cutting_recipe
from d2fab.report.model import Exported, Figures, Report
from d2fab.tolerance.judged import Judged
from d2fab.train.record import Validation

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.tolerance.evaluation import Evaluation
    from d2fab.tolerance.records import Solves
    from d2fab.train.objective import Objective
    from d2fab.train.own_loss import OwnLoss

# Beyond this, the wide window takes too much time and memory for a figure that is given only for comparison.
_MOST_PIXELS_TO_OPEN = 512**2


class ClassifierStages(LayerStages):
    """Training sees the training pictures, and every reported figure is on the whole test set."""

    inference = ClassifierInference
    has_robustness = True

    def train_layers(self, start: Levels | None, loss: OwnLoss | None = None) -> Report:
        """Train, and measure the accuracy on the pictures that were held out."""
        part = self._inspect_dataset()  # first, so that missing data is reported without the wait for torch
        trained = self._descend(self._objective(loss), start)
        training, held_out = self._training_and_validation()
        with self._timing("evaluate"):
            self._progress.note(f"Simulating the trained levels as {quick_model(self._design.train.model)} plates")
            evaluation = self._evaluation_without_test_set(training, held_out)
            part = part.updated(self._settle(trained.levels, evaluation))
            self._fit_head(trained.levels)
            validation = self._validate(trained.levels, evaluation, len(held_out))
        self.save_network(trained.levels)
        return part.updated(Report(training=trained.record.model_copy(update={"validation": validation})))

    def adopt(self, levels: Levels) -> Report:
        """Settle the sampling as training would have, and stage the levels."""
        part = self._inspect_dataset()
        training, held_out = self._training_and_validation()
        self.save_network(levels)
        part = part.updated(self._settle(levels, self._evaluation_without_test_set(training, held_out)))
        self._fit_head(levels)
        return part

    def settle_for_files(self, levels: Levels) -> Report:
        """Settle the sampling on the first test objects. Imported layers get their head now."""
        part = self._settle(levels, self._on_test_set)
        if self._geometry.head is None:
            self._fit_head(levels)
        return part

    def evaluate(self, levels: Levels) -> Report:
        """Measure the accuracy in each model, and the efficiency, confusion and robustness of the headline's files."""
        judge = self.compilation.judge
        evaluation = self._on_test_set
        self._progress.note(f"Measuring the levels as {' and '.join(judge.reported_models)} plates")
        with self._timing("evaluate"):
            scores = {}
            for model in judge.reported_models:
                upright, transformed = evaluation.accuracies(self._levels_in(model, levels).system)
                scores[model] = upright
                scores[f"{model}_transformed"] = transformed
            made = self._headline(levels)
            self._save_evaluated(evaluation.samples(made.system))
            evaluated = Report(
                test_images=len(self.compilation.dataset.test),
                scores=scores,
                model=made.stack.model,
                efficiency=evaluation.efficiency(made.system),
                reflection_loss=judge.reflection_loss,
                confusion=tuple(map(tuple, evaluation.confusion(made.system))),
                sweeps=evaluation.sweeps(made.system),
            )
            evaluated = evaluated.updated(self._by_wavelength(made, evaluation.line_scores))
            return self._with_solves(evaluated.updated(self._share_of_layers()), made)

    def simulate_errors(self, levels: Levels, measured: Plates) -> Report:
        """Give the tolerance, and whether the signal rises above the detectors' noise."""
        evaluation = self._on_test_set
        from d2fab.tolerance.classifier_draws import ClassifierDraws
        from d2fab.tolerance.signal import signal_figures

        judged = self._headline_to_check(levels, measured)
        with self._timing("check"):
            draws = ClassifierDraws(judged.stack, evaluation, self._design.seed, judged.finer)
            tolerance = self._tolerance(draws)
            return Report(tolerance=tolerance, signal=signal_figures(self._design.process, draws, tolerance.required))

    def _fit_head(self, levels: Levels) -> None:
        """Fit a hybrid network's head to the levels in their finest model, and stage it."""
        if self._geometry.camera is None:
            return
        from d2fab.compiler.head import fitted_head, save_head

        compilation = self.compilation
        self._progress.note("Fitting the head to the layers as they will be made")
        judged = self.judged_in(compilation.judge.finest_model, levels)
        head = fitted_head(self._design, self._geometry, judged, self._training_objects)
        compilation.space.claim([HEAD, HEAD_SCRIPT])
        save_head(self._staged, head, self._plan.data.classes, self._geometry.camera.grid.shape)
        compilation.use_head(head)

    def _share_of_layers(self) -> Report:
        """Give what a hybrid network's camera and head would do by themselves."""
        if self._geometry.camera is None:
            return Report()
        from d2fab.compiler.head import without_layers

        self._progress.note("Training the same head without the layers")
        training, _ = self._training_and_validation()
        return Report(hybrid=without_layers(self._design, self._geometry, training, self.compilation.dataset.test))

    def _write_expectations(self, levels: Levels) -> Mapping[str, int]:
        dataset = self.compilation.dataset  # first, so that missing data is reported without the wait for torch
        from d2fab.compiler.expecting import pictures_as_objects, write_expectations

        objects = pictures_as_objects(self.compilation, dataset)
        return write_expectations(self.compilation, objects, self._headline(levels))

    def _objective(self, loss: OwnLoss | None = None) -> Objective:
        from d2fab.train.classification import Classification

        return Classification(self._training_objects, loss)

    @cached_property
    def _training_objects(self) -> Split:
        """The training pictures, with the share `train.stencils` of them cut as stencils. They are in random order."""
        from d2fab.fab.stl.accessories.stencil_pictures import as_stencils

        training, _ = self._training_and_validation()
        count = round(float(self._design.train.stencils) * len(training))
        recipe = self._cutting_recipe()
        for part in stretches(count, training.pictures.shape[1:]):
            training.pictures[part] = as_stencils(training.pictures[part], recipe)  # the split is a copy
        return training

    def _training_and_validation(self) -> tuple[Split, Split]:
        """Return new copies, which the caller may change."""
        from d2fab.train.classification import hold_out_validation

        return hold_out_validation(self._design, self.compilation.dataset.train)

    def _cutting_recipe(self) -> Recipe:
        """Return how the headline's format makes stencils, or else how a printer would."""
        headline = format_named(self._design.hardware.headline_format(self._design))
        return headline.cutting_recipe(self._design, self._geometry) or cutting_recipe(self._design, self._geometry)

    def _inputs_of_training(self, start: Levels | None) -> Inputs:
        inputs = super()._inputs_of_training(start)
        if not self._design.train.stencils:
            return inputs
        recipe = self._cutting_recipe()
        return {**inputs, "bridge pixels": 0 if recipe.backing else recipe.bridge_pixels}

    def _training_data(self) -> Sequence[NDArray[Any]]:
        train = self.compilation.dataset.train
        return train.pictures, train.labels

    def _figures(self, judged: Judged) -> Figures:
        self._on_test_set.prepare_for_sweeps(judged.system)
        upright, transformed = self._on_test_set.accuracies(judged.system)
        return Figures(model=judged.stack.model, score=upright, score_transformed=transformed)

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.tolerance.solves import record_on

        return record_on(self._on_test_set.upright, judged)

    def _accessory_figures(self, accessories: Accessories, judged: Judged, name: str) -> Exported:
        from d2fab.tolerance.stencils import stencil_figures
        from d2fab.tolerance.stray import corrected, enclosed

        stack = judged.stack
        system = judged.system if judged.difference else stack.system
        figures = Exported()
        if accessories.stencils:  # first, because it may leave a matrix that serves both
            test = self.compilation.dataset.test
            folder = self.compilation.folder_with(name)
            stencils = stencil_figures(format_named(name), self._design, self._geometry, folder, test, system)
            figures = figures.updated(Exported(stencils=stencils))
        upright = self._on_test_set.upright
        if stack.missing_surround:
            figures = figures.updated(Exported(accuracy_with_surrounds=upright.accuracy(enclosed(system))))
            figures = figures.updated(Exported(accuracy_without_surrounds=upright.accuracy(system)))
        elif accessories.surround and system.is_linear and self._geometry.grid.pixels <= _MOST_PIXELS_TO_OPEN:
            accuracy = upright.accuracy(corrected(stack.system_without(accessories.surround), judged.difference))
            figures = figures.updated(Exported(accuracy_without_surrounds=accuracy))
        return figures

    @cached_property
    def _on_test_set(self) -> Evaluation:
        test = self.compilation.dataset.test  # first, so that changed data is reported without the wait for torch
        from d2fab.tolerance.evaluation import Evaluation

        return Evaluation(self._design, self._geometry, test)

    def _evaluation_without_test_set(self, training: Split, held_out: Split) -> Evaluation:
        """The test set must decide nothing, so the training pictures stand in where none were held out."""
        from d2fab.tolerance.evaluation import Evaluation

        return Evaluation(self._design, self._geometry, held_out if len(held_out) else training)

    def _settle(self, levels: Levels, evaluation: Evaluation) -> Report:
        thickness = self._geometry.plate.thickness(levels)
        sampling = self.compilation.judge.settle_samples(thickness, lambda: next(evaluation.transformed.objects()))
        return Report(sampling=sampling)

    def _validate(self, levels: Levels, evaluation: Evaluation, count: int) -> Validation:
        if count == 0:
            return Validation(images=0, accuracy=None, accuracy_transformed=None)
        judged = self.judged_in(quick_model(self._design.train.model), levels)
        evaluation.prepare_for_sweeps(judged.system)
        upright, transformed = evaluation.accuracies(judged.system)
        self._progress.note(f"Validation accuracy {upright:.2%}, and {transformed:.2%} with the objects transformed")
        return Validation(images=count, accuracy=upright, accuracy_transformed=transformed)
