"""Whether the pixels resolve a design's fixed elements.

A thin element is sampled on a finer grid. The power in its spectrum beyond 1 / (2 pitch) is light that the design's own
grid would send the wrong way. This holds for steep phases and small openings alike, and needs to know no kind.
"""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.placed import PlacedElement
from d2fab.errors import InputError

_MOST_UNRESOLVED = 0.2  # any sharp rim sends a little light beyond the grid's band
_MOST_REFINEMENT = 4
_MOST_SAMPLES = 1 << 23  # a check must stay quick, so a grid that leaves no room for a finer one goes without


def unresolved_elements(geometry: Geometry) -> Iterator[tuple[list[PlacedElement], float]]:
    """Yield the thin elements of each place that the pixels do not resolve, with the share of the light that is lost.

    Those at one place are judged together, since a stop may hide the steep rim of a lens.
    """
    grid = geometry.grid
    refinement = min(math.isqrt(_MOST_SAMPLES // grid.pixels), _MOST_REFINEMENT)
    if refinement < 2:
        return
    fine = Grid(grid.rows * refinement, grid.cols * refinement, grid.pitch / refinement)
    for _, together in groupby(geometry.elements, lambda placed: (placed.gap, placed.at)):
        thin = []
        product = np.ones(fine.shape, np.complex128)
        for placed in together:
            transmission = _transmission(placed, geometry, fine)
            if transmission is not None:
                thin.append(placed)
                product *= transmission
        share = _share_beyond_band(product, refinement)
        if share > _MOST_UNRESOLVED:
            yield thin, share


def _transmission(placed: PlacedElement, geometry: Geometry, grid: Grid) -> NDArray[np.complex64] | None:
    """Return an element's transmission, or None if it is not thin or cannot be sampled on this grid."""
    try:
        return placed.element(geometry).transmission_on(grid, geometry.medium_wavelength)
    except (AttributeError, InputError, OSError, TypeError, ValueError):
        return None  # advice refuses nothing; a build will name the fault


def _share_beyond_band(values: NDArray[np.complex128], refinement: int) -> float:
    """Return the share of the power of `values` at frequencies that a grid `refinement` times coarser cannot hold."""
    power = np.abs(np.fft.fft2(values)) ** 2
    if not power.any():
        return 0
    rows, cols = (np.abs(np.fft.fftfreq(side)) * refinement <= 0.5 for side in values.shape)
    return float(1 - power[rows][:, cols].sum() / power.sum())
