"""What a classifier's two methods of training share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.constant import Constant
from d2fab.runtime.ranks import Ranks
from d2fab.train.head import HeadShape, ThroughHead
from d2fab.train.light import LightBudget
from d2fab.train.loss import CrossEntropy, WholeBatchLoss
from d2fab.train.method import Memory
from d2fab.train.network import Network
from d2fab.train.own_loss import OwnLoss


@dataclass(frozen=True)
class ClassifierSetup:
    """A network, with the pictures in `split` that it is to learn from."""

    design: Design
    split: Split
    network: Network
    ranks: Ranks
    own_loss: OwnLoss | None

    @cached_property
    def plane(self) -> ObjectPlane:
        """What turns the pictures into objects, in the random poses that are trained for."""
        return ObjectPlane(self.network.geometry.grid, self.design.input, self.design.trained_ranges())

    def objects(self, step: int, batch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield this rank's share of a step's `batch` of posed objects with their labels, in chunks."""
        split = self.split
        share = self.ranks.share
        processor = self.network.phase.device
        rng = generator(self.design.seed, Stream.STEP, step)
        chosen = rng.choice(len(split), batch, replace=batch > len(split))
        labels = torch.from_numpy(split.labels[chosen[share]]).to(processor)
        first = 0
        for chunk in self.plane.draw(split.pictures[chosen], rng, share):
            yield chunk.to(processor), labels[first : first + len(chunk)]
            first += len(chunk)

    def loss(
        self, batch: int, sharpness: float, step: int, memory: Memory
    ) -> CrossEntropy | WholeBatchLoss | ThroughHead:
        """Return the loss for a step of `batch` objects: the user's own, or else a cross entropy.

        The method must add its `learnt` to the `memory`, which carries a hybrid network's head from step to step.
        """
        network = self.network
        geometry = network.geometry
        if self.own_loss:
            no_powers = network.phase.new_zeros(0, len(geometry.detectors))
            return WholeBatchLoss(self.own_loss, network.detectors, self.ranks, no_powers)
        if geometry.camera is None:
            return CrossEntropy(network.detectors, batch, sharpness, self._light, self._class_weights)
        shape = HeadShape(geometry.camera, str(self.design.detectors.head))
        noise = generator(self.design.seed, Stream.DETECTOR_NOISE, step * self.ranks.count + self.ranks.number)
        head = shape.resumed(memory, geometry.head, generator(self.design.seed, Stream.WEIGHTS))
        return ThroughHead(shape, head, batch, step, self._light, self._class_weights, noise, self.ranks)

    @cached_property
    def _light(self) -> LightBudget:
        return LightBudget.of(self.design, self.network.assembly.between_masks)

    @cached_property
    def _class_weights(self) -> Constant | None:
        return class_weights(self.design, self.split.labels, self.network.geometry.classes)


def class_weights(design: Design, labels: NDArray[np.int64], classes: int) -> Constant | None:
    """Return the weight of each class's pictures with which all count alike, if `train.balance` asks for that."""
    if not design.train.balance:
        return None
    counts = np.bincount(labels, minlength=classes)
    return Constant(torch.from_numpy(counts.mean() / np.maximum(counts, 1)))
