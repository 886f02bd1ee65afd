import runpy

import numpy as np
import pytest
from PIL import Image

import d2fab
from d2fab.fab.slm.frames import read_greys
from d2fab.metrology.readings import write_readings

ERRORS = {"plate2.x": "24 um", "plate1.flatness_20": "1 rad", "panel1.stroke": -0.1, "panel2.stroke": -0.1}


@pytest.fixture(scope="module")
def build(tmp_path_factory, repository):
    folder = tmp_path_factory.mktemp("loop")
    digits = np.load(repository / "d2fab" / "data" / "mnist_5k.npz")
    order = np.random.default_rng(0).permutation(len(digits["x_train"]))
    order = order[digits["y_train"][order] < 4]
    x, y = digits["x_train"][order], digits["y_train"][order]
    np.savez(folder / "digits.npz", x_train=x[:400], y_train=y[:400], x_test=x[-60:], y_test=y[-60:])
    design = {
        "light": {"wavelength": "633 nm"},
        "device": {"pixels": [64, 64], "pitch": "8 um", "reflective": False, "sign": 1},
        "layers": {"count": 2, "pixels": 24, "pitch": "16 um", "spacing": "8 mm"},
        "input": {"dataset": str(folder / "digits.npz"), "size": "192 um"},
        "detectors": {"scheme": "differential", "size": "48 um", "field": "256 um"},
        "train": {"steps": 50, "errors": False, "modes": 30, "smoothness": 0.05},
        "check": {"draws": 0, "curve_draws": 0},
    }
    return d2fab.build(design, folder / "build", progress=False)


def test_one_round_of_the_example_wins_back_what_the_bench_cost(build, repository):
    before, after = runpy.run_path(str(repository / "examples" / "close_loop.py"))["main"](build.path, ERRORS, rounds=1)
    designed = build.report["headline"]["accuracy"]
    assert before < designed - 0.15
    assert after > designed - 0.07
    assert d2fab.load(f"{build.path}_loop/round_1").report["headline"]["accuracy"] == pytest.approx(after, abs=0.06)
    assert d2fab.load(build.path).report["bench"]["plates"][1]["x"] == pytest.approx(24e-6, abs=8e-6)


def test_frames_of_the_wrong_sign_are_named(build, tmp_path):
    plan = build._stored.plan
    opposite = [-frame % 256 for frame in read_greys(build.path, plan.design, plan.geometry)]
    bench = d2fab.SimulatedBench(build, {"plate1.y": "4 um"})
    names = [f"object_{number + 1}" for number in range(12)]
    pictures = [np.asarray(Image.open(build.path / "bench" / f"{name}.png")) for name in names]
    write_readings(tmp_path / "r.csv", names, np.array([bench(opposite, picture) for picture in pictures]))
    found = build.compare(readings=tmp_path / "r.csv", progress=False)
    assert ["phase has the wrong sign" in each for each in found["blunders"]] == [True]
    assert found["classes"] == [0, 1, 2, 3] * 3
    with pytest.raises(d2fab.InputError, match="wrong sign"):
        build.calibrate(readings=tmp_path / "r.csv", progress=False)


def test_function_that_returns_something_else_is_told_so(build, tmp_path):
    with pytest.raises(d2fab.InputError, match="readings of the 8 detectors"):
        d2fab.close_loop(build, lambda frames, picture: [1, 2, 3], out=tmp_path, progress=False)
