"""The stages of layers whose task has a few known inputs in the place of a data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from d2fab.compiler.inference import FixedInputInference
from d2fab.compiler.stages.target import TargetStages
from d2fab.design.plate import Levels
from d2fab.report.model import Report
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.judged import Judged

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
    from d2fab.tolerance.records import Solves
    from d2fab.train.objective import Objective
    from d2fab.train.own_loss import OwnLoss


class FixedInputStages(TargetStages):
    """Training and every figure see all the inputs."""

    inference = FixedInputInference

    def train_layers(self, start: Levels | None, loss: OwnLoss | None = None) -> Report:
        """Train on all inputs at every step."""
        trained = self._descend(self._objective(loss), start)
        return self.adopt(trained.levels).updated(Report(training=trained.record))

    def adopt(self, levels: Levels) -> Report:
        """Settle the sampling, and stage the levels."""
        self.save_network(levels)
        return self.settle_for_files(levels).updated(Report(inputs=self._fingerprints))

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.compiler.target_solves import solves_of_inputs

        return solves_of_inputs(self._evaluation, judged)

    def _write_expectations(self, levels: Levels) -> Mapping[str, int]:
        from d2fab.compiler.expecting import inputs_as_objects, write_expectations

        return write_expectations(self.compilation, inputs_as_objects(self._plan), self._headline(levels))

    def _objective(self, loss: OwnLoss | None = None) -> Objective:
        from d2fab.train.fixed_inputs import FixedInputs

        return FixedInputs(self._evaluation.task, self._target, loss)

    def _training_data(self) -> Sequence[NDArray[Any]]:
        return [self._target]

    @property
    def _target(self) -> NDArray[Any]:
        assert self._plan.target is not None, "the plan has read it"
        return self._plan.target

    @cached_property
    def _evaluation(self) -> FixedInputEvaluation:
        from d2fab.tolerance.fixed_inputs import FixedInputEvaluation

        task = self._design.task
        assert isinstance(task, FixedInputTask)
        return FixedInputEvaluation(task, self._geometry, self._target)
