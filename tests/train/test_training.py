from dataclasses import replace

import numpy as np
import pytest
import torch

from d2fab.data.datasets import Split
from d2fab.design.hardware import Modulators
from d2fab.design.seeds import Stream
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE
from d2fab.tolerance.classifier_draws import ClassifierDraws
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.monte_carlo import simulate_fabricated_stacks
from d2fab.train import basis_images, basis_search
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.classification import Classification, hold_out_validation
from d2fab.train.loop import Run, train
from d2fab.train.network import Network
from d2fab.train.process_errors import ProcessErrors, without_slight_sag
from d2fab.train.recipe import Brisk, Recipe

QUIET = Progress(False)
# A step costs in proportion to the basis images, and three kinds of bar need few.
FEW_BASIS_IMAGES = {"train.modes": 12}


def run(plan, checkpoint):
    return train(plan.design, plan.geometry, Classification(plan.load_dataset().train), checkpoint, QUIET)


def bench_and_part(plan, levels):
    part = ModelledStack(plan.geometry, plan.geometry.plate.thickness(levels), plan.design.train.model)
    return Evaluation(plan.design, plan.geometry, plan.load_dataset().test), part


def accuracy(plan, levels):
    bench, part = bench_and_part(plan, levels)
    return bench.transformed.accuracy(part.system)


@pytest.mark.parametrize(
    "overrides",
    [
        {"train.modes": "auto"},
        {"train.model": "thin", "train.errors": {"name": "lithography"}},
        {"train.method": "images", "train.batch": 32},
        {"train.method": "images", "train.model": "thin", "train.batch": 32},
        {"process.name": "resin", "train.errors": True},
        {"detectors.scheme": "differential", "train.model": "thin"},
        {"input.encoding": "phase", "light.waist": "6 lambda"},
        {"input.threshold": 0.35, "robustness.rotation": "10 deg", "robustness.scale": 0.1},
        # These two are about as tall as the usual plates, and so share their kernels.
        {"layers.thickness": ["1.46 lambda", "2 lambda"], "layers.spacing": "3 lambda"},
        {"layers.bits": 1, "layers.thickness": ["1.3 lambda", "auto"]},
    ],
    ids=str,
)
def test_training_learns_from_the_quantised_levels(plan_with, tmp_path, overrides):
    plan = plan_with(FEW_BASIS_IMAGES | {"train.steps": 30} | overrides)
    levels = run(plan, tmp_path / "state.npz").levels
    assert levels.max() <= plan.geometry.plate.top_level
    assert accuracy(plan, levels) > max(0.85, accuracy(plan, 0 * levels) + 0.1)


def test_training_against_misalignment_pays_when_plates_are_misaligned(plan_with, tmp_path):
    means = []
    for errors in (False, True):
        train = {"steps": 120, "model": "thin", "modes": 12, "errors": errors}
        plan = plan_with({"train": train, "process.shift": "1 lambda", "check.draws": 12})
        bench, part = bench_and_part(plan, run(plan, tmp_path / f"{errors}.npz").levels)
        means.append(simulate_fabricated_stacks(plan.design, ClassifierDraws(part, bench, 0), QUIET).mean)
    assert means[1] > max(means[0] + 0.05, 0.9)


def test_efficiency_term_brings_more_light_and_smoothness_smaller_steps(plan_with, tmp_path):
    def figures(name, overrides):
        plan = plan_with(FEW_BASIS_IMAGES | {"train.model": "thin"} | overrides)
        levels = run(plan, tmp_path / f"{name}.npz").levels
        bench, part = bench_and_part(plan, levels)
        return bench.efficiency(part.system), np.abs(np.diff(levels.astype(int))).mean()

    plain = figures("plain", {})
    assert figures("bright", {"train.efficiency": 0.5})[0] > 2 * plain[0]
    assert figures("smooth", {"train.smoothness": 1})[1] < plain[1] / 2


