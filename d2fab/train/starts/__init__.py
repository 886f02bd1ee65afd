"""The classical methods whose answers training starts from. They take the layers for thin masks without errors.

A task names its method in `FixedInputTask.start`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.beam import beam_values
from d2fab.optics.beamline import Beamline
from d2fab.tasks.fixed_inputs import FixedInputTask

_OVERHANG = 0.49  # of a level, as far as a start may lie beyond the first and the last


@dataclass(frozen=True)
class Problem:
    """What a classical method is given.

    Attributes:
        task: What the light must do.
        wanted: The result of `task.wanted`.
        beamline: The fixed optics.
        inputs: The objects [inputs, rows, cols] that the beam lights.
        cell: The rows and columns that each layer repeats, if it does.
        rng: For any random start.
    """

    task: FixedInputTask
    wanted: NDArray[Any]
    beamline: Beamline
    inputs: Tensor
    cell: tuple[int, int] | None
    rng: np.random.Generator

    def light_on(self, layer: int) -> Tensor:
        """Return the light [inputs, rows, cols] that meets a layer, counted from 0, if those before it are flat.

        The far field's angles are from the beam's own direction, so for that the beam's tilt is taken off.
        """
        geometry = self.beamline.geometry
        light = self.beamline.on_first_layer(self.inputs)
        for gap in range(1, layer + 1):
            light = self.beamline.across(gap, light)
        if not geometry.is_far:
            return light
        return light / beam_values(geometry.grid, geometry.medium_wavelength, None, None, geometry.light.tilt).to(light)

    def flat_but_for(self, layer: int, phase: Tensor) -> Tensor:
        """Return the phases of a stack in which only one layer does anything."""
        phases = torch.zeros(self.beamline.geometry.layers, *phase.shape)
        phases[layer] = phase
        return phases


class Start(ABC):
    """A classical method."""

    def suits(self, geometry: Geometry) -> bool:
        """Tell whether it has an answer for this layout."""
        return True

    @abstractmethod
    def phases(self, problem: Problem) -> Tensor:
        """Return the phase of each layer in radians, as [layers, rows, cols]."""


def as_levels(phases: Tensor, geometry: Geometry) -> NDArray[np.float64]:
    """Return the levels that have these phases, apart from a constant in each layer. They are not whole numbers.

    That constant puts each layer's mean far from where the phase wraps, so that a weak phase has no wraps.
    """
    plate = geometry.plate
    middle = geometry.hardware.furthest_from_wraps(plate)
    step = plate.exponent.imag * plate.step
    top = min(plate.top_level * step, 2 * np.pi)
    mean = torch.exp(1j * phases).sum((1, 2), keepdim=True).angle()
    margin = np.pi - top / 2  # the phases that no level has go half to either end
    wrapped = ((phases - mean).double().numpy() + middle + margin) % (2 * np.pi) - margin
    return (wrapped / step).clip(-_OVERHANG, plate.top_level + _OVERHANG)
