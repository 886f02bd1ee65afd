import numpy as np
import pytest
import torch

from d2fab.check import trial as trial_module
from d2fab.check.bench import Bench
from d2fab.check.tolerance import made_plates, simulate_made_stacks
from d2fab.fab.process import draw_made_stack
from d2fab.optics.stack import Stack
from d2fab.progress import Progress
from d2fab.report.verdict import summarise_draws

PERFECT = dict.fromkeys(("height_noise", "layer_height", "blur", "shift", "axial"), "0 m")
PERFECT |= {"rotation": "0 deg", "height_scale": 0, "index": 0, "wavelength": 0}


def upright(plan):
    return Bench(plan.design, plan.geometry, plan.load_dataset().test).upright


def made_powers(plan, thickness):
    rng, trial = np.random.default_rng(0), upright(plan)
    draws = [draw_made_stack(plan.geometry, thickness, plan.design.process, rng) for _ in range(4)]
    return torch.stack([trial.powers(Stack(made.geometry, made.offsets), made_plates(made)) for made in draws])


def simulate(plan, thickness):
    return simulate_made_stacks(plan.design, plan.geometry, thickness, upright(plan), Progress(False))


def test_picture_pixels_give_the_same_powers_as_whole_images(plan_with, small_build):
    plan = plan_with({"light.waist": "6 lambda"})
    trial, stack, plates = upright(plan), Stack(plan.geometry), small_build.network.transmissions().detach()
    assert len(trial._pixel_basis.fields) == 64
    torch.testing.assert_close(trial.powers(stack, plates), trial.direct_powers(stack, plates), rtol=1e-4, atol=0)


def test_perfect_workshop_gives_the_nominal_accuracy(plan_with, small_build):
    draws = simulate(plan_with({"process": PERFECT}), small_build.thickness)
    assert draws.accuracies == [small_build.report["accuracy"]["thin"]] * 3


@pytest.mark.parametrize(
    ("key", "small", "large"),
    [
        ("height_noise", "0.1 um", "200 um"),
        ("height_scale", 1e-4, 0.3),
        ("layer_height", "0.3 um", "700 um"),
        ("blur", "0.1 um", "400 um"),
        ("shift", "0.1 um", "1 mm"),
        ("rotation", "0.001 deg", "10 deg"),
        ("axial", "0.1 um", "3 mm"),
        ("index", 1e-4, 0.5),
        ("wavelength", 1e-5, 0.3),
    ],
)
def test_each_error_alone_matters_when_large_and_fades_when_small(plan_with, small_build, key, small, large):
    nominal = made_powers(plan_with({"process": PERFECT}), small_build.thickness)

    def change(size):
        powers = made_powers(plan_with({"process": PERFECT | {key: size}}), small_build.thickness)
        return (powers - nominal).norm() / nominal.norm()

    assert change(small) < 1e-3
    assert change(large) > 0.05


def test_errors_have_their_stated_sizes(plan_with):
    sizes = {"height_noise": "10 um", "shift": "30 um", "axial": "70 um", "rotation": "0.01 rad"}
    plan = plan_with({"process": PERFECT | sizes | {"index": 0.02, "wavelength": 0.01, "height_scale": 0.05}})
    rng, flat = np.random.default_rng(0), np.full((2, 31, 36), 1e-3)
    made = [draw_made_stack(plan.geometry, flat, plan.design.process, rng) for _ in range(400)]
    heights = np.array([each.thickness for each in made])
    assert heights.std((2, 3)).mean() == pytest.approx(10e-6, rel=0.01)
    reach = [
        np.abs(heights.mean((2, 3)) / 1e-3 - 1).max(),
        *np.abs([each.offsets for each in made]).max((0, 1)),
        np.abs([each.rotations for each in made]).max(),
        max(abs(each.geometry.plate.n - 1.7227) for each in made),
        max(abs(each.geometry.plate.wavelength / 0.75e-3 - 1) for each in made),
    ]
    assert reach == pytest.approx([0.05, 30e-6, 30e-6, 70e-6, 0.01, 0.02, 0.01], rel=0.02)
    assert {(each.geometry.grid, each.geometry.gaps) for each in made} == {(plan.geometry.grid, plan.geometry.gaps)}


def test_heights_round_to_whole_print_layers(plan_with):
    plan = plan_with({"process": PERFECT | {"layer_height": "50 um"}})
    nominal = np.array([495e-6, 562e-6, 629e-6]) * np.ones((2, 1, 1))
    made = draw_made_stack(plan.geometry, nominal, plan.design.process, np.random.default_rng(0))
    assert made.thickness[0, 0] == pytest.approx([500e-6, 550e-6, 650e-6])


def test_a_run_on_modes_states_its_error_against_whole_images(plan_with, small_build, monkeypatch):
    plan = plan_with({"input.threshold": 0.35})
    whole = simulate(plan, small_build.thickness)
    monkeypatch.setattr(trial_module, "most_modes", lambda grid: 2)
    truncated = simulate(plan, small_build.thickness)
    assert whole.truncation is None
    assert truncated.truncation == truncated.accuracies[0] - whole.accuracies[0] != 0


def test_mean_percentile_and_yield(plan_with):
    accuracies = (np.arange(101) / 100).tolist()
    stated = summarise_draws(plan_with({"check.required_accuracy": 0.9}).design, 1.0, accuracies)
    assert [stated[key] for key in ("draws", "mean", "p05", "yield")] == pytest.approx([101, 0.5, 0.05, 11 / 101])
    assert summarise_draws(plan_with().design, 0.97, accuracies)["yield"] == pytest.approx(6 / 101)
