"""Classify pictures: the brightest detector names the class."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from d2fab.data.datasets import describe_dataset, load_dataset
from d2fab.data.pictures import reduced_shape
from d2fab.data.selection import class_numbers
from d2fab.data.splits import Dataset, Summary
from d2fab.data.store import MOST_CLASSES
from d2fab.design.detectors import BUCKETS
from d2fab.design.memory import Footprint, most_basis_images, object_window, pool_bytes, training_footprint
from d2fab.design.score import ACCURACY
from d2fab.design.task import Task
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_ENOUGH_SOLVES = 16
_STENCILS = 0.65  # the share of the training objects, so that grey ones work too

# For the estimate of memory.
_TYPICAL_SHARE = 0.5  # of the basis images and of the pool that are allowed. The data decide how much is used
_TYPICAL_BATCH = 128  # pictures, where they are propagated one by one
_MOST_POSES_A_STEP = 4000  # that the pool needs, unless train.batch says more


class Classifier(Task):
    """The task of a design without a [target]. Its objects are the pictures of `input.dataset`."""

    score = ACCURACY
    title = "test accuracy"
    output_word = "classes"
    detector_size = BUCKETS
    takes_stencils = True

    @property
    def data_key(self) -> str:
        """The key that names the data set."""
        return "input.dataset"

    def describe(
        self, design: Design, data: Summary | None, target: NDArray[Any] | None, needed: bool
    ) -> tuple[Summary, None]:
        """Return the classes that the design keeps, and the shape at which its pictures are read."""
        if data is not None:
            return data, None
        settings = design.input
        try:
            whole = describe_dataset(str(settings.dataset), settings.classes)
        except InputError as error:
            if needed:
                raise KeyProblem(self.data_key, str(error)) from None
            whole = self.stand_in(design)
        classes = whole.classes
        if settings.classes:
            classes = tuple(classes[number] for number in class_numbers(classes, settings.classes))
        if len(classes) > MOST_CLASSES:
            advice = f"list at most {MOST_CLASSES:,} of them"
            raise KeyProblem("input.classes", f"the data set has {len(classes):,}; {advice}")
        shape = reduced_shape(whole.picture_shape, settings.size / design.layers.pitch)
        return replace(whole, classes=classes, picture_shape=shape), None

    def stand_in(self, design: Design) -> Summary:
        """Describe digits, but with the classes that the design lists, or with as many as have detectors."""
        digits = describe_dataset("mnist")
        if design.input.classes:
            return Summary(design.input.classes, digits.picture_shape)
        detectors = design.detectors
        if detectors.positions is None:
            return digits
        count = max(len(detectors.positions) // detectors.per_class, 2)
        return Summary(tuple(map(str, range(count))), digits.picture_shape)

    def load_dataset(self, design: Design, data: Summary) -> Dataset:
        """Read the pictures, which must still have the classes that `data` describes."""
        settings = design.input
        try:
            dataset = load_dataset(str(settings.dataset), settings.classes, settings.invert, data.picture_shape)
        except InputError as error:
            raise KeyProblem(self.data_key, str(error)) from None
        if dataset.classes != data.classes or len(dataset.train) < 2:
            problem = f"expected the classes {list(data.classes)}, found {list(dataset.classes)}"
            raise KeyProblem(self.data_key, f"{problem}; restore the data")
        return dataset

    def data_arrays(self, dataset: Dataset | None, target: NDArray[Any] | None) -> list[Any]:
        """Return the pictures and labels of the training set, and then those of the test set."""
        assert dataset is not None, "a classifier is known by its data set"
        return [dataset.train.pictures, dataset.train.labels, dataset.test.pictures, dataset.test.labels]

    def training_defaults(self, design: Design) -> dict[str, object]:
        """Leave the weight of the light to the training, and add stencils where the objects will be such."""
        has_plates = design.hardware.headline_format(design) in ("stl", "gds")
        has_stencils = self.takes_stencils and has_plates and design.input.encoding == "amplitude"
        return super().training_defaults(design) | {"efficiency": "auto", "stencils": _STENCILS * has_stencils}

    def solves_for(self, affordable: int, geometry: Geometry) -> int:
        """Solve the leading basis images. Twice as many would move the accuracy by a tenth of a point or two."""
        return min(affordable, _ENOUGH_SOLVES)

    def input_advice(self, design: Design, geometry: Geometry, data: Summary) -> Iterator[str]:
        """Warn if a picture has more pixels than the grid gives it."""
        side = max(data.picture_shape)
        pitch = geometry.grid.pitch
        if design.input.size < side * pitch * (1 - 1e-9):
            yield (
                f"input.size: the sampling is too coarse for pictures of {side} pixels, which get "
                f"{design.input.size / pitch:.3g} samples; make the object at least {short_length(side * pitch)}"
            )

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
