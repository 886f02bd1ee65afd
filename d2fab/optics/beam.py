"""The field of a beam of light."""

import math
from pathlib import Path

import torch
from torch import Tensor

from d2fab.data.transmissions import read_beam
from d2fab.design.bench import BenchErrors
from d2fab.design.grid import Grid
from d2fab.design.light import Light
from d2fab.optics.from_file import averaged_file


def beam_values(
    grid: Grid, wavelength: float, waist: float | None, curvature: float | None, tilt: tuple[float, ...]
) -> Tensor:
    """Return exp(−r²/w²) exp(jk r²/2R) exp(jk (x sin θx + y sin θy)), as [rows, cols] in double precision.

    Args:
        grid: Where the beam is sampled.
        wavelength: In the medium, in metres.
        waist: The radius w at which the amplitude has fallen to 1/e, in metres. None for a uniform beam.
        curvature: The wavefront's radius R in metres, positive if the beam diverges. None for a flat wavefront.
        tilt: The angles θx and θy to the axis, in radians.
    """
    x, y = map(torch.from_numpy, grid.centres())
    y = y[:, None]
    radius_squared = x**2 + y**2
    path = radius_squared / (2 * (curvature or math.inf)) + x * math.sin(tilt[0]) + y * math.sin(tilt[1])
    amplitude = torch.exp(-radius_squared / (waist or math.inf) ** 2)
    return torch.polar(amplitude, math.tau / wavelength * path)


def illumination(grid: Grid, light: Light, wavelength: float) -> Tensor:
    """Return the beam [rows, cols] that meets a design's object: a unit plane wave, unless `light` says more."""
    beam = beam_values(grid, wavelength, light.waist, light.curvature, light.tilt)
    if light.profile and light.profile_size:
        return beam * averaged_file(read_beam, Path(light.profile), light.profile_size, grid)
    return beam


def beam_error(grid: Grid, errors: BenchErrors, reach: float, wavelength: float) -> Tensor:
    """Return the factor [rows, cols] by which a bench's beam differs from the design's.

    Args:
        grid: Where the beam is sampled.
        errors: Those of the bench.
        reach: How far from the axis they are known, in metres. Beyond that, the amplitude's factor stays as it is.
        wavelength: In the medium, in metres.
    """

    def along(axis: str, places: Tensor) -> Tensor:
        near = places.clamp(-reach, reach)
        amplitude = torch.exp(errors[f"beam.slope_{axis}"] * near - errors["beam.narrowing"] * near**2)
        path = errors[f"beam.tilt_{axis}"] * places + errors["beam.divergence"] * places**2 / 2
        return torch.polar(amplitude, math.tau / wavelength * path)

    x, y = map(torch.from_numpy, grid.centres())
    return torch.outer(along("y", y), along("x", x))
