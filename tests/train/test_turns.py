"""The basis images that a step need not simulate in full."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2fab.runtime.progress import Progress
from d2fab.train.classification import Classification
from d2fab.train.latest_fields import LatestFields
from d2fab.train.loop import Run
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


def test_keeping_the_light_on_the_first_layer_changes_no_gradient(plan_with):
    plan = plan_with({"train.model": "thin", "train.modes": 6, "train.batch": 20})
    run = Run(plan.design, plan.geometry, Classification(plan.load_dataset().train.take(np.arange(60))))
    method = run.choose_method(Progress(False))
    kept, _ = run.gradient(method, 0, 1.0)
    assert method._incident is not None
    method._incident = None
    anew, _ = run.gradient(method, 0, 1.0)
    assert (kept - anew).norm() < 1e-4 * anew.norm()
