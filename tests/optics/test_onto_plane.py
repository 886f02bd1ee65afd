import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2fab.optics import Detectors, FarField, Field, FreeSpace, ScaledFreeSpace
from d2fab.optics.constant import Constant

DOUBLE = torch.complex128


def rough_field(seed, shape=(6, 9), pitch=1.0, wavelength=0.8):
    rng = np.random.default_rng(seed)
    return Field(rng.normal(size=shape) + 1j * rng.normal(size=shape), pitch, wavelength)


def test_a_gaussian_beam_spreads_by_its_wavelength_over_pi_times_its_waist_and_keeps_its_power():
    beam = Field.gaussian_beam(64, waist=60e-6, pitch=8e-6, wavelength=633e-9, dtype=DOUBLE)
    far = FarField(81, 3e-4)(beam)
    spread = 633e-9 / (math.pi * 60e-6)
    expected = torch.exp(-2 * (far.plane.radius / spread) ** 2)
    assert torch.allclose(far.intensity() / far.intensity().max(), expected, atol=1e-5)
    assert far.power() == pytest.approx(float(beam.power()), rel=1e-4)


def test_a_beam_that_is_tilted_right_and_down_lands_right_and_down():
    beam = Field.gaussian_beam(48, waist=8, pitch=1, wavelength=1, tilt=(math.asin(0.3), math.asin(-0.1)))
    far = FarField(41, 0.02)(beam).intensity()
    assert divmod(int(far.argmax()), 41) == (25, 35)
    followed = FarField(41, 0.02, centre=(0.3, -0.1))(beam).intensity()
    assert divmod(int(followed.argmax()), 41) == (20, 20)


@pytest.mark.parametrize(
    ("steps", "order", "share"), [(2, 1, 4 / math.pi**2), (2, 3, 4 / (3 * math.pi) ** 2), (4, 1, 8 / math.pi**2)]
)
def test_a_staircase_of_flat_pixels_has_the_textbooks_orders(steps, order, share):
    beam = Field.gaussian_beam(64, waist=10, pitch=1, wavelength=0.1, dtype=DOUBLE)
    grating = beam.with_values(beam.values * torch.exp(1j * math.tau * torch.arange(64) / steps))
    far = FarField((31, 401), 0.001, flat_pixels=True)(grating)
    power = Detectors([(order * 0.1 / steps, 0)], 0.024)(far)
    assert power / beam.power() == pytest.approx(share, rel=0.005)


def test_a_steep_wave_carries_its_cosine_and_more_if_it_is_polarised_in_its_plane_of_incidence():
    tilt = math.radians(45)
    beam = Field.gaussian_beam(128, waist=6, pitch=0.4, wavelength=1, tilt=(tilt, 0), dtype=DOUBLE)
    element = FarField(199, 0.01)
    far = element(beam)
    assert far.power() / beam.power() == pytest.approx(math.cos(tilt), rel=0.01)
    dark = torch.zeros_like(far.values)
    for components, factor in (((far.values, dark), 1 / math.cos(tilt)), ((dark, far.values), math.cos(tilt))):
        flowing = far.with_values(element.as_power_flow(torch.stack(components))).power().sum()
        assert flowing / beam.power() == pytest.approx(factor, rel=0.02)


def test_on_a_slanted_panel_a_grating_turns_the_beam_by_the_grating_equation():
    incidence = math.radians(30)
    envelope = Field.gaussian_beam(96, waist=14, pitch=1, wavelength=0.1, tilt=(math.asin(0.02), 0), dtype=DOUBLE)
    far = FarField((41, 201), 4e-4, slant=(math.sin(incidence), 0))(envelope)
    mean = (far.intensity() * far.plane.x).sum() / far.intensity().sum()
    assert math.asin(mean) == pytest.approx(math.asin(0.52) - incidence, rel=1e-3)
    assert far.power() == pytest.approx(float(envelope.power()), rel=2e-3)


@pytest.mark.parametrize(("distance", "pitch"), [(20, 0.3), (60, 4.0), (900, 30.0)])
def test_a_scaled_plane_has_the_light_of_a_direct_sum(distance, pitch):
    source = rough_field(0, pitch=0.5, wavelength=1)
    source = source.with_values(source.values * torch.exp(-((source.plane.radius / 1.2) ** 2)))
    arrived = ScaledFreeSpace(distance, (7, 10), pitch, offset=(0.4, -0.7, 0))(source)
    x = (arrived.plane.x + 0.4)[:, :, None, None] - source.plane.x
    y = (arrived.plane.y - 0.7)[:, :, None, None] - source.plane.y
    r = torch.sqrt(x**2 + y**2 + distance**2)
    response = distance / r**2 * (1 / (math.tau * r) - 1j) * torch.exp(1j * math.tau * r) * 0.5**2
    direct = (response * source.values).sum((2, 3))
    assert (arrived.values - direct).norm() < 0.005 * direct.norm()


def test_a_scaled_plane_of_the_same_samples_is_free_space_even_close_by():
    beam = Field.gaussian_beam((24, 30), waist=3, pitch=1, wavelength=0.9, tilt=(0.1, 0), dtype=DOUBLE)
    assert torch.allclose(ScaledFreeSpace(2.5, (24, 30), 1)(beam).values, FreeSpace(2.5)(beam).values, atol=1e-4)


@settings(max_examples=15)
@given(st.integers(0, 99), st.sets(st.integers(0, 34), min_size=1), st.booleans())
def test_a_few_samples_are_those_of_the_whole_plane(seed, pixels, is_far):
    element = FarField((5, 7), 0.1, True, offset=(0.1, 0.2, 0.3)) if is_far else ScaledFreeSpace(9, (5, 7), 2)
    light = rough_field(seed)
    chosen = torch.tensor(sorted(pixels))
    assert torch.allclose(element.on_samples(light, Constant(chosen)), element(light).values.flatten()[chosen])


def test_a_round_detector_reads_the_encircled_power_of_a_gaussian_beam():
    beam = Field.gaussian_beam(80, waist=12, pitch=1, wavelength=1, dtype=DOUBLE)
    assert Detectors([(0, 0)], 21.3, "round")(beam) / beam.power() == pytest.approx(
        1 - math.exp(-2 * (10.65 / 12) ** 2), rel=2e-3
    )


@settings(max_examples=25)
@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(0.2, 9))
def test_a_round_detector_has_its_area_wherever_it_lies(x, y, size):
    even = Field.plane_wave((16, 17), pitch=1, wavelength=1, dtype=DOUBLE)
    assert Detectors([(x, y), (0, 0)], size, "round")(even).tolist() == pytest.approx([math.pi * size**2 / 4] * 2)
