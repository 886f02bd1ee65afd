"""Complex refractive indices, n + j kappa, by name or from a file of the refractiveindex.info database.

Wavelengths are in metres, in vacuum. Only the database's own formulas and tables (`um`) work in micrometres.
"""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

_SPEED_OF_LIGHT = 299_792_458.0
_MICROMETRE = 1e-6
_SINGLE_FREQUENCY_BAND = 0.025  # relative half-width; the n of IP-Dip moves by 0.0006 over it
_ROUNDING = 1e-9  # a change of unit must not push the end of a range outside it
_GIVE_NUMBERS = "give n and kappa yourself"


@dataclass(frozen=True)
class Curve:
    """n or kappa, known between two wavelengths."""

    wavelength_range: tuple[float, float]
    of_micrometres: Callable[[float], float]


@dataclass(frozen=True)
class Material:
    source: str
    n: Curve
    kappa: Curve | None = None  # None where the source gives no absorption, which then counts as 0

    @property
    def wavelength_range(self) -> tuple[float, float]:
        """Where both n and kappa are known."""
        shortest, longest = zip(self.n.wavelength_range, (self.kappa or self.n).wavelength_range, strict=True)
        return max(shortest), min(longest)


def named_index(name: str, wavelength: float) -> complex:
    """The index of one of `MATERIALS`, named in any letter case. Raises ValueError on any problem."""
    key = name.lower()
    if key not in MATERIALS:
        suggestion = "".join(f' Did you mean "{close}"?' for close in difflib.get_close_matches(key, MATERIALS, n=1))
        raise ValueError(
            f'unknown material "{name}".{suggestion} Use one of {", ".join(MATERIALS)}, or {_GIVE_NUMBERS}'
        )
    return _index(key, MATERIALS[key], wavelength)


def file_index(path: Path, wavelength: float) -> complex:
    """The index from a refractiveindex.info YAML file. Raises ValueError on any problem."""
    return _index(str(path), _read_material(path), wavelength)


def _index(label: str, material: Material, wavelength: float) -> complex:
    shortest, longest = material.wavelength_range
    um = wavelength / _MICROMETRE
    if not shortest * (1 - _ROUNDING) <= wavelength <= longest * (1 + _ROUNDING):
        raise ValueError(
            f"{label} is known from {shortest / _MICROMETRE:.6g} to {longest / _MICROMETRE:.6g} µm, not at "
            f"{um:.6g} µm. Use data that cover this wavelength, or {_GIVE_NUMBERS}"
        )
    fix = f"Correct its data, or {_GIVE_NUMBERS}"
    try:
        n = material.n.of_micrometres(um)
    except (ArithmeticError, ValueError) as error:
        raise ValueError(f"{label} gives no real n at {um:.6g} µm. {fix}") from error
    kappa = material.kappa.of_micrometres(um) if material.kappa else 0.0
    if not (0 < n < math.inf and kappa >= 0):
        raise ValueError(
            f"{label} gives n = {n:g}, kappa = {kappa:g} at {um:.6g} µm, as no passive material does. {fix}"
        )
    return complex(n, kappa)


# The database's dispersion formulas. Its C1, C2, ... are c[0], c[1], ...


def _terms(c: Sequence[float], size: int) -> list[Sequence[float]]:
    """Groups of coefficients, without unused ones (strength 0), whose padding could divide 0 by 0."""
    return [c[start : start + size] for start in range(0, len(c), size) if c[start]]


def _powers(c: Sequence[float], um: float) -> float:
    return sum(strength * um**exponent for strength, exponent in _terms(c, 2))


def _sellmeier(c: Sequence[float], um: float) -> float:
    return math.sqrt(1 + c[0] + sum(strength * um**2 / (um**2 - pole**2) for strength, pole in _terms(c[1:], 2)))


def _sellmeier_squared_poles(c: Sequence[float], um: float) -> float:
    return math.sqrt(1 + c[0] + sum(strength * um**2 / (um**2 - pole) for strength, pole in _terms(c[1:], 2)))


def _polynomial(c: Sequence[float], um: float) -> float:
    return math.sqrt(c[0] + _powers(c[1:], um))


def _poles_and_powers(c: Sequence[float], um: float) -> float:
    poles = sum(
        strength * um**exponent / (um**2 - math.pow(pole, pole_exponent))
        for strength, exponent, pole, pole_exponent in _terms(c[1:9], 4)
    )
    return math.sqrt(c[0] + poles + _powers(c[9:], um))


def _cauchy(c: Sequence[float], um: float) -> float:
    return c[0] + _powers(c[1:], um)


def _gas(c: Sequence[float], um: float) -> float:
    return 1 + c[0] + sum(strength / (pole - um**-2) for strength, pole in _terms(c[1:], 2))


def _herzberger(c: Sequence[float], um: float) -> float:
    pole = 1 / (um**2 - 0.028)
    return c[0] + c[1] * pole + c[2] * pole**2 + c[3] * um**2 + c[4] * um**4 + c[5] * um**6


def _retro(c: Sequence[float], um: float) -> float:
    lorentz_lorenz = c[0] + c[1] * um**2 / (um**2 - c[2]) + c[3] * um**2  # (n² - 1) / (n² + 2)
    return math.sqrt((1 + 2 * lorentz_lorenz) / (1 - lorentz_lorenz))


def _exotic(c: Sequence[float], um: float) -> float:
    return math.sqrt(c[0] + c[1] / (um**2 - c[2]) + c[3] * (um - c[4]) / ((um - c[4]) ** 2 + c[5]))


