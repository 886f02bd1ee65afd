"""The physical layout that a design describes, with nothing left to decide."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from d2fab.design.detectors import Detector, place_detectors
from d2fab.design.grid import Grid
from d2fab.design.schema import Design, Light
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

_MOST_DECIBELS = 120  # no detector sees less, and single precision would soon underflow


@dataclass(frozen=True)
class Plate:
    """Evenly spaced thickness levels of one material, lit at one vacuum wavelength."""

    bottom: float
    top: float
    bits: int
    n: float
    kappa: float
    n_medium: float
    wavelength: float

    @property
    def top_level(self) -> int:
        return 2**self.bits - 1

    @property
    def step(self) -> float:
        return (self.top - self.bottom) / self.top_level

    @property
    def wave_thickness(self) -> float:
        """The thickness that delays light by one whole wave."""
        return self.wavelength / (self.n - self.n_medium)

    @property
    def full_relief(self) -> float:
        """The relief whose levels divide one wave evenly."""
        return (1 - 2**-self.bits) * self.wave_thickness

    @property
    def exponent(self) -> complex:
        """A thickness h transmits exp(exponent h)."""
        return math.tau / self.wavelength * complex(-self.kappa, self.n - self.n_medium)

    def thickness(self, levels: ArrayLike) -> NDArray[np.float64]:
        return self.bottom + np.asarray(levels, dtype=np.float64) * self.step

    def transmission(self, thickness: NDArray[np.float64]) -> NDArray[np.complex128]:
        return np.exp(self.exponent * thickness)

    def equivalent_gaps(self) -> tuple[float, float]:
        """The free space that diffracts as the plate does, below and above the middle of its relief.

        Material of thickness h acts like h n_medium / n of free space. With the levels evenly used, the lower half
        of the relief is three quarters material and the upper half one quarter.
        """
        ratio, half = self.n_medium / self.n, (self.top - self.bottom) / 2
        return self.bottom * ratio + half * (0.75 * ratio + 0.25), half * (0.25 * ratio + 0.75)


@dataclass(frozen=True)
class Geometry:
    """`gaps` run from the object at z = 0, through the planes of the thin model, to the detectors."""

    grid: Grid
    plate: Plate
    light: Light
    gaps: tuple[float, ...]
    methods: tuple[str, ...]  # how each gap is crossed
    detectors: tuple[Detector, ...]

    @property
    def layers(self) -> int:
        return len(self.gaps) - 1

    @property
    def classes(self) -> int:
        return sum(detector.sign > 0 for detector in self.detectors)

    @property
    def differential(self) -> bool:
        return len(self.detectors) > self.classes

    @property
    def medium_wavelength(self) -> float:
        return self.plate.wavelength / self.plate.n_medium

    @property
    def steepest_sine(self) -> float:
        """The sine of the steepest plane wave that the grid can hold."""
        return self.medium_wavelength / (2 * self.grid.pitch)

    @property
    def connecting_gap(self) -> float:
        """From this gap on, a pixel's cone of half-angle asin(λ / 2 pitch) spans the next layer."""
        span = max(self.grid.width, self.grid.height) - self.grid.pitch
        return span * math.sqrt(max((2 * self.grid.pitch / self.medium_wavelength) ** 2 - 1, 0))

    @property
    def alias_free_gap(self) -> float:
        """From this gap on, the grid resolves both the fringes and the peak of the Rayleigh–Sommerfeld response."""
        return max(self.connecting_gap, 4 * self.grid.pitch)

    def planes(self) -> list[float]:
        """z of each thin layer, then of the detectors."""
        return list(accumulate(self.gaps))

    def mounts(self) -> list[float]:
        """z of each real plate's flat side, then of the detectors behind them."""
        below, above = self.plate.equivalent_gaps()
        growth = self.plate.top - below - above
        *layers, detectors = self.planes()
        return [z - below + number * growth for number, z in enumerate(layers)] + [detectors + self.layers * growth]


def lay_out(design: Design, classes: int) -> tuple[Design, Geometry]:
    """The design with every physical default filled in, and its geometry. Raises KeyProblem if it cannot exist."""
    layers, material = design.layers, design.material
    grid = Grid(*layers.pixels, layers.pitch)
    bottom, top = layers.thickness
    if top == "auto":
        top = bottom + (1 - 2**-layers.bits) * design.light.wavelength / (material.n - material.n_medium)
    plate = Plate(bottom, top, layers.bits, material.n, material.kappa, material.n_medium, design.light.wavelength)
    gaps = layers.spacing * (layers.count + 1) if len(layers.spacing) == 1 else layers.spacing
    _check_clearance(plate, gaps, design.process.axial)
    _check_transparency(plate, layers.count)
    field = design.detectors.field or min(design.input.size, grid.width, grid.height)
    detectors = place_detectors(design.detectors, classes, grid, field)
    placed = {"size": detectors[0].size, "field": field, "positions": tuple((each.x, each.y) for each in detectors)}
    filled = {
        "layers": layers.model_copy(update={"thickness": (bottom, top)}),
        "detectors": design.detectors.model_copy(update=placed),
    }
    geometry = Geometry(grid, plate, design.light, gaps, (layers.propagation,) * len(gaps), detectors)
    _check_tilt(geometry)
    if layers.propagation == "auto":
        methods = ("rayleigh-sommerfeld" if gap >= geometry.alias_free_gap else "angular-spectrum" for gap in gaps)
        geometry = replace(geometry, methods=tuple(methods))
    return design.model_copy(update=filled), geometry


def _check_clearance(plate: Plate, gaps: tuple[float, ...], axial_error: float) -> None:
    gap, top = short_length(min(gaps)), short_length(plate.top)
    if min(gaps) <= plate.top:
        raise KeyProblem("layers.spacing", f"plates {top} thick would collide in a gap of {gap}; make every gap wider")
    if min(gaps) <= 2 * axial_error:
        raise KeyProblem(
            "process.axial", f"plates that are off by this much would collide in a gap of {gap}; make it smaller"
        )


def _check_tilt(geometry: Geometry) -> None:
    if max(abs(math.sin(angle)) for angle in geometry.light.tilt) >= geometry.steepest_sine:
        limit = math.degrees(math.asin(geometry.steepest_sine))
        raise KeyProblem(
            "light.tilt", f"this pitch cannot sample so steep a beam; stay under {limit:.3g} deg, or use a finer pitch"
        )


def _check_transparency(plate: Plate, layers: int) -> None:
    decibels = -20 / math.log(10) * plate.exponent.real * (plate.bottom + plate.top) / 2 * layers
    if decibels > _MOST_DECIBELS:
        raise KeyProblem(
            "material.kappa", f"the plates would absorb {decibels:.0f} dB; use a clearer material or thinner plates"
        )
