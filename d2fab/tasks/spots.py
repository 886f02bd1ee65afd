"""Divide one beam among spots: a splitter, or an array of foci."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationInfo, field_serializer, field_validator, model_validator

from d2fab.design.detectors import Detector, require_apart, require_within
from d2fab.design.grid import Grid
from d2fab.design.output import Coordinate, Extent, Width
from d2fab.design.schema import Detectors
from d2fab.design.score import Score
from d2fab.design.values import Flag, KeyProblem, Number, Table, Whole, listed
from d2fab.tasks import reach
from d2fab.tasks.correlation import DARK
from d2fab.tasks.demultiplexing import Demultiplexing
from d2fab.tasks.fixed_inputs import MOST_OUTPUTS, FixedInputTask
from d2fab.tasks.scoring import PER_WAVELENGTH, Scoring, one_for_each_line

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

_WIDEST_RATIO = 1e4  # between weights. A weaker spot would drown in the stray light.
_EVENNESS = 0.5  # the loss for unequal spots, against that for lost light. More costs light, and evens out no better.
_EVEN_ENOUGH = 0.01  # the rms of the spots' logarithms, below which that loss is a parabola
_SLACK = 0.01  # by which spots may overlap in the far field, where equal steps of angle are not quite equal in sine

_SpotList = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(min_length=1, max_length=MOST_OUTPUTS)]
_Count = Annotated[Whole, Field(ge=1)]


class SpotArray(Table):
    """Spots in rows and columns. In the far field their sines are evenly spaced, as a grating's orders are."""

    count: Annotated[tuple[_Count, _Count], listed(lambda side: [side, side])]
    spacing: Width
    centre: tuple[Coordinate, Coordinate] = (Extent(0), Extent(0))

    def centres(self) -> NDArray[np.float64]:
        """Return the (x, y) of each spot, row by row from the top left."""
        x, y = np.meshgrid(*Grid(*self.count, self.spacing.on_plane).centres())
        return np.column_stack([x.ravel(), y.ravel()]) + [each.on_plane for each in self.centre]

    @model_validator(mode="after")
    def _is_not_too_large(self) -> Self:
        if (spots := self.count[0] * self.count[1]) > MOST_OUTPUTS:
            raise KeyProblem("count", f"these are {spots:,} spots; give at most {MOST_OUTPUTS:,}")
        return self


