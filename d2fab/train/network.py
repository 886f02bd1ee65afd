"""The diffractive network as a torch module."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from d2fab.design.fabricated import as_designed
from d2fab.design.geometry import Geometry
from d2fab.design.spectra.lines import spread
from d2fab.optics.constant import Constant
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.field import Field
from d2fab.optics.mixed import assemble
from d2fab.optics.surfaces import phasor, transmission

# Levels that cover this much of a wave are treated as a circle, so that a pixel can step from the top to the bottom.
_WRAPS_FROM = 0.8
WRAPS_UP_TO_SPREAD = 0.1  # of the wavenumber. In a wider spectrum, one line's whole wave is far from the others'.
_OVERHANG = 0.98  # of half a step: how far the phase may go beyond the first and the last level


class Network(nn.Module):
    """Absorbing, quantised layers between an object and the detectors. Any torch optimiser can train it.

    Light sees each pixel's nearest level, and the gradient passes straight through that rounding. If the levels span
    about a wave, the phase wraps round. If they span less, each pass that records a gradient first moves any phase
    that has left their range back to its edge. That changes no level, and lets the pixel turn back at once.

    Args:
        geometry: The layout of the design.
        levels: The level [layers, rows, cols] that each pixel starts from. It need not be a whole number.
        model: The name of the plate model.
        kept: The thickness [rows, cols] in metres of plates that exist already, by layer. They take no gradient.
        samples: The samples across a pixel inside a plate, if the model has any. None for its default.

    Attributes:
        phase: The one parameter: the delay [layers, rows, cols] that each pixel asks for, in radians from level 0.
        top_phase: The delay of the highest level.
        softness: The share of the rounding that light does not see. It is 0 except in the early part of training.
        assembly: What makes the network's systems.
        detectors: The readout, on the layers' grid.
    """

    def __init__(
        self,
        geometry: Geometry,
        levels: NDArray[np.number],
        model: str = "thin",
        kept: Mapping[int, NDArray[np.float64]] | None = None,
        samples: int | None = None,
    ) -> None:
        super().__init__()
        plate = geometry.plate
        self.geometry = geometry
        self._model = model
        self.kept = dict(kept or {})
        self.assembly = assemble(as_designed(geometry, plate.thickness(0 * levels)), model, samples)
        self.detectors = self.assembly.detectors
        self.softness = 0.0
        level_phases = torch.from_numpy(plate.exponent.imag * (plate.heights - plate.bottom))
        self.top_phase = float(level_phases[-1])
        self._level_phases = Constant(level_phases)
        self._between_levels = Constant((level_phases[1:] + level_phases[:-1]) / 2)
        self._kept_reliefs = {layer: Constant(torch.tensor(each - plate.bottom)) for layer, each in self.kept.items()}
        self._half_step = plate.exponent.imag * plate.step / 2
        spans_a_wave = self._half_step * 2 * 2**plate.bits >= _WRAPS_FROM * math.tau
        self._wraps = spans_a_wave and spread(geometry.lines) <= WRAPS_UP_TO_SPREAD
        whole = np.round(levels)
        phase = level_phases.numpy()[whole.astype(np.intp)] + (levels - whole) * 2 * self._half_step
        self.phase = nn.Parameter(torch.from_numpy(phase).float())

    @property
    def model(self) -> str:
        """The name of the plate model. For another, make a network of a design with that `train.model`."""
        return self._model

    def forward(self, objects: Tensor) -> Tensor:
        """Return the detectors' powers [batch, detectors], in units of what one open pixel passes.

        Args:
            objects: Real or complex transmissions [batch, rows, cols], on the layers' grid or on its centre.
        """
        system = self.system()  # between thick plates of wide pixels, its grid may be finer than the layers'
        return system.detectors.powers(system.on_detectors(objects))

    def fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light of `objects` at every plane, in the order that it gets there.

        The names are "object", then "before layer 1", "behind layer 1", "before lens 1" and so on, then "detectors".
        Each `Field` is [batch, rows, cols] and differentiable. Between thick plates of wide pixels its pitch may be
        finer than the layers'.
        """
        return self.system().named_fields(objects)

    def system(self) -> DesignSystem:
        """Return the optical system of the layers as they are now, with a gradient for `phase`."""
        if not self._wraps and torch.is_grad_enabled() and self.phase.requires_grad:
            self.keep_in_range()
        return self.assembly.whole(self.made_relief())

    def scores(self, powers: Tensor) -> Tensor:
        """Return the class scores [batch, classes] of the detectors' powers. The largest is the predicted class."""
        return self.detectors.scores(powers)

    def levels(self) -> Tensor:
        """Return the whole-numbered level of each pixel, as [layers, rows, cols]."""
        return self._nearest_level(self._wrapped_phase()).to(self.phase.dtype)

    def relief(self) -> Tensor:
        """Return each pixel's height above level 0 in metres, as [layers, rows, cols].

        The values are real, but their type is complex. That lets the gradient carry the phase factor between the
        level that the light sees and the phase that the pixel asks for.
        """
        wanted = self._wrapped_phase()
        level_phases = self._level_phases.like(self.phase)
        rounded = level_phases[self._nearest_level(wanted)]
        seen = torch.lerp(rounded, wanted.clamp(level_phases[0], level_phases[-1]), self.softness)
        # The slope is taken at the phase asked for, not at the level. From a level, the way to the next can be at
        # right angles to the slope, and binary plates would learn nothing.
        slope = phasor(wanted - seen)
        relief = (seen + slope * (self.phase - self.phase.detach())) / self.geometry.plate.exponent.imag
        for layer, kept in self._kept_reliefs.items():
            relief[layer] = kept.like(relief)
        return relief

    def made_relief(self) -> Tensor:
        """Return the `relief` as deep as the geometry's bench has it."""
        return self.relief() * self.geometry.bench.depth_factor

    def transmissions(self) -> Tensor:
        """Return the thin masks exp(−2π κ h / λ) exp(j2π (n − n_medium) h / λ) of each pixel's thickness h."""
        return transmission(self.geometry.plate, self.relief())

    def keep_in_range(self, may_wrap: bool = True) -> None:
        """Bring `phase` within reach of the levels. Only a loop that works from `relief` itself needs to call this.

        Args:
            may_wrap: Whether to do so by whole waves, if the levels allow it. Otherwise the phase is clipped.
        """
        # Through `data`, so that a graph that holds the parameter from an earlier pass stays valid.
        if self._wraps and may_wrap:
            self.phase.data.copy_(self._wrapped_phase())
        else:
            overhang = _OVERHANG * self._half_step
            self.phase.data.clamp_(-overhang, self.top_phase + overhang)

    def _wrapped_phase(self) -> Tensor:
        """Return `phase` without its gradient, brought by whole waves to within reach of levels that wrap."""
        phase = self.phase.detach()
        if not self._wraps:
            return phase
        # The phases that no level has go half to either end.
        margin = max((math.tau - self.top_phase) / 2, self._half_step)
        beyond = phase - phase.clamp(-margin, self.top_phase + margin)
        return phase - math.tau * beyond.sign() * (beyond.abs() / math.tau).ceil()

    def _nearest_level(self, phase: Tensor) -> Tensor:
        return torch.bucketize(phase, self._between_levels.like(phase))
