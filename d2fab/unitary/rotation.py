"""Unitary matrices: making one, turning it down a gradient, and measuring how far it has strayed.

Samples are rows, so the gradient of the weights is g = errorsᵀ conj(inputs).
"""

import math

import numpy as np
import torch
from torch import Tensor

_ROWS_AT_ONCE = 512


def scrambler(side: int, rng: np.random.Generator) -> Tensor:
    """Fourier transforms between random phases: as dense as a uniformly random unitary, with no cubic work."""
    screens = torch.from_numpy(np.exp(1j * rng.uniform(0, math.tau, (4, side))))
    matrix = torch.empty(side, side, dtype=torch.complex64)
    for numbers in torch.arange(side).split(_ROWS_AT_ONCE):
        rows = torch.nn.functional.one_hot(numbers, side) * screens[0]
        for screen in screens[1:]:
            rows = torch.fft.fft(rows, norm="ortho") * screen
        matrix[numbers] = rows.to(matrix)
    return matrix


def turn_densely(weights: Tensor, errors: Tensor, inputs: Tensor, rate: float) -> Tensor:
    """exp(-rate G) U, with G = g Uᴴ - U gᴴ. The reference for `turn`."""
    half = errors.T @ inputs.conj() @ weights.mH
    return torch.linalg.matrix_exp(-rate * (half - half.mH)) @ weights


def turn(weights: Tensor, errors: Tensor, images: Tensor, rate: float) -> None:
    """The same, in place. `images` are the inputs after the weights.

    G acts only within the span of the errors and the images, so the exponential is taken there.
    """
    spanning = torch.cat([errors, images]).T.to(torch.complex128)
    basis, coordinates = torch.linalg.qr(spanning)
    of_errors, of_images = coordinates.chunk(2, dim=1)
    half = of_errors @ of_images.mH
    change = torch.linalg.matrix_exp(-rate * (half - half.mH)) - torch.eye(len(half), device=half.device)
    weights.addmm_((basis @ change).to(weights), basis.mH.to(weights) @ weights)


def unitarity_error(weights: Tensor) -> float:
    """The largest entry of |UᴴU - I|."""
    largest = 0.0
    for first in range(0, len(weights), _ROWS_AT_ONCE):  # the product is Hermitian, so its upper part will do
        block = weights[:, first : first + _ROWS_AT_ONCE].mH @ weights[:, first:]
        block.diagonal().sub_(1)
        largest = max(largest, float(block.abs().max()))
    return largest
