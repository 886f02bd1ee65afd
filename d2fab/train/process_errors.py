"""The stack that one step of training sees: as designed, or with a new draw of `train.errors` and of its bench."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack, as_designed, draw_fabricated_stack
from d2fab.design.grid import Grid
from d2fab.design.placed import draw_for_training
from d2fab.design.process import Process
from d2fab.design.sampling import fewest_samples, slices_for
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.assembly import Assembly
from d2fab.optics.mixed import assemble
from d2fab.train.network import Network
from d2fab.train.recipe import errors_are_mild

_SLIGHT_SAG = 2  # at a plate's edge, in units of its axial error. The middle, where the light is, moves far less.


class StepStack(NamedTuple):
    """The stack of one step.

    Attributes:
        assembly: Makes its systems, with each layer where the errors have put it.
        relief: Its heights above level 0 in metres, as [layers, rows, cols], with the network's gradient.
        gains: The detectors' sensitivities to power, or a scalar 1.
    """

    assembly: Assembly
    relief: Tensor
    gains: Tensor


class ProcessErrors:
    """Gives each step new errors, so that the layers learn to bear them. They depend on the step's number alone."""

    def __init__(self, design: Design, network: Network) -> None:
        self._design = design
        self._network = network

    @property
    def vary(self) -> bool:
        """Whether one step's stack differs from another's."""
        geometry = self._network.geometry
        has_errors = isinstance(self._design.train.errors, Process) or geometry.uncertainty is not None
        return has_errors or geometry.has_varying_elements

    def draw(self, step: int) -> StepStack:
        """Return the network as it would be fabricated, or as it is if the design trains against no errors."""
        network = self._network
        geometry = network.geometry
        relief = network.relief()
        # A wrap of one wave is a real step at any other wavelength.
        is_rewrapped = geometry.lines and not self._design.hardware.shows_its_levels
        if not (self.vary or geometry.bench or is_rewrapped):
            return StepStack(network.assembly, relief, torch.ones((), device=relief.device))

        designed_relief = relief.detach().real.double().numpy(force=True)
        made = self._fabricated(designed_relief + geometry.plate.bottom, step)
        made = replace(made, element_draw=draw_for_training(step))
        height_errors = torch.from_numpy(made.thickness - made.geometry.plate.bottom - designed_relief)
        gains = torch.from_numpy(made.gains).to(network.phase)
        slices = slices_for(geometry.plate, geometry.grid.pitch / fewest_samples(geometry.plate, geometry.grid))
        assembly = assemble(made, network.model, slices=slices)  # as many as without errors
        return StepStack(assembly, relief + height_errors.to(network.phase), gains)

    def _fabricated(self, thickness: NDArray[np.float64], step: int) -> FabricatedStack:
        design = self._design
        geometry = self._network.geometry
        if geometry.uncertainty:
            deviation = geometry.uncertainty.draw(generator(design.seed, Stream.BENCH, step))
            geometry = geometry.with_errors(geometry.bench + deviation)
        # A modulator's crosstalk and stroke act on the phase as its bitmaps wrap it. That is a thin mask, so a
        # model with depth keeps the designed heights.
        if not design.train.has_depth:
            geometry, thickness = design.hardware.as_shown(geometry, thickness)
        if not isinstance(design.train.errors, Process):
            return as_designed(geometry, thickness)
        rng = generator(design.seed, Stream.TRAINING_ERRORS, step)
        errors = _with_uncertain_finish(design.train.errors, rng) if errors_are_mild(design) else design.train.errors
        errors = without_slight_sag(errors, geometry.grid)
        errors = errors.model_copy(update={"beam_tilt": design.hardware.pointing_margin * errors.beam_tilt})
        return draw_fabricated_stack(geometry, thickness, errors, rng, measured=self._network.kept)

    def pinholes(self, step: int) -> Tensor | None:
        """Return dropout's screens [layers, rows, cols], or None without dropout.

        The share `train.fill` of the pixels is open. They are scaled so that their mean is the plate that will be made.
        """
        fill = self._design.train.fill
        if fill == 1:
            return None
        draws = generator(self._design.seed, Stream.PINHOLES, step).random(self._network.phase.shape)
        return torch.from_numpy(draws < fill) / fill


def without_slight_sag(errors: Process, grid: Grid) -> Process:
    """Return the errors without tilt and bow, if the axial error moves the pixels of this `grid` about as far.

    Plates that bear the one bear the other, and following a curved plate would make each step several times as slow.
    """
    at_the_edge = errors.bow + math.tan(errors.tilt) * max(grid.width, grid.height) / 2
    if at_the_edge > _SLIGHT_SAG * errors.axial:
        return errors
    return errors.model_copy(update={"tilt": 0.0, "bow": 0.0})


def _with_uncertain_finish(errors: Process, rng: np.random.Generator) -> Process:
    """Return the errors with a random part of their blur, and with their print layers only half of the time.

    These two are the same in every draw. Plates would learn to count on them, and do worse from a better printer.
    """
    share = rng.uniform()
    return errors.model_copy(update={"blur": share * errors.blur, "layer_height": round(share) * errors.layer_height})
