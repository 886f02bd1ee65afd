import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fft import fft2, fftfreq, ifft2

from d2fab.design.earlier import earlier_slices
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.design.sampling import Slices
from d2fab.optics import Field
from d2fab.optics.plates.full_wave import Maxwell
from d2fab.optics.plates.multislice import Multislice
from d2fab.optics.plates.slab import Slab
from d2fab.optics.surfaces import split_pixels

WAVELENGTH = 0.75e-3
K = math.tau / WAVELENGTH
PLATE = Plate(0.66 * WAVELENGTH, 2 * WAVELENGTH, bits=4, n=1.7227, kappa=0.031, n_medium=1, wavelength=WAVELENGTH)
INDEX = complex(PLATE.n, PLATE.kappa)
GRID = Grid(41, 48, 0.53 * WAVELENGTH)
X, Y = (torch.from_numpy(each) for each in np.meshgrid(*GRID.centres()))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def beam(sine=0.0):
    """A Gaussian that is dark at the grid's rim."""
    return torch.exp(-(X**2 + Y**2) / (5 * GRID.pitch) ** 2 + 1j * K * sine * X)[None]


def flat(height):
    return torch.full((1, *GRID.shape), height, dtype=torch.float64)


def through(slab, fields, relief):
    return slab(fields, slab.cut(split_pixels(relief, slab.stride)))


def travel(fields, index, distance):
    down, across = (math.tau * fftfreq(side, GRID.pitch, dtype=torch.float64) for side in GRID.shape)
    axial = torch.sqrt(complex(K * index) ** 2 - down[:, None] ** 2 - across**2)
    return ifft2(fft2(fields) * torch.exp(1j * axial * distance))


def both_faces(plate):
    """Fresnel's field coefficients head on, into the plate and out of it."""
    return 2 * plate.n_medium / (plate.n_medium + plate.n) * 2 * plate.n / (plate.n + plate.n_medium)


def error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 3), st.integers(1, 5), st.floats(0.3, 4), st.data())
def test_backwards_is_the_adjoint_of_forwards(rows, cols, stride, slices, pitch, data):
    shared, blends = data.draw(st.tuples(st.booleans(), st.booleans()))
    torch.manual_seed(0)
    slab = Slab(Grid(rows, cols, pitch * WAVELENGTH), PLATE, stride, Slices(slices, blends))
    relief = torch.rand(1 if shared else 2, rows * stride, cols * stride, dtype=torch.float64)
    cut = slab.cut(relief * (PLATE.top - PLATE.bottom))
    fields, probe = torch.randn(2, 2, rows, cols, dtype=torch.complex128)
    forward, backward = slab(fields, cut), slab.adjoint(probe, cut)
    mismatch = (probe.conj() * forward).sum() - (backward.conj() * fields).sum()
    assert mismatch.abs() < 1e-12 * probe.norm() * forward.norm()


@pytest.mark.parametrize("n_medium", [1, 1.33])
@pytest.mark.parametrize("level", [0, 6, 6.4, 15])
def test_flat_plate_delays_absorbs_and_reflects_as_in_closed_form(level, n_medium):
    plate, thickness = replace(PLATE, n_medium=n_medium), PLATE.bottom + level * PLATE.step
    # The sum over a beam is its one plane wave along the axis.
    factor = through(Slab(GRID, plate, 2), beam(), flat(level * plate.step)).sum() / beam().sum()
    expected = both_faces(plate) * cmath.exp(1j * K * (INDEX * thickness + n_medium * (plate.top - thickness)))
    assert complex(factor) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_flat_plate_passes_a_slanted_beam_as_two_uniform_layers_do(stride):
    relief = 6 * PLATE.step
    inside = travel(beam(0.4), INDEX, PLATE.bottom + relief)
    expected = both_faces(PLATE) * travel(inside, 1, PLATE.top - PLATE.bottom - relief)
    slab = Slab(GRID, PLATE, stride, Slices(PLATE.top_level))  # a height between two slices is exact only head on
    assert error(through(slab, beam(0.4), flat(relief)), expected) < 1e-3


@pytest.mark.parametrize("level", [0, 15])
def test_slanted_beam_walks_as_snell_says(level):
    sine, thickness = 0.4, PLATE.bottom + level * PLATE.step
    power = through(Slab(GRID, PLATE, 2), beam(sine), flat(level * PLATE.step)).abs().square()
    walk = thickness * math.tan(math.asin(sine / PLATE.n)) + (PLATE.top - thickness) * math.tan(math.asin(sine))
    # The beam's own spread of angles adds a few per cent.
    assert float((power * X).sum() / power.sum()) == pytest.approx(walk, rel=0.05)
    assert abs((power * Y).sum() / power.sum()) < 1e-6 * GRID.pitch


def test_deep_base_leaves_its_lead_to_the_gap_before_it():
    plate = replace(PLATE, bottom=5 * WAVELENGTH, top=6 * WAVELENGTH)
    slab = Slab(GRID, plate, 2)
    leaving = through(slab, travel(beam(0.3), INDEX, slab.lead), flat(plate.top - plate.bottom))
    assert slab.lead > 0
    assert error(leaving, both_faces(plate) * travel(beam(0.3), INDEX, plate.top)) < 1e-3


