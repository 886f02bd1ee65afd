import numpy as np
import pytest
import torch

from d2fab.check.bench import Bench
from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.optics.network import Network
from d2fab.progress import Progress
from d2fab.train import methods
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.loop import hold_out_validation, train

QUIET = Progress(False)


def run(plan, checkpoint):
    return train(plan.design, plan.geometry, plan.load_dataset().train, checkpoint, QUIET)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"train.method": "images"},
        {"detectors.scheme": "differential"},
        {"input.encoding": "phase", "light.waist": "6 lambda"},
        {"input.threshold": 0.35, "robustness.rotation": "10 deg", "robustness.scale": 0.1},
        {"layers.thickness": ["0.66 lambda", "1.2 lambda"], "layers.spacing": "3 lambda"},
        {"layers.bits": 1, "layers.thickness": ["0.66 lambda", "auto"]},
    ],
    ids=str,
)
def test_training_learns_from_the_quantised_levels(plan_with, tmp_path, overrides):
    plan = plan_with({"train.steps": 50} | overrides)
    levels, plate = run(plan, tmp_path / "state.npz").levels, plan.geometry.plate
    bench = Bench(plan.design, plan.geometry, plan.load_dataset().test)
    untrained = bench.accuracies(plate.transmission(plate.thickness(0 * levels)))[1]
    trained = bench.accuracies(plate.transmission(plate.thickness(levels)))[1]
    assert levels.max() <= plate.top_level
    assert trained > max(0.85, untrained + 0.1)


def test_a_complete_set_of_modes_gives_the_gradient_of_whole_images(plan_with):
    gradients = []
    for method in ("modes", "images"):
        plan = plan_with({"robustness": {}, "train": {"method": method, "modes": 64, "batch": 300}})
        network = Network(plan.geometry, np.random.default_rng(0).integers(0, 16, (2, 31, 36)))
        plane = ObjectPlane(plan.geometry.grid, plan.design.input, plan.design.robustness)
        chosen = methods.choose_method(plan.design, plane, plan.load_dataset().train, network, QUIET)
        assert chosen.facts["method"] == method
        chosen.differentiate(network, np.random.default_rng(0), 1.0)
        gradients.append(network.phase.grad)
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_modes_are_chosen_only_where_objects_compress(plan_with, tmp_path, monkeypatch):
    plan = plan_with({"train.steps": 1})
    assert run(plan, tmp_path / "a.npz").facts["method"] == "modes"
    monkeypatch.setattr(methods, "most_modes", lambda grid: 2)
    assert run(plan, tmp_path / "b.npz").facts["method"] == "images"


@pytest.mark.parametrize("method", ["modes", "images"])
def test_run_interrupted_inside_a_step_resumes_to_the_same_state(plan_with, tmp_path, monkeypatch, method):
    plan = plan_with({"train.method": method})
    unbroken = run(plan, tmp_path / "unbroken.npz")
    calls = iter(range(100))

    def interrupt_after_the_update(network):
        if next(calls) == 11:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Network, "keep_in_range", interrupt_after_the_update)
        run(plan, tmp_path / "broken.npz")
    assert Checkpoint.load(tmp_path / "broken.npz").step == 11
    resumed = run(plan, tmp_path / "broken.npz")
    assert np.array_equal(resumed.levels, unbroken.levels)
    assert resumed.facts == unbroken.facts
    assert np.array_equal(*(Checkpoint.load(tmp_path / name).phase for name in ("broken.npz", "unbroken.npz")))


def test_seed_decides_the_levels_and_a_damaged_checkpoint_starts_again(plan_with, tmp_path):
    path = tmp_path / "state.npz"
    first = run(plan_with(), path).levels
    path.write_bytes(path.read_bytes()[:1000])
    torch.manual_seed(99)
    assert np.array_equal(run(plan_with(), path).levels, first)
    assert not np.array_equal(run(plan_with({"seed": 1}), tmp_path / "other.npz").levels, first)


def test_validation_pictures_are_kept_out_of_training(plan_with):
    numbered = Split(np.zeros((200, 1, 1), np.uint8), np.arange(200))
    training, validation = hold_out_validation(plan_with({"train.validation": 0.25}).design, numbered)
    assert len(validation) == 50
    assert sorted([*training.labels, *validation.labels]) == list(range(200))
