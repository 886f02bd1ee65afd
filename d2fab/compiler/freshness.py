"""The one rule for what is out of date: a stage is, when any of its inputs differs from what it was made with.

Each stage has a function here that lists its inputs by dotted key, and one that recovers the same list from a stored
build. `export`, `check` and `sweep` compare the two with `changed_keys`. `build` compares their digests, by way of
`d2fab.compiler.journal`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from d2fab.compiler.plan import Plan
from d2fab.design.earlier import with_earlier_parts
from d2fab.design.file import dotted_keys, trained_keys
from d2fab.design.full_wave.counts import solves_as_text
from d2fab.design.kinds import FINE_MODEL
from d2fab.design.schema import Design
from d2fab.fab.exports import format_named
from d2fab.report.model import Report

Inputs = Mapping[str, Any]

# A manifest that lacks one of these keys was trained with this value of it.
_UNLISTED_TRAINED_KEYS: Inputs = {
    "train.recipe": "auto",
    "train.augment": "auto",
    "train.fill": 1.0,
    "train.balance": False,
    "train.samples": None,
    "train.stencils": 0.0,
    "train.solves": 0,
    "light.polarisation": "x",
    "input.invert": False,
    "input.classes": None,
    "input.colour": False,
    "unitary": None,
    "unitary.weights": None,
    "target": None,
    "target.matrix": None,
    "elements": None,
    "light.profile": None,
    "light.bandwidth": None,
    "light.spectrum": None,
    "light.coherence": "full",
    "layers.cell": None,
    "substrate.thickness": None,
    "detectors.shape": None,
    "output.size": None,
}


def changed_keys(recorded: Inputs, present: Inputs) -> list[str]:
    """Return the keys whose recorded values no longer hold.

    A key that was not recorded counts as unchanged, also within a table, since later versions may add keys.
    """
    return [key for key, value in recorded.items() if not _still_holds(value, present.get(key))]


def _still_holds(recorded: object, present: object) -> bool:
    if isinstance(recorded, Mapping) and isinstance(present, Mapping):
        return all(key in present and _still_holds(value, present[key]) for key, value in recorded.items())
    return recorded == present


def training_inputs(plan: Plan) -> Inputs:
    """Return what decides the levels, beside the data: keys of the design, and digests of the files that they name."""
    return trained_keys(plan.design) | plan.optics_digests()


def training_changes(trained: Inputs, plan: Plan) -> list[str]:
    """Return the keys of `training_inputs` that differ from those that a manifest lists as `trained`.

    A file that is absent does not count, since the build opens without it.
    """
    absent_files = {key: digest for key, digest in trained.items() if key.endswith(".files")}
    return changed_keys({**_UNLISTED_TRAINED_KEYS, **trained}, {**absent_files, **training_inputs(plan)})


def data_changes(report: Report, plan: Plan, digest: str) -> list[str]:
    """Return the key of the data set or target if its `digest` is not the one that the report records."""
    key = plan.design.task.data_key
    recorded = (report.inputs or {}).get(key, digest)
    return changed_keys({key: recorded}, {key: digest})


def format_inputs(plan: Plan, name: str) -> Inputs:
    """Return what decides one format's files, beside the levels: its table, the user's files and the design's name."""
    design = plan.design
    table = design.export.formats()[name].model_dump(mode="json")
    return {f"export.{name}": table, "name": design.name, **plan.calibration_digests(name)}


def format_changes(report: Report, plan: Plan, name: str) -> list[str]:
    """Return the keys of `format_inputs` that have changed since this format was written.

    A calibration file that is absent does not count, since the build opens without it.
    """
    exported = report.exports.get(name)
    if exported is None:
        return [f"export.{name}"]
    file_format = format_named(name)
    # A key that the build's version lacked counts as written at its default, or at whatever "auto" now gives.
    defaults = file_format.settings_table().model_dump(mode="json")
    table = {key: value for key, value in defaults.items() if value != "auto"}
    recorded: dict[str, Any] = {f"export.{name}": table | with_earlier_parts(name, dict(exported.settings))}
    if file_format.bears_name(plan.design, plan.geometry):
        recorded["name"] = report.name
    present = format_inputs(plan, name)
    digests = report.inputs if exported.inputs is None else exported.inputs
    recorded |= {key: digest for key, digest in (digests or {}).items() if key in present}
    return changed_keys(recorded, present)


def calibration_changes(report: Report, plan: Plan, formats: Iterable[str]) -> list[str]:
    """Return the keys that name a user's file which has changed since one of these formats was written with it."""
    return [key for name in formats for key in format_changes(report, plan, name) if key.startswith(f"export.{name}.")]


def evaluation_inputs(plan: Plan, report: Report) -> Inputs:
    """Return what decides the figures of the levels, beside the levels and the data.

    Args:
        plan: The design as it is now.
        report: Has the formats as they were last read back.
    """
    design = plan.design
    return {
        **model_inputs(design),
        "headline": design.hardware.headline_format(design),
        **_judged_files(plan, report),
    }


def evaluation_changes(stored: Report, plan: Plan, report: Report) -> list[str]:
    """Return the keys of `evaluation_inputs` that have changed since the `stored` report was made."""
    if stored.headline is None:
        return ["headline"]
    recorded = {**_recorded_model(stored), "headline": stored.headline.export, **_judged_files(plan, stored)}
    return changed_keys(recorded, evaluation_inputs(plan, report))


def _judged_files(plan: Plan, report: Report) -> Inputs:
    """Return the digest of the headline's files, which take part in every figure."""
    name = plan.design.hardware.headline_format(plan.design)
    return {f"{name}/": report.exports[name].plates_sha256} if name in report.exports else {}


def model_changes(stored: Report, design: Design) -> list[str]:
    """Return those of `check.thick` and `check.maxwell` that have changed since a build was simulated."""
    if not stored.scores:
        return []
    return changed_keys(_recorded_model(stored), model_inputs(design))


def model_inputs(design: Design) -> Inputs:
    """Return the keys that decide in which model the files are judged."""
    return {"check.thick": design.check.thick, "check.maxwell": solves_as_text(design.check.maxwell)}


def _recorded_model(stored: Report) -> Inputs:
    """Return the `model_inputs` that a report was made with."""
    return {"check.thick": FINE_MODEL in stored.scores, "check.maxwell": solves_as_text(stored.solves_asked_for)}


def tolerance_inputs(design: Design) -> Inputs:
    """Return what decides the tolerance, beside the inputs of the evaluation."""
    return {key: value for key, value in dotted_keys(design).items() if key.startswith(("process.", "check."))}


def tolerance_changes(report: Report, design: Design) -> list[str]:
    """Return the keys of `tolerance_inputs` that have changed since the report's tolerance was simulated."""
    if report.tolerance is None:
        return ["check"]
    return changed_keys(report.tolerance.settings, tolerance_inputs(design))
