"""Complex activations. Each has f(conj z) = conj f(z), and a slope that follows from its value."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

LARGEST_TANH = 8.0  # its poles lie at z = jπ(k + 1/2), and it is this large 1/8 away from each


class Activation(NamedTuple):
    value: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]  # f'(z), given f(z)
    inverse: Callable[[Tensor], Tensor]  # for real values between 0 and 1


def _tanh(z: Tensor) -> Tensor:
    """Near a pole it keeps its phase, and stops growing."""
    value = torch.tanh(z)
    return value * (LARGEST_TANH / value.abs().clamp_min(LARGEST_TANH))


ACTIVATIONS = {
    "phase-relu": Activation(lambda z: z * (z.real >= 0), lambda y: (y != 0).to(y.dtype), lambda y: y),
    "sigmoid": Activation(lambda z: (1 + _tanh(z / 2)) / 2, lambda y: y * (1 - y), torch.logit),
    "tanh": Activation(_tanh, lambda y: 1 - y * y, torch.atanh),
}
