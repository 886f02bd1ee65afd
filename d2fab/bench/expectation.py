"""What a bench should show while it is aligned, and which objects tell most about its errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from d2fab.bench.camera_pictures import intensity
from d2fab.bench.model import BenchModel
from d2fab.bench.sensor import Array
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors

_STEP = 0.25  # of an error's unit
_NOISE = 0.05  # of a mean reading


@dataclass(frozen=True)
class Symptom:
    """How one error shows best.

    Attributes:
        key: The error's.
        size: How large it is taken to be.
        object: The number of the object whose readings change most, from 0.
        detector: The same for the detector that then changes most.
        change: By how much, as a share of that object's highest reading.
    """

    key: str
    size: float
    object: int
    detector: int
    change: float


class Sensitivities:
    """How the readings of some objects [object, rows, cols] change with each of a bench's `unknowns`."""

    def __init__(self, model: BenchModel, objects: Tensor, unknowns: Sequence[Unknown]) -> None:
        def readings(errors: BenchErrors) -> Array:
            system = model.quick(model.geometry.bench + errors)
            return system.detectors.powers(system.on_detectors(objects)).double().numpy(force=True)

        self._unknowns = unknowns
        self._readings = np.maximum(readings(BenchErrors()), 1e-300)
        moved = [readings(BenchErrors.of({each.key: _STEP * each.unit})) for each in unknowns]
        self._changes = np.stack(moved, axis=2) - self._readings[..., None]  # [object, detector, unknown]

    def most_telling_first(self) -> list[int]:
        """Order the objects so that each adds most to what those before it tell: a greedy D-optimal design."""
        level = self._readings.mean()
        slopes = self._changes / (_NOISE * np.sqrt(level * (self._readings + level)))[..., None]
        information = slopes.mT @ slopes
        known = _STEP**2 * np.eye(len(self._unknowns))  # the prior
        left = list(range(len(slopes)))
        order = []
        while left:
            best = left.pop(int(np.linalg.slogdet(known + information[left]).logabsdet.argmax()))
            known = known + information[best]
            order.append(best)
        return order

    def symptoms(self) -> list[Symptom]:
        """Return the plainest sign of each error."""
        shares = self._changes / self._readings.max(axis=1)[:, None, None]
        found = []
        for unknown, own in zip(self._unknowns, shares.transpose(2, 0, 1), strict=True):
            best, detector = map(int, np.unravel_index(np.abs(own).argmax(), own.shape))
            found.append(Symptom(unknown.key, _STEP * unknown.unit, best, detector, float(own[best, detector])))
        return found


def while_mounting(model: BenchModel, objects: Tensor) -> Array:
    """Return the objects' light with no layer, and then with each one added: [layers + 1, object, rows, cols]."""
    layers = model.geometry.layers
    stages = (model.without(*range(count, layers)) for count in range(layers + 1))
    return np.stack([intensity(stage.quick(model.geometry.bench), objects) for stage in stages])
