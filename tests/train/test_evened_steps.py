"""Steps whose patterns are evened out."""

import pytest
import torch

from d2fab.train.optimiser import evened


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
