"""The figures of spots that each take one wavelength: a demultiplexer, or a spectrometer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.tasks.correlation import DARK
from d2fab.tasks.scoring import ByLine

if TYPE_CHECKING:
    from torch import Tensor

_CROSSTALK_WEIGHT = 2.0
_DECIBELS_SHOWN = 30


@dataclass(frozen=True)
class Demultiplexing(ByLine):
    """The readings [1, lines, spots] are the share of each wavelength's power in each spot. Its own has its number."""

    def line_scores(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of each wavelength's power in its own spot."""
        return readings[0].diagonal()

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the least of those shares."""
        return self.line_scores(readings, target).min()

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return a splitter's loss for those shares, and a term for the crosstalk."""
        return (
            self.task.loss(self.line_scores(readings, target)[None], target)
            + _CROSSTALK_WEIGHT * _crosstalk(readings).mean()
        )

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return their mean."""
        return self.line_scores(readings, target).mean()

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return their uniformity, and the crosstalk in the worst spot."""
        uniformity = self.task.other_figures(self.line_scores(readings, target)[None], target)
        return uniformity | {"crosstalk_db": 10 * math.log10(max(float(_crosstalk(readings).max()), 1e-12))}

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return the shares in decibels."""
        caption = f"a row for each wavelength and a column for each spot, from −{_DECIBELS_SHOWN} dB to 0 dB"
        return {caption: 1 + 10 * np.log10(readings[0] + DARK) / _DECIBELS_SHOWN}


def _crosstalk(readings: Tensor) -> Tensor:
    """Return, for each spot, the power of all other wavelengths over that of its own, if all come in equally strong."""
    own = readings[0].diagonal()
    return (readings[0].sum(0) - own) / own.clamp_min(DARK)
