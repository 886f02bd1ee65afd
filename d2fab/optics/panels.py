"""The light's way over whole frames: every tile, the background, the panels' edges and the mirror's.

Each bounce is a window that rides on the beam's axis, which the carrier turns at every layer. Fields are envelopes
about that axis, so a mask is the panel's field factor without the carrier's ramp.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.signal import resample
from scipy.signal.windows import tukey

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.schema import Design
from d2fab.fab.modulator.fold import Fold, Tile
from d2fab.fab.modulator.frames import Shown
from d2fab.optics.enlarged import Enlarged
from d2fab.optics.kernel.fft import fft_length
from d2fab.optics.stack import Stack

_Mask = NDArray[np.complex64]

_SUBSAMPLES = 5  # across a sample, where the pixels are drawn; odd, so that one lies at its centre
_FRESNEL_ZONES = 3  # round a tile, for the fringes of its edges


@dataclass(frozen=True)
class _Leg:
    """Part of a gap, and the mask that ends it."""

    gap: int
    path: float
    mask: _Mask | None
    offset: tuple[float, float] = (0, 0)


def frames_system(shown: Shown, design: Design, geometry: Geometry, whole: bool = False) -> Enlarged:
    """`whole` keeps all of every panel in the windows: the slow reference."""
    fold, grid = shown.fold, geometry.grid
    margins = _whole_margins(fold, grid) if whole else _margins(fold, geometry)
    samples = max(geometry.binning, 2)
    rows, cols = (_padded(side, margin / grid.pitch, samples) for side, margin in zip(grid.shape, margins, strict=True))
    window = Grid(rows, cols, grid.pitch / samples)
    legs = list(_legs(shown, window))
    soft = 1 if whole else _soft_rim(window, grid)
    masks = np.stack([leg.mask * soft for leg in legs if leg.mask is not None]).astype(np.complex64)
    offsets = np.array([(0, 0, 0), *((*leg.offset, 0) for leg in legs)])
    slants = tuple((float(fold.slants[leg.gap, 0]), float(fold.slants[leg.gap, 1])) for leg in legs)
    fine = replace(geometry, grid=window, gaps=tuple(leg.path for leg in legs), slants=slants)
    methods = tuple("rayleigh-sommerfeld" if gap >= fine.alias_free_gap else "angular-spectrum" for gap in fine.gaps)
    return Enlarged(Stack(replace(fine, methods=methods), offsets), torch.from_numpy(masks), grid)


def _margins(fold: Fold, geometry: Geometry) -> tuple[float, float]:
    """Above and beside a tile: as far as light can both get from the object and return to the detectors.

    The background turns no ray back, so beyond the fringes only a neighbouring tile can. What it scatters matters
    as far as the design's steepest wave walks in one gap.
    """
    longest = float(fold.paths.max())
    fringes = _FRESNEL_ZONES * math.sqrt(geometry.medium_wavelength * longest)
    walk = geometry.steepest_sine * float(fold.paths[1]) if fold.mirror else 0
    return fringes, max(fringes, min(walk, geometry.grid.width))


def _whole_margins(fold: Fold, grid: Grid) -> tuple[float, float]:
    aside = np.abs(fold.centres - fold.panels).max(0)
    panel = Grid(*fold.device.pixels, fold.device.pitch)
    return (panel.height - grid.height) / 2 + aside[1], (panel.width - grid.width) / 2 + aside[0]


def _padded(side: int, margin: float, samples: int) -> int:
    """Whole design pixels on either side, up to what the transform pads to anyway."""
    length = fft_length((side + 2 * math.ceil(margin - 1e-9)) * samples)
    return (side + (length // samples - side) // 2 * 2) * samples


def _soft_rim(window: Grid, grid: Grid) -> NDArray[np.float64]:
    """Fades over the outer half of the margin, because a sharp edge would send light back in."""
    down, across = (
        tukey(window.rows, (1 - grid.height / window.height) / 2),
        tukey(window.cols, (1 - grid.width / window.width) / 2),
    )
    return down[:, None] * across


def _legs(shown: Shown, window: Grid) -> Iterator[_Leg]:
    fold = shown.fold
    for gap, path in enumerate(fold.paths.tolist()):
        if before := _to_mirror(fold, gap, window):
            yield before
            path -= before.path
        if gap == len(fold.tiles):
            yield _Leg(gap, path, None)
        else:
            x, y, _ = fold.residuals[gap].tolist()
            yield _Leg(gap, path, _panel_mask(shown, fold.tiles[gap], window), (x, y))


def _to_mirror(fold: Fold, gap: int, window: Grid) -> _Leg | None:
    """Between tiles only what meets the mirror goes on. On the way in and out, only what misses it."""
    mirror = fold.mirror
    if mirror is None or fold.depths[gap] <= mirror.distance:
        return None
    depth = mirror.distance if gap else fold.depths[0] - mirror.distance
    edges = window.edges()[0] + fold.axis[gap, 0] + depth * fold.tangents[gap, 0]
    covered = np.diff(np.clip(edges, mirror.low, mirror.high)) / window.pitch
    passing = covered if 0 < gap < len(fold.tiles) else 1 - covered
    if np.allclose(passing, 1):
        return None
    path = float(depth / fold.depths[gap] * fold.paths[gap])
    return _Leg(gap, path, np.broadcast_to(passing, window.shape).astype(np.complex64))


def _panel_mask(shown: Shown, tile: Tile, window: Grid) -> _Mask:
    """Drawn finely, then cut down to the orders that the window's samples can hold."""
    fold, device = shown.fold, shown.fold.device
    fine = Grid(window.rows * _SUBSAMPLES, window.cols * _SUBSAMPLES, window.pitch / _SUBSAMPLES)
    x, y = fine.centres()
    rows = np.floor(tile.top + tile.rows / 2 - y / device.pitch).astype(np.intp)
    cols = np.floor(tile.left + tile.cols / 2 + x / device.pitch).astype(np.intp)
    nearest_rows, nearest_cols = rows.clip(0, device.pixels[0] - 1), cols.clip(0, device.pixels[1] - 1)
    pixels = np.ix_(nearest_rows, nearest_cols)
    blur = device.crosstalk * device.pitch / fine.pitch
    delay = gaussian_filter(shown.delays[tile.panel].astype(np.float32)[pixels], blur, mode="nearest")
    field = device.modulated * np.exp(1j * delay) + (1 - device.modulated)
    field *= np.exp(1j * (shown.figures[tile.panel][pixels] - fold.ramp(x, y)).astype(np.float32))
    field *= (rows == nearest_rows)[:, None] & (cols == nearest_cols)
    for axis, side in enumerate(window.shape):
        field = resample(np.roll(field, -(_SUBSAMPLES // 2), axis), side, axis=axis)
    return field
