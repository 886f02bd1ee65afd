import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from d2fab.design.detectors import Detector
from d2fab.design.grid import Grid
from d2fab.optics import Camera, Detectors, Field, detectors
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.mixing import Mixer


class LargestTensor(TorchFunctionMode):
    entries = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        sizes = [each.numel() for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        self.entries = max([self.entries, *sizes])
        return result


def random_light(*shape):
    return Field(torch.randn(shape, dtype=torch.complex128, generator=torch.manual_seed(0)), pitch=0.5, wavelength=1)


def centres(sensor):
    x, y = sensor.centres()
    return [(across, up) for up in y for across in x]


@given(x=st.floats(-2, 2), y=st.floats(-1, 1), size=st.floats(0.2, 3))
def test_detector_edges_take_their_share_of_a_pixel(x, y, size):
    array = DetectorArray([Detector(0, 1, x, y, size)], Grid(5, 8, 1.0))
    lit = torch.full((1, len(array.pixels)), 2j, dtype=torch.complex128)
    assert float(array.powers(lit)) == pytest.approx(4 * size**2, abs=1e-6)


def test_detector_up_and_to_the_right_reads_the_first_rows_and_last_columns():
    assert DetectorArray([Detector(0, 1, 3.0, 2.0, 1.0)], Grid(5, 7, 1.0)).pixels.tolist() == [6]


def test_differential_score_is_the_contrast_not_the_difference():
    pairs = [Detector(label, sign, label - 0.5, sign / 2, 1.0) for sign in (1, -1) for label in (0, 1)]
    scores = DetectorArray(pairs, Grid(2, 2, 1.0)).scores(torch.tensor([[30.0, 3.0, 10.0, 0.0], [0, 0, 0, 0]]))
    assert scores.tolist() == [[0.5, 1.0], [0.0, 0.0]]


@pytest.mark.parametrize("largest_matrix", [0, 1 << 21], ids=["gathered", "by a matrix"])
def test_detectors_of_any_size_read_the_sums_over_their_areas(monkeypatch, largest_matrix):
    monkeypatch.setattr(detectors, "_LARGEST_MATRIX", largest_matrix)
    grid = Grid(9, 12, 1.0)
    squares = [Detector(0, 1, 4.5, -3, 3.0), Detector(1, 1, -0.3, 0.2, 4.4), Detector(2, 1, 2.2, 1.1, 0.6)]
    areas = torch.from_numpy(np.stack([np.outer(*grid.coverage(each.x, each.y, each.size)) for each in squares]))
    array = DetectorArray(squares, grid)
    light = random_light(2, 9, 12).values
    samples = light.flatten(1)[:, array.pixels]
    torch.testing.assert_close(array.powers(samples), (light.abs()[:, None] ** 2 * areas).sum((2, 3)))
    overlaps = (light[:, None] * areas).sum((2, 3)) / areas.sum((1, 2)).sqrt()
    torch.testing.assert_close(array.amplitudes(samples), overlaps)
    torch.testing.assert_close(array.areas(grid.shape), areas.float())
    torch.testing.assert_close(array.coverage(), areas.sum(0).float())


def test_a_camera_over_the_whole_field_collects_all_its_power():
    light = random_light(2, 3, 12, 16)
    picture = Camera((9, 12), size=8)(light)
    assert picture.shape == (2, 3, 9, 12)
    torch.testing.assert_close(picture.sum((2, 3)), light.power())


def test_a_camera_reads_what_detectors_in_the_places_of_its_pixels_do():
    light = random_light(2, 12, 15)
    camera = Camera((3, 4), size=5.2)
    torch.testing.assert_close(camera(light).flatten(1), Detectors(centres(camera.sensor), 1.3)(light))


@pytest.mark.parametrize("kind", ["camera", "detectors"])
def test_a_readout_as_fine_as_a_large_plate_needs_little_memory(kind):
    """A matrix of 40,000 detectors by 40,000 pixels would take 12.8 GB."""
    light = random_light(2, 200, 200)
    light.values.requires_grad_()
    readout = Camera(200, size=100) if kind == "camera" else Detectors(centres(Grid(200, 200, 0.5)), 0.5)
    tracemalloc.start()
    with LargestTensor() as largest:
        powers = readout(light)
        powers.sum().backward()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert largest.entries <= 4 * light.values.numel()
    assert peak < 100e6
    torch.testing.assert_close(powers.view(2, 200, 200), light.intensity() * 0.5**2)
    torch.testing.assert_close(light.values.grad, 2 * light.values * 0.5**2)


@pytest.mark.parametrize("count", [3, 70])
@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_mixed_powers_and_their_gradient_equal_those_of_the_mixed_fields(plan_with, dtype, rough, count):
    geometry = plan_with({"detectors.size": "2.3 lambda"}).geometry
    array = DetectorArray(geometry.detectors, geometry.grid)
    torch.manual_seed(0)
    weights = torch.randn(40, count, dtype=dtype)
    fields = torch.randn(count, len(array.pixels), dtype=torch.complex64, requires_grad=True)
    mixer = Mixer.of(array, fields, dtype, rough)
    assert mixer.gram == (rough and count == 3)
    fast = mixer(weights)
    plain = array.powers(weights.cfloat() @ fields)
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=0)
    (by_mixer,) = torch.autograd.grad(fast.sqrt().sum(), fields)
    (expected,) = torch.autograd.grad(plain.sqrt().sum(), fields)
    torch.testing.assert_close(by_mixer, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("count", "patterns"), [(3, 3), (120, 12)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_the_strongest_patterns_give_the_powers_of_light_that_has_no_others(plan_with, dtype, count, patterns):
    geometry = plan_with({"detectors.size": "3.2 lambda", "detectors.field": "12 lambda"}).geometry
    array = DetectorArray(geometry.detectors, geometry.grid)
    torch.manual_seed(0)
    weights = torch.randn(40, count, dtype=dtype)
    fields = torch.randn(count, patterns, dtype=torch.complex64) @ torch.randn(patterns, len(array.pixels)).cfloat()
    fields.requires_grad_()
    mixer = Mixer.of_strongest(array, fields, dtype, torch.linspace(1, 0.1, count))
    assert mixer.forms.shape[2] < Mixer.of(array, fields, dtype).forms.shape[2]
    fast, plain = mixer(weights), array.powers(weights.cfloat() @ fields)
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=0)
    gradients = [torch.autograd.grad(powers.sqrt().sum(), fields)[0] for powers in (fast, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_the_strongest_patterns_hold_nearly_as_much_light_as_any_could(plan_with):
    geometry = plan_with({"detectors.size": "3.2 lambda", "detectors.field": "12 lambda"}).geometry
    array = DetectorArray(geometry.detectors, geometry.grid)
    fields = torch.randn(150, len(array.pixels), dtype=torch.complex64, generator=torch.manual_seed(0))
    sizes = 1 / torch.arange(1, 151)
    kept, whole = Mixer.of_strongest(array, fields, torch.float32, sizes), Mixer.of(array, fields, torch.float32)
    energies = torch.linalg.svdvals((sizes[:, None, None] * whole.forms).transpose(0, 1)).square()
    lost = energies.sum() - kept(torch.diag(sizes)).sum()
    assert 0 < lost < 1.2 * energies[:, kept.forms.shape[2] :].sum()
