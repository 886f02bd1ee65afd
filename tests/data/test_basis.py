"""Basis images."""

import pytest
import torch

from d2fab.data.basis import BasisImages


def test_the_growth_of_a_basis_follows_the_power_by_which_the_rest_falls():
    basis = BasisImages(torch.zeros(100, 1, 1), 1 - torch.arange(1, 101, dtype=torch.float64) ** -0.75)
    assert basis.growth_for(1 - 400**-0.75) == pytest.approx(4)
    assert basis.growth_for(0.5) == 1
