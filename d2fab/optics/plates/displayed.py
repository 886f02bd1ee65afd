"""Layers that a light modulator shows. They have no relief, so this takes the place of any plate model."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.optics.crosstalk import ShownTile, panel_mask
from d2fab.optics.plates.base import with_relief
from d2fab.optics.plates.thin import Thin
from d2fab.optics.processor import processor_of
from d2fab.optics.propagation import RAYLEIGH_SOMMERFELD


class Displayed(Thin):
    """Each layer is a tile of a frame. The stack's thickness, and a relief, are optical paths in metres.

    With `samples` above 1, the light is carried on a grid that is so many times finer than the design's. That grid also
    holds the steep light from the edges of pixels and from wraps.
    """

    has_flat_pixels = False  # the masks are cut to the band of their grid

    def mask_geometry(self, geometry: Geometry) -> Geometry:
        """Return the geometry on the grid that carries the light."""
        samples = self.samples or 1
        if samples == 1:
            return geometry
        grid = geometry.grid
        finer = Grid(samples * grid.rows, samples * grid.cols, grid.pitch / samples)
        return replace(geometry, grid=finer, methods=(RAYLEIGH_SOMMERFELD,) * len(geometry.gaps)).without_aliasing()

    def masks(self, made: FabricatedStack, relief: Tensor | None) -> Tensor:
        """Return what each tile does to the light, with the carrier, the flatness correction and the wraps in it."""
        geometry = made.geometry
        drive = made.drive
        assert drive is not None, "only a design with a [device] is displayed"
        radians_per_metre = math.tau / drive.wavelength
        if relief is None:
            changes = torch.zeros(made.thickness.shape, device=processor_of(geometry.machine))
        else:
            changes = radians_per_metre / drive.line_ratio * (relief - relief.detach())  # 0, but it has a gradient

        background = drive.added_phase(geometry)
        if geometry.background_phase is not None:
            background += geometry.background_phase
        binning = geometry.binning
        asked = radians_per_metre * with_relief(made, relief).thickness.repeat(binning, 1).repeat(binning, 2)
        delays = drive.delays(drive.nearest_grey(asked + background))

        device = drive.device
        masks = []
        for layer, change in enumerate(changes):
            panel = geometry.tiles[layer].panel if geometry.tiles else layer
            tile = ShownTile(
                delays=torch.from_numpy(geometry.bench.delays(panel, delays[layer]) / drive.line_ratio).to(change.real),
                background=torch.from_numpy(background[layer] / drive.line_ratio).to(change.real),
                crosstalk=float(made.blurs[layer]) / device.pitch,
                modulated=device.modulated,
                wraps=device.spans_a_wave,
                wrap=math.tau / drive.line_ratio,
            )
            masks.append(panel_mask(tile, change, self.samples or 1))
        return torch.stack(masks)
