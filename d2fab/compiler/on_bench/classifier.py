"""A classifier on the bench: its measurements are read as classes, through its head if it has one."""

from collections.abc import Sequence
from typing import Any

from d2fab.bench.comparison import Compared, classes_of
from d2fab.bench.records import Accuracy
from d2fab.bench.remedies import detector_weights
from d2fab.bench.scoring import ClassifierScorer
from d2fab.compiler.data import dataset_of
from d2fab.compiler.measurements import Measurements
from d2fab.compiler.on_bench.base import OnBench
from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.bench import BenchErrors
from d2fab.design.schema import Robustness
from d2fab.optics.design_system import DesignSystem
from d2fab.report.chance import wilson_interval
from d2fab.runtime.progress import Progress
from d2fab.tolerance.posed import PosedTestSet
from d2fab.train.classification import hold_out_validation

_MOST_TRAINING = 3000  # pictures
_MOST_VALIDATION = 1000
_FEWEST_VALIDATION = 200  # with fewer, training pictures stand in


class ClassifierOnBench(OnBench):
    """Layers that classify pictures."""

    def scorer(self) -> ClassifierScorer:
        """Return the scorer of the upright pictures."""
        dataset = dataset_of(self._stored)
        training, held_out = hold_out_validation(self._design, dataset.train)
        return ClassifierScorer(
            training=self._upright(training, _MOST_TRAINING),
            validation=self._upright(held_out if len(held_out) >= _FEWEST_VALIDATION else training, _MOST_VALIDATION),
            test_set=self._upright(dataset.test),
        )

    def in_own_terms(self, measurements: Measurements, compared: Compared, system: DesignSystem) -> dict[str, Any]:
        """Return the class that each object is read as, and the accuracies."""
        detectors = system.geometry.detectors
        weights = [system.geometry.bench.weight(number) for number in range(len(detectors))]
        intended = [each.sensitivity for each in self._geometry.detectors]
        read_as = classes_of(compared.measured * weights, system)
        expected_as = classes_of(compared.powers * [each.sensitivity for each in detectors], system)
        counted = [None if read is None else own for own, read in zip(measurements.classes, read_as, strict=True)]
        return {
            "classes": measurements.classes,
            "read_as": read_as,
            "expected_as": expected_as,
            "accuracy": _accuracy(counted, read_as),
            "accuracy_without_gains": _accuracy(counted, classes_of(compared.net * intended, system)),
            "accuracy_expected": _accuracy(counted, expected_as),
        }

    def readout_weights(self, errors: BenchErrors, progress: Progress) -> tuple[float, ...]:
        """Return the weights that classify best."""
        if self._geometry.camera:
            return ()
        progress.note("Fitting the detectors' weights")
        scorer = self.scorer()
        return detector_weights(self.judged(errors).system, scorer.training, scorer.validation)

    def _upright(self, split: Split, most: int | None = None) -> PosedTestSet:
        plane = ObjectPlane(self._geometry.grid, self._design.input, Robustness())
        return PosedTestSet(plane, Split(split.pictures[:most], split.labels[:most]), self._design.seed)


def _accuracy(classes: Sequence[int | None], read: Sequence[int | None]) -> Accuracy | None:
    is_right = [own == each for own, each in zip(classes, read, strict=True) if own is not None]
    if not is_right:
        return None
    interval = wilson_interval(sum(is_right) / len(is_right), len(is_right))
    return Accuracy(right=sum(is_right), objects=len(is_right), interval=interval)
