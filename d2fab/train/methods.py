"""The two ways to get one step's gradient, and the choice between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.modes import Modes, find_modes
from d2fab.data.objects import ObjectPlane
from d2fab.design.memory import POOL_BYTES, most_modes
from d2fab.design.schema import Design, Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.optics.network import Network
from d2fab.progress import Progress
from d2fab.train.loss import summed_loss

_ENERGY_WANTED = 0.99
_ENERGY_NEEDED = 0.9  # with less, the objects' projections are too poor a likeness to train on
_OBJECTS_PER_MODE = 8  # in each pass of the search for modes
_FIRST_SHARE = 0.2  # of the modes, at the first step
_USES_PER_POSE = 6
_OBJECTS_PER_PRODUCT = 500  # keeps the products in the processor's cache


@dataclass(frozen=True)
class Gradient:
    """What a step saw. The gradient itself is left in the network."""

    loss: float
    accuracy: float


class OnImages:
    """Ordinary minibatches: every object goes through the plates."""

    learning_rate = 0.15

    def __init__(self, design: Design, plane: ObjectPlane, split: Split, reason: str) -> None:
        self._plane, self._split = plane, split
        self._batch = 128 if design.train.batch == "auto" else design.train.batch
        self.facts: dict[str, object] = {"method": "images", "batch": self._batch}
        self.description = f"whole images, {self._batch} a step ({reason})"

    def differentiate(self, network: Network, rng: np.random.Generator, done: float) -> Gradient:
        chosen = rng.choice(len(self._split), self._batch, replace=self._batch > len(self._split))
        labels, total, correct = torch.from_numpy(self._split.labels[chosen]), 0.0, 0
        for objects in self._plane.draw(self._split.pictures[chosen], rng):
            loss, hits = summed_loss(network.stack.detectors, network(objects), labels[: len(objects)], done)
            (loss / self._batch).backward()
            labels, total, correct = labels[len(objects) :], total + loss.item(), correct + hits
        return Gradient(total / self._batch, correct / self._batch)


class OnModes:
    """Only the modes go through the plates. Thousands of objects then follow from one matrix product."""

    learning_rate = 0.2

    def __init__(
        self, design: Design, plane: ObjectPlane, split: Split, network: Network, modes: Modes, progress: Progress
    ) -> None:
        self._batch = min(4000, len(split)) if design.train.batch == "auto" else design.train.batch
        with torch.no_grad():
            self._incident = network.stack.on_first_plate(modes.fields)
        self._coefficients = _project_pool(design, plane, split, modes, self._batch, progress)
        self._labels = torch.from_numpy(split.labels)
        energy = min(float(modes.kept[-1]), 1)
        self.facts: dict[str, object] = {"method": "modes", "batch": self._batch, "modes": len(modes), "energy": energy}
        self.description = f"{len(modes)} modes ({energy:.1%} of the objects' energy), {self._batch} images a step"

    def differentiate(self, network: Network, rng: np.random.Generator, done: float) -> Gradient:
        """`done` is the share of the run that is over. Early steps are coarse, so the weaker modes join gradually."""
        count = min(math.ceil(len(self._incident) * (_FIRST_SHARE + done)), len(self._incident))
        pool, detectors = len(self._coefficients), network.stack.detectors
        chosen = torch.from_numpy(rng.choice(pool, self._batch, replace=self._batch > pool))
        arrived = network.stack.from_first_plate(self._incident[:count], network.transmissions())
        leaf, total, correct = arrived.detach().requires_grad_(), 0.0, 0
        for part in chosen.split(_OBJECTS_PER_PRODUCT):
            powers = detectors.mixed_powers(self._coefficients[part, :count], leaf)
            loss, hits = summed_loss(detectors, powers, self._labels[part % len(self._labels)], done)
            (loss / self._batch).backward()
            total, correct = total + loss.item(), correct + hits
        arrived.backward(leaf.grad)
        return Gradient(total / self._batch, correct / self._batch)


def choose_method(
    design: Design, plane: ObjectPlane, split: Split, network: Network, progress: Progress
) -> OnImages | OnModes:
    train = design.train
    if train.method == "images":
        return OnImages(design, plane, split, "as train.method asks")
    count = most_modes(plane.grid) if train.modes == "auto" else train.modes
    rng = generator(design.seed, Stream.MODES)

    def sample() -> Iterator[Tensor]:
        return plane.draw(split.pictures[rng.integers(len(split), size=max(_OBJECTS_PER_MODE * count, 2000))], rng)

    progress.note("Looking for the objects' modes")
    modes = find_modes(sample, count, rng)
    if train.modes == "auto":
        modes = modes.first(modes.needed_for(_ENERGY_WANTED))
        if train.method == "auto" and modes.kept[-1] < _ENERGY_NEEDED:
            return OnImages(design, plane, split, f"{len(modes)} modes keep only {modes.kept[-1]:.1%} of the energy")
    return OnModes(design, plane, split, network, modes, progress)


def _project_pool(
    design: Design, plane: ObjectPlane, split: Split, modes: Modes, batch: int, progress: Progress
) -> Tensor:
    """Coefficients of every picture, in as many poses as pay off. Posing costs more than a step's use of a pose."""
    wanted = math.ceil(design.train.steps * batch / (_USES_PER_POSE * len(split)))
    affordable = POOL_BYTES // (len(split) * len(modes) * modes.fields.element_size())
    rounds = 1 if plane.ranges == Robustness() else max(min(wanted, affordable), 1)
    pool, filled = modes.fields.new_empty(rounds * len(split), len(modes)), 0
    with progress.task("Projecting the objects", rounds) as advance:
        for number in range(rounds):
            for objects in plane.draw(split.pictures, generator(design.seed, Stream.POOL, number)):
                pool[filled : filled + len(objects)] = modes.coefficients(objects)
                filled += len(objects)
            advance("")
    return pool
