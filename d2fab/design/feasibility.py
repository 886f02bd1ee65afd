"""Checks that a geometry can be put together and simulated. Each raises KeyProblem for the key to change."""

import math

from d2fab.design.geometry import Geometry
from d2fab.design.process import Process
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

_MOST_DECIBELS = 120  # no detector sees less, and single precision would soon underflow


def check_clearance(design: Design, geometry: Geometry) -> None:
    """Refuse parts that would collide, as designed or within their errors.

    The first gap may be of any length, since the object has no relief and faces a flat side.
    """
    narrowest = min(geometry.gaps[1:])
    plate = geometry.plate
    # A substrate of a lower index than the medium stands for more free space than it is thick.
    if narrowest <= max(plate.overall_thickness, sum(plate.equivalent_gaps())):
        plates = f"plates {short_length(plate.overall_thickness)} thick"
        if plate.substrate:
            plates += ", with their substrate.thickness,"
        problem = f"{plates} would collide in a gap of {short_length(narrowest)}"
        raise KeyProblem("layers.spacing", f"{problem}; make every gap after the first wider")
    _check_errors("process", design.process, geometry)
    if isinstance(design.train.errors, Process):
        _check_errors("train.errors", design.train.errors, geometry)


def check_tilt(geometry: Geometry) -> None:
    """Refuse a beam that is steeper than any plane wave that the grid can hold."""
    if geometry.light.steepest_tilt_sine >= geometry.steepest_sine:
        limit = math.degrees(math.asin(geometry.steepest_sine))
        advice = f"stay under {limit:.3g} deg, or use a finer pitch"
        raise KeyProblem("light.tilt", f"this pitch cannot sample so steep a beam; {advice}")


def check_transparency(geometry: Geometry) -> None:
    """Refuse plates that, at their mean thickness, would leave no light to detect."""
    plate = geometry.plate
    decibels_per_metre = 20 / math.log(10) * math.tau / plate.wavelength * geometry.layers  # for a kappa of 1
    in_material = decibels_per_metre * plate.kappa * (plate.bottom + plate.top) / 2
    in_substrate = decibels_per_metre * plate.substrate.kappa * plate.substrate.thickness
    decibels = in_material + in_substrate
    if decibels <= _MOST_DECIBELS:
        return
    problem = f"the plates would absorb {decibels:.0f} dB"
    if in_substrate > in_material:
        raise KeyProblem("substrate.kappa", f"{problem}; use a clearer or thinner substrate")
    raise KeyProblem("material.kappa", f"{problem}; use a clearer material or thinner plates")


def _check_errors(table: str, process: Process, geometry: Geometry) -> None:
    """Refuse errors along the beam by which two neighbours could meet."""
    clear_gaps = geometry.clear_gaps()
    room = dict.fromkeys(("axial", "detector_axial", "bow"), min(clear_gaps[1:]))
    if not geometry.object_is_close:  # a close one may come to rest against the plate
        room["object_axial"] = clear_gaps[0]
    for key, clear in room.items():
        if clear <= 2 * getattr(process, key):
            problem = f"parts that are off by this much would collide in a gap of {short_length(clear)}"
            raise KeyProblem(f"{table}.{key}", f"{problem}; make it smaller")
