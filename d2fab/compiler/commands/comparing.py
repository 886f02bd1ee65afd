"""`d2fab compare`: set measurements beside what the build expects, and look for blunders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.bench.records import Accuracy, Comparison
from d2fab.compiler.commands.reopening import add_to_build, reopened
from d2fab.compiler.measurements import read_measurements, require_classifier
from d2fab.compiler.stored import COMPARED, read_build
from d2fab.design.machine import CPU, Machine
from d2fab.report.chance import wilson_interval
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress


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
        require_classifier(stored, "compare")
        measurements = read_measurements(stored, readings, camera, progress)
        from d2fab.bench import comparison
        from d2fab.bench.diagnosis import diagnose, without_diagnosis
        from d2fab.compiler.on_bench import OnBench

        build = OnBench(stored, machine)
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
        compared = comparison.compare(account, build.judged(errors).system)

        classes = measurements.classes
        counted = [None if read is None else own for own, read in zip(classes, compared.read_as, strict=True)]
        record = Comparison(
            file=measurements.path.resolve().name,
            against="bench" if uses_bench else "design",
            objects=measurements.names,
            classes=classes,
            measured=compared.measured,
            expected=compared.expected,
            read_as=compared.read_as,
            expected_as=compared.expected_as,
            accuracy=_accuracy(counted, compared.read_as),
            accuracy_without_gains=_accuracy(counted, compared.read_without_gains),
            accuracy_expected=_accuracy(counted, compared.expected_as),
            mismatch=compared.mismatch,
            least_mismatch=min(account.problem.mismatch(account.errors), compared.mismatch) if is_enough else None,
            blunders=compared.blunders,
        )
        if compared.pictures:
            space.claim([COMPARED])
            pictures: dict[str, Any] = {name: each.astype(np.float32) for name, each in compared.pictures.items()}
            np.savez_compressed(space.staged / COMPARED, **pictures)
        add_to_build(stored, space, progress, stored.report.updated(Report(comparison=record)), ending=[COMPARED])
    return record


def _accuracy(classes: Sequence[int | None], read: Sequence[int | None]) -> Accuracy | None:
    is_right = [own == each for own, each in zip(classes, read, strict=True) if own is not None]
    if not is_right:
        return None
    interval = wilson_interval(sum(is_right) / len(is_right), len(is_right))
    return Accuracy(right=sum(is_right), objects=len(is_right), interval=interval)
