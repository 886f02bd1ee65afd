"""Thick plates at nearly the price of thin ones.

Each step sends the modes through equivalent masks, and a few of them through the slices as well. What the masks got
wrong for each mode, when it was last looked at, corrects the powers that the loss sees.
"""

import math

import numpy as np
import torch
from torch import Tensor

from d2fab.data.modes import Modes
from d2fab.optics.assembly import Assembly
from d2fab.optics.detectors import DetectorArray, power_ratio

_RENEWED_PER_STEP = 0.03  # share of the modes


class Correction:
    """`fields` is [slices or masks, modes, detector pixels], or empty until the first renewal."""

    def __init__(self, modes: Modes, detectors: DetectorArray, fields: np.ndarray) -> None:
        self._modes, self._detectors, self.fields = modes.fields, detectors, torch.from_numpy(fields)
        strength = np.sqrt(np.diff(modes.kept.numpy(), prepend=0).clip(1e-12))
        self._rates = max(_RENEWED_PER_STEP * len(modes), 2) * strength / strength.sum()
        self._stagger = np.arange(len(modes)) * (math.sqrt(5) - 1) / 2  # so that each step has as many to renew

    @torch.no_grad()
    def renew(self, nominal: Assembly, relief: Tensor, step: int) -> None:
        """The stronger a mode, the more often its turn comes."""
        turns = np.floor(np.outer([step, step + 1], self._rates) + self._stagger)
        due = torch.from_numpy(turns[1] > turns[0]) | (not len(self.fields))
        if due.any():
            systems = nominal.whole(relief), nominal.likeness(relief)
            renewed = torch.stack([system.on_detectors(self._modes[due]) for system in systems])
            # A new tensor: the last step's checkpoint still refers to the old one.
            self.fields = self.fields.index_copy(1, due.nonzero()[:, 0], renewed) if len(self.fields) else renewed

    def difference(self, count: int) -> Tensor:
        """To add to the masks' field of the first `count` modes."""
        return self.fields[0, :count] - self.fields[1, :count]

    def ratio(self, coefficients: Tensor) -> Tensor:
        """To multiply the masks' powers by. Unlike a field, this still holds once the plates have been moved."""
        count = coefficients.shape[1]
        return power_ratio(*(self._detectors.mixed_powers(coefficients, each[:count]) for each in self.fields))
