"""What training minimises."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from d2fab.optics.detectors import DetectorArray

_TEMPERATURE = 10


def summed_loss(detectors: DetectorArray, powers: Tensor, labels: Tensor) -> tuple[Tensor, int]:
    """The cross-entropy, summed over the objects, and how many of them were classified correctly."""
    scores = detectors.scores(powers)
    return cross_entropy(_TEMPERATURE * scores, labels, reduction="sum"), int((scores.argmax(1) == labels).sum())
