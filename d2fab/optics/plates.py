"""Thin-model transmissions of plates that are blurred or turned by less than the grid can show directly."""

import math

import numpy as np
import torch
from torch import Tensor

from d2fab.design.geometry import Plate

# Gauss–Legendre nodes crowd towards a pixel's edges, which is where blur changes the height.
_NODES, _WEIGHTS = (torch.from_numpy(part / 2) for part in np.polynomial.legendre.leggauss(10))


def blurred_transmission(thickness: Tensor, plate: Plate, blur: float) -> Tensor:
    """Each pixel's mean transmission, after a Gaussian of σ = `blur` pixels has rounded off the height map."""
    base = float(thickness.mean())
    relief = (thickness - base).float()
    if blur:
        relief = _blur_matrix(relief.shape[0], blur) @ relief @ _blur_matrix(relief.shape[1], blur).T
    amplitude, phase = torch.exp(plate.exponent.real * relief), plate.exponent.imag * relief
    parts = [amplitude * torch.cos(phase), amplitude * torch.sin(phase)]
    if blur:
        weights, (rows, cols) = _WEIGHTS.float(), thickness.shape
        parts = [(weights @ part.view(rows, len(weights), -1)).view(rows, cols, -1) @ weights for part in parts]
    return torch.complex(*parts) * complex(plate.transmission(np.array(base)))


def _blur_matrix(pixels: int, blur: float) -> Tensor:
    """[pixels × nodes, pixels]: the share of each flat-topped pixel in the height at each node."""
    centres = torch.arange(pixels, dtype=torch.float64)
    edges = torch.cat([centres - 0.5, centres[-1:] + 0.5])
    edges[0], edges[-1] = -math.inf, math.inf  # the rim keeps its height
    shares = torch.special.ndtr((edges - (centres[:, None] + _NODES).reshape(-1, 1)) / blur).diff(dim=1)
    return torch.where(shares > 1e-9, shares, 0).float()  # denormal numbers would slow the product down


def rotate(field: Tensor, angle: float) -> Tensor:
    """Turn [rows, cols] anticlockwise about the axis, by three shears that blur nothing.

    Interpolating between neighbours would wipe out the fine detail that a plate is made of.
    """
    if not angle:
        return field
    rows, cols = field.shape
    margin = math.ceil(abs(angle) * max(rows, cols)) + 4
    field = torch.nn.functional.pad(field, (margin,) * 4)
    field = _shear(field, math.tan(angle / 2))
    field = _shear(field.T, -math.sin(angle)).T
    return _shear(field, math.tan(angle / 2))[margin : margin + rows, margin : margin + cols]


def _shear(field: Tensor, slope: float) -> Tensor:
    """Move each row to the right by `slope` times its distance below the centre."""
    rows, cols = field.shape
    phase = -math.tau * slope * torch.outer(torch.arange(rows) - (rows - 1) / 2, torch.fft.fftfreq(cols))
    return torch.fft.ifft(torch.fft.fft(field) * torch.polar(torch.ones_like(phase), phase))
