"""The verdict, figures and page of a digital network, and of the modulator frames that it is compiled to."""

from collections.abc import Iterator, Sequence

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report import change, verdict
from d2fab.report.chance import guessing, wilson_interval
from d2fab.report.evidence import Evidence
from d2fab.report.hardware import ModulatorsView
from d2fab.report.learning import loss_curve, score_curve
from d2fab.report.model import Change, Headline, Report, given
from d2fab.report.mounting import Mounting
from d2fab.report.presenters.base import Light, Presenter, Standing
from d2fab.report.tables import Row, plates_named
from d2fab.unitary.records import FrameFigures, UnitaryFigures

_MODEL = "digital"
_GOOD_AGREEMENT = 0.99
_POOR_FIELD = 0.25  # a relative error
_FOR_STUDY = "Make it, but only to study the method."
_ONE_INPUT = "Each set of frames holds for one input only, which the computer has classified in order to compute them."
_DARK_PIXELS = "Caution: for some samples, no light reaches pixels that the digital network wants lit."
_NO_TOLERANCE = "Workshop errors are not simulated. Masks that are 0.01 rad off can ruin the phase-only field."

# The gravest first. The last only improves a sound build.
_REMEDIES = (
    change.mend_rule,
    change.invert_objects,
    change.if_short(change.more_epochs),
    change.if_short(change.more_starts),
    change.fewer_pinholes,
    change.write_files,
    change.more_epochs,
)


class _RelayedMasks(ModulatorsView):
    """Each modulator is imaged onto the next mask, so the two act in one plane, whatever the mask is made of."""

    def positions(self, geometry: Geometry) -> list[float]:
        return geometry.planes()

    def part_names(self, layers: int) -> list[str]:
        between = [f"modulator {number} and mask {number + 1}" for number in range(1, layers)]
        return ["mask 1", *between, f"modulator {layers} and the detectors"]


class DigitalPresenter(Presenter):
    """Presents the digital network's accuracy, and how well light through the frames agrees with it."""

    template = "digital.html"
    step_word = "epoch"

    @property
    def layer_word(self) -> str:
        """The layers of this network are its fixed masks."""
        return "mask"

    def mounting(self) -> Mounting:
        """Return the planes in which the masks and the modulators must act."""
        return Mounting(self.geometry, _RelayedMasks(self.design))

    def judge(self, report: Report, altered: Sequence[str]) -> Report:
        """Judge the build by the digital network's accuracy on the test set."""
        accuracy = report.scores["test"]
        pictures = given(report.test_images)
        interval = None if self._tests_every_case else wilson_interval(accuracy, pictures)
        headline = Headline(score=accuracy, interval=interval, export=None, model=_MODEL)
        chance = guessing(self.score, report.confusion, self.geometry.classes, pictures)
        evidence = Evidence(self.design, self.geometry, report, headline, chance, altered)
        figures = given(report.unitary)
        dimmest = min(frames.efficiency for frames in _all_frames(figures))

        findings = verdict.Findings(
            figure=self._first_line(evidence),
            failures=[
                *verdict.no_better_than_chance(evidence, "guessing"),
                *verdict.missed_score(self.design, accuracy, "the test gives"),
                *verdict.broken_rules(report),
            ],
            obstacles=[*([_DARK_PIXELS] if evidence.has_dark_pixels else []), *verdict.altered_files(altered)],
            prospects=[
                _ONE_INPUT,
                _agreement(figures),
                *_scanned_masks(report),
                _NO_TOLERANCE,
                *verdict.power_for_clear_signal(self.design, dimmest, "a winning reading", "the object's light"),
            ],
            details=[*verdict.full_texts(report, altered), _frames_hold_the_answer(figures)],
            go_ahead=_FOR_STUDY,
        )
        return verdict.conclude(evidence, findings, change.best_change(evidence, (_compile_for_masks, *_REMEDIES)))

    def figure_rows(self, report: Report) -> list[Row]:
        """List the network's accuracies, then how the frames and the exported masks differ from it."""
        rows = [*self._accuracy_rows(report), *_frame_rows(given(report.unitary))]
        for name, files in report.exports.items():
            errors = f"{files.wrong_pinholes} pinholes wrong; {files.phase_error:.3f} rad off"
            rows.append((f"{name.upper()} masks, read back", errors))
        return rows

    def page_values(self, report: Report, classes: Sequence[str], light: Light) -> dict[str, object]:
        """Return the learning curves, of which there are none if nothing was trained."""
        charts = [
            loss_curve(report.training, "Squared error of the field", self.step_word),
            score_curve(report.training, self.score, "Accuracy during each epoch", self.step_word),
        ]
        return {"charts": [chart for chart in charts if chart]}

    @classmethod
    def standing(cls, design: Design, report: Report) -> Standing:
        """Compare builds by the digital network's accuracy on the test set."""
        return Standing(_MODEL, given(report.headline).score)

    @property
    def _tests_every_case(self) -> bool:
        """Exclusive or has four cases in all, so none can be held out."""
        return self.design.input.dataset == "xor"

    def _first_line(self, evidence: Evidence) -> str:
        count = evidence.report.test_images
        tested = f"the {count} cases that it was trained on" if self._tests_every_case else f"{count:,} test images"
        headline = evidence.headline
        aside = verdict.interval_aside(headline)
        return f"The digital network reads {headline.score:.2%} of {tested} correctly {aside}."

    def _accuracy_rows(self, report: Report) -> Iterator[Row]:
        yield "training accuracy", f"{report.scores['training']:.2%}"
        validation = given(report.training).validation
        if validation and validation.images:
            yield "validation accuracy", f"{validation.accuracy:.2%}"
        yield "test accuracy", f"{report.scores['test']:.2%}"
        if given(self.design.unitary).fill < 1:
            yield "test accuracy, with the mean mask for the pinholes", f"{report.scores['test_averaged']:.2%}"


