"""Basis images: a few fields whose weighted sums come close to every object.

The optics is linear in the field. So once the basis images have been carried through it, the output for any object is
the same weighted sum of theirs, and a large batch of objects costs little more than the basis does.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d2fab.runtime.ranks import ALONE, Ranks

Sample = Callable[[], Iterable[Tensor]]  # each call yields objects, in chunks [count, rows, cols]

_ITERATIONS = 3
_MOST_DOUBLINGS = 10
_ROUNDING = 1e-6  # of the energy: an image with less is not in the objects at all


@dataclass(frozen=True)
class BasisImages:
    """The leading singular vectors of a set of objects, strongest first.

    Attributes:
        fields: The basis images, which are orthonormal, as [images, rows, cols]. In colour, each has three channels.
        kept: At index i, the share of the objects' energy that the first i + 1 images hold.
    """

    fields: Tensor
    kept: Tensor

    def __len__(self) -> int:
        return len(self.fields)

    @property
    def sizes(self) -> Tensor:
        """The root of each image's share of the energy, on the processor of the `fields`. None is quite 0."""
        return self._shares.clamp_min(_ROUNDING**2).sqrt().float().to(self.fields.device)

    @property
    def _shares(self) -> Tensor:
        return self.kept.diff(prepend=self.kept.new_zeros(1))

    def first(self, count: int) -> "BasisImages":
        """Return the strongest `count` images, as a copy, so that the memory of the others can be freed."""
        return BasisImages(self.fields[:count].clone(), self.kept[:count])

    def weighted(self, count: int) -> Tensor:
        """Return at most `count` images, each scaled so that the sum of its squares is its share of the energy."""
        shares = self._shares[:count]
        count = max(int((shares > _ROUNDING).sum()), 1)
        sizes = shares[:count].clamp_min(0).sqrt().float().to(self.fields.device)
        return (self.fields[:count].flatten(1) * sizes[:, None]).unflatten(1, self.fields.shape[1:])

    def needed_for(self, energy: float) -> int:
        """Return how many images keep this share of the energy, or the number of all if they fall short."""
        return min(int((self.kept < energy).sum()) + 1, len(self))

    def growth_for(self, energy: float) -> float:
        """Estimate how many times as many images would keep this share, if what is left out falls as a power."""
        at_half, at_all = (max(1 - float(self.kept[number]), _ROUNDING) for number in (len(self) // 2 - 1, -1))
        if at_all >= at_half:
            return math.inf
        doublings = math.log(at_all / (1 - energy)) / math.log(at_half / at_all)
        return 2 ** min(max(doublings, 0), _MOST_DOUBLINGS)

    def coefficients(self, objects: Tensor) -> Tensor:
        """Project objects [count, rows, cols], and return c [count, images] such that objects ≈ c @ fields."""
        return objects.flatten(1).to(self.fields.device) @ self.fields.flatten(1).mH


def find_basis_images(sample: Sample, count: int, rng: np.random.Generator, ranks: Ranks = ALONE) -> BasisImages:
    """Find the leading right singular vectors of the matrix X that has an object in each row.

    The method is randomised subspace iteration. From a random start, Q is replaced by an orthonormal basis of XᴴX Q.
    The eigenvectors of (XQ)ᴴ(XQ) then sort that subspace by energy. Only one chunk of X is in memory at a time.

    Args:
        sample: Gives the objects. The energies come from its last call alone, so they are not flattered if every
            call draws new objects.
        count: How many basis images to find, at most.
        rng: Draws the random start.
        ranks: The processes that share the work. Each brings its own objects, and all get the same result.
    """
    subspace = _leading_subspace(sample, count, rng, ranks)
    gram = subspace.new_zeros(subspace.shape[1], subspace.shape[1])
    own_energy = 0.0
    for chunk in sample():
        projected = chunk.flatten(1) @ subspace
        gram += projected.mH @ projected
        own_energy += float(chunk.abs().square().sum())
    gram = ranks.sum(gram).cpu()
    whole_energy = float(ranks.sum(torch.tensor(own_energy, dtype=torch.float64)))

    energies, directions = torch.linalg.eigh(gram.to(torch.promote_types(gram.dtype, torch.float64)))  # weakest first
    # Another processor might choose other signs, so all take those of the first rank.
    directions = ranks.sum(directions if ranks.number == 0 else torch.zeros_like(directions))
    fields = (subspace @ directions.flip(1).to(subspace)).mH.resolve_conj().contiguous()
    kept = energies.flip(0).cumsum(0) / (whole_energy or 1)
    return BasisImages(fields.unflatten(1, chunk.shape[1:]), kept)


def _leading_subspace(sample: Sample, count: int, rng: np.random.Generator, ranks: Ranks) -> Tensor:
    """Return orthonormal columns Q [pixels, count] that nearly span the leading singular vectors."""
    subspace = None
    for _ in range(_ITERATIONS):
        product = None
        for chunk in sample():
            objects = chunk.flatten(1)
            if subspace is None:  # the first chunk shows the objects' size and type
                pixels = objects.shape[1]
                start = rng.standard_normal((pixels, min(count, pixels)), dtype=np.float32)
                subspace = torch.tensor(start).to(objects)
            if product is None:
                product = torch.zeros_like(subspace)
            product.addmm_(objects.mH, objects @ subspace)
        assert product is not None, "there is at least one chunk"
        subspace = torch.linalg.qr(ranks.sum(product)).Q
    assert subspace is not None
    return subspace
