import json
import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import d2fab
from d2fab.compiler.foreign import read_layers
from d2fab.compiler.foreign.rounding import nearest_in_phase
from d2fab.compiler.foreign.trial import trial_for
from d2fab.compiler.stages import LayerStages
from d2fab.compiler.stored import ADAPTED
from d2fab.tolerance.modelled import ModelledStack

SHAPE = (2, 31, 36)
PER_METRE = math.tau * 0.7227 / 0.75e-3


def imported(design_file, kind, values, *settings, check=False):
    path, out = design_file.with_name("layers.npy"), design_file.with_name("out")
    np.save(path, values)
    flags = settings if check else (*settings, "--no-check")
    return run("import", design_file, f"--{kind}", path, "--out", out, *flags), out


@pytest.mark.parametrize("kind", ["levels", "thickness", "phase", "phase from level 0"])
def test_a_builds_own_layers_give_its_files_without_the_data_set(small_build, design_file, snapshot, kind):
    turns = math.tau * np.random.default_rng(0).integers(-3, 3, SHAPE)
    values = {
        "levels": small_build.levels.astype(float),
        "thickness": small_build.thickness.astype(np.float32),
        "phase": PER_METRE * small_build.thickness + turns,
        "phase from level 0": PER_METRE * (small_build.thickness - 0.66 * 0.75e-3),
    }[kind]
    design_file.with_name("bars.npz").unlink()
    positions = json.dumps([[f"{x} m", f"{y} m"] for x, y in small_build.design.detectors.positions])
    result, out = imported(
        design_file, kind.split()[0], values, "--set", f"detectors.positions={positions}", check=True
    )
    assert result.exit_code == 0
    assert "0.000 rad rms" in result.stdout
    assert "no light was simulated" in (out / "report.html").read_text()
    ours, theirs = snapshot(small_build.path), snapshot(out)
    of_stencils = ("stl/stencil_", "stl/pictures", "stl/parts", "stl/assembly", "bench/")  # there are none without data
    adapted = "slm/layer_"  # the build's bitmaps have levels of their own
    exported = {name for name in ours if "/" in name and not name.startswith((*of_stencils, adapted))}
    assert {name for name in ours if ours[name] == theirs.get(name)} >= exported
    assert not [name for name in theirs if "stencil" in name]
    np.testing.assert_array_equal(d2fab.load(out).levels, small_build.levels)
    assert run("export", out, "--set", "export.gds.mirror=true").exit_code == 0
    assert "input.dataset" in run("check", out).stderr


def test_check_gives_imported_layers_the_figures_of_the_build(small_build, design_file):
    _, out = imported(design_file, "levels", small_build.levels)
    assert d2fab.load(out).evaluate() == small_build.report["accuracy"]["thick"]
    assert "d2fab check" in run("retrain", out).stderr
    assert run("check", out).exit_code == 0
    report = d2fab.load(out).report
    for key in ("headline", "accuracy", "tolerance", "efficiency"):
        assert report[key] == small_build.report[key]
    for name in ("stl", "gds"):  # the build's bitmaps have levels of their own
        assert report["exports"][name] == small_build.report["exports"][name]
    assert "The layers were imported" in (out / "report.html").read_text()


def test_the_rounded_heights_of_a_file_never_stand_in_for_the_levels(small_build, design_file, monkeypatch):
    _, out = imported(design_file, "levels", small_build.levels)
    simulated, assemble = [], ModelledStack.assemble
    monkeypatch.setattr(ModelledStack, "assemble", lambda part, *made: simulated.append(part) or assemble(part, *made))
    assert run("check", out).exit_code == 0
    thick = [part for part in simulated if part.model == "thick"]
    assert np.array_equal(thick[0].thickness, thick[0].geometry.plate.thickness(small_build.levels))


