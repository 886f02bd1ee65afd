"""What the tasks of a [target] share: they shape light, and the report describes them in their own words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab.design.detectors import Detector
from d2fab.design.task import Task

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design, Detectors

_MIDDLING_SCORE = 0.5  # stands in for the `poor_score` of a task that gives none


class TargetTask(Task):
    """A task that is judged by a score of its own, and by the share of the light that arrives.

    Attributes:
        purpose: Completes a message that starts with the name of a build.
        explanation: A sentence or two for the report's page, which define the score.
        picture_note: Says on that page what `pictures` shows.
        poor_score: A build that scores worse than this is called a poor fit. None if there is no such bound.
        lists_readings: Whether the page has a table of the readings even beside pictures.
    """

    purpose: ClassVar[str] = "has a [target]"
    explanation: ClassVar[str] = ""
    picture_note: ClassVar[str] = ""
    poor_score: ClassVar[float | None] = None
    lists_readings: ClassVar[bool] = False

    def chance_scores(self, geometry: Geometry) -> tuple[float, float] | None:
        """Return the mean score of random plates and one that they beat one time in forty, if those are known."""
        return None

    def subject(self, geometry: Geometry) -> str:
        """Complete the progress note "Training thin plates on ..."."""
        return f"the {self.score.name} of {len(geometry.detectors)} outputs"

    def achievement(self, geometry: Geometry) -> str:
        """Complete the verdict "The STL files ... with a fidelity of 99%"."""
        return f"light {len(geometry.detectors)} outputs"

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return maps [rows, cols] for the report's page by their captions, with values from 0 to 1.

        Without any, the page has a table of the readings.
        """
        return {}

    @property
    def has_default_readings(self) -> bool:
        """Whether the readings are known to be the powers on the detectors."""
        return False

    def requirement_advice(self, design: Design) -> Iterator[str]:
        """Warn if a score that is better when lower has an upper bound that a poor fit would meet."""
        required = design.check.bound
        if required is None or self.score.higher_is_better:
            return
        poor = _MIDDLING_SCORE if self.poor_score is None else self.poor_score
        if required > poor:
            yield (
                f"{design.check.bound_key}: a lower {self.score.name} is better, so this is an upper bound, and even a "
                f"poor fit of {required:.2%} would pass; give the most that you accept, at or below {poor:g}"
            )


class ReadAsPicture(TargetTask):
    """A task that reads all the light in one square about the axis, sample by sample, as a camera would."""

    feels_gains = False
    needless_advice: ClassVar[tuple[str, ...]] = ("small detectors",)

    def side(self, geometry: Geometry) -> float:
        """Return the side of that square. By default it is the whole of the detectors' plane."""
        return max(geometry.output_grid.width, geometry.output_grid.height)

    def place_detectors(self, design: Design, geometry: Geometry, outputs: int) -> tuple[Detectors, Geometry]:
        """Make the square the only detector."""
        return design.detectors, replace(geometry, detectors=(Detector(0, 1, 0, 0, self.side(geometry)),))

    def has_openings(self, design: Design) -> bool:
        """Say that there are none."""
        return False

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys that would place detectors."""
        yield from super().misplaced_keys(design)
        for key in ("size", "field", "positions", "shape"):
            if getattr(design.detectors, key) is not None:
                yield f"detectors.{key}", "has no use with this [target], whose light is read as a whole; remove it"
