"""The way in to the kernel. It is imported only when it is needed, so that plain torch works without llvmlite."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from torch import Tensor

from d2fab.optics.kernel.lengths import radices
from d2fab.runtime.progress import Progress

if TYPE_CHECKING:
    from d2fab.optics.kernel.fused import FusedCascade
    from d2fab.optics.kernel.fused_slices import FusedSlices
    from d2fab.optics.kernel.fused_sweeps import FusedSweeps
    from d2fab.optics.kernel.superposition import FusedSuperposition
    from d2fab.optics.maxwell.background import Background
    from d2fab.optics.plates.slices import Slicing

Fused = TypeVar("Fused")

_LARGEST_RADIX = 23  # the code for a prime factor grows with its square, and would take too long to compile
_LEAST_SIDE = 48  # samples. On a smaller grid, torch is done before a kernel would be compiled.


class CannotCompile(Exception):
    """LLVM cannot make or run code on this computer."""


_failures: list[str] = []


def fused_cascade(make_responses: Callable[[], Sequence[Tensor]]) -> "FusedCascade | None":
    """Return the kernel for masks and gaps, or None if plain torch must do the work.

    Args:
        make_responses: Gives the impulse response of the gap after each mask, [2 rows - 1, 2 cols - 1].
    """

    def make() -> "FusedCascade":
        from d2fab.optics.kernel.fused import FusedCascade

        return FusedCascade(make_responses)

    return _if_it_compiles(make)


def fused_slices(slicing: "Slicing") -> "FusedSlices | None":
    """Return the kernel for a thick plate's slices, or None if plain torch must do the work."""
    if not _has_small_factors(slicing.exit.shape):
        return None

    def make() -> "FusedSlices":
        from d2fab.optics.kernel.fused_slices import FusedSlices

        return FusedSlices(slicing)

    return _if_it_compiles(make)


def fused_superposition(transfers: Tensor, weights: Tensor) -> "FusedSuperposition | None":
    """Return the kernel for a `TorchSuperposition` of the same arguments, or None if plain torch must do the work."""
    if min(transfers.shape[1:]) < _LEAST_SIDE:
        return None

    def make() -> "FusedSuperposition":
        from d2fab.optics.kernel.superposition import FusedSuperposition

        return FusedSuperposition(transfers, weights)

    return _if_it_compiles(make)


def fused_sweeps(background: "Background") -> "FusedSweeps | None":
    """Return the kernel for the Maxwell model's sweeps on this background, or None if plain torch must do the work."""
    shape = background.mesh.shape
    if min(shape) < _LEAST_SIDE or not _has_small_factors(shape):
        return None

    def make() -> "FusedSweeps":
        from d2fab.optics.kernel.fused_sweeps import FusedSweeps

        return FusedSweeps(background)

    return _if_it_compiles(make)


def _has_small_factors(shape: Sequence[int]) -> bool:
    return all(radix <= _LARGEST_RADIX for side in shape for radix in radices(side))


def _if_it_compiles(make: Callable[[], Fused]) -> Fused | None:
    """Return what `make` makes, or None with D2FAB_KERNELS=off, and from the first failure on."""
    if _failures or os.environ.get("D2FAB_KERNELS") == "off":
        return None
    try:
        return make()
    except (CannotCompile, ImportError, OSError) as error:  # llvmlite raises the last if its library does not load
        cause = str(error).strip().partition("\n")[0]
        _failures.append(cause)
        Progress(True).warn(f"the fast kernel cannot be compiled here ({cause}); using torch, which is slower")
        return None