def _all_frames(figures: UnitaryFigures) -> list[FrameFigures]:
    return [frames for encodings in figures.frames.values() for frames in encodings.values()]


def _agreement(figures: UnitaryFigures) -> str:
    """Give the worst figures over all kinds of frames."""
    agreement = min(frames.agreement for frames in _all_frames(figures))
    field_error = max(frames.field_error for frames in _all_frames(figures))
    opening = "Caution: light" if _is_poor(agreement, field_error) else "Light"
    return (
        f"{opening} through the exported frames gives its class for {agreement:.1%} of {figures.checked:,} samples, "
        f"with the field up to {field_error:.0%} off."
    )


def _scanned_masks(report: Report) -> Iterator[str]:
    if report.kept:
        yield f"The frames are compiled for {plates_named(report.kept)} as measured."
    if measured := report.measured:
        agreement = measured.other_figures["agreement"]
        field_error = measured.other_figures["field_error"]
        opening = "Caution: with" if _is_poor(agreement, field_error) else "With"
        yield (
            f"{opening} {plates_named(measured.plates)} as measured, that is {agreement:.1%}, "
            f"with the field up to {field_error:.0%} off."
        )


def _compile_for_masks(evidence: Evidence) -> Change | None:
    """Compile the frames anew, if the masks that were scanned spoil them."""
    measured = evidence.report.measured
    if measured is None or not _is_poor(**measured.other_figures):
        return None
    return Change(command="d2fab retrain", reason="with the same scans, for frames that make up for these masks")


def _is_poor(agreement: float, field_error: float) -> bool:
    return agreement < _GOOD_AGREEMENT or field_error > _POOR_FIELD


def _frames_hold_the_answer(figures: UnitaryFigures) -> str:
    share = max(frames.agreement_for_another_input for frames in _all_frames(figures))
    return (
        "The fixed masks by themselves classify nothing. The frames hold the answer: with an object of another class, "
        f"they still give it {share:.0%} of the time."
    )


def _frame_rows(figures: UnitaryFigures) -> Iterator[Row]:
    yield "unitarity error", f"{figures.unitarity_error:.1e}"
    yield "equivalence error", f"{figures.equivalence_error:.1e}"
    for role, encodings in figures.frames.items():
        for encoding, frames in encodings.items():
            outcome = (
                f"{frames.agreement:.1%} the same class; field {frames.field_error:.1%} off; "
                f"{frames.efficiency:.1e} of the light on the winner"
            )
            yield f"{role} frames, {encoding.replace('_', ' ')}", outcome
