"""The thick model, corrected by a few solves of Maxwell's equations.

A stack is linear. So an object is split into a weighted sum of some images that have been solved, and a remainder:

    u = Σ wₖ Maxwell(imageₖ) + g Thick(object − Σ wₖ imageₖ)

g is the one factor that brings the thick model nearest to the solves. The remainder is all that is not exact.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.design.grid import Grid
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import VectorDetectors
from d2fab.optics.field import Field
from d2fab.optics.matrix import Matrix
from d2fab.runtime.messages import shareable


@shareable
class MaxwellDifference:
    """What Maxwell's equations add to the thick model's light, for any object.

    Args:
        images: Those that were solved, as [images, rows, cols]. Each is as strong as it is in the objects.
        by_maxwell: Their light on the detectors, as `VectorDetectors` takes it.
        by_slices: The same in the thick model, as [images, pixels].

    Attributes:
        gain: |g|. The phase of g changes no reading, so the solves are turned by it instead.
        fields: The difference for each image, in the shape of `by_maxwell` and the thick model's unit.
    """

    def __init__(self, images: Tensor, by_maxwell: Tensor, by_slices: Tensor) -> None:
        pixels = by_slices.shape[1]
        factor = (by_slices.conj() * by_maxwell[:, :pixels]).sum() / by_slices.abs().square().sum()
        factor = factor if factor.isfinite() and factor != 0 else factor.new_ones(())  # a dark stack
        self.images = images
        self.by_maxwell = by_maxwell
        self.by_slices = by_slices
        self.gain = float(factor.abs())
        self.fields = by_maxwell / factor - pad(by_slices, (0, by_maxwell.shape[1] - pixels))
        self._duals = torch.linalg.pinv(images.flatten(1), rtol=1e-5).T.reshape(images.shape)

    @property
    def by_line(self) -> Sequence["MaxwellDifference"]:
        """The difference of each wavelength."""
        return (self,)

    def first(self, count: int) -> "MaxwellDifference":
        """Return the difference as the first `count` solves alone would give it."""
        return MaxwellDifference(self.images[:count], self.by_maxwell[:count], self.by_slices[:count])

    def following(self, system: DesignSystem) -> "MaxwellDifference":
        """Return the difference for a copy of the stack that has errors.

        Each image's difference turns with its light, and fades as that becomes unlike what was solved.
        """
        scalar = system.on_detectors(self.images)
        likeness = (scalar * self.by_slices.conj()).sum(1) / self.by_slices.abs().square().sum(1)
        followed = copy(self)
        followed.fields = likeness.nan_to_num()[:, None] * self.fields
        return followed

    def weights(self, objects: Tensor) -> Tensor:
        """Return w [batch, images], which brings Σ w image nearest to each of the `objects` [batch, r, c]."""
        duals = self.duals_within(objects.shape[1:])
        kind = torch.promote_types(objects.dtype, duals.dtype)
        return (objects.flatten(1).to(duals.device, kind) @ duals.to(kind)).to(self.fields.dtype)

    def duals_within(self, window: tuple[int, ...]) -> Tensor:
        """Return the weights of each lit pixel of a centred window, as [pixels, images]."""
        down, across = ((wanted - own) // 2 for wanted, own in zip(window, self.images.shape[1:], strict=True))
        return pad(self._duals, (across, across, down, down)).flatten(1).T

    def in_phase_with(self, objects: Tensor, scalar: Tensor) -> Tensor:
        """Return the difference for `objects` whose `scalar` light [batch, pixels] has met process errors.

        Mild errors mostly turn the phase of all of an object's light alike, so the difference is turned with it.
        """
        weights = self.weights(objects)
        overlap = (scalar.detach().to(weights.device) * (weights @ self.by_slices).conj()).sum(1, keepdim=True)
        return (overlap.sgn() * (weights @ self.fields)).to(scalar)

    def _for_another_rank(self) -> "partial[MaxwellDifference]":
        return partial(MaxwellDifference, self.images, self.by_maxwell, self.by_slices)


class CorrectedSystem(DesignSystem):
    """A `scalar` system whose light on the detectors has the `difference` added. At other planes it has not."""

    def __init__(self, scalar: DesignSystem, difference: MaxwellDifference) -> None:
        super().__init__(scalar.beamline, scalar.layers, scalar.like, scalar.object_grid)
        components = difference.fields.shape[1] // len(scalar.detectors.pixels)
        self.detectors = VectorDetectors(self.geometry, self.geometry.output_grid, components)
        self.scalar = scalar
        self.difference = difference

    @property
    def is_quick(self) -> bool:
        """Whether the scalar system is."""
        return self.scalar.is_quick

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects."""
        self.scalar.precompute(count)

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light on `detectors.pixels`, as [batch, components × pixels]."""
        return self._corrected(self.scalar.on_detectors(objects), self.difference.weights(objects))

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Return the scalar system's light behind the last gap."""
        return self.scalar.on_detector_plane(objects)

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the scalar system's light at every plane."""
        return self.scalar.named_fields(objects)

    def matrix_from_detectors(self, window: Grid) -> Matrix | None:
        """Return the matrix for objects within `window`, if the scalar system gives one this way."""
        scalar = self.scalar.matrix_from_detectors(window)
        return scalar and self._corrected_matrix(scalar)

    def matrix_from_objects(self, window: Grid) -> Matrix:
        """Return the matrix for objects within `window`."""
        return self._corrected_matrix(self.scalar.matrix_from_objects(window))

    def _corrected_matrix(self, scalar: Matrix) -> Matrix:
        shape = scalar.window.shape
        weights = self.difference.duals_within(shape).to(self.difference.fields)
        return Matrix(self._corrected(scalar.entries.flatten(0, 1), weights).unflatten(0, shape), scalar.window)

    def _corrected(self, scalar: Tensor, weights: Tensor) -> Tensor:
        added = (weights @ self.difference.fields).to(scalar)
        return self.difference.gain * (self.detectors.from_scalar(scalar) + added)
