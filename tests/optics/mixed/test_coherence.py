"""Light that is not fully coherent, against closed forms."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import j1

from d2fab.compiler.plan import make_plan
from d2fab.design.grid import Grid
from d2fab.design.source import source_of
from d2fab.optics.mixed.coherent_modes import coherent_modes
from d2fab.optics.mixed.incoherent import powers_by_matrix, quickest_matrix
from d2fab.tolerance.modelled import ModelledStack

WAVELENGTH = 1e-6
PITCH = 4e-6
DESIGN = {
    "light": {"wavelength": "1 um"},
    "material": {"n": 1.5},
    "layers": {"count": 1, "pixels": 64, "pitch": "4 um", "spacing": "1 mm", "thickness": ["1 um", "auto"], "bits": 8},
    "input": {"dataset": "mnist-5k", "size": "112 um"},
    "export": {"gds": {}},
}


def stack_of(overrides, phase=None, model="thin"):
    """`phase` gives the one plate's delay from its x and y. Without it, the plates are random."""
    geometry = make_plan(source_of(DESIGN), overrides).geometry
    x, y = geometry.grid.centres()
    if phase is None:
        levels = np.random.default_rng(0).integers(256, size=(geometry.layers, *geometry.grid.shape))
    else:
        levels = (
            np.rint((phase(x, y[:, None]) + np.zeros(geometry.grid.shape)) / math.tau * 256).astype(int)[None] % 256
        )
    return ModelledStack(geometry, geometry.plate.thickness(levels), model)


def fringe_visibility(intensity, x, period):
    """That of the cosine which fits the middle three fringes best."""
    middle = np.abs(x) < 1.5 * period
    columns = np.stack([np.ones_like(x), x**2, np.cos(math.tau * x / period)], axis=1)[middle]
    mean, _, swing = np.linalg.lstsq(columns, intensity[middle], rcond=None)[0]
    return swing / mean


@pytest.mark.parametrize(
    ("coherence", "length"), [("full", math.inf), ("40 um", 40e-6), ("20 um", 20e-6), ("none", 1e-12)]
)
def test_two_slits_show_fringes_as_visible_as_the_light_is_coherent_between_them(coherence, length):
    stack = stack_of({"light.coherence": coherence, "layers.spacing": ["0 mm", "2 mm"]}, lambda x, y: 0 * x)
    slits = torch.zeros(1, 4, 10)
    slits[:, :, [0, -1]] = 1
    apart = 9 * PITCH
    intensity = stack.system.intensity_on_output(slits)[0, 31].numpy()
    visibility = fringe_visibility(intensity, stack.geometry.grid.centres()[0], WAVELENGTH * 2e-3 / apart)
    assert visibility == pytest.approx(math.exp(-(apart**2) / (2 * length**2)), abs=0.02)


@pytest.mark.parametrize("radius", [8e-6, 20e-6, 32e-6])
def test_an_incoherent_disc_gives_van_cittert_and_zernikes_coherence_at_two_pinholes(radius, tmp_path):
    pinholes = np.zeros((64, 64))
    pinholes[31:33, [27, 36]] = 1
    np.save(tmp_path / "pinholes.npy", pinholes)
    screen = {"kind": "mask", "gap": 0, "at": "1 mm", "file": str(tmp_path / "pinholes.npy"), "size": "256 um"}
    overrides = {"light.coherence": "none", "layers.spacing": ["1.005 mm", "2 mm"], "elements": [screen]}
    stack = stack_of(overrides, lambda x, y: 0 * x)
    x, y = Grid(20 * 8, 20 * 8, PITCH / 8).centres()
    share_open = (np.hypot(x, y[:, None]) < radius).reshape(20, 8, 20, 8).mean((1, 3))
    intensity = stack.system.intensity_on_output(torch.from_numpy(share_open).sqrt().float()[None])[0, 31].numpy()
    apart = 9 * PITCH
    argument = math.tau * radius * apart / (WAVELENGTH * 1e-3)
    visibility = fringe_visibility(intensity, stack.geometry.grid.centres()[0], WAVELENGTH * 2e-3 / apart)
    of_pixels = np.sinc(PITCH * apart / (WAVELENGTH * 1e-3))  # each spreads its share of the disc over its square
    assert visibility == pytest.approx(2 * j1(argument) / argument * of_pixels, abs=0.03)


