"""Free-space hops between two windows of the same grid.

A hop is a linear convolution, so it is fully described by its response: the field that one lit pixel makes at every
offset that the window allows, an array of [2 rows - 1, 2 cols - 1] with zero offset at its centre.

A beam may cross the two parallel windows at a `slant`, the sines of its axis along x and y. Then z is the path along
that axis, the second window rides on it, and fields are envelopes, without the slant's own ramp of phase.
"""

import math

import torch
from torch import Tensor

from d2fab.design.grid import Grid

Pair = tuple[float, float]

# The angular spectrum is sampled for a window this many times wider, which leaves room for a gentle band limit.
_SPECTRUM_OVERSAMPLING = 4


def rayleigh_sommerfeld(grid: Grid, wavelength: float, z: float, shift: Pair = (0, 0), slant: Pair = (0, 0)) -> Tensor:
    """w = z/r² (1/(2πr) + 1/(jλ)) exp(j2πr/λ) dx dy, for a target window centred on (x, y) = `shift`."""
    x, y = map(torch.from_numpy, _offsets(grid).centres())
    x, y, normal = x + shift[0], y[:, None] + shift[1], z * _cosine(slant)
    r = torch.sqrt((x + z * slant[0]) ** 2 + (y + z * slant[1]) ** 2 + normal**2)
    spherical = torch.polar(normal * grid.pitch**2 / r**2, math.tau / wavelength * (r - x * slant[0] - y * slant[1]))
    return spherical * (1 / (math.tau * r) - 1j / wavelength)


def angular_spectrum(
    grid: Grid,
    wavelength: float,
    z: float,
    shift: Pair = (0, 0),
    slant: Pair = (0, 0),
    then: tuple[complex, float] = (1, 0),
) -> Tensor:
    """The response of H = exp(j2πz √(1/λ² - f²)), without the plane waves that would wrap round.

    `then` is a flat layer after the gap: its index relative to the medium's, and its thickness.
    """
    rows, cols = (_SPECTRUM_OVERSAMPLING * size for size in grid.shape)
    fx = torch.fft.fftfreq(cols, grid.pitch, dtype=torch.float64) + slant[0] / wavelength
    fy = slant[1] / wavelength - torch.fft.fftfreq(rows, grid.pitch, dtype=torch.float64)[:, None]  # rows run along -y
    cycles = (fx - slant[0] / wavelength) * shift[0] + (fy - slant[1] / wavelength) * shift[1]
    cycles, normal = cycles + z * (fx * slant[0] + fy * slant[1]), z * _cosine(slant)
    walk, decay = torch.zeros(()), torch.zeros(())
    for index, depth in [(1, normal), then] if then[1] else [(1, normal)]:
        fz, fading = _axial_frequency(complex(index / wavelength), fx**2 + fy**2)
        cycles, decay = cycles + fz * depth, decay + fading * depth
        # A plane wave walks sideways by z f / fz. Evanescent ones stay where they are.
        walk = walk + torch.where(fading > fz, 0, depth / fz.clamp_min(1e-9 / wavelength))
    across, up = (fx * walk - z * slant[0]).abs(), (fy * walk - z * slant[1]).abs()
    keep = _band_limit(across / grid.width) * _band_limit(up / grid.height)
    amplitude, phase = keep * torch.exp(-math.tau * decay), math.tau * cycles.frac()
    transfer = torch.complex(amplitude * phase.cos(), amplitude * phase.sin())
    response = torch.fft.ifft2(transfer).roll((grid.rows - 1, grid.cols - 1), (0, 1))
    return response[: 2 * grid.rows - 1, : 2 * grid.cols - 1].clone()


def _axial_frequency(whole: complex, across_squared: Tensor) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts. Training makes new responses at every step, and real roots are much quicker."""
    if whole.imag:
        root = torch.sqrt(whole**2 - across_squared)
        return root.real, root.imag
    squared = whole.real**2 - across_squared
    root = squared.abs().sqrt()
    return root * (squared > 0), root * (squared < 0)


def _cosine(slant: Pair) -> float:
    return math.sqrt(1 - slant[0] ** 2 - slant[1] ** 2)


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
