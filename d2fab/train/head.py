"""Training a hybrid network's digital head: with the layers, and then alone, for the layers as they are made."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from d2fab.design.camera import HeadWeights, Sensor
from d2fab.optics.constant import Constant
from d2fab.optics.head import exposed, head_scores
from d2fab.runtime.ranks import Ranks
from d2fab.train.diagnosis import FAINTEST_POWER
from d2fab.train.light import LightBudget
from d2fab.train.loss import BatchPart
from d2fab.train.method import Memory, StepFigures
from d2fab.train.optimiser import AdamState, plain_step

_HIDDEN = {"linear": (), "mlp": (128,)}  # the width of each layer before the last
_BETAS = (0.9, 0.99)
_RATE_WITH_LAYERS = {"linear": 0.03, "mlp": 0.004}
_STEPS_A_BATCH = 4  # the head is cheap, so it takes several steps for each one of the layers
_DECAY = 2e-5  # the weight of the sum of the squared weights
_FITTING_STEPS = 4000
_FITTING_BATCH = 512
_FITTING_RATE = {"linear": 0.01, "mlp": 0.003}
_STATE = ("head", "head_mean", "head_square")


@dataclass(frozen=True)
class HeadShape:
    """A head of the `kind` "linear" or "mlp" on a camera. All its parameters lie in one flat tensor."""

    sensor: Sensor
    kind: str

    def first(self, rng: np.random.Generator) -> AdamState:
        """Return an untrained head: weights of He's scale, whose rows add up to 0 since all inputs are near 1."""
        parts = []
        for inputs, outputs in self._layers:
            weight = rng.standard_normal((outputs, inputs)) * math.sqrt(2 / inputs)
            parts += [(weight - weight.mean(1, keepdims=True)).ravel(), np.zeros(outputs)]
        flat = torch.from_numpy(np.concatenate(parts)).float()
        return AdamState(flat, torch.zeros_like(flat), torch.zeros_like(flat))

    def resumed(self, memory: Memory, earlier: HeadWeights | None, rng: np.random.Generator) -> AdamState:
        """Return the head that a method remembers. At a run's start, that is an `earlier` build's or a new one."""
        if _STATE[0] in memory:
            return AdamState(*(torch.from_numpy(memory[name]) for name in _STATE))
        if earlier is None:
            return self.first(rng)
        flat = torch.from_numpy(np.concatenate([each.ravel() for each in earlier.arrays().values()]))
        return AdamState(flat, torch.zeros_like(flat), torch.zeros_like(flat))

    def parameters(self, flat: Tensor) -> list[Tensor]:
        """Return W and b of each layer in turn."""
        shapes = [shape for inputs, outputs in self._layers for shape in ((outputs, inputs), (outputs,))]
        return [part.view(shape) for part, shape in zip(flat.split([*map(math.prod, shapes)]), shapes, strict=True)]

    def weights(self, flat: Tensor) -> HeadWeights:
        """Return the head as a build keeps it."""
        arrays = [each.numpy(force=True).copy() for each in self.parameters(flat)]
        return HeadWeights(tuple(arrays[::2]), tuple(arrays[1::2]))

    def cross_entropy(
        self, flat: Tensor, readings: Tensor, labels: Tensor, class_weights: Constant | None
    ) -> tuple[Tensor, Tensor]:
        """Return the sum over some frames of −w log softmax(scores)[class], and the scores."""
        scores = head_scores(self.parameters(flat), readings)
        own_class = labels[:, None] == torch.arange(scores.shape[1], device=scores.device)
        weights = own_class if class_weights is None else own_class * class_weights.like(scores)
        return -(scores.log_softmax(1) * weights).sum(), scores

    @property
    def _layers(self) -> list[tuple[int, int]]:
        return list(pairwise([self.sensor.grid.pixels, *_HIDDEN[self.kind], self.sensor.classes]))


@dataclass
class ThroughHead:
    """One step's loss of a hybrid network: the cross entropy behind a noisy camera, and a term for the light.

    Attributes:
        head: As the last step left it.
        learnt: The head after `differentiate`, for the method's memory.
    """

    shape: HeadShape
    head: AdamState
    batch: int
    step: int
    light: LightBudget
    class_weights: Constant | None
    rng: np.random.Generator
    ranks: Ranks
    learnt: Memory = field(default_factory=dict)

    def differentiate(self, parts: Iterable[BatchPart]) -> StepFigures:
        """Carry the gradient back to the layers from each part in turn, and then train the head on their frames."""
        head = self.head
        cross_entropy = 0.0
        right = 0
        frames = []
        for part in parts:
            powers = part.powers()
            powers = torch.where(powers < FAINTEST_POWER, powers.detach(), powers)
            readings = exposed(self.shape.sensor, powers, self.rng)
            loss, scores = self.shape.cross_entropy(
                head.parameter.to(powers), readings, part.labels, self.class_weights
            )
            ((loss + self.light.shortfall(powers.sum(1)).sum()) / self.batch).backward()
            cross_entropy += loss.item()
            right += int((scores.argmax(1) == part.labels).sum())
            frames.append((readings.detach().cpu(), part.labels.cpu()))
        head = self._trained(head, frames)
        self.learnt = {name: values.numpy() for name, values in zip(_STATE, vars(head).values(), strict=True)}
        return StepFigures(cross_entropy / self.batch, right / self.batch)

    def _trained(self, head: AdamState, frames: Sequence[tuple[Tensor, Tensor]]) -> AdamState:
        no_frames = (torch.zeros(0, self.shape.sensor.grid.pixels), torch.zeros(0, dtype=torch.int64))
        readings, labels = map(torch.cat, zip(no_frames, *frames, strict=True))  # a rank's share may be empty
        for number in range(self.step * _STEPS_A_BATCH, (self.step + 1) * _STEPS_A_BATCH):
            flat = head.parameter.detach().requires_grad_()
            loss, _ = self.shape.cross_entropy(flat, readings, labels, self.class_weights)
            (gradient,) = torch.autograd.grad(loss / self.batch, flat)
            gradient = self.ranks.sum(gradient) + 2 * _DECAY * head.parameter
            head = plain_step(head, gradient, _RATE_WITH_LAYERS[self.shape.kind], number + 1, _BETAS)
        return head


def fit_head(
    shape: HeadShape, powers: Tensor, labels: Tensor, class_weights: Constant | None, rng: np.random.Generator
) -> HeadWeights:
    """Train a head alone, with new camera noise in every frame.

    Args:
        shape: The head and its camera.
        powers: The true powers of the training objects in some stacks, as [stacks, objects, pixels].
        labels: The class of each object.
        class_weights: The weight of each class, or None for 1.
        rng: Decides the start, the batches and the noise.
    """
    head = shape.first(rng)
    for step in range(_FITTING_STEPS):
        stacks, objects = (torch.from_numpy(rng.integers(count, size=_FITTING_BATCH)) for count in powers.shape[:2])
        readings = exposed(shape.sensor, powers[stacks, objects], rng)
        with torch.enable_grad():
            flat = head.parameter.detach().requires_grad_()
            loss, _ = shape.cross_entropy(flat, readings, labels[objects], class_weights)
            (gradient,) = torch.autograd.grad(loss / _FITTING_BATCH + _DECAY * flat.square().sum(), flat)
        rate = 2 * _FITTING_RATE[shape.kind] * (1 - step / _FITTING_STEPS)
        head = plain_step(head, gradient, rate, step + 1, _BETAS)
    return shape.weights(head.parameter)