def test_even_phases_lose_a_step_over_root_twelve_and_the_bitmap_shows_them(design_file):
    phase = np.random.default_rng(1).uniform(-40, 9, SHAPE)
    _, out = imported(design_file, "phase", phase, "--set", 'layers.thickness=["0.66 lambda", "auto"]')
    account, step = d2fab.load(out).report["imported"], math.tau / 16
    assert account["phase_error"]["rms"] == pytest.approx(step / math.sqrt(12), rel=0.03)
    assert account["thickness_error"]["max"] == pytest.approx(step / 2 / PER_METRE, rel=0.01)
    shown = np.asarray(Image.open(out / "slm" / "layer_2.png")) * math.tau / 256
    assert (
        np.abs(np.angle(np.exp(1j * (shown - phase[1] - account["phase_offsets"][1])))).max()
        < step / 2 + math.tau / 512
    )


@pytest.fixture(scope="module")
def half_a_wave(plan_with):
    return plan_with({"layers.thickness": ["0.66 lambda", "1.36 lambda"], "layers.pixels": [24, 25]}).geometry


@given(start=st.floats(-50, 50), seed=st.integers(0, 99))
def test_half_a_wave_of_phases_fits_levels_of_half_a_wave_wherever_it_starts(
    half_a_wave, tmp_path_factory, start, seed
):
    geometry = half_a_wave
    path = tmp_path_factory.mktemp("phase") / "a.npy"
    phase = start + np.random.default_rng(seed).uniform(0, 3.1, (2, *geometry.grid.shape))
    np.save(path, phase)
    levels, account = read_layers([path], "phase", geometry, pytest.fail)
    error = np.exp(1j * (PER_METRE * geometry.plate.thickness(levels) - phase))
    assert np.abs(error.mean((1, 2))).min() > 0.995
    left = np.angle(error * np.exp(-1j * np.reshape(account.phase_offsets, (2, 1, 1))))
    assert account.phase_error.rms == pytest.approx(np.sqrt(np.mean(left**2)))


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        ("levels", np.zeros((2, 36, 31)), "[2, 31, 36]"),
        ("levels", np.full(SHAPE, 16), "0 to 15"),
        ("levels", np.full(SHAPE, -1), "0 to 15"),
        ("levels", np.full(SHAPE, 0.5), "whole numbers"),
        ("thickness", np.full(SHAPE, 1.2), "in metres"),
        ("thickness", np.zeros(SHAPE), "495 um to 1.5 mm"),
        ("phase", np.full(SHAPE, np.nan), "not finite"),
        ("phase", np.ones(SHAPE, complex), "numpy.angle"),
        ("phase", np.full(SHAPE, {}), "not a whole .npy file"),
    ],
)
def test_bad_layers_exit_2_before_anything_is_written(design_file, kind, values, words):
    result, out = imported(design_file, kind, values)
    assert (result.exit_code, out.exists()) == (2, False)
    assert "layers.npy" in result.stderr
    assert words in result.stderr


def test_a_negative_thickness_is_refused_however_large_the_step(design_file):
    result, _ = imported(design_file, "thickness", np.full(SHAPE, -4e-4), "--set", "layers.bits=1")
    assert result.exit_code == 2 and "holds -0.0004" in result.stderr


def test_a_device_takes_optical_paths_as_its_thickness(device_design_file):
    assert "use --phase" in imported(device_design_file, "thickness", np.ones((2, 24, 28)))[0].stderr
    _, out = imported(device_design_file, "thickness", np.full((2, 24, 28), 633e-9 / 4))
    assert (d2fab.load(out).levels == 64).all()


def test_damaged_missing_or_doubled_files_are_refused(design_file):
    path = design_file.with_name("a.npy")
    assert "No such file" in run("import", design_file, "--phase", path).stderr
    np.save(path, np.zeros(SHAPE))
    assert "exactly one" in run("import", design_file, "--phase", path, "--levels", path).stderr
    assert "exactly one" in run("import", design_file).stderr
    whole = path.read_bytes()
    for damaged in (b"", whole[:20], whole[:-9], whole.replace(b"}", b"("), b"0.1, 0.2\n"):
        path.write_bytes(damaged)
        assert "not a whole .npy file" in run("import", design_file, "--phase", path).stderr


