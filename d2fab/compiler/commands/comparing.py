"""`d2fab compare`: set measurements beside what the build expects, and look for blunders."""

from pathlib import Path
from typing import Any

import numpy as np

from d2fab.bench.files import has_readings
from d2fab.bench.records import Comparison
from d2fab.compiler.commands.reopening import add_to_build, reopened
from d2fab.compiler.measurements import read_measurements, require_bench
from d2fab.compiler.stored import COMPARED, read_build
from d2fab.design.machine import CPU, Machine
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress

_SHOWN = 5  # of a camera's pictures


def compare(
    folder: Path,
    readings: Path | None,
    camera: Path | None,
    progress: Progress,
    machine: Machine = CPU,
    as_designed: bool = False,
) -> Comparison:
    """Compare a table of `readings` or a `camera`'s pictures, and put the result into the build's report.

    The expected light is that of the stored bench, if there is one and `as_designed` is false.
    """
    with reopened(folder) as space:
        stored = read_build(folder)
        require_bench(stored, "compare")
        measurements = read_measurements(stored, readings, camera, progress)
        from d2fab.bench import comparison
        from d2fab.bench.diagnosis import diagnose, without_diagnosis
        from d2fab.compiler.on_bench import on_bench

        build = on_bench(stored, machine)
        sensor = measurements.sensor
        problem, unknowns = build.problem(sensor)
        is_enough = len(sensor) >= sensor.fewest_objects(unknowns)
        if is_enough:
            progress.note("Looking for blunders")
            rng = build.rng()
            account = diagnose(problem, unknowns, rng.permutation(len(sensor))[: sensor.enough_to_search], rng)
        else:
            account = without_diagnosis(problem)
        uses_bench = stored.report.bench is not None and not as_designed
        errors = stored.bench_errors if uses_bench else stored.plan.geometry.bench
        system = build.judged(errors).system
        compared = comparison.compare(account, system)

        is_read = has_readings(stored.plan.design, stored.plan.geometry)
        record = Comparison(
            file=measurements.path.resolve().name,
            against="bench" if uses_bench else "design",
            objects=measurements.names,
            measured=comparison.as_table(compared.measured) if is_read else (),
            expected=comparison.as_table(compared.expected) if is_read else (),
            **build.in_own_terms(measurements, compared, system),
            mismatch=compared.mismatch,
            least_mismatch=min(account.problem.mismatch(account.errors), compared.mismatch) if is_enough else None,
            blunders=compared.blunders,
        )
        if compared.pictures:
            space.claim([COMPARED])
            pictures: dict[str, Any] = {
                name: each[:_SHOWN].astype(np.float32) for name, each in compared.pictures.items()
            }
            np.savez_compressed(space.staged / COMPARED, **pictures)
        add_to_build(stored, space, progress, stored.report.updated(Report(comparison=record)), ending=[COMPARED])
    return record
