"""What training minimises."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from d2fab.optics.detectors import DetectorArray

# Blunt scores ask for wide margins, which survive fabrication. Sharp ones then go after the last few objects.
_FIRST_SHARPNESS, _LAST_SHARPNESS = 8, 22


def summed_loss(detectors: DetectorArray, powers: Tensor, labels: Tensor, done: float) -> tuple[Tensor, int]:
    """The cross-entropy, summed over the objects, and how many of them were classified correctly."""
    scores = detectors.scores(powers)
    sharpness = _FIRST_SHARPNESS * (_LAST_SHARPNESS / _FIRST_SHARPNESS) ** done
    return cross_entropy(sharpness * scores, labels, reduction="sum"), int((scores.argmax(1) == labels).sum())
