"""Small charts, laid out in the coordinates that figures.html draws as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_UNITS: dict[str, dict[str, float]] = {
    "m": {"m": 1, "mm": 1e-3, "um": 1e-6, "nm": 1e-9},
    "W": {"W": 1, "mW": 1e-3, "uW": 1e-6, "nW": 1e-9, "pW": 1e-12, "fW": 1e-15},
    "rad": {"deg": math.pi / 180},
    "%": {"%": 0.01},
    "": {"": 1},
}
_ROUNDING = 1e-9
_LEAST_ACCURACY_RANGE = 0.01


@dataclass(frozen=True)
class Axis:
    """`unit` is that of the values: "m", "rad", "W", "" for a plain number, or "%" for a fraction."""

    name: str
    low: float
    high: float
    unit: str = ""
    whole: bool = False

    @property
    def title(self) -> str:
        shown, _ = unit_for(self.high, self.unit)
        return self.name if shown in ("", "%") else f"{self.name}, {shown}"

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low or 1)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Round values, with their labels."""
        _, size = unit_for(self.high, self.unit)
        low, high = self.low / size, (min(self.high, 1) if self.unit == "%" else self.high) / size
        step = max(round_up((high - low or 1) / most), self.whole)
        numbers = range(math.ceil(low / step - _ROUNDING), math.floor(high / step + _ROUNDING) + 1)
        return [(n * step * size, f"{n * step:,.10g}{'%' * (self.unit == '%')}") for n in numbers]


@dataclass(frozen=True)
class Mark:
    """A line across a chart. `style` is its class in the page."""

    style: str
    label: str
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Bar:
    style: str
    left: float
    right: float
    height: int


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    points: Sequence[tuple[float, float]] = ()
    marks: Sequence[Mark] = ()
    bars: Sequence[Bar] = ()
    width: int = 240  # of the plotting area
    height: int = 130

    def across(self, value: float) -> float:
        return round(self.width * self.x.share(value), 1)

    def down(self, value: float) -> float:
        return round(self.height * (1 - self.y.share(value)), 1)


def accuracy_axis(accuracies: Iterable[float], name: str = "accuracy") -> Axis:
    """A little wider than the values, so that no line lies on the frame."""
    values = list(accuracies)
    low, high = min(values), max(values)
    margin = max(0.06 * (high - low), (_LEAST_ACCURACY_RANGE - high + low) / 2)
    return Axis(name, max(low - margin, 0), high + margin, "%")


def unit_for(value: float, unit: str) -> tuple[str, float]:
    """The name and size of the largest unit that `value` holds at least once."""
    *larger, smallest = _UNITS[unit].items()
    return next(((name, size) for name, size in larger if value >= size), smallest)


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * (1 - _ROUNDING))
