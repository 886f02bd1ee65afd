"""The definite errors of one bench: where each part is, less where it should be, and what the layers and beam are like.

Each error has a dotted key, and is 0 on a perfect bench. Units are metres and radians.

| key | what it is |
|---|---|
| plateN.x, .y, .z, .rotation | The shift of a layer, and its turn about the axis, anticlockwise. N counts from 1. |
| object.x, .y, .z and detectors.x, .y, .z | The shifts of the two ends. |
| index, kappa | What is added to the material's n and κ. |
| depth_scale | The depth of the reliefs is 1 plus this, times the design's. |
| beam.tilt_x, .tilt_y, .divergence | What is added to the sines of the tilt, and to 1 / the wavefront's radius. |
| beam.narrowing, .slope_x, .slope_y | The beam's amplitude is multiplied by exp(slope · r − narrowing r²). |
| detectorN.gain, .weight | A reading is multiplied by 1 + gain, and then on purpose by 1 + weight. |
| panelN.stroke, .bend, .ripple | A delay φ becomes φ + stroke φ + bend sin(φ / 2) + ripple sin φ. |
| plateN.flatness_XY | A phase over a modulator's layer: Legendre's polynomials of degree X along x and Y along y. |
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

Array = NDArray[np.float64]

AXES = ("x", "y", "z")
RESPONSE_TERMS = ("stroke", "bend", "ripple")
FLATNESS_TERMS = tuple((x, y) for x, y in product(range(4), repeat=2) if 0 < x + y <= 3)  # the degrees along x and y


def parts_of(layers: int) -> list[str]:
    """Name what can be misplaced, in the order that the light meets it."""
    return ["object", *(f"plate{number}" for number in range(1, layers + 1)), "detectors"]


@dataclass(frozen=True)
class BenchErrors:
    """Errors by their keys. A key that is not among them gives 0.

    Attributes:
        items: The keys and the values that are not 0, sorted, so that equal errors are equal and can be hashed.
    """

    items: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, float]) -> "BenchErrors":
        """Return the errors that a mapping gives."""
        return cls(tuple(sorted((key, float(value)) for key, value in values.items() if value)))

    @cached_property
    def values(self) -> Mapping[str, float]:
        """The `items` as a mapping."""
        return dict(self.items)

    def __bool__(self) -> bool:
        return bool(self.items)

    def __getitem__(self, key: str) -> float:
        return self.values.get(key, 0.0)

    def __add__(self, other: "BenchErrors") -> "BenchErrors":
        return BenchErrors.of({key: self[key] + other[key] for key in {*self.values, *other.values}})

    def __sub__(self, other: "BenchErrors") -> "BenchErrors":
        return BenchErrors.of({key: self[key] - other[key] for key in {*self.values, *other.values}})

    def having(self, *pieces: str) -> "BenchErrors":
        """Return the errors whose keys contain any of these pieces of text."""
        return BenchErrors(tuple(item for item in self.items if any(piece in item[0] for piece in pieces)))

    def without(self, *pieces: str) -> "BenchErrors":
        """Return the others."""
        return self - self.having(*pieces)

    @property
    def depth_factor(self) -> float:
        """The depth of the reliefs, over the design's."""
        return 1 + self["depth_scale"]

    def offsets(self, layers: int) -> Array:
        """Return the shift of the object, each layer and the detectors, as [part, x y z]."""
        return np.array([[self[f"{part}.{axis}"] for axis in AXES] for part in parts_of(layers)])

    def rotations(self, layers: int) -> Array:
        """Return the turn of each layer."""
        return np.array([self[f"{part}.rotation"] for part in parts_of(layers)[1:-1]])

    def sensitivity(self, detector: int) -> float:
        """Return the factor on the reading of a detector, which is counted from 0."""
        return self.gain(detector) * self.weight(detector)

    def gain(self, detector: int) -> float:
        """Return the part of that factor which is the detector's own."""
        return max(1 + self[f"detector{detector + 1}.gain"], 0)

    def weight(self, detector: int) -> float:
        """Return the part of it which the user applies."""
        return 1 + self[f"detector{detector + 1}.weight"]

    def delays(self, panel: int, intended: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the delays that a panel, counted from 0, gives in the place of the `intended` ones."""
        stroke, bend, ripple = (self[f"panel{panel + 1}.{term}"] for term in RESPONSE_TERMS)
        if not (stroke or bend or ripple):
            return intended
        return (1 + stroke) * intended + bend * np.sin(intended / 2) + ripple * np.sin(intended)

    def flatness(self, layer: int, across: Array, up: Array) -> Array:
        """Return the phase that a layer's unevenness adds, as [up, across].

        Args:
            layer: Counted from 0.
            across: Places along x, from -1 to 1 over the layer. Beyond that, the phase stays as it is at the edge.
            up: The same along y.
        """
        series = np.zeros(np.max(FLATNESS_TERMS, axis=0) + 1)
        for x, y in FLATNESS_TERMS:
            series[y, x] = self[f"plate{layer + 1}.flatness_{x}{y}"]
        return legendre.leggrid2d(up.clip(-1, 1), across.clip(-1, 1), series)


OF_MATERIAL = ("index", "kappa", "depth_scale")  # the keys that only the plates of one print have
NO_ERRORS = BenchErrors()


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far a bench's true errors may be from those that were fitted.

    Attributes:
        keys: Those of the errors.
        deviations: Equally likely differences, as [sample, key].
    """

    keys: tuple[str, ...]
    deviations: Array

    def sample(self, number: int) -> BenchErrors:
        """Return one of the `deviations`."""
        return BenchErrors.of(dict(zip(self.keys, self.deviations[number], strict=True)))

    def draw(self, rng: np.random.Generator) -> BenchErrors:
        """Return one of them at random."""
        return self.sample(int(rng.integers(len(self.deviations))))