NEARLY_IN_PLACE = {"blur": "0 m", "shift": "1 um", "axial": "1 um"}
ONLY_TURNING_THE_PHASE = dict.fromkeys(["height_noise", "layer_height", "blur", "shift", "axial"], "0 m") | {
    "height_scale": 0,
    "index": 0,
    "object_axial": "0.3 mm",
}


@pytest.mark.parametrize(
    ("process", "errors", "mild"),
    [(NEARLY_IN_PLACE, False, False), (NEARLY_IN_PLACE, True, False), (ONLY_TURNING_THE_PHASE, True, True)],
)
def test_fresh_correction_gives_the_loss_of_the_slices(plan_with, monkeypatch, process, errors, mild):
    monkeypatch.setattr(Recipe, "sharpness", lambda *_: 13 if errors else 22)  # the same in both methods' recipes
    for module in ("basis_images", "process_errors"):
        monkeypatch.setattr(f"d2fab.train.{module}.errors_are_mild", lambda design: mild)

    def loss(method):
        train = {"method": method, "modes": 64, "batch": 75, "errors": errors}
        plan = plan_with({"robustness": {}, "train": train, "process": process})
        network = Network(plan.geometry, np.random.default_rng(0).integers(4, 12, (2, 31, 36)), "thick")
        pictures = plan.load_dataset().train.take(np.arange(75))
        chosen = Classification(pictures).choose_method(plan.design, network, ALONE, QUIET)
        return chosen.differentiate(0, 1.0).loss

    sliced, corrected = loss("images"), loss("modes")
    monkeypatch.setattr(Recipe, "corrects", lambda *_: False)
    assert abs(corrected - sliced) < (0.2 if errors else 0.001) * abs(loss("modes") - sliced)


@pytest.mark.parametrize("model", ["thin", "thick"])
def test_a_complete_set_of_modes_gives_the_gradient_of_whole_images(plan_with, monkeypatch, model):
    monkeypatch.setattr(Brisk, "whitening", 0)
    gradients = []
    for method in ("modes", "images"):
        train = {"method": method, "modes": 64, "batch": 300, "model": model, "augment": 0, "errors": False}
        plan = plan_with({"robustness": {}, "train": train})
        network = Network(plan.geometry, np.random.default_rng(0).integers(0, 16, (2, 31, 36)))
        chosen = Classification(plan.load_dataset().train).choose_method(plan.design, network, ALONE, QUIET)
        assert chosen.facts["method"] == method
        chosen.differentiate(0, 1.0)
        gradients.append(network.phase.grad)
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_modes_are_chosen_only_where_objects_compress(plan_with, tmp_path, monkeypatch):
    plan = plan_with({"train.steps": 1, "train.model": "thin"})
    assert run(plan, tmp_path / "a.npz").record.method == "modes"
    monkeypatch.setattr(basis_search, "most_basis_images", lambda grid: 2)
    assert run(plan, tmp_path / "b.npz").record.method == "images"


@pytest.mark.parametrize(
    "overrides", [{}, {"train.errors": True}, {"train.method": "images", "train.batch": 4}], ids=str
)
def test_run_interrupted_inside_a_step_resumes_to_the_same_state(plan_with, tmp_path, monkeypatch, overrides):
    """The break comes after the slices have begun to take part, and before the last step."""
    plan = plan_with({"train.modes": 6, "train.steps": 15} | overrides)
    unbroken = run(plan, tmp_path / "unbroken.npz")
    calls, keep_in_range = iter(range(100)), Network.keep_in_range

    def interrupt_after_the_update(network, may_wrap):
        if next(calls) == 13:
            raise KeyboardInterrupt
        keep_in_range(network, may_wrap)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Network, "keep_in_range", interrupt_after_the_update)
        run(plan, tmp_path / "broken.npz")
    assert Checkpoint.load(tmp_path / "broken.npz").step == 13
    resumed = run(plan, tmp_path / "broken.npz")
    assert np.array_equal(resumed.levels, unbroken.levels)
    assert resumed.record == unbroken.record
    assert np.array_equal(*(Checkpoint.load(tmp_path / name).phase for name in ("broken.npz", "unbroken.npz")))


