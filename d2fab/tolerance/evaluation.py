"""The figures of a classifier on its test set."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design, Robustness
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.messages import shareable
from d2fab.tolerance.posed import PosedTestSet
from d2fab.tolerance.records import Sweep, Sweeps

_SWEEP_POINTS = 6  # besides 0
_SWEEP_IMAGES = 1000
_SLOW_SWEEP_IMAGES = 100  # for a system that takes long over each
_SAMPLES = 5


@shareable
class Evaluation:
    """The pictures of `split` as a design's objects, with which any system can be judged. No figure is approximate.

    Attributes:
        upright: The test set with the objects as they are.
        transformed: The same under the shift, scale and rotation of [robustness]. Without any, it is `upright` itself.
    """

    def __init__(self, design: Design, geometry: Geometry, split: Split) -> None:
        self._design = design
        self._geometry = geometry
        self._split = split
        self._beamline = Beamline(geometry)
        self.upright = self.in_poses(Robustness())
        self.transformed = self.upright if design.robustness == Robustness() else self.in_poses(design.robustness)

    def in_poses(self, ranges: Robustness, split: Split | None = None) -> PosedTestSet:
        """Return the test set, or another `split`, with each picture in a random pose within `ranges`."""
        plane = ObjectPlane(self._geometry.grid, self._design.input, ranges)
        return PosedTestSet(plane, self._split if split is None else split, self._design.seed)

    def accuracies(self, system: DesignSystem) -> tuple[float, float]:
        """Return the accuracy with the objects as they are, and with them transformed."""
        transformed = self.transformed.accuracy(system)  # first, because it may leave a matrix that serves both
        return self.upright.accuracy(system), transformed

    def line_scores(self, system: DesignSystem) -> list[float]:
        """Return the accuracy at each wavelength. If those are the classes, it is that of each class."""
        if self._geometry.detectors[0].line is None:
            return [self.upright.accuracy(system.line(number)) for number in range(system.geometry.line_count)]
        counts = np.array(self.confusion(system))
        return (counts.diagonal() / counts.sum(1).clip(1)).tolist()

    def efficiency(self, system: DesignSystem) -> float:
        """Return the share of the power behind an object that reaches its class's (positive) detector, on average."""
        leaving = torch.cat([self._beamline.power_leaving(chunk) for chunk in self.upright.objects()])
        return float((self.upright.signals(system) / leaving).nan_to_num().mean())

    @property
    def source_power(self) -> float:
        """The power that the beam brings into the window, in the detectors' unit."""
        return float(self._beamline.beam.abs().square().sum())

    def confusion(self, system: DesignSystem) -> list[list[int]]:
        """Return the confusion matrix: the count of pictures by [true class][predicted class]."""
        classes = self._geometry.classes
        predicted = system.detectors.classes_read(self.upright.powers(system))
        counts = torch.bincount(self.upright.labels * classes + predicted, minlength=classes**2)
        return counts.view(classes, classes).tolist()

    def prepare_for_sweeps(self, system: DesignSystem) -> None:
        """Find the system's matrix, if the sweeps would. It then serves every figure that comes before them too."""
        system.precompute(3 * _SWEEP_POINTS * min(len(self._split), _SWEEP_IMAGES))

    def sweeps(self, system: DesignSystem) -> Sweeps:
        """Return the accuracy against the half-width of each transformation alone, well beyond the design's range."""
        ranges = self._design.robustness
        self.prepare_for_sweeps(system)
        few = self._evenly_spread(_SWEEP_IMAGES if system.is_quick else _SLOW_SWEEP_IMAGES)

        def sweep(key: str, widest: float) -> Sweep:
            sizes = np.linspace(0, widest, _SWEEP_POINTS + 1).tolist()
            test_sets = (self.in_poses(Robustness().model_copy(update={key: size}), few) for size in sizes)
            return Sweep(sizes=tuple(sizes), accuracies=tuple(test_set.accuracy(system) for test_set in test_sets))

        return Sweeps(
            images=len(few),
            shift=sweep("shift", max(2 * ranges.shift, 0.15 * self._design.input.size)),
            scale=sweep("scale", min(max(2 * ranges.scale, 0.6), 0.9)),
            rotation=sweep("rotation", min(max(2 * ranges.rotation, math.radians(60)), math.pi)),
        )

    def samples(self, system: DesignSystem) -> dict[str, NDArray[np.generic]]:
        """Return the first picture of each of the first few classes, with its light, for the report's page.

        The arrays are `pictures`, `labels`, the `intensity` on the detector plane, and the class `scores`.
        """
        _, first_of_each_class = np.unique(self._split.labels, return_index=True)
        chosen = first_of_each_class[:_SAMPLES]
        few = Split(self._split.pictures[chosen], self._split.labels[chosen])
        intensity = torch.cat([*map(system.intensity_on_output, self.in_poses(Robustness(), few).objects())])
        scores = system.detectors.scores(self.upright.powers(system)[chosen])
        return {
            "pictures": few.pictures,
            "labels": few.labels,
            "intensity": intensity.numpy(),
            "scores": scores.numpy(),
        }

    def _evenly_spread(self, count: int) -> Split:
        """Return at most `count` pictures from all over the test set, which may be sorted by class."""
        chosen = np.linspace(0, len(self._split) - 1, min(count, len(self._split))).round().astype(np.intp)
        return Split(self._split.pictures[chosen], self._split.labels[chosen])

    def _for_another_rank(self) -> "partial[Evaluation]":
        return partial(Evaluation, self._design, self._geometry, self._split)
