"""Tables of n and absorption against frequency or wavelength, from spectrometers or refractiveindex.info.

The headings say what the columns are. No unit is guessed from the numbers.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.design.materials.dispersion import MICROMETRE, Curve, Dispersion, kappa_from_alpha
from d2fab.design.units import SPEED_OF_LIGHT
from d2fab.runtime.sheets import Sheet, read_sheet

_AXIS = r"freq|wave ?(length|number)|lambda|λ|ν|energy|^(wl|f|nu)(?![a-z])|(?<![a-z])[kmgt]?hz"
_QUANTITIES = {
    "kappa": r"^k(?![a-z])|kappa|κ|extinc|imag|^im\b|^n ?(''|′′|\")",
    "alpha": r"alpha|α|absorp|attenu|^abs(?![a-z])|loss.*(/ ?|per[ _])[cmun]?m(?![a-z])|loss.*m\W{0,2}[-−]1",
    "n": r"^n(?![a-z])|refr|^ref\W*ind|^re ?\(n|^real",
}
# Columns whose headings resemble those above, but which hold an error bar or another quantity.
_OTHERS = r"err|std|sigma|uncert|delta|±|σ|δ|(?<![a-z])(sd|eps|epsilon)(?![a-z])|ε|permitt|dielec|conduct|group"
_PER_LENGTH = r"(?:1 ?/|/|per[ _]) ?({0})(?![a-z])|(?<![a-z])({0})\W{{0,2}}[-−]1"
_FACTOR = r"10 ?(\^|\*\*)|10[-−]\d|\de[-−]?\d|((?<!inde)x|[×*/]) ?10|10+ ?[x×*]|ppm|%"  # as in k*1000 or k (10^-3)
_METRES = {"nm": 1e-9, "um": 1e-6, "micron": 1e-6, "microns": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}
_MICROMETRE_ELECTRONVOLTS = 1.239841984  # h c / e
_EXAMPLE = "such as: frequency (THz), n, alpha (1/cm); or: wavelength (um), n, k"


@dataclass(frozen=True)
class _Points:
    """One quantity at some wavelengths in micrometres. Alpha is in 1/m."""

    micrometres: NDArray[np.float64]
    values: NDArray[np.float64]
    by_frequency: bool  # whether the table ran over frequency, in which it is then interpolated


def read_spectrum(path: Path, most_bytes: int) -> Dispersion:
    """Read a table. Raises ValueError or InputError, naming the file and the fix, if it cannot be understood."""
    points = defaultdict(list)
    # refractiveindex.info puts k below n, under headings of its own.
    for block in read_sheet(path, most_bytes).split_at_headings(_AXIS):
        for quantity, found in _read_block(block):
            points[quantity].append(found)
    if "n" not in points:
        raise ValueError(f"{path} has no column of n. Name the columns in a header, {_EXAMPLE}")
    n = _curve(path, points["n"])
    if "kappa" in points:
        return Dispersion(str(path), (n,), (_curve(path, points["kappa"]),))
    if "alpha" in points:
        return Dispersion(str(path), (n,), (_as_kappa(_curve(path, points["alpha"])),))
    return Dispersion(str(path), (n,), ())


def _read_block(block: Sheet) -> Iterator[tuple[str, _Points]]:
    """Give the points of each quantity that has a column under one line of headings."""
    path = block.path
    headings = block.headings(_AXIS, "|".join(_QUANTITIES.values()))
    quantities = _quantity_columns(path, headings)
    axes = [place for place, text in enumerate(headings) if re.search(_AXIS, text) and place not in quantities.values()]
    if not axes:
        raise ValueError(
            f"{path} does not say what its columns are. Name them in a header with commas or tabs between, {_EXAMPLE}"
        )
    for quantity, place in quantities.items():
        axis = max((each for each in axes if each < place), default=axes[0])  # each may have its own to its left
        to_micrometres, by_frequency = axis_unit(path, headings[axis])
        rows = block.columns([axis, place])
        rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 0] > 0)]  # a Fourier transform starts at 0 Hz
        if len(rows):
            values = rows[:, 1] * _value_unit(path, quantity, headings[place])
            yield quantity, _Points(to_micrometres(rows[:, 0]), values, by_frequency)


def _quantity_columns(path: Path, headings: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for place, heading in enumerate(headings):
        quantity = next((name for name, pattern in _QUANTITIES.items() if re.search(pattern, heading)), None)
        if quantity is None or re.search(_OTHERS, heading):
            continue
        if quantity in columns:
            raise ValueError(
                f'{path} has two columns of {quantity}, "{headings[columns[quantity]]}" and "{heading}". Keep one'
            )
        columns[quantity] = place
    return columns


def axis_unit(path: Path, heading: str) -> tuple[Callable[[NDArray[np.float64]], NDArray[np.float64]], bool]:
    """Give the function from the column's numbers to micrometres, and whether they are frequencies."""
    _refuse_factor(path, heading)
    if re.search(r"angular|omega|ω|rad(?![a-z])", heading):
        raise ValueError(f'{path} has an angular frequency in "{heading}". Divide it by 2π, and name it frequency')
    if hertz := _unit_in(heading, _HERTZ):
        return lambda values: SPEED_OF_LIGHT / (values * hertz) / MICROMETRE, True
    if _unit_in(heading, {"ev": 1.0}):
        return lambda values: _MICROMETRE_ELECTRONVOLTS / values, True
    if per_metre := _per_metre(heading):
        return lambda values: 1 / (values * per_metre) / MICROMETRE, True
    # A bare "wl" is refractiveindex.info's heading, which stands for micrometres.
    if metres := MICROMETRE if heading == "wl" else _unit_in(heading, _METRES):
        return lambda values: values * (metres / MICROMETRE), False
    raise ValueError(f'{path} gives no unit for "{heading}". Add one to the heading: THz, GHz, 1/cm, eV, mm, um or nm')


