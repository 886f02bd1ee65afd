"""A design's beam, as the element that lights the object."""

import math
from functools import lru_cache
from typing import Self

from torch import Tensor

from d2fab.design.bench import NO_ERRORS, BenchErrors
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.light import Light
from d2fab.optics.beam import beam_error, illumination
from d2fab.optics.constant import Constant
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.field import Plane
from d2fab.optics.pixels import window_pixels


class Source(ThinElement):
    """Multiplies an object's transmission by the beam of `light`, which gives the field behind the object.

    `beam_error` explains the other arguments.
    """

    def __init__(self, light: Light, errors: BenchErrors = NO_ERRORS, reach: float = math.inf) -> None:
        super().__init__()
        self.light = light
        self._errors = errors.having("beam.")
        self._reach = reach

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        """Return a design's source, with the errors of its bench."""
        return cls(geometry.light, geometry.bench, reach=geometry.object_size)

    def power_behind(self, objects: Tensor, plane: Plane) -> Tensor:
        """Return the power behind each of `objects` [batch, r, c] on the middle of a plane, in units of its pixels."""
        within = window_pixels(plane.grid, *plane.grid.margins(objects.shape)).on(plane.device)
        transmittance = objects.abs().square().flatten(1)
        return transmittance @ self.transmission(plane).abs().square().flatten()[within].to(transmittance)

    def transmission(self, plane: Plane) -> Tensor:
        """Return the beam's field."""
        has_phase = self.light.curvature or any(self.light.tilt)  # or else one beam serves every wavelength
        make = _beam.__wrapped__ if self.light.profile else _beam  # a file may be saved again
        beam = make(plane.grid, self.light, plane.wavelength if has_phase else math.inf)
        values = beam.on(plane.device, plane.dtype)
        if not self._errors:
            return values
        return values * beam_error(plane.grid, self._errors, self._reach, plane.wavelength).to(values)


@lru_cache(2)  # training against errors makes a new system at every step, mostly with the same beam
def _beam(grid: Grid, light: Light, wavelength: float) -> Constant:
    return Constant(illumination(grid, light, wavelength))
