"""A design's test set in front of its stack."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.check.trial import Trial
from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design, Robustness
from d2fab.optics.stack import Stack

Plates = NDArray[np.complex128]


class Bench:
    """Figures for any plates, on whole pictures, in the thin model."""

    def __init__(self, design: Design, geometry: Geometry, split: Split) -> None:
        self._design, self._split, self._stack = design, split, Stack(geometry)
        self._known: dict[bytes, tuple[float, float]] = {}

    @cached_property
    def upright(self) -> Trial:
        """The objects as they are."""
        return self._trial(Robustness())

    def accuracy(self, plates: Plates, ranges: Robustness) -> float:
        trial = self.upright if ranges == Robustness() else self._trial(ranges)
        return trial.accuracy(self._stack, trial.powers(self._stack, _single(plates)))

    def accuracies(self, plates: Plates) -> tuple[float, float]:
        """With the objects as they are, and under the design's shift, scale and rotation."""
        key, ranges = plates.tobytes(), self._design.robustness
        if key not in self._known:
            plain = self.accuracy(plates, Robustness())
            self._known[key] = plain, plain if ranges == Robustness() else self.accuracy(plates, ranges)
        return self._known[key]

    def efficiency(self, plates: Plates) -> float:
        return self.upright.efficiency(self._stack, self.upright.powers(self._stack, _single(plates)))

    def _trial(self, ranges: Robustness) -> Trial:
        plane = ObjectPlane(self._stack.geometry.grid, self._design.input, ranges)
        return Trial(plane, self._split, self._design.seed)


def _single(plates: Plates) -> Tensor:
    return torch.from_numpy(plates).to(torch.complex64)
