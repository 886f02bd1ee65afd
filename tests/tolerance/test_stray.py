from dataclasses import replace

import numpy as np
import pytest
import torch

import d2fab
from d2fab.design.grid import Grid
from d2fab.fab.format import Surround
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stray import round_the_card, twice_as_wide, with_frames

ENDLESS_FRAMES = Surround(side=1, framed=True)


def flat(geometry, thickness):
    return np.full((2, *geometry.grid.shape), thickness)


def speck():
    """Its light fills the window, and passes the plates' edges."""
    return torch.ones(1, 1, 2)


@pytest.mark.parametrize(("model", "share_left"), [("thin", 0.02), ("thick", 0.5)])
def test_a_plate_in_an_endless_frame_is_a_wider_plate(plan_with, model, share_left):
    """Equivalent masks are exact only along the axis, so thick plates keep some of the error, even in long gaps."""
    geometry = plan_with({"layers.spacing": "30 lambda"}).geometry
    plates = flat(geometry, geometry.plate.top)
    wide = replace(geometry, grid=Grid(67, 72, geometry.grid.pitch)).without_aliasing()
    wide_plates = np.pad(plates, [(0, 0), (18, 18), (18, 18)], constant_values=geometry.plate.top)
    expected = ModelledStack(wide, wide_plates, model).system.on_detectors(speck())
    stack = ModelledStack(replace(geometry, methods=wide.methods), plates, model)
    framed = stack.system_without(ENDLESS_FRAMES).on_detectors(speck())
    assert (framed - expected).norm() < share_left * (stack.system.on_detectors(speck()) - expected).norm()


def test_plates_of_air_without_surrounds_are_free_space(plan_with):
    geometry = plan_with({"material": {"n": 1.0001}}).geometry
    unlit = Surround(side=0, framed=False, in_beam=False)
    bare = ModelledStack(geometry, flat(geometry, geometry.plate.bottom), "thick", missing_surround=unlit).system
    x, y = (axis[bare.detectors.pixels] for axis in places(bare.geometry.grid))
    z, pitch = geometry.mounts()[-1], geometry.grid.pitch
    r = torch.stack([torch.sqrt((x - side * pitch / 2) ** 2 + y**2 + z**2) for side in (-1, 1)])
    direct = (z * pitch**2 / (0.75e-3 * r**2) * torch.exp(2j * torch.pi * r / 0.75e-3)).sum(0).abs()
    assert bare.on_detectors(speck())[0].abs().numpy() == pytest.approx(direct.numpy(), rel=0.15)


def places(grid):
    x, y = map(torch.from_numpy, grid.centres())
    return x.expand(grid.shape).flatten(), y[:, None].expand(grid.shape).flatten()


def test_the_beam_round_the_card_counts_once_in_every_object_that_is_a_sum_of_others(plan_with, small_build):
    plan = plan_with()
    upright = Evaluation(plan.design, plan.geometry, plan.load_dataset().test).upright
    system = ModelledStack(plan.geometry, small_build.thickness, "thin").system_without(Surround(0.016, framed=False))
    direct = upright.direct_powers(system)
    assert system.detectors.powers(system.stray_light).sum() > 0.1 * direct.sum(1).mean()
    torch.testing.assert_close(upright.powers(system), direct, rtol=1e-3, atol=0)


def test_stray_light_has_the_same_power_on_the_finer_grid_of_wide_pixels(plan_with, monkeypatch):
    monkeypatch.setenv("D2FAB_KERNELS", "off")  # compiling for these grids would take longer than the test
    wide = {"layers.pitch": "2 lambda", "layers.pixels": [10, 12], "layers.spacing": "50 lambda"}
    geometry = plan_with(wide | {"input.size": "16 lambda"}).geometry
    stack = ModelledStack(geometry, flat(geometry, geometry.plate.top), "thick")
    coarse, fine = (replace(stack, samples=each).system_without(Surround(0.018, framed=False)) for each in (2, 4))
    assert fine.geometry.grid.shape == (20, 24)
    powers = [each.detectors.powers(each.stray_light) for each in (coarse, fine)]
    torch.testing.assert_close(*powers, rtol=0.15, atol=0)
    on_plane = fine.on_detector_plane(torch.ones(1, 10, 12)).flatten(1)[:, fine.detectors.pixels]
    torch.testing.assert_close(on_plane, fine.on_detectors(torch.ones(1, 10, 12)))


def test_dark_plates_need_their_surrounds_and_the_verdict_counts_on_the_kits(design_file, tmp_path):
    settings = {"material.kappa": 0.4, "export": {"stl": {"surrounds": True}}, "check.draws": 0, "train.model": "thin"}
    report = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False).report
    figures = report["exports"]["stl"]
    assert figures["accuracy_without_surrounds"] < figures["accuracy"] - 0.2
    assert not any("surrounds" in line for line in report["verdict"]["lines"])


def test_the_beam_round_the_card_lights_the_middle_of_its_shadow_as_babinet_says(plan_with):
    geometry = plan_with({"material": {"n": 1.0001}, "layers.pixels": 120, "layers.spacing": "5 lambda"}).geometry
    wide = twice_as_wide(geometry)
    masks = ModelledStack(geometry, flat(geometry, geometry.plate.bottom), "thick").assemble().masks()
    bare = DesignSystem.of_masks(Beamline(wide), with_frames(wide, masks, 0, has_depth=True))
    card = 24 * geometry.grid.pitch
    window = bare.geometry.grid
    shadow = bare.on_detector_plane(round_the_card(window, card))[0]
    opening = bare.on_detector_plane(torch.ones(1, 24, 24))[0]
    assert (shadow + opening)[110:130, 110:130].abs().numpy() == pytest.approx(1, abs=0.03)
    assert shadow[120, 120].abs() > 0.1
