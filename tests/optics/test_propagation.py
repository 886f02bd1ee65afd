"""Both methods of propagation against closed forms and a direct sum. Lengths are in wavelengths."""

import numpy as np
import pytest
import torch
from scipy.special import j1

from d2fab.design.grid import Grid
from d2fab.design.light import Light
from d2fab.optics.beam import illumination
from d2fab.optics.propagation import angular_spectrum, convolve, rayleigh_sommerfeld, transfer_function

both_methods = pytest.mark.parametrize("method", [rayleigh_sommerfeld, angular_spectrum])
all_shapes = pytest.mark.parametrize("shape", [(96, 96), (97, 97), (90, 113)])


def propagated(field, response):
    return convolve(torch.as_tensor(field).to(torch.complex128), transfer_function(response, response.shape)).numpy()


def coordinates(grid):
    """Written out here, so that the tests do not lean on the convention that they check."""
    rows, cols = np.indices(grid.shape)
    return (cols - (grid.cols - 1) / 2) * grid.pitch, ((grid.rows - 1) / 2 - rows) * grid.pitch


def centroid(field, grid):
    intensity = np.abs(field) ** 2
    return [(axis * intensity).sum() / intensity.sum() for axis in coordinates(grid)]


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(8, 8), (9, 9), (6, 11)])
@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.8)])
def test_convolution_equals_the_direct_sum_without_wrap_round(shape, shift):
    grid, z = Grid(*shape, 0.53), 3.0
    rng = np.random.default_rng(0)
    field = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    x, y = (axis.ravel() for axis in coordinates(grid))
    r = np.sqrt((x[:, None] + shift[0] - x) ** 2 + (y[:, None] + shift[1] - y) ** 2 + z**2)
    weights = z / r**2 * (1 / (2 * np.pi * r) + 1 / 1j) * np.exp(2j * np.pi * r) * grid.pitch**2
    expected = (weights @ field.ravel()).reshape(shape)
    assert relative_error(propagated(field, rayleigh_sommerfeld(grid, 1, z, shift)), expected) < 1e-12


@both_methods
@all_shapes
def test_gaussian_beam_keeps_its_closed_form(method, shape):
    grid, waist, z = Grid(*shape, 0.6), 6.0, 60.0
    x, y = coordinates(grid)
    spread = 1 + 1j * z / (np.pi * waist**2)
    expected = np.exp(-(x**2 + y**2) / (waist**2 * spread) + 2j * np.pi * z) / spread
    start = illumination(grid, Light.model_construct(waist=waist), 1)
    assert relative_error(propagated(start, method(grid, 1, z)), expected) < 3e-3  # the closed form is paraxial


@both_methods
@all_shapes
def test_converging_wave_through_a_round_hole_makes_an_airy_pattern(method, shape):
    grid, radius, focus = Grid(*shape, 2.0), 60.0, 1500.0
    r = np.hypot(*coordinates(grid))
    start = illumination(grid, Light.model_construct(curvature=-focus), 1).numpy() * (r <= radius)
    v = 2 * np.pi * radius * np.maximum(r, 1e-9) / focus
    expected = (np.pi * radius**2 / focus * 2 * j1(v) / v) ** 2
    assert relative_error(np.abs(propagated(start, method(grid, 1, focus))) ** 2, expected) < 0.02


