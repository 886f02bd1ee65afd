"""How well layers classify on a bench, quickly enough to compare dozens of benches."""

import torch
from torch import Tensor

from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import DetectorArray
from d2fab.tolerance.posed import PosedTestSet

_SHARPNESS = 12  # about where training ends


def cross_entropy(detectors: DetectorArray, powers: Tensor, labels: Tensor) -> Tensor:
    """Return training's loss for these powers [objects, detectors], without its term for light."""
    return torch.nn.functional.cross_entropy(_SHARPNESS * detectors.scores(powers), labels)


def soft_accuracy(pictures: PosedTestSet, system: DesignSystem) -> float:
    """Return the mean probability of the right class, from basis images. Unlike a count, it feels any change."""
    scores = system.detectors.scores(pictures.approximate_basis.powers(system))
    return float((_SHARPNESS * scores).softmax(1).gather(1, pictures.labels[:, None]).mean())
