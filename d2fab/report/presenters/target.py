"""The verdict, figures and page of any task that shapes light. All words about the task come from the task itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report import bench, change, solves, spectrum, verdict
from d2fab.report.chance import Chance
from d2fab.report.evidence import Evidence
from d2fab.report.figures import figure_name, figure_text, listed_figures
from d2fab.report.learning import score_curve
from d2fab.report.model import Figures, Headline, Report, given
from d2fab.report.origin import origin_of, origin_rows
from d2fab.report.pictures import GLOW, ColourBar, picture, side_for
from d2fab.report.presenters.base import Light, Presenter, Standing
from d2fab.report.process_errors import budget, histogram
from d2fab.report.readings import ReadingTable, reading_table, spectral_table
from d2fab.report.tables import Row, percentage, plates_named
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.scoring import Scoring
from d2fab.tasks.target import TargetTask

_PICTURE_PIXELS = 300_000  # that the task's pictures share
_ZEROTH_ORDER = " The zeroth order is the share of the power that goes straight on, whether or not it is wanted there."

# The gravest first. The last only improves a sound build.
_REMEDIES = (
    change.mend_rule,
    change.fit_surrounds,
    change.simulate_depth,
    change.train_for_depth,
    change.make_up_for_plates,
    change.if_short(change.adapt_layers),
    change.if_short(change.train_longer),
    change.if_short(change.add_layer),
    change.train_against_errors,
    change.tighten_error,
    change.write_files,
    change.simulate_errors,
    change.train_longer,
)


class TargetPresenter(Presenter):
    """Presents the task's own score, which may be better when higher or when lower, and the efficiency."""

    template = "target.html"
    output_word = "output"
    light_purpose = "What was wanted, and what the layers make."

    def __init__(self, design: Design, geometry: Geometry) -> None:
        super().__init__(design, geometry)
        task = design.task
        assert isinstance(task, TargetTask), "the table of presenters has chosen this one"
        self.task = task

    def judge(self, report: Report, altered: Sequence[str]) -> Report:
        """Judge the build by the score of its exported files."""
        name = self.score.name
        if not report.scores:
            return verdict.without_simulation(report, altered, f"the {name} and the tolerance")
        files = report.exports[self.design.hardware.headline_format(self.design)]
        headline = verdict.headline_of(self.design, report, _interval(files))
        chance = self._chance(report, headline)
        evidence = Evidence(self.design, self.geometry, report, headline, chance, altered, self.task.poor_score)
        scores = [score for score in (headline.score, verdict.measured_score(report)) if score is not None]

        findings = verdict.Findings(
            figure=self._first_line(evidence),
            failures=[
                *verdict.no_better_than_chance(evidence, "untrained layers"),
                *verdict.collapse(evidence),
                *verdict.missed_score(self.design, self.score.worst(scores), f"the {name} is"),
                *verdict.missed_yield(self.design, evidence.tolerance),
                *verdict.broken_rules(report),
            ],
            obstacles=[
                *bench.no_gain(report, self.score, headline.score),
                *self._poor_fit(evidence),
                *verdict.unreal_plates(evidence),
                *verdict.altered_files(altered),
            ],
            prospects=[
                *solves.finding(evidence),
                *self._measured_plates(report),
                *bench.verdict_lines(report, self.score),
                *verdict.outlook(evidence),
                *self._light(evidence),
            ],
            cautions=[
                *verdict.unsettled_sampling(evidence, "detectors' powers"),
                *spectrum.cautions(report),
                *verdict.weak_formats(evidence),
            ],
            details=[*verdict.full_texts(report, altered), *verdict.culprits(evidence)],
        )
        return verdict.conclude(evidence, findings, change.best_change(evidence, _REMEDIES))

    def figure_rows(self, report: Report) -> list[Row]:
        """List the score of the files, of the levels, and with errors."""
        rows = list(self._score_rows(report)) if report.scores else []
        return [*rows, *bench.retraining_rows(report), *origin_rows(report, self.hardware.has_relief)]

    def page_values(self, report: Report, classes: Sequence[str], light: Light) -> dict[str, object]:
        """Return the charts, and the task's own pictures or else a table of its readings."""
        if not report.scores:
            return {}
        tolerance = given(report.tolerance)
        name = self.score.name
        title = f"{name[0].upper()}{name[1:]} at each step"
        pictures = self._pictures(light)
        shows_readings = "made" in light and (self.task.lists_readings or not pictures)
        return {
            "explanation": self.task.explanation + (_ZEROTH_ORDER if self.geometry.is_far else ""),
            "picture_note": self.task.picture_note,
            "histogram": histogram(tolerance, self.score),
            "budget": budget(tolerance, self.score, self.layer_word),
            "learning": score_curve(report.training, self.score, title, self.step_word),
            "pictures": pictures,
            "picture_row": "thirds" if len(pictures) <= 3 else "quarters",
            "readings": self._readings(light) if shows_readings else None,
            "picture_bar": ColourBar(GLOW, "0", "full scale"),
        }

    @classmethod
    def standing(cls, design: Design, report: Report) -> Standing:
        """Compare builds by their headline, and name the score, since summary.csv's heading says "accuracy"."""
        headline = given(report.headline)
        name = design.task.score.name
        return Standing(f"{headline.model}, as {name}", headline.score, score_name=name)

    def _chance(self, report: Report, headline: Headline) -> Chance:
        """Ask the task what untrained layers score. If it cannot say, the first step of training does."""
        if known := self.task.chance_scores(self.geometry):
            return Chance(self.score, *known)
        bound = self.task.poor_score
        is_poor = bound is not None and not self.score.meets(headline.score, bound)
        if is_poor and report.training and not (report.kept or report.trained_for):
            untrained = next(iter(report.training.scores), headline.score)
            return Chance(self.score, untrained, untrained)
        # A score that its task does not call poor may be of use however low it is.
        worst = self.score.worst([0.0, 1.0])
        return Chance(self.score, worst, worst, least_skill=0)

    def _first_line(self, evidence: Evidence) -> str:
        headline = evidence.headline
        return (
            f"The {given(headline.export).upper()} files {self.task.achievement(self.geometry)} with "
            f"{_with_article(self.score.name)} of {headline.score:.2%} {verdict.interval_aside(headline)}"
            f"{verdict.conditions(evidence)}."
        )

    def _poor_fit(self, evidence: Evidence) -> Iterator[str]:
        if evidence.is_poor_fit:
            verb = verdict.passing_verb(self.score)
            yield f"Caution: this is a poor fit. A good one would {verb} {evidence.poor_score:.0%}."

    def _measured_plates(self, report: Report) -> Iterator[str]:
        if measured := report.measured:
            yield f"With {plates_named(measured.plates)} as measured, the {self.score.name} is {measured.score:.2%}."

    def _light(self, evidence: Evidence) -> Iterator[str]:
        files = evidence.files
        efficiency = given(files.efficiency)
        others = f"; {listed_figures(files.other_figures)}" if files.other_figures else ""
        power = []
        if self.task.has_openings(self.design):
            share = efficiency / len(self.geometry.detectors)
            power = list(verdict.power_for_clear_signal(self.design, share, "a mean output", "an input"))
        yield " ".join([f"The efficiency is {percentage(efficiency)}{others}.", *power])

    def _score_rows(self, report: Report) -> Iterator[Row]:
        for name, files in report.exports.items():
            yield _stack_row(f"{name.upper()} files, {self.hardware.files_label(name, files)}", files)
        if report.measured:
            yield _stack_row(f"as measured, {report.measured.model} model", report.measured)
        for model, score in report.scores.items():
            label = f"{origin_of(report).adjective} levels, {model} model"
            yield _stack_row(label, report.by_model.get(model, Figures(score=score)))
        yield from solves.rows(report)
        yield from spectrum.rows(report)
        tolerance = given(report.tolerance)
        if tolerance.draws:
            label = f"with errors, {self.hardware.model_label(tolerance.model)}"
            yield f"{label}: mean", f"{tolerance.mean:.2%}"
            yield f"{label}: {verdict.worst_end(self.score)}", f"{tolerance.p05:.2%}"
        for key, (low, high) in tolerance.other_figures.items():
            yield f"{figure_name(key)} in 90% of those stacks", f"{figure_text(key, low)} to {figure_text(key, high)}"

    def _pictures(self, light: Light) -> dict[str, str]:
        maps = dict(_wanted_beside_made(light))
        if "made" in light:
            maps |= self._scoring.pictures(np.moveaxis(light["made"], -1, 0), light["target"])
        side = side_for(len(maps) or 1, _PICTURE_PIXELS)
        return {caption: picture(values, 0, 1, GLOW, side, average=True) for caption, values in maps.items()}

    @property
    def _scoring(self) -> Scoring | TargetTask:
        return self.task.scoring(self.geometry) if isinstance(self.task, FixedInputTask) else self.task

    def _readings(self, light: Light) -> ReadingTable:
        if light["made"].ndim == 3:  # each spot has a wavelength of its own
            return spectral_table(light["made"][..., 0].T, self.geometry.wavelengths)
        return reading_table(light["made"], light["target"], self.task.has_default_readings)


