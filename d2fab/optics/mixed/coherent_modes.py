"""Partly coherent light as a sum of coherent beams that do not interfere: Wolf's coherent modes."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.optics.constant import Constant

_POWER_KEPT = 0.999


@lru_cache(4)
def coherent_modes(window: Grid, length: float) -> Constant:
    """Return real factors bₘ [modes, rows, cols] on the beam, for which Σ bₘ(r₁) bₘ(r₂) = exp(−|r₁ − r₂|² / 2ℓ²).

    That is the degree of coherence of a Gaussian Schell-model source, and ℓ is its `length` in metres. The modes are
    its eigenvectors on the window. The faintest are left out, and the others make up for their power at every pixel.
    """
    x, y = window.centres()
    row_powers, by_row = _modes_along(y, length)
    col_powers, by_col = _modes_along(x, length)
    powers = np.outer(row_powers, col_powers)
    falling = np.sort(powers, axis=None)[::-1]
    faintest = falling[min(np.searchsorted(falling.cumsum(), _POWER_KEPT * powers.sum()), falling.size - 1)]
    rows, cols = np.nonzero(powers >= faintest * (1 - 1e-9))  # twins stay together, so that x and y are alike
    modes = by_row[rows, :, None] * by_col[cols, None, :]
    return Constant(torch.from_numpy(modes / np.linalg.norm(modes, axis=0)).float())


def _modes_along(places: NDArray[np.float64], length: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the power of each mode along one axis, and its amplitudes as [modes, places]."""
    coherence = np.exp(-0.5 * (np.subtract.outer(places, places) / length) ** 2)
    powers, vectors = np.linalg.eigh(coherence)
    powers = powers.clip(0)
    return powers, (vectors * np.sqrt(powers)).T
