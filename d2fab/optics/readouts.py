"""What measures the light at the end of a system."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from d2fab.design.detectors import Detector
from d2fab.design.grid import Grid
from d2fab.optics import arguments
from d2fab.optics.constant import Constant
from d2fab.optics.detectors import DetectorArray, detector_array
from d2fab.optics.field import Field, require_field

_ROUNDING = 1e-9  # a relative overhang that is no more than rounding


class Readout(nn.Module, ABC):
    """A torch module that turns a `Field` into a tensor of readings. A subclass defines `forward`."""

    @abstractmethod
    def forward(self, field: Field) -> Tensor:
        """Return the readings of each field, with the field's leading axes first."""


class Detectors(Readout):
    """Square or round detectors, each of which reads the power P = ∫ |u|² dx dy on its area.

    A sample on a detector's edge counts by the share of its pixel that is covered. The unit is that of `Field.power`.

    Args:
        positions: The centre (x, y) of each detector, in metres.
        size: The side or the diameter of each, in metres.
        shape: "square" or "round".

    Example:
        >>> pair = Detectors([(-100e-6, 0), (100e-6, 0)], size=80e-6)
        >>> pair(Field.plane_wave(64, pitch=8e-6, wavelength=633e-9)).shape
        torch.Size([2])
    """

    def __init__(self, positions: Sequence[tuple[float, float]], size: float, shape: str = "square") -> None:
        super().__init__()
        size = arguments.positive_length("size", size)
        if shape not in ("square", "round"):
            raise ValueError(f'shape must be "square" or "round", not {shape!r}')
        wanted = "a list of (x, y) in metres"
        if not hasattr(positions, "__len__") or not len(positions):
            raise ValueError(f"positions must be {wanted}, with at least one, not {positions!r}")
        centres = [arguments.numbers("positions", centre, 2, wanted) for centre in positions]
        self.squares = tuple(
            Detector(label, 1, x, y, size, is_round=shape == "round") for label, (x, y) in enumerate(centres)
        )

    @classmethod
    def of_design(cls, squares: tuple[Detector, ...]) -> "Detectors":
        """Return the detectors of a design's geometry, which each count for or against a class."""
        readout = cls([(0, 0)], 1)
        readout.squares = squares
        return readout

    def on(self, grid: Grid) -> DetectorArray:
        """Return the detectors as the samples of `grid` meet them."""
        return detector_array(self.squares, grid)

    def forward(self, field: Field) -> Tensor:
        """Return the powers, as [..., detectors]."""
        grid = require_field(field).plane.grid
        for number, square in enumerate(self.squares, start=1):
            width = 2 * abs(square.x) + square.size
            height = 2 * abs(square.y) + square.size
            _require_within(grid, width, height, f"detector {number}")
        detectors = self.on(grid)
        samples = field.values.reshape(-1, grid.rows * grid.cols)[:, detectors.places.on(field.values.device)]
        return detectors.powers(samples).reshape(*field.values.shape[:-2], len(self.squares)) * grid.pitch**2


class Camera(Readout):
    """A sensor of square pixels, centred on the axis. Each reads the power P = ∫ |u|² dx dy on its area.

    Its pixels need not match the field's. The unit is that of `Field.power`.

    Args:
        pixels: Its rows and columns, or one number for a square.
        size: The length of its longer side, in metres.

    Example:
        >>> camera = Camera((30, 40), size=320e-6)
        >>> camera(Field.plane_wave(64, pitch=8e-6, wavelength=633e-9)).shape
        torch.Size([30, 40])
    """

    def __init__(self, pixels: int | tuple[int, int], size: float) -> None:
        super().__init__()
        rows, cols = arguments.rows_and_cols("pixels", pixels)
        self.sensor = Grid(rows, cols, arguments.positive_length("size", size) / max(rows, cols))

    def forward(self, field: Field) -> Tensor:
        """Return the picture, as [..., rows, cols]. Rows and columns are summed in turn, which needs little memory."""
        grid = require_field(field).plane.grid
        _require_within(grid, self.sensor.width, self.sensor.height, "the camera")
        intensity = field.intensity()
        by_row, by_col = (shares.like(intensity) for shares in _overlaps(self.sensor, grid))
        return by_row @ intensity @ by_col.T * grid.pitch**2


@lru_cache(2)
def _overlaps(sensor: Grid, grid: Grid) -> tuple[Constant, Constant]:
    """Return the share of each row of `grid` that lies on each row of the `sensor`, and the same for columns."""
    by_row, by_col = map(torch.from_numpy, grid.shares_in(sensor))
    return Constant(by_row), Constant(by_col)


def _require_within(grid: Grid, width: float, height: float, name: str) -> None:
    """Raise `ValueError` unless a centred rectangle lies in the window, since the light beyond is unknown."""
    if max(width / grid.width, height / grid.height) > 1 + _ROUNDING:
        window = f"{grid.width:g} m wide and {grid.height:g} m high"
        raise ValueError(f"{name} reaches beyond the field, which is {window}; give the field more samples")
