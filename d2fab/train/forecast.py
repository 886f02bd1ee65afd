"""How long the rest of a training run will take."""

import statistics
from collections import deque
from collections.abc import Iterable

_STEPS_OF_PACE = 40


class Forecast:
    """Counts steps and solves of Maxwell's equations apart, since one solve takes as long as many steps.

    Args:
        work: How much work each of the steps to come is, in any unit.
        seconds_per_solve: What to expect until one has been timed.
    """

    def __init__(self, work: Iterable[float], seconds_per_solve: float) -> None:
        self._work = deque(work)
        self._work_left = sum(self._work)
        self._paces: deque[float] = deque(maxlen=_STEPS_OF_PACE)  # seconds for a unit of work
        self._seconds_per_solve = seconds_per_solve
        self._solves = 0
        self._seconds_solving = 0.0

    def after_step(self, seconds: float) -> None:
        """Note the time of a step, without its solves."""
        work = self._work.popleft()
        self._work_left -= work
        self._paces.append(seconds / work)

    def after_solves(self, count: int, seconds: float) -> None:
        """Note the time that some solves took together."""
        if count:
            self._solves += count
            self._seconds_solving += seconds
            self._seconds_per_solve = self._seconds_solving / self._solves

    def seconds_left(self, solves: int) -> float:
        """Return the time for the other steps and so many more solves. It is 0 until the pace is known."""
        usual = sorted(self._paces)[:-1]  # the slowest step has set things up
        if not usual:
            return 0
        return self._work_left * statistics.fmean(usual) + solves * self._seconds_per_solve
