"""How well a stack does a task that has a few known inputs in place of a data set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.messages import shareable
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.draws import Draws, Scores
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stray import corrected, enclosed
from d2fab.train.fixed_inputs import input_fields, readings_of


@shareable
class FixedInputEvaluation:
    """A task's inputs and its `target`, with which any system can be judged.

    Attributes:
        inputs: The objects [inputs, rows, cols], which pass unit power on average.
    """

    def __init__(self, task: FixedInputTask, geometry: Geometry, target: NDArray[Any]) -> None:
        self.task = task
        self.inputs = input_fields(task, geometry)
        self._geometry = geometry
        self._target = target

    def readings(self, system: DesignSystem, gains: Tensor | None = None) -> Tensor:
        """Return what the task reads, as [inputs, detectors]. The detectors' `gains` are 1 unless they are given."""
        if gains is None:
            gains = torch.ones(len(self._geometry.detectors))
        # An error in the beam's width changes the power that goes in, and the figures are shares of that.
        light = system.geometry.light
        is_as_designed = light == self._geometry.light
        inputs = self.inputs if is_as_designed else input_fields(self.task, replace(self._geometry, light=light))
        return readings_of(self.task, system, inputs, gains)

    def score(self, readings: Tensor) -> float:
        """Return the task's score for these readings."""
        return float(self.task.score_of(readings, torch.from_numpy(self._target)))

    def efficiency(self, readings: Tensor) -> float:
        """Return the share of an input's power that these readings hold, on average."""
        return float(self.task.efficiency(readings))

    def other_figures(self, readings: Tensor) -> dict[str, float]:
        """Return the task's further figures for these readings, by name."""
        return self.task.other_figures(readings, torch.from_numpy(self._target))

    def light_for_page(self, system: DesignSystem) -> dict[str, NDArray[Any]]:
        """Return the wanted and the made intensity [rows, cols] on the detectors' plane, if the task has the first."""
        wanted = self.task.wanted_light(self._geometry, self._target)
        if wanted is None:
            return {}
        intensity = system.on_detector_plane(self.inputs).abs().square().sum(0, keepdim=True)
        on_pixels = torch.nn.functional.adaptive_avg_pool2d(intensity, self._geometry.grid.shape)
        return {"wanted_intensity": wanted, "intensity": on_pixels[0].numpy()}

    def _for_another_rank(self) -> "partial[FixedInputEvaluation]":
        return partial(FixedInputEvaluation, self.task, self._geometry, self._target)


@shareable
class FixedInputDraws(Draws):
    """Scores each copy by the task's own score. The inputs are few, so every copy is simulated in full.

    Args:
        stack: The stack without errors.
        evaluation: The task.
        seed: The design's seed.
        difference: What Maxwell's equations add to that stack's light, if they were solved. Each copy gets the same.
    """

    def __init__(
        self,
        stack: ModelledStack,
        evaluation: FixedInputEvaluation,
        seed: int,
        difference: MaxwellDifference | None = None,
    ) -> None:
        super().__init__(stack, evaluation.task.score, seed)
        self._evaluation = evaluation
        self._difference = difference

    def without_errors(self) -> Scores:
        """Return the score of the stack itself."""
        return self._scores(self.stack.system, None)

    def scores(self, made: FabricatedStack, number: int, shortcut: bool, transformed: bool = False) -> Scores:
        """Return the score of one copy."""
        return self._scores(self.stack.assemble(made).whole(), torch.from_numpy(made.gains))

    def _scores(self, system: DesignSystem, gains: Tensor | None) -> Scores:
        if self._difference:
            system = corrected(system, self._difference.following(enclosed(system)))
        return Scores(self._evaluation.score(self._evaluation.readings(system, gains)))

    def _for_another_rank(self) -> Callable[[], Draws]:
        return partial(FixedInputDraws, self.stack, self._evaluation, self._seed, self._difference)