QUICK = ("--set", "export.gds.mirror=false", "--set", "check.draws=0")


def levels_of(phases, plan, folder, data=None):
    np.save(folder / "phases.npy", phases)
    trial = (lambda: trial_for(plan, data)) if data else None
    return read_layers([folder / "phases.npy"], "phase", plan.geometry, pytest.fail, trial)[0]


def test_with_data_an_import_has_the_figures_and_the_verdict_of_the_build_at_once(small_build, design_file):
    result, out = imported(design_file, "phase", PER_METRE * small_build.thickness, check=True)
    build = d2fab.load(out)
    np.testing.assert_array_equal(build.levels, small_build.levels)
    for key in ("headline", "accuracy", "tolerance"):
        assert build.report[key] == small_build.report[key]
    assert not (out / ADAPTED).exists()  # every format has the user's own layers
    assert result.exit_code == (0 if small_build.report["verdict"]["passed"] else 1)


@pytest.mark.parametrize("constant", [0, 2.5, -40])
def test_without_data_a_hill_of_less_than_a_wave_gets_no_cliff(plan_with, tmp_path, constant):
    rows, cols = np.indices(SHAPE[1:])
    hill = 4 * np.exp(-((rows - 12) ** 2 + (cols - 20) ** 2) / 90)
    levels = levels_of(np.stack([hill, -hill]) + constant, plan_with(), tmp_path).astype(int)
    assert np.abs(np.diff(levels)).max() <= 2


def test_the_relief_owes_nothing_to_the_files_constants_or_the_test_set_and_beats_other_constants(
    small_build, plan_with, tmp_path
):
    plan = plan_with()
    data = plan.load_dataset()
    phases = PER_METRE * small_build.thickness + np.random.default_rng(0).normal(0, 0.2, SHAPE)
    shifted = phases + np.reshape([3.1, -9.5], (2, 1, 1))
    levels = levels_of(phases, plan, tmp_path, data)
    np.testing.assert_array_equal(levels_of(shifted, plan, tmp_path, replace(data, test=None)), levels)
    as_they_came = nearest_in_phase(shifted, plan.geometry.plate)[0]
    assert trial_for(plan, data).best_of([as_they_came, levels]) == 1


def test_adapting_mends_layers_and_says_what_they_scored_and_they_stay_the_users(design_file):
    result, out = imported(design_file, "levels", np.full(SHAPE, 8), "--adapt", "--set", "check.draws=0", check=True)
    assert (out / ADAPTED).exists()  # the bitmaps have levels of their own
    report = d2fab.load(out).report
    adaptation = report["imported"]["adaptation"]
    assert adaptation["used"] and adaptation["model"] == report["training"]["model"] == "thick"
    assert report["accuracy"]["thick"] > adaptation["score_before"] + 0.2
    assert "before adapting" in result.stdout
    assert "imported layers" in run("build", design_file, "--out", out).stderr


def test_a_training_that_does_harm_is_not_used(small_build, design_file, monkeypatch):
    train = LayerStages.train
    monkeypatch.setattr(LayerStages, "train", lambda stages, start: 0 * train(stages, start))
    flags = ("--adapt", "--set", "train.steps=2", *QUICK)
    result, out = imported(design_file, "levels", small_build.levels, *flags, check=True)
    build = d2fab.load(out)
    np.testing.assert_array_equal(build.levels, small_build.levels)
    assert build.report["imported"]["adaptation"]["score_before"] == build.report["accuracy"]["thick"]
    assert "did not improve" in result.stderr


def test_adapting_needs_the_data(design_file):
    design_file.with_name("bars.npz").unlink()
    result, out = imported(design_file, "levels", np.zeros(SHAPE), "--adapt", check=True)
    assert (result.exit_code, out.exists()) == (2, False)
    assert "input.dataset" in result.stderr
