"""What the training of a classifier minimises, and the penalty for rough layers."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from d2fab.optics.constant import Constant
from d2fab.optics.detectors import DetectorArray
from d2fab.runtime.ranks import Ranks
from d2fab.train.diagnosis import FAINTEST_POWER
from d2fab.train.light import LightBudget
from d2fab.train.method import Memory, Simulation, StepFigures
from d2fab.train.own_loss import OwnLoss

# With Gaussian noise of variance v on its argument x, the mean of a logistic function is close to its value at
# x / √(1 + π v / 8) (MacKay, Neural Computation 4, 720, 1992). Two detectors are compared, so v counts both.
_BLUNTING = math.sqrt(math.pi / 4)


class BatchPart(NamedTuple):
    """As many of a step's objects as can go through the layers at once.

    Attributes:
        powers: Simulates them, and returns the powers as [objects, detectors].
        labels: Their classes.
    """

    powers: Callable[[], Tensor]
    labels: Tensor


@dataclass(frozen=True)
class CrossEntropy:
    """The built-in loss: the mean over the batch of −w log softmax(s · scores)[class], and a term for the light.

    Detector noise needs no random draws. On average it does to the softmax what a lower sharpness would, and the more
    so the dimmer the object is.

    Attributes:
        batch: How many objects a step has, on all ranks together.
        sharpness: The factor s.
        light: The noise, and the term for the light.
        class_weights: The weight w of each class, or None for 1.
    """

    detectors: DetectorArray
    batch: int
    sharpness: float
    light: LightBudget
    class_weights: Constant | None
    learnt: ClassVar[Memory] = MappingProxyType({})

    def differentiate(self, parts: Iterable[BatchPart]) -> StepFigures:
        """Carry the gradient back from each part in turn, which a sum over objects allows.

        The loss that is returned is the cross entropy alone.
        """
        cross_entropy = 0.0
        accuracy = 0.0
        for part in parts:
            figures = self._backward(part.powers(), part.labels)
            cross_entropy += figures.loss
            accuracy += figures.score
        return StepFigures(cross_entropy, accuracy)

    def _backward(self, powers: Tensor, labels: Tensor) -> StepFigures:
        # A black picture has nothing to teach, and dividing by its powers would make the whole gradient overflow.
        powers = torch.where(powers < FAINTEST_POWER, powers.detach(), powers)
        scores = self.detectors.scores(powers, _BLUNTING * self.sharpness * self.light.noise)
        classes = scores.shape[1]
        # A mask picks each object's class: on CUDA, torch's `cross_entropy` and `gather` may differ from run to run.
        own_class = labels[:, None] == torch.arange(classes, device=scores.device)
        weights = own_class if self.class_weights is None else own_class * self.class_weights.like(scores)
        cross_entropy = -((self.sharpness * scores).log_softmax(1) * weights).sum() / self.batch
        loss = cross_entropy
        if self.light.weight:
            signal = (powers[:, :classes] * own_class).sum(1)
            loss = loss + self.light.shortfall(signal).sum() / self.batch
        loss.backward()
        return StepFigures(cross_entropy.item(), _count_right(scores, labels) / self.batch)


@dataclass(frozen=True)
class WholeBatchLoss:
    """The user's own loss. It need not be a sum over objects, so it is shown all of a step's objects together.

    Attributes:
        no_powers: An empty tensor [0, detectors] on the processor that trains.
    """

    loss: OwnLoss
    detectors: DetectorArray
    ranks: Ranks
    no_powers: Tensor
    learnt: ClassVar[Memory] = MappingProxyType({})

    def differentiate(self, parts: Iterable[BatchPart]) -> StepFigures:
        """Gather the powers from all parts and ranks, and carry the gradient back through this rank's parts."""
        nothing = BatchPart(self.no_powers.clone, self.no_powers.new_zeros(0, dtype=torch.int64))
        own_parts = list(parts) or [nothing]
        simulation = Simulation([part.powers for part in own_parts])
        own_labels = torch.cat([part.labels for part in own_parts])
        own_rows, batch = self._place_in_batch(len(own_labels))
        powers = self._gathered(simulation.readings, own_rows, batch)
        labels = self._gathered(own_labels, own_rows, batch)
        loss, gradient = self.loss.value_and_gradient(powers, labels, self.ranks)
        simulation.backward(gradient[own_rows])
        right = _count_right(self.detectors.scores(simulation.readings), own_labels)
        return StepFigures(loss, right / batch)

    def _place_in_batch(self, count: int) -> tuple[slice, int]:
        """Return the rows that this rank's `count` objects take, and the size of the batch. Shares may be uneven."""
        counts = self.ranks.joined(torch.tensor([count]), self.ranks.count).tolist()
        first = sum(counts[: self.ranks.number])
        return slice(first, first + count), sum(counts)

    def _gathered(self, own: Tensor, rows: slice, batch: int) -> Tensor:
        whole = own.new_zeros(batch, *own.shape[1:])
        whole[rows] = own
        return self.ranks.sum(whole)


def roughness(phase: Tensor) -> Tensor:
    """Return the mean of |Δ exp(jφ)|² between neighbouring pixels, summed over the two axes.

    A step of a whole wave costs nothing. `phase` is φ in radians, as [layers, rows, cols].
    """
    between_rows = 2 - 2 * phase.diff(dim=1).cos()
    between_cols = 2 - 2 * phase.diff(dim=2).cos()
    return between_rows.mean() + between_cols.mean()


def _count_right(scores: Tensor, labels: Tensor) -> int:
    return int((scores.argmax(1) == labels).sum())
