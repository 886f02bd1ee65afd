"""Propagation through free space, between two parallel windows of the same grid.

It is a linear convolution, so it is fully described by its response: the field that one lit pixel makes at every
offset that the window allows. That is an array [2 rows − 1, 2 cols − 1] with zero offset at its centre.

A beam may cross the two windows at a `slant`, the sines of its axis along x and y. Then z is the path along that axis,
the second window rides on it, and fields are envelopes, without the slant's own ramp of phase.

Over a negative distance the waves that travel are traced back. Evanescent ones fade, as they do in the adjoint.
"""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.optics.kernel.lengths import fft_length

Pair = tuple[float, float]
Stratum = tuple[complex, float]  # a flat layer: its index relative to the medium's, and its thickness in metres
Substrate = Stratum | tuple[Stratum, ...]  # one, or several in the order in which the light meets them

RAYLEIGH_SOMMERFELD = "rayleigh-sommerfeld"
ANGULAR_SPECTRUM = "angular-spectrum"

# The angular spectrum is sampled for a window this many times wider, which leaves room for a gentle band limit.
_SPECTRUM_OVERSAMPLING = 4
_SMALL_SHIFT = 0.2  # of the window: the room that the band limit leaves before any wave wraps round


@dataclass(frozen=True)
class Propagation:
    """One way from window to window, with nothing left to choose. Equal ones share their response."""

    method: str
    distance: float
    shift: Pair
    slant: Pair
    substrate: Substrate | None

    def response(self, grid: Grid, wavelength: float) -> Tensor:
        """Return the field [2 rows − 1, 2 cols − 1] that one lit pixel makes, in double precision."""
        if self.method == ANGULAR_SPECTRUM:
            return angular_spectrum(grid, wavelength, self.distance, self.shift, self.slant, self.substrate)
        if self.distance < 0:
            way_back = (-self.shift[0], -self.shift[1])
            return adjoint_response(rayleigh_sommerfeld(grid, wavelength, -self.distance, way_back, self.slant))
        return rayleigh_sommerfeld(grid, wavelength, self.distance, self.shift, self.slant)


def large_shift(grid: Grid, shift: Pair) -> Pair:
    """Return the shift along x and y, with 0 for a part that is small enough to be sampled as no shift is."""
    along_x, along_y = shift
    return (
        along_x if abs(along_x) > _SMALL_SHIFT * grid.width else 0,
        along_y if abs(along_y) > _SMALL_SHIFT * grid.height else 0,
    )


def rayleigh_sommerfeld(grid: Grid, wavelength: float, z: float, shift: Pair = (0, 0), slant: Pair = (0, 0)) -> Tensor:
    """Return the response w = z/r² (1/(2πr) + 1/(jλ)) exp(j2πr/λ) dx dy of the first Rayleigh–Sommerfeld integral.

    Args:
        grid: The pixels of both windows.
        wavelength: In the medium, in metres.
        z: The path from the first window to the second, in metres.
        shift: The (x, y) that the second window is centred on, in metres.
        slant: The sines of the beam's axis.
    """
    offsets = Grid(2 * grid.rows - 1, 2 * grid.cols - 1, grid.pitch)
    x, y = map(torch.from_numpy, offsets.centres())
    is_even = not any((*shift, *slant))  # then one quadrant is enough, and training makes new responses at every step
    if is_even:
        x = x[: grid.cols]
        y = y[: grid.rows]
    x = x + shift[0]
    y = y[:, None] + shift[1]
    normal_distance = z * _cosine(slant)
    r = torch.sqrt((x + z * slant[0]) ** 2 + (y + z * slant[1]) ** 2 + normal_distance**2)
    phase = math.tau / wavelength * (r - x * slant[0] - y * slant[1])
    spherical_wave = torch.polar(normal_distance * grid.pitch**2 / r**2, phase)
    response = spherical_wave * (1 / (math.tau * r) - 1j / wavelength)
    if is_even:
        response = torch.cat([response, response[:, :-1].flip(1)], 1)
        response = torch.cat([response, response[:-1].flip(0)], 0)
    return response


