"""How long the rest of a training run will take."""

import statistics
from collections import deque

_STEPS_OF_PACE = 40


class Forecast:
    """Counts steps and solves of Maxwell's equations apart, since one solve takes as long as many steps.

    Args:
        seconds_per_solve: What to expect until one has been timed.
    """

    def __init__(self, seconds_per_solve: float) -> None:
        self._seconds_per_solve = seconds_per_solve
        self._steps: deque[float] = deque(maxlen=_STEPS_OF_PACE)
        self._solves = 0
        self._seconds_solving = 0.0

    def after_step(self, seconds: float) -> None:
        """Note the time of a step, without its solves."""
        self._steps.append(seconds)

    def after_solves(self, count: int, seconds: float) -> None:
        """Note the time that some solves took together."""
        if count:
            self._solves += count
            self._seconds_solving += seconds
            self._seconds_per_solve = self._seconds_solving / self._solves

    def seconds_left(self, steps: int, solves: int) -> float:
        """Return the time for so many more steps and solves. It is 0 until the pace is known."""
        usual = sorted(self._steps)[:-1]  # the slowest step has set things up
        if not usual:
            return 0
        return steps * statistics.fmean(usual) + solves * self._seconds_per_solve
