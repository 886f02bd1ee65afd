"""A flat slab, against closed forms. Lengths are in wavelengths, unless they are a design's."""

import cmath
import math

import numpy as np
import pytest
import torch

import d2fab
from d2fab.optics import Field, FreeSpace, System, Window
from d2fab.tolerance.modelled import ModelledStack

WAVE = 0.75e-3
pytestmark = pytest.mark.usefixtures("plain_torch")


def window(gap, at, thickness, **keys):
    return {"kind": "window", "gap": gap, "at": f"{at} lambda", "thickness": f"{thickness} lambda", "n": 2} | keys


def beam(waist=8):
    return Field.gaussian_beam(96, waist=waist, pitch=1, wavelength=1, dtype=torch.complex128)


@pytest.mark.parametrize("n", [0.8, 1.5, 3.42])
def test_a_beam_spreads_as_it_would_in_the_thickness_over_n(n):
    light = beam()
    start = -1j * math.pi * 8**2
    end = start + 20 + 150 / n
    spread = start / end * torch.exp(1j * math.pi * light.plane.radius**2 / end)
    expected = 4 * n / (n + 1) ** 2 * cmath.exp(1j * math.tau * (20 + 150 * n)) * spread
    found = System(FreeSpace(20), Window(150, n))(light).values
    assert (found - expected).norm() < 0.005 * expected.norm()


def test_a_steep_beam_is_refracted_by_snells_law_and_absorbed_along_its_path():
    light = Field.gaussian_beam(160, waist=6, pitch=0.5, wavelength=1, dtype=torch.complex128)
    light = light.with_values(light.values * torch.exp(1j * math.tau * 0.6 * light.plane.x))
    inside = math.asin(0.6 / 1.5)
    leaving = Window(30, 1.5, kappa=0.002)(light)
    centre = (leaving.intensity() * light.plane.x).sum() / leaving.intensity().sum()
    assert centre == pytest.approx(30 * math.tan(inside), rel=0.005)
    absorbed = math.exp(-2 * math.tau * 0.002 * 30 / math.cos(inside))
    assert leaving.power() / light.power() == pytest.approx(0.96**2 * absorbed, rel=0.005)


@pytest.mark.parametrize("model", ["thin", "thick", "maxwell"])
def test_a_window_of_the_mediums_index_changes_nothing_and_a_denser_one_shortens_its_gap(plan_with, model):
    def intensity(spacing, elements):
        settings = {"material.n_medium": 1.2, "layers.pixels": 32, "layers.spacing": spacing, "elements": elements}
        geometry = plan_with(settings | {"input.size": "12 lambda", "detectors.field": "12 lambda"}).geometry
        stack = ModelledStack(geometry, np.full((2, 32, 32), geometry.plate.bottom), model)
        light = Field.gaussian_beam(32, waist=2.5 * WAVE, pitch=geometry.grid.pitch, wavelength=WAVE)
        return stack.system.on_detector_plane(light.values[None]).abs().square()

    long = ["5 lambda", "5 lambda", "20 lambda"]
    plain = intensity(long, [])
    assert (intensity(long, [window(2, 3, 15, n=1.2)]) - plain).norm() < 0.005 * plain.norm()
    shortened = (8 / 9) ** 2 * intensity(["5 lambda", "5 lambda", "12.5 lambda"], [])
    assert (intensity(long, [window(2, 3, 15, n=2.4)]) - shortened).norm() < 0.01 * shortened.norm()


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([window(1, 1, 12)], "gap: element 1: it is 9 mm thick, and gap 1 has"),
        ([window(0, 6, 6)], "at: element 1: 4.5 mm leaves no room for its thickness of 4.5 mm; give 0 m to 2"),
        ([window(0, 4, 1), window(0, 2, 4)], "element 1: 3 mm is inside the window of element 2; give 4.5 mm or more"),
        ([window(0, 2, 1), window(0, 2, 1)], "element 2: 1.5 mm is inside the window of element 1"),
    ],
)
def test_a_window_that_does_not_fit_is_refused(plan_with, elements, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan_with({"elements": elements})


def test_windows_may_touch_each_other_and_the_detectors(plan_with):
    def arrived(elements):
        geometry = plan_with({"elements": elements}).geometry
        stack = ModelledStack(geometry, np.full((2, 31, 36), geometry.plate.bottom), "thin")
        light = Field.gaussian_beam((31, 36), waist=3 * WAVE, pitch=geometry.grid.pitch, wavelength=WAVE)
        return stack.system.on_detector_plane(light.values[None])

    whole = arrived([window(2, 3, 7, n=1.01)])
    assert (arrived([window(2, 3, 4.1, n=1.01), window(2, 7.1, 2.9, n=1.01)]) - whole).norm() < 0.01 * whole.norm()
