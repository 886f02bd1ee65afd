"""Pictures placed on the input plane as transmissions."""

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

Poses = NDArray[np.float64]  # a row an object: shift in x, shift in y, scale, anticlockwise angle

_AS_IT_IS = np.array([0.0, 0.0, 1.0, 0.0])
_SAMPLES_PER_CHUNK = 1 << 21


@dataclass(frozen=True)
class ObjectPlane:
    """Scales and turns pictures about the axis, shifts them, and samples them once, bilinearly."""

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
        ranges = self.ranges
        widths = np.array([ranges.shift, ranges.shift, ranges.scale, ranges.rotation])
        return rng.uniform(-1, 1, (count, 4)) * widths + _AS_IT_IS

    def draw(self, pictures: Pictures, rng: np.random.Generator, share: slice = slice(None)) -> Iterator[Tensor]:
        """Each picture in a random pose of its own, in chunks that stay small in memory; or a `share` of them."""
        return self.in_chunks(np.ascontiguousarray(pictures[share]), self.draw_poses(len(pictures), rng)[share])

    def in_chunks(self, pictures: Pictures, poses: Poses) -> Iterator[Tensor]:
        window = self.window
        chunk = max(_SAMPLES_PER_CHUNK // max(window.rows * window.cols, math.prod(pictures.shape[1:])), 2)
        for start in range(0, len(pictures), chunk):
            yield self.place(pictures[start : start + chunk], poses[start : start + chunk], window)

    def on_grid(self, pictures: Pictures) -> Tensor:
        """Each picture as it is, on the whole grid."""
        return self.place(pictures, np.tile(_AS_IT_IS, (len(pictures), 1)), self.grid)

    def place(self, pictures: Pictures, poses: Poses, window: Grid) -> Tensor:
        """[count, window rows, window cols]: real for amplitude objects, complex for phase objects."""
        sample = sample_turned if poses[:, 3].any() else sample_upright
        grey, inside = sample(torch.from_numpy(pictures) / 255, poses, window, self.input.size)
        if self.input.threshold is not None:  # after sampling, so that edges are as sharp as a stencil's
            grey = (grey >= self.input.threshold).float()
        return torch.polar(inside, grey * self.input.max_phase) if self.input.encoding == "phase" else grey

    def pull_back(self, fields: Tensor, pose: Poses, shape: Sequence[int]) -> Tensor:
        """The adjoint of `place` for `linear` objects in one pose: [window samples, n] to [picture pixels, n]."""
        u, v = (each.flatten().numpy() for each in _on_picture(pose[None], self.window, self.input.size, shape))
        inside = (abs(u) <= 1) & (abs(v) <= 1)
        (rows, by_row), (cols, by_col) = _neighbours(v[inside], shape[0]), _neighbours(u[inside], shape[1])
        pixels, weights = rows[:, :, None] * shape[1] + cols[:, None], by_row[:, :, None] * by_col[:, None]
        starts = np.concatenate([[0], np.cumsum(4 * inside)])
        sampling = csc_array((weights.ravel(), pixels.ravel(), starts), (shape[0] * shape[1], len(u)))
        return torch.from_numpy(sampling @ fields.numpy())


def _neighbours(places: NDArray[np.float32], pixels: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The two pixels round each place from -1 to 1, and their weights."""
    index = (((places + 1) * pixels - 1) / 2).clip(0, pixels - 1)
    share, below = np.modf(index)
    return np.minimum(below.astype(np.int64)[:, None] + (0, 1), pixels - 1), np.stack([1 - share, share], 1)


def sample_turned(pictures: Tensor, poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """Grey values on the window for any pose, and 1 where the window lies on the picture."""
    u, v = _on_picture(poses, window, size, pictures.shape[1:])
    inside = ((u.abs() <= 1) & (v.abs() <= 1)).float()
    grey = grid_sample(pictures[:, None], torch.stack([u, v], dim=-1), padding_mode="border", align_corners=False)
    return grey[:, 0] * inside, inside


def sample_upright(pictures: Tensor, poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """`sample_turned` without rotation, where interpolation is one small matrix an axis and many times faster."""
    across, down = _unturned_coordinates(poses, window, size)
    height, width = pictures.shape[1:]
    longer = max(height, width)
    by_row, by_col = _interpolation(down * longer, height), _interpolation(across * longer, width)
    return by_row @ pictures @ by_col.mT, by_row.sum(2)[:, :, None] * by_col.sum(2)[:, None, :]


def _on_picture(poses: Poses, window: Grid, size: float, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Where each sample of the window falls, rightwards and downwards, from -1 to 1 between the picture's edges."""
    across, down = _unturned_coordinates(poses, window, size)
    across, down = across.float()[:, None, :], down.float()[:, :, None]
    cos, sin = (torch.from_numpy(turn(poses[:, 3])).float()[:, None, None] for turn in (np.cos, np.sin))
    height, width = shape
    longer = 2 * max(height, width)
    return (across * cos - down * sin) * (longer / width), (across * sin + down * cos) * (longer / height)


def _unturned_coordinates(poses: Poses, window: Grid, size: float) -> tuple[Tensor, Tensor]:
    """Of the window's columns and rows: rightwards and downwards from each picture's centre, in picture sizes."""
    x, y = window.centres()
    span = poses[:, 2:3] * size
    return torch.from_numpy((x - poses[:, 0:1]) / span), torch.from_numpy((poses[:, 1:2] - y) / span)


def _interpolation(from_centre: Tensor, pixels: int) -> Tensor:
    """Weights [count, samples, pixels]. The outermost pixels reach the picture's edge at full value."""
    index = (from_centre + (pixels - 1) / 2).clamp(0, pixels - 1).float()
    index[from_centre.abs() > pixels / 2] = -1
    return (index[:, :, None] - torch.arange(pixels)).abs_().neg_().add_(1).clamp_min_(0)
