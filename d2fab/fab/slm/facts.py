"""Every position on a panel's bench, for report.json. Lengths are in metres, in the coordinates of fold.py."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from d2fab.design.device import Device
from d2fab.design.export.slm import Slm
from d2fab.design.geometry import Geometry
from d2fab.fab.slm.fold import Fold, Mirror, Tile
from d2fab.fab.slm.grating import deflection
from d2fab.fab.slm.relays import relays_of
from d2fab.fab.slm.settings import picture_names


def bench_facts(fold: Fold, settings: Slm, geometry: Geometry) -> dict[str, Any]:
    """Return where the object, the panels, the tiles, any mirror, the camera and the detectors lie."""
    names = picture_names(settings, geometry)
    camera = fold.axis[-1]
    right, up = deflection(fold.device, geometry.medium_wavelength)
    tiles = [
        {"frame": f"{names[tile.panel]}.png", "reflections": tile.reflections, "off_axis": residual[:2].tolist()}
        | _place_in_file(tile, settings, fold.device)
        | _point(centre)
        for tile, centre, residual in zip(fold.tiles, fold.centres, fold.residuals, strict=True)
    ]
    detectors = [
        {"class": detector.label, "sign": detector.sign} | _point(camera + np.array([detector.x, detector.y, 0]))
        for detector in (() if geometry.is_far or geometry.camera else geometry.openings)
    ]
    facts = {
        "arrangement": fold.arrangement,
        "object": _point(fold.axis[0]),
        "panels": [_point(panel) for panel in fold.panels],
        "tiles": tiles,
        "camera": _point(camera) | {"mirrored": fold.camera_mirrored},
        "detectors": detectors,
        "slants": fold.slants.tolist(),
        "relays": [asdict(relay) | {"lenses": list(relay.lenses)} for relay in relays_of(fold, geometry)],
        "test_grating": {"right": right, "up": up},
    }
    if fold.mirror:
        facts["mirror"] = _mirror_facts(fold.mirror, fold, geometry)
    return facts


def _mirror_facts(mirror: Mirror, fold: Fold, geometry: Geometry) -> dict[str, float]:
    tile_heights = fold.centres[:, 1]
    centre = _point([mirror.middle, tile_heights.mean(), -mirror.distance])
    return centre | {"width": mirror.width, "least_height": float(np.ptp(tile_heights)) + geometry.grid.height}


def _place_in_file(tile: Tile, settings: Slm, device: Device) -> dict[str, int]:
    """Return a tile's pixels as they are counted in its frame's file, after every flip."""
    rows, cols = device.pixels
    top = rows - tile.top - tile.rows if settings.flip_vertical else tile.top
    left = cols - tile.left - tile.cols if tile.mirrored != settings.mirror else tile.left
    return {"top": top, "left": left, "rows": tile.rows, "cols": tile.cols}


def _point(point: Iterable[float]) -> dict[str, float]:
    # Adding 0.0 turns -0.0 into 0.0.
    return {name: round(float(value), 12) + 0.0 for name, value in zip("xyz", point, strict=True)}
