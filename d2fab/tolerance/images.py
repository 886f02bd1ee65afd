"""How well a stack forms images of some pictures, through diffusers that training never saw."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.placed import draw_for_judging
from d2fab.design.schema import Design
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.field import Plane
from d2fab.runtime.messages import shareable
from d2fab.tasks.correlation import DARK, correlation, power_in_picture
from d2fab.tasks.image import Image
from d2fab.tolerance.targets import MOST_SHOWN, Shaped, TargetEvaluation, evenly_spread
from d2fab.train.images import objects_and_greys

_GROUPS = 100  # of pictures. Each meets a diffuser of its own, if the design draws them anew.
_PICTURES_FOR_DRAWS = 32
_GROUPS_FOR_DRAWS = 8
_PICTURES_AT_ONCE = 50


@shareable
class ImageEvaluation(TargetEvaluation):
    """Some `pictures` [count, height, width], which are dealt out in turn among so many `groups`."""

    task: Image

    def __init__(self, design: Design, geometry: Geometry, pictures: NDArray[np.uint8], groups: int = _GROUPS) -> None:
        assert isinstance(design.task, Image)
        super().__init__(design.task)
        self._design = design
        self._geometry = geometry
        self._pictures = pictures
        self._groups = min(groups, len(pictures))

    def typical_objects(self) -> Tensor:
        """Return the objects that the page shows."""
        return self._shown()[0]

    def simulate(self, system: DesignSystem, gains: Tensor | None = None) -> Shaped:
        """Return the means over all pictures. The groups' means give the standard error."""
        groups = []
        for number in range(self._groups):
            own_system = system.with_draw(draw_for_judging(number))
            pictures = self._pictures[number :: self._groups]
            parts = np.array_split(pictures, math.ceil(len(pictures) / _PICTURES_AT_ONCE))
            groups.append(torch.cat([self._figures(own_system, part) for part in parts]))
        score, efficiency = torch.cat(groups).double().mean(0).tolist()
        means = np.array([float(group[:, 0].mean()) for group in groups])
        error = float(means.std(ddof=1) / math.sqrt(len(means))) if len(means) > 1 else None
        return Shaped(max(score, 0), efficiency, score_error=error)

    def light_for_page(self, system: DesignSystem) -> dict[str, NDArray[Any]]:
        """Return some objects' greys, and their images. Each meets another diffuser."""
        objects, greys = self._shown()
        made = [
            system.with_draw(draw_for_judging(number)).intensity_on_output(each[None])[0]
            for number, each in enumerate(objects)
        ]
        top, left = self._geometry.grid.margins(greys.shape)
        images = torch.stack(made)[:, top : top + greys.shape[1], left : left + greys.shape[2]]
        shown = evenly_spread(MOST_SHOWN, len(self._pictures))
        return {"shown": shown, "wanted_intensity": greys.numpy(), "intensity": images.numpy()}

    def for_draws(self) -> "ImageEvaluation":
        """Return the evaluation of a few of the pictures."""
        few = self._pictures[evenly_spread(_PICTURES_FOR_DRAWS, len(self._pictures))]
        return ImageEvaluation(self._design, self._geometry, few, _GROUPS_FOR_DRAWS)

    def _figures(self, system: DesignSystem, pictures: NDArray[np.uint8]) -> Tensor:
        """Return each picture's correlation and efficiency, as [pictures, 2]."""
        objects, greys = objects_and_greys(self._design, self._geometry, pictures)
        images = system.detectors.picture(system.on_detectors(objects), self.task.sensor(self._geometry))
        leaving = system.beamline.source.power_behind(objects, Plane(system.object_grid, system.plane.wavelength))
        return torch.stack([correlation(images, greys), power_in_picture(images, greys) / leaving.clamp_min(DARK)], 1)

    def _shown(self) -> tuple[Tensor, Tensor]:
        pictures = self._pictures[evenly_spread(MOST_SHOWN, len(self._pictures))]
        return objects_and_greys(self._design, self._geometry, pictures)

    def _for_another_rank(self) -> "partial[ImageEvaluation]":
        return partial(ImageEvaluation, self._design, self._geometry, self._pictures, self._groups)