def test_basis_images_that_take_turns_learn_and_resume_as_an_unbroken_run_does(plan_with, tmp_path, monkeypatch):
    monkeypatch.setattr("d2fab.train.latest_fields._FEWEST_A_STEP", 1)
    plan = plan_with({"train.modes": 30, "train.steps": 30, "train.errors": True})
    objective = Classification(plan.load_dataset().train)
    simulated, on_detectors = [], basis_images.OnBasisImages._on_detectors

    def counted(*arguments):
        simulated.append(len(fields := on_detectors(*arguments)))
        return fields

    monkeypatch.setattr(basis_images.OnBasisImages, "_on_detectors", counted)
    unbroken = Run(plan.design, plan.geometry, objective)
    states = list(unbroken.advance(QUIET))
    assert np.mean(simulated[12:18]) < 12 < min(simulated[18:])
    assert unbroken.state.curve[-1, 1] > 0.9

    states[16].save(tmp_path / "state.npz")
    resumed = Run(plan.design, plan.geometry, objective, state=Checkpoint.load(tmp_path / "state.npz"))
    resumed.finish(QUIET)
    assert np.array_equal(resumed.state.phase, unbroken.state.phase)


def test_seed_decides_the_levels_and_a_damaged_checkpoint_starts_again(plan_with, tmp_path):
    path = tmp_path / "state.npz"
    short = FEW_BASIS_IMAGES | {"train.steps": 8}
    first = run(plan_with(short), path).levels
    path.write_bytes(path.read_bytes()[:1000])
    torch.manual_seed(99)
    assert np.array_equal(run(plan_with(short), path).levels, first)
    assert not np.array_equal(run(plan_with(short | {"seed": 1}), tmp_path / "other.npz").levels, first)


def test_validation_pictures_are_kept_out_of_training(plan_with):
    numbered = Split(np.zeros((200, 1, 1), np.uint8), np.arange(200))
    training, validation = hold_out_validation(plan_with({"train.validation": 0.25}).design, numbered)
    assert len(validation) == 50
    assert sorted([*training.labels, *validation.labels]) == list(range(200))


def test_training_sees_a_modulators_errors_as_the_check_does(plan_with, small_build):
    process = {"name": "slm", "crosstalk": 0.5, "tilt": "0 deg"}  # training leaves a slight tilt out
    plan = plan_with({"process": process, "train.errors": True, "material.kappa": 0})
    assembly, relief, _ = ProcessErrors(plan.design, Network(plan.geometry, small_build.levels)).draw(3)
    part = ModelledStack(*Modulators().as_shown(plan.geometry, small_build.thickness), "thin")
    bench = Evaluation(plan.design, plan.geometry, plan.load_dataset().test)
    made = ClassifierDraws(part, bench, plan.design.seed).make(plan.design.process, Stream.TRAINING_ERRORS, 3)
    objects = next(bench.upright.objects())[:4]
    trained, checked = (each.on_detectors(objects) for each in (assembly.whole(relief), part.assemble(made).whole()))
    assert (trained - checked).norm() < 1e-4 * checked.norm()


def test_layers_start_half_a_wave_from_the_wraps_of_a_flatness_correction(device_plan_with):
    plan, background_phase = device_plan_with(), np.array([0.3, 9.0])[:, None, None] + np.zeros((2, 48, 56))
    levels = Recipe(plan.design.train).first_levels(replace(plan.geometry, background_phase=background_phase))
    np.testing.assert_allclose((levels * 2 * np.pi / 256 + background_phase) % (2 * np.pi), np.pi, atol=0.02)


@pytest.mark.parametrize(("bow", "is_trained"), [("100 um", False), ("300 um", True)])
def test_a_bow_is_trained_against_only_if_it_outgrows_the_axial_error(plan_with, bow, is_trained):
    plan = plan_with({"train.errors": True, "process.bow": bow, "process.axial": "100 um"})
    errors = without_slight_sag(plan.design.train.errors, plan.geometry.grid)
    assert (errors.bow > 0, errors.axial) == (is_trained, pytest.approx(100e-6))
