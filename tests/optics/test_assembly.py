from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from d2fab.design.fabricated import as_designed, draw_fabricated_stack
from d2fab.optics.assembly import Assembly
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.plates.base import SETTLED
from d2fab.optics.plates.multislice import Multislice
from d2fab.tolerance.modelled import ModelledStack, settle_samples

WAVE = 0.75e-3
WIDE = {"layers.pitch": "2 lambda", "layers.spacing": "60 lambda", "input.size": "32 lambda", "layers.pixels": [20, 23]}
WIDE |= {"detectors": {"size": "6 lambda", "field": "36 lambda"}}
# Small enough to sample finely.
FEW_WIDE = {"layers.pitch": "2 lambda", "input.size": "16 lambda", "layers.pixels": [10, 12]}


def rough(geometry):
    return geometry.plate.thickness(np.random.default_rng(0).integers(0, 16, (geometry.layers, *geometry.grid.shape)))


def blob(geometry, width):
    x, y = geometry.grid.centres()
    return torch.from_numpy(np.exp(-(x**2 + y[:, None] ** 2) / width**2))[None].float()


def distance(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("overrides", "samples"),
    [
        ({}, 2),
        ({"process.name": "filament", "process.tilt": "2 deg", "layers.substrate": "3 lambda"}, 2),
        (WIDE, 4),
        (FEW_WIDE | {"layers.spacing": "60 lambda", "detectors": {"size": "8 lambda", "field": "20 lambda"}}, 8),
    ],
)
def test_matrix_from_the_detectors_equals_the_way_forwards(plan_with, overrides, samples):
    plan = plan_with({"light.tilt": "2 deg"} | overrides)
    made = draw_fabricated_stack(plan.geometry, rough(plan.geometry), plan.design.process, np.random.default_rng(0))
    system, (rows, cols) = Assembly(made, "thick", samples).whole(), plan.geometry.grid.shape
    torch.manual_seed(0)
    objects = [torch.rand(2, rows - 4, cols - 6), torch.randn(2, rows, cols, dtype=torch.complex64)]
    forwards = [system.on_detectors(each) for each in objects]
    system.precompute(10**6)
    assert system.is_quick
    assert all(distance(system.on_detectors(each), field) < 1e-4 for each, field in zip(objects, forwards, strict=True))


@pytest.mark.parametrize("substrate", [0, 6])
@pytest.mark.parametrize("level", [0, 9])
@pytest.mark.usefixtures("plain_torch")
def test_flat_plates_at_their_mounts_equal_layers_in_a_plane_wave_sum(plan_with, substrate, level):
    settings = {"layers.substrate": f"{substrate} lambda", "layers.pixels": [61, 64], "material.kappa": 0.01}
    geometry = plan_with(settings).geometry
    made, beam = (
        as_designed(geometry, geometry.plate.thickness(np.full((2, 61, 64), level))),
        blob(geometry, 2.5 * WAVE),
    )
    material = 2 * made.thickness[0, 0, 0]
    f2 = np.add.outer(*[np.fft.fftfreq(256, geometry.grid.pitch) ** 2] * 2)
    layers = (1 + 0j, geometry.mounts()[-1] - material), (1.7227 + 0.01j, material)
    transfer = np.exp(2j * np.pi * sum(np.sqrt((n / WAVE) ** 2 - f2) * depth for n, depth in layers))
    expected = np.fft.ifft2(np.fft.fft2(beam[0], (256, 256)) * transfer)[:61, :64] * (4 * 1.7227 / 2.7227**2) ** 2
    assembly, expected = Assembly(made, "thick"), torch.from_numpy(expected)
    assert distance(assembly.whole().on_detector_plane(beam)[0], expected) < 2e-3
    if level == 9:  # the masks stand where a relief of middling height would act
        assert distance(assembly.as_masks().on_detector_plane(beam)[0], expected) < 0.02


