"""The settings that change as a run goes on. `done` is the share of the run that is over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Train

RETRAINS_FROM = 0.6  # a retraining is like the rest of a run from this share on
_WARM_UP = 0.1
_HARDENS_BETWEEN = 0.5, 0.7
_WRAPS_UNTIL = 0.75  # in thick plates, a step from the top to the bottom is a jolt that the gradient cannot foresee


@dataclass(frozen=True)
class Recipe:
    """Against errors, each step's gradient is that of one random stack. It is noisy, and all is done more gently."""

    train: Train

    def first_levels(self, geometry: Geometry) -> NDArray[np.int64]:
        """[layer, 1, 1]. Plates start flat; and thin, if they absorb and light is wanted.

        On a device, the middle of each tile starts as far from a wrap as it can, because crosstalk blurs wraps.
        """
        plate, underlay = geometry.plate, geometry.underlay
        level = 2**plate.bits // (5 if self.train.efficiency and plate.kappa else 2)
        if underlay is None:
            return np.full((geometry.layers, 1, 1), level)
        weights = np.outer(*(np.hanning(side + 2)[1:-1] for side in underlay.shape[1:]))
        middle = np.angle((weights * np.exp(1j * underlay)).sum((1, 2), keepdims=True))
        return plate.nearest_level((np.pi - middle) % (2 * np.pi) / plate.exponent.imag)

    def peak_rate(self, usual: float) -> float:
        if self.train.learning_rate != "auto":
            return self.train.learning_rate
        return usual / 3 if self.train.errors else usual

    def rate(self, step: int, steps: range) -> float:
        """As a share of the peak: up in a straight line, then down to nothing, which lets pixels settle."""
        rising = (step + 1 - steps.start) / (_WARM_UP * len(steps))
        return min(rising, (steps.stop - step) / ((1 - _WARM_UP) * steps.stop), 1)

    def sharpness(self, done: float) -> float:
        """Blunt scores ask for wide margins, which survive fabrication. Sharp ones go after the last few objects."""
        first, last = (5, 13) if self.train.errors else (8, 22)
        return first * (last / first) ** done

    def softness(self, done: float) -> float:
        return float(np.interp(done, _HARDENS_BETWEEN, (1, 0)))

    def may_wrap(self, done: float) -> bool:
        return self.train.model == "thin" or done < _WRAPS_UNTIL

    def corrects(self, done: float) -> bool:
        """Whether equivalent masks are corrected yet. Earlier, the plates change too fast for a correction to last."""
        return self.train.model == "thick" and done > (0.8 if self.train.errors else 0.5)

    def slices(self, done: float) -> bool:
        """Whether whole images go through the slices yet, for true gradients."""
        return self.train.model == "thick" and done > 0.85