def _wanted_beside_made(light: Light) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the pictures of some inputs' light by their captions, each over its own peak."""
    if "wanted_intensity" not in light:
        return
    # An earlier version stored the pictures of a lone input, with no axis of inputs.
    numbers = light["shown"].tolist() if "shown" in light else [0]
    for place, number in enumerate(numbers):
        for caption, name in (("wanted", "wanted_intensity"), ("made", "intensity")):
            values = np.array(light[name], ndmin=3, copy=None)[place]
            yield f"{caption}, input {number}" if len(numbers) > 1 else caption, values / (values.max() or 1)


def _interval(files: Figures) -> tuple[float, float] | None:
    """Return the 95% interval of a score that is a mean over test objects."""
    if files.score_error is None:
        return None
    score = given(files.score)
    return max(score - 1.96 * files.score_error, 0), min(score + 1.96 * files.score_error, 1)


def _stack_row(label: str, figures: Figures) -> Row:
    if figures.efficiency is None:
        return label, f"{figures.score:.2%}"
    others = f"; {listed_figures(figures.other_figures)}" if figures.other_figures else ""
    return label, f"{figures.score:.2%}, at an efficiency of {percentage(figures.efficiency)}{others}"


def _with_article(noun: str) -> str:
    """Put "a" or "an" before a noun: an error, an unevenness, a uniformity."""
    starts_with_vowel = noun.lower().startswith(tuple("aeiou")) and not noun.lower().startswith(("uni", "us"))
    return f"an {noun}" if starts_with_vowel else f"a {noun}"
