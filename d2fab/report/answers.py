"""What `d2fab evaluate`, `predict` and `objects` say of a finished build."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from d2fab.design.score import Score
from d2fab.report.figures import listed_figures
from d2fab.report.solves import quality, remainder
from d2fab.report.tables import percentage
from d2fab.tolerance.records import Solves

_BEST_CLASSES = 3  # of a head


@dataclass(frozen=True)
class Evaluated:
    """The figures of a build in one system.

    Attributes:
        model: The name of that system's model.
        score: The task's own.
        others: Any further figures, by their keys.
        score_error: The standard error of a score that is a mean over test objects, where the task gives one.
        solves: How good the solves of Maxwell's equations are, if that model was asked for.
    """

    model: str
    score: float
    others: Mapping[str, float] = field(default_factory=dict)
    score_error: float | None = None
    solves: Solves | None = None

    def to_json(self, score: Score) -> dict[str, Any]:
        """Return the figures by the keys that report.json has for them."""
        solves = self.solves.model_dump() if self.solves else None
        figures = {score.key: self.score, "score_error": self.score_error, **self.others}
        figures_and_model = {**figures, "model": self.model, "maxwell": solves}
        return {key: value for key, value in figures_and_model.items() if value is not None}


@dataclass(frozen=True)
class ObjectFrames:
    """Objects that were written as frames for a panel.

    Attributes:
        folder: Holds the frames, and the table frames.csv.
        frames: How many there are.
        note: What a frame holds, and how to show it.
        judged: How many of them have a score. A classifier's have one if their class is known.
        score: The task's score of the objects that were read back from those frames, or None if there are none.
        score_as_designed: That of the same pictures as perfect objects.
        model: A few words on the system that gave both.
    """

    folder: Path
    frames: int
    note: str
    judged: int
    score: float | None
    score_as_designed: float | None
    model: str


def evaluation_lines(evaluated: Evaluated, score: Score, description: str) -> Iterator[str]:
    """Yield the score with a `description` of its system, and then any other figures."""
    solves = evaluated.solves
    yield f"{score.name} {evaluated.score:.2%}{remainder(solves) if solves else ''} ({description})"
    if evaluated.score_error is not None:
        yield f"standard error {100 * evaluated.score_error:.2f} points"
    if evaluated.others:
        yield listed_figures(evaluated.others)
    if solves:
        yield quality(solves)


def frame_lines(written: ObjectFrames, score: Score) -> Iterator[str]:
    """Yield where the frames are, and what they score."""
    yield f"Wrote {written.frames:,} frame{'s' * (written.frames > 1)} and frames.csv to {written.folder}"
    yield written.note
    if written.score is None:
        yield f"There is no {score.name}, since no picture lies in a folder that bears the name of a class."
    else:
        yield (
            f"As read back, {written.judged:,} of them give {score.name} {written.score:.2%}; "
            f"perfect objects of the same pictures give {written.score_as_designed:.2%} ({written.model})."
        )


def light_line(powers: Sequence[float], head_scores: Mapping[str, float]) -> str:
    """List the detectors' powers for one picture. A camera has too many, so its head's best classes stand for them."""
    if not head_scores:
        return f"detector powers: {' '.join(f'{power:.2e}' for power in powers)}"
    best = sorted(head_scores, key=lambda name: -head_scores[name])[:_BEST_CLASSES]
    scores = ", ".join(f"{name} ({head_scores[name]:.1f})" for name in best)
    return f"best scores of the head: {scores}; the {len(powers):,} pixels get {percentage(sum(powers))} of the light"
