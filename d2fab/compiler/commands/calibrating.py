"""`d2fab calibrate`: fit the bench's errors to measurements, and store them in the build."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from d2fab.bench.records import EXPLAINED, Bench
from d2fab.compiler.commands.reopening import add_to_build, reopened
from d2fab.compiler.measurements import Measurements, read_measurements, require_bench
from d2fab.compiler.stored import BENCH, COMPARED, Stored, read_build
from d2fab.design.machine import CPU, Machine
from d2fab.design.schema import Robustness
from d2fab.errors import InputError, Unexplained
from d2fab.report.model import Report
from d2fab.runtime.progress import Progress

if TYPE_CHECKING:
    from d2fab.bench.calibration import Calibration

_UNCHANGED = "Nothing was stored, and any earlier calibration stays as it was."


def calibrate(
    folder: Path, readings: Path | None, camera: Path | None, progress: Progress, machine: Machine = CPU
) -> Bench:
    """Calibrate from a table of `readings` or a `camera`'s pictures.

    Raises:
        Unexplained: If the bench has a blunder that must be put right, or no bench explains the measurements.
    """
    with reopened(folder) as space:
        stored = read_build(folder)
        require_bench(stored, "calibrate")
        measurements = read_measurements(stored, readings, camera, progress)
        space.claim([BENCH])
        from d2fab.bench import advice, calibration
        from d2fab.bench.findings import Findings
        from d2fab.compiler.on_bench import on_bench

        build = on_bench(stored, machine)
        scorer = build.scorer()  # first, so that missing data is reported before the fit
        sensor = measurements.sensor
        problem, unknowns = build.problem(sensor)
        _require_enough(stored, measurements, sensor.fewest_objects(unknowns))
        result = calibration.calibrate(problem, unknowns, build.rng(), progress)
        if result.posterior is None:
            raise Unexplained(_why_not(result, measurements))
        findings = Findings(result.posterior, stored.plan.geometry)
        errors = findings.errors

        progress.note("Working out what would help most")
        steps = advice.best_steps(build.model, errors, findings.uncertainty, scorer)
        at_the_end = build.judged(sum((step.change for step in steps), errors)).system
        as_it_stands = build.inference(errors)
        figures = as_it_stands.evaluate(Robustness())
        values, intervals = findings.values_and_intervals()
        explanation = result.posterior.problem.explain(result.posterior.fit.errors)
        bench = Bench(
            **dict(values),
            uncertainty=intervals,
            errors=errors.values,
            file=measurements.path.resolve().name,
            dark_offset=() if sensor.has_own_exposures else tuple(findings.dark_offsets.tolist()),
            objects=len(sensor),
            held_out=result.held_out,
            mismatch=result.mismatch,
            strays=tuple(measurements.names[number] for number in result.strays),
            blunders=(*result.account.in_files, *result.posterior.problem.sensor.faults(explanation)),
            confounded=findings.confounded(),
            unseen=findings.unseen(),
            score=figures.score,
            other_figures=figures.others,
            model=as_it_stands.model_words,
            advice=advice.with_scores(steps, build.model, errors, at_the_end, scorer),
        )
        uncertainty = findings.uncertainty
        np.savez_compressed(space.staged / BENCH, keys=uncertainty.keys, deviations=uncertainty.deviations)
        report, ending = _without_bench(stored.report)
        add_to_build(stored, space, progress, report.updated(Report(bench=bench)), ending)
    return bench


def forget_bench(folder: Path, progress: Progress) -> None:
    """Take the calibration out of a build."""
    with reopened(folder) as space:
        stored = read_build(folder)
        if stored.report.bench is None:
            raise InputError(f"--forget: {folder} has not been calibrated")
        add_to_build(stored, space, progress, *_without_bench(stored.report))


def _require_enough(stored: Stored, measurements: Measurements, fewest: int) -> None:
    """Some wrong bench explains any few readings, and layers that are trained for it do worse than before."""
    count = len(measurements.names)
    if count >= fewest:
        return
    if 0 < stored.plan.design.task.input_count(stored.plan.geometry) < fewest:
        raise InputError(
            f"{measurements.path} has too few readings for a fit, since many a wrong bench would explain them too. "
            "`d2fab compare` takes them as they are; to calibrate, give a camera's pictures with --camera FOLDER"
        )
    raise InputError(f"{measurements.path} has too few objects for a fit: {count}. Give {fewest} or more")


def _without_bench(report: Report) -> tuple[Report, list[str]]:
    """Return the report without its calibration and any comparison with that, and the files that end with them."""
    if report.comparison and report.comparison.against == "bench":
        return report.without("bench", "comparison"), [BENCH, COMPARED]
    return report.without("bench"), [BENCH]


def _why_not(result: Calibration, measurements: Measurements) -> str:
    if result.account.on_bench:
        blunders = (*result.account.on_bench, *result.account.in_files)
        return "\n".join([*blunders, "Put that right, and measure again.", _UNCHANGED])
    held_out = f", in the {result.held_out} objects that it was not fitted to" if result.held_out else ""
    return (
        f"The model does not explain the measurements in {measurements.path}. "
        f"Its best fit leaves {result.mismatch:.0%} of their pattern{held_out}; up to {EXPLAINED:.0%} would do.\n"
        "Check that they are of this build and of the objects that they name, and that the light is well above the "
        "noise. If the parts may be far from their places, follow bench/alignment.html first.\n"
        f"{_UNCHANGED}"
    )
