"""How much memory the stages allow themselves, and about how much a build will use."""

from dataclasses import replace

from d2fab.design.geometry import Geometry
from d2fab.design.machine import Machine
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError

_POOL_BYTES = 600 << 20  # coefficients of posed training objects
_POOL_SHARE = 0.2  # of a budget
_MODE_BYTES = 400 << 20
_MOST_MODES = 800
_COPIES_OF_MODES = 3  # while they are looked for
_PROGRAM_BYTES = 600 << 20
_UNITARY_BYTES = 600 << 20  # the pictures, and the fields of one batch
_WORKING_FIELDS = 120  # to make a response, or one plate's STL
_WORKING_FIELDS_PER_LAYER = {"thin": 25, "thick": 120}  # masks, gradients and the optimiser's state
_FEWEST_FIELDS = 2


def fields_per_pass(geometry: Geometry) -> int:
    """How many fields can be kept at every plate for the gradient. Larger batches are recomputed in parts."""
    return max(_FEWEST_FIELDS, geometry.machine.spare // _kept_bytes(geometry))


def may_keep_matrix(geometry: Geometry, entries: int) -> bool:
    """From every pixel of an object to every pixel of the detectors. A draw's may stand beside the design's."""
    return 2 * 8 * entries <= geometry.machine.spare


def pool_bytes(machine: Machine) -> int:
    return min(_POOL_BYTES, int(_POOL_SHARE * machine.budget)) if machine.budget else _POOL_BYTES


def most_modes(mode_bytes: int) -> int:
    return max(2, min(_MOST_MODES, _MODE_BYTES // mode_bytes))


def estimated_bytes(design: Design, geometry: Geometry) -> int:
    """An upper estimate for a data set of MNIST's size."""
    if design.unitary:
        return _fixed_bytes(design, geometry)
    kept = min(_modes(design, geometry) * _kept_bytes(geometry), geometry.machine.spare)
    return _fixed_bytes(design, geometry) + pool_bytes(geometry.machine) + kept


def require_machine_memory(design: Design, geometry: Geometry) -> None:
    import psutil

    needed = _fixed_bytes(design, geometry) + _FEWEST_FIELDS * _kept_bytes(geometry)
    if needed > (total := psutil.virtual_memory().total + psutil.swap_memory().total):
        raise KeyProblem(
            "layers.pixels",
            f"this needs about {needed / 1e9:.0f} GB of memory, and the machine has {total / 1e9:.0f} GB; "
            "use fewer, or lower layers.count or train.modes",
        )


def fitted(machine: Machine, design: Design, geometry: Geometry, other_bytes: int) -> Machine:
    """With what its budget leaves to spare for this design."""
    if machine.budget is None:
        return machine
    fixed, fewest = _fixed_bytes(design, geometry) + other_bytes, _FEWEST_FIELDS * _kept_bytes(geometry)
    spare = machine.budget - fixed - pool_bytes(machine)
    if spare < fewest:
        least = min((fixed + fewest) / (1 - _POOL_SHARE), fixed + fewest + _POOL_BYTES)
        raise InputError(
            f"--memory: {design.name} needs at least {least / 1e9 + 0.05:.1f} GB; "
            "allow that much, or use fewer layers.pixels, layers.count or train.modes"
        )
    return replace(machine, spare=spare)


def _fixed_bytes(design: Design, geometry: Geometry) -> int:
    if design.unitary:  # the weights, and a copy while they are made or read
        return (
            _PROGRAM_BYTES
            + _UNITARY_BYTES
            + (geometry.layers * min(design.unitary.starts, 2) + 3) * _field_bytes(geometry) ** 2 // 8
        )
    fields = _WORKING_FIELDS + _WORKING_FIELDS_PER_LAYER[design.train.model] * geometry.layers
    modes = _COPIES_OF_MODES * _modes(design, geometry) * _mode_bytes(design, geometry)
    return _PROGRAM_BYTES + modes + fields * _field_bytes(geometry)


def _modes(design: Design, geometry: Geometry) -> int:
    if geometry.ports:
        return len(geometry.ports)
    return most_modes(_mode_bytes(design, geometry)) if design.train.modes == "auto" else design.train.modes


def _mode_bytes(design: Design, geometry: Geometry) -> int:
    return design.input.object_bytes(geometry.grid.within(design.trained_ranges().reach(design.input.size)))


def _kept_bytes(geometry: Geometry) -> int:
    return (geometry.layers + 1) * _field_bytes(geometry)


def _field_bytes(geometry: Geometry) -> int:
    return geometry.grid.rows * geometry.grid.cols * 8
