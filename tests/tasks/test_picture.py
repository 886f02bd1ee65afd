import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.source import source_of
from d2fab.tasks.correlation import correlation

DESIGN = {
    "light": {"wavelength": "1 mm", "waist": "7 mm"},
    "material": {"n": 1.5},
    "layers": {"count": 2, "pixels": [44, 48], "pitch": "0.5 mm", "spacing": ["0 mm", "12 mm", "10 mm"]},
    "layers.thickness": ["0.5 mm", "auto"],
    "target": {"picture": "disc", "size": "12 mm"},
    "train": {"steps": 80, "errors": False},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}
LETTER = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [0.5, 0.5, 0, 0]])


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


def test_the_files_form_the_users_picture_the_right_way_round(tmp_path):
    Image.fromarray(np.uint8(254 * LETTER)).save(tmp_path / "letter.png")
    built = d2fab.build(DESIGN, tmp_path / "out", overrides={"target.picture": tmp_path / "letter.png"}, progress=False)
    fields = built.fields()
    made = (fields["detectors"].intensity()[0] / fields["object"].intensity().sum()).numpy()[13:31, 12:36]
    wanted = np.kron(LETTER, np.ones((6, 6)))
    files = built.report["exports"]["gds"]
    assert files["correlation"] == pytest.approx(np.corrcoef(made.ravel(), wanted.ravel())[0, 1], abs=1e-4)
    assert files["efficiency"] == pytest.approx(made[wanted > 0].sum(), abs=1e-4)
    bright = made[wanted == 1]
    assert files["other_figures"]["speckle_contrast"] == pytest.approx(bright.std() / bright.mean(), abs=1e-3)
    assert files["correlation"] > 0.95 and files["efficiency"] > 0.75

    (tmp_path / "letter.png").unlink()
    assert d2fab.load(built.path).check({"check.draws": 1}).report["headline"]["correlation"] == files["correlation"]
    assert 'alt="made"' in (built.path / "report.html").read_text(encoding="utf-8")
    sheet = (built.path / "gds" / "assembly.html").read_text(encoding="utf-8")
    assert "camera" in sheet and "least power" not in sheet and 'id="detectors"' not in sheet


@pytest.mark.parametrize(
    "layout",
    [
        {"layers.spacing": ["0 mm", "400 mm"], "target.size": "14 mm"},
        {"layers.spacing": ["0 mm", "far"], "target.size": "2 deg"},
    ],
)
def test_ray_mapping_alone_turns_a_gaussian_beam_into_a_flat_top(tmp_path, layout):
    one_plate = {"light.wavelength": "20 um", "light.waist": "4.5 mm", "layers.count": 1, "layers.bits": 6}
    settings = {"layers.pixels": 80, "layers.pitch": "0.25 mm", "target.picture": "square", "train.steps": 0}
    files = d2fab.build(DESIGN, tmp_path / "out", overrides=one_plate | settings | layout, progress=False).report[
        "exports"
    ]["gds"]
    assert files["correlation"] > 0.93 and files["efficiency"] > 0.85


def test_a_wide_far_field_is_described_by_its_full_angle():
    far = {"layers.spacing": ["0 mm", "12 mm", "far"], "target.size": "60 deg"}
    geometry = make_plan(source_of(DESIGN), far).geometry
    with_margin = 2 * np.degrees(np.arcsin(1.25 * 0.5))
    assert float(geometry.across_detector().removesuffix(" deg")) == pytest.approx(with_margin, abs=1.5)


@given(st.integers(0, 999), st.floats(-20, 5))
def test_the_correlation_is_pearsons_however_faint_the_light(seed, decades):
    made, wanted = np.random.default_rng(seed).random((2, 1, 5, 7))
    found = correlation(torch.from_numpy(made * 10**decades).float(), torch.from_numpy(wanted).float())
    assert found == pytest.approx(np.corrcoef(made.ravel(), wanted.ravel())[0, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((4, 4)), "is black everywhere"),
        (np.ones((2, 2), complex), "no intensity has"),
        (np.ones(5), "the shape"),
    ],
)
def test_a_file_that_is_no_picture_is_refused(tmp_path, values, message):
    np.save(tmp_path / "wanted.npy", values)
    with pytest.raises(d2fab.InputError, match=f"target.picture: .*{message}"):
        plan({"target.picture": tmp_path / "wanted.npy"})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"target.picture": "missing.png"}, "target.picture: .*missing.png"),
        ({"target.size": "23 mm"}, "target.size: the picture leaves the window"),
        ({"target.size": "1 mm"}, "target.size: the picture would have hardly any samples"),
        ({"target.size": "3 deg"}, "target.size: angles are for the far field"),
        ({"target.picture": "square", "target.size": "24 mm", "layers.pixels": 48}, "target.size: .*one grey"),
        ({"layers.cell": 4}, "layers.cell: only layers for target.spots"),
        ({"detectors.scheme": "camera"}, "detectors.scheme: "),
    ],
)
def test_a_picture_that_cannot_be_made_is_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan(overrides)


def test_a_picture_that_diffraction_blurs_away_draws_a_warning():
    assert not [each for each in plan({}).warnings if each.startswith("target")]
    assert any("blurs the picture" in each for each in plan({"layers.spacing": ["0 mm", "9 mm", "90 mm"]}).warnings)
