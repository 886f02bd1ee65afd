"""Complex activations. Each has f(conj z) = conj f(z), and a slope that follows from its value."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

LARGEST_TANH = 8.0  # its poles lie at z = jπ(k + 1/2), and it is this large 1/8 away from each
STEEPEST = 3.0  # times the slope at 0. One sample near a pole would otherwise throw the weights into chaos


class Activation(NamedTuple):
    value: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]  # f'(z), given f(z)
    inverse: Callable[[Tensor], Tensor]  # for real values between 0 and 1


def _capped(values: Tensor, largest: float) -> Tensor:
    """They keep their phase."""
    return values * (largest / values.abs().clamp_min(largest))


def _tanh(z: Tensor) -> Tensor:
    return _capped(torch.tanh(z), LARGEST_TANH)


ACTIVATIONS = {
    "phase-relu": Activation(lambda z: z * (z.real >= 0), lambda y: (y != 0).to(y.dtype), lambda y: y),
    "sigmoid": Activation(lambda z: (1 + _tanh(z / 2)) / 2, lambda y: _capped(y * (1 - y), STEEPEST / 4), torch.logit),
    "tanh": Activation(_tanh, lambda y: _capped(1 - y * y, STEEPEST), torch.atanh),
}
