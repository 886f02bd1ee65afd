from dataclasses import replace

import numpy as np
import pytest
import torch

from d2fab.design.bench import BenchErrors
from d2fab.design.fabricated import as_designed, draw_fabricated_stack
from d2fab.design.process import ERROR_KEYS
from d2fab.design.score import ACCURACY
from d2fab.design.seeds import Stream
from d2fab.runtime.progress import Progress
from d2fab.tolerance.budget import error_budget, largest_bearable
from d2fab.tolerance.classifier_draws import ClassifierDraws
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.monte_carlo import simulate_fabricated_stacks, summarise
from d2fab.tolerance.signal import signal_figures

QUIET = Progress(False)
PERFECT = dict.fromkeys(("height_noise", "layer_height", "blur", "shift", "axial"), "0 m")
PERFECT |= {"rotation": "0 deg", "height_scale": 0, "index": 0, "wavelength": 0}
SIZES = {
    "height_noise": ("0.1 um", "200 um"),
    "height_scale": (1e-4, 0.3),
    "layer_height": ("0.3 um", "700 um"),
    "blur": ("0.1 um", "400 um"),
    "index": (1e-4, 0.5),
    "etch_depth": (1e-4, 0.5),
    "overlay": ("0.05 um", "400 um"),
    "crosstalk": (1e-4, 1),
    "stroke": (1e-4, 0.3),
    "flicker": ("0.1 mrad", "1 rad"),
    "shift": ("0.1 um", "1 mm"),
    "axial": ("0.1 um", "3 mm"),
    "rotation": ("0.001 deg", "10 deg"),
    "tilt": ("0.001 deg", "10 deg"),
    "bow": ("0.1 um", "3 mm"),
    "wavelength": (1e-5, 0.3),
    "beam_waist": (1e-3, 1),
    "beam_curvature": ("0.01 um", "0.3 mm"),
    "beam_tilt": ("0.001 deg", "5 deg"),
    "object_shift": ("0.1 um", "1 mm"),
    "object_axial": ("0.1 um", "3 mm"),
    "detector_shift": ("0.1 um", "1 mm"),
    "detector_axial": ("0.1 um", "3 mm"),
    "detector_gain": (1e-4, 0.3),
}


@pytest.fixture
def draws_with(plan_with, small_build):
    def make(overrides, model="thick", measured=()):
        plan = plan_with(overrides)
        part = ModelledStack(plan.geometry, small_build.thickness, model, measured=frozenset(measured))
        return plan.design, ClassifierDraws(part, Evaluation(plan.design, plan.geometry, plan.load_dataset().test), 0)

    return make


def test_picture_pixels_give_the_same_powers_as_whole_images(draws_with):
    draws = draws_with({"light.waist": "6 lambda"}, "thin")[1]
    test_set, system = draws.evaluation.upright, draws.stack.system
    assert len(test_set._pixel_basis.fields) == 64
    torch.testing.assert_close(test_set.powers(system), test_set.direct_powers(system), rtol=1e-4, atol=0)


@pytest.mark.parametrize("model", ["thin", "thick"])
def test_perfect_workshop_gives_the_nominal_accuracy(draws_with, small_build, model):
    tolerance, nominal = (
        simulate_fabricated_stacks(*draws_with({"process": PERFECT}, model), QUIET),
        small_build.report["accuracy"],
    )
    assert tolerance.scores == (nominal[model],) * 3
    assert tolerance.transformed.scores == (nominal[f"{model}_transformed"],) * 3


def test_a_weight_scales_the_noise_of_its_detector(draws_with):
    draws = draws_with({}, "thin")[1]
    geometry = draws.stack.geometry.with_errors(BenchErrors.of({"detector2.weight": 2, "detector3.gain": 2}))
    made = replace(as_designed(geometry, draws.stack.thickness), noise=1e-3)
    source = draws.evaluation.source_power
    readings = draws.measure(torch.full((4000, len(geometry.detectors)), source), made, 0)
    assert (readings.std(0)[:3] / source).tolist() == pytest.approx([1e-3, 3e-3, 1e-3], rel=0.05)