@pytest.mark.usefixtures("plain_torch")
def test_a_tilted_mask_equals_a_direct_sum_over_its_displaced_pixels(plan_with):
    geometry = plan_with({"layers.count": 1, "layers.pixels": [41, 44], "layers.spacing": "14 lambda"}).geometry
    x, y = (axis.ravel() for axis in np.meshgrid(*geometry.grid.centres()))
    thickness = (1e-3 + 0.3e-3 * np.sin(2 * np.pi * x / (4 * WAVE))).reshape(1, 41, 44)
    flat, beam = as_designed(geometry, thickness), blob(geometry, 2 * WAVE)
    tilted = replace(flat, mounting=replace(flat.mounting, tilts=np.array([[0.1, 0.0]])))

    def propagation(z):
        r = np.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 + z**2)
        return z / r**2 * (1 / (2 * np.pi * r) - 1j / WAVE) * np.exp(2j * np.pi * r / WAVE) * geometry.grid.pitch**2

    on_plate = (
        propagation(14 * WAVE + 0.1 * x[:, None])
        @ beam.numpy().ravel()
        * geometry.plate.transmission(thickness).ravel()
    )
    expected = torch.from_numpy(propagation(14 * WAVE - 0.1 * x) @ on_plate).view(1, 41, 44)
    simulated, untilted = (Assembly(made, "thin").whole().on_detector_plane(beam) for made in (tilted, flat))
    assert distance(simulated, expected) < 0.2 * distance(untilted, expected)


@pytest.mark.usefixtures("plain_torch")
def test_wide_pixels_send_light_into_the_orders_of_a_square_grating(plan_with):
    """The third order is beyond what one sample a pixel holds."""
    wide = {"layers.count": 1, "layers.pixels": [24, 64], "layers.pitch": "4 lambda", "layers.spacing": "200 lambda"}
    shallow = {"layers.thickness": ["0.01 lambda", "auto"], "layers.bits": 1, "material": {"n": 3.0}}
    geometry = plan_with(wide | shallow).geometry
    made = as_designed(geometry, geometry.plate.thickness(np.resize([0, 1], (1, 24, 64))))
    system = Assembly(made, "thick", 8).whole()
    by_column = system.on_detector_plane(blob(geometry, 10 * WAVE))[0].abs().square().sum(0).numpy()
    x = system.geometry.grid.centres()[0] / WAVE
    first, third = (by_column[abs(x - 200 * np.tan(np.arcsin(order / 8))) < 22].sum() for order in (1, 3))
    assert third / first == pytest.approx(1 / 9, rel=0.15)


@pytest.mark.usefixtures("plain_torch")
def test_sampling_within_wide_pixels_goes_on_until_the_scores_settle(plan_with):
    shallow = {"layers.thickness": ["0.66 lambda", "1.3 lambda"]}  # for fewer slices
    geometry = plan_with(FEW_WIDE | shallow | {"layers.spacing": "50 lambda"}).geometry
    part, objects = (
        ModelledStack(geometry, rough(geometry), "thick"),
        torch.rand(4, 10, 12, generator=torch.manual_seed(0)),
    )
    samples, change = settle_samples(
        part, objects, lambda system, light: system.detectors.scores(system.detectors.powers(light))
    )

    def scores(system):
        return system.detectors.scores(system.detectors.powers(system.on_detectors(objects)))

    finest = scores(replace(part, samples=4 * samples).system)
    assert (samples > 2, change <= SETTLED) == (True, True)
    assert (scores(replace(part, samples=samples).system) - finest).abs().max() < 4 * SETTLED
    assert (scores(part.system) - finest).abs().max() > 4 * SETTLED


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize(
    ("pitch", "spacing", "top", "most", "seed", "settles"),
    [(2.5, 80, 1.3, 64, 7, True), (19, 13000, 2, 16, 1, False)],
    ids=["slow convergence", "a lull before the relief is resolved"],
)
def test_one_small_change_does_not_end_the_sampling(plan_with, monkeypatch, pitch, spacing, top, most, seed, settles):
    monkeypatch.setattr("d2fab.design.sampling._MOST_SAMPLES_A_PIXEL", most)
    sizes = {"layers.pitch": pitch, "input.size": 8 * pitch, "layers.spacing": spacing}
    sizes |= {"detectors.size": 2 * pitch, "detectors.field": 9 * pitch}
    overrides = {key: f"{size} lambda" for key, size in sizes.items()}
    overrides |= {"layers.pixels": [10, 12], "layers.thickness": ["0.66 lambda", f"{top} lambda"]}
    geometry = plan_with(overrides).geometry
    levels = np.random.default_rng(seed).integers(0, 16, (2, 10, 12))
    stack = ModelledStack(geometry, geometry.plate.thickness(levels), "thick")
    objects = torch.rand(4, 10, 12, generator=torch.manual_seed(0))

    @cache
    def scores(samples):
        system = replace(stack, samples=samples).system
        return system.detectors.scores(system.detectors.powers(system.on_detectors(objects)))

    def apart(coarse, fine):
        return float((scores(coarse) - scores(fine)).square().mean().sqrt())

    assert apart(4, 8) < SETTLED < apart(4, 16)
    samples, error = stack.assemble().model.settle_samples(geometry, scores)
    assert samples > 4
    assert apart(samples, 2 * samples) < error
    assert (error <= SETTLED) == settles


