"""Form an image of each object of a data set, even through a diffuser."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from pydantic import Field, field_validator

from d2fab.data.splits import Summary
from d2fab.design.grid import Grid
from d2fab.design.memory import Footprint, training_footprint
from d2fab.design.scope import classifier_keys
from d2fab.design.score import Score
from d2fab.design.values import Flag, KeyProblem
from d2fab.tasks.correlation import DARK
from d2fab.tasks.data_set import DataSetTask
from d2fab.tasks.target import ReadAsPicture

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

_TYPICAL_BATCH = 32
_UNUSED_KEYS = {
    "robustness": "shift scale rotation",
    "detectors": "scheme",
    "train": "recipe method modes augment fill balance stencils",
}


class Image(ReadAsPicture, DataSetTask):
    """The intensity on the detectors' plane must follow each object's grey, upright and at the object's own size."""

    score = Score("correlation", key="correlation", curve_key="correlation")
    purpose = "forms images"
    explanation = (
        "Correlation is Pearson's, between each test object's grey and the intensity of its image, over the object's "
        "own square. Efficiency is the share of the power behind an object that lands on its bright parts."
    )
    picture_note = "Some test objects and their images, each scaled to its own peak. The light is the scalar model's."
    poor_score = 0.6
    output_word = "images"

    image: Flag = Field(description="`true` asks for an image of each object of `[input]`")

    def sensor(self, geometry: Geometry) -> Grid:
        """Return the samples that are read, which are those that an object covers."""
        return geometry.output_grid.within(geometry.object_size / 2)

    def side(self, geometry: Geometry) -> float:
        """Return the longer side of the `sensor`."""
        sensor = self.sensor(geometry)
        return max(sensor.width, sensor.height)

    def watched(self, detectors: DetectorArray, light: Tensor, geometry: Geometry) -> Tensor:
        """Return each image over its peak."""
        made = detectors.picture(light, self.sensor(geometry))
        return made / made.amax((1, 2), keepdim=True).clamp_min(DARK)

    def subject(self, geometry: Geometry) -> str:
        """Say what is trained on."""
        return "images through ever new diffusers" if geometry.has_varying_elements else "images of the objects"

    def achievement(self, geometry: Geometry) -> str:
        """Say what the figure is for."""
        return "image the test objects" + (" through new diffusers" if geometry.has_varying_elements else "")

    def describe(
        self, design: Design, data: Summary | None, target: NDArray[Any] | None, needed: bool
    ) -> tuple[Summary, None]:
        """Return the shape at which the pictures are read. Their classes play no part."""
        if design.input.dataset is None:
            raise KeyProblem(self.data_key, 'is missing; name the pictures to form images of, such as "mnist"')
        return super().describe(design, data, target, needed)

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys that only a classifier has a use for."""
        yield from super().misplaced_keys(design)
        yield from classifier_keys(design, "target", _UNUSED_KEYS)

    def footprint(self, design: Design, geometry: Geometry) -> Footprint:
        """Estimate the memory of training on whole images."""
        batch = _TYPICAL_BATCH if design.train.batch == "auto" else design.train.batch
        return training_footprint(design, geometry, inputs=batch, batch=batch)

    @field_validator("image")
    @classmethod
    def _is_asked_for(cls, image: bool) -> bool:
        if not image:
            raise ValueError("false asks for nothing; write true, or remove the table [target] to classify")
        return image
