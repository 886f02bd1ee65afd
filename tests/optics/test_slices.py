import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import d2fab
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.optics.kernel.fused_slices import FusedSlices
from d2fab.optics.kernel.lengths import radices
from d2fab.optics.plates.slab import Slab
from d2fab.optics.plates.slices import Slicing, TorchSlices

BATCH, SLICES = 3, 4
EXPONENT = -0.1 + 0.9j


def problem(rows, cols, stride, plates, margin=0):
    """Random transfers have no symmetry that could hide a flipped axis. The middle two are one tensor, as in a slab.

    The heights reach beyond the lowest slice and the highest by more than the blend follows.
    """
    torch.manual_seed(0)
    first, middle, last = torch.randn(3, 2, rows, cols, dtype=torch.complex128)
    slicing = Slicing([first, middle, middle, last], torch.randn_like(first[0]), EXPONENT, stride)
    fields = torch.randn(BATCH, rows // stride - margin, cols // stride - margin, dtype=torch.complex64)
    return slicing, fields, torch.rand(plates, rows, cols) * (SLICES + 2) - 1


def results(slices, fields, heights, probe):
    plain = slices(fields, heights), slices.adjoint(probe, heights)
    fields, heights = fields.clone().requires_grad_(), heights.clone().requires_grad_()
    recorded = slices(fields, heights)
    return *plain, recorded, *torch.autograd.grad(recorded, (fields, heights), probe)


def assert_near(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() < 1e-5 * expected.abs().max()


@pytest.mark.parametrize(
    ("plates", "margin", "kind", "blends"),
    [(1, 0, torch.float32, True), (BATCH, 1, torch.complex64, True), (1, 0, torch.complex64, False)],
)
@pytest.mark.parametrize(("rows", "cols", "stride", "lanes"), [(15, 9, 3, 4), (9, 125, 1, 8), (20, 6, 2, 16)])
def test_kernel_equals_plain_torch(rows, cols, stride, lanes, plates, margin, kind, blends):
    slicing, fields, heights = problem(rows, cols, stride, plates, margin)
    slicing = replace(slicing, blends=blends)
    probe = torch.randn_like(fields)
    fast = results(FusedSlices(slicing, lanes), fields, heights.to(kind), probe)
    doubled = heights.to(torch.promote_types(kind, torch.float64))
    plain = results(TorchSlices(slicing), fields.cdouble(), doubled, probe.cdouble())
    for actual, expected in zip(fast, plain, strict=True):
        assert_near(actual, expected)


@given(st.integers(1, 5000))
def test_the_radices_of_any_length_multiply_to_it(length):
    assert math.prod(radices(length)) == length


@settings(max_examples=2)
@given(samples=st.integers(2, 14), rows=st.integers(2, 5), cols=st.integers(2, 5))
@example(samples=11, rows=2, cols=3)
@example(samples=29, rows=2, cols=2)
def test_a_plate_with_any_count_of_samples_is_that_of_plain_torch(samples, rows, cols):
    plate = Plate(0.2, 0.4, 2, 3.4, 0.01, 1, 1)
    slab = Slab(Grid(rows, cols, 0.9), plate, samples)
    rng = np.random.default_rng(samples)
    relief = torch.from_numpy(rng.uniform(0, 0.2, (1, rows * samples, cols * samples))).float()
    fields = torch.from_numpy(rng.standard_normal((2, rows, cols)))
    assert_near(slab(fields, slab.cut(relief)), slab(fields, slab.cut(relief.double())))


def test_silicon_at_seven_samples_a_pixel_builds(cases, tmp_path):
    built = d2fab.build(cases / "silicon.toml", tmp_path / "si", progress=False)
    assert built.report["sampling"]["samples"] == 7
    assert built.report["accuracy"]["thick"] > 0.9


def test_plain_adjoint_is_what_autograd_finds():
    slicing, fields, heights = problem(15, 9, 3, BATCH)
    _, adjoint, _, of_fields, _ = results(TorchSlices(slicing), fields, heights, torch.randn_like(fields))
    assert_near(adjoint, of_fields)


def test_each_sample_is_material_up_to_its_height_and_is_blended_once():
    _, fields, heights = problem(15, 9, 1, BATCH)
    heights = heights.clamp(0, SLICES - 0.01)
    material, medium = 0.9j, 1.2
    pair = torch.tensor([material, medium])[:, None, None].expand(2, 15, 9)
    slicing = Slicing([pair] * SLICES, torch.ones(15, 9, dtype=torch.complex64), EXPONENT, 1)
    full, share = heights.floor(), heights.frac()
    diffracted = material**full * (share * material + (1 - share) * medium) * medium ** (SLICES - 1 - full)
    for slices in (TorchSlices(slicing), FusedSlices(slicing, 4)):
        assert_near(slices(fields, heights), fields * diffracted * torch.exp(EXPONENT * heights))


def test_threads_keep_their_own_plates_and_surfaces(monkeypatch):
    slicing, fields, heights = problem(15, 9, 3, BATCH)
    arguments = FusedSlices(slicing, 4), fields, heights, torch.randn_like(fields)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    alone = results(*arguments)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert all(map(torch.equal, results(*arguments), alone))


def test_wrong_shapes_are_refused_before_they_reach_machine_code():
    slicing, fields, heights = problem(15, 9, 3, BATCH)
    for wrong in [(fields.mT, heights), (fields, heights.mT), (fields, heights[:2])]:
        with pytest.raises(ValueError, match="do not fit"):
            FusedSlices(slicing, 4)(*wrong)