def test_shallow_relief_tends_to_the_thin_mask():
    # Smooth, because a thin mask has no place for the orders that a sharp step sends beyond the pixels' band.
    def shape(grid):
        x, y = (torch.from_numpy(each / GRID.pitch) for each in np.meshgrid(*grid.centres()))
        return (2 + torch.sin(x / 2) + torch.cos(y / 3 + 1))[None] / 4

    def misfit(depth):
        plate = replace(PLATE, bottom=0, top=depth * WAVELENGTH)
        slab, fine = Slab(GRID, plate, 2, Slices(15)), Grid(2 * GRID.rows, 2 * GRID.cols, GRID.pitch / 2)
        leaving = slab(beam(), slab.cut(shape(fine) * plate.top))
        unmasked = both_faces(plate) * cmath.exp(1j * K * plate.top) * beam()
        mask = torch.exp(1j * K * (INDEX - 1) * shape(GRID) * plate.top)
        return error(leaving - unmasked, (mask - 1) * unmasked)

    assert misfit(0.01) < 0.02
    assert misfit(0.01) < misfit(0.1) < misfit(1)


def test_equivalent_mask_of_a_flat_plate_is_its_thin_mask_less_reflection():
    slab = Slab(GRID, PLATE, 2)
    masks = slab.equivalent_masks(slab.cut(split_pixels(flat(6 * PLATE.step), 2)))
    thin = cmath.exp(1j * K * (INDEX - 1) * (PLATE.bottom + 6 * PLATE.step))
    growth = cmath.exp(1j * K * (PLATE.top - sum(PLATE.equivalent_gaps())))
    assert error(masks, torch.full_like(masks, both_faces(PLATE) * thin * growth)) < 1e-9


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-4)])
def test_gradient_equals_finite_differences(dtype, tolerance):
    slab = Slab(Grid(5, 8, GRID.pitch), PLATE, 2)
    fields, probe = torch.randn(2, 3, 5, 8, dtype=torch.complex128)
    # At random, and so clear of the heights between two slices, where the slope steps.
    relief = (torch.randint(16, (1, 5, 8)) + 0.6 * (torch.rand(1, 5, 8, dtype=torch.float64) - 0.5)) * PLATE.step

    def loss(heights):
        return (through(slab, fields, heights) + probe).abs().square().sum()

    heights = relief.to(dtype, copy=True).requires_grad_()
    (gradient,) = torch.autograd.grad(loss(heights), heights)
    nudge = 1e-4 * PLATE.step
    nudges = nudge * torch.eye(relief.numel(), dtype=torch.float64).view(-1, *relief.shape)
    differences = torch.stack([loss(relief + each) - loss(relief - each) for each in nudges]) / (2 * nudge)
    assert error(gradient.flatten(), differences) < tolerance


@pytest.mark.parametrize(
    "settings", [[(2, 15), (4, 15), (8, 15)], [(2, 15), (2, 30), (2, 60)]], ids=["stride", "slices"]
)
def test_each_doubling_changes_the_field_less(settings):
    grid, relief = Grid(12, 15, GRID.pitch), torch.randint(16, (1, 12, 15)).double() * PLATE.step
    slabs = (Slab(grid, PLATE, stride, Slices(count)) for stride, count in settings)
    coarse, fine, finest = (through(slab, torch.ones(1, 12, 15), relief) for slab in slabs)
    assert error(fine, finest) < 0.7 * error(coarse, fine)


def test_six_blended_slices_are_about_as_near_to_maxwells_equations_as_one_for_each_level():
    grid = Grid(16, 16, GRID.pitch)
    levels = torch.nn.functional.avg_pool2d(torch.rand(1, 18, 18), 3, 1)[0]
    relief = (15 * (levels - levels.min()) / (levels.max() - levels.min())).round() * PLATE.step
    light = Field.gaussian_beam(16, waist=5 * GRID.pitch, pitch=GRID.pitch, wavelength=WAVELENGTH)
    assert Slab(grid, PLATE, 2).slices == Slices(6)
    models = Multislice(), Multislice(slices=Slices(15)), Maxwell()
    usual, on_levels, exact = (model.element(PLATE, grid, relief)(light).values for model in models)
    assert error(usual, exact) < 1.1 * error(on_levels, exact)


def test_the_light_changes_smoothly_as_a_height_passes_from_one_slice_to_the_next():
    slab = Slab(GRID, PLATE, 2)
    boundary = 2 * PLATE.relief / slab.slices.count
    below, above = (through(slab, beam(0.6), flat(boundary * factor)) for factor in (1 - 1e-6, 1 + 1e-6))
    assert error(below, above) < 1e-5


@pytest.mark.parametrize(
    ("n", "bits", "top", "pitch", "samples", "then"),
    [
        (1.7227, 8, 2, 0.53, 2, [0.07095 + 0.01446j, -0.08518 - 0.51314j]),
        (1.5, 4, 2.5, 0.53, 2, [0.70241 - 0.01026j, 0.47541 - 0.13059j]),
        (3.42, 4, 1.05, 0.53, 4, [0.08573 - 0.00779j, 0.44614 - 0.42446j]),
        (1.7227, 4, 2, 2, 2, [-0.40512 - 0.18353j, 0.07993 - 0.75524j]),
        (1.7227, 4, 2, 8, 2, [-0.45324 - 0.23648j, 0.14042 - 0.67363j]),
    ],
)
def test_a_build_that_states_no_slices_gets_the_light_that_it_was_judged_by(n, bits, top, pitch, samples, then):
    """The values are two samples of the field, from the code that made such builds."""
    plate = Plate(0.66, top, bits=bits, n=n, kappa=0.03, n_medium=1, wavelength=1)
    levels = torch.arange(80).view(1, 8, 10) ** 2 * 37 % 2**bits
    slab = Slab(Grid(8, 10, pitch), plate, samples, earlier_slices(plate, pitch / samples))
    leaving = through(slab, torch.ones(1, 8, 10), levels.double() * plate.step)
    assert leaving[0, 3, 2:4].tolist() == pytest.approx(then, abs=2e-5)
