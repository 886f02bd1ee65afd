import math

import pytest
import torch

from d2fab.design.grid import Grid
from d2fab.optics import Plane
from d2fab.optics.elements.diffuser import Diffuser


def test_the_surface_has_its_roughness_and_its_correlation_length():
    path = Diffuser(0.3, 4, (0,)).path(Grid(700, 700, 2))
    assert path.std() == pytest.approx(0.3, rel=0.02)
    for shift in (1, 2, 4):
        for axis in (0, 1):
            likeness = (path * path.roll(shift, axis)).mean() / path.var()
            assert likeness == pytest.approx(math.exp(-((shift / 2) ** 2)), abs=0.025)


def test_the_light_that_goes_straight_on_falls_as_the_exponential_of_the_phases_variance():
    screen = Diffuser(1.2 / math.tau, 3, (1,)).transmission(Plane(Grid(400, 400, 1), 1))
    assert screen.mean().abs() ** 2 == pytest.approx(math.exp(-(1.2**2)), rel=0.06)


def test_a_wider_or_finer_grid_sees_the_same_surface_and_another_key_does_not():
    diffuser = Diffuser(1, 2, (5, 0))
    path = diffuser.path(Grid(21, 31, 1))
    assert torch.allclose(diffuser.path(Grid(221, 231, 1))[100:-100, 100:-100], path)
    assert torch.allclose(diffuser.path(Grid(63, 93, 1 / 3))[1::3, 1::3], path)
    assert (Diffuser(1, 2, (5, 1)).path(Grid(21, 31, 1)) - path).std() > 1
