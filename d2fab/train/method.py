"""What every way of finding a step's gradient has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.optics.corrected import MaxwellDifference
from d2fab.train.recipe import Recipe

Memory = Mapping[str, NDArray[Any]]


class StepFigures(NamedTuple):
    """The loss and the task's score on one step's batch. A rank gives its share, and the shares add up."""

    loss: float
    score: float


class Method(ABC):
    """A way to find the gradient of the loss with respect to the network's phases.

    Attributes:
        recipe: The settings that suit this method.
        description: Completes the progress note "Training thin plates on ...".
        score_name: What the progress bar calls the score.
        facts: The fields of the `Training` record that describe this method.
        memory: What the method carries from one step to the next, which a checkpoint must keep.
        difference: What Maxwell's equations add to the thick model's light, once the run has solved them.
    """

    recipe: Recipe
    description: str
    score_name: str
    facts: dict[str, object]
    memory: Memory = MappingProxyType({})
    difference: MaxwellDifference | None = None

    @abstractmethod
    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add this rank's share of the gradient to `network.phase.grad`.

        Args:
            step: The step's number, which decides its random draws.
            done: The share of the run that is over after this step.
        """

    @abstractmethod
    def strongest_inputs(self, count: int) -> Tensor:
        """Return about `count` fields to solve Maxwell's equations for, each with its share of the inputs' energy."""

    def work(self, done: float) -> float:
        """Return how much work a step is at this share of the run. Only the ratios between steps count."""
        return 1

    def _with_difference(self, objects: Tensor, fields: Tensor) -> Tensor:
        """Return the light that `objects` put on the detectors, given their `fields` in the scalar model."""
        return fields if self.difference is None else fields + self.difference.in_phase_with(objects, fields)


class Simulation:
    """The readings of a batch that goes through the layers in parts, for a loss that needs all of them at once.

    There is room for the intermediate fields of one part only. So several parts go through twice: first without a
    gradient, for the loss, and then one at a time with it. A single part goes through once.

    Attributes:
        readings: Those of all the parts, as [objects, detectors] without a gradient.
    """

    def __init__(self, parts: Sequence[Callable[[], Tensor]]) -> None:
        """Simulate the `parts`, of which there is at least one. Each returns the readings of some of the objects."""
        self._parts = parts
        with torch.set_grad_enabled(len(parts) == 1):
            self._first_pass = [simulate() for simulate in parts]
        self.readings = torch.cat(self._first_pass).detach()

    def backward(self, gradient: Tensor) -> None:
        """Carry the gradient of the loss with respect to `readings` back through the layers."""
        gradients = gradient.split([len(readings) for readings in self._first_pass])
        for simulate, readings, own_gradient in zip(self._parts, self._first_pass, gradients, strict=True):
            if len(readings):
                traced = readings if len(self._parts) == 1 else simulate()
                traced.backward(own_gradient)


def gradient_of(leaf: Tensor) -> Tensor:
    """Return the gradient that a tensor has gathered, which is zero on a rank that had no objects."""
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
