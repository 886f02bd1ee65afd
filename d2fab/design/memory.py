"""How much memory the stages allow themselves, and about how much a build will use."""

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.schema import Design

POOL_BYTES = 600 << 20  # coefficients of posed training objects
MATRIX_BYTES = 1 << 30  # from every pixel of an object to every pixel of the detectors
_SAVED_FIELD_BYTES = 1 << 30
_MODE_BYTES = 1 << 30
_MOST_MODES = 500
_PROGRAM_BYTES = 700 << 20
_WORKING_FIELDS = 120  # to make a response, or one plate's STL
_WORKING_FIELDS_PER_LAYER = 50  # responses, transfer functions, gradients and the optimiser's state


def fields_per_pass(geometry: Geometry) -> int:
    """How many fields can be kept at every plate for the gradient. Larger batches are recomputed in parts."""
    return max(2, _SAVED_FIELD_BYTES // ((geometry.layers + 1) * _field_bytes(geometry.grid)))


def most_modes(grid: Grid) -> int:
    return max(2, min(_MOST_MODES, _MODE_BYTES // _field_bytes(grid)))


def estimated_bytes(design: Design, geometry: Geometry) -> int:
    """An upper estimate for a data set of MNIST's size."""
    modes = most_modes(geometry.grid) if design.train.modes == "auto" else design.train.modes
    saved = min(modes, fields_per_pass(geometry)) * (geometry.layers + 1)
    fields = 3 * modes + saved + _WORKING_FIELDS + _WORKING_FIELDS_PER_LAYER * geometry.layers
    return _PROGRAM_BYTES + POOL_BYTES + fields * _field_bytes(geometry.grid)


def _field_bytes(grid: Grid) -> int:
    return grid.rows * grid.cols * 8
