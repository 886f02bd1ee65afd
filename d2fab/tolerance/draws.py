"""Fabricated stacks that are drawn at random, and what they score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from d2fab.design.fabricated import FabricatedStack, draw_fabricated_stack
from d2fab.design.placed import draw_for_judging
from d2fab.design.process import Process
from d2fab.design.score import Score
from d2fab.design.seeds import Stream, generator
from d2fab.tolerance.modelled import ModelledStack


@dataclass(frozen=True)
class Scores:
    """What one stack scores.

    Attributes:
        plain: With the inputs as they are.
        transformed: With the objects shifted, scaled and rotated. None if the task has no objects to move, or if
            this was not asked for.
        others: The task's further figures, by name.
    """

    plain: float
    transformed: float | None = None
    others: Mapping[str, float] = field(default_factory=dict)


class Draws(ABC):
    """Copies of a stack with process errors. Each kind of task has a subclass that scores them.

    Attributes:
        stack: The stack without errors, in the plate model that the copies are simulated in.
        score: The figure that they are judged by.
        has_shortcut: Whether there is a quicker, approximate way to score them.
    """

    has_shortcut = False

    def __init__(self, stack: ModelledStack, score: Score, seed: int) -> None:
        self.stack = stack
        self.score = score
        self._seed = seed

    def make(self, process: Process, stream: Stream, number: int, extreme: int = 0) -> FabricatedStack:
        """Return one copy with the errors of a process.

        Args:
            process: The sizes of the errors.
            stream: The series of random draws to take it from.
            number: Its place in that series. The same number gives the same copy on any rank.
            extreme: 0 for errors anywhere in their ranges. With 1 or -1 every error has its full size, and the two
                give errors of opposite sign.
        """
        stack = self.stack
        rng = generator(self._seed, stream, number)
        made = draw_fabricated_stack(stack.geometry, stack.thickness, process, rng, stack.measured, extreme)
        # Each bench has a diffuser of its own, but the curve of one error must show that error alone.
        return replace(made, element_draw=draw_for_judging(number)) if stream == Stream.PROCESS_ERRORS else made

    @abstractmethod
    def without_errors(self) -> Scores:
        """Return the scores of the stack itself."""

    @abstractmethod
    def scores(self, made: FabricatedStack, number: int, shortcut: bool, transformed: bool = False) -> Scores:
        """Return the scores of one copy.

        Args:
            made: The copy.
            number: Decides the detectors' noise.
            shortcut: Whether the approximate way may be taken.
            transformed: Whether the score with transformed objects is wanted too.
        """

    @abstractmethod
    def _for_another_rank(self) -> Callable[[], "Draws"]:
        """Return how another rank makes the same draws."""
