"""The user's own masks and beams, on the samples of the light."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.grid import Grid

Reader = Callable[[Path], NDArray[np.complex64]]

_SAMPLINGS_KEPT = 16  # training against errors asks for every file again at each step


def averaged_file(read: Reader, path: Path, size: float, grid: Grid) -> Tensor:
    """Return each sample's mean of the values that `read` finds in a file, as [rows, cols]. Do not change them.

    Their longer side is `size` metres long, their centre is on the axis, and all round them is darkness.
    """
    return torch.from_numpy(_averaged(read, path, path.stat().st_mtime_ns, size, grid))


@lru_cache(_SAMPLINGS_KEPT)
def _averaged(read: Reader, path: Path, saved_at: int, size: float, grid: Grid) -> NDArray[np.complex64]:
    """What is remembered of a file ends when it is saved again."""
    return grid.averaged(read(path), size)
