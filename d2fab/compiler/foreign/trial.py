"""Trying imported layers as they would be made, on inputs that are not the test set."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.compiler.judging import judge_of
from d2fab.compiler.plan import Plan
from d2fab.data.datasets import Dataset
from d2fab.design.kinds import MASK_MODEL, PLATE_MODELS
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.processor import processor_of
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.image import Image
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.images import ImageEvaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.targets import TargetEvaluation
from d2fab.train.classification import hold_out_validation

Levels = NDArray[np.integer]  # [layer, row, col]

_PICTURES = 128
_PIXELS_OF_FINALISTS = 400_000  # in all, since the thick model is slow; but two finalists are always tried
_SHARPNESS = 10  # the factor on the class scores in the softmax


class LayerTrial(ABC):
    """Scores levels in the model that judges the build.

    Attributes:
        model: The name of that model.
    """

    _clear_difference = 0.01  # of two scores

    def __init__(self, plan: Plan) -> None:
        judge = judge_of(plan)
        self._geometry = plan.geometry
        self._plate = plan.geometry.plate
        self._sign = plan.design.task.score.sign
        flat = self._plate.thickness(np.zeros((plan.geometry.layers, *plan.geometry.grid.shape)))
        model = judge.finest_model if plan.design.hardware.wraps_matter else MASK_MODEL
        self._flat = judge.in_model(flat, model)
        self.model = self._flat.model

    def falls_short(self, levels: Levels) -> bool:
        """Tell whether the made part scores clearly worse than ideal masks of the same phases."""
        phases = self._plate.exponent.imag * self._plate.thickness(levels)
        masks = torch.from_numpy(np.exp(1j * phases).astype(np.complex64))
        ideal = DesignSystem.of_masks(Beamline(self._geometry), masks.to(processor_of(self._geometry.machine)))
        return self._sign * (self.score(ideal) - self.score(self._stack(levels).system)) > self._clear_difference

    def quick_loss(self, levels: Levels) -> float:
        """Return the loss of the equivalent masks, which rank reliefs much as the thick model does."""
        return self._loss(self._stack(levels).assemble().as_masks())

    def best_of(self, finalists: Sequence[Levels]) -> int:
        """Return the number of the finalist with the least loss. The first is the best by `quick_loss`."""
        if not PLATE_MODELS[self.model].has_depth:  # then the quick loss is the true one
            return 0
        tried = finalists[: max(_PIXELS_OF_FINALISTS // finalists[0].size, 2)]
        return int(np.argmin([self._loss(self._stack(levels).system) for levels in tried]))

    def gain(self, levels: Levels, over: Levels) -> float:
        """Return how much better the `score` is with `levels`."""
        if np.array_equal(levels, over):
            return 0.0
        return self._sign * (self.score(self._stack(levels).system) - self.score(self._stack(over).system))

    @abstractmethod
    def score(self, system: DesignSystem) -> float:
        """Return the task's score, on the validation pictures if it has any."""

    @abstractmethod
    def _loss(self, system: DesignSystem) -> float:
        """Return a positive loss that tells small differences apart."""

    def _stack(self, levels: Levels) -> ModelledStack:
        return replace(self._flat, thickness=self._plate.thickness(levels))


class _OnPictures(LayerTrial):
    """The loss is on a few training pictures. Those stand in for the validation pictures too, if there are none."""

    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        super().__init__(plan)
        training, held_out = hold_out_validation(plan.design, dataset.train)
        few = training.take(np.arange(min(len(training), _PICTURES)))  # they are shuffled
        self._few = Evaluation(plan.design, plan.geometry, few).upright
        self._validation = Evaluation(plan.design, plan.geometry, held_out if len(held_out) else training).upright
        twice_the_standard_error = len(self._validation.labels) ** -0.5  # at its largest
        self._clear_difference = max(self._clear_difference, twice_the_standard_error)

    def score(self, system: DesignSystem) -> float:
        return self._validation.accuracy(system)

    def _loss(self, system: DesignSystem) -> float:
        scores = system.detectors.scores(self._few.direct_powers(system))
        return float(torch.nn.functional.cross_entropy(_SHARPNESS * scores, self._few.labels))


class _OnTarget(LayerTrial):
    """The loss is how far the task's own score is from a perfect one."""

    def __init__(self, plan: Plan, evaluation: TargetEvaluation) -> None:
        super().__init__(plan)
        self._evaluation = evaluation

    def score(self, system: DesignSystem) -> float:
        return self._evaluation.simulate(system).score

    def _loss(self, system: DesignSystem) -> float:
        score = self.score(system)
        return 1 - score if self._sign > 0 else score


def trial_for(plan: Plan, dataset: Dataset | None) -> LayerTrial:
    """Return the trial of a design on its data set, or on its fixed inputs if it has no data set."""
    task = plan.design.task
    if dataset is None:
        assert isinstance(task, FixedInputTask) and plan.target is not None, "a task without a data set has a target"
        return _OnTarget(plan, FixedInputEvaluation(task, plan.geometry, plan.target))
    if isinstance(task, Image):
        training, _ = hold_out_validation(plan.design, dataset.train)
        return _OnTarget(plan, ImageEvaluation(plan.design, plan.geometry, training.pictures).for_draws())
    return _OnPictures(plan, dataset)
