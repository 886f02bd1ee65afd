"""Divide one beam among spots: a splitter, or an array of foci."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from d2fab.design.detectors import Detector, first_outside, first_overlap
from d2fab.design.schema import Detectors
from d2fab.design.score import Score
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem, Number, SignedLength, Size
from d2fab.tasks.fixed_inputs import MOST_OUTPUTS, FixedInputTask

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_WIDEST_RATIO = 1e4  # between weights. A weaker spot would drown in the stray light.
_EVENNESS = 0.5  # the loss for unequal spots, against that for lost light. More costs light, and evens out no better.
_EVEN_ENOUGH = 0.01  # the rms of the spots' logarithms, below which that loss is a parabola
_DARK = 1e-30


class Spots(FixedInputTask):
    """The target is each spot's share of the light, and the shares add up to 1."""

    score = Score("usable efficiency", key="usable_efficiency", curve_key="usable_efficiency")
    purpose = "divides a beam among spots"
    explanation = (
        "Efficiency is the share of the input's power that lands in the spots. Usable efficiency is what would be "
        "left if every spot were dimmed to match the weakest, so the two are equal only if the spots have just their "
        "weights. Uniformity is 1 − (max − min) / (max + min), of each spot's power over its weight."
    )
    poor_score = 0.05  # even plates that absorb much pass more, so some spot must be nearly dark
    dependent_keys = ("weights",)
    needless_advice = ("connection",)  # each pixel need reach only the spots
    picture_note = (
        "The light on the plane of the spots, as seen looking back at the source. Each picture is scaled to its own "
        "peak, and the made light is the scalar model's."
    )

    spots: tuple[tuple[SignedLength, SignedLength], ...] = Field(
        min_length=1,
        max_length=MOST_OUTPUTS,
        description=f"the centre `[x, y]` of each of up to {MOST_OUTPUTS:,} spots",
    )
    spot_size: Size = Field(description="the side of the square in which a spot's light counts")
    weights: tuple[Annotated[Number, Field(gt=0)], ...] | None = Field(
        None, description="each spot's power, in any unit. By default they are equal"
    )

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return each spot's share."""
        weights = np.array(self.weights or [1.0] * len(self.spots))
        weights /= weights.max()  # so that their sum cannot overflow
        return weights / weights.sum()

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the least of each spot's power over its share."""
        return (readings[0] / target.to(readings)).min()

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return a smooth stand-in for −ln(score), to which every spot gives a gradient."""
        logarithms = (readings[0] / target.to(readings)).clamp_min(_DARK).log()
        mean = logarithms.mean()
        spread = ((logarithms - mean).square().mean() + _EVEN_ENOUGH**2).sqrt()
        return _EVENNESS * spread - mean

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the uniformity."""
        least, most = map(float, (readings[0] / target.to(readings)).aminmax())
        return {"uniformity": 2 * least / (most + least) if most else 0}

    def wanted_light(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[np.float64]:
        """Return each spot's square, as bright as its share."""
        covered = [geometry.grid.coverage(each.x, each.y, each.size) for each in geometry.detectors]
        by_row, by_col = map(np.stack, zip(*covered, strict=True))
        return (by_row.T * target) @ by_col

    def subject(self, geometry: Geometry) -> str:
        """Count the spots."""
        return f"{len(self.spots)} spots" if len(self.spots) > 1 else "one spot"

    def achievement(self, geometry: Geometry) -> str:
        """Count the spots."""
        return f"light {self.subject(geometry)}"

    def place_detectors(self, design: Design, geometry: Geometry, outputs: int) -> tuple[Detectors, Geometry]:
        """Put a detector on each spot."""
        grid = geometry.grid
        if self.spot_size < grid.pitch * (1 - 1e-9):
            raise KeyProblem("target.spot_size", f"is less than a pixel; give {short_length(grid.pitch)} or more")
        detectors = tuple(Detector(number, 1, x, y, self.spot_size) for number, (x, y) in enumerate(self.spots))
        if number := first_outside(detectors, grid):
            window = f"{short_length(grid.width)} wide and {short_length(grid.height)} high"
            problem = f"spot {number} leaves the window, which is {window}; move it inwards or add layers.pixels"
            raise KeyProblem("target.spots", problem)
        if pair := first_overlap(detectors):
            problem = f"spots {pair[0]} and {pair[1]} overlap; move them apart or make target.spot_size smaller"
            raise KeyProblem("target.spots", problem)
        return design.detectors, replace(geometry, detectors=detectors)

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys that would place the detectors, too."""
        yield from super().misplaced_keys(design)
        instead = {"size": "target.spot_size", "positions": "target.spots", "field": "target.spots"}
        for key, other in instead.items():
            if getattr(design.detectors, key) is not None:
                yield f"detectors.{key}", f"has no use with target.spots; use {other}"

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of spots that the layers cannot turn the light to, or cannot focus it into."""
        if geometry.elements:  # a lens changes both limits
            return
        yield from self._too_steep(geometry)
        yield from self._too_small(geometry)

    def _too_steep(self, geometry: Geometry) -> Iterator[str]:
        """Pixels turn light by asin(λ / 2 pitch) at most. Each gap behind a layer can carry it that far aside."""
        if geometry.steepest_sine >= 1:
            return
        slope = math.tan(math.asin(geometry.steepest_sine))
        farthest = max(abs(coordinate) for spot in self.spots for coordinate in spot)
        path = sum(geometry.gaps[1:])
        if farthest > slope * path:
            yield (
                f"target.spots: light from the axis gets only {short_length(slope * path)} aside at the steepest angle "
                f"that the pixels allow, and a spot is {short_length(farthest)} aside; move it inwards, use a finer "
                f"layers.pitch, or lengthen the gaps behind the layers to {short_length(farthest / slope)} in all"
            )

    def _too_small(self, geometry: Geometry) -> Iterator[str]:
        """A focus is about λ z / D wide. One layer has only the beam's width D, and several can fill the window."""
        grid = geometry.grid
        width = min(grid.width, grid.height)
        if geometry.layers == 1:
            width = min(width, geometry.object_size, 3 * (geometry.light.waist or math.inf))
        focus = geometry.medium_wavelength * geometry.gaps[-1] / width
        if self.spot_size < focus:
            yield (
                f"target.spot_size: diffraction makes a spot about {short_length(focus)} wide, so much of its light "
                "will miss; give at least that, or shorten the last gap"
            )

    @field_validator("spots", mode="before")
    @classmethod
    def _are_not_angles(cls, spots: object) -> object:
        if re.search(r"[\d ](deg|°|m?rad)", str(spots)):
            raise ValueError("these are places, not angles; give each as the last gap times the tangent of its angle")
        return spots

    @model_validator(mode="after")
    def _has_a_weight_for_each(self) -> Self:
        if self.weights is None:
            return self
        if len(self.weights) != len(self.spots):
            problem = f"there are {len(self.weights)} for {len(self.spots)} spots; give one each, or remove the key"
            raise KeyProblem("weights", problem)
        if max(self.weights) > _WIDEST_RATIO * min(self.weights):
            raise KeyProblem("weights", f"they differ over {_WIDEST_RATIO:,.0f} times; leave out the weakest spot")
        return self
