"""The pixel grid, and the one definition of its orientation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Grid:
    """Square pixels of side `pitch` metres, centred on the optical axis."""

    rows: int
    cols: int
    pitch: float

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns."""
        return self.rows, self.cols

    @property
    def pixels(self) -> int:
        """The number of pixels."""
        return self.rows * self.cols

    @property
    def width(self) -> float:
        """The extent along x, in metres."""
        return self.cols * self.pitch

    @property
    def height(self) -> float:
        """The extent along y, in metres."""
        return self.rows * self.pitch

    def refined(self, factor: int) -> "Grid":
        """Return the same window, with each pixel cut into `factor` × `factor`."""
        return Grid(self.rows * factor, self.cols * factor, self.pitch / factor)

    def within(self, reach: float) -> "Grid":
        """Return the middle of the grid, as far as this distance from the axis along x and y."""

        def kept(side: int) -> int:
            margin = math.floor(side / 2 - reach / self.pitch + 1e-9)
            return side - 2 * max(margin, 0)

        return Grid(kept(self.rows), kept(self.cols), self.pitch)

    def margins(self, batch: tuple[int, ...]) -> tuple[int, int]:
        """Return the rows above, and the columns to the left of, centred objects of shape [count, rows, cols]."""
        spare = [whole - part for whole, part in zip(self.shape, batch[1:], strict=False)]
        if len(batch) != 3 or any(each < 0 or each % 2 for each in spare):
            raise ValueError(f"give objects as [batch, {self.rows}, {self.cols}], not {list(batch)}")
        return spare[0] // 2, spare[1] // 2

    def position(self, row: ArrayLike, col: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return (x, y) for array indices. Whole indices are pixel centres and halves are pixel edges.

        An array is the view from +z looking back at the source: col grows along +x and row along -y.
        """
        x = (np.asarray(col, dtype=np.float64) - (self.cols - 1) / 2) * self.pitch
        y = ((self.rows - 1) / 2 - np.asarray(row, dtype=np.float64)) * self.pitch
        return x, y

    def centres(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the x of each column's centre (rising) and the y of each row's centre (falling)."""
        return self.position(np.arange(self.rows), np.arange(self.cols))

    def edges(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the x of the cols + 1 vertical pixel edges (rising) and the y of the rows + 1 others (falling)."""
        return self.position(np.arange(self.rows + 1) - 0.5, np.arange(self.cols + 1) - 0.5)

    def coverage(self, x: float, y: float, side: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the share of each row, and of each column, that a square centred on (x, y) covers."""
        column_edges, row_edges = self.edges()
        return _covered(row_edges, y, side), _covered(column_edges, x, side)

    def shares_in(self, other: "Grid") -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the share of each row that lies in each row of another grid, as [its rows, rows]; and for columns."""

        def shares(own_edges: NDArray[np.float64], edges: NDArray[np.float64]) -> NDArray[np.float64]:
            covered = np.diff(np.clip(own_edges, edges[:-1, None], edges[1:, None])) / self.pitch
            return np.where(covered > 1e-9, covered, 0)

        own_x, own_y = self.edges()
        x, y = other.edges()
        return shares(-own_y, -y), shares(own_x, x)  # y falls from row to row

    def averaged(self, values: NDArray[Any], size: float) -> NDArray[Any]:
        """Return each pixel's mean of a centred picture whose longer side is `size`. All round the picture is 0."""
        rows, cols = values.shape
        picture = Grid(rows, cols, size / max(rows, cols))
        by_row, by_col = (shares.astype(np.float32) for shares in self.shares_in(picture))
        return by_row.T @ values @ by_col


def disc_shares(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the share of each pixel that lies within the unit circle, as [..., rows, cols].

    It follows from the circle's area between the axes and each corner.

    Args:
        x: The pixels' vertical edges, as [..., 1, cols + 1] in radii from the circle's centre.
        y: The others, as [..., rows + 1, 1].
    """

    def under_arc(reach: NDArray[np.float64]) -> NDArray[np.float64]:
        return (reach * np.sqrt(1 - reach**2) + np.arcsin(reach)) / 2

    width = np.abs(x).clip(max=1)
    height = np.abs(y).clip(max=1)
    full_height = np.minimum(width, np.sqrt(1 - height**2))  # as far as the rim lies above the rectangle
    to_corner = height * full_height + under_arc(width) - under_arc(full_height)
    areas = np.diff(np.diff(to_corner * np.sign(x) * np.sign(y), axis=-2), axis=-1)
    shares = areas / (np.diff(x, axis=-1) * np.diff(y, axis=-2))
    return np.where(shares > 1e-9, shares, 0)


def _covered(edges: NDArray[np.float64], centre: float, side: float) -> NDArray[np.float64]:
    share = np.diff(np.clip(edges, centre - side / 2, centre + side / 2)) / np.diff(edges)
    return np.where(share > 1e-9, share, 0)  # an edge on a pixel's edge must not draw in the next pixel
