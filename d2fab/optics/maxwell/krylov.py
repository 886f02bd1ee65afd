"""The generalised minimal residual method (Saad and Schultz, SIAM J. Sci. Stat. Comput. 7, 856, 1986).

The vectors are so large that each pass over them counts. With only a few in a cycle they need not be made orthogonal,
so a cycle takes two passes. SciPy's version takes many more, and cannot use a GPU.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

Operator = Callable[[Tensor, Tensor], object]  # writes its product with the first argument into the second

_PART = 1 << 15  # numbers of each vector at a time on the CPU, so that all stay in the processor's cache
_ROUNDING = 1e-6  # of the Gram matrix, relative to its largest eigenvalue


def gmres_cycle(operator: Operator, solution: Tensor, powers: Tensor) -> float:
    """Bring the residual r = b + A x as near to 0 as some steps along r, A r, A² r ... can, and return its length.

    Args:
        operator: Multiplies by A.
        solution: x, which is improved in place.
        powers: [1 + steps, *solution.shape]. The first is r, which is renewed. The others are working memory.
    """
    for step in range(1, len(powers)):
        operator(powers[step - 1], powers[step])
    size = _PART if powers.device.type == "cpu" else solution.numel()
    parts = powers.flatten(1).split(size, dim=1)
    gram = torch.stack([part @ part.mH for part in parts]).sum(0).T.numpy(force=True).astype(complex)
    if not np.isfinite(gram).all():
        return np.inf
    weights = np.linalg.lstsq(gram[1:, 1:], -gram[1:, 0], rcond=_ROUNDING)[0]
    of_solution = [*weights, 0]
    of_residual = [1, *weights]
    mixing = powers.new_tensor(np.array([of_solution, of_residual]))
    for part, own in zip(parts, solution.flatten().split(size), strict=True):
        mixed = mixing @ part
        own += mixed[0]
        part[0] = mixed[1]
    return length(powers[0])


def length(values: Tensor) -> float:
    """Return √Σ|v|². A dot product is quicker than torch's norm of complex numbers, and keeps more digits."""
    flat = values.flatten()
    return float(torch.vdot(flat, flat).real) ** 0.5