class Spots(FixedInputTask):
    """The target is each spot's share of the light, and the shares add up to 1."""

    score = Score("usable efficiency", key="usable_efficiency", curve_key="usable_efficiency", is_power=True)
    purpose = "divides a beam among spots"
    explanation = (
        "Efficiency is the share of the input's power that lands in the spots. Usable efficiency is what would be "
        "left if every spot were dimmed to match the weakest, so the two are equal only if the spots have just their "
        "weights. Uniformity is 1 − (max − min) / (max + min), of each spot's power over its weight. "
        "If each spot has a wavelength of its own, the shares are of that wavelength's power."
    )
    poor_score = 0.05  # even plates that absorb much pass more, so some spot must be nearly dark
    start = "d2fab.train.starts.gerchberg_saxton:WeightedGerchbergSaxton"
    dependent_keys = ("weights",)
    lists_readings = True
    feels_gains = False
    takes_output_plane = True
    takes_far_field = True
    takes_cell = True
    needless_advice = ("connection",)  # each pixel need reach only the spots
    picture_note = (
        "The light on the plane of the spots, as seen looking back at the source. Each picture is scaled to its own "
        "peak, and the made light is the scalar model's."
    )

    spots: _SpotList | SpotArray = Field(
        description=f"the centre `[x, y]` of each of up to {MOST_OUTPUTS:,} spots, as lengths or in the far field as "
        "angles; or a table of `count`, `spacing` and `centre` for [a regular array](spots.md#an-array)"
    )
    spot_size: Width = Field(description="the side of the square, or with `detectors.shape` the circle, that counts")
    weights: tuple[Annotated[Number, Field(gt=0)], ...] | None = Field(
        None, description="each spot's power, in any unit. By default they are equal"
    )
    per_wavelength: Flag = Field(False, description=PER_WAVELENGTH)

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return each spot's share."""
        weights = np.array(self.weights or [1.0] * len(self.centres))
        weights /= weights.max()  # so that their sum cannot overflow
        return weights / weights.sum()

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the least of each spot's power over its share."""
        return (readings[0] / target.to(readings)).min()

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return a smooth stand-in for −ln(score), to which every spot gives a gradient."""
        logarithms = (readings[0] / target.to(readings)).clamp_min(DARK).log()
        mean = logarithms.mean()
        spread = ((logarithms - mean).square().mean() + _EVEN_ENOUGH**2).sqrt()
        return _EVENNESS * spread - mean

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the uniformity."""
        least, most = map(float, (readings[0] / target.to(readings)).aminmax())
        return {"uniformity": 2 * least / (most + least) if most else 0}

    def scoring(self, geometry: Geometry) -> Scoring:
        """Return the figures of a demultiplexer, if each spot has its own wavelength."""
        return Demultiplexing(self) if self.per_wavelength else self

    def needs_listed_lines(self, design: Design) -> bool:
        """Tell whether each spot has its own wavelength."""
        return self.per_wavelength

    def wanted_light(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[np.float64]:
        """Return each spot's square, as bright as its share."""
        covered = [geometry.output_grid.coverage(each.x, each.y, each.size) for each in geometry.detectors]
        by_row, by_col = map(np.stack, zip(*covered, strict=True))
        return ((by_row.T * target) @ by_col)[None]

    def subject(self, geometry: Geometry) -> str:
        """Count the spots."""
        return f"{len(self.centres)} spots" if len(self.centres) > 1 else "one spot"

    def achievement(self, geometry: Geometry) -> str:
        """Count the spots."""
        if self.per_wavelength:
            return f"send {len(self.centres)} wavelengths each to its own spot"
        return f"light {self.subject(geometry)}"

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return the power in each spot. The error of whatever measures it is no fault of the layers."""
        return detectors.powers(light)

    @property
    def has_default_readings(self) -> bool:
        """Say that they are powers."""
        return True

    @property
    def centres(self) -> NDArray[np.float64]:
        """The (x, y) of each spot on the detectors' plane, as [spots, 2]."""
        if isinstance(self.spots, SpotArray):
            return self.spots.centres()
        return np.array([[each.on_plane for each in spot] for spot in self.spots])

    @property
    def far_reach(self) -> float:
        """How far the outermost spot's edge is from the axis."""
        return float(np.abs(self.centres).max()) + self.spot_size.on_plane / 2

    def place_detectors(self, design: Design, geometry: Geometry, outputs: int) -> tuple[Detectors, Geometry]:
        """Put a detector on each spot."""
        grid = geometry.output_grid
        size = self.spot_size.on_plane
        if size < grid.pitch * (1 - 1e-9):
            least = geometry.across(grid.pitch)
            raise KeyProblem(
                "target.spot_size", f"is less than a {'sample' if geometry.output else 'pixel'}; give {least} or more"
            )
        is_round = design.detectors.shape == "round"
        detectors = tuple(
            Detector(number, 1, x, y, size, is_round=is_round) for number, (x, y) in enumerate(self.centres.tolist())
        )
        if geometry.is_far:
            reach.require_within_band(geometry, "target.spots", self.far_reach, "a spot")
            if np.hypot(*self.centres.T).max() >= 1:
                raise KeyProblem(
                    "target.spots", "two angles together lie beyond the layers' plane; move that spot inwards"
                )
        else:
            require_within(detectors, grid, "target.spots", "spot", "give a larger output.size")
        require_apart(detectors, "target.spots", "spot", "target.spot_size", _SLACK if geometry.is_far else 0)
        return design.detectors, replace(geometry, detectors=detectors)

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys that would place the detectors, and extents in the wrong kind of unit."""
        yield from super().misplaced_keys(design)
        instead = {"size": "target.spot_size", "positions": "target.spots", "field": "target.spots"}
        for key, other in instead.items():
            if getattr(design.detectors, key) is not None:
                yield f"detectors.{key}", f"has no use with target.spots; use {other}"
        yield from one_for_each_line(design, "target.spots", len(self.centres))
        if self.per_wavelength and self.weights:
            yield "target.weights", "has no use with target.per_wavelength; give light.weights, or remove it"
        spots = self.spots
        given = [spots.spacing, *spots.centre] if isinstance(spots, SpotArray) else chain.from_iterable(spots)
        yield from reach.in_wrong_units(design, "target.spots", given)
        yield from reach.in_wrong_units(design, "target.spot_size", [self.spot_size])
        if design.layers.cell and not design.layers.is_far:
            yield "layers.cell", 'a repeated cell makes its spots in the far field; end layers.spacing with "far"'

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of spots that the layers cannot turn the light to, or cannot focus it into."""
        if geometry.elements:  # a lens changes all of these limits
            return
        yield from reach.too_steep(geometry, "target.spots", float(np.abs(self.centres).max()), "a spot")
        focus = reach.finest_focus(geometry)
        if self.spot_size.on_plane < focus:
            other_way = "use a wider beam" if geometry.is_far else "shorten the last gap"
            yield (
                f"target.spot_size: diffraction makes a spot about {geometry.across(focus)} wide, so much of its light "
                f"will miss; give at least that, or {other_way}"
            )
        if design.layers.cell:
            yield from self._between_orders(geometry, design.layers.cell)

    def _between_orders(self, geometry: Geometry, cell: tuple[int, int]) -> Iterator[str]:
        """A cell of period Λ sends light only to the sines m λ / Λ, from the beam's own direction."""
        steps = geometry.medium_wavelength / (np.array(cell[::-1]) * geometry.grid.pitch)
        in_orders = self.centres / steps
        misses = np.abs(in_orders - in_orders.round()) * steps
        if misses.max() > self.spot_size.on_plane / 4:
            spot, axis = np.unravel_index(misses.argmax(), misses.shape)
            yield (
                f"layers.cell: it lights only orders {geometry.across(steps[axis])} apart along {'xy'[axis]}, "
                f"and spot {spot + 1} lies between two; move the spots onto them, or change the cell"
            )

    @field_validator("spots", mode="wrap")
    @classmethod
    def _list_or_array(cls, spots: object, _: object, info: ValidationInfo) -> object:
        """Give one message for a bad value, where a union would give one for each alternative."""
        if isinstance(spots, dict):
            return SpotArray.model_validate(spots, context=info.context)
        if isinstance(spots, list) and spots and not isinstance(spots[0], list):
            raise ValueError('each spot is a pair of its own; write [["0 mm", "0 mm"]] for one')
        return TypeAdapter(_SpotList).validate_python(spots, context=info.context)

    @field_serializer("spots")
    def _written(self, spots: _SpotList | SpotArray) -> object:
        if isinstance(spots, SpotArray):
            return spots.model_dump(mode="json")
        return [[str(x), str(y)] for x, y in spots]

    @model_validator(mode="after")
    def _has_a_weight_for_each(self) -> Self:
        if self.weights is None:
            return self
        if len(self.weights) != len(self.centres):
            problem = f"there are {len(self.weights)} for {len(self.centres)} spots; give one each, or remove the key"
            raise KeyProblem("weights", problem)
        if max(self.weights) > _WIDEST_RATIO * min(self.weights):
            raise KeyProblem("weights", f"they differ over {_WIDEST_RATIO:,.0f} times; leave out the weakest spot")
        return self
