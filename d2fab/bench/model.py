"""A build's layers on a bench with any errors."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.bench import NO_ERRORS, OF_MATERIAL, BenchErrors
from d2fab.design.fabricated import as_designed
from d2fab.design.geometry import Geometry
from d2fab.design.kinds import PLATE_MODELS
from d2fab.optics.assembly import Assembly
from d2fab.optics.constant import Cache
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.mixed import assemble
from d2fab.tolerance.judged import Judged

_OF_MASKS = (*OF_MATERIAL, "panel")  # the errors that change what a layer does to a plane wave


@dataclass(frozen=True, eq=False)
class BenchModel:
    """Gives the systems of one set of layers: a quick one for a fit to try hundreds of times, and fine ones.

    Attributes:
        judged: The layers as the headline has them.
        thickness: What stands in each place, as [layer, row, col]. A blunder may have turned or exchanged them.
        absent: The layers that are not there at all, counted from 0.
        implied: Errors that a blunder amounts to, which are added to any others.
    """

    judged: Judged
    thickness: NDArray[np.float64]
    absent: frozenset[int] = frozenset()
    implied: BenchErrors = NO_ERRORS
    _masks: Cache = field(default_factory=lambda: Cache(6), init=False)

    @classmethod
    def of(cls, judged: Judged) -> "BenchModel":
        """Return the model of layers that are all in their right order."""
        return cls(judged, judged.stack.thickness)

    @property
    def geometry(self) -> Geometry:
        """The layout, with the errors that the layers were trained for."""
        return self.judged.stack.geometry

    def quick(self, errors: BenchErrors, screens: Tensor | None = None) -> DesignSystem:
        """Return the system of thin or equivalent masks. Any `screens` [layers, rows, cols] multiply them."""
        errors += self.implied + self._lengthening
        assembly = self._assembly(errors)
        own = errors.having(*_OF_MASKS)
        masks = self._present(self._masks.get(own, lambda: self._masks_with(own)))
        return assembly.of_masks(masks if screens is None else masks * screens.to(masks.device))

    def scalar(self, errors: BenchErrors) -> DesignSystem:
        """Return the layers in the headline's scalar model."""
        return self.judged.stack.with_errors(errors).system

    def fine(self, errors: BenchErrors) -> list[DesignSystem]:
        """Return the layers in the headline's model. If it has solves, they come first, and then the model without.

        A panel has its tiles alone, on fine samples. Its whole frames would be too slow.
        """
        judged = self.judged.with_errors(errors)
        return [judged.system, judged.stack.system] if judged.difference else [judged.stack.system]

    def without(self, *layers: int) -> "BenchModel":
        """Return the model with these layers taken out too."""
        return replace(self, absent=self.absent.union(layers))

    def _assembly(self, errors: BenchErrors) -> Assembly:
        stack = self.judged.stack
        samples = 1 if stack.geometry.device else stack.samples  # a panel's samples would refine the whole window
        made = as_designed(stack.geometry.with_errors(errors), self.thickness)
        return assemble(made, stack.model, samples, stack.slices)

    def _masks_with(self, errors: BenchErrors) -> Tensor:
        """Errors of the material and the depth count as a thin factor on a thick plate's equivalent masks.

        Slices would tell the index from the depth, but only by less than a scalar model's own error.
        """
        if not (errors and PLATE_MODELS[self.judged.stack.model].has_depth):
            return self._assembly(errors).masks()
        masks = self._masks.get(NO_ERRORS, lambda: self._assembly(NO_ERRORS).masks())
        relief = self.thickness - self.geometry.plate.bottom
        factors = []
        for designed, found in zip(self._assembly(NO_ERRORS).by_line, self._assembly(errors).by_line, strict=True):
            exponent = found.made.geometry.plate.exponent * errors.depth_factor - designed.made.geometry.plate.exponent
            factors.append(np.exp(exponent * relief))
        return masks * torch.from_numpy(np.concatenate(factors)).to(masks)

    def _present(self, masks: Tensor) -> Tensor:
        is_absent = torch.tensor([number % self.geometry.layers in self.absent for number in range(len(masks))])
        return torch.where(is_absent.to(masks.device)[:, None, None], 1, masks)

    @property
    def _lengthening(self) -> BenchErrors:
        """A real plate is longer than the free space that it stands for. Without it, the light crosses all of that."""
        if not (self.absent and PLATE_MODELS[self.judged.stack.model].has_depth):
            return NO_ERRORS
        plate = self.geometry.plate
        growth = plate.overall_thickness - sum(plate.equivalent_gaps())
        layers = self.geometry.layers
        names = [*(f"plate{number + 1}" for number in range(layers)), "detectors"]
        absent_before = np.cumsum([0, *(layer in self.absent for layer in range(layers))])
        return BenchErrors.of({f"{name}.z": growth * count for name, count in zip(names, absent_before, strict=True)})
