import copy

import numpy as np
import pytest
import torch

from d2fab.optics.network import Network


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["thin", "thick", "panel"])
def test_cuda_gives_the_powers_and_gradients_of_the_cpu(plan_with, device_plan_with, kind):
    geometry = (device_plan_with if kind == "panel" else plan_with)().geometry
    rng, model = np.random.default_rng(0), "thick" if kind == "thick" else "thin"
    network = Network(geometry, rng.integers(0, 2**geometry.plate.bits, (2, *geometry.grid.shape)), model)
    objects = torch.from_numpy(rng.random((3, *geometry.grid.shape), np.float32))
    results = []
    for each, given in ((copy.deepcopy(network).cuda(), objects.cuda()), (network, objects)):
        powers = each(given)
        powers.log().sum().backward()
        results.append([powers.detach().cpu(), each.phase.grad.cpu()])
    for on_gpu, on_cpu in zip(*results, strict=True):
        assert (on_gpu - on_cpu).abs().max() < 1e-4 * on_cpu.abs().max()
