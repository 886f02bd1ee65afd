"""The verdict, figures and page of layers that classify pictures."""

from collections.abc import Iterator, Sequence

from d2fab.design.kinds import PLATE_MODELS
from d2fab.design.schema import Design, Robustness
from d2fab.design.units import short_length, short_power
from d2fab.fab.exports import format_named, violations
from d2fab.report import bench, change, solves, spectrum, verdict
from d2fab.report.chance import guessing, wilson_interval
from d2fab.report.classification import confusion, transformation_charts
from d2fab.report.evidence import Evidence
from d2fab.report.hardware import has_depth
from d2fab.report.learning import score_curve
from d2fab.report.light import LIGHT_BAR, outlines, samples, window
from d2fab.report.model import Exported, Figures, Report, given
from d2fab.report.origin import origin_of, origin_rows
from d2fab.report.presenters.base import Light, Presenter, Standing
from d2fab.report.process_errors import budget, histogram, signal_rows
from d2fab.report.tables import NOTABLE_LOSS, Row, percentage, plates_named, points
from d2fab.tolerance.records import Tolerance

_NOT_SIMULATED = "the accuracy and the tolerance, for which it needs the data set"

# The gravest first. Those that only improve a sound build come last.
_REMEDIES = (
    change.mend_rule,
    change.fit_surrounds,
    change.simulate_depth,
    change.train_for_depth,
    change.train_for_frames,
    change.make_up_for_plates,
    change.invert_objects,
    change.balance_classes,
    change.if_short(change.adapt_layers),
    change.if_short(change.train_longer),
    change.if_short(change.use_differential_detectors),
    change.if_short(change.add_layer),
    change.use_stronger_source,
    change.train_for_light,
    change.train_against_errors,
    change.tighten_error,
    change.train_on_stencils,
    change.write_files,
    change.simulate_errors,
    change.drop_shortcut,
    change.train_longer,
    change.use_differential_detectors,
)