def _value_unit(path: Path, quantity: str, heading: str) -> float:
    """Give the factor that makes a column's numbers plain, or for alpha, 1/m."""
    per_metre = _per_metre(heading)
    _refuse_factor(path, heading)
    if quantity != "alpha":
        if per_metre:
            raise ValueError(f'{path} has a unit in "{heading}", but {quantity} has none. If this is alpha, name it so')
        return 1.0
    if not per_metre:
        raise ValueError(f'{path} gives no unit for "{heading}". Add one to the heading: 1/cm, 1/mm, 1/m or dB/cm')
    if re.search(r"(?<![a-z])(np|nepers?)(?![a-z])", heading) and not re.search("field|amplitude|power", heading):
        raise ValueError(
            f'{path} has nepers in "{heading}", which may measure the field or the power. '
            'Add "field" or "power" to the heading'
        )
    if "db" in heading:
        return per_metre * np.log(10) / 10
    return per_metre * (2 if re.search("field|amplitude", heading) else 1)  # power falls twice as fast as the field


def _refuse_factor(path: Path, heading: str) -> None:
    if re.search(_FACTOR, heading):
        raise ValueError(f'{path} has a factor in the heading "{heading}". Multiply it into the numbers')


def _unit_in(heading: str, units: Mapping[str, float]) -> float | None:
    return next((units[word] for word in re.findall("[a-z]+", heading) if word in units), None)


def _per_metre(heading: str) -> float | None:
    """Give the size, in 1/m, of a unit such as 1/cm or cm^-1 in a heading."""
    found = re.search(_PER_LENGTH.format("|".join(_METRES)), heading)
    return 1 / _METRES[found[1] or found[2]] if found else None


def _curve(path: Path, blocks: Sequence[_Points]) -> Curve:
    """Join the points by straight lines, over the table's own axis."""
    micrometres = np.concatenate([block.micrometres for block in blocks])
    values = np.concatenate([block.values for block in blocks])
    power = -1 if blocks[0].by_frequency else 1
    axis, heights = np.unique(np.column_stack([micrometres**power, values]), axis=0).T
    repeated = axis[1:][np.diff(axis) == 0]
    if len(repeated):
        raise ValueError(
            f"{path} has different values for {repeated[0] ** power:.6g} µm. Keep one measurement, or save more digits"
        )
    return Curve(
        micrometres.min() * MICROMETRE,
        micrometres.max() * MICROMETRE,
        lambda um: float(np.interp(um**power, axis, heights)),
    )


def _as_kappa(alpha: Curve) -> Curve:
    return Curve(alpha.shortest, alpha.longest, lambda um: kappa_from_alpha(alpha.of_micrometres(um), um * MICROMETRE))
