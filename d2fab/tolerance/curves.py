"""A classifier's accuracy on the whole test set, for many ranges of pose. `d2fab sweep` draws its curves from these."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane, Poses
from d2fab.design.geometry import Geometry
from d2fab.design.memory import may_keep_matrix
from d2fab.design.schema import Design, Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.matrix import Matrix

_OBJECTS_PER_PRODUCT = 400
_SAMPLES_PER_PRODUCT = 1 << 24
_X, _Y, _SCALE, _ANGLE = range(4)  # the columns of poses


@dataclass(frozen=True)
class Curves:
    """Where there is room, the system becomes one matrix from the object's samples to the detectors' pixels.

    The plain reference is `PosedTestSet.direct_powers`.

    Attributes:
        widest: Bounds every range that will be asked for, each transformation by itself.
    """

    design: Design
    geometry: Geometry
    split: Split
    system: DesignSystem
    widest: Robustness

    def accuracy(self, ranges: Robustness, scale_sign: int = 0) -> float:
        """Return the accuracy with the poses of `d2fab evaluate`.

        Args:
            ranges: The half-widths of the shift, the scale and the rotation.
            scale_sign: 1 to expand the objects only, -1 to shrink them only, and 0 for both.
        """
        split = self.split
        detectors = self.system.detectors
        plane = ObjectPlane(self.geometry.grid, self.design.input, ranges)
        poses = plane.draw_poses(len(split), generator(self.design.seed, Stream.POSES))
        if scale_sign:
            poses[:, _SCALE] = 1 + scale_sign * abs(poses[:, _SCALE] - 1)
        samples = plane.window.rows * plane.window.cols
        at_once = max(min(_OBJECTS_PER_PRODUCT, _SAMPLES_PER_PRODUCT // samples), 1)
        on_detectors = self._matrix or self.system.on_detectors
        right = 0
        for group in _groups_of_like_poses(poses, at_once):
            objects = torch.cat(list(plane.in_chunks(split.pictures[group], poses[group])))
            predicted = detectors.classes_read(detectors.powers(on_detectors(objects))).numpy()
            right += int(np.sum(predicted == split.labels[group]))
        return right / len(split)

    @cached_property
    def _matrix(self) -> Matrix | None:
        """The system's matrix for the part of the window that any object reaches, or None if that is too large."""
        each_alone = (Robustness().model_copy(update={key: value}) for key, value in self.widest)
        reach = max(ranges.reach(self.design.input.size) for ranges in each_alone)
        window = self.geometry.grid.within(reach)
        entries = window.rows * window.cols * self.system.detectors.width
        if not may_keep_matrix(self.geometry, entries // 2):  # it is the only one, and may take the room of two
            return None
        return self.system.matrix_from_detectors(window)


def _groups_of_like_poses(poses: Poses, most: int) -> list[NDArray[np.intp]]:
    """Sort the objects into groups of at most `most`, which light much the same part of the window.

    The matrix skips samples that are dark for a whole group. The objects are cut into bands by y, and those by x.
    """
    group_count = math.ceil(len(poses) / most)
    band_count = round(group_count**0.5) if poses[:, _Y].any() else 1
    groups = []
    for band in np.array_split(np.argsort(poses[:, _Y], kind="stable"), band_count):
        order = np.lexsort((poses[band, _ANGLE], poses[band, _SCALE], poses[band, _X]))
        groups += np.array_split(band[order], math.ceil(len(band) / most))
    return groups
