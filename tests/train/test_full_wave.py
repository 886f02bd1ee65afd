"""Finishing a training on Maxwell's equations."""

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.source import source_of
from d2fab.optics.corrected import MaxwellDifference
from d2fab.runtime.progress import Progress
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.train.classification import Classification
from d2fab.train.fixed_inputs import FixedInputs
from d2fab.train.loop import Run, train

LINEAR_MAP = {
    "light.wavelength": "0.75 mm",
    "material": {"n": 1.7227, "kappa": 0.031},
    "layers": {
        "count": 2,
        "pixels": [31, 36],
        "pitch": "0.53 lambda",
        "spacing": "10 lambda",
        "thickness": ["0.66 lambda", "2 lambda"],
    },
    "target": {"matrix": "random-unitary", "ports": 4},
    "input.size": "8 lambda",
    "detectors.size": "1.06 lambda",
    "train": {"steps": 60, "errors": False},
}


def test_plates_that_are_finished_on_maxwells_equations_do_better_by_them(tmp_path):
    plan = make_plan(source_of(LINEAR_MAP))
    task = plan.design.task
    evaluation = FixedInputEvaluation(task, plan.geometry, plan.target)

    def fidelity(levels):
        system = ModelledStack(plan.geometry, plan.geometry.plate.thickness(levels), "maxwell").system
        return evaluation.figures(system).score

    scalar = train(plan.design, plan.geometry, FixedInputs(task, plan.target), None, Progress(False))
    settings = {"train.solves": 4, "check.maxwell": 4, "check.draws": 2, "check.curve_draws": 0, "export": {"stl": {}}}
    finished = d2fab.build(LINEAR_MAP, tmp_path / "build", overrides=settings, progress=False)
    headline = finished.report["headline"]["fidelity"]
    assert headline == pytest.approx(fidelity(finished.levels), abs=0.002)
    assert 1 - headline < (1 - fidelity(scalar.levels)) / 2
    assert finished.report["tolerance"]["nominal"] == pytest.approx(headline, abs=1e-4)
    assert headline - 0.02 < finished.report["tolerance"]["mean"] < headline


@pytest.mark.parametrize("method", ["modes", "images"])
def test_solves_change_the_training_and_a_resumed_run_has_them_too(plan_with, method):
    settings = {"train.steps": 10, "train.modes": 6, "train.batch": 8, "train.method": method}
    plan = plan_with(settings | {"train.solves": 2})
    objective = Classification(plan.load_dataset().train)
    unbroken = Run(plan.design, plan.geometry, objective)
    states = list(unbroken.advance(Progress(False)))
    assert states[7].solved.any()
    resumed = Run(plan.design, plan.geometry, objective, state=states[7])
    resumed.finish(Progress(False))
    assert np.array_equal(resumed.state.phase, unbroken.state.phase)

    scalar = Run(plan_with(settings).design, plan.geometry, objective)
    scalar.finish(Progress(False))
    assert np.array_equal(scalar.state.curve[:5], unbroken.state.curve[:5])
    assert not np.array_equal(scalar.state.curve[-1], unbroken.state.curve[-1])


def test_difference_is_exact_for_sums_of_the_solved_images_on_any_window():
    torch.manual_seed(0)
    images = torch.randn(3, 4, 5)
    by_slices, noise = torch.randn(2, 3, 7, dtype=torch.complex64)
    by_maxwell = torch.cat([0.8j * by_slices + 0.1 * noise, 0.1 * noise], dim=1)
    difference = MaxwellDifference(images, by_maxwell, by_slices)
    weights = torch.randn(2, 3)
    objects = torch.nn.functional.pad(torch.tensordot(weights, images, 1), (2, 2, 1, 1))
    found = difference.weights(objects)
    scalar = torch.nn.functional.pad(found @ by_slices, (0, 7))
    corrected = difference.gain * (scalar + found @ difference.fields)
    torch.testing.assert_close(corrected.abs(), (weights.to(by_maxwell) @ by_maxwell).abs(), atol=1e-4, rtol=1e-4)
