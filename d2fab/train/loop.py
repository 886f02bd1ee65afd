"""The training loop. A run that is stopped and resumed ends with the same levels as an unbroken one."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.network import Network
from d2fab.progress import Progress
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.methods import OnImages, OnModes, choose_method

_WARM_UP = 0.1  # share of the steps
_HARDENS_BETWEEN = 0.5, 0.7  # shares of the steps
_SECONDS_BETWEEN_CHECKPOINTS = 2


class Diverged(ArithmeticError):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class Trained:
    levels: NDArray[np.uint8]
    facts: dict[str, object]


def hold_out_validation(design: Design, whole: Split) -> tuple[Split, Split]:
    """The pictures to train on, and the rest."""
    order = generator(design.seed, Stream.SPLIT).permutation(len(whole))
    held_out, kept = np.split(order, [math.ceil(design.train.validation * len(whole))])
    return Split(whole.pictures[kept], whole.labels[kept]), Split(whole.pictures[held_out], whole.labels[held_out])


def train(design: Design, geometry: Geometry, split: Split, checkpoint: Path, progress: Progress) -> Trained:
    """Continues from `checkpoint` if it exists, and leaves the final state there."""
    # Flat plates, with each pixel somewhere else within its level, so that they do not all change level at once.
    dither = generator(design.seed, Stream.START).uniform(-0.5, 0.5, (geometry.layers, *geometry.grid.shape))
    network = Network(geometry, 2 ** (geometry.plate.bits - 1) + dither)
    state = Checkpoint.load(checkpoint)
    if state is None:
        if checkpoint.exists():
            progress.warn(f"{checkpoint} is damaged; training starts again")
        phase = network.phase.detach().numpy().copy()
        state = Checkpoint(phase, np.zeros_like(phase), np.zeros_like(phase), np.zeros((0, 2)), {})
    else:
        progress.note(f"Resuming from step {state.step} of {design.train.steps}")
        network.phase.data.copy_(torch.from_numpy(state.phase))
    if state.step < design.train.steps:
        plane = ObjectPlane(geometry.grid, design.input, design.robustness)
        method = choose_method(design, plane, split, network, progress)
        progress.note(f"Training on {method.description}")
        state = _descend(design, network, method, state, checkpoint, progress)
    curve = {"loss": state.curve[:, 0].round(5).tolist(), "batch_accuracy": state.curve[:, 1].round(5).tolist()}
    return Trained(network.levels().numpy().astype(np.uint8), state.facts | {"steps": state.step} | curve)


def _descend(
    design: Design, network: Network, method: OnImages | OnModes, state: Checkpoint, path: Path, progress: Progress
) -> Checkpoint:
    steps = design.train.steps
    peak = method.learning_rate if design.train.learning_rate == "auto" else design.train.learning_rate
    # A pixel's gradient is tiny, so the usual epsilon would stall the dimly lit ones.
    optimiser = torch.optim.Adam([network.phase], peak, betas=(0.9, 0.99), eps=1e-12)
    moments = optimiser.state[network.phase] = {
        "step": torch.tensor(float(state.step)),
        "exp_avg": torch.tensor(state.first_moment),
        "exp_avg_sq": torch.tensor(state.second_moment),
    }
    saved_at = -math.inf
    try:
        with progress.task("Training", steps, state.step) as advance:
            for step in range(state.step, steps):
                optimiser.zero_grad()
                network.softness = float(np.interp(step / steps, _HARDENS_BETWEEN, (1, 0)))
                seen = method.differentiate(network, generator(design.seed, Stream.STEP, step), (step + 1) / steps)
                if network.phase.grad is None or not network.phase.grad.isfinite().all():
                    raise Diverged(f"the gradient is not finite at step {step + 1}")
                optimiser.param_groups[0]["lr"] = peak * _schedule(step, steps)
                optimiser.step()
                network.keep_in_range()
                # A copy, so that Ctrl-C in the middle of the next step still has a whole state to save.
                tensors = network.phase.detach(), moments["exp_avg"], moments["exp_avg_sq"]
                phase, first, second = (tensor.numpy().copy() for tensor in tensors)
                curve = np.append(state.curve, [[seen.loss, seen.accuracy]], axis=0)
                state = Checkpoint(phase, first, second, curve, method.facts | {"learning_rate": peak})
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    state.save(path)
                    saved_at = time.monotonic()
                advance(f"loss {seen.loss:.3f}, batch accuracy {seen.accuracy:.1%}")
    finally:
        state.save(path)
    return state


def _schedule(step: int, steps: int) -> float:
    """Up in a straight line, then down to nothing, which lets pixels settle on their levels."""
    return min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1)
