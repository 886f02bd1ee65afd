"""What training minimises."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from d2fab.optics.detectors import DetectorArray


@dataclass
class BatchLoss:
    """Takes one step's objects part by part."""

    detectors: DetectorArray
    batch: int
    efficiency_weight: float
    sharpness: float
    class_weights: Tensor | None = None
    cross_entropy: float = 0
    accuracy: float = 0

    @property
    def figures(self) -> tuple[float, float]:
        return self.cross_entropy, self.accuracy

    def backward(self, powers: Tensor, labels: Tensor) -> None:
        scores = self.detectors.scores(powers)
        weights = None if self.class_weights is None else self.class_weights.to(scores)
        loss = cross_entropy(self.sharpness * scores, labels, weights, reduction="sum") / self.batch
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
