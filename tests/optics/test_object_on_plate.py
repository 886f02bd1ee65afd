"""A first gap of zero, or nearly: the object's field meets plate 1 as it is."""

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.fabricated import draw_fabricated_stack
from d2fab.runtime.progress import Progress
from d2fab.tolerance.modelled import ModelledStack
from d2fab.train.classification import Classification
from d2fab.train.loop import Run

TOUCHING = {"layers.spacing": ["0 mm", "14 mm", "14 mm"]}


def detector_plane(geometry, thickness, model, objects):
    return ModelledStack(geometry, thickness, model).system.on_detector_plane(torch.from_numpy(objects).float()).numpy()


def random_thickness(geometry):
    return geometry.plate.thickness(np.random.default_rng(0).integers(0, 8, (geometry.layers, *geometry.grid.shape)))


def direct_sum(field, pitch, wavelength, z):
    """The Rayleigh–Sommerfeld integral, from every pixel to every pixel."""
    row, col = (pitch * each.ravel() for each in np.indices(field.shape))
    r = np.sqrt((row[:, None] - row) ** 2 + (col[:, None] - col) ** 2 + z**2)
    response = z / r**2 * (1 / (2 * np.pi * r) + 1 / (1j * wavelength)) * np.exp(2j * np.pi * r / wavelength)
    return (response @ field.ravel()).reshape(field.shape) * pitch**2


@pytest.mark.parametrize("propagation", ["auto", "rayleigh-sommerfeld"])
@pytest.mark.parametrize(("first_gap", "error"), [("0 mm", 1e-5), ("1 um", 5e-3)])
def test_the_object_and_thin_plate_1_act_as_their_product(cases, first_gap, error, propagation):
    overrides = {"layers.spacing": [first_gap, "14 mm", "14 mm"], "layers.propagation": propagation}
    plan = make_plan(cases / "plates.toml", overrides)
    thickness = random_thickness(plan.geometry)
    picture = np.random.default_rng(1).random((20, 20))
    expected = picture
    for heights in thickness:
        expected = direct_sum(expected * np.exp(2j * np.pi * 0.5 * heights / 0.8e-3), 0.6e-3, 0.8e-3, 14e-3)
    (found,) = detector_plane(plan.geometry, thickness, "thin", picture[None])
    assert np.abs(np.abs(found) - np.abs(expected)).max() < error * np.abs(expected).max()
    assert not any("layers.spacing" in warning or "aliases" in warning for warning in plan.warnings)


@pytest.mark.parametrize("base", [0.6e-3, 5e-3], ids=["thin base", "substrate"])
def test_a_gaussian_on_a_flat_thick_plate_spreads_from_its_flat_side(cases, base):
    """In glass of index n, a beam spreads as it would in 1 / n of that much air."""
    overrides = {"layers.count": 1, "layers.spacing": ["0 mm", "14 mm"], "layers.substrate": f"{base - 0.6e-3:g} m"}
    geometry = make_plan(cases / "plates.toml", overrides).geometry
    plate_z, detector_z = geometry.mounts()
    assert plate_z == 0
    x, y = geometry.grid.centres()
    radius_squared = x**2 + y[:, None] ** 2
    waist = 2e-3
    (found,) = detector_plane(geometry, np.full((1, 20, 20), base), "thick", np.exp(-radius_squared / waist**2)[None])
    spread = 1 + 1j * (detector_z - base + base / 1.5) * 0.8e-3 / (np.pi * waist**2)
    expected = 0.96 * np.exp(-radius_squared / (waist**2 * spread)) / spread
    assert np.abs(np.abs(found) - np.abs(expected)).max() < 0.01 * np.abs(expected).max()


def test_real_plates_stand_and_train_alike_for_any_first_gap_that_ends_inside_plate_1(cases):
    gradients = []
    for first_gap in ("0 mm", "0.925 mm"):  # the second is the way from the flat side to the thin model's plane
        overrides = {"layers.spacing": [first_gap, "14 mm", "14 mm"], "train.model": "thick", "check.thick": True}
        plan = make_plan(cases / "plates.toml", overrides | {"train.modes": 4, "train.errors": False})
        assert plan.geometry.mounts() == pytest.approx([0, 14.433e-3, 29.792e-3], abs=1e-6)
        run = Run(plan.design, plan.geometry, Classification(plan.load_dataset().train))
        gradients.append(run.gradient(run.choose_method(Progress(False)), 0, 0.1)[0])
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


def test_no_axial_error_takes_the_object_through_plate_1(cases):
    plan = make_plan(cases / "plates.toml", TOUCHING | {"process.object_axial": "0.3 mm"})
    thickness = random_thickness(plan.geometry)
    rng = np.random.default_rng(0)
    stacks = [draw_fabricated_stack(plan.geometry, thickness, plan.design.process, rng) for _ in range(40)]
    first_gaps = np.array([made.mounting.offsets[1, 2] - made.mounting.offsets[0, 2] for made in stacks])
    assert first_gaps.min() == 0
    assert 10 < np.count_nonzero(first_gaps) < 30
    assert 0.2e-3 < first_gaps.max() <= 0.4e-3


def test_a_build_against_errors_mounts_plate_1_on_the_object(cases, tmp_path):
    overrides = TOUCHING | {"train.errors": True, "check.draws": 2, "check.curve_draws": 0}
    built = d2fab.build(cases / "plates.toml", tmp_path / "out", overrides=overrides, progress=False)
    assert built.manifest["geometry"]["layer_z"] == [0, 0.014]
    assert built.manifest["geometry"]["plate_z"][0] == 0
    assert built.report["tolerance"]["mean"] > 0.9
    assert d2fab.load(built.path).design.layers.spacing == (0, 0.014, 0.014)


def test_a_tiled_panel_with_the_object_on_it_has_a_mirror_in_a_real_place(device_plan_with):
    plan = device_plan_with({"layers.spacing": ["0 mm", "6 mm", "6 mm"], "export.slm.tiled": True})
    assert "nan" not in " ".join([*plan.warnings, *plan.sizes().values()]).split()


@pytest.mark.parametrize("design", ["plates.toml", "panel.toml", "silicon.toml"])
@pytest.mark.parametrize("first_gap", ["0 mm", "1 um", "50 um"])
def test_no_short_first_gap_collides(cases, design, first_gap):
    plan = make_plan(cases / design, {"layers.spacing": [first_gap, "14 mm", "14 mm"]})
    assert min(plan.geometry.clear_gaps()) >= 0


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (TOUCHING | {"export.stl.holder": True}, "export.stl.holder: the object lies on plate 1"),
        ({"layers.spacing": "0 mm"}, "layers.spacing: .* collide"),
        ({"layers.spacing": ["14 mm", "0 mm", "14 mm"]}, "layers.spacing: .* collide"),
        ({"layers.spacing": ["0 mm", "14 mm", "1 um"]}, "layers.spacing: .* collide"),
        ({"layers.spacing": ["-1 mm", "14 mm", "14 mm"]}, "layers.spacing: .* out of range"),
    ],
)
def test_what_cannot_touch_is_refused(cases, overrides, said):
    with pytest.raises(d2fab.InputError, match=said):
        make_plan(cases / "plates.toml", overrides)
