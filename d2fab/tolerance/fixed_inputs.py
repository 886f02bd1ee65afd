"""How well a stack does a task that has a few known inputs in place of a data set."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.messages import shareable
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.scoring import ByLine
from d2fab.tolerance.targets import MOST_SHOWN, Shaped, TargetEvaluation, evenly_spread
from d2fab.train.fixed_inputs import FixedInputFields


@shareable
class FixedInputEvaluation(TargetEvaluation):
    """A task's inputs and its `target`, which is the array of `task.read_target`."""

    task: FixedInputTask

    def __init__(self, task: FixedInputTask, geometry: Geometry, target: NDArray[Any]) -> None:
        super().__init__(task)
        self._geometry = geometry
        self._target = target
        self._wanted = task.wanted(geometry, target)
        self._inputs = FixedInputFields(task, geometry)

    def typical_objects(self) -> Tensor:
        """Return all the inputs, which pass unit power on average."""
        return self._inputs.under(self._geometry)

    def simulate(self, system: DesignSystem, gains: Tensor | None = None) -> Shaped:
        """Return the task's figures and, in the far field, the share of the power in the zeroth order."""
        light = self._light(system)
        readings = self._readings(system, light, gains)
        wanted = torch.from_numpy(self._wanted)
        scoring = self.task.scoring(system.geometry)
        others = scoring.other_figures(readings, wanted)
        if (on_axis := system.detectors.monitored(light)) is not None:
            others |= {"zeroth_order": float(on_axis.mean())}
        return Shaped(float(scoring.score_of(readings, wanted)), float(scoring.efficiency(readings, wanted)), others)

    def line_scores(self, system: DesignSystem) -> list[float]:
        """Return the score at each of the system's wavelengths."""
        scoring = self.task.scoring(system.geometry)
        if not isinstance(scoring, ByLine):
            return super().line_scores(system)
        return scoring.line_scores(self.readings(system), torch.from_numpy(self._wanted)).tolist()

    def readings(self, system: DesignSystem) -> Tensor:
        """Return what the task reads, with a row for each input."""
        return self._readings(system, self._light(system), None)

    def light_for_page(self, system: DesignSystem) -> dict[str, NDArray[Any]]:
        """Return the target and the readings. If the task has a `wanted_light`, add some beside the made light."""
        arrays = {"target": self._wanted, "made": np.moveaxis(self.readings(system).numpy(), 0, -1)}
        wanted = self.task.wanted_light(self._geometry, self._wanted)
        if wanted is None:
            return arrays
        shown = evenly_spread(MOST_SHOWN, len(wanted))
        made = system.intensity_on_output(self.typical_objects()[shown])
        return arrays | {"shown": shown, "wanted_intensity": wanted[shown], "intensity": made.numpy()}

    def _light(self, system: DesignSystem) -> Tensor:
        """An error in the beam's width changes the power that goes in, and the figures are shares of that."""
        return system.on_detectors(self._inputs.under(system.geometry))

    def _readings(self, system: DesignSystem, light: Tensor, gains: Tensor | None) -> Tensor:
        if gains is None:
            gains = torch.ones(len(self._geometry.detectors))
        return self.task.scoring(system.geometry).readings(system.detectors, light, gains, self._geometry)

    def _for_another_rank(self) -> "partial[FixedInputEvaluation]":
        return partial(FixedInputEvaluation, self.task, self._geometry, self._target)
