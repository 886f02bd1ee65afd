import re

import numpy as np
import pytest
import torch

import d2fab
from d2fab.design.machine import read_machine
from d2fab.design.memory import estimated_bytes, fields_per_pass
from d2fab.optics import stack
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


def test_a_tight_budget_recomputes_fields_and_finds_the_same_gradient(plan_with, monkeypatch):
    plan, gradients = plan_with({"layers.pixels": 256, "layers.count": 7, "train.model": "thin"}), []
    objects = torch.rand(40, 16, 16, generator=torch.manual_seed(0))
    tight, roomy = (on(plan, budget).geometry for budget in (least_budget(plan), "8 GB"))
    assert fields_per_pass(tight) < len(objects) < fields_per_pass(roomy)
    recomputed, checkpoint = [], stack.checkpoint
    monkeypatch.setattr(stack, "checkpoint", lambda *given, **more: recomputed.append(1) or checkpoint(*given, **more))
    for geometry in (roomy, tight):
        network = Network(geometry, np.random.default_rng(0).integers(0, 16, (7, 256, 256)))
        network(objects).log().sum().backward()
        gradients.append(network.phase.grad)
        assert bool(recomputed) == (geometry is tight)
    assert (gradients[0] - gradients[1]).norm() < 1e-5 * gradients[1].norm()


def test_a_devices_whole_frames_count(device_plan_with):
    large = {"device.pixels": [2160, 3840], "layers.pixels": 500, "layers.pitch": "8 um", "layers.spacing": "100 mm"}
    least = least_budget(plan := device_plan_with(large))
    assert 10 < float(on(plan, least).sizes()["memory"].split()[-2]) <= float(least.split()[0])


@pytest.mark.parametrize(("text", "size"), [("4 GB", 4e9), ("4gb", 4e9), ("4G", 2**32), ("512 mib", 2**29)])
def test_sizes_as_people_type_them(text, size):
    assert read_machine("cpu", text).budget == size
