"""`d2fab import`: make a build from layers that were trained elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from d2fab.compiler.commands.new_build import Request, finish, new_build
from d2fab.compiler.foreign import read_layers
from d2fab.compiler.keeping.plates import require_replaceable
from d2fab.compiler.keeping.settings import carry_settings
from d2fab.compiler.plan import Plan, make_plan
from d2fab.compiler.publishing import publish
from d2fab.compiler.stages import LayerStages, layer_stages_for
from d2fab.data.datasets import Dataset, is_at_hand
from d2fab.design.file import design_error
from d2fab.design.kinds import FINE_MODEL, MASK_MODEL
from d2fab.design.machine import CPU, Machine
from d2fab.design.plate import Levels
from d2fab.design.source import Source
from d2fab.errors import InputError
from d2fab.report.model import Adaptation, Report
from d2fab.runtime.progress import Progress

if TYPE_CHECKING:  # torch loads only if light is simulated
    from d2fab.compiler.foreign.trial import LayerTrial


@dataclass(frozen=True)
class ImportOptions:
    """What to do with the layers.

    Attributes:
        adapt: Whether to train them further, in the model that judges the build.
        check: Whether to simulate the files at once, if the data are at hand.
        machine: The processor and the budget of memory.
        forget_settings: Whether to drop the settings that are stored in the folder.
    """

    adapt: bool = False
    check: bool = True
    machine: Machine = CPU
    forget_settings: bool = False


def import_layers(
    source: Source,
    kind: str,
    paths: Sequence[Path],
    folder: Path | None,
    overrides: Mapping[str, object],
    progress: Progress,
    options: ImportOptions,
) -> Path:
    """Round the layers to the design's levels and export them. With data at hand, check them as a build does.

    Args:
        source: The design.
        kind: What the files' numbers are: "levels", "thickness" or "phase".
        paths: One file with all layers, or one for each.
        folder: Where to build, if not in exports/NAME.
        overrides: Dotted keys that replace the design's.
        progress: Gets the notes and warnings.
        options: What else to do.

    Returns:
        The build's folder.
    """
    if not paths:
        raise InputError(f"{kind}: give at least one file")
    if options.adapt and not options.check:
        raise InputError("adapted layers are always checked; give only one of --adapt and --no-check")
    planner = partial(make_plan, source, data_needed=options.adapt)
    design = planner(overrides).design
    problem = "a digital network has no trained layers to import; run `d2fab build`, or remove this table"
    stages_class = layer_stages_for(design, design_error(source, [("unitary", problem)]))
    if options.adapt and design.detectors.is_camera:
        problem = "a hybrid network's layers are imported as they are, and get a new head; leave out --adapt"
        raise design_error(source, [("detectors.scheme", problem)])
    folder = folder or Path("exports", design.name)
    require_replaceable(folder, by_own_layers=True)  # before the wait for the layers' constants
    if options.adapt:
        has_relief = design.check.thick and design.hardware.has_relief
        overrides = {**overrides, "train.model": FINE_MODEL if has_relief else MASK_MODEL}
    plan, carried = carry_settings(folder, source, overrides, planner, options.forget_settings)
    plan = plan.for_new_layers().on(options.machine)
    can_simulate, data = _data_to_simulate(plan, options.adapt, progress)

    def trial() -> LayerTrial:
        from d2fab.compiler.foreign.trial import trial_for

        return trial_for(plan, data)

    def trial_of_constants() -> LayerTrial:
        progress.note("Choosing each layer's constant phase")
        return trial()

    can_score = can_simulate and not design.detectors.is_camera  # a camera has no head until the levels are known
    levels, origin = read_layers(paths, kind, plan.geometry, progress.warn, trial_of_constants if can_score else None)
    with new_build(Request(plan, carried, folder, progress), Report(imported=origin)) as compilation:
        if can_simulate:
            compilation.load_data = lambda: data
        stages = stages_class(compilation)
        if options.adapt:
            finish(stages, _adapted(stages, levels, trial()), start=levels)
        elif can_simulate and options.check:
            compilation.add(stages.adopt(levels))
            finish(stages, levels)
        else:
            stages.save_network(levels)
            for name in plan.design.export.formats():
                compilation.add(stages.export(levels, name))
            publish(compilation, levels, measured={}, unchanged={})
    return folder


def _data_to_simulate(plan: Plan, needed: bool, progress: Progress) -> tuple[bool, Dataset | None]:
    """Return whether light can be simulated, and the data set if the task has one.

    Unless the data are `needed`, nothing is downloaded, and an obstacle only leaves the layers without figures.
    """
    name = plan.design.input.dataset
    if name is not None and not needed and not is_at_hand(name):
        progress.note(f"The data set {name} is not at hand, so the layers will not be simulated")
        return False, None
    try:
        plan.check_memory()
        return True, plan.load_data()
    except InputError as error:
        if needed:
            raise
        progress.warn(f"the layers will not be simulated: {error}")
        return False, None


def _adapted(stages: LayerStages, given: Levels, trial: LayerTrial) -> Levels:
    """Train from the given levels, and return the result unless it does worse on the validation pictures."""
    compilation = stages.compilation
    plan = compilation.plan
    trained = stages.train(given)
    training = compilation.report.training
    assert training and compilation.report.imported, "the layers were imported, and then trained"

    def score(levels: Levels) -> float:
        return trial.score(stages.judged_in(trial.model, levels).system)

    after = score(trained)
    before = score(given)
    adaptation = Adaptation(
        model=trial.model,
        steps=training.steps,
        score_before=stages.score_in(trial.model, given),
        validation_before=before,
        validation_after=after,
        used=training.steps > 0 and plan.design.task.score.meets(after, before),
    )
    compilation.add(Report(imported=compilation.report.imported.model_copy(update={"adaptation": adaptation})))
    if adaptation.used:
        return trained
    compilation.warnings.append("training did not improve the layers, so they are exported as they were imported")
    compilation.discard("training")
    compilation.add(stages.adopt(given))
    return given
