"""The stages of layers that form an image of each object of a data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from d2fab.compiler.inference import ImageInference
from d2fab.compiler.stages.target import TargetStages
from d2fab.data.datasets import Split
from d2fab.design.kinds import quick_model
from d2fab.design.plate import Levels
from d2fab.report.model import Report
from d2fab.tasks.image import Image
from d2fab.tolerance.judged import Judged
from d2fab.train.record import Validation

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.tolerance.images import ImageEvaluation
    from d2fab.tolerance.records import Solves
    from d2fab.train.objective import Objective
    from d2fab.train.own_loss import OwnLoss

_MOST_VALIDATED = 500  # pictures


class ImageStages(TargetStages):
    """Training sees the training pictures, and every reported figure is on the whole test set."""

    inference = ImageInference

    def train_layers(self, start: Levels | None, loss: OwnLoss | None = None) -> Report:
        """Train, and measure the correlation on some of the pictures that were held out."""
        self._inspect_dataset()  # first, so that missing data is reported without the wait for torch
        trained = self._descend(self._objective(loss), start)
        part = self.adopt(trained.levels)
        _, held_out = self._training_and_validation
        images = min(len(held_out), _MOST_VALIDATED)
        score = None
        if images:
            stack = self.compilation.judge.in_model(
                self._geometry.plate.thickness(trained.levels), quick_model(self._design.train.model)
            )
            score = self._without_test_set.figures(stack.system).score
            self._progress.note(f"Validation correlation {score:.2%}")
        validation = Validation(images=images, accuracy=score)
        return part.updated(Report(training=trained.record.model_copy(update={"validation": validation})))

    def adopt(self, levels: Levels) -> Report:
        """Settle the sampling without the test set, and stage the levels."""
        part = self._inspect_dataset()
        self.save_network(levels)
        return part.updated(self._settle(levels, self._without_test_set))

    def evaluate(self, levels: Levels) -> Report:
        """Score the levels, and count the test pictures."""
        return super().evaluate(levels).updated(Report(test_images=len(self.compilation.dataset.test)))

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.compiler.target_solves import solves_of_basis_images

        return solves_of_basis_images(self._evaluation, judged)

    def _write_expectations(self, levels: Levels) -> Mapping[str, int]:
        dataset = self.compilation.dataset  # first, so that missing data is reported without the wait for torch
        from d2fab.compiler.expecting import pictures_as_objects, write_expectations

        objects = replace(pictures_as_objects(self.compilation, dataset), labels=())  # classes play no part
        return write_expectations(self.compilation, objects, self._headline(levels))

    def _objective(self, loss: OwnLoss | None = None) -> Objective:
        from d2fab.train.images import Images

        task = self._design.task
        assert isinstance(task, Image)
        return Images(task, self._training_and_validation[0], loss)

    def _training_data(self) -> Sequence[NDArray[Any]]:
        return [self.compilation.dataset.train.pictures]

    @cached_property
    def _training_and_validation(self) -> tuple[Split, Split]:
        from d2fab.train.classification import hold_out_validation

        return hold_out_validation(self._design, self.compilation.dataset.train)

    @cached_property
    def _without_test_set(self) -> ImageEvaluation:
        """The test set must decide nothing, so the training pictures stand in where none were held out."""
        from d2fab.tolerance.images import ImageEvaluation

        training, held_out = self._training_and_validation
        pictures = (held_out if len(held_out) else training).pictures
        return ImageEvaluation(self._design, self._geometry, pictures[:_MOST_VALIDATED])

    @cached_property
    def _evaluation(self) -> ImageEvaluation:
        test = self.compilation.dataset.test  # first, so that changed data is reported without the wait for torch
        from d2fab.tolerance.images import ImageEvaluation

        return ImageEvaluation(self._design, self._geometry, test.pictures)
