"""Light of several wavelengths, against closed forms and against designs of one wavelength each."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from d2fab.compiler.plan import make_plan
from d2fab.design.fabricated import draw_fabricated_stack
from d2fab.design.source import source_of
from d2fab.runtime.ranks import ALONE
from d2fab.tolerance.modelled import ModelledStack, settle_lines
from d2fab.tolerance.solves import difference_of, solve_images
from d2fab.tolerance.stray import corrected

INDICES = {"1 um": (1.5, 0.0), "0.8 um": (1.56, 0.01), "1.3 um": (1.47, 0.002)}
DESIGN = {
    "light": {"wavelength": [*INDICES], "weights": [1, 2, 5]},
    "material": {"dispersion": [[wavelength, *index] for wavelength, index in INDICES.items()]},
    "layers": {"count": 2, "pixels": 20, "pitch": "0.6 um", "spacing": "14 um", "thickness": ["1 um", "2.5 um"]},
    "input": {"dataset": "mnist-5k", "size": "9.6 um"},
    "export": {"gds": {}},
}
OBJECTS = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0))


def stack_of(overrides, model="thin", levels=None):
    geometry = make_plan(source_of(DESIGN), overrides).geometry
    if levels is None:
        levels = np.random.default_rng(0).integers(16, size=(geometry.layers, *geometry.grid.shape))
    return ModelledStack(geometry, geometry.plate.thickness(levels), model)


def powers(system, objects=OBJECTS):
    return system.detectors.powers(system.on_detectors(objects))


def alone(wavelength, model):
    """The same real plates in the same mounts, as a design of one wavelength describes them."""
    whole = stack_of({}).geometry
    own = {"light.wavelength": wavelength}
    more = np.subtract(whole.clear_gaps(), stack_of(own).geometry.clear_gaps())
    return stack_of(own | {"layers.spacing": [f"{gap:.17g} m" for gap in more + whole.gaps]}, model)


@pytest.mark.parametrize("model", ["thin", "thick", "maxwell"])
def test_the_detectors_add_the_powers_of_three_designs_of_one_wavelength_each(model):
    objects = OBJECTS[:1] if model == "maxwell" else OBJECTS
    added = sum(
        weight / 8 * powers(alone(each, model).system, objects) for each, weight in zip(INDICES, (1, 2, 5), strict=True)
    )
    assert (powers(stack_of({}, model).system, objects) - added).norm() < 0.005 * added.norm()


def test_each_wavelength_is_corrected_by_its_own_solves():
    stack = stack_of({}, "thick")
    image = OBJECTS[:1] / OBJECTS[:1].norm()
    solved = solve_images(stack, image, None, ALONE, lambda _: None)
    exact = powers(stack_of({}, "maxwell").system, image)
    with_solves = powers(corrected(stack.system, difference_of(stack, solved)), image)
    assert (with_solves - exact).norm() < 0.4 * (powers(stack.system, image) - exact).norm()


def test_sums_of_a_few_objects_have_the_powers_of_the_objects_themselves():
    weights = torch.rand(5, 3, generator=torch.Generator().manual_seed(1))
    ten = [f"{1 + number / 20} um" for number in range(10)]
    for overrides in (
        {},
        {
            "light.wavelength": ten,
            "material.dispersion": [["1 um", 1.5, 0], ["2 um", 1.4, 0]],
            "detectors.scheme": "spectral",
        },
    ):
        system = stack_of(overrides).system
        direct = powers(system, torch.tensordot(weights, OBJECTS, dims=1))
        torch.testing.assert_close(system.powers_of_sums(OBJECTS, weights), direct, rtol=1e-3, atol=0)


def test_a_class_that_is_a_wavelength_reads_that_wavelength_alone():
    overrides = {"detectors.scheme": "spectral", "input.classes": [0, 1, 2], "detectors.size": "2.4 um"}
    system = stack_of(overrides).system
    by_line = [weight / 8 * powers(system.line(number))[:, 0] for number, weight in enumerate((1, 2, 5))]
    torch.testing.assert_close(powers(system), torch.stack(by_line, dim=1))


def test_the_fringes_of_two_slits_fade_as_the_transform_of_a_gaussian_band():
    overrides = {
        "light.frequency": "300 THz",
        "light.bandwidth": "45 THz",
        "material.dispersion": [["0.5 um", 1.5, 0], ["2 um", 1.5, 0]],
        "layers.count": 1,
        "layers.pixels": [8, 256],
        "layers.pitch": "2 um",
        "layers.spacing": "1 mm",
        "detectors.field": "16 um",
    }
    stack = stack_of(overrides, levels=np.zeros((1, 8, 256), int))
    system = ModelledStack(stack.geometry.with_line_count(20), stack.thickness, "thin").system
    left, right = torch.zeros(2, 1, 2, 42)
    left[..., 0] = right[..., -1] = 1
    both, first, second = (system.intensity_on_output(each)[0, 4].numpy() for each in (left + right, left, right))
    x, _ = stack.geometry.grid.centres()
    delay = (np.hypot(x + 41e-6, 2e-3) - np.hypot(x - 41e-6, 2e-3)) / 299_792_458
    envelope = np.exp(-((math.pi * 45e12 * delay) ** 2) / (4 * math.log(2)))
    degree = (both - first - second) / (2 * np.sqrt(first * second))
    # Shorter waves spread less, so the middle of the screen has more of them than the source has.
    carrier = 300e12 * (1 + 2 * (45 / 300) ** 2 / (8 * math.log(2)))
    middle = np.abs(x) < 180e-6
    assert np.abs(degree - envelope * np.cos(math.tau * carrier * delay))[middle].max() < 0.1
    assert np.abs(degree[np.abs(np.abs(x) - 170e-6) < 12e-6]).max() < 0.1


def test_a_band_is_sampled_until_more_wavelengths_change_nothing():
    stack = stack_of({"light.wavelength": "1 um", "light.bandwidth": "15%"})

    def watched(system, light):
        return system.detectors.contrasts(system.detectors.powers(light))

    def scores(count):
        system = ModelledStack(stack.geometry.with_line_count(count), stack.thickness, "thin").system
        return watched(system, system.on_detectors(OBJECTS))

    count, change = settle_lines(stack, OBJECTS, watched)
    assert change <= 0.005
    assert (scores(count) - scores(40)).square().mean().sqrt() < 0.01 < (scores(1) - scores(40)).square().mean().sqrt()


@pytest.mark.parametrize("ratio", [0.8, 1.25])
def test_a_blazed_grating_on_a_panel_keeps_a_squared_sinc_of_another_wavelength(ratio):
    """The stroke is an optical path, so at the wavelength λ a wrap of λ₀ leaves sinc²(1 − λ₀/λ) in the first order."""
    design = {
        "light": {"wavelength": ["1 um", f"{ratio} um"], "waist": "130 um"},
        "device": {
            "pixels": [200, 200],
            "pitch": "8 um",
            "bits": 8,
            "sign": 1,
            "crosstalk": 0,
            "fill_factor": 1,
            "unmodulated": 0,
        },
        "layers": {"count": 1, "pixels": 64, "spacing": ["0 mm", "far"]},
        "target": {"spots": [[f"{(1 + ratio) / 2 / 64} rad", "0 rad"]], "spot_size": "14 mrad"},
    }
    geometry = make_plan(source_of(design)).geometry
    levels = np.broadcast_to(np.arange(64) % 8 * 32, (1, 64, 64))
    system = ModelledStack(geometry, geometry.plate.thickness(levels), "thin").system
    own, other = (float(powers(system.line(number), torch.ones(1, 64, 64))) for number in (0, 1))
    detuning = 1 - 1 / ratio
    assert other / own == pytest.approx((np.sinc(detuning) / np.sinc(detuning / 8)) ** 2, abs=0.02)


@pytest.mark.parametrize(("key", "size", "unit"), [("bandwidth", 60, "nm"), ("coherence", 4, "um")])
def test_an_error_of_the_light_gives_the_powers_of_a_design_with_that_light(key, size, unit):
    def lit_by(factor):
        return {"light.wavelength": "1 um", f"light.{key}": f"{factor * size} {unit}"}

    stack = stack_of(lit_by(1))
    stack = replace(stack, geometry=stack.geometry.with_line_count(6))
    process = make_plan(source_of(DESIGN), lit_by(1)).design.process
    assert getattr(process, key) > 0
    drawn = []
    for sign in (1, -1):
        rng = np.random.default_rng(0)
        made = draw_fabricated_stack(stack.geometry, stack.thickness, process.alone(key, 0.5), rng, extreme=sign)
        drawn.append(powers(stack.assemble(made).whole()))
    for factor in (0.5, 1.5):
        other = stack_of(lit_by(factor))
        wanted = powers(replace(other, geometry=other.geometry.with_line_count(6)).system)
        assert min((each - wanted).norm() for each in drawn) < 0.2 * (powers(stack.system) - wanted).norm()
