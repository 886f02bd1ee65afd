"""The kernel against plain torch in double precision."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from plate_rows import SHALLOW, error, mesh_of, random_light, random_thickness, row_of

from d2fab.optics import FreeSpace
from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.fused_sweeps import FusedSweeps
from d2fab.optics.kernel.passes import FusedPasses
from d2fab.optics.maxwell.background import Background
from d2fab.optics.maxwell.krylov import TorchPasses
from d2fab.optics.maxwell.sweeps import TorchSweeps

SHAPE = (8, 10)
MESH = mesh_of(SHALLOW, SHAPE, guard=4)  # 48 × 54 samples: about the least that the kernel is used for
THICKNESS = random_thickness(SHALLOW, 2, *SHAPE)


def after_two_sweeps(sweeps, polarisability, drive):
    """The ends and the fields. A polarisation itself is in each one's own order."""
    prepared = sweeps.prepared(polarisability)
    polarisation, change = sweeps.zeros(2)
    for each in (drive, None):
        sweeps.sweep(prepared, each, polarisation, change)
        polarisation += (0.6 + 0.3j) * change
    return sweeps.ends(drive, polarisation), torch.stack(list(sweeps.fields(prepared, drive, polarisation)))


@pytest.mark.parametrize(("shape", "samples", "lanes"), [((5, 3), 3, 4), ((9, 5), 1, 8), ((10, 3), 2, 16)])
def test_kernel_equals_plain_torch(shape, samples, lanes):
    torch.manual_seed(0)
    mesh = mesh_of(SHALLOW, shape, samples)
    background = Background(mesh, 1 + 1j + torch.rand(mesh.slices))
    polarisability = torch.randn(mesh.slices, 3, *mesh.shape, dtype=torch.complex128)
    drive = torch.randn(2, 2, mesh.grid.pixels, dtype=torch.complex128)
    fast = after_two_sweeps(FusedSweeps(background, lanes), polarisability.cfloat(), drive.cfloat())
    plain = after_two_sweeps(TorchSweeps(background, like=drive), polarisability, drive)
    for found, exact in zip(fast, plain, strict=True):
        assert error(found, exact) < 1e-5


def test_a_row_on_the_kernel_has_the_light_and_the_gradient_of_plain_torch():
    def solved(dtype):
        thickness = THICKNESS.clone().requires_grad_()
        row = row_of(MESH, thickness, FreeSpace(1), 0.02, dtype)
        assert isinstance(row._prepared(1)[0].sweeps, FusedSweeps) == (dtype == torch.complex64)
        leaving = row(random_light(SHAPE).to(dtype))
        return leaving.detach(), *torch.autograd.grad(leaving[0].abs().square().sum(), thickness)

    for found, exact in zip(solved(torch.complex64), solved(torch.complex128), strict=True):
        assert error(found, exact) < 1e-3


def test_several_threads_may_solve_one_row_at_once():
    row = row_of(MESH, THICKNESS, FreeSpace(1), 0.02, torch.complex64)
    lights = [random_light(SHAPE, seed).cfloat() for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        at_once = list(pool.map(row, lights))
    assert error(torch.stack(at_once), torch.stack(list(map(row, lights)))) < 1e-5


@pytest.mark.parametrize(("count", "lanes"), [(2, 4), (5, 8), (3, 16)])
def test_the_kernels_passes_of_gmres_equal_those_of_plain_torch(count, lanes):
    torch.manual_seed(0)
    solution, *powers = torch.randn(1 + count, 3, 2, 7 * lanes, dtype=torch.complex64)
    weights = torch.randn(count - 1, dtype=torch.complex128).numpy()

    def results(passes, dtype):
        own_solution, own_powers = solution.to(dtype, copy=True), torch.stack(powers).to(dtype)
        gram = torch.from_numpy(passes.gram(own_powers))
        passes.advance(own_solution, own_powers, weights)
        return gram, own_solution, own_powers

    fast = results(FusedPasses(Layout(1, 7, lanes)), torch.complex64)
    for found, exact in zip(fast, results(TorchPasses(), torch.complex128), strict=True):
        assert error(found, exact) < 1e-6
