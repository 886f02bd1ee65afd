"""The light that meets the object."""

import math

import torch
from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.design.schema import Light


def illumination(grid: Grid, light: Light, wavelength: float) -> Tensor:
    """exp(-r²/w²) exp(jk r²/2R) exp(jk (x sin θx + y sin θy)): a unit plane wave, unless `light` says more."""
    x, y = map(torch.from_numpy, grid.centres())
    y = y[:, None]
    r2 = x**2 + y**2
    path = r2 / (2 * (light.curvature or math.inf)) + x * math.sin(light.tilt[0]) + y * math.sin(light.tilt[1])
    return torch.polar(torch.exp(-r2 / (light.waist or math.inf) ** 2), math.tau / wavelength * path)
