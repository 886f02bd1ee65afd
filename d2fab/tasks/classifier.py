"""Classify pictures: the brightest detector names the class, or else a camera's digital head does."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from d2fab.design.camera import place_camera
from d2fab.design.detectors import BUCKETS
from d2fab.design.memory import Footprint, most_basis_images, object_window, pool_bytes, training_footprint
from d2fab.design.score import ACCURACY
from d2fab.design.values import KeyProblem
from d2fab.tasks.data_set import DataSetTask

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design, Detectors

_STENCILS = 0.65  # the share of the training objects, so that grey ones work too

# For the estimate of memory.
_TYPICAL_SHARE = 0.5  # of the basis images and of the pool that are allowed. The data decide how much is used
_TYPICAL_BATCH = 128  # pictures, where they are propagated one by one
_MOST_POSES_A_STEP = 4000  # that the pool needs, unless train.batch says more


class Classifier(DataSetTask):
    """The task of a design without a [target]. Its objects are the pictures of `input.dataset`."""

    score = ACCURACY
    title = "test accuracy"
    output_word = "classes"
    detector_size = BUCKETS
    takes_stencils = True
    takes_camera = True
    takes_colour = True

    def training_defaults(self, design: Design) -> dict[str, object]:
        """Leave the weight of the light to the training, and add stencils where the objects will be such."""
        has_plates = design.hardware.headline_format(design) in ("stl", "gds")
        has_stencils = self.takes_stencils and has_plates and design.input.suits_stencils
        return super().training_defaults(design) | {"efficiency": "auto", "stencils": _STENCILS * has_stencils}

    def place_detectors(self, design: Design, geometry: Geometry, outputs: int) -> tuple[Detectors, Geometry]:
        """Lay out the detectors of the classes, or else the pixels of a camera."""
        if self.needs_listed_lines(design):
            return self._one_for_all_lines(design, geometry, outputs)
        if not design.detectors.is_camera:
            return super().place_detectors(design, geometry, outputs)
        table, camera = place_camera(design.detectors, outputs, geometry.grid, design.input.size)
        return table, replace(geometry, detectors=camera.detectors(), camera=camera)

    def needs_listed_lines(self, design: Design) -> bool:
        """Tell whether the classes are wavelengths."""
        return design.detectors.scheme == "spectral"

    def _one_for_all_lines(self, design: Design, geometry: Geometry, classes: int) -> tuple[Detectors, Geometry]:
        """Give each class a detector that sees only its wavelength. All of them are in one place."""
        if len(design.light.wavelengths) != classes:
            problem = f'the scheme "spectral" needs one for each of the {classes} classes'
            raise KeyProblem("light.wavelength", f"{problem}, and there are {geometry.line_count}; list that many")
        table, geometry = super().place_detectors(design, geometry, 1)
        detectors = tuple(replace(geometry.detectors[0], label=line, line=line) for line in range(classes))
        return table, replace(geometry, detectors=detectors)

    def footprint(self, design: Design, geometry: Geometry) -> Footprint:
        """Estimate the memory of training on single pictures, or on basis images with a pool of their coefficients."""
        train = design.train
        window = object_window(design, geometry)
        allowed = most_basis_images(design.input.object_bytes(window)) if train.modes == "auto" else train.modes
        basis = min(allowed, window.pixels)
        if train.method == "images" or (train.method == "auto" and train.recipe == "paper"):
            pictures = _TYPICAL_BATCH if train.batch == "auto" else train.batch
            return training_footprint(design, geometry, basis, pictures, keeps_matrix=True)
        poses = train.steps * (_MOST_POSES_A_STEP if train.batch == "auto" else train.batch)
        pose_bytes = basis * design.input.value_bytes
        pool = int(_TYPICAL_SHARE * min(poses * pose_bytes, pool_bytes(geometry.machine)))
        used = round(_TYPICAL_SHARE * basis) if train.modes == "auto" else basis
        return training_footprint(design, geometry, basis, used, pool, keeps_matrix=True)
