"""A plate's material, and the heights that its pixels can have."""

import cmath
import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

Levels = NDArray[np.unsignedinteger]  # [layer, row, col]


@dataclass(frozen=True)
class FlatLayer:
    """A flat slab of the index n + j kappa, so many metres thick. One of no thickness counts as false."""

    thickness: float
    n: float
    kappa: float = 0.0

    def __bool__(self) -> bool:
        return self.thickness > 0

    @property
    def index(self) -> complex:
        """The complex index n + j kappa."""
        return complex(self.n, self.kappa)

    def describe(self) -> str:
        """Give the thickness and the index, for a message or a parts list."""
        return f"{short_length(self.thickness)} thick, of index {self.n:.5g} and kappa {self.kappa:.3g}"


NO_SUBSTRATE = FlatLayer(0.0, 1.0)


@dataclass(frozen=True)
class Plate:
    """The thickness levels of one material, lit at one wavelength. Lengths are in metres.

    A thickness is that of this material alone, which is what gets printed or etched. The plate's flat side is the
    face that the light meets first. If there is a `substrate`, that is the substrate's bare face.

    Attributes:
        bottom: The thickness of the lowest level, with any `layers.substrate`.
        top: The same, of the highest level.
        bits: There are 2^bits levels.
        n: The material's refractive index.
        kappa: Its extinction coefficient, the imaginary part of the index.
        n_medium: The index of what surrounds the plate.
        wavelength: The wavelength in vacuum.
        uneven: Each level's thickness, if the steps between levels differ.
        substrate: The slab of another material that carries the plate.
    """

    bottom: float
    top: float
    bits: int
    n: float
    kappa: float
    n_medium: float
    wavelength: float
    uneven: tuple[float, ...] = ()
    substrate: FlatLayer = NO_SUBSTRATE

    @property
    def top_level(self) -> int:
        """The number of the highest level. The lowest is 0."""
        return 2**self.bits - 1

    @property
    def heights(self) -> NDArray[np.float64]:
        """The thickness of each level."""
        return np.array(self.uneven) if self.uneven else self.bottom + np.arange(2**self.bits) * self.step

    @property
    def relief(self) -> float:
        """The height from the lowest level to the highest."""
        return self.top - self.bottom

    @property
    def overall_thickness(self) -> float:
        """The room that the plate takes along the beam: from its flat side to the highest level."""
        return self.substrate.thickness + self.top

    @property
    def first_face(self) -> str:
        """What someone at the bench calls the flat side, to which distances are measured."""
        return "substrate's bare face" if self.substrate else "flat side"

    @property
    def step(self) -> float:
        """The height between neighbouring levels, or its mean if the steps differ."""
        return self.relief / self.top_level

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
        """The factor 2π (j (n − n_medium) − kappa) / λ, in 1/m. A thickness h transmits exp(exponent h)."""
        return math.tau / self.wavelength * complex(-self.kappa, self.n - self.n_medium)

    @property
    def face_transmittance(self) -> float:
        """The share of the power that crosses one bare face head on. It is also the field's factor for two."""
        return 4 * self.n * self.n_medium / (self.n + self.n_medium) ** 2

    @property
    def fresnel_factor(self) -> float:
        """The field's factor for all the faces that light crosses head on: the product of 2 n₁ / (n₁ + n₂)."""
        if not self.substrate:
            return self.face_transmittance
        indices = (self.n_medium, self.substrate.n, self.n, self.n_medium)
        return math.prod(2 * before / (before + behind) for before, behind in pairwise(indices))

    @property
    def substrate_transmission(self) -> complex:
        """The factor exp(j2π (n + j kappa − n_medium) d / λ) by which the substrate multiplies a thin plate's field."""
        substrate = self.substrate
        return cmath.exp(1j * math.tau / self.wavelength * (substrate.index - self.n_medium) * substrate.thickness)

    def thickness(self, levels: ArrayLike) -> NDArray[np.float64]:
        """Return the thickness of each of these levels."""
        return self.heights[np.asarray(levels, dtype=np.intp)]

    def nearest_level(self, thickness: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the level that is nearest to each thickness."""
        return np.searchsorted((self.heights[1:] + self.heights[:-1]) / 2, thickness)

    def in_print_layers(self, layer: float) -> "Plate":
        """Return the plate with every level at the nearest whole number of print layers of this height."""
        counts = np.maximum(np.round(self.heights / layer), 1)
        if counts[0] == counts[-1]:
            raise KeyProblem(
                "layers.print_layer",
                f"a relief of {short_length(self.relief)} is flat in layers of {short_length(layer)}; "
                "give finer layers, or another process.name",
            )
        heights = tuple((counts * layer).tolist())
        steps_differ = np.ptp(np.diff(counts)) > 0
        return replace(self, bottom=heights[0], top=heights[-1], uneven=heights if steps_differ else ())

    def transmission(self, thickness: NDArray[np.float64]) -> NDArray[np.complex128]:
        """Return the factor by which each thickness of the material multiplies the field, without the substrate."""
        return np.exp(self.exponent * thickness)

    def equivalent_gaps(self) -> tuple[float, float]:
        """Return the free space that diffracts as the plate does, below and above the middle of its relief.

        Material of thickness h acts like h n_medium / n of free space. With the levels evenly used, the lower half
        of the relief is three quarters material and the upper half one quarter. The substrate counts by its own index.
        """
        ratio = self.n_medium / self.n
        half = self.relief / 2
        below = self.bottom * ratio + half * (0.75 * ratio + 0.25)
        above = half * (0.25 * ratio + 0.75)
        return below + self.substrate.thickness * self.n_medium / self.substrate.n, above
