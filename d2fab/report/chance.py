"""Whether a score stands out from chance, and whether it still does once the layers have their errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, median

import numpy as np

from d2fab.design.score import Score
from d2fab.tolerance.records import Tolerance

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for a share of so many independent trials.

    It is written out here because the report must not wait for scipy.stats to load.
    """
    weight = _Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


@dataclass(frozen=True)
class Chance:
    """What layers that have learnt nothing would score.

    Attributes:
        score: The task's score.
        typical: Their mean score.
        lucky: The score that they beat only about one time in forty.
        least_skill: The share of the way from `typical` to a perfect score that layers must exceed to be of use.
    """

    score: Score
    typical: float
    lucky: float
    least_skill: float = 0.15

    def skill(self, value: float) -> float:
        """Return how much of the way from chance to a perfect score a value has come."""
        perfect = 1.0 if self.score.higher_is_better else 0.0
        return (value - self.typical) / (perfect - self.typical) if perfect != self.typical else 0.0

    def is_beaten_by(self, value: float) -> bool:
        """Tell whether a value is more than luck, and far enough from chance to be of any use."""
        return not self.score.meets(self.lucky, value) and self.skill(value) > self.least_skill

    def collapses(self, tolerance: Tolerance) -> bool:
        """Tell whether the median simulated stack has lost over half of the margin by which the design beats chance."""
        if not tolerance.scores or not self.is_beaten_by(tolerance.nominal):
            return False
        return self.skill(median(tolerance.scores)) < self.skill(tolerance.nominal) / 2


def guessing(score: Score, confusion: Sequence[Sequence[int]], classes: int, pictures: int) -> Chance:
    """Return the accuracy of naming each class as often as the network does, but without a look at the picture.

    This is the chance agreement of Cohen's kappa. With balanced classes it is 1 / `classes`, and for a network that
    always names the commonest class it is that network's own accuracy.

    Args:
        score: The accuracy.
        confusion: Counts of test pictures, as [true class][class read]. Without any, the classes count as balanced.
        classes: Their number.
        pictures: The size of the test set.
    """
    typical = 1 / classes
    if confusion:
        shares = np.array(confusion) / np.sum(confusion)
        typical = float(shares.sum(1) @ shares.sum(0))
    # An accuracy above this is one whose Wilson interval lies wholly above `typical`.
    lucky = typical + _Z * math.sqrt(typical * (1 - typical) / pictures)
    return Chance(score, typical, lucky)
