"""The light's way over a modulator's whole frames: every tile, the background, the panels' edges and the mirror's.

Each bounce is a window that rides on the beam's axis, which the carrier turns at every layer. Fields are envelopes
about that axis, so a mask is the panel's field factor without the carrier's ramp.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.signal.windows import tukey

from d2fab.design.bench import BenchErrors
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.schema import Design
from d2fab.design.spectra.lines import OWN_LINE
from d2fab.fab.slm.fold import Fold, Tile
from d2fab.fab.slm.frames import Shown
from d2fab.fab.slm.window import fringes, margins, samples_across
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.enlarged import EnlargedSystem
from d2fab.optics.kernel.lengths import fft_length
from d2fab.optics.mixed.assembly import in_own_light
from d2fab.optics.mounting import rotate, unevenness
from d2fab.optics.processor import processor_of
from d2fab.optics.propagation import RAYLEIGH_SOMMERFELD

_Mask = NDArray[np.complex64]

_SUBSAMPLES = 7  # across a pixel of the device, where the panel is drawn


@dataclass(frozen=True)
class _Leg:
    """A gap, or the part of one on either side of the mirror.

    Attributes:
        gap: The number of that gap.
        path: The leg's length along the beam's axis, in metres.
        mask: The panel or the mirror that ends it. None at the detectors.
        offset: The (x, y, z) of that mask's centre, or the detectors', from the end of the leg, in metres.
    """

    gap: int
    path: float
    mask: _Mask | None
    offset: tuple[float, ...] = (0, 0, 0)


def frames_system(
    shown: Shown, design: Design, geometry: Geometry, *, whole: bool = False, samples: int | None = None
) -> DesignSystem:
    """Return the system that the exported frames make.

    Args:
        shown: The frames, as they were read back.
        design: The design that they were made for.
        geometry: Its layout.
        whole: Whether to keep all of every panel, and not only a window about the beam. This is a slow reference.
        samples: The samples across a design's pixel. More than the default is a slow reference too.
    """
    if geometry.has_plain_light:
        return _at_one_wavelength(shown, geometry, 1, whole, samples)
    lines = geometry.lines or [OWN_LINE]
    by_line = [_at_one_wavelength(shown, geometry.in_line(line), line.ratio, whole, samples) for line in lines]
    return in_own_light(geometry, by_line)


def _at_one_wavelength(
    shown: Shown, geometry: Geometry, ratio: float, whole: bool, samples: int | None
) -> EnlargedSystem:
    """Return the system in coherent light whose wavelength is `ratio` times the one that the frames are for."""
    fold = shown.fold
    grid = geometry.grid
    samples = samples or samples_across(geometry)
    around = margins(fold, geometry, whole)
    rows, cols = (_padded(side, margin / grid.pitch, samples) for side, margin in zip(grid.shape, around, strict=True))
    window = Grid(rows, cols, grid.pitch / samples)
    legs = list(_legs(shown, window, geometry, ratio))
    rim = _soft_rim(window, fringes(fold, geometry) / 2)
    masks = np.stack([leg.mask * rim for leg in legs if leg.mask is not None]).astype(np.complex64)
    unfolded = replace(
        geometry,
        grid=window,
        gaps=(*(leg.path for leg in legs[:-1]), geometry.gaps[-1] if geometry.is_far else legs[-1].path),
        methods=(RAYLEIGH_SOMMERFELD,) * len(legs),
        slants=tuple((float(fold.slants[leg.gap, 0]), float(fold.slants[leg.gap, 1])) for leg in legs),
    )
    offsets = np.array([geometry.bench.offsets(geometry.layers)[0], *(leg.offset for leg in legs)])
    beamline = Beamline(unfolded.without_aliasing(), offsets)
    on_processor = torch.from_numpy(masks).to(processor_of(geometry.machine))
    system = EnlargedSystem.of_masks(beamline, on_processor, object_grid=grid)
    # Where the next leg lies in the same gap, a leg has ended at the mirror.
    system.layer_names = [
        f"mirror in gap {leg.gap}" if following.gap == leg.gap else f"layer {following.gap}"
        for leg, following in pairwise(legs)
    ]
    return system


def _padded(side: int, margin: float, samples: int) -> int:
    """Return the window's samples along one axis: whole design pixels, up to what the transform pads to anyway."""
    length = fft_length((side + 2 * math.ceil(margin - 1e-9)) * samples)
    return (side + (length // samples - side) // 2 * 2) * samples


def _soft_rim(window: Grid, width: float) -> NDArray[np.float64]:
    """Return a transmission that fades over `width` at the window's edge. A sharp edge would send light back in."""
    return np.outer(tukey(window.rows, 2 * width / window.height), tukey(window.cols, 2 * width / window.width))


def _legs(shown: Shown, window: Grid, geometry: Geometry, ratio: float) -> Iterator[_Leg]:
    """Yield the legs from the object to the detectors, with the errors of the geometry's bench."""
    fold = shown.fold
    errors = geometry.bench
    shifts = errors.offsets(geometry.layers)[1:]
    rotations = errors.rotations(geometry.layers).tolist()
    uneven = unevenness(geometry, window)
    for gap, path in enumerate(fold.paths.tolist()):
        to_mirror = _to_mirror(fold, gap, window)
        if to_mirror:
            yield to_mirror
            path -= to_mirror.path
        if gap == len(fold.tiles):
            yield _Leg(gap, path, None, tuple(shifts[gap]))
        else:
            mask = torch.from_numpy(_panel_mask(shown, fold.tiles[gap], window, errors, ratio)) * uneven[gap]
            offset = fold.residuals[gap] * (1, 1, 0) + shifts[gap]
            yield _Leg(gap, path, rotate(mask, rotations[gap]).numpy(), tuple(offset))


def _to_mirror(fold: Fold, gap: int, window: Grid) -> _Leg | None:
    """Return the leg as far as the mirror's plane, or None if the mirror's edges cut off no light in this gap.

    Between tiles only what meets the mirror goes on. On the way in and out, only what misses it does.
    """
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


def _panel_mask(shown: Shown, tile: Tile, window: Grid, errors: BenchErrors, ratio: float) -> _Mask:
    """Return the panel's field factor round one tile: drawn finely, then cut to the orders that the window holds."""
    fold = shown.fold
    device = fold.device
    rows = _drawn(tile.top + tile.rows / 2, window.height / device.pitch, device.pixels[0])
    cols = _drawn(tile.left + tile.cols / 2, window.width / device.pitch, device.pixels[1])
    x = (cols - tile.left - tile.cols / 2) * device.pitch
    y = (tile.top + tile.rows / 2 - rows) * device.pitch
    pixels = np.ix_(rows.astype(np.intp), cols.astype(np.intp))
    delay = errors.delays(tile.panel, shown.delays[tile.panel]).astype(np.float32)[pixels]
    delay = gaussian_filter(delay, device.crosstalk * _SUBSAMPLES, mode="nearest")
    field = device.modulated * np.exp(1j * delay / ratio) + (1 - device.modulated)
    # The window rides on the design's own beam, from which the carrier turns other wavelengths away.
    field *= np.exp(1j / ratio * (shown.figures[tile.panel][pixels] - fold.ramp(x, y)).astype(np.float32))
    share = device.pitch / _SUBSAMPLES / window.pitch
    across, down = (
        (share * np.sinc((samples[:, None] - drawn) / window.pitch)).astype(np.float32)
        for samples, drawn in zip(window.centres(), (x, y), strict=True)
    )
    return down @ field.real @ across.T + 1j * (down @ field.imag @ across.T)


def _drawn(centre: float, span: float, side: int) -> NDArray[np.float64]:
    """Return points along a window, in the device's pixels from its edge. Beyond the panel it is dark, with none."""
    first = max(math.floor(centre - span / 2), 0)
    last = min(math.ceil(centre + span / 2), side)
    return (np.arange(first * _SUBSAMPLES, last * _SUBSAMPLES) + 0.5) / _SUBSAMPLES
