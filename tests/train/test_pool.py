import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2fab.data.modes import Modes
from d2fab.data.objects import ObjectPlane
from d2fab.progress import Progress
from d2fab.ranks import ALONE, Ranks
from d2fab.train import pool
from d2fab.train.pool import Pool


def plane_of(plan):
    return ObjectPlane(plan.geometry.grid, plan.design.input, plan.design.robustness)


def random_modes(plane):
    return Modes(torch.randn(5, *plane.window.shape, generator=torch.manual_seed(0)), torch.ones(5))


@given(st.integers(0, 1000), st.sampled_from([(8, 8), (5, 9), (9, 1)]))
def test_pulling_fields_back_to_a_picture_gives_the_products_with_the_placed_picture(plan_with, seed, shape):
    plane, rng = (
        plane_of(plan_with({"robustness.scale": 0.4, "robustness.rotation": "70 deg"})),
        np.random.default_rng(seed),
    )
    pictures, pose = rng.integers(0, 256, (3, *shape), np.uint8), plane.draw_poses(1, rng)
    modes = random_modes(plane)
    placed = plane.place(pictures, pose.repeat(3, 0), plane.window)
    by_pixel = plane.pull_back(modes.fields.flatten(1).T.contiguous(), pose[0], shape)
    assert torch.allclose(torch.from_numpy(pictures).flatten(1) / 255 @ by_pixel, modes.coefficients(placed), atol=1e-4)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("ranks", [[ALONE], [Ranks(number, 3) for number in range(3)]])
def test_a_pool_holds_every_picture_with_its_label_in_each_round(plan_with, monkeypatch, shared, ranks):
    if shared:
        monkeypatch.setattr(pool, "_FEWEST_GROUPS", 3)
        monkeypatch.setattr(pool, "_FEWEST_SHARING_A_POSE", 2)
        monkeypatch.setattr(ObjectPlane, "draw", None)
    plan = plan_with({"robustness": {}})
    plane, split = plane_of(plan), plan.load_dataset().train
    modes, parts = random_modes(plane), []
    for rank in ranks:
        parts += Pool(plane, split, modes, 2, 0, rank, Progress(False)).batch(np.random.default_rng(0), 600, 4, 70)
    coefficients, labels = (torch.cat(each) for each in zip(*parts, strict=True))
    placed = plane.place(split.pictures, plane.draw_poses(300, np.random.default_rng(0)), plane.window)
    expected = modes.coefficients(placed)[:, :4]
    distance, picture = (coefficients[:, None] - expected).norm(dim=2).min(1)
    assert distance.max() < 1e-4
    assert picture.bincount().tolist() == [2] * 300
    assert labels.tolist() == split.labels[picture].tolist()
