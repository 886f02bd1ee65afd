"""What training minimises."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from d2fab.optics.detectors import DetectorArray

# Blunt scores ask for wide margins, which survive fabrication. Sharp ones then go after the last few objects.
_FIRST_SHARPNESS, _LAST_SHARPNESS = 8, 22


@dataclass
class BatchLoss:
    """Takes one step's objects part by part. `done` is the share of the run that is over."""

    detectors: DetectorArray
    batch: int
    efficiency_weight: float
    done: float
    cross_entropy: float = 0
    accuracy: float = 0

    def backward(self, powers: Tensor, labels: Tensor) -> None:
        scores = self.detectors.scores(powers)
        sharpness = _FIRST_SHARPNESS * (_LAST_SHARPNESS / _FIRST_SHARPNESS) ** self.done
        loss = cross_entropy(sharpness * scores, labels, reduction="sum") / self.batch
        self.cross_entropy += loss.item()
        self.accuracy += int((scores.argmax(1) == labels).sum()) / self.batch
        if self.efficiency_weight:
            # The logarithm rewards each doubling alike, however much the plates absorb.
            signal = powers.gather(1, labels[:, None]).clamp_min(torch.finfo(powers.dtype).tiny)
            loss = loss - self.efficiency_weight * signal.log().sum() / self.batch
        loss.backward()


def roughness(phase: Tensor) -> Tensor:
    """The mean of |Δ exp(jφ)|² between neighbours, summed over the two axes. A whole wave's step costs nothing."""
    return (2 - 2 * phase.diff(dim=1).cos()).mean() + (2 - 2 * phase.diff(dim=2).cos()).mean()
