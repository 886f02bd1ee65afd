"""The report: typed, frozen data, of which each stage of a build returns a part. It is stored as report.json."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar

from d2fab.bench.records import Bench, Comparison, Expected, TrainedFor
from d2fab.design.score import Score
from d2fab.runtime.record import Record
from d2fab.tolerance.records import ByWavelength, Sampling, Signal, Solves, Stencils, Sweeps, Tolerance
from d2fab.train.record import Training
from d2fab.unitary.records import UnitaryFigures

FROM_PYTHON = "a network in Python"  # the `file` of layers that came from the user's own network

_Figure = TypeVar("_Figure")


def given(figure: _Figure | None) -> _Figure:
    """Return an optional figure that a finished stage must have given by now."""
    assert figure is not None, "the report lacks a figure of a stage that it says was done"
    return figure


class Figures(Record):
    """What one stack scores. The fields are None until it has been simulated.

    Attributes:
        model: The plate model that it was simulated in.
        score: The task's score, with any objects as they are.
        score_transformed: With the objects under the design's shift, scale and rotation.
        efficiency: The share of a fixed input's power that reaches the outputs.
        other_figures: Those that the task adds, by name.
        score_error: The standard error of a score that is a mean over test objects.
        solves_asked_for: The `check.maxwell` that the figures are for, if Maxwell's equations corrected that model.
    """

    model: str | None = None
    score: float | None = None
    score_transformed: float | None = None
    efficiency: float | None = None
    other_figures: Mapping[str, float] = {}
    score_error: float | None = None
    solves_asked_for: bool | int = False


class Exported(Figures):
    """One format's files, and what they score once they are read back.

    Attributes:
        settings: The format's table of the design, as the files were written with it.
        facts: Whatever the format says about its own files.
        inputs: The SHA-256 of the user's files that it read, by key. Builds of format 1 may lack it.
        plates_sha256: A digest of the layers that the files hold.
        without_surrounds: Whether the design says that the bench has no surrounds, so that the figures are without.
        accuracy_with_surrounds: For such a bench, what the same plates would score with them.
        accessories_sha256: A digest of the surrounds and stencils that the figures beside the score are for.
        phase_error: For a digital network, the largest error of the masks' phases in radians.
        wrong_pinholes: For a digital network, how many pinholes differ from the design's.
    """

    settings: Mapping[str, Any] = {}
    facts: Mapping[str, Any] = {}
    inputs: Mapping[str, str] | None = None
    plates_sha256: str | None = None
    accessories_sha256: str | None = None
    without_surrounds: bool = False
    accuracy_without_surrounds: float | None = None
    accuracy_with_surrounds: float | None = None
    stencils: Stencils | None = None
    phase_error: float | None = None
    wrong_pinholes: int | None = None


class ScannedPlate(Record):
    """How a scan lay on its plate, and how far that plate is from its design. Units are metres and radians.

    Attributes:
        plate: Its number, from 1.
        height_scale: The depth of its relief, over the design's.
        filled: The share of its pixels that had no sample.
    """

    plate: int
    file: str
    notes: tuple[str, ...]
    unit: float
    pitch: float
    offset: tuple[float, ...]
    rotation: float
    mirrored: bool
    tilt: tuple[float, ...]
    correlation: float
    rms_error: float
    height_scale: float
    filled: float


class Measured(Figures):
    """The stack with some of its plates as they were scanned."""

    plates: tuple[ScannedPlate, ...] = ()


class Rounding(Record):
    """What rounding to the levels changed."""

    rms: float
    max: float


class Adaptation(Record):
    """A short training that started from imported layers. A task without pictures is validated on all its inputs.

    Attributes:
        model: The plate model of the training, and of these figures.
        score_before: What the layers scored as they were imported, on the test set.
        used: False if the training brought no gain on validation, so that the build has the layers as imported.
    """

    model: str
    steps: int
    score_before: float
    validation_before: float
    validation_after: float
    used: bool


class Imported(Record):
    """Layers that were not trained by the build.

    Attributes:
        kind: What the numbers were: "levels", "thickness" or "phase".
        phase_error: In radians.
        thickness_error: In metres.
        phase_offsets: The radians that were added to each layer before it was rounded.
        adaptation: The training that followed, if one was asked for.
    """

    file: str
    kind: str
    phase_error: Rounding
    thickness_error: Rounding
    phase_offsets: tuple[float, ...]
    adaptation: Adaptation | None = None


class Hybrid(Record):
    """The test accuracy of a hybrid network's camera and kind of head, trained again without the layers.

    Attributes:
        without_layers: With everything else in its place.
        with_lens: With a perfect lens that fills the camera with the object.
    """

    without_layers: float
    with_lens: float


class BrokenRule(Record):
    """A design rule of a format. It is `binding` once the design names the process that it belongs to.

    Attributes:
        setting: The dotted key and the value that would mend it, if one setting can.
    """

    format: str
    text: str
    binding: bool
    setting: tuple[str, str] | None = None


class Headline(Record):
    """The one figure of a build, with the format whose files give it and the model that they were simulated in.

    Attributes:
        interval: Wilson's 95% interval for the size of the test set. It is None for a score without sampling error.
        without_surrounds: Whether it counts the light that passes round the plates, since the bench has no surrounds.
    """

    score: float
    interval: tuple[float, float] | None = None
    export: str | None
    model: str
    without_surrounds: bool = False


class Change(Record):
    """What would help a build most.

    Attributes:
        command: What to run, such as "d2fab check".
        key: The dotted key to give it with `--set`, or None if the command alone is the change.
        value: That key's value, as a design file would hold it.
        reason: The words that end the verdict's sentence.
    """

    command: str
    key: str | None = None
    value: bool | int | float | str | None = None
    reason: str


class Verdict(Record):
    """What the figures mean.

    Attributes:
        passed: Whether nothing has failed, which decides the exit status.
        make: Whether the part is ready to be made. Older builds do not say.
        lines: The sentences, as they are printed.
        change: The best change, or None if none is needed or no single one would help.
        details: The sentences that only the page has.
    """

    passed: bool
    make: bool | None = None
    lines: tuple[str, ...]
    change: Change | None = None
    details: tuple[str, ...] = ()


class Finished(Record):
    """A stage that was done: a seal of its inputs and results, and its seconds by activity."""

    sha256: str
    seconds: Mapping[str, float]


class Report(Record):
    """All that a build has found out, or one stage's part of it.

    Attributes:
        inputs: The SHA-256 of what the design reads from elsewhere, by the key that names it.
        picture_whites: The greys that stood for white in the data set's deep pictures.
        scores: The task's score of the levels, by plate model. A name that ends in "_transformed" is with the
            objects shifted, scaled and rotated. A digital network has "training", "test" and "test_averaged".
        by_model: For a task that shapes light, all the figures of the levels, by plate model.
        by_wavelength: The score of the headline's files at each wavelength alone, if there are several.
        designed: For a retrained build, the `scores` of the build that it started from.
        kept: The plates that were made and measured before this build was trained.
        model: The plate model of `efficiency`, `confusion` and `sweeps`.
        solves_asked_for: The `check.maxwell` that those and the headline are for.
        maxwell: What the solves were, and how good.
        reflection_loss: The share of the power that the plates' faces reflect.
        confusion: Counts of test pictures, as [true class][class read].
        custom_loss: The name of the user's loss, if the layers were trained with one.
    """

    name: str = ""
    inputs: Mapping[str, str] | None = None
    picture_whites: Mapping[str, int] | None = None
    data_warnings: tuple[str, ...] = ()
    imported: Imported | None = None
    training: Training | None = None
    custom_loss: str | None = None
    sampling: Sampling | None = None
    exports: Mapping[str, Exported] = {}
    test_images: int | None = None
    scores: Mapping[str, float] = {}
    by_model: Mapping[str, Figures] = {}
    by_wavelength: ByWavelength | None = None
    hybrid: Hybrid | None = None
    designed: Mapping[str, float] = {}
    kept: tuple[ScannedPlate, ...] = ()
    model: str | None = None
    efficiency: float | None = None
    solves_asked_for: bool | int = False
    maxwell: Solves | None = None
    reflection_loss: float | None = None
    confusion: tuple[tuple[int, ...], ...] = ()
    sweeps: Sweeps | None = None
    unitary: UnitaryFigures | None = None
    measured: Measured | None = None
    expected: Expected | None = None
    comparison: Comparison | None = None
    bench: Bench | None = None
    trained_for: TrainedFor | None = None
    tolerance: Tolerance | None = None
    signal: Signal | None = None
    warnings: tuple[str, ...] = ()
    rules: tuple[BrokenRule, ...] = ()
    headline: Headline | None = None
    verdict: Verdict | None = None
    seconds: Mapping[str, float] = {}
    stages: Mapping[str, Finished] = {}

    def judged_scores(self) -> dict[str, float]:
        """Return the `scores`, with the headline's own for the model that solves have corrected."""
        scores = dict(self.scores)
        files = self.exports.get(self.headline.export or "") if self.headline else None
        if files and files.solves_asked_for:
            own = {f"{files.model}": files.score, f"{files.model}_transformed": files.score_transformed}
            scores |= {key: score for key, score in own.items() if score is not None}
        return scores

    def figures_in(self, model: str) -> Figures:
        """Return the `scores` of the levels in one plate model."""
        transformed = self.scores.get(f"{model}_transformed")
        return Figures(model=model, score=self.scores[model], score_transformed=transformed)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], score: Score) -> Self:
        """Read the content of report.json, for a task that has this `score`."""
        to_fields = {path: {key: field for field, key in keys.items()} for path, keys in _score_keys(score).items()}
        return cls.model_validate(_renamed(stored, to_fields))

    def to_json(self, score: Score) -> dict[str, Any]:
        """Return the content of report.json, in which the scores go by the task's own key."""
        return _renamed(self.model_dump(mode="json", by_alias=True, exclude_unset=True), _score_keys(score))


def _score_keys(score: Score) -> dict[str, dict[str, str]]:
    """Return the stored key of each field that holds a score, by the field's place in the report."""
    of_a_stack = {"score": score.key, "score_transformed": f"{score.key}_transformed"}
    return {
        "": {"scores": score.key},
        "training": {"scores": score.curve_key},
        "headline": {"score": score.name.replace(" ", "_")},
        "measured": of_a_stack,
        "exports": of_a_stack,
        "by_model": of_a_stack,
        "bench": {"score": score.key},
        "trained_for": {"score_before": f"{score.key}_before"},
    }


def _renamed(report: Mapping[str, Any], names: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    def rename(table: Mapping[str, Any], place: str) -> dict[str, Any]:
        return {names[place].get(key, key): value for key, value in table.items()}

    renamed = rename(report, "")
    for place in ("training", "headline", "measured", "bench", "trained_for"):
        if renamed.get(place):
            renamed[place] = rename(renamed[place], place)
    for place in ("exports", "by_model"):
        if place in renamed:
            renamed[place] = {name: rename(figures, place) for name, figures in renamed[place].items()}
    if renamed.get("bench"):
        renamed["bench"]["advice"] = [rename(move, "bench") for move in renamed["bench"].get("advice", ())]
    return renamed
