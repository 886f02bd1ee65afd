"""Colour objects, against designs of one wavelength that each see one channel as a grey object."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from d2fab.compiler.plan import make_plan
from d2fab.data.objects import ObjectPlane
from d2fab.design.fabricated import as_designed
from d2fab.design.source import source_of
from d2fab.design.spectra.colour import channel_shares
from d2fab.design.spectra.lines import Line
from d2fab.optics.beamline import Beamline
from d2fab.optics.mixed import assemble

DESIGN = {
    "light": {"wavelength": ["532 nm", "633 nm", "450 nm"], "weights": [5, 3, 2], "waist": "100 um"},
    "material": {"n": 1.46},
    "layers": {"count": 2, "pixels": [16, 20], "pitch": "10 um", "spacing": "5 mm", "thickness": ["500 um", "502 um"]},
    "input": {"dataset": "xor", "size": "100 um", "colour": True},
    "detectors": {"size": "20 um"},
    "robustness": {"shift": "10 um", "rotation": "10 deg"},
    "export": {"gds": {}},
}
CHANNEL_AND_WEIGHT = {"532 nm": (1, 0.5), "633 nm": (0, 0.3), "450 nm": (2, 0.2)}
THICKNESS = np.random.default_rng(0).uniform(500e-6, 502e-6, (2, 16, 20))
OBJECTS = torch.rand(4, 3, 10, 12, generator=torch.Generator().manual_seed(0))


def plan_of(**overrides):
    return make_plan(source_of(DESIGN), overrides)


def system_of(geometry):
    return assemble(as_designed(geometry, THICKNESS), "thin").whole()


def figures(system, objects):
    powers = system.detectors.powers(system.on_detectors(objects))
    return powers, system.intensity_on_output(objects), Beamline(system.geometry).power_leaving(objects)


@pytest.mark.parametrize("coherence", ["full", "none", "80 um"])
def test_colour_powers_are_the_weighted_sum_of_three_grey_designs(coherence):
    system = system_of(plan_of(**{"light.coherence": coherence}).geometry)
    terms = []
    for number, (wavelength, (channel, weight)) in enumerate(CHANNEL_AND_WEIGHT.items()):
        one = {"light.wavelength": wavelength, "light.weights": [1], "light.coherence": coherence}
        grey = figures(system_of(plan_of(**one, **{"input.colour": False}).geometry), OBJECTS[:, channel])
        torch.testing.assert_close(figures(system.line(number), OBJECTS)[0], grey[0], rtol=2e-4, atol=0)
        terms.append([weight * each for each in grey])
    for found, by_line in zip(figures(system, OBJECTS), zip(*terms, strict=True), strict=True):
        torch.testing.assert_close(found, sum(by_line), rtol=0, atol=2e-4 * float(found.max()))


@pytest.mark.parametrize("coherence", ["full", "none", "80 um"])
def test_the_fast_paths_agree_with_single_colour_objects(coherence):
    geometry = plan_of(**{"light.coherence": coherence}).geometry
    system = system_of(geometry)
    coefficients = torch.rand(5, 4, generator=torch.Generator().manual_seed(1))
    sums = torch.tensordot(coefficients, OBJECTS, dims=1)
    wanted, *_ = figures(system, sums)
    torch.testing.assert_close(system.powers_of_sums(OBJECTS, coefficients), wanted, rtol=1e-3, atol=0)
    window = replace(geometry.grid, rows=10, cols=12)
    if coherence == "full":
        by_matrix = system.detectors.powers(system.matrix_from_detectors(window)(sums))
    else:
        by_matrix = system.powers_through(system.coherent.matrix_from_objects(window), sums)
    torch.testing.assert_close(by_matrix, wanted, rtol=1e-3, atol=0)


def test_wavelengths_between_two_channels_mix_them_and_those_beyond_do_not():
    geometry = plan_of().geometry
    lines = tuple(Line(nanometres / 532, 1) for nanometres in (400, 470.5, 532, 582.5, 700))
    wanted = [[0, 0, 1], [0, 0.25, 0.75], [0, 1, 0], [0.5, 0.5, 0], [1, 0, 0]]
    assert channel_shares(geometry.primaries, lines) == pytest.approx(np.array(wanted))


def test_a_band_has_its_channels_in_the_thirds_of_its_power_however_it_is_sampled():
    flat = {"light": {"spectrum": [["400 nm", 1], ["700 nm", 1]]}}
    geometry = make_plan(source_of(DESIGN | flat)).geometry
    assert np.array(geometry.primaries) * geometry.plate.wavelength == pytest.approx([650e-9, 550e-9, 450e-9], abs=1e-9)
    finer = geometry.with_line_count(20)
    assert finer.primaries == geometry.primaries
    by_line = system_of(finer).summed(lambda system, own: system.beamline.power_leaving(own), OBJECTS)
    torch.testing.assert_close(by_line, Beamline(geometry).power_leaving(OBJECTS), rtol=5e-3, atol=0)


def test_a_drifting_source_keeps_each_wavelength_on_its_channel():
    geometry = plan_of().geometry
    drifted = replace(geometry, plate=replace(geometry.plate, wavelength=560e-9))
    only_green = OBJECTS * torch.tensor([0, 1, 0])[:, None, None]
    system = system_of(drifted)
    assert [bool(system.line(number).on_detectors(only_green).any()) for number in range(3)] == [True, False, False]


def test_pulling_back_is_the_adjoint_of_placing_colour_pictures():
    plan = plan_of()
    plane = ObjectPlane(plan.geometry.grid, plan.design.input, plan.design.robustness)
    rng = np.random.default_rng(0)
    pictures = rng.integers(0, 256, (1, 4, 5, 3), dtype=np.uint8)
    poses = plane.draw_poses(1, rng)
    fields = torch.from_numpy(rng.random((3 * plane.window.pixels, 2), dtype=np.float32))
    pulled_back = torch.from_numpy(pictures).flatten(1) / 255 @ plane.pull_back(fields, poses[0], (4, 5, 3))
    torch.testing.assert_close(pulled_back, plane.place(pictures, poses, plane.window).flatten(1) @ fields)
