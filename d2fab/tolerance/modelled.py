"""A set of plates in one plate model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.bench import BenchErrors
from d2fab.design.fabricated import FabricatedStack, as_designed
from d2fab.design.geometry import Geometry
from d2fab.design.sampling import Slices
from d2fab.design.spectra.sampling import counts_to_try
from d2fab.fab.format import Surround
from d2fab.optics.assembly import Assembly
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.mixed import assemble
from d2fab.optics.plates.base import SETTLED
from d2fab.tolerance.stray import OpenAssembly

Watched = Callable[[DesignSystem, Tensor], Tensor]  # from the light on its detectors to numbers of about 1

_SAME_THICKNESS = 1e-6  # of the plate's: an STL holds single precision


@dataclass(frozen=True, eq=False)
class ModelledStack:
    """Plates of known thickness, and the model that they are simulated in.

    Attributes:
        geometry: The layout.
        thickness: Of each pixel in metres, as [layers, rows, cols].
        model: The name of the plate model.
        samples: The samples across a pixel inside a plate, if the model has any. None for its default.
        measured: The layers whose plates exist already, and so have no more errors of height to come.
        missing_surround: The surround that the plates lack, if light can pass round them.
        slices: As `samples`, for the slices of the relief.
    """

    geometry: Geometry
    thickness: NDArray[np.float64]
    model: str
    samples: int | None = None
    measured: frozenset[int] = frozenset()
    missing_surround: Surround | None = None
    slices: Slices | None = None

    @cached_property
    def system(self) -> DesignSystem:
        """The optical system of the plates without process errors."""
        return self.assemble().whole()

    def assemble(self, made: FabricatedStack | None = None) -> Assembly:
        """Return what makes the systems of one fabricated copy of the plates, or else of the plates without errors."""
        made = made or as_designed(self.geometry, self.thickness)
        coherent = partial(OpenAssembly, surround=self.missing_surround) if self.missing_surround else Assembly
        return assemble(made, self.model, self.samples, self.slices, coherent)

    def with_errors(self, errors: BenchErrors) -> "ModelledStack":
        """Return the same plates on a bench that has these errors, and no others."""
        return self if errors == self.geometry.bench else replace(self, geometry=self.geometry.with_errors(errors))

    def system_without(self, surround: Surround) -> DesignSystem:
        """Return the system that these plates would make without their surrounds. It shares the work of `system`."""
        opened = []
        for assembly, system in zip(
            replace(self, missing_surround=surround).assemble().by_line, self.system.by_line, strict=True
        ):
            assert isinstance(assembly, OpenAssembly)
            opened.append(assembly.opened(system))
        return self.system.with_lines(opened)

    def is_like(self, other: "ModelledStack") -> bool:
        """Return whether the other stack is the same, but for the rounding of heights in a file."""
        alike = (self.geometry, self.model, self.measured) == (other.geometry, other.model, other.measured)
        alike &= self.missing_surround == other.missing_surround
        return alike and np.allclose(self.thickness, other.thickness, rtol=_SAME_THICKNESS, atol=0)


def settle_samples(stack: ModelledStack, objects: Tensor, watched: Watched) -> tuple[int, float | None]:
    """Return the samples across a pixel that the stack's model needs, and the error that they leave in the scores.

    The error is the rms over what is `watched` of `objects`, or None if the samples are known to suffice.
    """

    def scores(samples: int) -> Tensor:
        system = replace(stack, samples=samples, slices=None).system
        return watched(system, system.on_detectors(objects))

    return stack.assemble().model.settle_samples(stack.geometry.by_line[0], scores)  # the shortest needs most


def settle_lines(stack: ModelledStack, objects: Tensor, watched: Watched) -> tuple[int, float]:
    """Return how many lines sample the stack's band well, and the rms change in the scores that still more make.

    The plates' masks serve for this, since the long ways between the layers decide it.
    """

    def scores(count: int) -> Tensor:
        system = replace(stack, geometry=stack.geometry.with_line_count(count)).assemble().as_masks()
        return watched(system, system.on_detectors(objects))

    counts = counts_to_try(stack.geometry.line_count)
    count = next(counts)
    found = scores(count)
    change = 0.0
    for more in counts:
        finer = scores(more)
        change = float((finer - found).square().mean().sqrt())
        if change <= SETTLED / 2:
            break
        count = more
        found = finer
    return count, change