def test_no_error_is_left_out_here():
    """A phase offset acts on devices alone, and is tested with them. So are the errors of a band and of coherence."""
    assert {*SIZES, "detector_noise", "phase_offset", "driver_correction", "bandwidth", "coherence"} == set(ERROR_KEYS)


@pytest.mark.parametrize("model", ["thin", "thick"])
@pytest.mark.parametrize("key", SIZES)
def test_each_error_alone_matters_when_large_and_fades_when_small(draws_with, key, model):
    def powers(errors):
        design, draws = draws_with({"process": PERFECT | errors}, model)
        made, objects = draws.make(design.process, Stream.CURVES, 0, 1), next(draws.evaluation.upright.objects())[:6]
        system = draws.stack.assemble(made).whole()
        return system.detectors.powers(system.on_detectors(objects)) * torch.from_numpy(made.gains)

    nominal = powers({})
    small, large = ((powers({key: size}) - nominal).norm() / nominal.norm() for size in SIZES[key])
    assert small < (1e-3 if key not in ("tilt", "bow", "rotation") else 1e-2)  # those resample, and lose at the rim
    assert large > 0.05


def test_measured_plates_take_no_more_errors_of_height(draws_with):
    design, draws = draws_with({"process.name": "lithography"}, measured=[1])
    made = draws.make(design.process, Stream.PROCESS_ERRORS, 0)
    assert [np.array_equal(*pair) for pair in zip(made.thickness, draws.stack.thickness, strict=True)] == [False, True]
    assert (made.blurs[1], made.overlays[1].any(), made.mounting.offsets[2].all()) == (0, False, True)


def test_each_etch_mask_errs_by_one_depth_wherever_it_is_open(plan_with):
    plan = plan_with({"process": PERFECT | {"etch_depth": 0.1}})
    nominal = plan.geometry.plate.thickness(np.resize(np.arange(16), (2, 31, 36)))
    made = draw_fabricated_stack(plan.geometry, nominal, plan.design.process, np.random.default_rng(0), extreme=1)
    depth = (1.5e-3 - made.thickness[0, 0, :16][::-1]) / 67e-6
    assert np.abs(depth[[1, 2, 4, 8]] / [1, 2, 4, 8] - 1) == pytest.approx([0.1] * 4)
    assert depth[[0, 3, 13]] == pytest.approx([0, depth[1] + depth[2], depth[1] + depth[4] + depth[8]])


def test_errors_have_their_stated_sizes(plan_with):
    sizes = {"height_noise": "10 um", "shift": "30 um", "axial": "70 um", "rotation": "0.01 rad"}
    plan = plan_with({"process": PERFECT | sizes | {"index": 0.02, "wavelength": 0.01, "height_scale": 0.05}})
    rng, flat = np.random.default_rng(0), np.full((2, 31, 36), 1e-3)
    made = [draw_fabricated_stack(plan.geometry, flat, plan.design.process, rng) for _ in range(400)]
    heights = np.array([each.thickness for each in made])
    assert heights.std((2, 3)).mean() == pytest.approx(10e-6, rel=0.01)
    reach = [
        np.abs((heights.mean((2, 3)) - 495e-6) / (1e-3 - 495e-6) - 1).max(),
        *np.abs([each.mounting.offsets for each in made]).max((0, 1)),
        np.abs([each.mounting.rotations for each in made]).max(),
        max(abs(each.geometry.plate.n - 1.7227) for each in made),
        max(abs(each.geometry.plate.wavelength / 0.75e-3 - 1) for each in made),
    ]
    assert reach == pytest.approx([0.05, 30e-6, 30e-6, 70e-6, 0.01, 0.02, 0.01], rel=0.02)
    assert {(each.geometry.grid, each.geometry.gaps) for each in made} == {(plan.geometry.grid, plan.geometry.gaps)}


def test_substrate_takes_no_part_in_the_height_scale(plan_with):
    plan = plan_with({"process": PERFECT | {"height_scale": 0.1}, "layers.substrate": "2 mm"})
    nominal = plan.geometry.plate.thickness(np.array([0, 15]) * np.ones((2, 1, 1)))
    made = draw_fabricated_stack(plan.geometry, nominal, plan.design.process, np.random.default_rng(0), extreme=1)
    assert np.abs(made.thickness - nominal)[0, 0] == pytest.approx([0, 100.5e-6])


