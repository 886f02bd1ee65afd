import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from d2fab.optics.plates import blurred_transmission, rotate


@pytest.mark.parametrize("blur", [0, 0.06, 0.3, 1.5])
def test_blur_equals_a_finely_sampled_filter(plan_with, blur):
    plate, fine = plan_with().geometry.plate, 80
    thickness = plate.thickness(np.random.default_rng(0).integers(0, 16, (5, 7)))
    smooth = gaussian_filter(np.kron(thickness, np.ones((fine, fine))), blur * fine, mode="nearest")
    expected = plate.transmission(smooth).reshape(5, fine, 7, fine).mean((1, 3))
    np.testing.assert_allclose(blurred_transmission(torch.from_numpy(thickness), plate, blur), expected, atol=3e-3)


@pytest.mark.parametrize("shape", [(48, 48), (49, 49), (44, 57)])
@pytest.mark.parametrize("angle", [0.002, -0.15])
def test_rotation_is_anticlockwise_and_keeps_fine_detail(shape, angle):
    rows, cols = np.indices(shape)
    x, y = cols - (shape[1] - 1) / 2, (shape[0] - 1) / 2 - rows

    def pattern(x, y):  # fringes of four and five pixels, which interpolation would nearly halve
        return np.exp(-((x - 6) ** 2 + (y - 3) ** 2) / 20 + 2j * np.pi * (x / 4 + y / 5))

    expected = pattern(x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle))
    np.testing.assert_allclose(rotate(torch.from_numpy(pattern(x, y)), angle), expected, atol=2e-3)
