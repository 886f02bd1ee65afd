"""A material's n and kappa as functions of the wavelength, and their values at one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MICROMETRE = 1e-6
GIVE_NUMBERS = "give n and kappa yourself"
_ROUNDING = 1e-9  # a change of unit must not push the end of a range outside it
_KAPPA_ROUNDING = 1e-9  # fitted models leave such residues, of either sign, where a material is clear


@dataclass(frozen=True)
class Curve:
    """n or kappa, known between two vacuum wavelengths in metres. Its function takes micrometres."""

    shortest: float
    longest: float
    of_micrometres: Callable[[float], float]

    def covers(self, wavelength: float) -> bool:
        """Tell whether the curve is known at this wavelength, in metres."""
        return self.shortest * (1 - _ROUNDING) <= wavelength <= self.longest * (1 + _ROUNDING)


def tabulated_curve(micrometres: ArrayLike, values: ArrayLike) -> Curve:
    """Join points, given in any order, by straight lines."""
    order = np.argsort(micrometres, kind="stable")
    rising = np.asarray(micrometres, dtype=float)[order]
    heights = np.asarray(values, dtype=float)[order]
    return Curve(rising[0] * MICROMETRE, rising[-1] * MICROMETRE, lambda um: float(np.interp(um, rising, heights)))


def kappa_from_alpha(alpha: float, wavelength: float) -> float:
    """Give kappa = alpha λ / 4π, for power that falls as exp(-alpha z).

    Args:
        alpha: The absorption coefficient, in 1/m.
        wavelength: The wavelength in vacuum, in metres.
    """
    return alpha * wavelength / (4 * math.pi)


@dataclass(frozen=True)
class Dispersion:
    """What is known of a material, as one curve for each band. `label` names it in messages.

    Its methods take a vacuum wavelength in metres, never extrapolate, and raise ValueError with advice.
    """

    label: str
    n: tuple[Curve, ...]
    kappa: tuple[Curve, ...]

    def n_at(self, wavelength: float) -> float:
        """Give the refractive index."""
        um = wavelength / MICROMETRE
        curve = _covering(self.n, wavelength)
        if curve is None:
            raise ValueError(
                f"{self.label} is known {_bands(self.n)}, not at {um:.6g} µm. Use data that cover this wavelength, "
                f"or {GIVE_NUMBERS}"
            )
        fix = f"Correct its data, or {GIVE_NUMBERS}"
        try:
            n = curve.of_micrometres(um)
        except (ArithmeticError, ValueError) as error:
            raise ValueError(f"{self.label} gives no real n at {um:.6g} µm. {fix}") from error
        if not 0 < n < math.inf:
            raise ValueError(f"{self.label} gives n = {n:g} at {um:.6g} µm, as no passive material does. {fix}")
        return n

    def kappa_at(self, wavelength: float) -> float | None:
        """Give the extinction coefficient, or None where it is not known."""
        um = wavelength / MICROMETRE
        curve = _covering(self.kappa, wavelength)
        if curve is None:
            return None
        kappa = curve.of_micrometres(um)
        if kappa < -_KAPPA_ROUNDING:
            raise ValueError(
                f"{self.label} gives kappa = {kappa:g} at {um:.6g} µm, which would amplify the light. Correct its "
                f"sign or its noise with the key kappa, or {GIVE_NUMBERS}"
            )
        return max(0.0, kappa)

    def unknown_kappa(self, wavelength: float) -> str:
        """Say, as the start of a sentence, that there is no kappa at this wavelength."""
        if not self.kappa:
            return f"{self.label} gives no absorption"
        return f"the absorption of {self.label} is known {_bands(self.kappa)}, not at {wavelength / MICROMETRE:.6g} µm"


def _covering(curves: Sequence[Curve], wavelength: float) -> Curve | None:
    return next((curve for curve in curves if curve.covers(wavelength)), None)


def _bands(curves: Sequence[Curve]) -> str:
    return " and ".join(
        f"from {curve.shortest / MICROMETRE:.6g} to {curve.longest / MICROMETRE:.6g} µm" for curve in curves
    )
