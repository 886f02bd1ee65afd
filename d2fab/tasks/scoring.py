"""How the light of fixed inputs is read and scored. A task does it itself, unless each wavelength counts alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

PER_WAVELENGTH = (
    "`true` gives each wavelength of a list [its own spot or picture](spectra.md#a-target-for-each-wavelength)"
)


class Scoring(Protocol):
    """`FixedInputTask` explains each method."""

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return what is measured, with a row for each input."""

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the score."""

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return what training minimises."""

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of the power that arrives."""

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return any further figures."""

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return maps for the report's page."""


@dataclass(frozen=True)
class ByLine(ABC):
    """Reads each wavelength as the `task` reads light of one. The readings are [inputs, lines, ...]."""

    task: Scoring

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return the readings of each wavelength, as if it had all the power."""
        return _stacked([self.task.readings(*each, gains, geometry) for each in detectors.by_line(light)]).movedim(0, 1)

    @abstractmethod
    def line_scores(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the score at each wavelength."""


@dataclass(frozen=True)
class MeanOverLines(ByLine):
    """For a task that is about phase, which wavelengths do not share. Each figure is their mean, by `weights`."""

    weights: Sequence[float]

    def line_scores(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the score at each wavelength."""
        return _stacked([self.task.score_of(each, target) for each in readings.unbind(1)])

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean score."""
        return self._mean(self.task.score_of, readings, target)

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean loss."""
        return self._mean(self.task.loss, readings, target)

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean efficiency."""
        return self._mean(self.task.efficiency, readings, target)

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the mean of each figure."""
        return _mean_figures([self.task.other_figures(each, target) for each in readings.unbind(1)], self.weights)

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return those of the middle wavelength."""
        return self.task.pictures(readings[:, readings.shape[1] // 2], target)

    def _mean(self, figure: Callable[[Tensor, Tensor], Tensor], readings: Tensor, target: Tensor) -> Tensor:
        by_line = _stacked([figure(each, target) for each in readings.unbind(1)])
        return by_line @ by_line.new_tensor(self.weights)


@dataclass(frozen=True)
class TargetForEachLine(ByLine):
    """The target has a row for each wavelength, whose `names` head the pictures. The worst one gives the score."""

    names: Sequence[str]

    def line_scores(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return each wavelength's score against its own target."""
        return self._each(self.task.score_of, readings, target)

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the lowest score."""
        return self.line_scores(readings, target).min()

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the rms of the losses, which helps the worst wavelength most."""
        return self._each(self.task.loss, readings, target).square().mean().sqrt()

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean efficiency."""
        return self._each(self.task.efficiency, readings, target).mean()

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the mean of each figure."""
        by_line = [self.task.other_figures(*each) for each in zip(readings.unbind(1), target.split(1), strict=True)]
        return _mean_figures(by_line, [1] * len(by_line))

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return those of each wavelength in turn."""
        return {
            f"{caption} at {name}": values
            for line, name in enumerate(self.names)
            for caption, values in self.task.pictures(readings[:, line], target[line, None]).items()
        }

    def _each(self, figure: Callable[[Tensor, Tensor], Tensor], readings: Tensor, target: Tensor) -> Tensor:
        return _stacked([figure(*each) for each in zip(readings.unbind(1), target.split(1), strict=True)])


def one_for_each_line(design: Design, key: str, count: int) -> Iterator[tuple[str, str]]:
    """Yield a problem for `key` if each wavelength must have one of its entries, and there are `count` of them."""
    lines = len(design.light.wavelengths)
    if lines and design.task.needs_listed_lines(design) and count != lines:
        yield key, f"target.per_wavelength needs a list with one for each of the {lines} wavelengths, not {count}"


def _stacked(tensors: Sequence[Tensor]) -> Tensor:
    """Do as `torch.stack` does. A task may not import torch."""
    stack = tensors[0].new_empty(len(tensors), *tensors[0].shape)
    for number, each in enumerate(tensors):
        stack[number] = each
    return stack


def _mean_figures(by_line: Sequence[dict[str, float]], weights: Sequence[float]) -> dict[str, float]:
    return {key: float(np.average([each[key] for each in by_line], weights=weights)) for key in by_line[0]}
