"""The savings of a training step: turns for the weak basis images, and steps whose patterns are evened out."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2fab.data.basis import BasisImages
from d2fab.train.forecast import Forecast
from d2fab.train.latest_fields import LatestFields
from d2fab.train.optimiser import evened
from d2fab.train.turns import Turns

SIZES = 1 / torch.arange(1, 301)


@given(st.floats(1, 400))
def test_the_turns_add_up_to_the_total_and_go_by_size_to_those_that_have_not_every_one(total):
    rates = Turns(SIZES, total).rates
    assert rates.sum() == pytest.approx(min(total, 300))
    assert rates.max() <= 1
    by_size = (rates / SIZES.numpy())[rates < 1]
    np.testing.assert_allclose(by_size, by_size[:1].repeat(len(by_size)))


def test_each_image_has_its_rate_of_turns_and_no_step_has_many_more_than_its_share():
    turns = Turns(SIZES, 80)
    dues = [turns.due(step, step + 1, 300, known=300) for step in range(200)]
    np.testing.assert_allclose(torch.cat(dues).bincount(), 200 * turns.rates, atol=1)
    assert max(map(len, dues)) < 1.3 * 80


def test_an_image_that_has_just_joined_is_due_and_one_that_has_not_is_not():
    due = Turns(SIZES, 10).due(3, 4, count=250, known=240).tolist()
    assert due[-10:] == list(range(240, 250))
    assert len(due) < 25


def test_old_light_follows_the_phase_that_errors_give_all_the_light():
    torch.manual_seed(0)
    fields = torch.randn(300, 20, dtype=torch.complex64)
    latest = LatestFields(SIZES, None)
    for step in range(6):
        count = min(200 + 30 * step, 300)
        today = fields[:count] * np.exp(1.3j * step)
        due = latest.due(step, count)
        assert len(due) == count if step == 0 else len(due) < count / 2
        torch.testing.assert_close(latest.renew(due, today[due], count), today)


def test_renewing_leaves_the_fields_of_the_last_checkpoint_alone():
    stored = np.ones((300, 4), np.complex64)
    latest = LatestFields(SIZES, stored)
    due = latest.due(1, 300)
    latest.renew(due, torch.full((len(due), 4), 2j), 300)
    assert (stored == 1).all()


@pytest.mark.parametrize("shape", [(6, 9), (9, 6)])
@pytest.mark.parametrize("power", [0, 0.3, 1])
def test_an_evened_step_is_as_long_and_has_its_singular_values_to_the_power(shape, power):
    steps = torch.randn(2, *shape, generator=torch.manual_seed(0)) * torch.tensor([1e-9, 5])[:, None, None]
    left, values, right = torch.linalg.svd(steps.double(), full_matrices=False)
    wanted = values**power * (values.norm(dim=1) / (values**power).norm(dim=1))[:, None]
    misses = evened(steps, power) - left * wanted[:, None] @ right
    assert (misses.norm(dim=(1, 2)) < 1e-4 * values.norm(dim=1)).all()


def test_evening_moves_no_frozen_layer_and_adds_no_pattern():
    steps = torch.stack([torch.zeros(8, 8), torch.outer(torch.arange(8.0), torch.ones(8))])
    torch.testing.assert_close(evened(steps, 0.1), steps, atol=1e-3, rtol=1e-3)


def test_the_growth_of_a_basis_follows_the_power_by_which_the_rest_falls():
    basis = BasisImages(torch.zeros(100, 1, 1), 1 - torch.arange(1, 101, dtype=torch.float64) ** -0.75)
    assert basis.growth_for(1 - 400**-0.75) == pytest.approx(4)
    assert basis.growth_for(0.5) == 1


def test_the_time_left_weighs_the_steps_counts_solves_apart_and_passes_over_the_first_slow_step():
    forecast = Forecast([2] * 53 + [6] * 50, seconds_per_solve=30)
    forecast.after_step(9)
    assert forecast.seconds_left(solves=8) == 0
    for seconds in (1, 1):
        forecast.after_step(seconds)
        forecast.after_solves(0, 0.1)
    assert forecast.seconds_left(solves=8) == 50 + 150 + 240
    forecast.after_solves(4, 40)
    assert forecast.seconds_left(solves=4) == 50 + 150 + 40
