from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2fab import InputError
from d2fab.compiler.plan import make_plan
from d2fab.design.detectors import place_detectors
from d2fab.design.grid import Grid
from d2fab.design.schema import Detectors

WAVE = 0.75e-3


@pytest.fixture
def published(repository):
    return lambda overrides=None: make_plan(repository / "designs" / "mnist_shift.toml", overrides)


def test_first_pixel_is_top_left_and_the_axis_is_the_centre():
    x, y = Grid(2, 3, 2.0).centres()
    assert (x.tolist(), y.tolist()) == ([-2, 0, 2], [1, -1])


def test_published_design_has_its_published_sizes(published):
    geometry = published().geometry
    assert (geometry.grid.width, geometry.plate.step) == pytest.approx((79.5e-3, 67e-6))
    assert geometry.planes() == pytest.approx(np.arange(1, 7) * 30e-3)
    assert set(geometry.methods) == {"rayleigh-sommerfeld"}


def test_mounting_allows_for_the_material(published):
    mounts = np.array(published().geometry.mounts()) / WAVE
    as_air = 1.33 / 1.7227 + (2 - 1.33)  # mean thickness in material, and the rest of the plate's height in air
    assert np.diff(mounts[:5]) == pytest.approx(40 + 2 - as_air)
    assert mounts[-1] == pytest.approx(240 + 5 * (2 - as_air))
    assert mounts[0] == pytest.approx(40 - 0.84, abs=0.01)


def test_substrate_thickens_the_plates_and_moves_the_mounts(published):
    bare, backed = published().geometry, published({"layers.substrate": "3 mm"}).geometry
    assert backed.plate.heights == pytest.approx(bare.plate.heights + 3e-3)
    moved = np.subtract(backed.mounts(), bare.mounts())
    assert moved[:5] == pytest.approx(-3e-3 / 1.7227 + np.arange(5) * 3e-3 * (1 - 1 / 1.7227))
    assert np.diff([0, *backed.mounts()]) == pytest.approx(np.add(backed.clear_gaps(), [0, *[4.5e-3] * 5]))


@pytest.mark.parametrize(
    ("overrides", "model"),
    [
        ({}, "thick"),
        ({"export": {"gds": {}}}, "thick"),
        ({"export": {"slm": {}}}, "thin"),
        ({"process.name": "slm"}, "thin"),
        ({"layers.pitch": "4 lambda"}, "thick"),
        ({"train.model": "thin"}, "thin"),
    ],
)
def test_plates_that_will_be_made_are_trained_thick(published, overrides, model):
    assert published(overrides).design.train.model == model


def test_binary_masks_are_refused_for_uneven_print_layers_only(published):
    with pytest.raises(InputError, match=r"export\.gds: binary masks make even steps"):
        published({"process.name": "polyjet"})
    even = published({"process.name": "resin", "layers.thickness": ["0.5 mm", "1.625 mm"]}).geometry.plate
    assert (even.uneven, even.step) == ((), pytest.approx(75e-6))
    with pytest.raises(InputError, match=r"layers\.print_layer: a relief of 1.005 mm is flat"):
        published({"layers.print_layer": "2 mm"})


def test_auto_thickness_divides_one_wave_evenly(published):
    plate = published(
        {"layers.thickness": ["1 mm", "auto"], "layers.bits": 2, "material.n_medium": 1.2227}
    ).geometry.plate
    assert plate.top == pytest.approx(1e-3 + 0.75 * WAVE / 0.5)


def test_short_gaps_use_the_angular_spectrum(published):
    geometry = published({"layers.count": 2, "layers.spacing": ["36 lambda", "38 lambda", "5 lambda"]}).geometry
    assert geometry.methods == ("angular-spectrum", "rayleigh-sommerfeld", "angular-spectrum")


