"""The report's account of the solves of Maxwell's equations, for layers that shape light."""

import math

from d2fab.report.model import given
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.records import Solves
from d2fab.tolerance.solves import record_of
from d2fab.tolerance.stray import corrected
from d2fab.tolerance.targets import TargetEvaluation


def solves_of_inputs(evaluation: TargetEvaluation, judged: Judged) -> Solves:
    """Return the account of a stack for which every one of a task's fixed inputs was solved."""
    scalar = evaluation.figures(judged.stack.system).score
    return record_of(given(judged.solved), energy=1, remainder_error=0, without_solves=scalar)


def solves_of_basis_images(evaluation: TargetEvaluation, judged: Judged) -> Solves:
    """Return the account of a stack for which some basis images were solved.

    What the second half of the solves changes stands for what solving the remainder would.
    """
    solved = given(judged.solved)
    few = evaluation.for_draws()
    by_half = corrected(judged.stack.system, given(judged.difference).first(math.ceil(len(solved) / 2)))
    change = abs(few.figures(judged.system).score - few.figures(by_half).score)
    energy = min(float(solved.images.abs().square().sum()), 1)
    return record_of(solved, energy, change, evaluation.figures(judged.stack.system).score)
