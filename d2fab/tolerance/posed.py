"""A test set in which each picture has one fixed pose."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from d2fab.data.basis import find_basis_images
from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.memory import most_basis_images
from d2fab.design.schema import Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.processor import processor_of

_MOST_BASIS_IMAGES = 250
_ENERGY_WANTED = 0.98  # the share of the objects' energy that their basis images should hold
_OBJECTS_FOR_BASIS = 3000


@dataclass(frozen=True)
class Basis:
    """Objects as weighted sums of a few fields. The stack is linear, so only the fields need to go through it.

    Attributes:
        fields: As [count, rows, cols].
        coefficients: Their weights, as [objects, count].
        rough: Whether a power that is far below the others may lose digits, for the sake of speed.
    """

    fields: Tensor
    coefficients: Tensor
    rough: bool = False

    def powers(self, system: DesignSystem) -> Tensor:
        """Return the objects' powers, as [objects, detectors]."""
        fields = self.fields.to(processor_of(system.geometry.machine))
        return system.powers_of_sums(fields, self.coefficients, self.rough).cpu()


class PosedTestSet:
    """The same seed gives the same poses, so that figures for different stacks can be compared.

    Attributes:
        labels: The class of each picture.
    """

    def __init__(self, plane: ObjectPlane, split: Split, seed: int) -> None:
        self.labels = torch.from_numpy(split.labels)
        self._plane = plane
        self._pictures = split.pictures
        self._seed = seed
        self._known_powers: WeakKeyDictionary[DesignSystem, Tensor] = WeakKeyDictionary()
        self._most_fields = most_basis_images(plane.input.object_bytes(plane.window))

    def objects(self, stride: int = 1) -> Iterator[Tensor]:
        """Yield the posed objects, or every `stride`th of them, in chunks [objects, rows, cols]."""
        pictures = np.ascontiguousarray(self._pictures[::stride])
        return self._plane.draw(pictures, generator(self._seed, Stream.POSES))

    def powers(self, system: DesignSystem) -> Tensor:
        """Return the powers [pictures, detectors] by the cheapest exact route. Each system is simulated once."""
        if system not in self._known_powers:
            basis = self._pixel_basis if system.geometry.light.coherence else None
            system.precompute(len(basis.fields) if basis else len(self.labels))
            self._known_powers[system] = basis.powers(system) if basis else self.direct_powers(system)
        return self._known_powers[system]

    def direct_powers(self, system: DesignSystem) -> Tensor:
        """Send every object through the system. This is the plain reference for `powers`."""
        return torch.cat([system.detectors.powers(system.on_detectors(chunk)) for chunk in self.objects()])

    def accuracy(self, system: DesignSystem, powers: Tensor | None = None) -> float:
        """Return the share of the pictures that are classified rightly, by the system's own powers or by these."""
        is_right = self.is_right(system, self.powers(system) if powers is None else powers)
        return int(is_right.sum()) / len(self.labels)

    def is_right(self, system: DesignSystem, powers: Tensor) -> Tensor:
        """Return whether each picture is classified rightly by these powers [picture, detector]."""
        return system.detectors.classes_read(powers) == self.labels

    def signals(self, system: DesignSystem) -> Tensor:
        """Return the power that each object puts on its own class's (positive) detector, or on a whole camera."""
        if system.geometry.camera:
            return self.powers(system).sum(1)
        sensitivities = torch.tensor([each.sensitivity or 1 for each in system.geometry.detectors])
        return (self.powers(system) / sensitivities).gather(1, self.labels[:, None])[:, 0]

    @cached_property
    def approximate_basis(self) -> Basis:
        """The objects in their leading basis images, for simulating many stacks."""
        stride = max(len(self.labels) // _OBJECTS_FOR_BASIS, 1)
        count = min(_MOST_BASIS_IMAGES, self._most_fields)
        images = find_basis_images(lambda: self.objects(stride), count, generator(self._seed, Stream.BASIS_IMAGES))
        images = images.first(images.needed_for(_ENERGY_WANTED))
        coefficients = torch.cat([images.coefficients(chunk) for chunk in self.objects()])
        return Basis(images.fields, coefficients, rough=True)

    @cached_property
    def _pixel_basis(self) -> Basis | None:
        """The objects as exact sums of their pictures' pixels, if that is possible and saves work.

        It is possible for amplitude objects that have no threshold and share one pose.
        """
        plane = self._plane
        greys = self._pictures.reshape(len(self._pictures), -1)
        lit = np.flatnonzero(greys.any(0))
        is_exact = plane.linear and plane.ranges == Robustness()
        is_affordable = 0 < len(lit) < min(len(greys), 2 * self._most_fields)
        if not (is_exact and is_affordable):
            return None
        single_pixels = np.zeros((len(lit), greys.shape[1]), np.uint8)
        single_pixels[np.arange(len(lit)), lit] = 255
        pictures = single_pixels.reshape(-1, *self._pictures.shape[1:])
        fields = torch.cat(list(plane.draw(pictures, generator(self._seed, Stream.POSES))))
        return Basis(fields, torch.from_numpy(greys[:, lit]) / 255)
