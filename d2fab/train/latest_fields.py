"""The light of all the basis images on the detectors, when each step simulates only some of them.

The plates change little in a step, and a weak basis image has little weight in any object. So its light from a few
steps ago serves the loss nearly as well as today's would. Its gradient comes only on its own turns, and is larger then.
The last tenths of a point need today's light of all of them, so this serves only the earlier part of a run.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.train.turns import Turns

_SHARE_A_STEP = 0.28
_FEWEST_A_STEP = 64  # fewer would save next to nothing
_CATCHING_UP = 0.5  # 1 would leave the gradient without bias, but with more noise than that is worth
_COMMON_PHASE = 0.3  # how far the phase of all the pixels together steadies that of a dim one


def turns_a_step(images: int) -> float:
    """Return how many of so many basis images a step simulates, on average."""
    return max(_SHARE_A_STEP * images, _FEWEST_A_STEP)


class LatestFields:
    """Keeps each basis image's light from its last turn.

    Args:
        sizes: The rms amplitude of each basis image in the objects, strongest first.
        fields: The `fields` of an earlier part of the run, or None.

    Attributes:
        fields: As [images so far, detector pixels], or None before the first step.
        gradient_weights: The factor on each image's gradient, which makes up for the steps without it.
    """

    def __init__(self, sizes: Tensor, fields: NDArray[np.complex64] | None) -> None:
        self._energies = sizes[:, None] ** 2
        self._turns = Turns(sizes, turns_a_step(len(sizes)))
        self.fields = None if fields is None else torch.from_numpy(fields).to(sizes.device)
        self.gradient_weights = torch.from_numpy(self._turns.rates**-_CATCHING_UP).to(sizes)

    def due(self, step: int, count: int) -> Tensor:
        """Return which of the first `count` images a step must simulate."""
        return self._turns.due(step, step + 1, count, 0 if self.fields is None else len(self.fields))

    def renew(self, due: Tensor, renewed: Tensor, count: int) -> Tensor:
        """Take in the light of the `due` images, and return that of all `count`."""
        if self.fields is None or len(due) == count:
            self.fields = renewed
            return renewed
        # A new tensor, since the last step's checkpoint still refers to the old one.
        earlier = torch.nn.functional.pad(self.fields, (0, 0, 0, count - len(self.fields)))
        # A step's errors mostly turn the phase of all the light on a pixel alike, so the old light is turned too.
        overlaps = (self._energies[due] * renewed * earlier[due].conj()).sum(0)
        phase_factors = (overlaps + _COMMON_PHASE * overlaps.mean()).sgn()
        self.fields = (earlier * phase_factors).index_copy_(0, due, renewed)
        return self.fields
