"""The plate models against solvers that others wrote, by way of the benchmarks' own code."""

import cmath
import importlib
import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from d2fab.design.plate import FlatLayer


@pytest.fixture(scope="module")
def bench(repository):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(repository / "benchmarks")
        modules = [importlib.import_module(f"maxwell_{name}") for name in ("cells", "models", "solvers")]
    return SimpleNamespace(**{name: value for module in modules for name, value in vars(module).items()})


@pytest.fixture(scope="module")
def blaze(bench):
    """A grating with a period of 9 pixels, and its transmission matrix."""
    cell = bench.blazed(9)
    return cell, bench.extrapolated_grcwa(cell, 80)


@pytest.mark.parametrize("order", [(0, 0), (1, 0)])
def test_rcwa_is_read_so_that_a_flat_plate_gives_airys_formula(bench, order):
    plate = bench.PLATE
    thickness = plate.thickness(6)
    cell = bench.Cell(np.full((1, 4), thickness))
    index = complex(plate.n, plate.kappa)
    outside = math.sqrt(1 - (order[0] / cell.periods[0]) ** 2)
    inside = cmath.sqrt(index**2 - 1 + outside**2)
    crossing = cmath.exp(1j * math.tau * inside * thickness)
    rest = cmath.exp(1j * math.tau * outside * (plate.top - thickness))
    reflected = np.array([((outside - each) / (outside + each)) ** 2 for each in (inside / index**2, inside)])
    airy = (1 - reflected) * crossing / (1 - reflected * crossing**2) * rest
    found = bench.transmitted(cell, bench.by_grcwa(cell, 10), order)
    np.testing.assert_allclose(found, np.diag(airy)[..., None] * (cell.orders == order).all(1), atol=1e-9)


def test_rcwa_of_a_turned_grating_swaps_the_polarisations(bench):
    thickness = bench.binary(3).thickness.repeat(3, 0)
    along_x, along_y = (bench.Cell(each) for each in (thickness, thickness.T[::-1]))
    by_x, by_y = (bench.transmitted(cell, bench.by_grcwa(cell, 30), (0, 0)) for cell in (along_x, along_y))
    np.testing.assert_allclose(by_x, by_y[::-1, ::-1, along_x.places_in(along_y.orders[:, ::-1])], atol=1e-9)


@pytest.mark.parametrize("model", ["thick", "maxwell"])
def test_rcwa_of_a_shallow_patch_is_read_in_the_models_frame(bench, model):
    cell = bench.Cell(bench.PLATE.bottom + 0.01 * np.random.default_rng(0).random((3, 5)).round())
    exact = bench.transmitted(cell, bench.by_grcwa(cell, 60), (0, 0))
    # Without the direct beam, which would hide a wrong origin or a mirrored axis, and without the steepest orders.
    scattered = (cell.cosines > 0.6) & (cell.cosines < 1)
    assert (bench.overlap(getattr(bench, model)(cell, (0, 0)) * scattered, exact * scattered) > 0.9).all()


@pytest.mark.parametrize("order", [(0, 0), (1, 0)])
def test_thick_model_is_nearer_to_rcwa_than_the_thin_one_on_a_blazed_grating(bench, blaze, order):
    cell, matrix = blaze
    exact = bench.transmitted(cell, matrix, order)
    models = np.array([bench.thick(cell, order), bench.thin(cell, order)])
    thick, thin = bench.overlap(models, exact)
    thick_power, thin_power = abs(np.log(bench.power(models) / bench.power(exact)))
    assert (thick > 0.97).all()
    assert (1 - thick < (1 - thin) / 3).all()
    assert (thick_power < 0.25).all()
    assert thick_power.mean() < thin_power.mean()


@pytest.mark.parametrize("order", [(0, 0), (2, 0)])
def test_maxwell_model_converges_to_rcwa_on_a_blazed_grating(bench, blaze, order):
    cell, matrix = blaze
    exact = bench.transmitted(cell, matrix, order)
    assert (bench.overlap(bench.maxwell(cell, order), exact) > 0.999).all()
    finer = bench.maxwell(cell, order, bench.plate_row([cell], finer=2, tolerance=0.002))
    assert (bench.power(finer - exact) < 0.01**2 * bench.power(exact)).all()
    np.testing.assert_allclose(bench.power(finer), bench.power(exact), rtol=0.01)


def test_maxwell_model_agrees_with_rcwa_for_a_grating_on_a_dense_substrate(bench, blaze):
    bare, _ = blaze
    cell = replace(bare, plate=replace(bare.plate, substrate=FlatLayer(1.3, 3.42, 0.01)))
    exact = bench.transmitted(cell, bench.extrapolated_grcwa(cell, 80), (2, 0))
    found = bench.maxwell(cell, (2, 0), bench.plate_row([cell], finer=2, tolerance=0.002))
    assert (bench.power(found - exact) < 0.01**2 * bench.power(exact)).all()


def test_two_trained_plates_agree_with_meep(bench, repository):
    """`benchmarks/maxwell_meep.py --keep` wrote the file."""
    stored = json.loads((repository / "tests" / "fixtures" / "meep_two_plates.json").read_text())
    cells = [bench.Cell(bench.PLATE.thickness(levels)) for levels in stored["levels"]]
    exact = np.array(stored["amplitudes"]) @ [1, 1j]
    found = bench.maxwell(cells[0], (0, 0), bench.plate_row(cells, stored["gap"]))[0]
    assert bench.overlap(found, exact) > 0.99
    assert bench.power(found) == pytest.approx(bench.power(exact), rel=0.03)