class ClassifierPresenter(Presenter):
    """Presents the accuracy on the test set, and what transformed objects, errors and noise leave of it."""

    template = "classifier.html"

    def judge(self, report: Report, altered: Sequence[str]) -> Report:
        """Judge the build by the accuracy of its exported files."""
        if not report.scores:
            return verdict.without_simulation(report, altered, _NOT_SIMULATED)
        pictures = given(report.test_images)
        accuracy = verdict.headline_of(self.design, report).score
        headline = verdict.headline_of(self.design, report, wilson_interval(accuracy, pictures))
        chance = guessing(self.score, report.confusion, self.geometry.classes, pictures)
        evidence = Evidence(self.design, self.geometry, report, headline, chance, altered)

        unbalanced = list(_unbalanced_classes(evidence))
        findings = verdict.Findings(
            figure=_first_line(evidence),
            failures=[
                *verdict.no_better_than_chance(evidence, "guessing"),
                *verdict.collapse(evidence),
                *verdict.missed_score(self.design, headline.score, "the files give"),
                *verdict.missed_score(self.design, verdict.measured_score(report), "the measured part gives"),
                *verdict.missed_yield(self.design, evidence.tolerance),
                *verdict.broken_rules(report),
            ],
            obstacles=[
                *verdict.unreal_plates(evidence),
                *(unbalanced if evidence.neglects_a_class else ()),
                *_poor_stencils(evidence),
                *_needless_layers(evidence),
                *verdict.altered_files(altered),
            ],
            prospects=[
                *_share_of_layers(report),
                *solves.finding(evidence),
                *_measured_plates(report),
                *bench.verdict_lines(report, self.score),
                *verdict.outlook(evidence),
                *_signal(evidence),
            ],
            cautions=[
                *_rough_shortcut(evidence),
                *verdict.unsettled_sampling(evidence, "class scores"),
                *spectrum.cautions(report),
                *verdict.weak_formats(evidence),
                *(() if evidence.neglects_a_class else unbalanced),
            ],
            details=[*verdict.full_texts(report, altered), *verdict.culprits(evidence)],
            go_ahead=bench.go_ahead(report),
        )
        return verdict.conclude(evidence, findings, change.best_change(evidence, _REMEDIES))

    def figure_rows(self, report: Report) -> list[Row]:
        """List the accuracy of the files, of the levels, and with errors."""
        if not report.scores:
            return origin_rows(report, self.hardware.has_relief)
        rows = []
        for name, files in report.exports.items():
            caveat = ", but they break a design rule" if self._breaks_rules(name) else ""
            label = f"{name.upper()} files, {self.hardware.files_label(name, files)}"
            rows.append((label, self._accuracies(files) + caveat))
        for name, files in report.exports.items():
            rows += _accessory_rows(name, files)
        rows += self._level_rows(report)
        if report.hybrid:
            rows.append(("the same head without the layers", f"{report.hybrid.without_layers:.2%}"))
            rows.append(("the same head behind a perfect lens", f"{report.hybrid.with_lens:.2%}"))
        rows += solves.rows(report)
        rows += spectrum.rows(report)
        if report.measured:
            rows.append((f"as measured, {report.measured.model} model", self._accuracies(report.measured)))
        rows += self._tolerance_rows(given(report.tolerance))
        rows += self._power_rows(report)
        rows += bench.retraining_rows(report)
        return rows + origin_rows(report, self.hardware.has_relief)

    def page_values(self, report: Report, classes: Sequence[str], light: Light) -> dict[str, object]:
        """Return the charts and pictures, which imported layers lack until their first check."""
        if not report.scores:
            return {}
        tolerance = given(report.tolerance)
        return {
            "transforms": self._transforms_objects,
            "histogram": histogram(tolerance, self.score, report.test_images),
            "budget": budget(tolerance, self.score, self.layer_word),
            "signal": signal_rows(given(report.signal), tolerance.required, bool(self.geometry.camera)),
            "samples": samples(self.geometry, classes, light),
            "outlines": outlines(self.geometry),
            "window": window(self.geometry),
            "light_bar": LIGHT_BAR,
            "confusion": confusion(classes, report.confusion),
            "transformations": transformation_charts(self.design.robustness, given(report.sweeps)),
            "learning": score_curve(report.training, self.score, "Accuracy on each step's batch", self.step_word),
        }

    @classmethod
    def standing(cls, design: Design, report: Report) -> Standing:
        """Compare builds by their headline, with the objects as they are and transformed."""
        figures = report.exports[design.hardware.headline_format(design)]
        return Standing(given(figures.model), given(figures.score), figures.score_transformed)

    @property
    def _transforms_objects(self) -> bool:
        return self.design.robustness != Robustness()

    def _pair(self, plain: str, transformed: str) -> str:
        return f"{plain}; {transformed} transformed" if self._transforms_objects else plain

    def _accuracies(self, figures: Figures) -> str:
        return self._pair(f"{figures.score:.2%}", f"{figures.score_transformed:.2%}")

    def _breaks_rules(self, name: str) -> bool:
        """A format that nobody chose gets no warning, so its figure must not pass for that of a part to be made."""
        return bool(violations(self.design, self.geometry, formats=[format_named(name)]))

    def _level_rows(self, report: Report) -> Iterator[Row]:
        """List the finest model first. A model with depth says nothing if no exported file has a relief."""
        any_relief = any(has_depth(files.model) for files in report.exports.values())
        for model in reversed(PLATE_MODELS):
            if model in report.scores and (any_relief or not has_depth(model)):
                label = f"{origin_of(report).adjective} levels, {model} model"
                yield label, self._accuracies(report.figures_in(model))

    def _tolerance_rows(self, tolerance: Tolerance) -> Iterator[Row]:
        moved = given(tolerance.transformed)
        if tolerance.draws:
            label = f"with errors, {self.hardware.model_label(tolerance.model)}"
            yield f"{label}: mean", self._pair(f"{tolerance.mean:.2%}", f"{moved.mean:.2%}")
            yield f"{label}: 5th percentile", self._pair(f"{tolerance.p05:.2%}", f"{moved.p05:.2%}")
        if tolerance.shortcut_errors:
            worst = [points(max(spread.shortcut_errors, key=abs)) for spread in (tolerance, moved)]
            yield f"shortcut's worst error, in {len(tolerance.shortcut_errors)} of the draws", self._pair(*worst)
        for error in tolerance.errors:
            if error.shortcut_error is not None:
                yield f"shortcut's error at the limit of {error.key}", points(error.shortcut_error)

    def _power_rows(self, report: Report) -> Iterator[Row]:
        label = f"efficiency, {self.hardware.model_label(given(report.model))}"
        goal = "the camera" if self.geometry.camera else "the correct detector"
        yield label, f"{percentage(given(report.efficiency))} of the object's light reaches {goal}"
        if has_depth(report.model):
            yield "reflection", f"the plates' faces lose {report.reflection_loss:.0%}, which is counted"


