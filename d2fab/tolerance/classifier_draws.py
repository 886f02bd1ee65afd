"""The accuracy of a fabricated classifier, in full or by a shortcut."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.score import ACCURACY
from d2fab.design.seeds import Stream, generator
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import power_ratio
from d2fab.runtime.messages import shareable
from d2fab.tolerance.draws import Draws, Scores
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.posed import Basis, PosedTestSet


@shareable
class ClassifierDraws(Draws):
    """Scores each copy by its accuracy on the test set.

    The shortcut sends only the objects' basis images through thin masks, or through a thick plate's equivalent ones.
    Each power is then scaled by what that gets wrong for the stack without errors, so it is exact for small errors.

    Args:
        stack: The stack without errors.
        evaluation: The test set.
        seed: The design's seed.
        nominal: That stack in a finer model, which cannot take errors itself. Full simulations are scaled to it too.
        known: What the first rank has found already, for the transformed objects and then for the upright ones.
    """

    has_shortcut = True

    def __init__(
        self,
        stack: ModelledStack,
        evaluation: Evaluation,
        seed: int,
        nominal: DesignSystem | None = None,
        known: Sequence[tuple[Basis, Tensor, Tensor]] = (),
    ) -> None:
        super().__init__(stack, ACCURACY, seed)
        self.evaluation = evaluation
        self._nominal = nominal
        self._shortcut_ratios: dict[PosedTestSet, Tensor] = {}
        self._finer_ratios: dict[PosedTestSet, Tensor] = {}
        for test_set, (basis, shortcut_ratio, finer_ratio) in zip(self._test_sets(True), known, strict=False):
            test_set.approximate_basis = basis
            self._shortcut_ratios[test_set] = shortcut_ratio
            self._finer_ratios[test_set] = finer_ratio

    @property
    def nominal(self) -> DesignSystem:
        """The stack without errors, in its finest model."""
        return self.stack.system if self._nominal is None else self._nominal

    def without_errors(self) -> Scores:
        """Return the accuracies of the stack itself, in its finest model."""
        return Scores(*self.evaluation.accuracies(self.nominal))

    def scores(self, made: FabricatedStack, number: int, shortcut: bool, transformed: bool = False) -> Scores:
        """Return the accuracies of one copy."""
        test_sets = self._test_sets(transformed)
        if shortcut:
            system = self.stack.assemble(made).as_masks()
            powers = [self._through_masks(system, each) for each in test_sets]
        else:
            system = self.stack.assemble(made).whole()
            powers = [each.powers(system) * self._finer_ratio(each) for each in test_sets]
        accuracies = {
            test_set: test_set.accuracy(system, self.measure(own_powers, made, number))
            for test_set, own_powers in zip(test_sets, powers, strict=True)
        }
        plain = accuracies[self.evaluation.upright]
        return Scores(plain, accuracies[self.evaluation.transformed] if transformed else None)

    def by_shortcut(self, made: FabricatedStack, test_set: PosedTestSet) -> Tensor:
        """Return a copy's powers [objects, detectors] by the shortcut."""
        return self._through_masks(self.stack.assemble(made).as_masks(), test_set)

    def measure(self, powers: Tensor, made: FabricatedStack, number: int) -> Tensor:
        """Return what a copy's detectors read for these powers [objects, detectors], with their gains and noise."""
        readings = powers * torch.from_numpy(made.gains).float()
        if not made.noise:
            return readings
        noise = generator(self._seed, Stream.DETECTOR_NOISE, number).standard_normal(powers.shape, np.float32)
        # The user's weights multiply a reading after its noise has come in.
        noise *= [made.geometry.bench.weight(detector) for detector in range(powers.shape[1])]
        return (readings + torch.from_numpy(noise) * made.noise * self.evaluation.source_power).clamp_min(0)

    def _for_another_rank(self) -> Callable[[], Draws]:
        """Another rank is told what the stack without errors does, and need not simulate it."""
        known = [
            (test_set.approximate_basis, self._shortcut_ratio(test_set), self._finer_ratio(test_set))
            for test_set in self._test_sets(True)
        ]
        return partial(ClassifierDraws, self.stack, self.evaluation, self._seed, known=known)

    def _test_sets(self, transformed: bool) -> list[PosedTestSet]:
        """Return the test sets to simulate. A design without [robustness] has only one."""
        evaluation = self.evaluation
        if transformed and evaluation.transformed is not evaluation.upright:
            return [evaluation.transformed, evaluation.upright]
        return [evaluation.upright]

    def _through_masks(self, masks: DesignSystem, test_set: PosedTestSet) -> Tensor:
        return test_set.approximate_basis.powers(masks) * self._shortcut_ratio(test_set)

    def _shortcut_ratio(self, test_set: PosedTestSet) -> Tensor:
        """Return the nominal powers over those of the shortcut without errors."""
        if test_set not in self._shortcut_ratios:
            approximate = test_set.approximate_basis.powers(self.stack.assemble().as_masks())
            self._shortcut_ratios[test_set] = power_ratio(test_set.powers(self.nominal), approximate)
        return self._shortcut_ratios[test_set]

    def _finer_ratio(self, test_set: PosedTestSet) -> Tensor:
        """Return the nominal powers over those of the full simulation without errors."""
        if test_set not in self._finer_ratios:
            nominal = test_set.powers(self.nominal)
            self._finer_ratios[test_set] = power_ratio(nominal, test_set.powers(self.stack.system))
        return self._finer_ratios[test_set]
