"""A mask from the user's file."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

import d2fab
from d2fab.design.grid import Grid
from d2fab.optics import Field, FreeSpace, Plane, System
from d2fab.optics.elements.own_mask import OwnMask


def saved(folder, values):
    np.save(folder / "mask.npy", values)
    return folder / "mask.npy"


def placed(path):
    return {"kind": "mask", "gap": 1, "at": "4 lambda", "file": str(path), "size": "16 lambda"}


@pytest.mark.usefixtures("plain_torch")
def test_a_grating_makes_its_image_again_at_the_talbot_distance_and_a_moved_one_half_way(tmp_path):
    period = 16
    x = (np.arange(1280) - 639.5) * 0.4  # the file's pixels are finer than the light's
    mask = OwnMask(saved(tmp_path, np.tile(0.5 + 0.5 * np.cos(2 * np.pi * x / period), (1280, 1))), size=512)
    light = Field.gaussian_beam(256, waist=200, pitch=2, wavelength=1)
    talbot = 1 / (1 - np.sqrt(1 - period**-2.0))
    fringes = np.sinc(2 / period) * torch.cos(2 * np.pi * light.plane.x[0, 124:132] / period)
    for distance, sign in ((talbot, 1), (talbot / 2, -1)):
        found = System(mask, FreeSpace(distance))(light).values[128, 124:132].abs()
        assert found.tolist() == pytest.approx((0.5 + 0.5 * sign * fringes).tolist(), abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_any_sampling_keeps_the_masks_integral_and_is_opaque_round_it(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    values = rng.random(shape) * np.exp(1j * rng.random(shape))
    grid = Grid(*rng.integers(30, 60, 2).tolist(), rng.uniform(0.5, 2))
    found = OwnMask(saved(tmp_path, values), size=11).transmission(Plane(grid, 1))
    assert complex(found.sum()) * grid.pitch**2 == pytest.approx(values.sum() * (11 / max(shape)) ** 2, rel=1e-5)
    assert not found[0].any()


@pytest.mark.parametrize(("mode", "name"), [("1", "a.bmp"), ("L", "a.tif"), ("P", "a.gif"), ("RGBA", "a.PNG")])
def test_a_picture_stands_upright_with_white_clear(tmp_path, mode, name):
    greys = np.uint8([[255, 0, 0], [255, 255, 0]])
    Image.fromarray(greys).convert(mode).save(tmp_path / name)
    found = OwnMask(tmp_path / name, size=3).transmission(Plane(Grid(2, 3, 1), 1))
    assert found.tolist() == (greys / 255).tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.full((4, 4), 255), "values up to 255, and a mask cannot add light"),
        (np.zeros((4, 4)), "opaque everywhere"),
        (np.ones((2, 4, 4)), r"has the shape \[2, 4, 4\]"),
        (np.ones((1, 4097)), "each from 1 to 4,096"),
        (np.full((4, 4), np.nan), "other than finite numbers"),
        (np.full((4, 4), "a"), "other than finite numbers"),
        (np.full((4, 4), None), "holds Python objects"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(design_file, tmp_path, values, message):
    path = tmp_path / "missing.npy" if values is None else saved(tmp_path, values)
    with pytest.raises(d2fab.InputError, match=f"elements.file: element 1: .*{message}"):
        d2fab.build(design_file, tmp_path / "out", overrides={"elements": [placed(path)]}, progress=False)
    assert not (tmp_path / "out").exists()


def test_a_build_is_judged_through_its_mask_and_opens_without_the_file(design_file, tmp_path):
    def build():
        return d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False)

    path = saved(tmp_path, np.ones((5, 5)))
    window = {"kind": "window", "gap": 2, "at": "5 lambda", "thickness": "5 lambda", "n": 1.5}
    overrides = {"elements": [window, placed(path)], "train.model": "thin", "train.steps": 2, "export": {"gds": {}}}
    overrides |= {"check": {"draws": 0, "thick": False}, "train.method": "images", "train.batch": 8}
    clear = build()
    for page in ("report.html", "gds/assembly.html"):  # both number the elements as the design lists them
        assert re.search(r"window \(?E1", (clear.path / page).read_text(encoding="utf-8"))
    saved(tmp_path, np.full((5, 5), 0.5j))
    for ask in (clear.check, clear.evaluate):
        with pytest.raises(d2fab.InputError, match="elements: a file that it names has changed"):
            ask()
    dim = build()
    assert dim.report["efficiency"] == pytest.approx(clear.report["efficiency"] / 4, rel=0.1)
    path.unlink()
    opened = d2fab.load(dim.path)
    assert opened.report == dim.report
    for ask in (opened.check, opened.evaluate):
        with pytest.raises(d2fab.InputError, match="elements: a file that it names has gone"):
            ask()


@pytest.mark.parametrize(("size", "warned"), [("12 um", True), ("12 mm", False), ("12 m", True)])
def test_a_size_in_the_wrong_unit_draws_a_warning(plan_with, tmp_path, size, warned):
    plan = plan_with({"elements": [placed(saved(tmp_path, np.ones((4, 4)))) | {"size": size}]})
    assert any(each.startswith("elements.size") for each in plan.warnings) == warned