@given(classes=st.integers(2, 60), scheme=st.sampled_from(["standard", "differential"]), pixels=st.integers(60, 99))
def test_any_number_of_detectors_fits_the_field_apart(classes, scheme, pixels):
    detectors = place_detectors(Detectors.model_construct(scheme=scheme), classes, Grid(pixels, 77, 1.0), 50.0)
    signs = (1, -1) if scheme == "differential" else (1,)
    assert [(each.sign, each.label) for each in detectors] == [(sign, n) for sign in signs for n in range(classes)]
    assert all(max(abs(each.x), abs(each.y)) + each.size / 2 <= 25 for each in detectors)
    assert all(max(abs(a.x - b.x), abs(a.y - b.y)) >= a.size for a, b in combinations(detectors, 2))


def physics(plan):
    return [warning for warning in plan.warnings if not warning.startswith("export.")]


def test_published_design_has_no_physics_warning_and_no_slm_can_show_it(published):
    assert published().warnings == []
    warnings = published({"export": {"gds": {}, "slm": {}}}).warnings
    assert any("no usual SLM" in warning and "0.53 wavelengths" in warning for warning in warnings)
    assert any(warning.startswith("export.gds") and "1.005 mm deep" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"layers.pitch": "1.5 lambda", "layers.spacing": "900 lambda", "train.model": "thin"}, "sampling is coarse"),
        ({"input.size": "10 lambda"}, "too coarse for pictures"),
        ({"detectors.size": "0.3 lambda"}, "too coarse for detectors"),
        ({"layers.spacing": "30 lambda", "layers.propagation": "rayleigh-sommerfeld"}, "aliases"),
        ({"layers.spacing": "30 lambda"}, "too close to connect all pixels"),
        ({"material.n": 1.457}, "spans only 0.61 of a wave"),
        ({"layers.bits": 1}, "2 levels over 0.97 waves"),
        ({"layers.thickness": ["0.66 lambda", "9 lambda"]}, "repeat phases or miss some"),
        ({"light.waist": "0.01 mm"}, "beam under one pixel"),
        ({"light.curvature": "-30 lambda"}, "aliases at the object's edge"),
        ({"robustness.shift": "27 lambda"}, "can leave the window"),
        ({"robustness.scale": 0.3, "robustness.rotation": "40 deg"}, "can leave the window"),
        ({"light.wavelength": "633 nm", "export": {"gds": {}}}, "contact mask cannot make a pitch of 335.5 nm"),
        (
            {"light.wavelength": "633 nm", "export": {"stl": {}, "gds": {}}, "process.name": "lithography"},
            "needs a two-photon printer",
        ),
    ],
)
def test_doubtful_designs_are_warned_of(published, overrides, words):
    assert any(words in warning for warning in published(overrides).warnings)
    assert not any(words in warning for warning in published().warnings)


def test_wide_pixels_need_not_connect_across_gaps_that_the_beam_cannot_be_aimed_over(published):
    def spacing_warnings(overrides):
        wide = {"light.wavelength": "633 nm", "layers.pitch": "12 um", "layers.spacing": "12 mm"}
        return [each for each in published(wide | overrides).warnings if each.startswith("layers.spacing")]

    assert not spacing_warnings({})
    assert spacing_warnings({"process.beam_tilt": "0.005 deg"})
    assert spacing_warnings({"layers.spacing": "2 mm"})


def test_a_design_that_fits_a_real_panel_gets_no_format_warning(published):
    panel = {"light.wavelength": "633 nm", "layers.pitch": "16 um", "layers.spacing": "0.2 m", "export": {"slm": {}}}
    sizes = {"input.size": "2 mm", "detectors.field": "2 mm", "detectors.size": "0.2 mm"}
    plan = published(panel | sizes)
    assert plan.warnings == physics(plan)


def test_a_setting_for_printing_asks_for_no_masks_that_print_layers_rule_out(published):
    assert list(
        published({"export": {}, "process.name": "resin", "export.stl.mirror": True}).design.export.formats()
    ) == [
        "stl",
        "slm",
    ]
    with pytest.raises(InputError, match="binary masks make even steps"):
        published({"export": {}, "process.name": "resin", "export.gds.mirror": True})
