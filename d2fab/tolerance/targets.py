"""How well a stack shapes light, without errors and with them, for any [target]."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.messages import shareable
from d2fab.tasks.target import TargetTask
from d2fab.tolerance.draws import Draws, Scores
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stray import corrected, enclosed

MOST_SHOWN = 4  # inputs, whose light the page shows


@dataclass(frozen=True)
class Shaped:
    """The figures of one system.

    Attributes:
        score: The task's own.
        efficiency: The share of the power that arrives where it is wanted.
        others: The task's further figures, by their keys.
        score_error: The standard error of the score, if it is the mean of a sample.
    """

    score: float
    efficiency: float
    others: Mapping[str, float] = field(default_factory=dict)
    score_error: float | None = None


class TargetEvaluation(ABC):
    """A task with what it is judged on, by which any system can be scored."""

    def __init__(self, task: TargetTask) -> None:
        self.task = task
        self._known: WeakKeyDictionary[DesignSystem, Shaped] = WeakKeyDictionary()

    def figures(self, system: DesignSystem) -> Shaped:
        """Return the figures of a system. Each is simulated once."""
        if system not in self._known:
            self._known[system] = self.simulate(system)
        return self._known[system]

    @abstractmethod
    def simulate(self, system: DesignSystem, gains: Tensor | None = None) -> Shaped:
        """Return the figures of a system. The detectors' `gains` are 1 unless they are given."""

    @abstractmethod
    def typical_objects(self) -> Tensor:
        """Return some of the task's objects, as [count, rows, cols]."""

    @abstractmethod
    def light_for_page(self, system: DesignSystem) -> dict[str, NDArray[Any]]:
        """Return the arrays of light.npz."""

    def line_scores(self, system: DesignSystem) -> list[float]:
        """Return the score at each of the system's wavelengths."""
        return [self.simulate(system.line(number)).score for number in range(system.geometry.line_count)]

    def for_draws(self) -> "TargetEvaluation":
        """Return the evaluation that is quick enough for hundreds of stacks."""
        return self


def evenly_spread(count: int, among: int) -> NDArray[np.intp]:
    """Return up to `count` numbers from the first to the last of so many."""
    return np.linspace(0, among - 1, min(count, among)).round().astype(np.intp)


@shareable
class TargetDraws(Draws):
    """Scores each copy by the task's own figures, in full.

    Args:
        stack: The stack without errors.
        evaluation: The task.
        seed: The design's seed.
        nominal: The best figures that there are for that stack, such as those of a panel's whole frames. Each copy's
            are moved by as much as these differ from what the draws' own way gives without errors.
        difference: What Maxwell's equations add to that stack's light, if they were solved. Each copy gets the same.
    """

    def __init__(
        self,
        stack: ModelledStack,
        evaluation: TargetEvaluation,
        seed: int,
        nominal: Shaped,
        difference: MaxwellDifference | None = None,
    ) -> None:
        super().__init__(stack, evaluation.task.score, seed)
        self._evaluation = evaluation
        self._nominal = nominal
        self._difference = difference

    def without_errors(self) -> Scores:
        """Return the figures of the stack itself."""
        return Scores(self._nominal.score, others=_all_but_score(self._nominal))

    def scores(self, made: FabricatedStack, number: int, shortcut: bool, transformed: bool = False) -> Scores:
        """Return the figures of one copy."""
        drawn = self._simulate(self.stack.assemble(made).whole(), torch.from_numpy(made.gains).float())
        own = self._own_nominal
        score = min(max(drawn.score + self._nominal.score - own.score, 0), 1)
        nominal_others, own_others = _all_but_score(self._nominal), _all_but_score(own)
        others = {key: value + nominal_others[key] - own_others[key] for key, value in _all_but_score(drawn).items()}
        return Scores(score, others=others)

    @cached_property
    def _own_nominal(self) -> Shaped:
        return self._simulate(self.stack.system, None)

    def _simulate(self, system: DesignSystem, gains: Tensor | None) -> Shaped:
        if self._difference:
            system = corrected(system, self._difference.following(enclosed(system)))
        return self._evaluation.simulate(system, gains)

    def _for_another_rank(self) -> Callable[[], Draws]:
        return partial(TargetDraws, self.stack, self._evaluation, self._seed, self._nominal, self._difference)


def _all_but_score(figures: Shaped) -> dict[str, float]:
    return {"efficiency": figures.efficiency, **figures.others}
