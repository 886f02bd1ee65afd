"""What every kind of hardware tells the rest of d2fab."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab.design.memory import ReliefMemory
from d2fab.design.process import ERROR_KEYS, OWN_ERRORS, Process
from d2fab.design.units import short_length

if TYPE_CHECKING:
    from d2fab.design.export import Export
    from d2fab.design.geometry import Geometry
    from d2fab.design.grid import Grid
    from d2fab.design.plate import Plate
    from d2fab.design.schema import Design, Layers, Train

Thickness = NDArray[np.float64]  # [layer, row, col], in metres


@dataclass(frozen=True)
class Hardware(ABC):
    """What the layers are on the bench.

    Attributes:
        name: "plates", "modulators" or "panel". Other packages choose their own classes by it.
        layer_word: What messages call one layer.
        has_relief: Whether the layers have a depth, and so differ from thin masks.
        shows_its_levels: Whether the light meets the levels as they are trained, and not wrapped to one wave.
        judged_formats: The formats whose settings change what the layers do to the light, as a panel's frames do.
        needless_advice: The names of the warnings of `d2fab.design.advice` that do not bear on this hardware.
        finer_sampling: What to do so that the figures include the higher orders of wide pixels.
        wraps_matter: Whether light is scattered where a layer's phase wraps round.
        loss_of_light: The key to blame, and what to say, if the layers pass too little light to train on.
        most_light_weight: The most that training weighs the light on the detectors by default.
        pointing_margin: How many times its error of pointing the beam has in training.
    """

    name: ClassVar[str]
    layer_word: ClassVar[str]
    judged_formats: ClassVar[tuple[str, ...]] = ()
    needless_advice: ClassVar[tuple[str, ...]] = ()
    finer_sampling: ClassVar[str] = 'use train.model = "thick", which includes it'
    has_relief: ClassVar[bool] = False
    shows_its_levels: ClassVar[bool] = True
    wraps_matter: ClassVar[bool] = True
    most_light_weight: ClassVar[float] = math.inf
    pointing_margin: ClassVar[float] = 1
    loss_of_light: ClassVar[tuple[str, str]] = (
        "material.kappa",
        "the plates absorb the light; use a clearer material or thinner plates",
    )

    # Laying out a design.

    @abstractmethod
    def levels(self, design: Design) -> tuple[Layers, Plate]:
        """Return the [layers] table with its defaults filled in, and the levels that a pixel can take."""

    def slants(self, gaps: int) -> tuple[tuple[float, float], ...]:
        """Return the sines, along x and y, of the beam's axis in each gap. There are none if it meets layers square."""
        return ()

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Yield (dotted key, message) for each key of the design that this hardware has no use for."""
        yield from ()

    def check_training(self, train: Train) -> None:
        """Raise KeyProblem if these layers cannot be trained so."""
        return

    def exports(self, design: Design) -> Export:
        """Return the formats that these layers are written in. Raises KeyProblem if the design names others."""
        return design.export

    def free_span(self, geometry: Geometry, gap: int) -> tuple[float, float]:
        """Return the part of a gap that the layers leave free, as its two ends in metres from the gap's start."""
        return 0.0, geometry.gaps[gap]

    def binning(self, grid: Grid) -> int:
        """Return how many of the hardware's own pixels lie across one of the design's."""
        return 1

    # The layers on the bench.

    @abstractmethod
    def positions(self, geometry: Geometry) -> list[float]:
        """Return where each layer and then the detectors are mounted, in metres from the object."""

    def element_positions(self, geometry: Geometry) -> list[float]:
        """Return where each of the geometry's fixed elements is mounted, in metres from the object."""
        starts = self._gap_starts(geometry)
        return [starts[element.gap] + element.at for element in geometry.elements]

    def _gap_starts(self, geometry: Geometry) -> list[float]:
        """Return, for each gap, the z on the bench to which a fixed element's `at` is added."""
        return [0.0, *self.positions(geometry)[:-1]]

    def as_shown(self, geometry: Geometry, thickness: Thickness) -> tuple[Geometry, Thickness]:
        """Return the geometry and the thickness that the light meets, given those that were designed."""
        return geometry, thickness

    def furthest_from_wraps(self, plate: Plate) -> float:
        """Return the phase above level 0, in radians, about which the layers can vary most before they wrap."""
        return min(plate.exponent.imag * plate.relief, math.tau) / 2

    @abstractmethod
    def headline_format(self, design: Design) -> str:
        """Name the format whose files give a build its headline figure."""

    # Their errors.

    def process_errors(self, design: Design) -> list[str]:
        """Return the keys of [process] that bear on this design, in the table's order.

        The errors of other ways of making a layer are left out, unless the design gives them a size.
        """
        process = design.process
        foreign = set().union(*OWN_ERRORS.values()) - self._own_errors(design)
        left_out = {key for key in foreign if not getattr(process, key)}
        left_out |= {"phase_offset", "driver_correction"} - self._own_errors(design)  # only a panel has a driver
        if process.source_power is None or process.detector_noise == 0:
            left_out.add("detector_noise")
        if design.layers.is_far:  # an angle does not depend on where it is measured
            left_out |= {"detector_shift", "detector_axial"}
        if not design.light.is_band:
            left_out.add("bandwidth")
        if not 0 < design.light.coherence < math.inf:
            left_out.add("coherence")
        if not design.task.feels_gains:
            left_out.add("detector_gain")
        return [key for key in ERROR_KEYS if key not in left_out]

    @property
    def own_blur(self) -> float:
        """The σ, in metres, of the Gaussian that blurs the layers when there are no errors."""
        return 0.0

    def crosstalk(self, process: Process) -> float:
        """Return the σ of the blur between neighbouring pixels, in the hardware's own pixels."""
        return process.crosstalk

    # What `d2fab validate` says.

    @abstractmethod
    def sizes(self, geometry: Geometry) -> dict[str, str]:
        """Describe the layers and the light, for the table of sizes."""

    def thickness_advice(self, span: str) -> str:
        """Say what is wrong with imported thicknesses that lie outside the levels' `span`."""
        return f"the design's plates are {span} thick: give the whole thickness in metres, or change layers.thickness"

    def model_sizes(self, design: Design) -> dict[str, str]:
        """Say how the layers are modelled in training, if there is a choice."""
        return {}

    def level_advice(self, geometry: Geometry) -> Iterator[str]:
        """Yield warnings on the levels, each starting with its key."""
        yield from ()

    def advice(self, design: Design) -> Iterator[str]:
        """Yield any other warnings, each starting with its key."""
        yield from ()

    def relief_memory(self, design: Design, geometry: Geometry) -> ReliefMemory:
        """Estimate the memory that the thick model adds to a build."""
        return ReliefMemory()

    @property
    def disk_bytes_per_layer(self) -> int:
        """The room that a layer's files take beyond what grows with its pixels."""
        return 0

    @staticmethod
    def _extent(geometry: Geometry) -> str:
        """Describe the number and size of the layers."""
        grid = geometry.grid
        pixels = f"{grid.rows} x {grid.cols} pixels at {short_length(grid.pitch)}"
        return f"{geometry.layers} of {pixels}, {short_length(grid.height)} by {short_length(grid.width)}"

    @abstractmethod
    def _own_errors(self, design: Design) -> frozenset[str]:
        """Return the keys of [process] that belong to the way in which these layers are made."""
