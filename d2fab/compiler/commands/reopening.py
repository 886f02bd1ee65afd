"""What the commands that work on a finished build share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from d2fab.compiler.compilation import Compilation
from d2fab.compiler.folder import Workspace, workspace
from d2fab.compiler.keeping.settings import store_settings
from d2fab.compiler.plan import Plan
from d2fab.compiler.publishing import publish
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import NETWORK, Stored, read_build
from d2fab.design.file import design_error
from d2fab.fab.exports import format_named, unitary_files
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress

OTHER_TARGET = "the file has changed since the plates were trained"


@contextmanager
def reopened(folder: Path) -> Iterator[Workspace]:
    """Take the folder of a finished build."""
    stored = read_build(folder)  # a mistyped path must not create a folder
    stored.require_optics_at_hand()
    with workspace(folder) as space:
        yield space


def require_own_keys(plan: Plan, overrides: Mapping[str, object], command: str) -> None:
    """Refuse a setting of another command's stage, which would leave that stage's figures standing but wrong."""
    commands = stages_for(plan.design).command_of_table
    for key in overrides:
        owner = commands.get(key.partition(".")[0], command)
        if owner != command:
            problem = f"`d2fab {command}` does not use this; set it with `d2fab {owner}`"
            raise design_error(plan.source, [(key, problem)])


def claim_formats(plan: Plan, space: Workspace, formats: Sequence[str]) -> None:
    """Refuse, before any work, formats that cannot be written or that would replace a file of the user's."""
    plan.check_inputs(formats)
    files = [file for name in formats for file in format_named(name).all_files(plan.design, plan.geometry)]
    space.claim([*files, *unitary_files(plan.design, plan.geometry)])


def target_warnings(stored: Stored) -> list[str]:
    """Warn if the target has changed. The figures stay true, since they come from the build's own copy of it."""
    if not stored.plan.target_changed():
        return []
    key = stored.plan.design.task.data_key
    return [
        f"{key}: {OTHER_TARGET}. The figures are for the earlier {key.rpartition('.')[2]}, which {NETWORK} holds; "
        "run `d2fab build` for the new one"
    ]


def files_but(stored: Stored, ending: Collection[str]) -> dict[str, str]:
    """Return the build's files with their SHA-256, leaving out those that end."""
    return {name: digest for name, digest in stored.manifest.files.items() if name not in ending}


def add_to_build(
    stored: Stored, space: Workspace, progress: Progress, report: Report, ending: Collection[str] = ()
) -> None:
    """Publish a finished build with a new report and with any staged files, but without the files that are `ending`."""
    compilation = Compilation.reopening(
        replace(stored, report=report), space, progress, store_settings(stored.folder, {})
    )
    compilation.warnings += stored.report.warnings
    publish(compilation, stored.levels, stored.measured(), files_but(stored, ending))
