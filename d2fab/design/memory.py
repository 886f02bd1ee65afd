"""How much memory the stages allow themselves, and about how much a build will use.

Memory is counted in fields: one field is a complex array of single precision on the layers' grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from d2fab.design.grid import Grid
from d2fab.design.machine import Machine
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_POOL_BYTES = 1000 << 20  # the coefficients of posed training objects. A smaller pool is slow to keep fresh.
_POOL_SHARE = 0.2  # of a budget
_BASIS_BYTES = 400 << 20
_MOST_BASIS_IMAGES = 800
_COPIES_OF_BASIS = 3  # while it is looked for
_FEWEST_FIELDS = 2  # in one pass
# These are fitted to the peaks that benchmarks/memory.py measures.
PROGRAM_BYTES = 480 << 20  # Python, torch and a data set of MNIST's size
_WORKING_FIELDS = 120  # to make an impulse response, or one plate's STL
_WORKING_FIELDS_PER_LAYER = 25  # at each wavelength: masks, gradients and the gaps' transfer functions


@dataclass(frozen=True)
class Footprint:
    """The memory of a build, in bytes.

    Attributes:
        fixed: What no budget can shrink.
        likely: The likely peak. It is meant to hold to a factor of two.
    """

    fixed: int
    likely: int


@dataclass(frozen=True)
class ReliefMemory:
    """What it costs to follow the light through the depth of the relief, in bytes.

    Attributes:
        least: With the fewest samples across a pixel that the trials are likely to end at.
        most: With the most that wide pixels may turn out to need. It is 0 for narrow pixels.
        matrix: To keep such plates as a matrix from the object to the detectors, where there is room.
    """

    least: int = 0
    most: int = 0
    matrix: int = 0


def field_bytes(geometry: Geometry) -> int:
    """Return the size of one field."""
    return 8 * geometry.grid.pixels


def wide_window_bytes(geometry: Geometry) -> int:
    """Return what simulating the plates without surrounds adds, since its window has about four times the pixels."""
    return 3 * _WORKING_FIELDS * field_bytes(geometry)


def fields_per_pass(geometry: Geometry) -> int:
    """Return how many fields can be kept at every plane for the gradient. Larger batches are recomputed in parts."""
    return max(_FEWEST_FIELDS, geometry.machine.spare // _kept_bytes(geometry))


def may_keep_matrix(geometry: Geometry, entries: int) -> bool:
    """Tell whether there is room for two matrices from object to detectors: the design's, and that of one draw."""
    return 2 * 8 * entries <= geometry.machine.spare


def pool_bytes(machine: Machine) -> int:
    """Return the room for the pool of posed training objects."""
    return min(_POOL_BYTES, int(_POOL_SHARE * machine.budget)) if machine.budget else _POOL_BYTES


def most_basis_images(image_bytes: int) -> int:
    """Return the most basis images that `train.modes = "auto"` may stand for, given the size of one."""
    return max(2, min(_MOST_BASIS_IMAGES, _BASIS_BYTES // image_bytes))


def object_window(design: Design, geometry: Geometry) -> Grid:
    """Return the middle of the grid, as far as the objects reach in training."""
    return geometry.grid.within(design.trained_ranges().reach(design.input.size))


def training_footprint(
    design: Design, geometry: Geometry, inputs: int, batch: int, pool: int = 0, keeps_matrix: bool = False
) -> Footprint:
    """Estimate the memory of a build whose layers are trained by gradient descent.

    Args:
        design: The design, with its defaults filled in.
        geometry: Its geometry.
        inputs: How many input fields are held throughout: basis images, or a task's fixed inputs.
        batch: How many fields go through the layers in one step.
        pool: The bytes of the pool of training objects.
        keeps_matrix: Whether a test set is simulated afterwards, for which a matrix may be kept.
    """
    relief = design.hardware.relief_memory(design, geometry)
    of_layers = _WORKING_FIELDS_PER_LAYER * geometry.layers * geometry.line_count
    working = (_WORKING_FIELDS + of_layers) * field_bytes(geometry)
    held = _COPIES_OF_BASIS * inputs * design.input.object_bytes(object_window(design, geometry))
    fixed = PROGRAM_BYTES + held + working + relief.least

    in_training = pool + min(batch * _kept_bytes(geometry), geometry.machine.spare)
    in_testing = relief.matrix if keeps_matrix else 0
    least = fixed + max(in_training, in_testing)
    # How often the samples of wide pixels are doubled is known only after training, so take the middle of the range.
    most = max(PROGRAM_BYTES + relief.most, least)
    return Footprint(fixed, int(math.sqrt(least * most)))


def estimated_bytes(design: Design, geometry: Geometry) -> int:
    """Return the likely peak of a build, without a panel's whole frames."""
    return design.task.footprint(design, geometry).likely


def require_machine_memory(design: Design, geometry: Geometry, other_bytes: int = 0) -> None:
    """Raise KeyProblem if the design, with `other_bytes`, cannot fit in this computer under any budget."""
    import psutil

    needed = design.task.footprint(design, geometry).fixed + other_bytes + _FEWEST_FIELDS * _kept_bytes(geometry)
    total = psutil.virtual_memory().total + psutil.swap_memory().total
    if needed > total:
        decimals = 1 if needed < 10e9 else 0
        raise KeyProblem(
            "layers.pixels",
            f"this needs about {needed / 1e9:.{decimals}f} GB of memory, and the machine has {total / 1e9:.1f} GB; "
            "use fewer, or lower layers.count or train.modes",
        )


def fitted(machine: Machine, design: Design, geometry: Geometry, other_bytes: int) -> Machine:
    """Return the machine with what its budget leaves to spare for this design. Raises InputError if it is too small."""
    if machine.budget is None:
        return machine
    fixed = design.task.footprint(design, geometry).fixed + other_bytes
    smallest_pass = _FEWEST_FIELDS * _kept_bytes(geometry)
    spare = machine.budget - fixed - pool_bytes(machine)
    if spare < smallest_pass:
        without_pool = fixed + smallest_pass
        least = min(without_pool / (1 - _POOL_SHARE), without_pool + _POOL_BYTES)
        raise InputError(
            f"--memory: {design.name} needs at least {least / 1e9 + 0.05:.1f} GB; "
            "allow that much, or use fewer layers.pixels, layers.count or train.modes"
        )
    return replace(machine, spare=spare)


def _kept_bytes(geometry: Geometry) -> int:
    """Return what the gradient keeps of one input: its field at every plane, and at every wavelength."""
    return (geometry.layers + 1) * geometry.line_count * field_bytes(geometry)
