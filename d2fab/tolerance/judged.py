"""A stack as a build is judged by it. Nothing here loads torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from d2fab.design.bench import BenchErrors
    from d2fab.optics.corrected import MaxwellDifference
    from d2fab.optics.design_system import DesignSystem
    from d2fab.tolerance.modelled import ModelledStack
    from d2fab.tolerance.solves import Solved


@dataclass(frozen=True)
class Judged:
    """A stack, and any finer system that stands for it but cannot take process errors itself.

    Attributes:
        solved: The solves of Maxwell's equations that make the system finer, if it is they that do.
        difference: What they add to the stack's light.
    """

    stack: ModelledStack
    finer: DesignSystem | None = None
    solved: Solved | None = None
    difference: MaxwellDifference | None = None

    @property
    def system(self) -> DesignSystem:
        """The best account of what the bench will see."""
        return self.stack.system if self.finer is None else self.finer

    def with_errors(self, errors: BenchErrors) -> Judged:
        """Return the stack on a bench that has these errors. Its solves follow the light, and are not made again."""
        from d2fab.tolerance.stray import corrected, enclosed

        stack = self.stack.with_errors(errors)
        if stack is self.stack:
            return self
        if self.difference is None:
            return Judged(stack)
        difference = self.difference.following(enclosed(stack.system))
        return Judged(stack, corrected(stack.system, difference), self.solved, difference)
