"""The generalised minimal residual method (Saad and Schultz, SIAM J. Sci. Stat. Comput. 7, 856, 1986).

The vectors are so large that each pass over them counts. With only a few in a cycle they need not be made orthogonal,
so a cycle takes two passes. SciPy's version takes many more, and cannot use a GPU.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

if TYPE_CHECKING:
    from d2fab.optics.kernel.passes import FusedPasses

Operator = Callable[[Tensor, Tensor], object]  # writes its product with the first argument into the second

_PART = 1 << 15  # numbers of each vector at a time on the CPU, so that all stay in the processor's cache
_ROUNDING = 1e-6  # of the Gram matrix, relative to its largest eigenvalue


class TorchPasses:
    """The two passes of a cycle over its `powers`, in plain torch: the kernel's reference, and the path for CUDA."""

    def gram(self, powers: Tensor) -> NDArray[np.complex128]:
        """Return the inner products ⟨power i, power j⟩, of which the first is conjugated."""
        sums = torch.stack([part @ part.mH for part in _parts(powers.flatten(1))]).sum(0)
        return sums.T.numpy(force=True).astype(complex)

    def advance(self, solution: Tensor, powers: Tensor, weights: NDArray[np.complex128]) -> None:
        """Add Σ wᵢ powerᵢ to the solution, and Σ wᵢ powerᵢ₊₁ to the first power, which is the residual."""
        mixing = powers.new_tensor(np.array([[*weights, 0], [1, *weights]]))
        for part, own in zip(_parts(powers.flatten(1)), _parts(solution.flatten()), strict=True):
            mixed = mixing @ part
            own += mixed[0]
            part[0] = mixed[1]


def gmres_cycle(operator: Operator, solution: Tensor, powers: Tensor, passes: "TorchPasses | FusedPasses") -> float:
    """Bring the residual r = b + A x as near to 0 as some steps along r, A r, A² r ... can, and return its length.

    Args:
        operator: Multiplies by A.
        solution: x, which is improved in place.
        powers: [1 + steps, *solution.shape]. The first is r, which is renewed. The others are working memory.
        passes: Does the arithmetic on those.
    """
    for step in range(1, len(powers)):
        operator(powers[step - 1], powers[step])
    gram = passes.gram(powers)
    if not np.isfinite(gram).all():
        return np.inf
    weights = np.linalg.lstsq(gram[1:, 1:], -gram[1:, 0], rcond=_ROUNDING)[0].astype(np.complex128)
    passes.advance(solution, powers, weights)
    return length(powers[0])


def _parts(vectors: Tensor) -> tuple[Tensor, ...]:
    return vectors.split(_PART if vectors.device.type == "cpu" else vectors.shape[-1], dim=-1)


def length(values: Tensor) -> float:
    """Return √Σ|v|². A dot product is quicker than torch's norm of complex numbers, and keeps more digits."""
    flat = values.flatten()
    return float(torch.vdot(flat, flat).real) ** 0.5
