"""The diffractive network as a torch module."""

import cmath
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from d2fab.design.geometry import Geometry
from d2fab.optics.stack import Stack

# Levels that cover this much of a wave are treated as a circle, so that a pixel can step from the top to the bottom.
_WRAPS_FROM = 0.8


class Network(nn.Module):
    """Thin, absorbing, quantised plates between an object and the detectors.

    The one parameter, `phase` [layers, rows, cols], is the delay in radians that each pixel asks for, counted from
    level 0. Light only ever sees the nearest level; the gradient passes straight through that rounding.
    """

    def __init__(self, geometry: Geometry, levels: NDArray[np.number]) -> None:
        super().__init__()
        self.stack = Stack(geometry)
        plate = self._plate = geometry.plate
        self._step_phase = plate.exponent.imag * plate.step
        self._wraps = self._step_phase * 2**plate.bits >= _WRAPS_FROM * math.tau
        self.softness = 0.0  # the share of the rounding that light does not see, for the early part of training
        self.phase = nn.Parameter(torch.from_numpy(levels * self._step_phase).float())

    def forward(self, objects: Tensor) -> Tensor:
        """Object transmissions [batch, rows, cols], real or complex, to detector powers [batch, detectors]."""
        return self.stack.detectors.powers(self.stack.on_detectors(objects, self.transmissions()))

    def scores(self, powers: Tensor) -> Tensor:
        """[batch, classes]; the largest is the predicted class."""
        return self.stack.detectors.scores(powers)

    def levels(self) -> Tensor:
        """The whole-numbered level of each pixel."""
        wanted, top = self.phase.detach() / self._step_phase, self._plate.top_level
        if self._wraps:
            period = math.tau / self._step_phase
            margin = max((period - top) / 2, 0.5)  # the phases that no level has go half to either end
            beyond = wanted - wanted.clamp(-margin, top + margin)
            wanted = wanted - period * beyond.sign() * (beyond.abs() / period).ceil()
        return wanted.round().clamp(0, top)

    def transmissions(self) -> Tensor:
        """exp(-2π κ h / λ) exp(j 2π (n - n_medium) h / λ) for the thickness h of each pixel's level."""
        plate, levels, wanted = self._plate, self.levels(), self.phase.detach()
        # The base is kept apart, in double precision, because it can be thousands of waves thick.
        quantised = torch.exp(levels * (plate.exponent * plate.step)) * cmath.exp(plate.exponent * plate.bottom)
        # The slope is taken at the phase asked for, not at the level. From a level, the way to the next can be at
        # right angles to the slope, and binary plates would learn nothing.
        unrounded = quantised * torch.exp(1j * (wanted - levels * self._step_phase))
        seen = quantised + self.softness * (unrounded - quantised)
        return seen + unrounded * (plate.exponent / plate.exponent.imag) * (self.phase - wanted)

    @torch.no_grad()
    def keep_in_range(self) -> None:
        """Call after an optimiser's step. Levels that do not wrap would otherwise drift out of reach."""
        if not self._wraps:
            self.phase.clamp_(-0.5 * self._step_phase, (self._plate.top_level + 0.5) * self._step_phase)
