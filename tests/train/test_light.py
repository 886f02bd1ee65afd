import math

import numpy as np
import pytest
import torch

from d2fab.optics.beamline import Beamline
from d2fab.train.light import LightBudget
from d2fab.train.loss import BatchPart, CrossEntropy


def budget(plan):
    return LightBudget.of(plan.design, Beamline(plan.geometry))


def test_the_noise_is_a_share_of_the_power_in_the_window(plan_with):
    weak_source = plan_with({"train.errors": True, "process.source_power": "2 uW"})
    assert budget(weak_source).noise == pytest.approx(31 * 36 * 1e-9 / 2e-6)
    assert budget(plan_with({"train.errors": False})).noise == 0


@pytest.mark.parametrize(("efficiency", "fades"), [("auto", True), (0.1, False)])
def test_only_the_default_reward_for_light_fades(plan_with, efficiency, fades):
    light = budget(plan_with({"train.efficiency": efficiency}))
    weak, bright = (light.shortfall(torch.tensor([power, 2 * power])).diff().item() for power in (1e-6, 1e3))
    assert weak == pytest.approx(-light.weight * math.log(2), rel=1e-3)
    assert bright == pytest.approx(0 if fades else weak, abs=1e-3)


@pytest.mark.parametrize("noise", [0.05, 0.15])
def test_blunted_scores_give_the_mean_softmax_of_noisy_readings(plan_with, noise):
    detectors = Beamline(plan_with().geometry).detectors
    powers = torch.tensor([[1.0, 0.8, 0.0]], requires_grad=True)
    loss = CrossEntropy(detectors, 1, 10, LightBudget(noise, 0, math.inf), None)
    predicted = math.exp(-loss.differentiate([BatchPart(powers.clone, torch.tensor([0]))]).loss)
    noisy = powers.detach() + noise * torch.from_numpy(np.random.default_rng(0).standard_normal((100_000, 3)))
    assert predicted == pytest.approx((10 * noisy).softmax(1)[:, 0].mean().item(), abs=0.01)
