"""The two ways to get one step's gradient, and the choice between them."""

import math
from collections.abc import Iterator
from functools import cached_property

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
from d2fab.optics.systems import Masked
from d2fab.progress import Progress
from d2fab.train.correction import Correction
from d2fab.train.loss import BatchLoss
from d2fab.train.recipe import Recipe
from d2fab.train.workshop import Workshop

NO_MEMORY = np.zeros(0, np.complex64)

_ENERGY_WANTED = 0.99
_ENERGY_NEEDED = 0.9  # with less, the objects' projections are too poor a likeness to train on
_OBJECTS_PER_MODE = 8  # in each pass of the search for modes
_FIRST_SHARE = 0.2  # of the modes, at the first step
_USES_PER_POSE = 6
_OBJECTS_PER_PRODUCT = 500  # keeps the products in the processor's cache
_SLICED_AT_ONCE = 8


class OnImages:
    """Ordinary minibatches: every object goes through the plates. Thick ones end on true gradients."""

    learning_rate = 0.15

    def __init__(self, design: Design, plane: ObjectPlane, split: Split, network: Network, reason: str) -> None:
        self._design, self._plane, self._split, self._network = design, plane, split, network
        self._workshop = Workshop(design, network)
        self._batch = 128 if design.train.batch == "auto" else design.train.batch
        self.facts: dict[str, object] = {"method": "images", "batch": self._batch}
        self.description = f"whole images, {self._batch} a step ({reason})"
        self.memory = NO_MEMORY

    def differentiate(self, step: int, done: float) -> BatchLoss:
        """Leaves the gradient in the network. `done` is the share of the run that is over."""
        design, network, recipe = self._design, self._network, Recipe(self._design.train)
        rng = generator(design.seed, Stream.STEP, step)
        chosen = rng.choice(len(self._split), self._batch, replace=self._batch > len(self._split))
        labels = torch.from_numpy(self._split.labels[chosen])
        loss = BatchLoss(network.stack.detectors, self._batch, design.train.efficiency, recipe.sharpness(done))
        assembly, relief, gains = self._workshop.make(step)
        sliced, leaf = recipe.slices(done), relief.detach().requires_grad_()
        for chunk in self._plane.draw(self._split.pictures[chosen], rng):
            for objects in chunk.split(_SLICED_AT_ONCE if sliced else len(chunk)):
                system = assembly.whole(leaf) if sliced else assembly.likeness(leaf)
                loss.backward(system.detectors.powers(system.on_detectors(objects)) * gains, labels[: len(objects)])
                labels = labels[len(objects) :]
        relief.backward(leaf.grad)
        return loss


class OnModes:
    """Only the modes go through the plates. Thousands of objects then follow from one matrix product."""

    learning_rate = 0.2

    def __init__(
        self, design: Design, plane: ObjectPlane, split: Split, network: Network, modes: Modes, progress: Progress
    ) -> None:
        self._design, self._network, self._modes, self._workshop = design, network, modes, Workshop(design, network)
        self._batch = min(4000, len(split)) if design.train.batch == "auto" else design.train.batch
        self._coefficients = _project_pool(design, plane, split, modes, self._batch, progress)
        self._labels = torch.from_numpy(split.labels)
        energy = min(float(modes.kept[-1]), 1)
        self.facts: dict[str, object] = {"method": "modes", "batch": self._batch, "modes": len(modes), "energy": energy}
        self.description = f"{len(modes)} modes ({energy:.1%} of the objects' energy), {self._batch} images a step"
        self.memory = NO_MEMORY  # what a checkpoint must keep for the next step

    def differentiate(self, step: int, done: float) -> BatchLoss:
        """Early steps are coarse, so the weaker modes join gradually."""
        design, recipe, detectors = self._design, Recipe(self._design.train), self._network.stack.detectors
        count = min(math.ceil(len(self._modes) * (_FIRST_SHARE + done)), len(self._modes))
        pool = len(self._coefficients)
        chosen = generator(design.seed, Stream.STEP, step).choice(pool, self._batch, replace=self._batch > pool)
        assembly, relief, gains = self._workshop.make(step)
        system = assembly.likeness(relief)
        if isinstance(system, Masked) and not design.train.errors:
            arrived = system.stack.from_first_plate(self._incident[:count], system.masks)
        else:
            arrived = system.on_detectors(self._modes.fields[:count])
        corrector = self._renewed_correction(step) if recipe.corrects(done) else None
        if corrector and not design.train.errors:
            arrived, corrector = arrived + corrector.difference(count), None
        leaf, loss = (
            arrived.detach().requires_grad_(),
            BatchLoss(detectors, self._batch, design.train.efficiency, recipe.sharpness(done)),
        )
        for part in torch.from_numpy(chosen).split(_OBJECTS_PER_PRODUCT):
            coefficients = self._coefficients[part, :count]
            factors = gains * corrector.ratio(coefficients) if corrector else gains
            loss.backward(detectors.mixed_powers(coefficients, leaf) * factors, self._labels[part % len(self._labels)])
        arrived.backward(leaf.grad)
        return loss

    def _renewed_correction(self, step: int) -> Correction:
        corrector = Correction(self._modes, self._network.stack.detectors, self.memory)
        corrector.renew(self._network.assembly, self._network.relief().detach(), step)
        self.memory = corrector.fields.numpy()
        return corrector

    @cached_property
    def _incident(self) -> Tensor:
        """No training changes what meets the first plate, unless that is moved."""
        return self._network.stack.on_first_plate(self._modes.fields)


def choose_method(
    design: Design, plane: ObjectPlane, split: Split, network: Network, progress: Progress
) -> OnImages | OnModes:
    train = design.train
    if train.method == "images":
        return OnImages(design, plane, split, network, "as train.method asks")
    count = most_modes(plane.grid) if train.modes == "auto" else train.modes
    rng = generator(design.seed, Stream.MODES)

    def sample() -> Iterator[Tensor]:
        return plane.draw(split.pictures[rng.integers(len(split), size=max(_OBJECTS_PER_MODE * count, 2000))], rng)

    progress.note("Looking for the objects' modes")
    modes = find_modes(sample, count, rng)
    if train.modes == "auto":
        modes = modes.first(modes.needed_for(_ENERGY_WANTED))
        if train.method == "auto" and modes.kept[-1] < _ENERGY_NEEDED:
            reason = f"{len(modes)} modes keep only {modes.kept[-1]:.1%} of the energy"
            return OnImages(design, plane, split, network, reason)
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
