"""Fields as a plate sees them when it is turned, tilted or bowed."""

import math
from functools import lru_cache, partial

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor
from torch.fft import fft, fft2, fftfreq, ifft, ifft2
from torch.nn.functional import affine_grid, grid_sample, pad

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.optics.constant import Constant
from d2fab.optics.kernel.engines import Engines
from d2fab.optics.kernel.lengths import fft_length
from d2fab.optics.kernel.loading import fused_superposition
from d2fab.optics.superposition import TorchSuperposition
from d2fab.optics.surfaces import phasor


def rotate(fields: Tensor, angle: float) -> Tensor:
    """Return `fields` [..., rows, cols] turned anticlockwise about the axis by `angle` radians.

    The turn is three shears (Paeth's method), each done by the Fourier shift theorem, which blurs nothing.
    Interpolating between neighbours would wipe out the fine detail that a plate is made of.
    """
    if not angle:
        return fields
    rows, cols = fields.shape[-2:]
    margin = math.ceil(abs(angle) * max(rows, cols)) + 4
    below, right = (fft_length(side + 2 * margin) - side - margin for side in (rows, cols))
    fields = _shear(pad(fields, (margin, right, margin, below)), math.tan(angle / 2), margin + (rows - 1) / 2)
    fields = _shear(fields.mT, -math.sin(angle), margin + (cols - 1) / 2).mT
    fields = _shear(fields, math.tan(angle / 2), margin + (rows - 1) / 2)
    return fields[..., margin : margin + rows, margin : margin + cols]


def shift(fields: Tensor, moves: np.ndarray) -> Tensor:
    """Return `fields` [count, rows, cols], each moved by its (x, y) of `moves` in pixels. They wrap round."""
    rows, cols = fields.shape[-2:]
    along_x, along_y = torch.from_numpy(moves).float().T[:, :, None]
    by_col = -math.tau * along_x * fftfreq(cols)
    by_row = math.tau * along_y * fftfreq(rows)  # rows run along −y
    ramps = phasor(by_row)[:, :, None] * phasor(by_col)[:, None]
    return ifft2(fft2(fields) * ramps.to(fields))


def rotate_heights(heights: Tensor, angle: float) -> Tensor:
    """Turn a relief [rows, cols] as `rotate` turns a field. It is interpolated, since its steps must not ring."""
    if not angle:
        return heights
    if heights.is_complex():
        return torch.complex(rotate_heights(heights.real, angle), rotate_heights(heights.imag, angle))
    rows, cols = heights.shape
    cos = math.cos(angle)
    sin = math.sin(angle)
    turn = heights.new_tensor([[[cos, -sin * rows / cols, 0], [sin * cols / rows, cos, 0]]])
    places = affine_grid(turn, [1, 1, rows, cols], align_corners=False)
    return grid_sample(heights[None, None], places, padding_mode="border", align_corners=False)[0, 0]


def unevenness(geometry: Geometry, grid: Grid) -> Tensor:
    """Return the factor of each layer's flatness error on the geometry's bench, as [layers, rows, cols] on `grid`."""
    x, y = grid.centres()
    across = 2 * x / geometry.grid.width
    up = 2 * y / geometry.grid.height
    phase = np.stack([geometry.bench.flatness(layer, across, up) for layer in range(geometry.layers)])
    return torch.from_numpy(np.exp(1j * phase))


def _shear(fields: Tensor, slope: float, centre: float) -> Tensor:
    """Move each row to the right by `slope` times its distance below the row `centre`."""
    return ifft(fft(fields) * _ramps(*fields.shape[-2:], slope, centre).like(fields))


@lru_cache(2)
def _ramps(rows: int, cols: int, slope: float, centre: float) -> Constant:
    return Constant(phasor(-math.tau * slope * torch.outer(torch.arange(rows) - centre, fftfreq(cols))))


def sag(grid: Grid, tilt: np.ndarray, bow: float) -> np.ndarray:
    """Return the z of each pixel of a tilted and bowed plate, as [rows, cols] in metres.

    Args:
        grid: The plate's pixels.
        tilt: The slopes dz/dx and dz/dy.
        bow: The z of the middle of the longer side's ends, less that of the centre.
    """
    x, y = grid.centres()
    half_side = max(grid.width, grid.height) / 2
    return tilt[0] * x + tilt[1] * y[:, None] + bow * (x**2 + y[:, None] ** 2) / half_side**2


class Warp:
    """Takes fields [batch, rows, cols] from the plane z = 0 to a gently curved surface z(x, y).

    The angular spectrum gives the field on a few planes, at Chebyshev's nodes. Each pixel interpolates between them.

    Args:
        grid: The pixels.
        wavelength: In the medium, in metres.
        z: The surface's height at each pixel, as [rows, cols] in metres.
    """

    def __init__(self, grid: Grid, wavelength: float, z: np.ndarray) -> None:
        walk = np.abs(z).max() * min(wavelength / grid.pitch, 1)  # wide pixels bend light little
        padded = [fft_length(side + math.ceil(4 * walk / grid.pitch) + 4) for side in grid.shape]
        k = math.tau / wavelength
        down, across = (math.tau * np.fft.fftfreq(side, grid.pitch) for side in padded)
        axial = np.sqrt(np.maximum(k**2 - down[:, None] ** 2 - across**2, 0))
        # Without the phase of this mean wave, the field varies slowly in z, and few planes are needed.
        mean_axial = (k + axial.min()) / 2
        middle = (z.max() + z.min()) / 2
        reach = np.ptp(z) / 2
        count = math.ceil(1.2 * (k - mean_axial) * reach) + 2
        nodes = chebyshev.chebpts1(count)
        cardinal = chebyshev.chebfit(nodes, np.eye(count), count - 1)  # each is 1 at its node and 0 at the others
        shares = torch.from_numpy(chebyshev.chebvander((z - middle) / (reach or 1), count - 1) @ cardinal).float()
        weights = shares.movedim(2, 0) * phasor(torch.from_numpy(mean_axial * z)).to(torch.complex64)
        phases = torch.from_numpy(np.multiply.outer(middle + reach * nodes, axial - mean_axial)).float()
        transfers = phasor(phases)
        plain = TorchSuperposition(transfers, weights)
        self._engines = Engines(plain, partial(fused_superposition, transfers, weights))

    def __call__(self, fields: Tensor) -> Tensor:
        """Return the light on the surface."""
        return self._engines.suited_to(fields)(fields)

    def adjoint(self, fields: Tensor) -> Tensor:
        """Return the light taken back from the surface to the plane."""
        return self._engines.suited_to(fields).adjoint(fields)