def _first_line(evidence: Evidence) -> str:
    headline = evidence.headline
    stencils = evidence.files.stencils
    with_head = " and the head" if evidence.geometry.camera else ""
    as_stencils = f", and {stencils.accuracy:.2%} as stencils" if stencils else ""
    return (
        f"The {given(headline.export).upper()} files{with_head} read {headline.score:.2%} of "
        f"{evidence.report.test_images:,} test images correctly "
        f"{verdict.interval_aside(headline)}{as_stencils}{verdict.conditions(evidence)}."
    )


def _share_of_layers(report: Report) -> Iterator[str]:
    if hybrid := report.hybrid:
        yield (
            f"Without the layers, such a camera and head read {hybrid.without_layers:.2%}, or "
            f"{hybrid.with_lens:.2%} behind a lens."
        )


def _needless_layers(evidence: Evidence) -> Iterator[str]:
    hybrid = evidence.report.hybrid
    if hybrid and evidence.headline.score <= hybrid.without_layers:
        yield "Caution: the layers add nothing to what the camera and the head do by themselves."


def _unbalanced_classes(evidence: Evidence) -> Iterator[str]:
    """Give the accuracy by class, since the overall one can hide that a rare class is never found."""
    found = evidence.shares_found
    if found:
        opening = "Caution: the" if evidence.neglects_a_class else "The"
        mean = sum(found) / len(found)
        worst = min(found)
        yield f"{opening} classes are unbalanced. The mean over classes is {mean:.2%}, and the worst has {worst:.2%}."


def _measured_plates(report: Report) -> Iterator[str]:
    if report.measured is None:
        return
    plates = report.measured.plates
    worst = short_length(max((plate.rms_error for plate in plates), default=0))
    error = f"up to {worst}" if len(plates) > 1 else worst
    yield (
        f"With {plates_named(plates)} as measured ({error} rms off), the stack is predicted to reach "
        f"{report.measured.score:.2%}."
    )


def _poor_stencils(evidence: Evidence) -> Iterator[str]:
    if evidence.stencils_fall_short:
        stencils = given(evidence.files.stencils)
        yield f"Caution: with the objects as stencils, the accuracy is only {stencils.accuracy:.2%}."


def _accessory_rows(name: str, files: Exported) -> Iterator[Row]:
    stencils = files.stencils
    if stencils and stencils.hold == "glass":
        yield "objects as stencils, in chrome on glass", f"{stencils.accuracy:.2%}"
    elif stencils:
        yield "objects as stencils, printed and coated", f"{stencils.accuracy:.2%}, with {stencils.hold}"
        yield "objects as stencils, printed and bare", f"{stencils.accuracy_uncoated:.2%}"
        if stencils.accuracy_foil != stencils.accuracy:
            yield "objects as stencils, cut from foil", f"{stencils.accuracy_foil:.2%}"
    if stencils:
        correct = sum(file.read_as == file.label for file in stencils.files)
        yield "stencil files", f"{correct} of {len(stencils.files)} are read correctly"
    if files.accuracy_with_surrounds is not None:
        yield f"{name.upper()} files, if surrounds were fitted", f"{files.accuracy_with_surrounds:.2%}"
    elif files.accuracy_without_surrounds is not None:
        yield f"{name.upper()} files, if surrounds were left off", f"{files.accuracy_without_surrounds:.2%}"


def _signal(evidence: Evidence) -> Iterator[str]:
    """Say what source the detectors' noise calls for, and what the stated one leaves of the accuracy."""
    signal = given(evidence.report.signal)
    if not signal.detector_noise or not evidence.beats_chance:
        return
    noise = short_power(signal.detector_noise)
    source = signal.source_power
    least = signal.least_source_power
    needs = f"the source needs {short_power(least)} or more" if least else "no source is strong enough"
    if evidence.signal_is_weak:
        stated = f", not {short_power(source)}" if source and least else ""
        yield f"Caution: the signal is too weak. With {noise} of detector noise, {needs}{stated}."
    elif least:
        stated = f" Yours, of {short_power(source)}, leaves {signal.accuracy:.2%}." if source else ""
        yield f"With {noise} of detector noise, {needs}.{stated}"


def _rough_shortcut(evidence: Evidence) -> Iterator[str]:
    if evidence.shortcut_error > NOTABLE_LOSS:
        off = 100 * evidence.shortcut_error
        yield f"Caution: the shortcut for these stacks was up to {off:.1f} points off the full model."
