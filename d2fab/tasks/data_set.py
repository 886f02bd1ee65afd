"""What the tasks share whose objects are the pictures of `input.dataset`."""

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
from d2fab.design.task import Task
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_ENOUGH_SOLVES = 16


class DataSetTask(Task):
    """A task that is trained on the pictures of a data set, and judged on its test pictures."""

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
            dataset = load_dataset(
                str(settings.dataset), settings.classes, settings.invert, data.picture_shape, settings.colour
            )
        except InputError as error:
            raise KeyProblem(self.data_key, str(error)) from None
        if dataset.classes != data.classes or len(dataset.train) < 2:
            problem = f"expected the classes {list(data.classes)}, found {list(dataset.classes)}"
            raise KeyProblem(self.data_key, f"{problem}; restore the data")
        return dataset

    def data_arrays(self, dataset: Dataset | None, target: NDArray[Any] | None) -> list[Any]:
        """Return the pictures and labels of the training set, and then those of the test set."""
        assert dataset is not None, "such a task is known by its data set"
        return [dataset.train.pictures, dataset.train.labels, dataset.test.pictures, dataset.test.labels]

    def solves_for(self, affordable: int, geometry: Geometry) -> int:
        """Solve the leading basis images. Twice as many would move an accuracy by a tenth of a point or two."""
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
