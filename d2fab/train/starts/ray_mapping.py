"""A picture by geometrical optics (Bryngdahl, J. Opt. Soc. Am. 64, 1092, 1974).

Along each axis, the ray that has a given share of the beam's power to its left is sent to the place that has the same
share of the picture's. The phase that does so is smooth. A random start would put vortices into the picture, whose
dark points no training can remove.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.train.starts import Problem, Start

_Array = NDArray[np.float64]

_HAZE = 0.02  # of the mean, added to the picture so that no ray jumps across a dark part


class RayMapping(Start):
    """One layer spreads the beam over the picture, and the others are flat."""

    def suits(self, geometry: Geometry) -> bool:
        """Tell whether the rays run straight from that layer to the picture."""
        return all(each.gap <= _spreading_layer(geometry) for each in geometry.elements)

    def phases(self, problem: Problem) -> Tensor:
        """Return the phases whose slopes point the rays."""
        geometry = problem.beamline.geometry
        layer = _spreading_layer(geometry)
        (light,) = problem.light_on(layer)
        beam = light.abs().square().double().numpy()
        picture = problem.wanted[0] + _HAZE * problem.wanted.mean()
        x, y = geometry.grid.centres()
        to_x, to_y = Grid(picture.shape[0], picture.shape[1], geometry.output_grid.pitch).centres()

        def path_along(places: _Array, powers: _Array, ends: _Array, wanted: _Array) -> _Array:
            """Return the optical path whose slope is the sine of each ray."""
            landing = np.interp(_share_before(powers), _share_before(wanted), ends)
            aside = landing - places
            sines = landing if geometry.is_far else aside / np.hypot(aside, sum(geometry.gaps[1:]))
            return (np.cumsum(sines) - sines / 2) * (places[1] - places[0])

        path = (
            path_along(x, beam.sum(0), to_x, picture.sum(0)) + path_along(y, beam.sum(1), to_y, picture.sum(1))[:, None]
        )
        phase = torch.from_numpy(math.tau / geometry.medium_wavelength * path) - light.angle()
        return problem.flat_but_for(layer, phase)


def _spreading_layer(geometry: Geometry) -> int:
    """Return the first layer, which has the longest lever. In the far field that is no gain, so take the last."""
    return geometry.layers - 1 if geometry.is_far else 0


def _share_before(powers: _Array) -> _Array:
    """Return the share of all the power that lies before the middle of each sample."""
    return (np.cumsum(powers) - powers / 2) / (powers.sum() or 1)
