"""`d2fab retrain --bench`: train for the bench as it was calibrated."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from d2fab.bench.records import TrainedFor
from d2fab.compiler.commands.new_build import Request, finish, new_build
from d2fab.compiler.commands.retraining import plan_to_retrain, what_carries_over
from d2fab.compiler.measurements import require_bench
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import Stored, read_build
from d2fab.design.bench import BenchErrors
from d2fab.design.machine import CPU, Machine
from d2fab.errors import InputError
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks


def retrain_for_bench(
    source: Path,
    folder: Path,
    keep: Collection[int],
    overrides: Mapping[str, object],
    progress: Progress,
    machine: Machine = CPU,
    ranks: Ranks = ALONE,
    forget_settings: bool = False,
) -> None:
    """Make a new build in `folder` for the bench that is stored in `source`. The layers `keep` count from 1."""
    stored = read_build(source, overrides, retraining=True)
    require_bench(stored, "retrain --bench")
    if stored.report.bench is None:
        raise InputError(f"--bench: {source} has not been calibrated; run `d2fab calibrate` on it first")
    kept = _kept_layers(stored, keep)
    known = what_carries_over(stored, folder)
    plan, carried = plan_to_retrain(stored, folder, overrides, progress, forget_settings)
    from d2fab.bench import remedies
    from d2fab.compiler.on_bench import on_bench

    build = on_bench(read_build(source), machine)
    errors = stored.bench_errors.without(".weight")
    layers = stored.plan.geometry.layers
    record = {"score_before": stored.report.bench.score, "kept": tuple(layer + 1 for layer in kept)}
    keeps_all = len(kept) == layers
    weights = build.readout_weights(errors, progress) if keeps_all else ()
    scorer = build.scorer()
    if stored.plan.geometry.hardware.has_relief and layers > 1:
        progress.note("Trying which plate would help most if it alone were made again")
        record["alone"] = remedies.each_plate_alone(build.model, errors, scorer)
    start = None
    if not keeps_all:
        is_periodic = stored.plan.design.layers.cell is not None
        start = remedies.starting_levels(build.model, stored.levels, errors, kept, scorer, is_periodic)
    else:
        record |= {"weights": weights} if weights else {"head_only": True}
        errors += BenchErrors.of({f"detector{number + 1}.weight": weight - 1 for number, weight in enumerate(weights)})
        known = known.updated(Report(training=stored.report.training))

    geometry = replace(plan.geometry.with_errors(errors), uncertainty=stored.bench_uncertainty())
    request = Request(replace(plan, geometry=geometry).on(machine), carried, folder, progress, ranks)
    known = known.updated(Report(trained_for=TrainedFor.model_validate(record | {"errors": errors.values})))
    with new_build(request, known, stored.kept) as compilation:
        stages = stages_for(plan.design)(compilation)
        if start is None:
            compilation.add(stages.adopt(stored.levels))
            finish(stages, stored.levels)
        else:
            finish(stages, stages.train(start), start)


def _kept_layers(stored: Stored, keep: Collection[int]) -> list[int]:
    """Return them from 0. Plates that were scanned and kept before stay too."""
    layers = stored.plan.geometry.layers
    for number in keep:
        if isinstance(number, bool) or number not in range(1, layers + 1):
            raise InputError(f"--keep {number}: give the number of a plate, from 1 to {layers}")
    return sorted({*(number - 1 for number in keep), *stored.kept})
