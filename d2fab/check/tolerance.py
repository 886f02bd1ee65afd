"""Monte Carlo over the workshop's errors."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.check.trial import Trial
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.fab.process import MadeStack, draw_made_stack
from d2fab.optics.plates import blurred_transmission, rotate
from d2fab.optics.stack import Stack
from d2fab.progress import Progress


@dataclass(frozen=True)
class Draws:
    """`truncation` is the first draw's accuracy on modes minus that on whole images; None if no modes were used."""

    accuracies: list[float]
    truncation: float | None


def simulate_made_stacks(
    design: Design, geometry: Geometry, thickness: NDArray[np.float64], trial: Trial, progress: Progress
) -> Draws:
    accuracies: list[float] = []
    truncation = None
    basis = trial.approximate_basis() if design.check.draws > 1 else None
    with progress.task("Tolerance", design.check.draws) as advance:
        for draw in range(design.check.draws):
            made = draw_made_stack(geometry, thickness, design.process, generator(design.seed, Stream.WORKSHOP, draw))
            stack, plates = Stack(made.geometry, made.offsets), made_plates(made)
            accuracies.append(trial.accuracy(stack, (basis or trial).powers(stack, plates)))
            if basis and draw == 0:
                truncation = accuracies[0] - trial.accuracy(stack, trial.powers(stack, plates))
            advance(f"mean accuracy {np.mean(accuracies):.2%}")
    return Draws(accuracies, truncation)


def made_plates(made: MadeStack) -> Tensor:
    plate, blur = made.geometry.plate, made.blur / made.geometry.grid.pitch
    upright = [blurred_transmission(torch.from_numpy(heights), plate, blur) for heights in made.thickness]
    return torch.stack([rotate(each, float(angle)) for each, angle in zip(upright, made.rotations, strict=True)])
