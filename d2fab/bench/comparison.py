"""Measurements beside what a build expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from d2fab.bench.diagnosis import Account
from d2fab.bench.records import EXPLAINED, Table
from d2fab.bench.sensor import Array
from d2fab.optics.design_system import DesignSystem


@dataclass(frozen=True)
class Compared:
    """The figures of `Comparison` that come from the light. That class explains them.

    Attributes:
        read_without_gains: The class of each object, once the gains and offsets are taken out of its readings.
        pictures: For a camera, the first few as "measured" and as "expected", each as [object, row, col].
    """

    measured: Table
    expected: Table
    read_as: tuple[int | None, ...]
    read_without_gains: tuple[int | None, ...]
    expected_as: tuple[int, ...]
    mismatch: float
    blunders: tuple[str, ...]
    pictures: dict[str, Array]


def compare(account: Account, system: DesignSystem) -> Compared:
    """Set the light of a `system` beside the measurements.

    The gains and offsets come from the `account`. Fitted to light that may be far off, they would hide the difference.
    """
    sensor = account.problem.sensor
    errors = account.errors
    light = sensor.light(system)
    explanation = account.problem.explain(errors)
    detectors = len(system.geometry.detectors)
    is_explained = account.mismatch <= EXPLAINED
    gains, offsets = sensor.response(explanation) if is_explained else (np.ones(detectors), np.zeros(detectors))
    measured = sensor.readings(errors)
    net = (measured - offsets) / gains

    weighted = system.detectors.powers(system.on_detectors(sensor.objects)).double().numpy(force=True)
    powers = weighted / [each.sensitivity for each in system.geometry.detectors]
    axis = 1 if sensor.has_own_exposures else None
    present = np.where(np.isnan(net), 0, powers).sum(axis, keepdims=True)
    scale = np.nansum(net, axis, keepdims=True) / np.where(present > 0, present, 1)
    bench = system.geometry.bench
    weights = np.array([bench.weight(number) for number in range(detectors)])
    intended = [each.sensitivity for each in account.problem.model.geometry.detectors]

    def classes(readings: Array) -> tuple[int | None, ...]:
        best = system.detectors.scores(torch.from_numpy(np.nan_to_num(readings).clip(0))).argmax(1).tolist()
        return tuple(None if np.isnan(row).any() else read for row, read in zip(readings, best, strict=True))

    faults = sensor.faults(explanation) if is_explained else []
    return Compared(
        measured=_table(measured),
        expected=_table(scale * powers * gains + offsets),
        read_as=classes(measured * weights),
        read_without_gains=classes(net * intended),
        expected_as=tuple(system.detectors.scores(torch.from_numpy(weighted)).argmax(1).tolist()),
        mismatch=sensor.explain(light, errors).mismatch(),
        blunders=(*account.on_bench, *account.in_files, *faults),
        pictures=sensor.pictures_beside(light, errors),
    )


def _table(values: Sequence[Sequence[float]] | Array) -> Table:
    return tuple(tuple(None if np.isnan(value) else float(f"{value:.5g}") for value in row) for row in values)
