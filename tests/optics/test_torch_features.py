"""The fast paths under torch's global settings, its hooks and its higher derivatives. Lengths are in wavelengths."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.utils import prune

import d2fab
from d2fab.optics import Camera, Detectors, Field, FreeSpace, Lens, Mask, Modulator, Plate, Stop, System
from d2fab.optics.fusion import carry_through
from d2fab.optics.kernel import fused, launch, stores
from d2fab.optics.mixing import Mixer

SHAPE = (31, 36)  # that of the small design, whose kernels are compiled anyway
PICTURES = np.random.default_rng(0).integers(0, 256, (2, 8, 8), dtype=np.uint8)


def random(*shape, dtype=torch.float32, seed=0):
    return torch.rand(shape, dtype=dtype, generator=torch.manual_seed(seed))


def heights():
    """As tall as the small design's plates, so that a thick plate shares their kernels too."""
    return 2 * random(*SHAPE)


def light(dtype=torch.complex64, pitch=0.5):
    return Field(random(2, *SHAPE, dtype=torch.complex64, seed=1).to(dtype), pitch, 1)


def assert_near(actual, expected, error=1e-4):
    assert (actual - expected).norm() < error * expected.norm()


def bench(values, readout=None):
    """One parameter acts in two runs and a thick plate, so the light that meets each depends on it too."""
    return System(
        *(Mask(values), FreeSpace(3), Plate(values, 1.5, model="thick")),
        *(Lens(20), Stop(3), Mask(values), FreeSpace(2, offset=(0.3, 0, 0))),
        readout=readout,
    )


def powers_and_gradient(readout):
    values = heights().requires_grad_()
    powers = System(Modulator(values, crosstalk=0.2), bench(values), readout=readout)(light())
    return powers, torch.autograd.grad(powers.sum(), values)[0]


@pytest.fixture
def use_double_by_default():
    yield lambda: torch.set_default_dtype(torch.float64)
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("readout", [Detectors([(1, 0)], 2), Camera(2, 4)])
def test_the_default_dtype_changes_no_result_of_a_system(use_double_by_default, readout):
    expected = powers_and_gradient(readout)
    use_double_by_default()
    torch.testing.assert_close(powers_and_gradient(readout), expected)


@pytest.mark.parametrize(
    "settings",
    [{}, {"train.model": "thick", "input.encoding": "phase"}, {"input.threshold": 0.5, "robustness.rotation": "9 deg"}],
)
def test_the_default_dtype_changes_no_result_of_a_network(plan_with, use_double_by_default, settings):
    def results():
        network = d2fab.Network(plan_with(settings).design)
        objects = network.objects(PICTURES)
        powers = network(objects)
        return objects, powers, torch.autograd.grad(powers.sum(), network.phase)[0], network.detectors.coverage()

    expected = results()
    use_double_by_default()
    torch.testing.assert_close(results(), expected)


def test_what_is_first_made_in_inference_mode_serves_later_gradients(monkeypatch):
    monkeypatch.setattr(launch, "_of_this_thread", threading.local())
    stores.release_memory()
    values = torch.nn.Parameter(heights())
    system = bench(values, Detectors([(1, 0)], 2))
    with torch.inference_mode():
        expected = system(light(pitch=0.5123))  # no other test has left anything for this pitch
    powers = system(light(pitch=0.5123))
    assert torch.autograd.grad(powers.sum(), values)[0].any()
    torch.testing.assert_close(powers, expected)


@pytest.mark.parametrize("model", ["thin", "thick"])
def test_a_network_trains_after_a_first_call_in_inference_mode(plan_with, model):
    network = d2fab.Network(plan_with({"train.model": model, "layers.pitch": "0.5432 lambda"}).design)
    objects = network.objects(PICTURES)

    def infer_then_train():
        with torch.inference_mode():
            network(objects)
        return torch.autograd.grad(network(objects).sum(), network.phase)[0]

    with ThreadPoolExecutor(1) as new_thread:  # it has no scratch memory yet
        assert new_thread.submit(infer_then_train).result().any()


