"""The commands of the bench for targets and hybrid networks, on rough plates with errors that the fit is not told."""

import shutil

import numpy as np
import pytest
from helpers import bars, run
from PIL import Image
from scipy import ndimage

import d2fab
from d2fab.bench.camera_pictures import intensity
from d2fab.bench.orientations import ORIENTATIONS, reorderings
from d2fab.compiler.expecting import inputs_as_objects
from d2fab.compiler.stored import read_build
from d2fab.design.bench import BenchErrors
from d2fab.design.detectors import Detector
from d2fab.design.fabricated import as_designed
from d2fab.metrology.readings import read_readings, write_readings
from d2fab.optics.assembly import Assembly
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation

SHIFTS = {"plate1.y": -0.3e-3, "plate2.x": 0.7e-3}


@pytest.fixture
def copy_of(tiny_build, tmp_path, plain_torch, monkeypatch):
    monkeypatch.setattr("d2fab.bench.diagnosis._TRIED", 1)  # for speed
    monkeypatch.setattr("d2fab.bench.diagnosis._PROMISING", 1)
    monkeypatch.setattr("d2fab.train.head._FITTING_STEPS", 100)
    return lambda name: d2fab.load(shutil.copytree(tiny_build(name).path, tmp_path / "copy"))


def true_system(build, errors=SHIFTS):
    heights = build.thickness + 15e-6 * np.random.default_rng(1).standard_normal(build.thickness.shape)
    geometry = read_build(build.path).plan.geometry.with_errors(BenchErrors.of(errors))
    return Assembly(as_designed(geometry, heights), "thin").whole()


def true_figures(build):
    plan = read_build(build.path).plan
    return FixedInputEvaluation(plan.design.task, plan.geometry, plan.target).figures(true_system(build))


def readings_of_inputs(build, path, with_power=True):
    """Each input is launched with a power of its own, and they are listed from the last to the first."""
    inputs = inputs_as_objects(read_build(build.path).plan)
    system = true_system(build)
    launched = np.random.default_rng(2).uniform(1, 3, len(inputs.names))
    powers = launched[:, None] * system.detectors.powers(system.on_detectors(inputs.transmissions)).double().numpy()
    powers_in = (launched * inputs.powers_in)[::-1] if with_power else None
    write_readings(path, inputs.names[::-1], powers[::-1], powers_in=powers_in)
    return path


def assert_finds_the_shifts(bench, widest):
    for number, (plate, intervals) in enumerate(zip(bench["plates"], bench["uncertainty"]["plates"], strict=True)):
        for axis in "xy":
            assert abs(plate[axis] - SHIFTS.get(f"plate{number + 1}.{axis}", 0)) < intervals[axis] < widest


def test_expected_readings_of_spots_add_up_to_the_efficiency(tiny_build):
    build = tiny_build("spots")
    expected = read_readings(build.path / "bench" / "expected.csv", 6)
    assert (expected.names, expected.powers_in.tolist()) == (("input_1",), [1])
    assert expected.values.sum() == pytest.approx(build.report["efficiency"], rel=1e-3)


def test_spots_have_a_measured_efficiency_only_with_the_power_that_went_in(copy_of, tmp_path):
    build = copy_of("spots")
    truth = true_figures(build)
    found = build.compare(readings=readings_of_inputs(build, tmp_path / "r.csv"), progress=False)
    wanted = {"usable_efficiency": truth.score, "efficiency": truth.efficiency, **truth.others}
    assert found["measured_figures"] == pytest.approx(wanted, rel=1e-3)
    assert found["expected_figures"]["usable_efficiency"] == pytest.approx(build.evaluate(), rel=1e-3)
    assert any(f"usable efficiency {truth.score:.2%}" in line for line in build.report["verdict"]["lines"])

    printed = run("compare", build.path, "--readings", readings_of_inputs(build, tmp_path / "r.csv", False)).stdout
    assert f"Measured uniformity: {truth.others['uniformity']:.2%}" in printed
    assert "efficiency" not in printed and "accuracy" not in printed

    result = run("calibrate", build.path, "--readings", tmp_path / "r.csv")
    assert (result.exit_code, "too few readings for a fit" in result.stderr) == (2, True)


