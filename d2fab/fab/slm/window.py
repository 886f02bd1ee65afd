"""How much of a frame is simulated at each bounce, and what that costs."""

import math

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.fab.slm.fold import Fold

_SAMPLES = 3  # across a design pixel, which holds all of its first orders
_FRESNEL_ZONES = 3  # round a tile, for the fringes of its edges

# These three were measured, for each sample of the window.
_WORKING_BYTES = 2200  # to make the impulse response of one propagation
_BYTES_A_PROPAGATION = 150  # to keep it
_SECONDS_A_PROPAGATION = 30e-9  # to carry one object by it

_FRAME_BYTES = 48  # for each pixel of each panel: a few copies of its delay and of its surface figure


def samples_across(geometry: Geometry) -> int:
    """Return the number of samples across one design pixel."""
    return max(geometry.binning, _SAMPLES)


def margins(fold: Fold, geometry: Geometry, whole: bool = False) -> NDArray[np.float64]:
    """Return how far the window reaches above and beside a tile, in metres.

    It reaches as far as light can both get from the object and return to the detectors. The background turns back
    only unmodulated light, by the carrier grating's angle. A neighbouring tile can turn back any, which matters as
    far as the design's steepest wave walks in one gap. So can the panel's edge, if light gets there. Neighbours are
    left out if even the middle of a pixel's first order, which is twice as steep, falls short of them.

    Args:
        fold: Where the tiles lie.
        geometry: The design's sizes.
        whole: Take in the whole panel, however far its edges are.
    """
    grid = geometry.grid
    panel = Grid(*fold.device.pixels, fold.device.pitch)
    # Every pair below is along (y, x), as an array's axes are.
    walks = geometry.medium_wavelength * np.abs(fold.carrier_frequency[::-1]) * _near_paths(fold, geometry).max()
    if fold.mirror:
        steepest_walk = geometry.steepest_sine * fold.paths[1]
        has_neighbours = np.ptp(fold.centres, axis=0)[1::-1] > 0  # a carrier along y puts them above and below too
        clearance = np.abs(np.diff(fold.centres[:, 0])).min(initial=math.inf) - grid.width
        if clearance < 2 * steepest_walk + fringes(fold, geometry):
            walks += has_neighbours * steepest_walk
    off_centre = np.abs(fold.centres - fold.panels).max(0)[1::-1]
    to_edges = np.array([panel.height - grid.height, panel.width - grid.width]) / 2 + off_centre
    reach = math.inf if whole else geometry.steepest_sine * _near_paths(fold, geometry).sum() / 2
    return fringes(fold, geometry) + np.where(to_edges <= reach, to_edges, np.minimum(walks, to_edges))


def fringes(fold: Fold, geometry: Geometry) -> float:
    """Return the width in metres of the fringes of an edge: a few times √(λL), for the longest gap L."""
    return _FRESNEL_ZONES * math.sqrt(geometry.medium_wavelength * _near_paths(fold, geometry).max())


def simulation_bytes(fold: Fold, geometry: Geometry) -> int:
    """Estimate the memory needed to simulate the whole frames."""
    frames = _FRAME_BYTES * len(fold.panels) * math.prod(fold.device.pixels)
    if not _near_paths(fold, geometry).any():
        return frames + _window_samples(fold, geometry) * _BYTES_A_PROPAGATION
    return frames + _window_samples(fold, geometry) * (_WORKING_BYTES + _BYTES_A_PROPAGATION * _propagations(fold))


def seconds_an_object(fold: Fold, geometry: Geometry) -> float:
    """Estimate the time that one core takes to carry one object's light over the whole frames."""
    return _SECONDS_A_PROPAGATION * _window_samples(fold, geometry) * _propagations(fold)


def _near_paths(fold: Fold, geometry: Geometry) -> NDArray[np.float64]:
    """Return the paths from window to window, which the way to a far field is not."""
    return fold.paths[:-1] if geometry.is_far else fold.paths


def _window_samples(fold: Fold, geometry: Geometry) -> int:
    sides = geometry.grid.shape + 2 * np.ceil(margins(fold, geometry) / geometry.grid.pitch)
    return int(sides.prod()) * samples_across(geometry) ** 2


def _propagations(fold: Fold) -> int:
    """Count them. A mirror's edges may cut each gap in two."""
    return len(fold.paths) * (2 if fold.mirror else 1)
