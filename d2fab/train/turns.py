"""Which basis images to simulate again, when a step has time for only some of them."""

import math

import numpy as np
import torch
from torch import Tensor

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Turns:
    """Gives each basis image turns in proportion to its size, and at most one for each unit of time.

    The turns depend on the time alone, so a run may resume anywhere.

    Args:
        sizes: The rms amplitude of each image in the objects, strongest first.
        total: The turns of all the images together, in a unit of time.

    Attributes:
        rates: The turns of each image in a unit of time. Several that fall within one call of `due` count as one.
    """

    def __init__(self, sizes: Tensor, total: float) -> None:
        self._everyone = torch.arange(len(sizes), device=sizes.device)
        shares = sizes.double().numpy(force=True)
        # If the first k images have every turn, the others share what is left. The right k allows them the most.
        left = total - np.arange(len(shares))
        factor = (left / shares[::-1].cumsum()[::-1]).max()
        self.rates = np.minimum(factor * shares, 1)
        self._stagger = np.arange(len(shares)) * _GOLDEN_RATIO % 1  # so that each step has about as many

    def due(self, since: float, until: float, count: int, known: int) -> Tensor:
        """Return which of the first `count` images have a turn between two times. Those beyond the `known` all have."""
        before, after = np.floor(np.outer([since, until], self.rates) + self._stagger)
        is_due = after > before
        is_due[known:] = True
        if is_due[:count].all():
            return self._everyone[:count]  # nothing need be copied to a GPU
        return torch.from_numpy(np.flatnonzero(is_due[:count])).to(self._everyone)
