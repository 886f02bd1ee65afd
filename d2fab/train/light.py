"""How much light a classifier is trained to bring to its detectors, in units of what one open pixel passes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from d2fab.design.process import ORDINARY_DETECTOR_NOISE, ORDINARY_SOURCE_POWER, Process
from d2fab.design.schema import Design
from d2fab.optics.beamline import Beamline
from d2fab.train.diagnosis import FAINTEST_POWER

# Passive layers cannot gather the light of many poses on one spot. So the more an object moves, the more accuracy
# each doubling of its signal costs, and the less it is worth asking for.
_MOTIONS = (0.05, 0.15)  # as shares of the object's size
_WEIGHTS = (0.4, 0.05)  # at those motions, and beyond them
_AMPLE_SIGNAL = 6000  # times the noise, which leaves a wide margin even with a source that is a hundred times weaker


@dataclass(frozen=True)
class LightBudget:
    """The detectors' noise, and the reward for a signal that stands out of it.

    Attributes:
        noise: The rms of a reading that the class scores must bear.
        weight: That of the loss's term for light.
        ample: The signal beyond which more light is worth little. It is infinite if more is always wanted.
    """

    noise: float
    weight: float
    ample: float

    @classmethod
    def of(cls, design: Design, beamline: Beamline) -> Self:
        """Return the budget for the design's source, or for an ordinary one if it states none."""
        train = design.train
        source = float(beamline.beam.abs().square().sum())

        def noise_of(process: Process | None) -> float:
            if process is None:
                return source * ORDINARY_DETECTOR_NOISE / ORDINARY_SOURCE_POWER
            return source * process.detector_noise / (process.source_power or ORDINARY_SOURCE_POWER)

        noise = noise_of(train.errors) if isinstance(train.errors, Process) else 0.0
        if train.efficiency != "auto":
            return cls(noise, train.efficiency, math.inf)
        weight = float(np.interp(design.object_motion(), _MOTIONS, _WEIGHTS))
        weight = min(weight, design.hardware.most_light_weight)
        return cls(noise, weight, _AMPLE_SIGNAL * (noise or noise_of(None)))

    def shortfall(self, signal: Tensor) -> Tensor:
        """Return the loss's term for each object: −weight ln P for a weak signal P, which levels off once P is ample.

        The logarithm rewards each doubling alike, however much the plates absorb.
        """
        signal = signal.clamp_min(torch.finfo(signal.dtype).tiny)
        return self.weight * (torch.log1p(signal / max(self.ample, FAINTEST_POWER)) - signal.log())
