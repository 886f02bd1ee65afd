"""A panel's whole frames: from the layers' phases, and back from the files to what the panels show."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.schema import Design
from d2fab.fab.slm.bitmap import Greys, read_copies
from d2fab.fab.slm.calibration import GreyScale, calibrate_panels, require_known_greys
from d2fab.fab.slm.fold import Fold, fold_of
from d2fab.fab.slm.response import Phase
from d2fab.fab.slm.settings import picture_names, settings_of


@dataclass(frozen=True)
class Shown:
    """What the panels do to the light. Each list has an array [row, col] for each panel, in the design's view of it.

    Attributes:
        fold: Where the panels and the layers lie.
        delays: The phase of the liquid crystal, in radians. Crosstalk blurs it.
        figures: The phase of the panel's own shape (its surface figure), in radians.
    """

    fold: Fold
    delays: list[Phase]
    figures: list[Phase]

    @property
    def sha256(self) -> str:
        """A digest that changes whenever the frames, or their places on the bench, do."""
        fold = self.fold
        # Builds store this digest, so the text must stay the same: it holds the field names of `Tile` and `Mirror`.
        digest = hashlib.sha256(repr((fold.tiles, fold.mirror, fold.carrier_frequency)).encode())
        for array in (fold.axis, *self.delays, *self.figures):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def background_phase(self) -> Phase:
        """Return the carrier grating and the flatness correction on each tile, in radians, as [layer, row, col]."""
        ramp = carrier_phase(self.fold)
        return np.stack([(ramp - self.figures[tile.panel])[tile.pixels] for tile in self.fold.tiles])

    def layers(self, binning: int) -> Phase:
        """Return the phase of the mean field over each design pixel, without the carrier grating.

        Args:
            binning: The panel's pixels across one of the design's.

        Returns:
            Radians from -π to π, [layer, row, col].
        """
        ramp = carrier_phase(self.fold)
        fields = []
        for tile in self.fold.tiles:
            phase = (self.delays[tile.panel] + self.figures[tile.panel] - ramp)[tile.pixels]
            blocks = np.exp(1j * phase).reshape(tile.rows // binning, binning, -1, binning)
            fields.append(blocks.sum((1, 3)))
        return np.angle(fields)


def carrier_phase(fold: Fold) -> Phase:
    """Return the carrier grating's phase over a whole panel, [row, col].

    It counts from the panel's corner, so that a period of whole pixels falls on whole greys.
    """
    x, y = Grid(*fold.device.pixels, fold.device.pitch).centres()
    return fold.ramp(x - x[0], y - y[0])


def compose_frames(fold: Fold, layers: Phase, binning: int) -> list[Phase]:
    """Return each panel's phase, seen from the side that the light leaves.

    The carrier grating fills the frame. Light that misses a tile then keeps moving away from the axis, and does not
    return.

    Args:
        fold: Where the layers lie on the panels.
        layers: Their phase in radians, [layer, row, col].
        binning: The panel's pixels across one of the design's.
    """
    frames = [carrier_phase(fold) for _ in fold.panels]
    for tile, phase in zip(fold.tiles, layers, strict=True):
        frames[tile.panel][tile.pixels] += phase.repeat(binning, 0).repeat(binning, 1)
    # Panel k's first tile is tile k, and all tiles of one panel face the same way.
    return [tile.facing(frame) for tile, frame in zip(fold.tiles, frames, strict=False)]


def read_greys(folder: Path, design: Design, geometry: Geometry) -> list[Greys]:
    """Read each modulator's picture, as its file holds it."""
    device = geometry.device
    shape, bits = (device.pixels, device.bits) if device else (geometry.grid.shape, GreyScale.bits)
    return [read_copies(folder / name, shape, bits) for name in picture_names(settings_of(design), geometry)]


def read_frames(folder: Path, design: Design, geometry: Geometry) -> Shown:
    """Read the frames of a design with a [device]."""
    shown = shown_by(read_greys(folder, design, geometry), design, geometry)
    for name, delay in zip(picture_names(settings_of(design), geometry), shown.delays, strict=True):
        require_known_greys(folder / name, delay)
    return shown


def shown_by(frames: Sequence[NDArray[np.integer]], design: Design, geometry: Geometry) -> Shown:
    """Return what the panels of a design with a [device] do, given the greys of their frames.

    A panel's surface figure is taken to be the opposite of its flatness correction.
    """
    settings = settings_of(design)
    fold = fold_of(settings, geometry)
    device = fold.device
    delays = []
    figures = []
    for tile, greys, calibration in zip(
        fold.tiles, frames, calibrate_panels(settings, device, len(frames)), strict=False
    ):
        delays.append(tile.facing(calibration.delay(greys.astype(np.uint16))))
        figures.append(tile.facing(-calibration.corrected(np.zeros(device.pixels))))
    return Shown(fold, delays, figures)
