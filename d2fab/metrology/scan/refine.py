"""From a guess to a small fraction of a pixel: Gauss-Newton on an affine map, from coarse detail to fine.

This is the method of Lucas and Kanade (1981), with a gain and a plane as further unknowns.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from d2fab.metrology.scan.model import Array, Mask, Pose, middle, pixel_centres
from d2fab.metrology.scan.robust import correlation, fit, local_mean
from d2fab.metrology.scan.search import cell_size

_FINEST = 0.6  # pixels of blur
_MOST_STEPS = 8  # at each blur


@dataclass(frozen=True)
class Match:
    """A plate that has been found in a scan.

    Attributes:
        pose: Where it lies.
        seen: The scan on the plate's grid, and NaN where missing.
        correlation: That of their fine detail.
        features: The number of independent ones that the correlation rests on.
    """

    pose: Pose
    seen: Array
    correlation: float
    features: float

    @property
    def convincing(self) -> bool:
        """Whether the correlation is eight standard errors from none, by Fisher's transformation.

        On a small or smooth plate, the best of many poses correlates well by chance.
        """
        return self.correlation > max(0.5, math.tanh(8 / math.sqrt(self.features)))


def refine(heights: Array, plate: Array, guess: Pose) -> Match | None:
    """Improve a guess at where the design's thickness `plate` lies in a scan. Return None if it leads nowhere."""
    averaged = _averaged_over_pixels(heights, guess)
    points = pixel_centres(plate.shape).reshape(2, *plate.shape)
    coarsest = _FINEST * cell_size(plate.shape)
    pose = guess
    for sigma in np.geomspace(coarsest, _FINEST, math.ceil(math.log2(coarsest / _FINEST)) + 1):
        # While the pose is rough, the plate's outermost pixels may really be table.
        margin = round(2 * sigma)
        inner = np.zeros(plate.shape, dtype=bool)
        inner[margin:-margin, margin:-margin] = True
        stride = max(1, int(sigma))
        for _ in range(_MOST_STEPS):
            seen = _resample(averaged, pose, plate.shape)
            known = np.isfinite(seen) & inner
            use = np.zeros_like(known)
            use[::stride, ::stride] = known[::stride, ::stride]
            if use.sum() < 16:
                return None
            designed = _detail(plate, known, sigma)
            measured = _detail(seen, known, sigma)
            slopes = np.array(np.gradient(designed))
            step = affine_step(designed[use], slopes[:, use], points[:, use], measured[use], limit=2 * sigma)
            pose = pose.moved(step)
            if _largest_move(step, points[:, use]) < 0.04 * sigma:
                break
        distortion = np.linalg.solve(guess.matrix, pose.matrix) - np.eye(2)
        if correlation(designed[use], measured[use]) < 0.3 or np.abs(distortion).max() > 0.2:
            return None
    return _match(plate, pose, np.where(inner, _resample(averaged, pose, plate.shape), np.nan))


def as_cropped(heights: Array, plate: Array) -> Match:
    """Return the match of a scan that is taken to show the whole plate upright, and nothing else."""
    pose = Pose(np.diag(np.divide(heights.shape, plate.shape)), middle(heights.shape)[:, 0])
    return _match(plate, pose, _resample(_averaged_over_pixels(heights, pose), pose, plate.shape))


def plate_correlation(seen: Array, plate: Array) -> float:
    """Return the correlation of fine detail. Plates often share their broad shape, and a warp must not count."""
    known = np.isfinite(seen)
    return correlation(_detail(seen, known, _FINEST)[known], _detail(plate, known, _FINEST)[known])


def affine_step(designed: Array, slopes: Array, points: Array, measured: Array, limit: float) -> Array:
    """Return the step, for `Pose.moved`, that best lays the measured heights on a multiple of the designed ones.

    Args:
        designed: The design's heights at some points, [n].
        slopes: Their gradient along (row, col), [2, n].
        points: Their rows and columns from the plate's centre, [2, n].
        measured: The scan's heights there, [n].
        limit: The furthest that any point may move, in pixels.
    """
    plane = np.vstack([points, np.ones(len(measured))])
    gain, *rest = fit(np.vstack([designed, slopes[0] * plane, slopes[1] * plane, plane]), measured, rounds=2)
    if gain <= 0:
        return np.zeros((2, 3))
    step = -np.reshape(rest[:6], (2, 3)) / gain
    return step * limit / max(_largest_move(step, points), limit)


def _match(plate: Array, pose: Pose, seen: Array) -> Match:
    return Match(pose, seen, plate_correlation(seen, plate), _independent_features(plate, np.isfinite(seen)))


def _independent_features(plate: Array, known: Mask) -> float:
    """Return the known pixels, over the area across which the plate's fine detail correlates with itself."""
    detail = _detail(plate, known, _FINEST)
    power = np.abs(np.fft.fft2(np.where(known, detail, 0) / np.ptp(plate))) ** 2
    return max(1.0, float(known.mean() * power.sum() ** 2 / ((power**2).sum() + 1e-30)))


def _largest_move(step: Array, points: Array) -> float:
    return float(np.abs(step[:, :2] @ points + step[:, 2:]).max())


def _detail(image: Array, known: Mask, sigma: float) -> Array:
    """Keep the detail of about this size, in pixels, by a difference of Gaussians."""
    return local_mean(image, known, sigma) - local_mean(image, known, 3 * sigma)


def _averaged_over_pixels(heights: Array, pose: Pose) -> list[Array]:
    """Return the weighted heights and their weights, each averaged over about one pixel."""
    window = 2 * (pose.density // 2).astype(int) + 1  # odd, so that it keeps its centre
    known = np.isfinite(heights)
    return [ndimage.uniform_filter(image, window) for image in (np.where(known, heights, 0), known.astype(np.float64))]


def _resample(averaged: list[Array], pose: Pose, shape: tuple[int, ...]) -> Array:
    """Return the scan at the plate's pixels, or NaN where most of a pixel's samples are missing."""
    indices = pose.to_scan(pixel_centres(shape))
    total, weight = (ndimage.map_coordinates(image, indices, order=1, mode="grid-constant") for image in averaged)
    return np.where(weight > 0.4, total / np.maximum(weight, 0.4), np.nan).reshape(shape)
