"""Objects: pictures that are placed on the input plane, as the transmission that the beam meets there.

A picture's longer side spans `input.size`. Its *pose* scales it and turns it about the axis, and then shifts it. It is
sampled once, bilinearly, at the centres of the grid's pixels. With g the grey from 0 to 1, the transmission is

    t = g                        for an amplitude object,
    t = exp(j g max_phase)       for a phase object,

and 0 outside the picture in both cases. Colour pictures [count, height, width, 3] give objects [count, 3, rows, cols],
in which each channel is placed as a grey picture would be.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from torch import Tensor
from torch.nn.functional import grid_sample

from d2fab.data.store import Pictures
from d2fab.design.grid import Grid
from d2fab.design.schema import Input, Robustness

Poses = NDArray[np.float64]  # [count, 4]: the shifts in x and y in metres, the scale, and the anticlockwise angle

_X, _Y, _SCALE, _ANGLE = range(4)
_AS_IT_IS = np.array([0.0, 0.0, 1.0, 0.0])
_SAMPLES_PER_CHUNK = 1 << 21


@dataclass(frozen=True)
class ObjectPlane:
    """Makes objects of pictures. They are real for amplitude objects, and complex for phase objects.

    Attributes:
        grid: The layers' grid.
        input: The design's [input], which gives the size and the encoding.
        ranges: How far a random pose may shift, scale and turn a picture.
    """

    grid: Grid
    input: Input
    ranges: Robustness

    @property
    def window(self) -> Grid:
        """The centre of the grid, as far as an object can reach. Objects are given on it."""
        return self.grid.within(self.ranges.reach(self.input.size))

    @property
    def linear(self) -> bool:
        """Whether an object is a weighted sum of its picture's pixels."""
        return self.input.encoding == "amplitude" and self.input.threshold is None

    def draw_poses(self, count: int, rng: np.random.Generator) -> Poses:
        """Draw `count` poses, uniformly within the ranges."""
        ranges = self.ranges
        widths = np.array([ranges.shift, ranges.shift, ranges.scale, ranges.rotation])
        return rng.uniform(-1, 1, (count, 4)) * widths + _AS_IT_IS

    def draw(self, pictures: Pictures, rng: np.random.Generator, share: slice = slice(None)) -> Iterator[Tensor]:
        """Yield each picture in a random pose of its own, as `in_chunks` does.

        If only a `share` of the pictures is wanted, each still gets the pose that it would get among all of them.
        """
        poses = self.draw_poses(len(pictures), rng)
        return self.in_chunks(np.ascontiguousarray(pictures[share]), poses[share])

    def in_chunks(self, pictures: Pictures, poses: Poses) -> Iterator[Tensor]:
        """Yield the objects on the `window`, in chunks [count, rows, cols] that stay small in memory."""
        window = self.window
        channels = math.prod(pictures.shape[3:])
        samples = max(window.pixels * channels, math.prod(pictures.shape[1:]))
        chunk = max(_SAMPLES_PER_CHUNK // samples, 2)
        for start in range(0, len(pictures), chunk):
            yield self.place(pictures[start : start + chunk], poses[start : start + chunk], window)

    def on_grid(self, pictures: Pictures) -> Tensor:
        """Return the objects on the whole grid, centred and upright, as [count, rows, cols]."""
        return self.place(pictures, np.tile(_AS_IT_IS, (len(pictures), 1)), self.grid)

    def place(self, pictures: Pictures, poses: Poses, window: Grid) -> Tensor:
        """Return the objects of these pictures, each in its pose, as [count, window rows, window cols]."""
        if pictures.ndim == 4:
            by_channel = np.ascontiguousarray(np.moveaxis(pictures, 3, 0))
            return torch.stack([self.place(each, poses, window) for each in by_channel], dim=1)
        sample = sample_turned if poses[:, _ANGLE].any() else sample_upright
        grey, inside = sample(torch.from_numpy(pictures).float() / 255, poses, window, self.input.size)
        if self.input.threshold is not None:  # after sampling, so that edges are as sharp as a stencil's
            grey = (grey >= self.input.threshold).float()
        if self.input.encoding == "phase":
            return torch.polar(inside, grey * self.input.max_phase)
        return grey

    def pull_back(self, fields: Tensor, pose: Poses, shape: Sequence[int]) -> Tensor:
        """Apply the adjoint of `place`, which is a sparse matrix for `linear` objects.

        Args:
            fields: Columns of [window samples, count].
            pose: One pose, [4].
            shape: The pictures' height and width, and their channels if they are in colour.

        Returns:
            Columns of [picture pixels, count].
        """
        if len(shape) == 3:
            by_channel = [self.pull_back(each, pose, shape[:2]) for each in fields.chunk(shape[2])]
            return torch.stack(by_channel, dim=1).flatten(0, 1)
        height, width = shape
        u, v = (each.flatten().numpy() for each in _on_picture(pose[None], self.window, self.input.size, shape))
        inside = (abs(u) <= 1) & (abs(v) <= 1)
        rows, row_weights = _neighbours(v[inside], height)
        cols, col_weights = _neighbours(u[inside], width)
        pixels = rows[:, :, None] * width + cols[:, None]
        weights = row_weights[:, :, None] * col_weights[:, None]
        starts = np.concatenate([[0], np.cumsum(4 * inside)])  # a sample on the picture draws on four pixels
        adjoint = csc_array((weights.ravel(), pixels.ravel(), starts), (height * width, len(u)))
        return torch.from_numpy(adjoint @ fields.numpy())


def _neighbours(places: NDArray[np.float32], pixels: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the two pixels round each place from -1 to 1, and their weights, both as [places, 2]."""
    index = (((places + 1) * pixels - 1) / 2).clip(0, pixels - 1)
    fraction, below = np.modf(index)
    pair = np.minimum(below.astype(np.int64)[:, None] + (0, 1), pixels - 1)
    return pair, np.stack([1 - fraction, fraction], 1)


def sample_turned(pictures: Tensor, poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """Sample pictures bilinearly on a window, in any pose.

    Args:
        pictures: Greys from 0 to 1, [count, height, width].
        poses: One for each picture.
        window: The grid to sample on.
        size: The length of a picture's longer side at a scale of 1, in metres.

    Returns:
        The greys, and a mask that is 1 where the window lies on the picture. Both are [count, rows, cols].
    """
    u, v = _on_picture(poses, window, size, pictures.shape[1:])
    inside = ((u.abs() <= 1) & (v.abs() <= 1)).float()
    grey = grid_sample(pictures[:, None], torch.stack([u, v], dim=-1), padding_mode="border", align_corners=False)
    return grey[:, 0] * inside, inside


def sample_upright(pictures: Tensor, poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """Do as `sample_turned` does, for poses without rotation.

    Interpolation is then one small matrix for each axis, which is many times faster.
    """
    across, down = _unturned_coordinates(poses, window, size)
    height, width = pictures.shape[1:]
    longer = max(height, width)
    by_row = _interpolation(down * longer, height)
    by_col = _interpolation(across * longer, width)
    inside = by_row.sum(2)[:, :, None] * by_col.sum(2)[:, None, :]
    return by_row @ pictures @ by_col.mT, inside


def _on_picture(poses: Poses, window: Grid, size: float, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return where each sample of the window falls on the picture, rightwards and downwards.

    Both coordinates are [count, rows, cols], and run from -1 to 1 between the picture's edges.
    """
    across, down = _unturned_coordinates(poses, window, size)
    across = across.float()[:, None, :]
    down = down.float()[:, :, None]
    cos = torch.from_numpy(np.cos(poses[:, _ANGLE])).float()[:, None, None]
    sin = torch.from_numpy(np.sin(poses[:, _ANGLE])).float()[:, None, None]
    height, width = shape
    longer = max(height, width)
    u = (across * cos - down * sin) * (2 * longer / width)
    v = (across * sin + down * cos) * (2 * longer / height)
    return u, v


def _unturned_coordinates(poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """Return how far the window's columns lie to the right of each picture's centre, and its rows below it.

    They are [count, cols] and [count, rows], in units of the picture's longer side.
    """
    x, y = window.centres()
    span = poses[:, _SCALE, None] * size
    across = (x - poses[:, _X, None]) / span
    down = (poses[:, _Y, None] - y) / span
    return torch.from_numpy(across), torch.from_numpy(down)


def _interpolation(from_centre: Tensor, pixels: int) -> Tensor:
    """Return the weights [count, samples, pixels] of linear interpolation, max(1 - |index - pixel|, 0).

    The outermost pixels reach the picture's edge at full value.
    """
    index = (from_centre + (pixels - 1) / 2).clamp(0, pixels - 1).float()
    index[from_centre.abs() > pixels / 2] = -1  # a whole pixel from the first, where every weight is 0
    distance = (index[:, :, None] - torch.arange(pixels)).abs_()
    return distance.neg_().add_(1).clamp_min_(0)
