"""Laws that the light in any relief must obey."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plate_rows import (
    PITCH,
    RESIN,
    SHALLOW,
    PeriodicGap,
    cosines,
    error,
    mesh_of,
    plane_of,
    random_light,
    random_thickness,
    row_of,
)
from torch.fft import fft2, fftfreq, ifft2

from d2fab.optics.surfaces import split_pixels

SHAPE = (5, 7)  # whose pixels hold every order that travels


def magnetic(light, plane):
    """H × z of the light that has this tangential electric field: cos θ times a TE wave, and a TM wave over cos θ."""
    down, across = (fftfreq(side, plane.pitch / plane.wavelength, dtype=torch.float64) for side in plane.shape)
    sines = torch.stack(torch.broadcast_tensors(across, -down[:, None]))
    waves = fft2(light)
    return ifft2(cosines(plane) * waves + sines * (sines * waves).sum(0) / cosines(plane))


def flux(light, plane):
    return float((light.conj() * magnetic(light, plane)).sum().real)


def travelling(light, plane):
    return ifft2(fft2(light) * (cosines(plane).real > 0))


def kept_energy(plate, thickness, light, tolerance):
    """The share that leaves periodic plates on either side. The light is on the samples, which hold every order."""
    mesh = mesh_of(plate, light.shape[1:], samples=1, pitch=PITCH / 3)
    plane = plane_of(mesh)
    light = travelling(light, plane)
    responses = row_of(mesh, split_pixels(thickness, 3), PeriodicGap(2), tolerance, light.dtype).solve(light).responses
    reflected = flux(responses[0].leaving[0], plane)
    transmitted = flux(responses[-1].leaving[1], plane)
    assert reflected > 0.05 * transmitted
    return (reflected + transmitted) / flux(light, plane)


def test_a_lossless_relief_keeps_the_energy_with_the_default_sampling():
    """A periodic plate traps light. A residual of 0.02 cuts its ringing short, and loses 2%."""
    plate = replace(RESIN, kappa=0)
    light = torch.zeros(2, 48, 54, dtype=torch.complex64)
    light[0] = 1
    assert kept_energy(plate, random_thickness(plate, 1, 16, 18), light, 0.005) == pytest.approx(1, abs=0.01)


def test_two_lossless_cells_keep_the_energy_of_any_light():
    plate = replace(SHALLOW, kappa=0)
    kept = kept_energy(plate, random_thickness(plate, 2, 3, 5), random_light((9, 15)), tolerance=1e-3)
    assert kept == pytest.approx(1, abs=0.01)


def test_light_from_either_side_obeys_lorentz_reciprocity():
    mesh = mesh_of(SHALLOW, SHAPE, samples=2)
    plane = plane_of(mesh)
    row = row_of(mesh, random_thickness(SHALLOW, 2, *SHAPE), PeriodicGap(0.4), tolerance=1e-5)
    before, behind = (random_light(SHAPE, seed) for seed in (1, 2))
    sent_on = row.solve(before).responses[-1].leaving[1]
    sent_back = row.solve(behind, from_behind=True).responses[0].leaving[0]
    assert error((behind * magnetic(sent_on, plane)).sum(), (before * magnetic(sent_back, plane)).sum()) < 1e-3


def test_the_answer_does_not_depend_on_the_background(monkeypatch):
    """The sides are odd. With even ones, the one unpaired harmonic of each sees only the background."""
    mesh = mesh_of(SHALLOW, SHAPE, samples=3)
    thickness = random_thickness(SHALLOW, 1, *SHAPE)
    usual = row_of(mesh, thickness).solve(random_light(SHAPE))
    monkeypatch.setattr("d2fab.optics.maxwell.scatterer._DAMPING", 0.6 + 1.5j)
    other = row_of(mesh, thickness).solve(random_light(SHAPE))
    assert other.sweeps != usual.sweeps
    assert error(other.responses[0].leaving, usual.responses[0].leaving) < 1e-5


@settings(max_examples=5)
@given(rows=st.integers(1, 5), cols=st.integers(2, 6), samples=st.integers(1, 3), seed=st.integers(0, 99))
def test_turning_the_plate_by_a_right_angle_turns_the_light(rows, cols, samples, seed):
    def turned(light):
        x, y = light.rot90(1, (1, 2))
        return torch.stack([-y, x])

    thickness = random_thickness(SHALLOW, 1, rows, cols, seed=seed)
    light = random_light((rows, cols), seed)
    upright = row_of(mesh_of(SHALLOW, (rows, cols), samples), thickness, tolerance=1e-4)
    on_its_side = row_of(mesh_of(SHALLOW, (cols, rows), samples), thickness.rot90(1, (1, 2)), tolerance=1e-4)
    assert error(on_its_side(turned(light)), turned(upright(light))) < 1e-3
