"""Whole builds whose objects are colour pictures."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.data.datasets import Split, load_dataset
from d2fab.design.schema import Robustness
from d2fab.design.source import source_of
from d2fab.errors import InputError
from d2fab.metrology.readings import read_readings, write_readings
from d2fab.tolerance.curves import Curves
from d2fab.tolerance.evaluation import Evaluation

TINTS = {"blue": (0, 80, 255), "red": (255, 0, 0)}  # both have the grey 76
LIGHT = ["532 nm", "450 nm", "633 nm"]
DESIGN = {
    "light": {"wavelength": LIGHT},
    "material": {"name": "fused-silica"},
    "layers": {"count": 1, "pixels": 24, "pitch": "10 um", "spacing": ["1 mm", "4 mm"]},
    "layers.thickness": ["500 um", "504 um"],
    "input": {"dataset": "xor", "size": "160 um", "colour": True},
    "detectors": {"size": "30 um"},
    "train": {"steps": 30, "errors": False, "model": "thin", "batch": 32},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}


def tinted(count):
    """Return (picture, class) pairs. Each random pattern comes once in each of the `TINTS`."""
    patterns = np.random.default_rng(0).random((count, 6, 8, 1)) < 0.8
    return [((each * tint).astype(np.uint8), name) for each in patterns for name, tint in TINTS.items()]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("tints")
    for number, (picture, name) in enumerate(tinted(30)):
        (root / name).mkdir(exist_ok=True)
        Image.fromarray(picture).save(root / name / f"{number // 2}.png")
    return root


def build_on(folders, out, **overrides):
    return d2fab.build(DESIGN, out, overrides={"input.dataset": folders, **overrides}, progress=False)


@pytest.fixture(scope="module")
def built(folders, tmp_path_factory):
    return build_on(folders, tmp_path_factory.mktemp("colour") / "out", **{"robustness.shift": "5 um"})


def test_classes_that_differ_only_in_colour_are_learnt_with_the_key_alone(built, folders, tmp_path):
    assert built.report["training"]["method"] == "modes"
    assert built.report["headline"]["accuracy"] == 1
    assert built.report["tolerance"]["mean"] > 0.9
    in_grey = build_on(folders, tmp_path / "out", **{"input.colour": False, "export.gds.stencils": False})
    assert in_grey.report["headline"]["accuracy"] == 0.5


@pytest.mark.parametrize(
    "overrides",
    [
        {"train.method": "images"},
        {"train.model": "thick", "check.thick": True, "train.errors": True, "check.draws": 1},
        {"light.coherence": "none", "input.size": "80 um"},
        {"light.coherence": "150 um"},
    ],
    ids=["whole images", "thick plates", "incoherent", "partly coherent"],
)
def test_colours_are_learnt_by_every_method(folders, tmp_path, overrides):
    assert build_on(folders, tmp_path / "out", **overrides).report["headline"]["accuracy"] > 0.9


def test_a_camera_behind_a_lens_cannot_tell_the_colours_apart(folders, tmp_path):
    camera = {"detectors.scheme": "camera", "detectors.pixels": 3, "detectors.size": "120 um", "train.steps": 10}
    report = build_on(folders, tmp_path / "out", **camera, **{"check.draws": 0}).report
    assert report["headline"]["accuracy"] > 0.9
    assert report["hybrid"]["with_lens"] < 0.75


def test_a_reopened_build_reads_colour_files(built, folders):
    reopened = d2fab.load(built.path)
    assert reopened.evaluate(rotation="5 deg") > 0.9
    predictions = reopened.predict([folders / name / "1.png" for name in TINTS])
    assert [each.label for each in predictions] == list(TINTS)
    red = np.array(Image.open(folders / "red/1.png"))
    objects = reopened.objects(red[None])
    assert objects.shape == (1, 3, 24, 24)
    powers = reopened.network(objects)[0].detach()
    assert predictions[1].powers == pytest.approx(powers / (objects.square().sum() / 3), rel=1e-3)
    assert not reopened.fields(objects)["object at 450 nm"].values.any()


@pytest.mark.parametrize("wavelength", ["532 nm", "633 nm", LIGHT[::-1]])
def test_other_light_meets_the_channels_of_the_build(built, wavelength):
    alone = dict(zip(LIGHT, built.report["by_wavelength"]["scores"], strict=True))
    wanted = alone[wavelength] if isinstance(wavelength, str) else 1
    assert built.evaluate(overrides={"light.wavelength": wavelength}) == wanted


def test_the_page_and_the_bench_show_the_pictures_in_colour(built):
    page = (built.path / "report.html").read_text(encoding="utf-8")
    shown = (Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall(r'png;base64,([^"]+)"', page))
    assert {tuple(np.max(each, axis=(0, 1))) for each in shown if each.mode == "RGB"} == set(TINTS.values())
    assert np.max(Image.open(built.path / "bench/object_2.png"), axis=(0, 1)).tolist() == list(TINTS["red"])
    assert [line["colour"] for line in built.manifest["geometry"]["spectrum"]] == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert not any("stencil" in name for name in built.manifest["files"])


def test_the_expected_readings_match_the_colour_files_of_the_bench(built, tmp_path):
    copy = d2fab.load(shutil.copytree(built.path, tmp_path / "copy"))
    expected = read_readings(copy.path / "bench/expected.csv", 2, str)
    write_readings(tmp_path / "readings.csv", expected.names, expected.values)
    assert copy.compare(readings=tmp_path / "readings.csv", progress=False)["mismatch"] < 0.01


def test_a_band_keeps_its_channels_in_other_light(folders, tmp_path):
    band = {"light.wavelength": "532 nm", "light.bandwidth": "150 nm"}
    build = build_on(folders, tmp_path / "out", **band)
    assert build.report["headline"]["accuracy"] > 0.9
    assert build.evaluate(overrides={"light.bandwidth": "140 nm"}) > 0.9


def test_the_curves_of_a_sweep_agree_with_single_objects(built):
    plan = built._stored.plan
    pictures = np.random.default_rng(0).integers(0, 2, (60, 3, 3, 3), dtype=np.uint8) * np.uint8(255)
    ranges = Robustness().model_copy(update={"shift": 20e-6})
    system = built.network.system()
    posed = Evaluation(plan.design, plan.geometry, Split(pictures, np.zeros(60, np.int64))).in_poses(ranges)
    with torch.no_grad():
        read_as = system.detectors.classes_read(posed.direct_powers(system)).numpy()
        assert 0 < read_as.mean() < 1
        assert Curves(plan.design, plan.geometry, Split(pictures, read_as), system, ranges).accuracy(ranges) == 1


def test_a_build_keeps_its_copy_of_a_data_set_in_colour(tmp_path):
    items = [(torch.from_numpy(picture).permute(2, 0, 1) / 255, name) for picture, name in tinted(10)]
    d2fab.build(DESIGN, tmp_path / "out", dataset=items, progress=False)
    assert d2fab.load((tmp_path / "out").rename(tmp_path / "moved")).evaluate() == 1


def test_arrays_keep_their_channels_and_grey_ones_get_three(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 3), dtype=np.uint8)
    labels = np.arange(4) % 2
    np.savez(tmp_path / "set.npz", x_train=pictures, y_train=labels, x_test=pictures[..., 1], y_test=labels)
    dataset = load_dataset(str(tmp_path / "set.npz"), invert=True, colour=True)
    assert np.array_equal(dataset.train.pictures, 255 - pictures)
    assert np.array_equal(dataset.test.pictures, 255 - pictures[..., [1, 1, 1]])
    assert load_dataset(str(tmp_path / "set.npz"), shape=(3, 4), colour=True).train.pictures.shape == (4, 3, 4, 3)

    (tmp_path / "classes").mkdir()
    for name in "ab":
        np.save(tmp_path / "classes" / f"{name}.npy", pictures)
    assert np.array_equal(load_dataset(str(tmp_path / "classes"), colour=True).test.pictures[0], pictures[1])


def test_grey_pictures_and_a_missing_wavelength_draw_warnings(tmp_path):
    overrides = {"light.wavelength": LIGHT[:2], "train.steps": 0}
    warnings = " ".join(d2fab.build(DESIGN, tmp_path / "out", overrides=overrides, progress=False).report["warnings"])
    assert "input.colour: the pictures are grey" in warnings
    assert "list a third one for their green" in warnings


def test_stencils_and_solves_are_off_by_default():
    printed = {"light.frequency": ["0.3 THz", "0.4 THz", "0.5 THz"], "light.wavelength": None, "material": {"n": 1.7}}
    printed |= {"layers": {"count": 2, "pixels": 24, "pitch": "0.5 mm", "spacing": "20 mm"}}
    printed |= {"layers.thickness": ["1 mm", "auto"], "name": "printed"}
    for colour in (False, True):
        design = make_plan(source_of(printed | {"input": {"dataset": "xor", "size": "8 mm", "colour": colour}})).design
        asked_for = [design.train.stencils, design.export.stl.stencils.count, design.train.solves, design.check.maxwell]
        assert [bool(each) for each in asked_for] == [not colour] * 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"light.wavelength": "532 nm"}, "input.colour: this needs light of several wavelengths"),
        ({"target.image": True}, "input.colour: only a classifier"),
        ({"input.encoding": "phase"}, "input.encoding: .*remove input.colour"),
        ({"train.stencils": 0.5}, "train.stencils: a stencil has no colours"),
        ({"export.gds.stencils": True}, "export.gds.stencils: a stencil has no colours"),
        ({"export.stl.stencils": True}, "export.stl.stencils: a stencil has no colours"),
        ({"check.maxwell": 4, "check.thick": True}, "check.maxwell: .*remove input.colour"),
        ({"train.model": "maxwell", "check.thick": True}, "train.model: .*remove input.colour"),
    ],
)
def test_what_cannot_be_in_colour_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        make_plan(source_of(DESIGN), overrides)


def test_a_build_refuses_what_cannot_be_in_colour(built, tmp_path):
    with pytest.raises(InputError, match="model: there are no solves for colour pictures"):
        built.evaluate(model="maxwell")
    with pytest.raises(InputError, match=r"input.colour: .*one object for all"):
        built.object_frames({"pixels": [100, 100], "pitch": "10 um"}, tmp_path / "frames")
    with pytest.raises(InputError, match=r"\[count, height, width, 3\]"):
        built.objects(np.zeros((1, 3, 6, 8), np.uint8))
    with pytest.raises(InputError, match=r"\[batch, 3, 24, 24\]"):
        built.network(torch.zeros(1, 2, 24, 24))
