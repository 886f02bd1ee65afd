"""How well layers do their task on a bench, quickly enough to compare dozens of benches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import DetectorArray, power_ratio
from d2fab.tolerance.posed import PosedTestSet
from d2fab.tolerance.targets import TargetEvaluation

_SHARPNESS = 12  # about where training ends
_TRIAL_IMAGES = 80  # of the basis


class Scorer(ABC):
    """Scores any system of one build. Only `scores_along` sees the test set, so that no choice is made on it."""

    @abstractmethod
    def merit(self, system: DesignSystem) -> float:
        """Return a figure to make choices by. Higher is better, and it feels any change."""

    @abstractmethod
    def scores_along(self, rough: Sequence[DesignSystem], exact: DesignSystem) -> list[float]:
        """Return the score of each of some `rough` systems, corrected so that the last has the `exact` one's."""

    @abstractmethod
    def trial_loss(self, system: DesignSystem) -> Tensor:
        """Return what a short trial of training minimises, with its gradient."""

    @abstractmethod
    def trial_score(self, system: DesignSystem) -> float:
        """Return the score that such a trial is judged by, with a sign that makes higher better."""


@dataclass(frozen=True)
class ClassifierScorer(Scorer):
    """Scores by the pictures' leading basis images.

    Attributes:
        training: Some of the pictures that were trained on.
        validation: Those to make choices on.
        test_set: Those that figures are reported for.
    """

    training: PosedTestSet
    validation: PosedTestSet
    test_set: PosedTestSet

    def merit(self, system: DesignSystem) -> float:
        """Return the mean probability of the right class."""
        logits = _logits(system.detectors, self.validation.approximate_basis.powers(system))
        return float(logits.softmax(1).gather(1, self.validation.labels[:, None]).mean())

    def scores_along(self, rough: Sequence[DesignSystem], exact: DesignSystem) -> list[float]:
        """Return the accuracies by the shortcut of the tolerance check."""
        test_set = self.test_set
        *earlier, last = (test_set.approximate_basis.powers(each) for each in rough)
        at_the_end = test_set.powers(exact)
        powers = [*(each * power_ratio(at_the_end, last) for each in earlier), at_the_end]
        return [test_set.accuracy(exact, each) for each in powers]

    def trial_loss(self, system: DesignSystem) -> Tensor:
        """Return the `cross_entropy` of the training pictures."""
        fields, weights = self._trial_basis
        powers = system.powers_of_sums(fields, weights).cpu()
        return cross_entropy(system.detectors, powers, self.training.labels)

    def trial_score(self, system: DesignSystem) -> float:
        """Return the accuracy on the validation pictures."""
        return self.validation.accuracy(system, self.validation.approximate_basis.powers(system))

    @cached_property
    def _trial_basis(self) -> tuple[Tensor, Tensor]:
        basis = self.training.approximate_basis
        return basis.fields[:_TRIAL_IMAGES], basis.coefficients[:, :_TRIAL_IMAGES].to(torch.complex64)


@dataclass(frozen=True)
class TargetScorer(Scorer):
    """Scores by the task's own score.

    Attributes:
        test: What figures are reported for.
        validation: What choices are made on. For a task with fixed inputs, it is the same.
        loss: Gives training's loss for a system.
    """

    test: TargetEvaluation
    validation: TargetEvaluation
    loss: Callable[[DesignSystem], Tensor]

    def merit(self, system: DesignSystem) -> float:
        """Return the score, with its sign."""
        return self.test.task.score.sign * self.validation.simulate(system).score

    def scores_along(self, rough: Sequence[DesignSystem], exact: DesignSystem) -> list[float]:
        """Return the scores, all moved by the same amount."""
        quick = self.test.for_draws()
        scores = [quick.simulate(each).score for each in rough]
        correction = self.test.figures(exact).score - scores[-1]
        return [min(max(score + correction, 0), 1) for score in scores]

    def trial_loss(self, system: DesignSystem) -> Tensor:
        """Return the `loss`."""
        return self.loss(system)

    def trial_score(self, system: DesignSystem) -> float:
        """Return the `merit`."""
        return self.merit(system)


def cross_entropy(detectors: DetectorArray, powers: Tensor, labels: Tensor) -> Tensor:
    """Return a classifier's loss for these powers [objects, detectors], without training's term for light."""
    return torch.nn.functional.cross_entropy(_logits(detectors, powers), labels)


def _logits(detectors: DetectorArray, powers: Tensor) -> Tensor:
    """A head has learnt its own sharpness."""
    return detectors.scores(powers) * (1 if detectors.head else _SHARPNESS)
