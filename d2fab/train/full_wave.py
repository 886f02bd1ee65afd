"""Finishing a training on Maxwell's equations.

Training seeks out what the thick model gets wrong. So late in a run, the strongest inputs are solved for the plates as
they then stand, a few at a time. What that adds to the thick model's light changes slowly from there on. It is held
fixed and added to the light that the loss sees, and the gradient still goes through the thick model.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.mixed.difference import difference_between, solve_each_line
from d2fab.optics.plates.full_wave import Maxwell, solves_at_once
from d2fab.runtime.ranks import Ranks
from d2fab.train.network import Network
from d2fab.train.recipe import Recipe

_IMAGES_PER_TURN = 4  # they share the work of setting the plates up


class FullWaveFinish:
    """Solves some images in turn, and keeps the difference that they show.

    Args:
        geometry: The design's.
        images: The strongest inputs [count, rows, cols], strongest first, each with its share of the energy.
        recipe: Says when they are solved, and on how fine a mesh.
        rounds: How often each is.
        solved: The `solved` of an earlier part of the run, which is empty if there was none.

    Attributes:
        solved: The light of each image on the detectors when it was last solved, as [by Maxwell's equations and by the
            slices, images, pixels]. It is 0 until then. The crossed polarisation is left out: it is a faint haze.
        difference: None until the first solve.
    """

    def __init__(
        self, geometry: Geometry, images: Tensor, recipe: Recipe, rounds: int, solved: NDArray[np.complex64]
    ) -> None:
        self._geometry = geometry
        self._images = images
        self._fineness = recipe.mesh_fineness
        self.solved = solved
        self.difference = self._difference()
        groups = torch.arange(len(images)).split(_IMAGES_PER_TURN)
        # The strongest come first, to give the plates most time, and again last, when the plates have nearly settled.
        self._turns = [groups[0], *reversed(groups)] if len(groups) > 1 else [*groups]
        self._turns *= rounds
        self._times = np.linspace(*recipe.solves_between, len(self._turns))

    @torch.no_grad()
    def renew(self, network: Network, since: float, until: float, ranks: Ranks) -> None:
        """Solve the images whose turn comes after the share `since` of the run, and by the share `until`."""
        turns = self._turns_between(since, until)
        if not turns:
            return
        due = torch.cat(turns).unique()
        own = self._images[due][ranks.share]
        relief = network.made_relief().detach().real
        by_slices = network.assembly.whole(relief).on_detectors(own)
        models = [Maxwell(fineness=self._fineness)] * self._geometry.line_count
        slack = self._fineness**-2  # a solve need be no closer than its mesh is
        at_once = solves_at_once(self._geometry)
        by_maxwell, _ = solve_each_line(models, network.assembly, relief, own, at_once, slack, components=1)
        pixels = by_slices.shape[1]
        renewed = [ranks.joined(fields, len(due)) for fields in (by_maxwell, by_slices)]
        # A new array, since the last step's checkpoint still refers to the old one.
        solved = self.solved.copy() if len(self.solved) else np.zeros((2, len(self._images), pixels), np.complex64)
        solved[:, due.numpy()] = torch.stack(renewed).numpy(force=True)
        self.solved = solved
        self.difference = self._difference()

    def solves_between(self, since: float, until: float) -> int:
        """Return how many solves fall between two shares of the run."""
        return sum(map(len, self._turns_between(since, until)))

    def _turns_between(self, since: float, until: float) -> list[Tensor]:
        return [turn for turn, time in zip(self._turns, self._times, strict=True) if since < time <= until]

    def _difference(self) -> MaxwellDifference | None:
        if not len(self.solved):
            return None
        by_maxwell, by_slices = torch.from_numpy(self.solved).to(self._images.device)
        by_line = by_slices.chunk(self._geometry.line_count, dim=1)
        return difference_between(self._images, by_maxwell, by_line, is_spectral=bool(self._geometry.lines))
