"""The stages of layers whose task has a few known inputs in the place of a data set."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from d2fab.compiler.inference import FixedInputInference
from d2fab.compiler.stages.layers import LayerStages
from d2fab.compiler.stored import Plates
from d2fab.design.plate import Levels
from d2fab.report.model import Figures, Report
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.judged import Judged

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
    from d2fab.tolerance.records import Solves
    from d2fab.train.objective import Objective
    from d2fab.train.own_loss import OwnLoss


class FixedInputStages(LayerStages):
    """Every figure is the task's own score of all its inputs."""

    inference = FixedInputInference

    def train_layers(self, start: Levels | None, loss: OwnLoss | None = None) -> Report:
        """Train on all inputs at every step."""
        trained = self._descend(self._objective(loss), start)
        return self.adopt(trained.levels).updated(Report(training=trained.record))

    def adopt(self, levels: Levels) -> Report:
        """Settle the sampling, and stage the levels."""
        self.save_network(levels)
        return self.settle_for_files(levels).updated(Report(inputs=self._fingerprints))

    def settle_for_files(self, levels: Levels) -> Report:
        """Settle the sampling on the first inputs."""
        thickness = self._geometry.plate.thickness(levels)
        return Report(sampling=self.compilation.judge.settle_samples(thickness, lambda: self._evaluation.inputs))

    def evaluate(self, levels: Levels) -> Report:
        """Score the levels in each model, and stage the readings of the headline's files."""
        judge = self.compilation.judge
        evaluation = self._evaluation
        with self._timing("evaluate"):
            scores = {}
            for model in judge.reported_models:
                scores[model] = evaluation.score(evaluation.readings(self._levels_in(model, levels).system))
            made = self._headline(levels)
            readings = evaluation.readings(made.system)
            light = evaluation.light_for_page(made.system)
            self._save_evaluated({"target": self._target, "made": readings.T.numpy(), **light})
            evaluated = Report(scores=scores, model=made.stack.model, efficiency=evaluation.efficiency(readings))
            return self._with_solves(evaluated, made)

    def simulate_errors(self, levels: Levels, measured: Plates) -> Report:
        """Give the tolerance."""
        from d2fab.tolerance.fixed_inputs import FixedInputDraws

        judged = self._headline_to_check(levels, measured)
        with self._timing("check"):
            draws = FixedInputDraws(judged.stack, self._evaluation, self._design.seed, judged.difference)
            return Report(tolerance=self._tolerance(draws))

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.tolerance.solves import record_of

        scalar = self._evaluation.score(self._evaluation.readings(judged.stack.system))
        assert judged.solved, "the stack has been solved"
        return record_of(judged.solved, energy=1, remainder_error=0, without_solves=scalar)  # every input is solved

    def _objective(self, loss: OwnLoss | None = None) -> Objective:
        from d2fab.train.fixed_inputs import FixedInputs

        return FixedInputs(self._evaluation.task, self._target, loss)

    def _training_data(self) -> Sequence[NDArray[Any]]:
        return [self._target]

    def _figures(self, judged: Judged) -> Figures:
        evaluation = self._evaluation
        readings = evaluation.readings(judged.system)
        score = evaluation.score(readings)
        figures = Figures(model=judged.stack.model, score=score, efficiency=evaluation.efficiency(readings))
        others = evaluation.other_figures(readings)
        return figures.updated(Figures(other_figures=others)) if others else figures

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