def angular_spectrum(
    grid: Grid,
    wavelength: float,
    z: float,
    shift: Pair = (0, 0),
    slant: Pair = (0, 0),
    substrate: Substrate | None = None,
) -> Tensor:
    """Return the response of H = exp(j2πz √(1/λ² − f²)), without the plane waves that would wrap round.

    This is the band-limited angular spectrum (Matsushima and Shimobaba, Opt. Express 17, 19662, 2009), with a soft
    limit. The arguments are those of `rayleigh_sommerfeld`, and a `substrate` that the light enters after the gap.
    """
    rows, cols = (_SPECTRUM_OVERSAMPLING * size for size in grid.shape)
    fx = torch.fft.fftfreq(cols, grid.pitch, dtype=torch.float64) + slant[0] / wavelength
    fy = slant[1] / wavelength - torch.fft.fftfreq(rows, grid.pitch, dtype=torch.float64)[:, None]  # rows run along -y
    cycles = (fx - slant[0] / wavelength) * shift[0] + (fy - slant[1] / wavelength) * shift[1]
    cycles = cycles + z * (fx * slant[0] + fy * slant[1])
    media = [(1, z * _cosine(slant)), *_strata(substrate)]
    decay = torch.zeros(())
    walk_per_frequency = torch.zeros(())
    for index, depth in media:
        fz, fading = axial_component(complex(index / wavelength), fx**2 + fy**2)
        cycles = cycles + fz * depth
        decay = decay + fading * abs(depth)
        # A plane wave walks sideways by z f / fz. Evanescent ones stay where they are.
        walk_per_frequency = walk_per_frequency + torch.where(fading > fz, 0, depth / fz.clamp_min(1e-9 / wavelength))
    # The band is that of the waves which walk towards the second window (Matsushima, Opt. Express 18, 18453, 2010).
    centre_x, centre_y = large_shift(grid, shift)
    walk_x = (fx * walk_per_frequency - z * slant[0] - centre_x).abs()
    walk_y = (fy * walk_per_frequency - z * slant[1] - centre_y).abs()
    amplitude = _band_limit(walk_x / grid.width) * _band_limit(walk_y / grid.height) * torch.exp(-math.tau * decay)
    phase = math.tau * cycles.frac()
    transfer = torch.complex(amplitude * phase.cos(), amplitude * phase.sin())
    response = torch.fft.ifft2(transfer).roll((grid.rows - 1, grid.cols - 1), (0, 1))
    return response[: 2 * grid.rows - 1, : 2 * grid.cols - 1].clone()


def adjoint_response(response: Tensor) -> Tensor:
    """Return w*(−x, −y), the response of the adjoint."""
    return response.flip(0, 1).conj_physical()


def window_shape(response: Tensor) -> tuple[int, int]:
    """Return the rows and columns of the windows that a response joins."""
    return (response.shape[0] + 1) // 2, (response.shape[1] + 1) // 2


def padded_shape(window: tuple[int, int]) -> tuple[int, int]:
    """Return a shape that is quick to transform, and in which a convolution does not wrap round into the window."""
    return 2 * fft_length(window[0]), 2 * fft_length(window[1])


def transfer_function(response: Tensor, size: tuple[int, int]) -> Tensor:
    """Return the response's spectrum on a padded grid of `size`, which is at least the response's own."""
    rows, cols = window_shape(response)
    padded = response.new_zeros(size)
    padded[: 2 * rows - 1, : 2 * cols - 1] = response
    return torch.fft.fft2(padded.roll((1 - rows, 1 - cols), (0, 1)))


def convolve(fields: Tensor, transfer: Tensor) -> Tensor:
    """Carry fields [..., rows, cols] to the next window by its `transfer_function`. Light that misses it is lost."""
    rows, cols = fields.shape[-2:]
    return torch.fft.ifft2(torch.fft.fft2(fields, s=transfer.shape) * transfer)[..., :rows, :cols]


def axial_component(whole: complex, transverse_squared: Tensor) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts of √(whole² − transverse²), for wavenumbers or for frequencies."""
    if whole.imag:
        root = torch.sqrt(whole**2 - transverse_squared)
        return root.real, root.imag
    # Training against errors makes new responses at every step, and real roots are much quicker.
    squared = whole.real**2 - transverse_squared
    root = squared.abs().sqrt()
    return root * (squared > 0), root * (squared < 0)


def _strata(substrate: Substrate | None) -> tuple[Stratum, ...]:
    if not substrate:
        return ()
    return cast("tuple[Stratum, ...]", substrate if isinstance(substrate[0], tuple) else (substrate,))


def _cosine(slant: Pair) -> float:
    return math.sqrt(1 - slant[0] ** 2 - slant[1] ** 2)


def _band_limit(walk: Tensor) -> Tensor:
    """Return 1 for waves that can land in the window and 0 for those that would wrap into it, with no edge to ring.

    `walk` is how far to the side of the second window each wave lands, in widths of the window.
    """
    start = 1.5
    end = _SPECTRUM_OVERSAMPLING - 1.2
    return torch.cos(math.pi / 2 * ((walk - start) / (end - start)).clamp(0, 1)) ** 2