def test_heights_round_to_whole_print_layers(plan_with):
    plan = plan_with({"process": PERFECT | {"layer_height": "50 um"}})
    nominal = np.array([495e-6, 562e-6, 629e-6]) * np.ones((2, 1, 1))
    made = draw_fabricated_stack(plan.geometry, nominal, plan.design.process, np.random.default_rng(0))
    assert made.thickness[0, 0] == pytest.approx([500e-6, 550e-6, 650e-6])


def test_shortcut_states_its_error_against_the_full_model(draws_with):
    rough = {"process.shift": "0.4 mm", "check.draws": 4}
    full = simulate_fabricated_stacks(*draws_with(rough | {"check.full_draws": 4}), QUIET)
    quick = simulate_fabricated_stacks(*draws_with(rough | {"check.full_draws": 3}), QUIET)
    differences = np.subtract(quick.scores, full.scores)
    assert (full.shortcut_errors, quick.shortcut_errors) == ((), pytest.approx(differences[:3]))
    assert 0 < np.abs(differences).mean() < (full.nominal - full.mean) / 2


def test_mean_percentile_yield_and_its_interval():
    stated = summarise(ACCURACY, (np.arange(100) / 99).tolist(), 1.0, 0.9)
    assert [stated.mean, stated.p05, stated.passing] == pytest.approx([0.5, 0.05, 0.1])
    assert stated.yield_interval == pytest.approx([0.0552, 0.1744], abs=1e-4)  # Wilson's, for 10 of 100


def test_limit_is_the_first_crossing():
    assert largest_bearable(ACCURACY, {0: 0.96, 1: 0.95, 2: 0.91, 4: 0.97}, 0.94) == (pytest.approx(1.25), True)
    assert largest_bearable(ACCURACY, {0: 0.96, 1: 0.95}, 0.94) == (1, False)
    assert largest_bearable(ACCURACY, {0: 0.93, 1: 0.95}, 0.94) == (0, True)


def test_budget_ranks_the_worst_error_first_and_its_limit_holds(draws_with):
    design, draws = draws_with({"process.detector_shift": "2 mm", "check.curve_draws": 2}, "thin")
    rows = error_budget(design, draws, 0.95, QUIET)
    worst, keys = rows[0], {row.key for row in rows}
    assert (worst.key, worst.size, worst.score < 0.95) == ("detector_shift", 2e-3, True)
    assert {"tilt", "bow", "beam_waist", "height_noise"} <= keys
    assert not {"overlay", "flicker", "detector_noise"} & keys

    def accuracy(size):
        made = (draws.make(design.process.alone("detector_shift", size), Stream.CURVES, 0, sign) for sign in (1, -1))
        return min(draws.scores(each, 0, shortcut=False).plain for each in made)

    assert accuracy(0.7 * worst.limit) >= 0.95 > accuracy(2 * worst.limit)
    made = draws.make(design.process.alone("detector_shift", worst.limit), Stream.CURVES, 0, 1)
    quick, full = (draws.scores(made, 0, shortcut).plain for shortcut in (True, False))
    assert worst.shortcut_error == pytest.approx(quick - full)


def test_signal_is_a_share_of_the_source_and_drowns_below_the_least_power(draws_with, small_build):
    def signal(watts):
        design, draws = draws_with({"process.source_power": f"{watts} W", "process.detector_noise": "2 nW"})
        return signal_figures(design.process, draws, 0.95)

    data, strong = np.load(small_build.design.input.dataset), signal(0.5)
    on_detector = small_build.network(small_build.objects(data["x_test"]))[range(150), data["y_test"]]
    assert strong.power == pytest.approx(0.5 * on_detector.median().item() / (31 * 36), rel=1e-4)
    least = strong.least_source_power
    assert signal(1.01 * least).accuracy >= 0.95 > 0.8 > signal(least / 10).accuracy
