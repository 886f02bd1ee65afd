import runpy

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.data.datasets import load_dataset
from d2fab.design.camera import EXPOSURE, Sensor
from d2fab.design.grid import Grid
from d2fab.design.source import source_of
from d2fab.optics import Camera
from d2fab.optics.head import exposed
from d2fab.train import head

DESIGN = {
    "light": {"wavelength": "1 mm"},
    "material": {"n": 1.5},
    "layers": {"count": 2, "pixels": 32, "pitch": "0.5 mm", "spacing": "10 mm", "thickness": ["0.5 mm", "auto"]},
    "input": {"dataset": "mnist-5k", "classes": [2, 3, 5, 8, 9], "size": "14 mm"},
    "detectors": {"scheme": "camera", "pixels": [2, 3], "size": "12 mm"},
    "train": {"steps": 50, "batch": 500, "errors": False, "stencils": 0},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {"assembly_sheet": False}},
}


@pytest.fixture(scope="module")
def short_fits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head, "_FITTING_STEPS", 400)
        patch.setitem(head._FITTING_RATE, "linear", 0.05)
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory, short_fits):
    return d2fab.build(DESIGN, tmp_path_factory.mktemp("hybrid") / "out", progress=False)


def accuracy_by_script(built):
    classify = runpy.run_path(str(built.path / "head.py"))["classify"]
    data = load_dataset("mnist-5k", ("2", "3", "5", "8", "9"), False, (28, 28))
    frames = Camera((2, 3), 12e-3)(built.fields(built.network.objects(data.test.pictures))["detectors"])
    return np.mean(
        [classify(frame) == data.classes[label] for frame, label in zip(frames.numpy(), data.test.labels, strict=True)]
    )


def test_the_verdict_is_that_of_the_exported_head_and_beats_the_head_alone(built):
    accuracy = built.report["headline"]["accuracy"]
    assert accuracy_by_script(built) == pytest.approx(accuracy, abs=0.015)
    assert accuracy > 0.85 and max(built.report["hybrid"].values()) < accuracy - 0.1
    assert d2fab.load(built.path).evaluate() == accuracy
    assert "files and the head read" in built.report["verdict"]["lines"][0]


def test_layers_from_the_users_own_loop_get_a_head_of_the_kind_that_the_design_names(built, tmp_path):
    network = d2fab.Network(DESIGN)
    with pytest.raises(d2fab.InputError, match="has no head"):
        network.scores(torch.ones(1, 6))
    network.phase.data.copy_(built.network.phase)
    again = d2fab.build(DESIGN, tmp_path / "out", network=network, overrides={"detectors.head": "mlp"}, progress=False)
    assert np.load(again.path / "head.npz")["weight_2"].shape == (5, 128)
    assert again.report["headline"]["accuracy"] > built.report["headline"]["accuracy"] - 0.03
    assert accuracy_by_script(again) == pytest.approx(again.report["headline"]["accuracy"], abs=0.015)


@pytest.mark.usefixtures("short_fits")
def test_the_head_is_not_fitted_to_the_diffuser_that_it_is_judged_through(tmp_path):
    rough = {"kind": "diffuser", "gap": 0, "at": "2 mm", "n": 1.5, "roughness": "0.3 mm", "correlation_length": "2 mm"}
    design = DESIGN | {
        "elements": [rough],
        "detectors": DESIGN["detectors"] | {"pixels": 8},
        "train": DESIGN["train"] | {"steps": 1, "samples": 500},
        "check": DESIGN["check"] | {"draws": 6},
    }
    report = d2fab.build(design, tmp_path / "out", progress=False).report
    through_others = report["tolerance"]["mean"]
    assert through_others > 0.45  # a head that knows one diffuser alone gets 0.37 here, and 0.86 through that one
    assert report["headline"]["accuracy"] < through_others + 0.25
    assert report["hybrid"]["without_layers"] < through_others + 0.25


def test_a_frame_has_shot_noise_read_noise_and_whole_steps():
    sensor = Sensor(Grid(1, 2, 1), classes=2, full_well=4000, read_noise=12, bits=12)
    frames = exposed(sensor, torch.tensor([7.0, 0.7]).expand(20_000, 2), np.random.default_rng(0))
    electrons = 4000 * frames
    means = [4000 * EXPOSURE, 400 * EXPOSURE]
    assert electrons.mean(0).tolist() == pytest.approx(means, rel=0.002)
    assert electrons.var(0).tolist() == pytest.approx([mean + 144 for mean in means], rel=0.04)
    assert torch.allclose(frames * 4095, (frames * 4095).round(), atol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"detectors.pixels": 40}, "detectors.pixels: these are 1,600 pixels"),
        ({"detectors.size": "17 mm"}, "detectors.size: the camera leaves the window"),
        (
            {"detectors.scheme": "standard", "detectors.pixels": 2},
            'detectors.pixels: has no use with detectors.scheme = "standard"',
        ),
        ({"detectors.shape": "round"}, "detectors.shape: has no use"),
    ],
)
def test_a_camera_that_cannot_be_is_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        make_plan(source_of(DESIGN), overrides)


def test_another_scheme_drops_the_cameras_keys():
    detectors = make_plan(source_of(DESIGN), {"detectors.scheme": "standard"}).design.detectors
    assert detectors.pixels is None and detectors.size < 12e-3
