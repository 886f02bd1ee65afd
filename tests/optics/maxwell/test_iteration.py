"""How a solve ends."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plate_rows import SHALLOW, PeriodicGap, error, mesh_of, random_light, random_thickness, row_of

from d2fab.errors import Unsolved
from d2fab.optics.maxwell.krylov import gmres_cycle

SHAPE = (3, 5)
MESH = mesh_of(SHALLOW, SHAPE, samples=2)
THICKNESS = random_thickness(SHALLOW, 2, *SHAPE)
LIGHT = random_light(SHAPE)


def pair(tolerance=0.01, thickness=THICKNESS, gap=None, dtype=torch.complex128):
    return row_of(MESH, thickness, gap or PeriodicGap(1), tolerance, dtype)


def test_the_tolerance_bounds_the_residual_and_about_bounds_the_error():
    exact = pair(1e-3)(LIGHT)
    row = pair(0.02)
    assert error(row(LIGHT), exact) < 0.04
    assert 0 < row.solve(LIGHT).residual <= 0.02


def test_clear_silicon_converges_sooner_with_the_damping_of_a_dense_material(monkeypatch):
    silicon = replace(SHALLOW, n=3.42, kappa=0)
    mesh = mesh_of(silicon, (8, 10), guard=4, pitch=0.3)

    def sweeps():
        row = row_of(mesh, random_thickness(silicon, 1, 8, 10), tolerance=0.01, dtype=torch.complex64)
        return row.solve(random_light((8, 10)).cfloat()).sweeps

    usual = sweeps()
    monkeypatch.setattr("d2fab.optics.maxwell.scatterer.DENSE_INDEX", math.inf)
    assert usual < 0.7 * sweeps()


def test_darkness_stays_dark_and_takes_no_sweep():
    thickness = THICKNESS.clone().requires_grad_()
    row = pair(thickness=thickness)
    leaving = row(0 * LIGHT)
    leaving.real.sum().backward()
    assert row.solve(0 * LIGHT).sweeps == 0
    assert not leaving.any()
    assert not thickness.grad.any()


@settings(max_examples=3)
@example(exponent=-25, phase=1)
@example(exponent=20, phase=2)
@given(exponent=st.integers(-30, 30), phase=st.floats(0, math.tau))
def test_the_light_may_have_any_unit_and_phase_in_single_precision(exponent, phase):
    row = pair(thickness=THICKNESS[:1], dtype=torch.complex64)
    factor = 10.0**exponent * complex(math.cos(phase), math.sin(phase))
    assert error(row((factor * LIGHT).cfloat()).cdouble() / factor, row(LIGHT.cfloat())) < 1e-3


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_light_that_is_not_finite_is_an_error(value):
    light = LIGHT.clone()
    light[0, 1, 2] = value
    with pytest.raises(Unsolved):
        pair()(light)


def test_a_height_that_is_not_a_number_is_an_error():
    thickness = THICKNESS.clone()
    thickness[1, 1, 2] = math.nan
    with pytest.raises(Unsolved):
        pair(thickness=thickness)(LIGHT)


def test_a_residual_that_stops_falling_is_an_error(monkeypatch):
    monkeypatch.setattr("d2fab.optics.maxwell.scatterer.gmres_cycle", lambda *_: 1.0)
    with pytest.raises(Unsolved, match="did not converge"):
        pair()(LIGHT)


def test_a_solve_that_stalls_ends_at_the_same_light_with_another_background(monkeypatch):
    exact = pair(1e-3)(LIGHT)
    stalls = [math.inf]

    def stalling_once(*arguments):
        return stalls.pop() if stalls else gmres_cycle(*arguments)

    monkeypatch.setattr("d2fab.optics.maxwell.scatterer.gmres_cycle", stalling_once)
    assert 0 < error(pair(1e-3)(LIGHT), exact) < 0.005
    assert not stalls


def test_echoes_that_grow_are_an_error(monkeypatch):
    monkeypatch.setattr("d2fab.optics.maxwell.echoes._MOST_PASSES", 10)
    amplifier = PeriodicGap(1 - 0.5j)
    assert pair(0.1)(LIGHT).any()
    with pytest.raises(Unsolved, match="did not converge"):
        pair(0.1, gap=amplifier)(LIGHT)
