"""Each definite error against something independent of it: moved arrays, other designs and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2fab.design.bench import BenchErrors
from d2fab.design.what_if import read_errors
from d2fab.errors import InputError
from d2fab.optics.beamline import Beamline
from d2fab.optics.mounting import rotate, rotate_heights
from d2fab.tolerance.modelled import ModelledStack


def light(geometry, thickness, model="thin", **errors):
    bench = BenchErrors.of({key.replace("__", "."): value for key, value in errors.items()})
    x, y = map(torch.from_numpy, geometry.grid.centres())
    spot = torch.exp(-((x - 4e-4) ** 2 + y[:, None] ** 2) / (5 * geometry.grid.pitch) ** 2).float()
    return ModelledStack(geometry.with_errors(bench), thickness, model).system.on_detector_plane(spot[None])[0]


def differ(one, other):
    return float((one.abs() - other.abs()).norm() / other.norm())


@pytest.fixture(scope="module")
def geometry(plan_with):
    return plan_with().geometry


@pytest.fixture(scope="module")
def thickness(geometry):
    levels = np.zeros((2, *geometry.grid.shape), int)
    levels[:, 8:-8, 8:-8] = np.random.default_rng(0).integers(8, size=levels[:, 8:-8, 8:-8].shape)
    return geometry.plate.thickness(levels)


def test_plate_that_is_two_pixels_right_and_one_up_is_the_rolled_plate(geometry, thickness):
    rolled = thickness.copy()
    rolled[0] = np.roll(thickness[0], (-1, 2), (0, 1))
    moved = light(geometry, thickness, plate1__x=2 * geometry.grid.pitch, plate1__y=geometry.grid.pitch)
    assert differ(moved, light(geometry, rolled)) < 0.1 < 0.3 < differ(moved, light(geometry, thickness))


def test_plate_that_is_further_along_lengthens_one_gap_and_shortens_the_next(geometry, thickness):
    first, second, last = geometry.gaps
    other = replace(geometry, gaps=(first + 1e-3, second - 1e-3, last))
    assert differ(light(geometry, thickness, "thick", plate1__z=1e-3), light(other, thickness, "thick")) < 1e-3


def test_index_and_depth_give_the_phase_of_their_product(geometry, thickness):
    clear = replace(geometry, plate=replace(geometry.plate, kappa=0))
    by_depth = light(clear, thickness, depth_scale=0.1)
    assert differ(light(clear, thickness, index=0.1 * (clear.plate.n - 1)), by_depth) < 0.02
    assert differ(light(clear, thickness), by_depth) > 0.06


def test_beam_errors_give_the_beam_of_such_a_design(plan_with, geometry):
    errors = {"beam.waist": "5 mm", "beam.curvature": "-40 mm", "beam.tilt_y": "2 deg"}
    designed = plan_with({"light.waist": "5 mm", "light.curvature": "-40 mm", "light.tilt": ["0 deg", "2 deg"]})
    beam = Beamline(geometry.with_errors(read_errors(errors, geometry))).beam
    torch.testing.assert_close(beam[2:-2, 3:-3], Beamline(designed.geometry).beam[2:-2, 3:-3])


def test_beam_is_brightest_at_its_centre(geometry):
    x, y = geometry.grid.centres()
    errors = read_errors({"beam.waist": "4 mm", "beam.x": f"{x[22]} m", "beam.y": f"{y[10]} m"}, geometry)
    assert np.unravel_index(
        Beamline(geometry.with_errors(errors)).beam.abs().numpy().argmax(), geometry.grid.shape
    ) == (10, 22)


def test_gain_scales_one_reading(geometry, thickness):
    def powers(errors):
        system = ModelledStack(geometry.with_errors(errors), thickness, "thin").system
        return system.detectors.powers(system.on_detectors(torch.ones(1, 9, 10)))[0]

    ratios = powers(BenchErrors.of({"detector2.gain": 0.25})) / powers(BenchErrors())
    torch.testing.assert_close(ratios, torch.tensor([1, 1.25, 1]))


def test_heights_turn_as_fields_do():
    x, y = torch.linspace(-1, 1, 40), torch.linspace(-0.75, 0.75, 30)[:, None]
    bump = torch.exp(-((x - 0.4) ** 2 + (y - 0.1) ** 2) / 0.04)
    assert (rotate_heights(bump, 0.3) - rotate(bump + 0j, 0.3).real).norm() < 0.05 * bump.norm()


def test_tilt_of_a_panels_flatness_is_a_ramp_of_phase():
    phase = BenchErrors.of({"plate2.flatness_10": 2, "plate2.flatness_02": 1}).flatness(
        1, np.array([-1, 0.5]), np.zeros(1)
    )
    np.testing.assert_allclose(phase, [[-2.5, 0.5]])


@given(*[st.dictionaries(st.sampled_from("abc"), st.integers(-3, 3))] * 2)
def test_errors_add_key_by_key(one, other):
    total = BenchErrors.of(one) + BenchErrors.of(other)
    assert [total[key] for key in "abc"] == [one.get(key, 0) + other.get(key, 0) for key in "abc"]
    assert total - BenchErrors.of(other) == BenchErrors.of(one)


@pytest.mark.parametrize(
    ("given_errors", "message"),
    [
        ({"plate3.x": "1 mm"}, "of 2 layers has no such error"),
        ({"plate1.x": 0.2}, "no unit"),
        ({"plate1.x": "1 m"}, "at most"),
        ({"index": 1.75}, "difference from the design"),
        ({"index": "nan"}, "difference from the design"),
        ({"plate2.z": "-11 lambda"}, "plate2.z: it would pass through plate1"),
        ({"plate1.z": "11 lambda"}, "plate1.z: it would pass through plate2"),
        ({"kappa": -0.1}, "cannot fall below 0"),
        ({"beam.x": "1 mm"}, "plane wave has no centre"),
        ({"plate1.flatness_20": "1 rad"}, "no such error"),
        ({"Layer1.x": "1 mm", "plate1.x": "1 mm"}, "twice"),
    ],
)
def test_error_that_cannot_be_simulated_is_refused(geometry, given_errors, message):
    with pytest.raises(InputError, match=message):
        read_errors(given_errors, geometry)
