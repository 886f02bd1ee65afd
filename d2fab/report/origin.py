"""Where a build's layers came from, which decides what the report may say and advise about their training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from d2fab.design.units import short_quantity
from d2fab.report.model import FROM_PYTHON, Imported, Report
from d2fab.report.tables import Row

IN_PYTHON = "d2fab.build"  # the command for layers that need the user's own code

_FINEST_DIGIT = 13  # in metres; any less is the rounding of floats, and not of the layers


@dataclass(frozen=True)
class Origin:
    """The words for one source of layers. The defaults are for layers that the build trained with its own loss.

    Attributes:
        adjective: What the table calls the levels.
        command: What makes such layers again with another setting.
        only_training_changes: Whether that command must keep the geometry, so that only [train] can change.
        follows_train_table: Whether the remedy for poor layers is to change a key of [train] and build again.
        own_weights: Where the user would weigh the classes, if `train.balance` cannot do it.
        plate_model_is_known: Whether the layers were trained in the design's `train.model`.
        suspects: What to look at if the layers have learnt nothing.
        note: What the page says beside the learning curve, or in its place.
    """

    adjective: str = "trained"
    command: str = "d2fab build"
    only_training_changes: bool = False
    follows_train_table: bool = True
    own_weights: str = ""
    plate_model_is_known: bool = True
    suspects: str = "train.steps"
    note: str = ""


_RETRAINED = Origin(command="d2fab retrain", only_training_changes=True)
_FILE = Origin(
    adjective="imported",
    command="d2fab import --adapt",
    only_training_changes=True,
    plate_model_is_known=False,
    suspects="the layers' order and orientation",
    note="The layers were imported, not trained here.",
)
_ADAPTED = replace(
    _FILE,
    adjective="adapted",
    plate_model_is_known=True,
    note="The layers were imported, and then adapted by this short training.",
)
_PYTHON_NETWORK = Origin(
    command=IN_PYTHON,
    follows_train_table=False,
    own_weights="your training loop",
    suspects="your training loop",
    note="The layers came from your own network in Python, so this build has no record of their training.",
)


def origin_of(report: Report) -> Origin:
    """Tell whether the layers came from the user's network, from a file, or from training with some loss."""
    if report.imported:
        if report.imported.adaptation and report.imported.adaptation.used:
            return _ADAPTED
        return _PYTHON_NETWORK if report.imported.file == FROM_PYTHON else _FILE
    if report.custom_loss:
        return Origin(
            command=IN_PYTHON,
            own_weights="your loss",
            suspects="your loss, train.steps",
            note=f"The layers were trained with your own loss, {report.custom_loss}.",
        )
    if report.trained_for:
        return replace(_RETRAINED, command="d2fab retrain --bench")
    return _RETRAINED if report.kept else Origin()


def origin_rows(report: Report, has_relief: bool) -> list[Row]:
    """Return the rows of the table that tell of a loss or layers of the user's own.

    Args:
        report: The build's report.
        has_relief: Whether the layers have a thickness, whose rounding is then given too.
    """
    imported = report.imported
    if imported is None:
        return [("trained with", f"your own loss, {report.custom_loss}")] if report.custom_loss else []
    if imported.file == FROM_PYTHON:  # such a network has the design's levels already, so nothing was rounded
        return [("layers", f"from {FROM_PYTHON}, not trained by this build")]
    return list(_import_rows(imported, has_relief))


def _import_rows(imported: Imported, has_relief: bool) -> Iterator[Row]:
    yield "imported", f"{imported.kind} from {imported.file}"
    phase = imported.phase_error
    yield "quantising error in phase", f"{phase.rms:.3f} rad rms, {phase.max:.3f} rad at most"
    if has_relief:
        rms = short_quantity(round(imported.thickness_error.rms, _FINEST_DIGIT), "m")
        most = short_quantity(round(imported.thickness_error.max, _FINEST_DIGIT), "m")
        yield "quantising error in thickness", f"{rms} rms, {most} at most"
    if any(imported.phase_offsets):
        offsets = ", ".join(f"{offset:.3f}" for offset in imported.phase_offsets)
        yield "constant added to each layer", f"{offsets} rad"
    if adapted := imported.adaptation:
        outcome = "" if adapted.used else ", which did not help and were not used"
        yield "adapted", f"by {adapted.steps:,} steps in the {adapted.model} model{outcome}"
        yield f"before adapting, {adapted.model} model", f"{adapted.score_before:.2%}"
