"""What a finished build's figures show. The verdict and its best change both rest on this, so they cannot disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

from d2fab.design.geometry import Geometry
from d2fab.design.kinds import PLATE_MODELS
from d2fab.design.process import ORDINARY_SOURCE_POWER
from d2fab.design.schema import Design
from d2fab.design.score import Score
from d2fab.report.chance import Chance
from d2fab.report.hardware import has_depth, view_of
from d2fab.report.model import Exported, Headline, Report, given
from d2fab.report.origin import Origin, origin_of
from d2fab.report.tables import NOTABLE_LOSS
from d2fab.tolerance.records import Tolerance

LIKELY_YIELD = 0.9

_FLAT_MODEL = next(iter(PLATE_MODELS))  # the coarsest, in which every build is simulated
_STENCIL_LOSS = 0.02  # as much as the errors of a stack may cost, where the design requires nothing
_UNBALANCED = 2  # the count of the commonest class, over that of the rarest
_NEGLECTED = 0.5  # a class of which less than this share is found
_GOOD_EQUIVALENCE = 1e-3


@dataclass(frozen=True)
class Evidence:
    """A simulated build, and the questions that are put to it.

    Attributes:
        chance: What layers that have learnt nothing would score.
        altered: The exported files that are missing, or no longer as they were written.
        poor_score: The task's own bound for a poor fit, if it has one.
    """

    design: Design
    geometry: Geometry
    report: Report
    headline: Headline
    chance: Chance
    altered: Sequence[str] = ()
    poor_score: float | None = None

    @property
    def score(self) -> Score:
        """The task's score."""
        return self.design.task.score

    @property
    def origin(self) -> Origin:
        """Where the layers came from."""
        return origin_of(self.report)

    @property
    def files(self) -> Exported:
        """The files that give the headline."""
        return self.report.exports[given(self.headline.export)]

    @property
    def tolerance(self) -> Tolerance:
        """The simulated errors, which a digital network lacks."""
        return given(self.report.tolerance)

    def loss_to(self, value: float) -> float:
        """Return by how much a score is worse than the headline."""
        return self.score.sign * (self.headline.score - value)

    # The score without errors

    @property
    def beats_chance(self) -> bool:
        """Whether the headline is clearly better than chance."""
        return self.chance.is_beaten_by(self.headline.score)

    @property
    def is_poor_fit(self) -> bool:
        """Whether the headline is worse than the task's own bound."""
        return self.poor_score is not None and not self.score.meets(self.headline.score, self.poor_score)

    @property
    def falls_short(self) -> bool:
        """Whether the headline is no use, is a poor fit, or misses what the design requires."""
        required = self.design.check.bound
        is_missed = required is not None and not self.score.meets(self.headline.score, required)
        return is_missed or self.is_poor_fit or not self.beats_chance

    @property
    def shares_found(self) -> list[float]:
        """The share of each tested class that is read correctly. It is empty unless the classes are unbalanced."""
        tested = {label: row for label, row in enumerate(self.report.confusion) if sum(row)}
        counts = [sum(row) for row in tested.values()]
        if not counts or max(counts) <= _UNBALANCED * min(counts):
            return []
        return [row[label] / sum(row) for label, row in tested.items()]

    @property
    def neglects_a_class(self) -> bool:
        """Whether the classes are unbalanced, and one of them is seldom found."""
        return min(self.shares_found, default=1) < _NEGLECTED

    # The real part

    @property
    def as_masks(self) -> float:
        """The score of the layers as thin masks, on the design's own pixels."""
        return self.report.scores[_FLAT_MODEL]

    @property
    def depth_is_untested(self) -> bool:
        """Whether the layers have a relief that no figure allows for."""
        return view_of(self.design).has_relief and not has_depth(self.headline.model)

    @property
    def loses_to_depth(self) -> bool:
        """Whether layers that were not trained for their relief do notably better without it."""
        if not view_of(self.design).has_relief or self.depth_is_untested:
            return False
        training = self.report.training
        if self.origin.plate_model_is_known and has_depth(training.model if training else self.design.train.model):
            return False
        return self.score.sign * (self.as_masks - self.report.scores[self.headline.model]) > NOTABLE_LOSS

    @property
    def loses_to_frames(self) -> bool:
        """Whether files that take part in every figure, as a panel's frames do, do notably worse than their layers."""
        return bool(self.design.hardware.judged_formats) and -self.loss_to(self.as_masks) > NOTABLE_LOSS

    @property
    def gain_from_surrounds(self) -> float:
        """What surrounds would add to the headline. It is 0 for a bench that has them."""
        enclosed = self.files.accuracy_with_surrounds
        return 0.0 if enclosed is None else -self.loss_to(enclosed)

    @property
    def stencils_fall_short(self) -> bool:
        """Whether the kit's stencils score well below the pictures as they are."""
        stencils = self.files.stencils
        return stencils is not None and self.loss_to(stencils.accuracy) > _STENCIL_LOSS

    @property
    def has_dark_pixels(self) -> bool:
        """Whether a digital network wants light where a passive modulator cannot put any."""
        return given(given(self.report.unitary).equivalence_error) > _GOOD_EQUIVALENCE

    # Light and errors

    @property
    def signal_is_weak(self) -> bool:
        """Whether noise alone costs the requirement, with the stated source or else with an ordinary one."""
        signal = self.report.signal
        if signal is None or not signal.detector_noise or not self._passes_without_errors:
            return False
        if signal.accuracy is not None:
            return signal.accuracy < self.tolerance.required
        return signal.least_source_power is None or signal.least_source_power > ORDINARY_SOURCE_POWER

    @property
    def errors_cost_yield(self) -> bool:
        """Whether the yield is low for a stack that would pass without errors, so that smaller ones would help."""
        passing = self.tolerance.passing
        wanted = max(LIKELY_YIELD, self.design.check.required_yield)
        return passing is not None and passing < wanted and self._passes_without_errors

    @property
    def shortcut_error(self) -> float:
        """The largest difference found between the shortcut and the full model."""
        tolerance = self.tolerance
        errors = tolerance.shortcut_errors + (tolerance.transformed.shortcut_errors if tolerance.transformed else ())
        return max(map(abs, errors), default=0)

    @property
    def _passes_without_errors(self) -> bool:
        return not self.falls_short and self.score.meets(self.tolerance.nominal, self.tolerance.required)
