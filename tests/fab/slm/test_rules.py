import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2fab.compiler.plan import make_plan
from d2fab.errors import InputError
from d2fab.fab.exports import format_named

SEPARATE = {"export.slm.tiled": False}


def violations(plan):
    return list(format_named("slm").violations(plan.design, plan.geometry, None))


@pytest.mark.parametrize("setting", [{"flatness": "a.bmp"}, {"offset": [1, 0]}, {"carrier": "1 mm"}, {"tiled": True}])
def test_what_needs_a_whole_frame_needs_a_device(plan_with, setting):
    with pytest.raises(InputError, match=rf"export\.slm\.{next(iter(setting))}: .*name a \[device\]"):
        plan_with({"export": {"slm": setting}})


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"device.incidence": "1 deg"}, "device.incidence: .*overlap"),
        ({"device.incidence": "0 deg"}, "device.incidence: .*overlap"),
        ({"device.incidence": "5 deg"}, "device.incidence: .*of the panel's 121 columns"),
        ({"layers.spacing": ["6 mm", "6 mm", "7 mm", "6 mm"]}, 'layers.spacing: .*"6 mm"'),
        ({"layers.count": 7}, "layers.pixels: .*at most 8 columns"),
        ({"device.reflective": False, "device.incidence": "0 deg"}, "export.slm.tiled: only a reflective"),
        ({"export.slm.carrier": "16 um"}, "export.slm.carrier: .*cannot show a blaze"),
        ({"export.slm.carrier": "32 um"}, "export.slm.carrier: .*of the panel's 50 rows"),
        ({"export.slm.carrier": ["1 mm"]}, "export.slm.carrier: .*wrong shape"),
        ({"export.slm.carrier": "32 um", "light.wavelength": "20 um"}, "export.slm.carrier: .*into the panel's plane"),
        ({"export.slm.offset": [18, 0]}, "export.slm.offset: .*within 17 rows and 18 columns"),
        ({"export.slm.offset": [0, 10**30]}, "export.slm.offset"),
        ({"export.slm.offset": 3}, "export.slm.offset: .*wrong shape"),
        ({"export.slm.sign": 0}, "export.slm.sign: must be 1"),
        ({"export.slm.lut": ["a", "b"]}, "export.slm.lut: has 2 files"),
        ({"export.slm.lut": "a", "export.slm.grey_2pi": 200}, "export.slm.grey_2pi: .*remove"),
        (SEPARATE | {"export.slm.fold_mirror": "1 mm"}, "export.slm.fold_mirror: only tiled"),
    ],
)
def test_what_cannot_be_written_is_refused(panel_plan, overrides, words):
    with pytest.raises(InputError, match=words):
        panel_plan(overrides)


@given(degrees=st.floats(0, 1) | st.floats(10, 45), layers=st.integers(2, 6))
def test_the_values_that_a_refusal_gives_do_fit(panel_plan, degrees, layers):
    asked = {"device.incidence": f"{degrees:.3f} deg", "layers.count": layers}
    with pytest.raises(InputError) as refusal:
        panel_plan(asked)
    fixes = re.findall(r'(\w+\.\w+) = "([^"]+)"', str(refusal.value))
    assert fixes
    for key, value in fixes:
        panel_plan(asked | {key: value})


def test_the_carrier_that_a_refusal_gives_does_fit(panel_plan):
    with pytest.raises(InputError) as refusal:
        panel_plan(carrier="20 um")
    panel_plan(carrier=re.search(r'"(.+)"', str(refusal.value))[1])


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"export.slm.carrier": "64 um"},
        {"layers.count": 1},
        {"layers.spacing": ["3 mm", "6 mm", "6 mm", "3 mm"]},
        {"light.wavelength": "3 um"},  # the user's own device may be of another kind
        SEPARATE | {"layers.spacing": "12 mm"},
        SEPARATE | {"device.incidence": "0 deg"},
        SEPARATE | {"device.incidence": "30 deg", "export.slm.grey_2pi": 230},
    ],
)
def test_a_bench_that_can_be_built_breaks_no_rule(panel_plan, overrides):
    assert violations(panel_plan(overrides)) == []


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"device.name": "holoeye-pluto-2", "light.wavelength": "3 um"}, "350 nm to 2 um, not at 3 um"),
        (SEPARATE | {"device.incidence": "30 deg"}, "at 30 deg"),
        (SEPARATE | {"layers.spacing": "12 mm", "export.slm.carrier": "24 um"}, "along y is 3 pixels"),
        ({"export.slm.fold_mirror": "0.3 mm"}, "between layers 1 and 2; .*121.7 um wider"),
        ({"export.slm.fold_mirror": "0.8 mm"}, "from the object; .*narrower"),
        ({"layers.spacing": ["1 mm", "6 mm", "6 mm", "6 mm"]}, "the object is in the way .*gap 1"),
        ({"layers.spacing": ["6 mm", "6 mm", "6 mm", "1 mm"]}, "the camera is in the way .*gap 4"),
        (SEPARATE | {"layers.spacing": "10 mm"}, "panel 1 is in the way of panel 3.*tiled = true"),
    ],
)
def test_a_broken_rule_says_where_and_what_to_change(panel_plan, overrides, words):
    assert re.search(words, "\n".join(violations(panel_plan(overrides))))


def test_training_knows_how_far_whole_pixels_put_each_tile_off_the_axis(panel_plan, written):
    plan = panel_plan({"device.incidence": "2.48 deg"})
    in_files = [tile["off_axis"][0] for tile in written(plan)[2]["tiles"]]
    assert max(map(abs, in_files)) > 2e-6
    assert [tile.off_axis[0] for tile in plan.geometry.tiles] == pytest.approx(in_files, abs=1e-11)


@pytest.mark.parametrize(
    ("overrides", "least", "most", "warned"),
    [
        ({}, 1.7, 3, False),  # 1.6 GB were measured for the frames alone
        (SEPARATE | {"layers": {"count": 2, "pixels": 500, "spacing": "20 mm"}}, 8.1, 12, True),  # and 8.1 GB
        (SEPARATE | {"layers": {"count": 2, "pixels": [1080, 1920], "spacing": "0.2 m"}}, 50, 99, True),
        (SEPARATE | {"layers": {"count": 3, "pixels": 96, "spacing": "0.2 m"}}, 50, 99, True),  # light fills the panel
    ],
)
def test_frames_that_are_costly_to_simulate_are_announced_before_training(repository, overrides, least, most, warned):
    as_measured = {"device.incidence": "7.00754 deg", "detectors.size": "96 um", "detectors.field": "800 um"}
    layers = {"count": 4, "pixels": 96, "pitch": "16 um", "spacing": ["10 mm", "20 mm", "20 mm", "20 mm", "10 mm"]}
    plan = make_plan(repository / "designs/mnist_slm.toml", as_measured | {"layers": layers} | overrides)
    assert least < float(plan.sizes()["memory"].split()[-2]) < most
    assert any("simulating the whole frames takes" in warning for warning in plan.warnings) == warned