@pytest.mark.parametrize("way", ["forward", "adjoint"])
def test_a_penalty_on_the_gradient_has_the_gradient_that_plain_torch_finds(way):
    def of_penalty(dtype):
        values = heights().requires_grad_()
        loss = getattr(bench(values), way)(light(dtype)).intensity().sum()
        (gradient,) = torch.autograd.grad(loss, values, create_graph=True)
        return torch.autograd.grad(loss + gradient.square().sum(), values)[0]

    assert_near(of_penalty(torch.complex64), of_penalty(torch.complex128))


def test_the_hessian_of_a_power_that_is_quadratic_in_a_factor_is_twice_that_power():
    def power(factor):
        return System(Mask(factor.expand(SHAPE)), FreeSpace(3))(light()).power().sum()

    assert_near(torch.autograd.functional.hessian(power, torch.tensor(0.7)), 2 * power(torch.tensor(1.0)))


def test_mixed_powers_refuse_a_second_derivative():
    array = Detectors([(0, 0)], 2).on(light().plane.grid)
    fields = random(3, len(array.pixels), dtype=torch.complex64).requires_grad_()
    powers = Mixer.of(array, fields, torch.float32)(random(4, 3))
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.autograd.grad(powers.sum(), fields, create_graph=True)


def test_a_batch_in_parts_has_the_same_derivatives_and_stores_one_part_at_a_time(monkeypatch):
    def derivatives(most_fields):
        mask = random(*SHAPE).requires_grad_()
        objects = random(5, *SHAPE, seed=2).requires_grad_()
        loss = carry_through([Mask(mask), FreeSpace(3)], objects, light().plane, None, most_fields).abs().square().sum()
        first = torch.autograd.grad(loss, [mask, objects], retain_graph=True)
        carry_through([Mask(mask), FreeSpace(3)], 2 * objects, light().plane)  # which writes over the stored light
        assert_near(torch.autograd.grad(loss, mask, retain_graph=True)[0], first[0])
        (again,) = torch.autograd.grad(loss, mask, create_graph=True)
        return *first, *torch.autograd.grad(again.square().sum(), mask)

    for in_parts, whole in zip(derivatives(2), derivatives(None), strict=True):
        assert_near(in_parts, whole)
    blocks = []

    def lend(*shape):
        loan = stores.Loan(*shape)
        blocks.append(loan.memory)
        return loan

    monkeypatch.setattr(fused, "Loan", lend)
    mask = random(*SHAPE).requires_grad_()
    arrived = carry_through([Mask(mask), FreeSpace(3)], random(5, *SHAPE), light().plane, None, 2)
    assert [len(block) for block in blocks] == [2]
    torch.autograd.grad(arrived.abs().sum(), mask)
    assert (len(blocks), len({block.data_ptr() for block in blocks})) == (3, 1)


@pytest.mark.parametrize(
    "make", [lambda: Lens(9), lambda: FreeSpace(1), lambda: Plate(random(*SHAPE), 1.5), lambda: System(Lens(9))]
)
@pytest.mark.parametrize("way", ["forward", "adjoint"])
def test_a_hook_acts_on_the_light(make, way):
    element = make()
    run = getattr(System(element, FreeSpace(3)), way)
    expected = 2 * run(light()).values
    element.register_forward_hook(lambda _, given, leaving: leaving.with_values(2 * leaving.values))
    assert_near(run(light()).values, expected)


def test_a_hook_on_all_modules_sees_each_element():
    seen = []
    system = System(Lens(9), FreeSpace(3))
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        system(light())
    assert seen == [*system.elements, system]


def test_a_pruned_mask_follows_its_parameter():
    mask = prune.random_unstructured(Mask(torch.nn.Parameter(torch.ones(SHAPE))), "values", 0.3)
    system = System(mask, FreeSpace(1))
    before = system(light()).power()
    mask.values_orig.data *= 2
    assert_near(system(light()).power(), 4 * before)