@pytest.mark.parametrize("share_of_cutoff", [0.25, 0.5, 0.8])
def test_a_lens_has_the_incoherent_transfer_function_of_a_round_pupil(share_of_cutoff):
    distance = 1.5e-3
    diameter = 96e-6
    stop = {"kind": "stop", "gap": 0, "at": "1.495 mm", "diameter": "96 um"}
    overrides = {"light.coherence": "none", "layers.spacing": "1.5 mm", "elements": [stop]}
    stack = stack_of(overrides, lambda x, y: -math.tau / WAVELENGTH * (x**2 + y**2) / distance)
    x, _ = stack.geometry.grid.centres()
    frequency = share_of_cutoff * diameter / (WAVELENGTH * distance)
    bars = torch.from_numpy(1 + np.cos(math.tau * frequency * x)).div(2).sqrt().float().expand(1, 40, -1)
    intensity = stack.system.intensity_on_output(bars)[0, 31].numpy()
    middle = np.abs(x) < 64e-6
    columns = np.stack([np.ones_like(x), np.cos(math.tau * frequency * x)], axis=1)[middle]
    mean, swing = np.linalg.lstsq(columns, intensity[middle], rcond=None)[0]
    transfer = 2 / math.pi * (math.acos(share_of_cutoff) - share_of_cutoff * math.sqrt(1 - share_of_cutoff**2))
    assert swing / mean == pytest.approx(transfer, abs=0.03)


@settings(max_examples=10)
@given(rows=st.integers(1, 12), cols=st.integers(2, 12), length=st.floats(1, 100))
def test_coherent_modes_add_up_to_a_gaussian_degree_of_coherence(rows, cols, length):
    window = Grid(rows, cols, 1)
    modes = coherent_modes(window, length).values.flatten(1).double().numpy()
    x, y = (each.ravel() for each in np.meshgrid(*window.centres()))
    squared = np.subtract.outer(x, x) ** 2 + np.subtract.outer(y, y) ** 2
    assert np.abs(modes.T @ modes - np.exp(-squared / (2 * length**2))).max() < 0.02


@pytest.mark.parametrize("wavelength", ["1 um", ["1 um", "1.2 um"]])
@pytest.mark.parametrize(("coherence", "length"), [("12 um", 12e-6), ("none", 1e-12)])
def test_every_route_gives_the_direct_sum_over_pairs_of_pixels(coherence, length, wavelength):
    small = {"layers.pixels": 32, "detectors.size": "8 um", "light.wavelength": wavelength}
    system = stack_of(small | {"light.coherence": coherence}).system
    coherent = stack_of(small).system
    window = Grid(8, 8, PITCH)
    generator = torch.Generator().manual_seed(0)
    fields = torch.randn(3, 8, 8, dtype=torch.complex64, generator=generator)
    weights = torch.randn(5, 3, dtype=torch.complex64, generator=generator)
    objects = torch.tensordot(weights, fields, dims=1)

    responses = coherent.detectors.by_detector(coherent.on_detectors(torch.eye(64).view(64, 8, 8)))
    x, y = (torch.from_numpy(each.ravel()) for each in np.meshgrid(*window.centres()))
    degree = torch.exp(-((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) / (2 * length**2)).cfloat()
    waves = objects.flatten(1)[:, :, None, None] * responses
    exact = torch.einsum("oads,ab,obds->od", waves, degree, waves.conj()).real

    matrix = quickest_matrix(coherent, window)
    routes = {
        "one by one": system.detectors.powers(system.on_detectors(objects)),
        "as sums": system.powers_of_sums(fields, weights),
        "by a matrix": powers_by_matrix(matrix, system.detectors, objects, system.length),
        "part by part": system.summed(lambda part, lit: part.detectors.powers(part.on_detectors(lit)), objects),
    }
    for name, powers in routes.items():
        assert (powers - exact).norm() < 0.005 * exact.norm(), name
