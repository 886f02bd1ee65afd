"""The wavelengths that a simulation adds up. Their light does not interfere."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from d2fab.design.plate import Plate
from d2fab.design.spectra.band import gauss_rule

if TYPE_CHECKING:
    from d2fab.design.materials import OpticalConstants
    from d2fab.design.schema import Design

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Line:
    """One wavelength. It is given by how it differs from the design's, so that it shares the errors of that one.

    Attributes:
        ratio: Its wavelength over the design's.
        weight: Its share of the power.
        index_change: What the plates' n + j kappa gains at this wavelength.
        substrate_change: The same, for their substrate.
    """

    ratio: float
    weight: float
    index_change: complex = 0
    substrate_change: complex = 0

    def through(self, plate: Plate) -> Plate:
        """Return the same plate as this wavelength finds it."""
        substrate = plate.substrate
        return replace(
            plate,
            wavelength=plate.wavelength * self.ratio,
            n=plate.n + self.index_change.real,
            kappa=max(plate.kappa + self.index_change.imag, 0),
            substrate=replace(
                substrate,
                n=substrate.n + self.substrate_change.real,
                kappa=max(substrate.kappa + self.substrate_change.imag, 0),
            ),
        )


Lines = tuple[Line, ...]

OWN_LINE = Line(ratio=1, weight=1)


def lines_of(design: Design, plate: Plate) -> Lines:
    """Return every wavelength that a design's [light] holds, for a `plate` that may be described at another."""

    def change(table: OpticalConstants | None, wavelength: float, index: complex) -> complex:
        return table.index_at(wavelength) - index if table else 0

    lines = tuple(
        Line(
            wavelength / plate.wavelength,
            weight,
            change(design.material, wavelength, complex(plate.n, plate.kappa)),
            change(design.substrate, wavelength, plate.substrate.index),
        )
        for wavelength, weight in design.light.shares() or [(design.light.wavelength, 1)]
    )
    is_plain = len(lines) == 1 and math.isclose(lines[0].ratio, 1) and abs(lines[0].index_change) < _ROUNDING
    return () if is_plain and abs(lines[0].substrate_change) < _ROUNDING else lines


def sampled(band: Lines, count: int) -> Lines:
    """Return the `count` lines that stand best for a band, whose own lines rise in wavelength."""
    ratios, weights, *changes = (np.array(column) for column in zip(*map(astuple, band), strict=True))
    nodes, shares = gauss_rule(ratios, weights, count)
    return tuple(
        Line(ratio, share, *(complex(np.interp(ratio, ratios, each)) for each in changes))
        for ratio, share in zip(nodes.tolist(), shares.tolist(), strict=True)
    )


def widened(lines: Lines, factor: float) -> Lines:
    """Return the lines of a band that is so many times as wide. The indices go on changing at the same rate."""
    return tuple(
        Line(each.ratio**factor, each.weight, factor * each.index_change, factor * each.substrate_change)
        for each in lines
    )


def without_dispersion(lines: Lines) -> Lines:
    """Return the same wavelengths, for layers whose optical path is the same at all of them."""
    return tuple(Line(each.ratio, each.weight) for each in lines)


def spread(lines: Sequence[Line]) -> float:
    """Return the rms by which the wavenumber differs from the design's, as a fraction of that."""
    return sum(each.weight * (1 / each.ratio - 1) ** 2 for each in lines) ** 0.5
