import pytest
import torch

from d2fab.optics.kernel.superposition import FusedSuperposition
from d2fab.optics.superposition import TorchSuperposition


@pytest.mark.parametrize(("padded", "shape", "lanes"), [((15, 9), (11, 9), 4), ((8, 125), (5, 30), 16)])
def test_kernel_equals_plain_torch_both_ways_and_in_its_gradients(padded, shape, lanes):
    torch.manual_seed(0)
    transfers = torch.randn(3, *padded, dtype=torch.complex64)
    weights = torch.randn(3, *shape, dtype=torch.complex64)
    fields, probe = torch.randn(2, 4, *shape, dtype=torch.complex64)

    def results(superposition, dtype):
        own = fields.to(dtype, copy=True).requires_grad_()
        both_ways = [superposition(own), superposition.adjoint(own)]
        return *both_ways, *(torch.autograd.grad(each, own, probe.to(dtype))[0] for each in both_ways)

    fast = results(FusedSuperposition(transfers, weights, lanes), torch.complex64)
    for found, exact in zip(fast, results(TorchSuperposition(transfers, weights), torch.complex128), strict=True):
        assert (found - exact).abs().max() < 1e-5 * exact.abs().max()


def test_a_field_of_another_shape_is_refused_before_it_reaches_machine_code():
    superposition = FusedSuperposition(torch.ones(3, 15, 9).cfloat(), torch.ones(3, 11, 9).cfloat(), 4)
    with pytest.raises(ValueError, match="do not fit"):
        superposition(torch.ones(1, 9, 11).cfloat())
