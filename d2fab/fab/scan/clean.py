"""Samples that are not heights, found without the design."""

import re

import numpy as np

from d2fab.fab.scan.model import Array, middle
from d2fab.fab.scan.robust import fit

_USUAL_MARK = re.compile(r"-?(0|9{3,}(\.9+)?)")


def sentinels(heights: Array) -> list[float]:
    """Values that an instrument wrote in place of a missing point."""
    values, counts = np.unique(heights[np.isfinite(heights)], return_counts=True)
    if len(values) < 3:
        return []
    found = set()
    for end, neighbour, others in ((0, 1, values[1:]), (-1, -2, values[:-1])):
        low, high = np.quantile(others, [0.02, 0.98])
        if counts[end] > 1 and abs(values[end] - values[neighbour]) > 2 * (high - low):
            found.add(values[end])
    # A mark such as 0 may lie among the heights. Noise never repeats one value so often, but a plate's levels do.
    if len(values) > 300:
        for value in values[counts > max(8 * np.sort(counts)[-5], 10)]:
            if value in (values[0], values[-1]) or _USUAL_MARK.fullmatch(f"{value:.12g}"):
                found.add(value)
    return sorted(map(float, found))


def flattened(heights: Array) -> Array:
    """For registration only: roughly level, and without spikes that would outweigh the relief."""
    known = np.argwhere(np.isfinite(heights))
    known = known[np.random.default_rng(0).integers(len(known), size=min(len(known), 20_000))].T
    values = heights[tuple(known)]
    terms = np.vstack([known - middle(heights.shape), np.ones(len(values))])
    plane = fit(terms, np.clip(values, *np.quantile(values, [0.02, 0.98])))
    low, high = np.quantile(values - plane @ terms, [0.02, 0.98])
    rows, cols = (np.arange(size) - (size - 1) / 2 for size in heights.shape)
    level = heights - plane[0] * rows[:, None] - plane[1] * cols - plane[2]
    return np.where(np.abs(level - (low + high) / 2) <= 1.25 * (high - low), level, np.nan)
