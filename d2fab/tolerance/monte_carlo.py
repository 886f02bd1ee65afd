"""Monte Carlo simulation of all process errors together."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.stats import binomtest

from d2fab.design.process import Process
from d2fab.design.schema import Design
from d2fab.design.score import Score
from d2fab.design.seeds import Stream
from d2fab.runtime.messages import shareable
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks
from d2fab.tolerance.draws import Draws, Scores
from d2fab.tolerance.records import Spread, Tolerance

_ALLOWED_LOSS = 0.02  # of score, where the design requires none
_ALLOWED_SHARE = 0.1  # likewise, of a score that is a power: about half a decibel


def required_score(design: Design, score: Score, nominal: float) -> float:
    """Return the score that a fabricated stack must reach: the design's own, or a little worse than `nominal`."""
    if design.check.bound is not None:
        return design.check.bound
    allowed = round(score.worsened(nominal, _ALLOWED_SHARE * nominal if score.is_power else _ALLOWED_LOSS), 10)
    return min(max(allowed, 0.0), 1.0)


def simulate_fabricated_stacks(
    design: Design, draws: Draws, progress: Progress, designed: Scores | None = None, ranks: Ranks = ALONE
) -> Tolerance:
    """Draw `check.draws` stacks, and return the spread of their scores. The arguments are as for `assess_tolerance`.

    Many stacks are scored by the shortcut, if there is one. The first few then go through the full model as well, to
    show how far the shortcut errs.
    """
    check = design.check
    nominal = draws.without_errors()
    designed = designed or nominal
    shortcut = draws.has_shortcut and check.draws > check.full_draws
    checked = check.full_draws if shortcut else 0
    scores_of = partial(_scores_of_draw, draws, design.process)
    with progress.task("Tolerance", check.draws) as advance:
        drawn = ranks.map(partial(scores_of, shortcut), range(check.draws), lambda each: advance(f"{each.plain:.2%}"))
    with progress.task("Checking the shortcut against the full model", checked) as advance:
        in_full = ranks.map(partial(scores_of, False), range(checked), lambda _: advance(""))

    def spread_of(field: str) -> Spread:
        return summarise(
            draws.score,
            [getattr(scores, field) for scores in drawn],
            nominal=getattr(nominal, field),
            required=required_score(design, draws.score, getattr(designed, field)),
            in_full=[getattr(scores, field) for scores in in_full],
        )

    tolerance = Tolerance(model=draws.stack.model, draws=check.draws, **dict(spread_of("plain")))
    if drawn and nominal.others:
        ends = {key: np.percentile([each.others[key] for each in drawn], (5, 95)).tolist() for key in nominal.others}
        tolerance = tolerance.model_copy(update={"other_figures": {key: tuple(pair) for key, pair in ends.items()}})
    if nominal.transformed is None:
        return tolerance
    return tolerance.model_copy(update={"transformed": spread_of("transformed")})


def summarise(
    score: Score, drawn: Sequence[float], nominal: float, required: float, in_full: Sequence[float] = ()
) -> Spread:
    """Return the statistics of some scores. The yield's confidence interval is Wilson's.

    Args:
        score: Tells which way is better.
        drawn: The score of each fabricated stack.
        nominal: The score without errors.
        required: The score that a stack must reach.
        in_full: The full model's scores for the first few stacks, if `drawn` came from the shortcut.
    """
    shortcut_errors = np.subtract(drawn[: len(in_full)], in_full).round(10)
    spread = partial(
        Spread, nominal=nominal, required=required, scores=tuple(drawn), shortcut_errors=shortcut_errors.tolist()
    )
    if not drawn:
        return spread(mean=None, p05=None, passing=None, yield_interval=None)
    passed = sum(score.meets(value, required) for value in drawn)
    interval = binomtest(passed, len(drawn)).proportion_ci(0.95, "wilson")
    return spread(
        mean=float(np.mean(drawn)),
        p05=float(np.percentile(drawn, 5 if score.higher_is_better else 95)),
        passing=passed / len(drawn),
        yield_interval=(float(interval.low), float(interval.high)),
    )


@shareable
def _scores_of_draw(draws: Draws, process: Process, shortcut: bool, number: int) -> Scores:
    made = draws.make(process, Stream.PROCESS_ERRORS, number)
    return draws.scores(made, number, shortcut, transformed=True)
