"""What Maxwell's equations add to the thick model's light, where each wavelength has solves of its own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.optics.assembly import Assembly
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.plates.full_wave import Maxwell
from d2fab.runtime.messages import shareable


@shareable
class SpectralDifference(MaxwellDifference):
    """The differences `by_line`, as one. Its `fields` are for training, and so have one component."""

    def __init__(self, by_line: Sequence[MaxwellDifference]) -> None:
        self._by_line = tuple(by_line)
        self.images = by_line[0].images
        self.gain = sum(each.gain for each in by_line) / len(by_line)
        self.fields = torch.cat([self._added(each, each.by_slices, _own_polarisation(each)) for each in by_line], dim=1)

    @property
    def by_line(self) -> Sequence[MaxwellDifference]:
        """The difference of each wavelength."""
        return self._by_line

    def first(self, count: int) -> "SpectralDifference":
        """Return the difference as the first `count` solves alone would give it."""
        return SpectralDifference([each.first(count) for each in self._by_line])

    def following(self, system: DesignSystem) -> "SpectralDifference":
        """Return the difference for a copy of the stack that has errors."""
        return SpectralDifference(
            [each.following(own) for each, own in zip(self._by_line, system.by_line, strict=True)]
        )

    def weights(self, objects: Tensor) -> Tensor:
        """Return the weights of the solved images, which are the same at every wavelength."""
        return self._by_line[0].weights(objects)

    def in_phase_with(self, objects: Tensor, scalar: Tensor) -> Tensor:
        """Return the difference for `objects` whose `scalar` light has met process errors."""
        parts = zip(self._by_line, scalar.chunk(len(self._by_line), dim=1), strict=True)
        return torch.cat([self._added(each, own, each.in_phase_with(objects, own)) for each, own in parts], dim=1)

    def _added(self, line: MaxwellDifference, scalar: Tensor, difference: Tensor) -> Tensor:
        """Training leaves out a gain that all the light shares, but one wavelength's against another's counts."""
        return line.gain / self.gain * (scalar + difference) - scalar

    def _for_another_rank(self) -> "partial[Any]":
        return partial(SpectralDifference, self._by_line)


def difference_between(
    images: Tensor, by_maxwell: Tensor, by_slices: Sequence[Tensor], is_spectral: bool
) -> MaxwellDifference:
    """Return the difference of the result of `solve_each_line` from the thick model's light at each wavelength."""
    pixels = [each.shape[1] for each in by_slices]
    components = by_maxwell.shape[1] // sum(pixels)
    solved = by_maxwell.split([components * count for count in pixels], dim=1)
    by_line = [MaxwellDifference(images, *each) for each in zip(solved, by_slices, strict=True)]
    return SpectralDifference(by_line) if is_spectral else by_line[0]


def solve_each_line(
    models: Sequence[Maxwell],
    assembly: Assembly,
    relief: Tensor | None,
    images: Tensor,
    at_once: int,
    slack: float = 1,
    components: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the light of some images at one wavelength after another, and each image's largest residual.

    Every wavelength has a model of its own, and the same number of `components`: by default, the most that any needs.
    `MaxwellSystem.solve_images` explains the rest.
    """
    fields = []
    residuals = []
    for model, own in zip(models, assembly.by_line, strict=True):
        system = model.system(own, relief)  # one at a time, since each takes much memory
        light, residual = system.solve_images(images, at_once, slack)
        fields.append(light.unflatten(1, (system.detectors.components, len(system.detectors.pixels))))
        residuals.append(residual)
    components = components or max(each.shape[1] for each in fields)
    alike = [pad(each, (0, 0, 0, components - each.shape[1])).flatten(1) for each in fields]
    return torch.cat(alike, dim=1), torch.stack(residuals).amax(0)


def _own_polarisation(difference: MaxwellDifference) -> Tensor:
    return difference.fields[:, : difference.by_slices.shape[1]]
