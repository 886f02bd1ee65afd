"""What a grid resolves in free space, and how finely the thick model cuts a plate into samples and slices."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from d2fab.design.grid import Grid
from d2fab.design.plate import Plate

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

_SLICE_PER_WAVELENGTH = (0.1, 0.25)  # the least and the most
_SLICES_PER_WAVE = 6  # of delay
_FEWEST_SLICES = 2  # in one, light never meets a wall, and finer samples would not show that it should
_SLICE_PER_FRESNEL = 1.4  # of sample² / λ: coarse samples see nothing of thin slices
_MOST_SAMPLES_A_FIELD = 60e6  # in all slices of all plates: about a quarter of a second
_SLOW_SAMPLES_A_FIELD = 1.5e6  # likewise: a build's thousands of fields then take minutes
_MOST_SAMPLES_A_PLANE = 10e6  # in a trial: about 3 GB
_MOST_SAMPLES_A_PIXEL = 64  # across it, in a trial: or else a small design would take as long as the largest


@dataclass(frozen=True)
class Slices:
    """How a relief is cut along the beam.

    Attributes:
        count: The number of slices.
        blends: Whether the slice in which a height ends is a blend of material and medium. If not, the height is
            rounded to whole slices, as it is in the builds of the last release.
    """

    count: int
    blends: bool = True


def connecting_distance(grid: Grid, wavelength: float, shift: float = 0) -> float:
    """Return the least distance at which a pixel's cone of light, of half-angle asin(λ / 2 pitch), spans a window.

    That window has the same grid, and lies `shift` metres to one side.
    """
    span = max(grid.width, grid.height) - grid.pitch + shift
    return span * math.sqrt(max((2 * grid.pitch / wavelength) ** 2 - 1, 0))


def walking_distance(sideways: float, tilt: float) -> float:
    """Return the distance in which a beam that is off by the angle `tilt`, in radians, moves so far sideways."""
    return sideways / math.tan(tilt) if tilt else math.inf


def alias_free_distance(grid: Grid, wavelength: float, shift: float = 0) -> float:
    """Return the distance from which the grid resolves the fringes and the peak of the Rayleigh–Sommerfeld response."""
    return max(connecting_distance(grid, wavelength, shift), 4 * grid.pitch)


def samples_between_tiles(geometry: Geometry) -> int:
    """Return the samples across a pixel that carry all the light which matters from one tile of a panel to the next.

    The edges of pixels and the wraps send light out more steeply than the design's grid holds. Across a long gap, that
    light misses the next tile. Across a shorter one it lands, and a grid of half the pitch holds most of it.
    """
    return 2 if geometry.shortest_open(geometry.gaps) < geometry.connecting_gap else 1


def fewest_samples(plate: Plate, grid: Grid) -> int:
    """Return the samples across a pixel that hold every wave in the material. For a wide pixel it is only a start."""
    if grid.pitch > plate.wavelength / plate.n_medium:
        return 2
    return max(math.ceil(2 * plate.n * grid.pitch / plate.wavelength), 2)


def finer_samples(geometry: Geometry) -> list[int]:
    """Return the counts of samples across a pixel that may be tried in turn, until the scores settle.

    Each is twice the one before, and the last is never kept, since it only tests the others. Narrow pixels need none.
    """
    if geometry.grid.pitch <= geometry.medium_wavelength:
        return []
    counts = [2 * fewest_samples(geometry.plate, geometry.grid)]
    while counts[-1] < _MOST_SAMPLES_A_PIXEL and _samples_in_all(geometry, counts[-1]) <= _MOST_SAMPLES_A_FIELD:
        if geometry.grid.pixels * (2 * counts[-1]) ** 2 > _MOST_SAMPLES_A_PLANE:
            break
        counts.append(2 * counts[-1])
    return counts


def is_slow(geometry: Geometry, samples: int) -> bool:
    """Tell whether so many samples across a pixel would take up most of a build's time."""
    return _samples_in_all(geometry, samples) > _SLOW_SAMPLES_A_FIELD


def resolves_relief(geometry: Geometry, samples: int) -> bool:
    """Tell whether so many samples across a pixel are fine enough to show how light spreads within the relief.

    It spreads by about √(λ × relief) beside each wall. Coarser samples all miss that alike, and so agree with each
    other far better than with the truth.
    """
    sample = geometry.grid.pitch / samples
    return _SLICE_PER_FRESNEL * sample**2 < geometry.medium_wavelength * geometry.plate.relief


def slices_for(plate: Plate, sample: float) -> Slices:
    """Return the slices of the relief, for samples that are so many metres apart."""
    wavelength = plate.wavelength / plate.n_medium
    least, most = (share * wavelength for share in _SLICE_PER_WAVELENGTH)
    depth = min(max(plate.wave_thickness / _SLICES_PER_WAVE, least), most)
    depth = max(depth, _SLICE_PER_FRESNEL * sample**2 / wavelength)
    return Slices(max(math.ceil(plate.relief / depth), _FEWEST_SLICES))


def _samples_in_all(geometry: Geometry, samples: int) -> int:
    grid = geometry.grid
    slices = slices_for(geometry.plate, grid.pitch / samples).count + 1  # the exit
    return geometry.layers * slices * grid.pixels * samples**2
