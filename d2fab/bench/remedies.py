"""What a retraining for a bench works out before it trains: where to start, and what would help without it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import shift

from d2fab.bench.model import BenchModel
from d2fab.bench.scoring import Scorer, cross_entropy
from d2fab.design.bench import BenchErrors
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.surfaces import phasor
from d2fab.tolerance.posed import PosedTestSet

_TRIAL_STEPS = 12
_TRIAL_RATE = 0.15  # radians a step
_WEIGHT_COST = 0.01  # of the mean squared logarithm of the weights, which keeps a useless detector's in bounds


def starting_levels(
    model: BenchModel, levels: Levels, errors: BenchErrors, kept: Collection[int], scorer: Scorer, is_periodic: bool
) -> Levels:
    """Return the levels to retrain from.

    Training moves a pattern across its plate only slowly. So each is first moved back by whole pixels, to line up with
    the object, the detectors or a kept plate, whichever scores best. A modulator's new flatness error is taken off too.
    Layers that are periodic are not moved, since that would break their cells at the edge.
    """
    geometry = model.geometry
    news = errors - geometry.bench
    offsets = news.offsets(geometry.layers)[:, :2]
    free = [layer for layer in range(geometry.layers) if layer not in kept]

    def lined_up(reference: np.ndarray) -> Levels:
        moved = levels.copy()
        for layer in free:
            right, up = np.rint((reference - offsets[layer + 1]) / geometry.grid.pitch) * (not is_periodic)
            moved[layer] = _flattened(
                shift(levels[layer], (-up, right), order=0, mode="nearest"), layer, news, geometry
            )
        return moved

    def score(candidate: Levels) -> float:
        thickness = model.thickness.copy()
        thickness[free] = geometry.hardware.as_shown(geometry, geometry.plate.thickness(candidate[free]))[1]
        return scorer.merit(replace(model, thickness=thickness).quick(errors))

    references = (offsets[0], offsets[-1], *(offsets[layer + 1] for layer in kept))
    return max([levels, *map(lined_up, references)], key=score)


def _flattened(levels: Levels, layer: int, errors: BenchErrors, geometry: Geometry) -> Levels:
    if not errors.having("flatness"):
        return levels
    grid = geometry.grid
    plate = geometry.plate
    x, y = grid.centres()
    path = errors.flatness(layer, 2 * x / grid.width, 2 * y / grid.height) / plate.exponent.imag
    relief = (plate.thickness(levels) - plate.bottom - path + plate.step / 2) % plate.wave_thickness - plate.step / 2
    return plate.nearest_level(plate.bottom + relief).astype(levels.dtype)


def each_plate_alone(model: BenchModel, errors: BenchErrors, scorer: Scorer) -> tuple[float, ...]:
    """Return the gain in score if only one plate were made again, for each, by short trials on equivalent masks."""
    before = scorer.trial_score(model.quick(errors))
    gains = []
    for is_own in torch.eye(model.geometry.layers)[:, :, None, None]:
        phase = torch.zeros(model.geometry.grid.shape, requires_grad=True)
        optimiser = torch.optim.Adam([phase], _TRIAL_RATE, betas=(0.7, 0.9), eps=1e-12)
        for step in range(_TRIAL_STEPS):
            optimiser.param_groups[0]["lr"] = _TRIAL_RATE * (1 - step / _TRIAL_STEPS)
            optimiser.zero_grad()
            scorer.trial_loss(model.quick(errors, phasor(is_own * phase))).backward()
            optimiser.step()
        gains.append(scorer.trial_score(model.quick(errors, phasor(is_own * phase.detach()))) - before)
    return tuple(gains)


def detector_weights(system: DesignSystem, training: PosedTestSet, validation: PosedTestSet) -> tuple[float, ...]:
    """Return the factors on the readings that classify best. They are 1 unless validation shows a clear gain."""
    powers = training.powers(system).double()
    logarithms = torch.zeros(powers.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([logarithms], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = cross_entropy(system.detectors, powers * logarithms.exp(), training.labels)
        value = value + _WEIGHT_COST * logarithms.square().mean()
        value.backward()
        return value

    optimiser.step(loss)
    weights = (logarithms - logarithms.mean()).detach().exp().round(decimals=3)
    unweighted = validation.powers(system)
    before = validation.is_right(system, unweighted)
    after = validation.is_right(system, unweighted * weights)
    # By chance alone, the pictures that are won less those that are lost would scatter by the root of their number.
    helps = after.sum() - before.sum() > (before != after).sum().sqrt()
    return tuple(weights.tolist()) if helps else (1.0,) * len(weights)
