"""The physical layout that a design describes, with nothing left to decide."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from d2fab.design.bench import NO_ERRORS, OF_MATERIAL, BenchErrors, Uncertainty
from d2fab.design.camera import HeadWeights, Sensor
from d2fab.design.detectors import Detector
from d2fab.design.device import Device
from d2fab.design.grid import Grid
from d2fab.design.hardware import Hardware, Plates
from d2fab.design.light import Light
from d2fab.design.machine import Machine
from d2fab.design.output import OutputPlane, short_angle
from d2fab.design.placed import PlacedElement
from d2fab.design.plate import Plate
from d2fab.design.sampling import alias_free_distance, connecting_distance
from d2fab.design.spectra.colour import Primaries
from d2fab.design.spectra.lines import Line, Lines, sampled, without_dispersion
from d2fab.design.units import short_length

_DEEP_RELIEF = 0.25  # λ relief / pitch²: light spreads by half a pixel on its way through


@dataclass(frozen=True)
class TilePlace:
    """Where a layer lies on a panel. Points are (x, y) in metres.

    Attributes:
        panel: The number of its panel, from 0.
        centre: Its centre, from that of the panel.
        off_axis: Its centre, from the beam's axis.
        is_corrected: Whether the frame holds the panel's flatness correction, so that the driver's own is off.
    """

    panel: int
    centre: tuple[float, float]
    off_axis: tuple[float, float]
    is_corrected: bool


@dataclass(frozen=True)
class Geometry:
    """Where everything stands, in metres. Light travels along +z from the object at z = 0.

    Attributes:
        grid: The pixels of every layer, on which the light is sampled too.
        plate: The levels that a pixel can take. For a panel, they are optical paths.
        light: The beam on the object.
        gaps: The distances from the object, through the planes of the thin model, to the detectors. For the far field,
            the last is the least at which a screen sees it.
        methods: How the light is propagated across each gap.
        detectors: The detectors, in the order of their readings.
        object_size: The longer side of a picture, or the side of the square that holds a task's inputs.
        lines: The wavelengths whose powers add on the detectors. There are none if the plate's own is the only one.
        band: The continuous spectrum that those sample, if they do.
        primaries: The wavelengths of red, green and blue over the plate's, if the objects are in colour.
        ports: The squares on the object's plane where a linear map's inputs come in.
        elements: The fixed optics, in the order in which the light meets them.
        output: The detectors' plane, if it is not the layers' own window.
        camera: A hybrid network's camera, whose pixels are the detectors.
        head: What turns that camera's readings into class scores, once it is trained.
        device: The panel that shows the layers, if the design names one.
        slants: The sines, along x and y, of the beam's axis in each gap. Empty if it meets the layers square.
        bench: The definite errors of one bench. Every stack that is made of this geometry has them.
        uncertainty: How well those are known, if they were fitted. Training draws from it.
        tiles: Where each layer lies on its panel. Empty without a device.
        background_phase: The carrier and flatness correction that a panel's layers were made for, in radians, as
            [layer, row, col] on the panel's own pixels.
        hardware: What the layers are on the bench.
        machine: Where, and in how much memory, the light is simulated.
    """

    grid: Grid
    plate: Plate
    light: Light
    gaps: tuple[float, ...]
    methods: tuple[str, ...]
    detectors: tuple[Detector, ...]
    object_size: float
    lines: Lines = ()
    band: Lines = field(default=(), compare=False, repr=False)
    primaries: Primaries = ()
    ports: tuple[Detector, ...] = ()
    elements: tuple[PlacedElement, ...] = ()
    output: OutputPlane | None = None
    camera: Sensor | None = None
    head: HeadWeights | None = field(default=None, compare=False)
    device: Device | None = None
    slants: tuple[tuple[float, float], ...] = ()
    bench: BenchErrors = NO_ERRORS
    uncertainty: Uncertainty | None = field(default=None, compare=False)
    tiles: tuple[TilePlace, ...] = field(default=(), compare=False)
    background_phase: NDArray[np.float64] | None = field(default=None, compare=False)
    hardware: Hardware = field(default_factory=Plates, compare=False)
    machine: Machine = field(default_factory=Machine, compare=False)

    @property
    def layers(self) -> int:
        """The number of trained layers."""
        return len(self.gaps) - 1

    @property
    def classes(self) -> int:
        """The number of classes, or of a target's outputs."""
        return self.camera.classes if self.camera else sum(detector.sign > 0 for detector in self.detectors)

    @property
    def openings(self) -> tuple[Detector, ...]:
        """The detectors as things on the bench. Those that see one wavelength each are a single one."""
        return self.detectors if self.detectors[0].line is None else self.detectors[:1]

    @property
    def differential(self) -> bool:
        """Whether each class has a second detector, whose power counts against it."""
        return any(detector.sign < 0 for detector in self.detectors)

    @property
    def is_far(self) -> bool:
        """Whether the detectors are in the far field. Their places and sizes are then sines of angles."""
        return bool(self.output and self.output.far_distance)

    @property
    def output_grid(self) -> Grid:
        """The samples of the detectors' plane."""
        return self.output.grid if self.output else self.grid

    @property
    def named_methods(self) -> tuple[str, ...]:
        """The `methods`, with the name of the transform that leads to an output plane as the last."""
        if self.output is None:
            return self.methods
        return (*self.methods[:-1], "far field" if self.is_far else "scaled angular-spectrum")

    @property
    def has_varying_elements(self) -> bool:
        """Whether any fixed element is drawn anew, so that no two steps of training see the same."""
        return any(each.varies for each in self.elements)

    @property
    def has_plain_light(self) -> bool:
        """Whether the light is coherent, and of the plate's own wavelength."""
        return not self.lines and self.light.is_coherent

    @property
    def line_count(self) -> int:
        """How many wavelengths are simulated."""
        return len(self.lines) or 1

    @property
    def wavelengths(self) -> list[float]:
        """Those wavelengths, in vacuum."""
        return [line.through(self.plate).wavelength for line in self.lines] or [self.plate.wavelength]

    def with_line_count(self, count: int | None) -> "Geometry":
        """Return the geometry whose band is sampled by so many lines. Without a band or a count, it is this one."""
        if not (count and self.band) or count == len(self.lines):
            return self
        return replace(self, lines=sampled(self.band, count))

    def in_line(self, line: Line) -> "Geometry":
        """Return the same layout in coherent light of one wavelength. All of them share the spare memory."""
        own = replace(
            self,
            plate=line.through(self.plate),
            light=self.light.model_copy(update={"coherence": np.inf}),
            lines=(),
            band=(),
            primaries=(),
            machine=replace(self.machine, spare=self.machine.spare // self.line_count),
        )
        return own.without_aliasing() if line.ratio < 1 else own

    @property
    def by_line(self) -> list["Geometry"]:
        """The layout at each wavelength, from the shortest to the longest."""
        return [self.in_line(line) for line in sorted(self.lines, key=lambda line: line.ratio)] or [self]

    def without_dispersion(self) -> "Geometry":
        """Return the geometry for layers whose optical path is the same at every wavelength."""
        return replace(self, lines=without_dispersion(self.lines), band=without_dispersion(self.band))

    @property
    def lit_width(self) -> float:
        """About how wide the beam is behind the object's opening."""
        return min(self.grid.width, self.grid.height, self.object_size, 2 * (self.light.waist or np.inf))

    @property
    def zeroth_order(self) -> Detector | None:
        """In the far field, the square about the axis that holds the beam as it would leave flat layers."""
        return Detector(0, 1, 0, 0, self.output.beam_side) if self.output and self.is_far else None

    def across(self, extent: float) -> str:
        """Write a place or a size on the detectors' plane for a message: as a length, or else as an angle."""
        return short_angle(extent) if self.is_far else short_length(extent)

    def across_detector(self) -> str:
        """Write a detector's side for a message. About the far field's axis, each half of it has its own sine."""
        first, *others = self.detectors
        if not self.is_far or others or first.x or first.y:
            return self.across(first.size)
        return f"{2 * math.degrees(math.asin(min(first.size / 2, 1))):.4g} deg"

    def drawn(self, positions: list[float]) -> list[float]:
        """Return the z of each layer and of the detectors, with a far field brought near enough to be drawn."""
        if not self.is_far:
            return positions
        *layers, _ = positions
        last_parts = [each.at + each.depth for each in self.elements if each.gap == self.layers]
        return [*layers, layers[-1] + max(last_parts, default=0) + max(layers[-1], self.grid.width)]

    @property
    def binning(self) -> int:
        """The number of the hardware's own pixels across one of the design's."""
        return self.hardware.binning(self.grid)

    @property
    def medium_wavelength(self) -> float:
        """The wavelength in the medium between the layers."""
        return self.plate.wavelength / self.plate.n_medium

    @property
    def steepest_sine(self) -> float:
        """The sine of the steepest plane wave that the grid can hold."""
        return self.medium_wavelength / (2 * self.grid.pitch)

    @property
    def connecting_gap(self) -> float:
        """The least gap at which a pixel's cone of light, of half-angle asin(λ / 2 pitch), spans the next layer."""
        return connecting_distance(self.grid, self.medium_wavelength)

    @property
    def alias_free_gap(self) -> float:
        """The least gap at which the grid resolves the fringes and the peak of the Rayleigh–Sommerfeld response."""
        return alias_free_distance(self.grid, self.medium_wavelength)

    @property
    def relief_is_deep(self) -> bool:
        """Whether real plates will differ much from thin masks."""
        return self.medium_wavelength * self.plate.relief / self.grid.pitch**2 > _DEEP_RELIEF

    @property
    def object_is_close(self) -> bool:
        """Whether the object lies on plate 1, or so near that its light is not meant to spread on the way.

        The first gap is then the shortest, and is within a plate's thickness or a pixel's depth of focus.
        """
        near = max(self.plate.overall_thickness, self.grid.pitch**2 / self.medium_wavelength)
        return self.gaps[0] <= near and self.gaps[0] < min(self.gaps[1:])

    def with_errors(self, errors: BenchErrors) -> "Geometry":
        """Return the same layout on a bench that has these errors, and no others."""
        detectors = (
            replace(each, sensitivity=errors.sensitivity(number)) for number, each in enumerate(self.detectors)
        )
        return replace(self, bench=errors, detectors=tuple(detectors))

    def for_bitmaps(self) -> "Geometry":
        """Return the layout without those errors of its bench that belong to printed or etched plates."""
        if not (self.bench and self.hardware.has_relief):
            return self
        return replace(self.with_errors(self.bench.without(*OF_MATERIAL)), uncertainty=None)

    def shortest_open(self, gaps: tuple[float, ...]) -> float:
        """Return the least of `gaps` or `clear_gaps()`, leaving out the first if the object is close to plate 1."""
        return min(gaps[1:] if self.object_is_close else gaps)

    def without_aliasing(self) -> "Geometry":
        """Return the geometry with the angular spectrum in every gap where Rayleigh–Sommerfeld would alias."""
        crossings = zip(self.gaps, self.methods, strict=True)
        methods = (method if gap >= self.alias_free_gap else "angular-spectrum" for gap, method in crossings)
        return replace(self, methods=tuple(methods))

    def clear_gaps(self) -> tuple[float, ...]:
        """Return the free space between real plates: from the object or a relief's top, to what follows it."""
        below, above = self.plate.equivalent_gaps()
        first, *inner, last = self.with_real_plates().gaps
        return (first - below, *(gap - above - below for gap in inner), last - above)

    def with_real_plates(self) -> "Geometry":
        """Return the planes that stand for real plates.

        Each lies inside its plate. The object can come no nearer to the first than that plate's flat side.
        """
        below, _ = self.plate.equivalent_gaps()
        return replace(self, gaps=(max(self.gaps[0], below), *self.gaps[1:]))

    def planes(self) -> list[float]:
        """Return the z of each thin layer, and then of the detectors."""
        return list(accumulate(self.gaps))

    def mounts(self) -> list[float]:
        """Return the z of each real plate's flat side, or its substrate's bare face, and then of the detectors."""
        below, above = self.plate.equivalent_gaps()
        growth = self.plate.overall_thickness - below - above  # beyond the free space that the plate stands for
        *layers, detectors = self.with_real_plates().planes()
        return [z - below + number * growth for number, z in enumerate(layers)] + [detectors + self.layers * growth]
