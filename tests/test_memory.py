import re

import numpy as np
import pytest
import torch

import d2fab
from d2fab.design.machine import read_machine
from d2fab.design.memory import estimated_bytes, fields_per_pass
from d2fab.optics.network import Network


def on(plan, budget):
    return plan.on(read_machine("cpu", budget))


def least_budget(plan):
    with pytest.raises(d2fab.InputError, match="--memory") as refusal:
        on(plan, "1 MB")
    return re.search(r"at least ([\d.]+ GB)", str(refusal.value))[1]


@pytest.mark.parametrize(
    "overrides", [{}, {"layers.pixels": 1000, "layers.count": 20}, {"layers.pixels": 600}], ids=str
)
def test_the_budget_that_a_refusal_asks_for_is_accepted_and_holds_the_estimate(plan_with, overrides):
    plan = plan_with(overrides)
    geometry = on(plan, least_budget(plan)).geometry
    assert estimated_bytes(plan.design, geometry) <= geometry.machine.budget


def test_a_tight_budget_recomputes_fields_and_finds_the_same_gradient(plan_with):
    plan, gradients = plan_with({"layers.pixels": 256, "layers.count": 7, "train.model": "thin"}), []
    objects = torch.rand(40, 16, 16, generator=torch.manual_seed(0))
    tight, roomy = (on(plan, budget).geometry for budget in (least_budget(plan), "8 GB"))
    assert fields_per_pass(tight) < len(objects) < fields_per_pass(roomy)
    for geometry in (tight, roomy):
        network = Network(geometry, np.random.default_rng(0).integers(0, 16, (7, 256, 256)))
        network(objects).log().sum().backward()
        gradients.append(network.phase.grad)
    assert (gradients[0] - gradients[1]).norm() < 1e-5 * gradients[1].norm()