@both_methods
@all_shapes
@pytest.mark.parametrize("thickens", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_blazed_grating_bends_light_towards_its_thick_side(method, shape, thickens):
    grid, period, z = Grid(*shape, 0.5), 4.0, 30.0
    x, y = coordinates(grid)
    start = np.exp(-(x**2 + y**2) / 36 + 2j * np.pi * (thickens[0] * x + thickens[1] * y) / period)
    walk = z * np.tan(np.arcsin(1 / period))
    assert centroid(propagated(start, method(grid, 1, z)), grid) == pytest.approx(walk * np.array(thickens), abs=0.03)


def test_tilted_beam_travels_at_its_angles():
    grid = Grid(90, 113, 0.5)
    start = illumination(grid, Light.model_construct(waist=6.0, tilt=(0.1, -0.05)), 1)
    assert centroid(propagated(start, rayleigh_sommerfeld(grid, 1, 40)), grid) == pytest.approx([4.02, -2.01], abs=0.02)


@both_methods
def test_a_window_moved_by_whole_pixels_sees_the_same_light(method):
    grid = Grid(40, 51, 0.5)
    x, y = coordinates(grid)
    start = np.exp(-((x - 1) ** 2 + (y + 2) ** 2) / 4)
    centred, moved = (propagated(start, method(grid, 1, 9, shift)) for shift in [(0, 0), (1.0, 0.5)])
    assert relative_error(moved[1:, :-2], centred[:-1, 2:]) < 1e-9


def test_angular_spectrum_holds_in_a_gap_where_the_sampled_response_aliases():
    grid, waist, z = Grid(64, 64, 4.0), 24.0, 30.0
    r2 = np.hypot(*coordinates(grid)) ** 2
    spread = 1 + 1j * z / (np.pi * waist**2)
    start, expected = np.exp(-r2 / waist**2), np.exp(-r2 / (waist**2 * spread) + 2j * np.pi * z) / spread
    assert relative_error(propagated(start, angular_spectrum(grid, 1, z)), expected) < 1e-4
    assert relative_error(propagated(start, rayleigh_sommerfeld(grid, 1, z)), expected) > 0.5


def test_evanescent_waves_decay_at_their_rate():
    grid, frequency, z = Grid(128, 128, 0.2), 1.5, 0.2
    x, y = coordinates(grid)
    start = np.exp(-(x**2 + y**2) / 16 + 2j * np.pi * frequency * x)
    decay = np.abs(propagated(start, angular_spectrum(grid, 1, z))).max() / np.abs(start).max()
    assert decay == pytest.approx(np.exp(-2 * np.pi * z * np.sqrt(frequency**2 - 1)), rel=0.03)


@both_methods
def test_light_that_leaves_the_window_is_lost(method):
    grid = Grid(64, 64, 0.5)
    x, y = coordinates(grid)
    start = np.exp(-(x**2 + y**2) / 25 + 2j * np.pi * 0.5 * x)
    for z in (110, 220):  # a periodic model of two or four windows would bring the beam back to the centre
        assert (np.abs(propagated(start, method(grid, 1, z))) ** 2).sum() < 1e-3 * (np.abs(start) ** 2).sum()


@both_methods
@pytest.mark.parametrize("slant", [(0.4, 0), (-0.2, 0.3)])
def test_slanted_beam_is_the_direct_sum_between_its_real_places(method, slant):
    grid, z, shift = Grid(40, 47, 3.0), 900.0, (4.0, -7.0)
    x, y = coordinates(grid)
    envelope = np.exp(-((x - 9) ** 2 + 2 * (y + 5) ** 2) / 14**2)
    ramp = np.exp(2j * np.pi * (slant[0] * x + slant[1] * y))
    normal = z * np.sqrt(1 - slant[0] ** 2 - slant[1] ** 2)
    dx = (x + shift[0] + z * slant[0])[..., None] - x.ravel()
    dy = (y + shift[1] + z * slant[1])[..., None] - y.ravel()
    r = np.sqrt(dx**2 + dy**2 + normal**2)
    kernel = normal / r**2 * (1 / (2 * np.pi * r) - 1j) * np.exp(2j * np.pi * r) * grid.pitch**2
    expected = kernel @ (envelope * ramp).ravel() / ramp * np.exp(-2j * np.pi * np.dot(slant, shift))
    assert relative_error(propagated(envelope, method(grid, 1, z, shift, slant)), expected) < 1e-3
    assert relative_error(propagated(envelope, method(grid, 1, z, shift)), expected) > 0.1
