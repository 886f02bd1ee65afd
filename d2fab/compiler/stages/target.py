"""The stages of layers that shape light: those of any [target]."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from d2fab.compiler.stages.layers import LayerStages
from d2fab.compiler.stored import Plates
from d2fab.design.plate import Levels
from d2fab.report.model import Figures, Report
from d2fab.tolerance.judged import Judged

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.tolerance.targets import TargetEvaluation


class TargetStages(LayerStages):
    """Every figure is the task's own."""

    @property
    @abstractmethod
    def _evaluation(self) -> TargetEvaluation:
        """What the reported figures are for."""

    def settle_for_files(self, levels: Levels) -> Report:
        """Settle the sampling on the first objects."""
        return self._settle(levels, self._evaluation)

    def evaluate(self, levels: Levels) -> Report:
        """Score the levels in each model, and stage the light of the headline's files."""
        judge = self.compilation.judge
        self._progress.note(f"Measuring the levels as {' and '.join(judge.reported_models)} plates")
        with self._timing("evaluate"):
            by_model = {model: self._figures(Judged(self._levels_in(model, levels))) for model in judge.reported_models}
            made = self._headline(levels)
            self._save_evaluated(self._evaluation.light_for_page(made.system))
            evaluated = Report(
                scores={model: figures.score for model, figures in by_model.items() if figures.score is not None},
                by_model=by_model,
                model=made.stack.model,
                efficiency=self._figures(made).efficiency,
            )
            by_wavelength = self._by_wavelength(made, self._evaluation.line_scores)
            return self._with_solves(evaluated.updated(by_wavelength), made)

    def simulate_errors(self, levels: Levels, measured: Plates) -> Report:
        """Give the tolerance."""
        from d2fab.tolerance.targets import TargetDraws

        judged = self._headline_to_check(levels, measured)
        with self._timing("check"):
            nominal = self._evaluation.figures(judged.system)
            quick = self._evaluation.for_draws()
            draws = TargetDraws(judged.stack, quick, self._design.seed, nominal, judged.difference)
            return Report(tolerance=self._tolerance(draws))

    def _settle(self, levels: Levels, evaluation: TargetEvaluation) -> Report:
        thickness = self._geometry.plate.thickness(levels)
        return Report(sampling=self.compilation.judge.settle_samples(thickness, evaluation.typical_objects))

    def _figures(self, judged: Judged) -> Figures:
        shaped = self._evaluation.figures(judged.system)
        figures = Figures(model=judged.stack.model, score=shaped.score, efficiency=shaped.efficiency)
        if shaped.others:
            figures = figures.updated(Figures(other_figures=shaped.others))
        return figures if shaped.score_error is None else figures.updated(Figures(score_error=shaped.score_error))
