"""Tasks that d2fab does not know are trained and judged by the same code as a linear map."""

import numpy as np
import pytest
import torch

from d2fab.design.score import Score
from d2fab.runtime.progress import Progress
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.assessment import assess_tolerance
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.targets import TargetDraws
from d2fab.train.fixed_inputs import FixedInputs, input_fields
from d2fab.train.loop import train
from d2fab.train.own_loss import OwnLoss

QUIET = Progress(False)
SETTINGS = {
    "train.model": "thin",
    "train.steps": 40,
    "check.draws": 8,
    "check.curve_draws": 1,
    "process.shift": "0.3 mm",
}


class Splitter(FixedInputTask):
    """Divide one beam among the detectors as 6 : 3 : 1."""

    score = Score("evenness")

    def read_target(self, seed):
        return np.array([0.6, 0.3, 0.1])

    def score_of(self, readings, target):
        return 1 - (readings[0] / readings.sum() - target).abs().sum() / 2


class Misdivision(Splitter):
    """The same, with the score turned round."""

    score = Score("error", higher_is_better=False)

    def score_of(self, readings, target):
        return 1 - super().score_of(readings, target)


class Tilts(Splitter):
    """Two complex inputs."""

    def inputs(self, geometry):
        x, _ = geometry.grid.centres()
        return 0.5 * super().inputs(geometry) * np.exp(2e3j * np.array([-1, 1])[:, None, None] * x)


def trained_and_judged(plan, task, loss=None):
    target = task.read_target(0)
    trained = train(plan.design, plan.geometry, FixedInputs(task, target, loss), None, QUIET)
    stack = ModelledStack(plan.geometry, plan.geometry.plate.thickness(trained.levels), "thin")
    return trained, stack, FixedInputEvaluation(task, plan.geometry, target)


@pytest.fixture(scope="module")
def splitter(plan_with):
    return trained_and_judged(plan_with(SETTINGS), Splitter())


def test_a_new_task_is_trained(splitter):
    trained, stack, evaluation = splitter
    powers = evaluation.readings(stack.system)[0]
    assert (powers / powers.sum()).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert trained.record.scores[0] < 0.9 < trained.record.scores[-1]
    assert trained.record.model_fields_set.isdisjoint({"images", "batch", "modes"})


def test_training_lowers_a_score_that_is_better_when_lower(plan_with):
    _, stack, evaluation = trained_and_judged(plan_with(SETTINGS), Misdivision())
    assert evaluation.figures(stack.system).score < 0.03


def test_a_score_that_is_turned_round_gives_the_same_tolerance(plan_with, splitter):
    plan = plan_with(SETTINGS)
    _, stack, _ = splitter

    def tolerance(task):
        evaluation = FixedInputEvaluation(task, plan.geometry, task.read_target(0))
        return assess_tolerance(plan.design, TargetDraws(stack, evaluation, 0, evaluation.figures(stack.system)), QUIET)

    higher = tolerance(Splitter())
    lower = tolerance(Misdivision())
    assert 0 < lower.passing == higher.passing < 1
    assert [1 - lower.required, 1 - lower.p05] == pytest.approx([higher.required, higher.p05])
    assert [error.key for error in lower.errors] == [error.key for error in higher.errors]
    assert [error.limit for error in lower.errors] == pytest.approx([error.limit for error in higher.errors])
    assert lower.errors[0].limit_reached
    assert "transformed" not in lower.model_fields_set


@pytest.mark.parametrize(("task", "kind"), [(Splitter(), torch.float32), (Tilts(), torch.complex64)])
def test_inputs_pass_unit_power_on_average(plan_with, task, kind):
    fields = input_fields(task, plan_with({"layers.pixels": [32, 36]}).geometry)  # whole pixels are open
    assert fields.dtype == kind
    assert float(fields.abs().square().sum()) == pytest.approx(len(fields), rel=1e-5)


def test_an_own_loss_gets_the_readings_and_the_numbers_of_the_inputs(plan_with):
    def each_to_its_detector(readings, numbers):
        assert numbers.tolist() == [0, 1]
        return -(readings[numbers, numbers] / readings.sum(1)).mean()

    _, stack, evaluation = trained_and_judged(plan_with(SETTINGS), Tilts(), OwnLoss(each_to_its_detector))
    powers = evaluation.readings(stack.system)
    assert (powers.diagonal() / powers.sum(1)).min() > 0.9
