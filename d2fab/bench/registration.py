"""Finding where a camera stands and how large its pixels are, from its pictures alone.

Every scale is tried in small steps. At each, the cross-correlation of all pictures with their simulations gives the
best shift. The camera's slight turn is left to the fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import adaptive_avg_pool2d

from d2fab.design.grid import Grid
from d2fab.optics.kernel.lengths import fft_length

_COARSE_SIDE = 36  # samples across the window
_VIEWS = (0.25, 4)  # the pictures' longer side, over the window's
_STEPS = 42  # between those
_FEW = 3  # pictures. Fewer have little to tell one scale from another, so they are searched twice as finely.
_MOST_PICTURES = 6


class Placement(NamedTuple):
    """Where pictures lie on the detectors' plane: in metres, or in the far field as sines.

    Attributes:
        pitch: The side of one of their pixels.
        x: Where their centre is, from the axis.
        y: The same, upwards.
    """

    pitch: float
    x: float
    y: float


def find_placements(
    pictures: NDArray[np.floating], lights: Sequence[NDArray[np.floating]], window: Grid
) -> list[Placement]:
    """Return the best placement of the pictures for each of several simulations.

    Args:
        pictures: As [object, row, col].
        lights: The simulated intensities, each as [object, row, col] over the whole `window`.
        window: The samples of the detectors' plane.
    """
    fineness = 2 if len(pictures) < _FEW else 1
    samples = fineness * _COARSE_SIDE
    pitch = max(window.width, window.height) / samples
    coarse = [max(round(side / pitch), 1) for side in (window.height, window.width)]
    simulated = torch.stack([_distinctive(_resized(light, coarse)) for light in lights])
    longer = max(pictures.shape[1:])
    reduced = _resized(pictures, [max(round(side * min(1, 320 / longer)), 1) for side in pictures.shape[1:]])

    best = np.full(len(lights), -np.inf)
    placements = [Placement(pitch, 0, 0)] * len(lights)
    for side in np.unique(np.rint(np.geomspace(*_VIEWS, fineness * _STEPS) * samples)).tolist():
        rows, cols = (max(round(each * side / longer), 1) for each in pictures.shape[1:])
        likeness, shifts = _best_shifts(_distinctive(adaptive_avg_pool2d(reduced, (rows, cols))), simulated)
        for number in np.flatnonzero(likeness > best).tolist():
            down, right = shifts[number] * pitch
            placements[number] = Placement(pitch * side / longer, right, -down)
        best = np.maximum(best, likeness)
    return placements


def _resized(pictures: NDArray[np.floating], shape: list[int]) -> Tensor:
    return adaptive_avg_pool2d(torch.from_numpy(pictures[:_MOST_PICTURES].astype(np.float32)), (shape[0], shape[1]))


def _distinctive(pictures: Tensor) -> Tensor:
    """Return amplitudes of unit length, without the dark level, and with what all objects share played down."""
    dark = pictures.flatten(1).quantile(0.1, dim=1)[:, None, None]
    amplitudes = (pictures - dark).clamp_min(0).sqrt()
    amplitudes = amplitudes / amplitudes.flatten(1).norm(dim=1).clamp_min(1e-30)[:, None, None]
    distinctive = amplitudes - 0.9 * amplitudes.mean(0)
    return distinctive / distinctive.norm().clamp_min(1e-30)


def _best_shifts(pictures: Tensor, simulated: Tensor) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return the highest correlation with each simulation, and where the pictures' centre then lies from its own.

    Args:
        pictures: As [object, row, col].
        simulated: As [simulation, object, row, col], at the same pitch.

    Returns:
        The correlations [simulation], and the shifts [simulation, rows down and columns right].
    """
    own = np.array(pictures.shape[1:])
    other = np.array(simulated.shape[2:])
    size = [fft_length(int(side)) for side in own + other]
    spectra = (rfft2(simulated, size) * rfft2(pictures, size).conj()).sum(1)
    likeness, flat_index = irfft2(spectra, size).flatten(1).max(1)
    corners = np.column_stack(np.unravel_index(flat_index.numpy(), size))
    corners = np.where(corners >= other, corners - size, corners)
    return likeness.numpy(), corners + (own - other) / 2
