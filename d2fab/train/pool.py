"""Every training picture in several poses, as weights of the modes."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.modes import Modes
from d2fab.data.objects import ObjectPlane
from d2fab.design.seeds import Stream, generator
from d2fab.progress import Progress
from d2fab.ranks import Ranks

_FEWEST_GROUPS = 1000
_GROUPS_PER_POSE = 20  # with fewer, the plates learn the poses that they were shown
_FEWEST_SHARING_A_POSE = 50  # for fewer, it is quicker to place each picture
_OBJECTS_PER_GROUP = 250  # where each has a pose of its own


class Pool:
    """Objects come in groups, which are dealt out to the ranks.

    In a large pool a group shares one pose. The modes are then taken back to the pictures' pixels once, and no object
    need be placed.
    """

    def __init__(
        self, plane: ObjectPlane, split: Split, modes: Modes, rounds: int, seed: int, ranks: Ranks, progress: Progress
    ) -> None:
        self._ranks, self._size, shape = ranks, rounds * len(split), split.pictures.shape[1:]
        order = np.concatenate([generator(seed, Stream.ORDER, k).permutation(len(split)) for k in range(rounds)])
        small_pictures = math.prod(shape) < modes.fields[0].numel()
        groups = max(_FEWEST_GROUPS, _GROUPS_PER_POSE * _distinct_poses(plane, max(shape)))
        shared = plane.linear and small_pictures and self._size >= groups * _FEWEST_SHARING_A_POSE
        self._group = math.ceil(self._size / groups) if shared else _OBJECTS_PER_GROUP
        own = list(enumerate(np.split(order, range(self._group, self._size, self._group))))[ranks.share]
        labels = [split.labels[members] for _, members in own]
        self._labels = torch.from_numpy(np.concatenate([split.labels[:0], *labels])).to(modes.fields.device)
        self._coefficients = modes.fields.new_empty(len(self._labels), len(modes))
        by_sample = modes.fields.flatten(1).T.cpu().contiguous() if shared else None
        with progress.task("Projecting the objects", len(own)) as advance:
            for (number, members), rows in zip(own, self._coefficients.split(self._group), strict=False):
                pictures, rng = split.pictures[members], generator(seed, Stream.POOL, number)
                if by_sample is None:
                    rows.copy_(torch.cat([modes.coefficients(chunk) for chunk in plane.draw(pictures, rng)]))
                else:
                    by_pixel = plane.pull_back(by_sample, plane.draw_poses(1, rng)[0], shape)
                    rows.copy_(torch.from_numpy(pictures).flatten(1) / 255 @ by_pixel)
                advance("")

    def batch(self, rng: np.random.Generator, count: int, modes: int, most: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Coefficients and labels of this rank's part of `count` random objects, at most `most` at a time."""
        groups, places = np.divmod(np.sort(rng.choice(self._size, count, replace=count > self._size)), self._group)
        turns, owners = np.divmod(groups, self._ranks.count)
        rows = torch.from_numpy((turns * self._group + places)[owners == self._ranks.number])
        for part in rows.to(self._labels.device).split(most):
            yield self._coefficients[:, :modes].index_select(0, part), self._labels[part]


def _distinct_poses(plane: ObjectPlane, side: int) -> float:
    """About how many there are that differ by one of the picture's pixels, halfway out to its edge."""
    ranges, shift = plane.ranges, plane.ranges.shift / plane.input.size
    return math.prod(1 + 2 * side * motion for motion in (shift, shift, ranges.scale / 4, ranges.rotation / 4))
