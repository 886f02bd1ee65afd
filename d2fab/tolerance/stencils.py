"""The accuracy with objects as the exported stencils make them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.memory import may_keep_matrix
from d2fab.design.schema import Design
from d2fab.fab.format import Format
from d2fab.fab.objects import choose_pictures
from d2fab.fab.stl.accessories.cutting import Mask
from d2fab.fab.stl.accessories.stencils import Recipe
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.pixels import centred
from d2fab.tolerance.records import StencilFile, Stencils

_SAMPLES_PER_CHUNK = 1 << 22

_Route = Callable[[Tensor], Tensor]  # from objects [batch, rows, cols] to the light on the detectors


def stencil_figures(
    file_format: Format[Any], design: Design, geometry: Geometry, folder: Path, test: Split, system: DesignSystem
) -> Stencils:
    """Return the accuracy with each kind of stencil that a format has written.

    Walls are thin and opaque, except in `accuracy_uncoated`, where they transmit as the plates' material does.
    A backing is a uniform slab: it dims every detector alike, and so changes no class.

    Args:
        file_format: The format.
        design: Says how the stencils are made.
        geometry: The design's layout.
        folder: The build's folder, which holds the stencils that were exported.
        test: The pictures. Each is cut as a stencil here, whether or not it was exported.
        system: The stack that reads them.
    """
    recipe = file_format.cutting_recipe(design, geometry)
    assert recipe is not None, "a format that writes stencils has one"
    is_backed = bool(recipe.backing)
    foil_differs = is_backed and not recipe.is_film  # only bridges can hold its islands
    send = _quickest_route(system, recipe.window, 2 * len(test) if foil_differs else len(test))
    coated, uncoated = _classes_read(recipe, geometry, test.pictures, system, send, bridged=not is_backed)
    foil = coated
    if foil_differs:
        foil, _ = _classes_read(recipe, geometry, test.pictures, system, send, bridged=True)

    files = []
    written = file_format.read_stencils(folder, design, geometry)
    for (file, openings), picture in zip(written, choose_pictures(test.labels, recipe.count).tolist(), strict=True):
        (read_as,) = _classes(system, _light(system.on_detectors, openings[None])).tolist()
        files.append(StencilFile(file=file, picture=picture, label=int(test.labels[picture]), read_as=read_as))

    accuracy = float(np.mean(coated == test.labels))
    if recipe.is_film:
        return Stencils(hold="glass", images=len(test), accuracy=accuracy, files=tuple(files))
    plate = geometry.plate
    backing = plate.face_transmittance * complex(plate.transmission(np.array(recipe.backing)))
    return Stencils(
        hold="backing" if is_backed else "bridges",
        images=len(test),
        accuracy=accuracy,
        accuracy_uncoated=float(np.mean(uncoated == test.labels)),
        accuracy_foil=float(np.mean(foil == test.labels)),
        backing_transmittance=abs(backing) ** 2 if is_backed else 1.0,
        files=tuple(files),
    )


def _quickest_route(system: DesignSystem, window: Grid, count: int) -> _Route:
    """Prepare for `count` objects within a window. If its pixels are fewer, each of those is sent through instead."""
    detector_pixels = len(system.detectors.pixels)
    is_linear = system.is_linear and system.stray_light is None
    pays = not system.is_quick and window.pixels < min(count, detector_pixels)
    if is_linear and pays and may_keep_matrix(system.geometry, window.pixels * system.detectors.width):
        return system.matrix_from_objects(window)
    system.precompute(count)
    return system.on_detectors


def _classes_read(
    recipe: Recipe, geometry: Geometry, pictures: NDArray[np.uint8], system: DesignSystem, send: _Route, bridged: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the class that each picture's stencil is read as, with opaque walls and with bare ones.

    In coherent light, bare walls of transmission t need only one more field: openings + t (whole beam − openings).
    """
    plate = geometry.plate
    # t is relative to an opening, which has the backing and its two faces too if there is one.
    faces = 1 if recipe.backing else plate.face_transmittance
    wall = faces * complex(plate.transmission(np.array(recipe.thickness - recipe.backing)))
    whole_beam = _light(system.on_detectors, np.ones((1, *geometry.grid.shape), dtype=bool))
    at_once = max(_SAMPLES_PER_CHUNK // (recipe.window.rows * recipe.window.cols), 1)
    opaque = []
    bare = []
    for start in range(0, len(pictures), at_once):
        openings = recipe.openings(pictures[start : start + at_once], bridged)
        light = _light(send, openings)
        opaque.append(_classes(system, light))
        if system.is_linear:
            bare.append(_classes(system, light + wall * (whole_beam - light)))
        else:
            is_open = centred(torch.from_numpy(openings), geometry.grid)
            bare.append(_classes(system, send(torch.where(is_open, 1, wall).to(torch.complex64))))
    return np.concatenate(opaque), np.concatenate(bare)


def _light(send: _Route, openings: Mask) -> Tensor:
    return send(torch.from_numpy(openings).float())


def _classes(system: DesignSystem, light: Tensor) -> NDArray[np.int64]:
    return system.detectors.classes_read(system.detectors.powers(light)).numpy()
