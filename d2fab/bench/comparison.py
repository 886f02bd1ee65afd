"""Measurements beside what a build expects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from d2fab.bench.diagnosis import Account
from d2fab.bench.records import EXPLAINED, Table
from d2fab.bench.sensor import Array, true_powers
from d2fab.optics.design_system import DesignSystem


@dataclass(frozen=True)
class Compared:
    """The measured light and the expected. The first four are [object, detector], with NaN for a missing reading.

    Attributes:
        measured: The readings, in their own unit.
        expected: The same by the simulation, with the gains and offsets that were fitted.
        net: The readings without those gains and offsets.
        powers: The simulated powers, in the detectors' unit.
        mismatch: The rms share of the measured pattern that the expected light does not explain.
        blunders: A sentence for each that was recognised.
        pictures: For a camera, the light as "measured" and as "expected", each as [object, row, col].
    """

    measured: Array
    expected: Array
    net: Array
    powers: Array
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

    powers = true_powers(system, sensor.objects)
    axis = 1 if sensor.has_own_exposures else None
    present = np.where(np.isnan(net), 0, powers).sum(axis, keepdims=True)
    scale = np.nansum(net, axis, keepdims=True) / np.where(present > 0, present, 1)
    faults = sensor.faults(explanation) if is_explained else []
    return Compared(
        measured=measured,
        expected=scale * powers * gains + offsets,
        net=net,
        powers=powers,
        mismatch=sensor.explain(light, errors).mismatch(),
        blunders=(*account.on_bench, *account.in_files, *faults),
        pictures=sensor.pictures_beside(light, errors),
    )


def classes_of(readings: Array, system: DesignSystem) -> tuple[int | None, ...]:
    """Return the class that each row of readings gives, through any head. A row that lacks one has None."""
    best = system.detectors.scores(torch.from_numpy(np.nan_to_num(readings).clip(0))).argmax(1).tolist()
    return tuple(None if np.isnan(row).any() else read for row, read in zip(readings, best, strict=True))


def as_table(values: Sequence[Sequence[float]] | Array) -> Table:
    """Return readings as the report holds them."""
    return tuple(tuple(None if np.isnan(value) else float(f"{value:.5g}") for value in row) for row in values)
