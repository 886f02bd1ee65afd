"""Objects on the design's grid, through masks on a grid that is much wider, or finer, or both."""

from collections.abc import Sequence

from torch import Tensor

from d2fab.design.grid import Grid
from d2fab.design.memory import may_keep_matrix
from d2fab.optics.design_system import DesignSystem


class EnlargedSystem(DesignSystem):
    """A system whose window is so large that every field is costly, even though it is one fused run.

    It waits to see how much of the grid the objects cover, and finds the matrix of those pixels alone.
    """

    _samples_per_part = 1 << 22
    _expected_objects = 0

    @property
    def is_quick(self) -> bool:
        """Whether the system has a matrix."""
        return self._matrix is not None

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects. If they outnumber their pixels, each pixel will be sent through once instead."""
        self._expected_objects = count

    def matrix_from_detectors(self, window: Grid) -> None:
        """Return None: on the large grid, the detectors have too many pixels to send each of them back."""

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light on `detectors.pixels`, as [batch, pixels]."""
        rows, cols = objects.shape[1:]
        if self._matrix is None or rows > self._matrix.window.rows or cols > self._matrix.window.cols:
            is_affordable = may_keep_matrix(self.geometry, rows * cols * len(self.detectors.pixels))
            if self._expected_objects <= rows * cols or not is_affordable:
                return self._carried(objects, self.detectors.places)
            self._matrix = self.matrix_from_objects(Grid(rows, cols, self.object_grid.pitch))
        return super().on_detectors(objects)

    def _in_parts(self, objects: Tensor) -> Sequence[Tensor]:
        return objects.split(self._fields_per_part)
