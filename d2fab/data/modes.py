"""A few fields whose weighted sums come close to every object."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_REFINEMENTS = 2


@dataclass(frozen=True)
class Modes:
    """Orthonormal `fields` [modes, rows, cols], strongest first. `kept[i]` is the energy in the first i + 1."""

    fields: Tensor
    kept: Tensor

    def __len__(self) -> int:
        return len(self.fields)

    def first(self, count: int) -> "Modes":
        return Modes(self.fields[:count].clone(), self.kept[:count])

    def needed_for(self, energy: float) -> int:
        """How many keep this share of the energy; all of them, if they fall short."""
        return min(int((self.kept < energy).sum()) + 1, len(self))

    def coefficients(self, objects: Tensor) -> Tensor:
        """[count, modes], such that objects ≈ coefficients @ fields."""
        return objects.flatten(1) @ self.fields.flatten(1).mH


def find_modes(sample: Callable[[], Iterable[Tensor]], count: int, rng: np.random.Generator) -> Modes:
    """The leading right singular vectors of the objects that each call of `sample` yields in chunks.

    Subspace iteration needs one chunk in memory at a time. The energies come from the last call alone, so they are
    not flattered if every call draws new objects.
    """
    basis = None
    for _ in range(_REFINEMENTS + 1):
        total: Tensor | int = 0
        for chunk in sample():
            objects = chunk.flatten(1)
            if basis is None:
                start = rng.standard_normal((objects.shape[1], min(count, objects.shape[1])), dtype=np.float32)
                basis = torch.tensor(start).to(objects.dtype)
            total = total + objects.mH @ (objects @ basis)
        basis = torch.linalg.qr(total).Q
    assert basis is not None
    gram, energy = basis.new_zeros(basis.shape[1], basis.shape[1]), 0.0
    for chunk in sample():
        projected = chunk.flatten(1) @ basis
        gram += projected.mH @ projected
        energy += float(chunk.abs().square().sum())
    energies, directions = torch.linalg.eigh(gram.to(torch.promote_types(gram.dtype, torch.float64)))
    fields = (basis @ directions.flip(1).to(basis.dtype)).mH.resolve_conj().contiguous()
    return Modes(fields.unflatten(1, chunk.shape[1:]), energies.flip(0).cumsum(0) / (energy or 1))
