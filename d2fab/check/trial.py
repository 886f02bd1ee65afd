"""A set of pictures, each in one fixed pose, to try plates on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.modes import find_modes
from d2fab.data.objects import ObjectPlane
from d2fab.design.memory import most_modes
from d2fab.design.schema import Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.optics.stack import Stack

_OBJECTS_PER_PRODUCT = 500


@dataclass(frozen=True)
class Basis:
    """Objects as `coefficients @ fields`. The stack is linear, so only the fields need to go through it."""

    fields: Tensor
    coefficients: Tensor

    def powers(self, stack: Stack, plates: Tensor) -> Tensor:
        arrived = stack.on_detectors(self.fields, plates)
        parts = self.coefficients.split(_OBJECTS_PER_PRODUCT)
        return torch.cat([stack.detectors.mixed_powers(part, arrived) for part in parts])


class Trial:
    """The same seed gives the same poses, so figures for different plates can be compared."""

    def __init__(self, plane: ObjectPlane, split: Split, seed: int) -> None:
        self._plane, self._pictures, self._seed = plane, split.pictures, seed
        self.labels = torch.from_numpy(split.labels)

    def powers(self, stack: Stack, plates: Tensor) -> Tensor:
        """[pictures, detectors], from whole images, by the cheaper of two exact routes."""
        if self._pixel_basis is not None:
            return self._pixel_basis.powers(stack, plates)
        return self.direct_powers(stack, plates)

    def direct_powers(self, stack: Stack, plates: Tensor) -> Tensor:
        return torch.cat([stack.detectors.powers(stack.on_detectors(chunk, plates)) for chunk in self._objects()])

    def accuracy(self, stack: Stack, powers: Tensor) -> float:
        return int((stack.detectors.scores(powers).argmax(1) == self.labels).sum()) / len(self.labels)

    def efficiency(self, stack: Stack, powers: Tensor) -> float:
        """The mean, over objects, of the correct class's (positive) detector's share of the power behind the object."""
        leaving = torch.cat([stack.power_leaving(chunk) for chunk in self._objects()])
        return float((powers.gather(1, self.labels[:, None])[:, 0] / leaving).nan_to_num().mean())

    def approximate_basis(self) -> Basis | None:
        """For runs of many draws: the objects' leading modes, unless `powers` is about as cheap already."""
        count = most_modes(self._plane.grid)
        if self._pixel_basis is not None or len(self.labels) <= 2 * count:
            return None
        modes = find_modes(self._objects, count, generator(self._seed, Stream.MODES))
        return Basis(modes.fields, torch.cat([modes.coefficients(chunk) for chunk in self._objects()]))

    def _objects(self) -> Iterator[Tensor]:
        return self._plane.draw(self._pictures, generator(self._seed, Stream.POSES))

    @cached_property
    def _pixel_basis(self) -> Basis | None:
        """Grey amplitude objects that share one pose are exact sums of their pictures' pixels."""
        plane, pictures = self._plane, self._pictures.reshape(len(self._pictures), -1)
        lit = np.flatnonzero(pictures.any(0))
        affordable = 0 < len(lit) < min(len(pictures), 2 * most_modes(plane.grid))
        if not (plane.linear and plane.ranges == Robustness() and affordable):
            return None
        singles = np.zeros((len(lit), pictures.shape[1]), np.uint8)
        singles[np.arange(len(lit)), lit] = 255
        objects = plane.draw(singles.reshape(-1, *self._pictures.shape[1:]), generator(self._seed, Stream.POSES))
        return Basis(torch.cat(list(objects)), torch.from_numpy(pictures[:, lit]) / 255)