# Each with the most coefficients that it takes.
_FORMULAS = {
    "formula 1": (_sellmeier, 17),
    "formula 2": (_sellmeier_squared_poles, 17),
    "formula 3": (_polynomial, 17),
    "formula 4": (_poles_and_powers, 17),
    "formula 5": (_cauchy, 11),
    "formula 6": (_gas, 11),
    "formula 7": (_herzberger, 6),
    "formula 8": (_retro, 4),
    "formula 9": (_exotic, 6),
}
_TABLE_COLUMNS = {"tabulated n": ("n",), "tabulated k": ("k",), "tabulated nk": ("n", "k")}


def _formula(kind: str, coefficients: Sequence[float], range_um: Sequence[float]) -> Curve:
    function, most = _FORMULAS[kind]
    if not 0 < len(coefficients) <= most:
        raise ValueError(f"{kind} takes 1 to {most} coefficients, not {len(coefficients)}")
    if len(range_um) != 2 or not 0 < range_um[0] <= range_um[1]:
        raise ValueError("wavelength_range must be two positive numbers in µm, the smaller first")
    padded = [*coefficients, *[0.0] * (most - len(coefficients))]
    return Curve((range_um[0] * _MICROMETRE, range_um[1] * _MICROMETRE), partial(function, padded))


def _table(points: Sequence[tuple[float, float]]) -> Curve:
    ums, values = zip(*sorted(points), strict=True)
    return Curve((ums[0] * _MICROMETRE, ums[-1] * _MICROMETRE), lambda um: float(np.interp(um, ums, values)))


def _read_material(path: Path) -> Material:
    import yaml

    try:
        curves = _curves(yaml.safe_load(path.read_text(encoding="utf-8")))
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Check the path") from error
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be used: {error}. Use a YAML file of refractiveindex.info, or {_GIVE_NUMBERS}"
        ) from error
    return Material(str(path), curves["n"], curves.get("k"))


def _curves(document: Any) -> dict[str, Curve]:
    blocks = document.get("DATA") if isinstance(document, dict) else None
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise ValueError("it has no DATA list of formulas or tables")
    curves: dict[str, Curve] = {}
    for block in blocks:
        for quantity, curve in _curves_of_block(block).items():
            if quantity in curves:
                raise ValueError(f"it gives {quantity} twice")
            curves[quantity] = curve
    if "n" not in curves:
        raise ValueError("it gives no n")
    return curves


def _curves_of_block(block: dict[str, Any]) -> dict[str, Curve]:
    kind = _field(block, "type")
    if kind in _FORMULAS:
        return {
            "n": _formula(kind, _numbers(_field(block, "coefficients")), _numbers(_field(block, "wavelength_range")))
        }
    if kind not in _TABLE_COLUMNS:
        raise ValueError(f'the type "{kind}" is not formula 1 to 9, or tabulated n, k or nk')
    quantities = _TABLE_COLUMNS[kind]
    rows = [_numbers(line) for line in _field(block, "data").splitlines() if line.strip()]
    if {len(row) for row in rows} != {1 + len(quantities)}:
        raise ValueError(f"{kind} needs rows of {1 + len(quantities)} numbers, the wavelength in µm first")
    return {name: _table([(row[0], row[column]) for row in rows]) for column, name in enumerate(quantities, start=1)}


def _field(block: dict[str, Any], key: str) -> str:
    if block.get(key) is None:
        raise ValueError(f"an entry under DATA has no {key}")
    return str(block[key])  # YAML reads a lone coefficient as a number


def _numbers(text: str) -> list[float]:
    numbers = [float(word) for word in text.split()]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f'"{text.strip()}" holds a number that is not finite')
    return numbers


def _constant(source: str, index: complex, lowest_hertz: float, highest_hertz: float) -> Material:
    band = _SPEED_OF_LIGHT / highest_hertz, _SPEED_OF_LIGHT / lowest_hertz
    return Material(source, Curve(band, lambda _: index.real), Curve(band, lambda _: index.imag))


def _single_frequency(source: str, index: complex, hertz: float) -> Material:
    return _constant(source, index, hertz * (1 - _SINGLE_FREQUENCY_BAND), hertz * (1 + _SINGLE_FREQUENCY_BAND))


_MAVRONA = "Mavrona et al., Opt. Mater. Express 13, 3355 (2023), at 0.4 THz"

MATERIALS: Mapping[str, Material] = {
    "fused-silica": Material(
        "Malitson, J. Opt. Soc. Am. 55, 1205 (1965); above 3.71 µm, Tan, J. Non-Cryst. Solids 223, 158 (1998)",
        _formula("formula 1", [0, 0.6961663, 0.0684043, 0.4079426, 0.1162414, 0.8974794, 9.896161], (0.21, 6.7)),
    ),
    "su-8": Material(
        "Microchem SU-8 3000 data sheet (2011)",
        _formula("formula 5", [1.5525, 0.00629, -2, 0.0004, -4], (0.32, 1.7)),
    ),
    "veroblackplus": _single_frequency("Mengu et al. (2020), at 0.4 THz", 1.7227 + 0.031j, 0.4e12),
    "ip-dip": _single_frequency(_MAVRONA, 1.627 + 0.0289j, 0.4e12),
    "ip-s": _single_frequency(_MAVRONA, 1.613 + 0.0288j, 0.4e12),
    "silicon": _constant("Giles, quoted second-hand, for 0.58 to 2.55 THz", 3.416, 0.58e12, 2.55e12),
}
