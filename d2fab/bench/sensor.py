"""What detectors and a camera have in common: measured light that a model has to explain."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors
from d2fab.optics.design_system import DesignSystem

Array = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Explanation:
    """Simulated light beside the measured. The first three are [object, value].

    Attributes:
        measured: NaN marks a missing value.
        simulated: With the sensor's own gains and offsets, as they fit best.
        residuals: The differences, weighted. A missing value has 0, and so has one that may have been cut off.
        spreads: For each object, the sum of the squared residuals of a model that explains nothing.
        gains: Those that were fitted: one for each detector, or else for each picture.
        offsets: The same, for what is read in the dark.
    """

    measured: Array
    simulated: Array
    residuals: Array
    spreads: Array
    gains: Array
    offsets: Array

    def mismatch(self, objects: Indices | slice = slice(None)) -> float:
        """Return the rms share of the measured pattern that is not explained: 0 for none of it, and 1 for all."""
        return float(np.sqrt(np.square(self.residuals[objects]).sum() / (self.spreads[objects].sum() or 1)))

    @property
    def mismatches(self) -> Array:
        """The `mismatch` of each object."""
        return np.sqrt(np.square(self.residuals).sum(1) / np.maximum(self.spreads, np.median(self.spreads)))


class Sensor(ABC):
    """Measurements of some objects.

    Attributes:
        objects: Their transmissions, as [object, rows, cols].
        enough_to_search: How many objects a coarse search needs.
        has_own_exposures: Whether each object's light has a scale of its own, in the place of each detector's gain.
        widening: How much further a fit strays than random flaws of the layers would make it.
    """

    objects: Tensor
    enough_to_search: ClassVar[int]
    has_own_exposures: ClassVar[bool]
    widening: ClassVar[float] = 1

    def __len__(self) -> int:
        return len(self.objects)

    @abstractmethod
    def take(self, chosen: Indices) -> Self:
        """Return the measurements of some of the objects."""

    @abstractmethod
    def light(self, system: DesignSystem) -> Array:
        """Simulate what the sensor would get from each object, before its own gains."""

    @abstractmethod
    def explain(self, light: Array, errors: BenchErrors, fitted_to: Indices | slice = slice(None)) -> Explanation:
        """Set simulated `light` beside the measurements.

        Args:
            light: As the method of that name gives it.
            errors: They include the sensor's own `unknowns`.
            fitted_to: The objects that may decide whatever gains and offsets all objects share.
        """

    @abstractmethod
    def unknowns(self, of_bench: Sequence[Unknown]) -> list[Unknown]:
        """Return those of a bench's errors that this sensor can tell, and its own."""

    @abstractmethod
    def aligned_with(self, lights: Sequence[Array], chosen: Indices | slice = slice(None)) -> list[Self]:
        """Return the sensor in the place that best suits each of several simulations of the `chosen` objects."""

    @abstractmethod
    def rearranged(self, light: Array) -> list[tuple[str, Self]]:
        """Return other ways in which the measurements may have been laid out, each with a sentence that says so."""

    @abstractmethod
    def readings(self, errors: BenchErrors) -> Array:
        """Return what the detectors read or would have read, as [object, detector]."""

    @abstractmethod
    def response(self, explanation: Explanation) -> tuple[Array, Array]:
        """Return the gain and the dark offset that each detector has in those `readings`."""

    @abstractmethod
    def fewest_objects(self, unknowns: Sequence[Unknown]) -> int:
        """Return how many objects are needed to tell a fit that explains them from one that does not."""

    def own_figures(self, errors: BenchErrors) -> dict[str, float]:
        """Return what a calibration reports of the sensor's own unknowns, by dotted key."""
        return {}

    def pictures_beside(self, light: Array, errors: BenchErrors) -> dict[str, Array]:
        """Return any pictures of all the objects, as "measured" and "expected". NaN marks what was not seen."""
        return {}

    @property
    @abstractmethod
    def own_freedom(self) -> float:
        """About how many gains and offsets `explain` fits."""

    @abstractmethod
    def faults(self, explanation: Explanation) -> list[str]:
        """Return a sentence for each fault of the sensor itself that a good explanation shows."""


def true_powers(system: DesignSystem, objects: Tensor) -> Array:
    """Return the power [object, detector] that falls on each detector, whatever its gain and its weight."""
    sensitivities = [each.sensitivity for each in system.geometry.detectors]
    return system.detectors.powers(system.on_detectors(objects)).double().numpy(force=True) / sensitivities


def fit_lines(terms: Array, measured: Array, weights: Array, usual: Array, stiffness: Array) -> Array:
    """Fit measured ≈ terms @ coefficients by weighted least squares, for several groups of values at once.

    Args:
        terms: As [group, value, term].
        measured: As [group, value], with no NaN.
        weights: In the same shape. A value that must not count has 0.
        usual: The coefficients [term] to expect.
        stiffness: The weight [term] of that expectation.

    Returns:
        The coefficients, as [group, term].
    """
    weighted = (terms * weights[..., None]).mT
    normal = weighted @ terms + np.diag(stiffness)
    return np.linalg.solve(normal, weighted @ measured[..., None] + (stiffness * usual)[:, None])[..., 0].astype(float)


def one_sided(differences: Array, is_clipped: NDArray[np.bool_]) -> Array:
    """Return simulated less measured values, with no penalty for more light than a full sensor could show."""
    return np.where(is_clipped, np.minimum(differences, 0), differences)