@pytest.mark.parametrize(("pixels", "off", "kept"), [(56, 0.015, 4), (56, 0.025, 8), (24, 0.015, 8)])
def test_only_a_slow_sampling_gives_way_to_one_that_is_nearly_settled(plan_with, pixels, off, kept):
    overrides = {"layers.pixels": pixels, "layers.count": 3, "layers.pitch": "19 lambda", "detectors": {}}
    geometry = plan_with(overrides | {"layers.spacing": "2000 lambda", "input.size": "304 lambda"}).geometry
    errors = {2: 0.1, 4: off}
    samples, error = Multislice().settle_samples(geometry, lambda samples: torch.tensor([errors.get(samples, 0.0)]))
    assert (samples, error) == (kept, pytest.approx(errors.get(kept, 0)))


def test_moving_every_part_alike_changes_nothing(plan_with):
    geometry = plan_with().geometry
    plates, beam = torch.from_numpy(geometry.plate.transmission(rough(geometry))), blob(geometry, 2 * WAVE)
    moved = DesignSystem.of_masks(Beamline(geometry, np.tile([1e-3, -2e-3, 3e-3], (4, 1))), plates)
    in_place = DesignSystem.of_masks(Beamline(geometry), plates)
    torch.testing.assert_close(moved.on_detectors(beam), in_place.on_detectors(beam))


def test_masks_tilted_within_their_depth_of_focus_skip_the_warp_and_give_the_same_field(plan_with, monkeypatch):
    geometry = plan_with(WIDE).geometry
    flat = as_designed(geometry, rough(geometry))

    def system(slope):
        tilted = replace(flat, mounting=replace(flat.mounting, tilts=np.array([[slope, slope], [-slope, 0]])))
        return Assembly(tilted, "thin").whole()

    skipped, objects = system(1.1e-3), blob(geometry, 12 * WAVE)
    assert skipped.is_quick
    assert not system(1.4e-3).is_quick
    monkeypatch.setattr("d2fab.optics.assembly._NEGLIGIBLE_DEFOCUS", 0)
    assert 0 < distance(skipped.on_detectors(objects), system(1.1e-3).on_detectors(objects)) < 0.005


@pytest.mark.parametrize("moved", ["plates", "plates and object"])
def test_shifted_masks_do_to_smooth_light_what_shifted_gaps_do(plan_with, moved):
    geometry = plan_with().geometry
    x, y = (each / WAVE for each in geometry.grid.centres())
    bump = np.exp(-((x - 1) ** 2 + (y[:, None] + 1) ** 2) / 6)
    thickness = np.stack([geometry.plate.bottom + geometry.plate.relief * bump / 2] * geometry.layers)
    made = as_designed(geometry, thickness)
    made.mounting.offsets[1:-1, :2] = np.array([[0.3, -0.5], [-0.4, 0.2]]) * WAVE
    made.mounting.offsets[0, 0] = 0.2 * WAVE * (moved != "plates")
    assembly = Assembly(made, "thick")
    systems = Assembly(as_designed(geometry, thickness), "thick").as_masks(), assembly.as_masks()
    in_place, exact = (system.on_detector_plane(blob(geometry, 2 * WAVE)) for system in systems)
    quick = assembly.as_shifted_masks().on_detector_plane(blob(geometry, 2 * WAVE))
    assert (quick - exact).norm() < 0.05 * (in_place - exact).norm()
    assert torch.equal(quick, exact) == (moved != "plates")
