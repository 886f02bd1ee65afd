"""The figure that a task is judged by."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """A figure from 0 to 1, which is shown as a percentage.

    Attributes:
        name: What messages and the report's headline call it, such as "fidelity".
        higher_is_better: False for a figure such as an error or a crosstalk.
        key: Its key in the rest of report.json.
        curve_key: The key of its value at each step of training.
        is_power: Whether it is a share of the light, whose loss counts in proportion and not in points.
    """

    name: str
    higher_is_better: bool = True
    key: str = "score"
    curve_key: str = "score"
    is_power: bool = False

    @property
    def sign(self) -> int:
        """1 if a higher score is better, or else -1."""
        return 1 if self.higher_is_better else -1

    def meets(self, value: float, required: float) -> bool:
        """Tell whether `value` is at least as good as `required`."""
        return self.sign * value >= self.sign * required

    def worst(self, values: Iterable[float]) -> float:
        """Return the least good of some scores."""
        return min(values) if self.higher_is_better else max(values)

    def worsened(self, value: float, by: float) -> float:
        """Return the score that is so much less good."""
        return value - self.sign * by


ACCURACY = Score("accuracy", key="accuracy", curve_key="batch_accuracy")
