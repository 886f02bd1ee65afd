"""The training loop. A run that is stopped and resumed ends with the same levels as an unbroken one."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.kernel.fused import release_memory
from d2fab.optics.network import Network
from d2fab.progress import Progress
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.loss import roughness
from d2fab.train.methods import NO_MEMORY, OnImages, OnModes, choose_method
from d2fab.train.recipe import RETRAINS_FROM, Recipe

_SECONDS_BETWEEN_CHECKPOINTS = 2


class Diverged(ArithmeticError):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class Trained:
    levels: Levels
    facts: dict[str, object]


def hold_out_validation(design: Design, whole: Split) -> tuple[Split, Split]:
    """The pictures to train on, and the rest."""
    order = generator(design.seed, Stream.SPLIT).permutation(len(whole))
    held_out, kept = np.split(order, [math.ceil(design.train.validation * len(whole))])
    return Split(whole.pictures[kept], whole.labels[kept]), Split(whole.pictures[held_out], whole.labels[held_out])


@dataclass(frozen=True)
class Restart:
    """Levels that were trained before, and the measured thickness of those plates that must stay as they are."""

    levels: Levels
    kept: Mapping[int, NDArray[np.float64]]


def train(
    design: Design,
    geometry: Geometry,
    split: Split,
    checkpoint: Path,
    progress: Progress,
    restart: Restart | None = None,
) -> Trained:
    """Continues from `checkpoint` if it exists, and leaves the final state there."""
    # Each pixel starts somewhere else within its level, so that they do not all change level at once.
    dither = generator(design.seed, Stream.START).uniform(-0.49, 0.49, (geometry.layers, *geometry.grid.shape))
    start = restart.levels if restart else Recipe(design.train).first_levels(geometry)
    network = Network(geometry, start + dither, design.train.model, restart.kept if restart else None)
    steps = range(int(RETRAINS_FROM * design.train.steps) if restart else 0, design.train.steps)
    state = Checkpoint.load(checkpoint)
    if state is None:
        if checkpoint.exists():
            progress.warn(f"{checkpoint} is damaged; training starts again")
        phase = network.phase.detach().numpy().copy()
        state = Checkpoint(phase, np.zeros_like(phase), np.zeros_like(phase), np.zeros((0, 2)), NO_MEMORY, {})
    else:
        progress.note(f"Resuming from step {state.step} of {len(steps)}")
        network.phase.data.copy_(torch.from_numpy(state.phase))
    if state.step < len(steps):
        plane = ObjectPlane(geometry.grid, design.input, design.robustness)
        method = choose_method(design, plane, split, network, progress)
        method.memory, against = state.memory, ", against the workshop's errors" if design.train.errors else ""
        progress.note(f"Training {design.train.model} plates on {method.description}{against}")
        state = _descend(design, network, method, steps, state, checkpoint, progress)
        release_memory()
    curve = {"loss": state.curve[:, 0].round(5).tolist(), "batch_accuracy": state.curve[:, 1].round(5).tolist()}
    levels = network.levels().numpy().astype(np.min_scalar_type(geometry.plate.top_level))
    if restart:
        levels[list(restart.kept)] = restart.levels[list(restart.kept)]
    return Trained(levels, state.facts | {"steps": state.step} | curve)


def _descend(
    design: Design,
    network: Network,
    method: OnImages | OnModes,
    steps: range,
    state: Checkpoint,
    path: Path,
    progress: Progress,
) -> Checkpoint:
    recipe = Recipe(design.train)
    peak = recipe.peak_rate(method.learning_rate)
    # A pixel's gradient is tiny, so the usual epsilon would stall the dimly lit ones.
    optimiser = torch.optim.Adam([network.phase], peak, betas=(0.9, 0.99), eps=1e-12)
    moments = optimiser.state[network.phase] = {
        "step": torch.tensor(float(state.step)),
        "exp_avg": torch.tensor(state.first_moment),
        "exp_avg_sq": torch.tensor(state.second_moment),
    }
    saved_at = -math.inf
    try:
        with progress.task("Training", len(steps), state.step) as advance:
            for step in steps[state.step :]:
                done = (step + 1) / steps.stop
                optimiser.zero_grad()
                network.softness = recipe.softness(done)
                seen = method.differentiate(step, done)
                if design.train.smoothness != "auto":
                    (design.train.smoothness * roughness(network.phase)).backward()
                if network.phase.grad is None or not network.phase.grad.isfinite().all():
                    raise Diverged(f"the gradient is not finite at step {step + 1}")
                optimiser.param_groups[0]["lr"] = peak * recipe.rate(step, steps)
                optimiser.step()
                network.keep_in_range(recipe.may_wrap(done))
                # A copy, so that Ctrl-C in the middle of the next step still has a whole state to save.
                tensors = network.phase.detach(), moments["exp_avg"], moments["exp_avg_sq"]
                phase, first, second = (tensor.numpy().copy() for tensor in tensors)
                curve = np.append(state.curve, [[seen.cross_entropy, seen.accuracy]], axis=0)
                state = Checkpoint(phase, first, second, curve, method.memory, method.facts | {"learning_rate": peak})
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    state.save(path)
                    saved_at = time.monotonic()
                advance(f"loss {seen.cross_entropy:.3f}, batch accuracy {seen.accuracy:.1%}")
    finally:
        state.save(path)
    return state
