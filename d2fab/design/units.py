"""Quantities as text, to and from metres, radians and hertz.

A quantity is one number and one unit from a short list, never an expression. Scaling is done in decimal, so
"0.53 lambda" at 0.75 mm and "397.5 um" give the same float.
"""

import math
import re
import unicodedata
from decimal import Decimal

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(\S*)")
_LENGTHS = {"nm": "1e-9", "um": "1e-6", "μm": "1e-6", "mm": "1e-3", "cm": "1e-2", "m": "1"}
_ANGLES = {"deg": repr(math.pi / 180), "°": repr(math.pi / 180), "mrad": "1e-3", "rad": "1"}
_FREQUENCIES = {"Hz": "1", "kHz": "1e3", "MHz": "1e6", "GHz": "1e9", "THz": "1e12"}


def parse_length(text: object, wavelength: float | None = None) -> float:
    """Metres. "lambda" and "λ" are units only where a wavelength is given."""
    if wavelength is None:
        return _parse(text, _LENGTHS, "0.75 mm")
    return _parse(text, {"lambda": repr(wavelength), "λ": repr(wavelength)} | _LENGTHS, "0.53 lambda")


def parse_angle(text: object) -> float:
    return _parse(text, _ANGLES, "10 deg")


def parse_frequency(text: object) -> float:
    return _parse(text, _FREQUENCIES, "0.4 THz")


def _parse(text: object, units: dict[str, str], example: str) -> float:
    advice = f'write a number and a unit in quotes, such as "{example}" (units: {", ".join(units)})'
    # NFKC folds the two micro signs into one, and a no-break space into a space.
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", str(text)).strip().replace("−", "-"))
    if match is None:
        raise ValueError(f"cannot read {text!r}; {advice}")
    number, unit = match.groups()
    if unit not in units:
        raise ValueError(f"{text!r} has {'an unknown' if unit else 'no'} unit; {advice}")
    value = float(Decimal(number) * Decimal(units[unit]))
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is too large; {advice}")
    return value


def short_length(metres: float) -> str:
    return format_length(float(f"{metres:.4g}"))


def format_length(metres: float) -> str:
    """With just enough digits to read back as the same float."""
    value = Decimal(repr(float(metres)))
    unit = next((unit for unit in ("m", "mm", "um") if abs(value) >= Decimal(_LENGTHS[unit])), "nm" if value else "m")
    return f"{(value / Decimal(_LENGTHS[unit])).normalize():f} {unit}"


def format_angle(radians: float) -> str:
    """In degrees, unless that would not read back as the same float."""
    degrees = f"{math.degrees(radians):.12g} deg"
    return degrees if parse_angle(degrees) == radians else f"{radians!r} rad"