def test_powers_of_a_linear_map_find_the_shifts(copy_of, tmp_path):
    build = copy_of("map")
    bench = build.calibrate(readings=readings_of_inputs(build, tmp_path / "r.csv", False), progress=False)
    assert_finds_the_shifts(bench, widest=0.15e-3)
    assert bench["fidelity"] == build.evaluate() == pytest.approx(true_figures(build).score, abs=0.05)
    assert bench["advice"][-1]["fidelity"] > 0.95 > 0.5 > bench["fidelity"]
    assert "nothing is left to retrain" in run("retrain", build.path, "--bench", "--keep", 1, "--keep", 2).stderr


def test_one_picture_of_the_far_field_is_enough_to_retrain_on(copy_of, tmp_path):
    build = copy_of("far picture")
    plan = read_build(build.path).plan
    (light,) = intensity(true_system(build), inputs_as_objects(plan).transmissions)
    seen = np.pad(ndimage.zoom(light, 1.5, grid_mode=True, mode="nearest"), ((2, 8), (12, 0))).clip(0)
    (tmp_path / "camera").mkdir()
    Image.fromarray((100 + 4000 * seen / seen.max()).astype(np.uint16)).save(tmp_path / "camera" / "Input 1.png")

    bench = build.calibrate(camera=tmp_path / "camera", progress=False)
    assert_finds_the_shifts(bench, widest=0.3e-3)
    assert bench["camera"]["pitch"] == pytest.approx(plan.geometry.output_grid.pitch / 1.5, rel=0.01)
    assert (bench["held_out"], bench["detectors"]) == (0, {})
    assert ["plate1.z", "plate2.z"] in bench["confounded"]  # the beam is the same all along

    before = true_figures(build).score
    new = build.retrain(tmp_path / "new", progress=False)
    assert new.report["trained_for"]["correlation_before"] == pytest.approx(before, abs=0.02)
    assert true_figures(new).score > build.report["headline"]["correlation"] - 0.02 > before + 0.05


def test_frames_of_a_hybrid_are_read_by_its_head_whatever_their_exposure(copy_of, tmp_path):
    build = copy_of("hybrid")
    pictures, labels = bars(6, 7)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    system = true_system(build, {})
    frames = system.detectors.powers(system.on_detectors(build.objects(pictures))).double().numpy()
    upside_down = frames.reshape(-1, 4, 5)[:, ::-1].reshape(-1, 20) * np.geomspace(1, 9, 6)[:, None]
    write_readings(tmp_path / "r.csv", list("012345"), upside_down, list(map(str, labels)))
    found = build.compare(readings=tmp_path / "r.csv", progress=False)
    assert ["mirrored top to bottom" in each for each in found["blunders"]] == [True]
    assert found["read_as"] == found["expected_as"] == labels.tolist() != frames.argmax(1).tolist()


@pytest.mark.parametrize(
    ("name", "words"),
    [("imager", "drawn anew"), ("far picture", "read as a picture"), ("spots", "line 2: the build has no input 'a'")],
)
def test_readings_that_a_task_cannot_have_are_refused(tiny_build, tmp_path, name, words):
    write_readings(tmp_path / "r.csv", ["a"], np.ones((1, 6)))
    result = run("compare", tiny_build(name).path, "--readings", tmp_path / "r.csv")
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_each_order_of_the_columns_undoes_the_orientation_that_it_names():
    light = np.arange(9).reshape(3, 3)
    detectors = [Detector(0, 1, x, y, 1) for y in (1, 0, -1) for x in (-1, 0, 1)]
    orders = {words: order for order, words in reorderings(detectors).items()}
    for orientation in ORIENTATIONS:
        order = orders[orientation.words.replace("flipped", "mirrored")]
        assert orientation.apply(light).ravel()[list(order)].tolist() == list(range(9))
