"""Thick plates at nearly the price of thin ones.

Each step sends the basis images through equivalent masks. As the plates drift, a few at a time go through the slices as
well. What the masks got wrong for each one, when it was last looked at, corrects the powers that the loss sees.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.data.basis import BasisImages
from d2fab.optics.assembly import Assembly
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.detectors import DetectorArray, power_ratio
from d2fab.optics.mixing import Mixer
from d2fab.runtime.ranks import Ranks
from d2fab.train.turns import Turns

PowerFactor = Callable[[Tensor], Tensor]  # from coefficients [objects, basis images] to [objects, detectors]

_RENEWED_PER_STEP = 0.04  # the share of the basis images, for a step at the highest learning rate
_FEWEST_PER_STEP = 3


class Correction:
    """The field of each basis image on the detectors, by the slices and by the equivalent masks.

    Attributes:
        fields: Those two, as [2, basis images, detector pixels]. It is empty until the first renewal.
        beyond_slices: What Maxwell's equations add to the first of those, or 0 while that is not known.
    """

    def __init__(self, basis: BasisImages, detectors: DetectorArray, fields: NDArray[np.complex64] | None) -> None:
        self._images = basis.fields
        self._detectors = detectors
        self.fields = (torch.zeros(0) if fields is None else torch.from_numpy(fields)).to(basis.fields.device)
        self.beyond_slices: Tensor | int = 0
        self._heeded: MaxwellDifference | None = None
        self._sizes = basis.sizes
        self._turns = Turns(self._sizes, max(_RENEWED_PER_STEP * len(basis), _FEWEST_PER_STEP))

    @torch.no_grad()
    def renew(self, nominal: Assembly, relief: Tensor, since: float, until: float, ranks: Ranks) -> None:
        """Simulate the basis images whose turn it is, in the stack without errors. The first time, that is all of them.

        `since` and `until` say how far the plates had travelled at the last renewal, and have now: see `Recipe.travel`.
        """
        count = len(self._images)
        due = self._turns.due(since, until, count, known=count if len(self.fields) else 0)
        if not len(due):
            return
        own = self._images[due][ranks.share]
        systems = (nominal.whole(relief), nominal.as_masks(relief))
        renewed = torch.stack([ranks.joined(system.on_detectors(own), len(due)) for system in systems])
        # A new tensor, since the last step's checkpoint still refers to the old one.
        self.fields = self.fields.index_copy(1, due, renewed) if len(self.fields) else renewed

    def heed(self, difference: MaxwellDifference) -> None:
        """Take `beyond_slices` from the latest solves. They change only now and then."""
        if difference is not self._heeded:
            self.beyond_slices = difference.weights(self._images) @ difference.fields
            self._heeded = difference

    def difference(self, count: int) -> Tensor:
        """Return what to add to the masks' fields of the first `count` basis images."""
        by_slices, by_masks = self.fields
        return (by_slices + self.beyond_slices - by_masks)[:count]

    def difference_in_phase_with(self, fields: Tensor) -> Tensor:
        """Return the `difference` for the masks' `fields` [count, detector pixels] in a stack with mild errors.

        Such errors mostly turn the phase of all the light on a pixel alike, so the difference is turned with it.
        """
        count = len(fields)
        overlap = (self._sizes[:count, None] ** 2 * fields * self.fields[1, :count].conj()).sum(0)
        return overlap.sgn() * self.difference(count)

    def power_factor(self, count: int) -> PowerFactor:
        """Return the function that gives the slices' powers over the masks', for objects of `count` basis images.

        Unlike a difference of fields, this still holds once process errors have moved the plates far.
        """
        both = (self.fields[0] + self.beyond_slices, self.fields[1])
        mixer_of = partial(Mixer.of_strongest, self._detectors, kind=self._images.dtype, sizes=self._sizes[:count])
        by_slices, by_masks = (mixer_of(each[:count]) for each in both)
        return lambda coefficients: power_ratio(by_slices(coefficients), by_masks(coefficients))
