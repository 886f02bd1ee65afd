"""Free-space hops between two windows of the same grid.

A hop is a linear convolution, so it is fully described by its response: the field that one lit pixel makes at every
offset that the window allows, an array of [2 rows - 1, 2 cols - 1] with zero offset at its centre.
"""

import math

import torch
from torch import Tensor

from d2fab.design.grid import Grid

# The angular spectrum is sampled for a window this many times wider, which leaves room for a gentle band limit.
_SPECTRUM_OVERSAMPLING = 4


def rayleigh_sommerfeld(grid: Grid, wavelength: float, z: float, shift: tuple[float, float] = (0, 0)) -> Tensor:
    """w = z/r² (1/(2πr) + 1/(jλ)) exp(j2πr/λ) dx dy, for a target window centred on (x, y) = `shift`."""
    x, y = map(torch.from_numpy, _offsets(grid).centres())
    r = torch.sqrt((x + shift[0]) ** 2 + (y[:, None] + shift[1]) ** 2 + z**2)
    spherical = torch.polar(z * grid.pitch**2 / r**2, math.tau / wavelength * r)
    return spherical * (1 / (math.tau * r) - 1j / wavelength)


def angular_spectrum(
    grid: Grid, wavelength: float, z: float, shift: tuple[float, float] = (0, 0), then: tuple[complex, float] = (1, 0)
) -> Tensor:
    """The response of H = exp(j2πz √(1/λ² - f²)), without the plane waves that would wrap round.

    `then` is a flat layer after the gap: its index relative to the medium's, and its thickness.
    """
    rows, cols = (_SPECTRUM_OVERSAMPLING * size for size in grid.shape)
    fx = torch.fft.fftfreq(cols, grid.pitch, dtype=torch.float64)
    fy = -torch.fft.fftfreq(rows, grid.pitch, dtype=torch.float64)[:, None]  # rows run along -y
    cycles, walk = fx * shift[0] + fy * shift[1], torch.zeros(())
    for index, depth in [(1, z), then] if then[1] else [(1, z)]:
        fz = torch.sqrt(complex(index / wavelength) ** 2 - (fx**2 + fy**2))
        cycles = cycles + fz * depth
        # A plane wave walks sideways by z f / fz. Evanescent ones stay where they are.
        walk = walk + torch.where(fz.imag > fz.real, 0, depth / fz.real.clamp_min(1e-9 / wavelength))
    transfer = torch.exp(1j * math.tau * cycles)
    keep = _band_limit(fx.abs() * walk / grid.width) * _band_limit(fy.abs() * walk / grid.height)
    response = torch.fft.ifft2(transfer * keep).roll((grid.rows - 1, grid.cols - 1), (0, 1))
    return response[: 2 * grid.rows - 1, : 2 * grid.cols - 1].clone()


def _band_limit(windows: Tensor) -> Tensor:
    """1 for waves that can land in the window, 0 for those that would wrap into it, and no sharp edge to ring."""
    start, end = 1.5, _SPECTRUM_OVERSAMPLING - 1.2
    return torch.cos(math.pi / 2 * ((windows - start) / (end - start)).clamp(0, 1)) ** 2


def window_shape(response: Tensor) -> tuple[int, int]:
    return (response.shape[0] + 1) // 2, (response.shape[1] + 1) // 2


def transfer_function(response: Tensor, size: tuple[int, int]) -> Tensor:
    """The response's spectrum on a padded grid of `size`, which is at least the response's own."""
    rows, cols = window_shape(response)
    padded = response.new_zeros(size)
    padded[: 2 * rows - 1, : 2 * cols - 1] = response
    return torch.fft.fft2(padded.roll((1 - rows, 1 - cols), (0, 1)))


def convolve(fields: Tensor, transfer: Tensor) -> Tensor:
    """One hop of [..., rows, cols]. Light that leaves the window is lost."""
    rows, cols = fields.shape[-2:]
    return torch.fft.ifft2(torch.fft.fft2(fields, s=transfer.shape) * transfer)[..., :rows, :cols]


def _offsets(grid: Grid) -> Grid:
    return Grid(2 * grid.rows - 1, 2 * grid.cols - 1, grid.pitch)
