"""Layers that are tiles on the panel of a known phase modulator: a design with a [device]."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from d2fab.design.device import Device
from d2fab.design.export import Export, Slm
from d2fab.design.hardware.base import Hardware
from d2fab.design.plate import Plate
from d2fab.design.process import OWN_ERRORS, Process
from d2fab.design.units import format_length, short_length, short_quantity
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.grid import Grid
    from d2fab.design.schema import Design, Layers, Train

_DISK_BYTES_PER_PANEL_PIXEL = 10  # of each layer's frame, in all its file types


@dataclass(frozen=True)
class PanelLevels(Plate):
    """The delays that a panel's pixel can show, as optical paths from 0 to `top`, in metres.

    A path p transmits exp(2πj p / λ). Builds store these levels in the keys of a plate, and the plate that does just
    that is a clear one whose index exceeds the air's by 1. This class is the only place that says so.
    """

    @classmethod
    def of(cls, device: Device, bits: int, wavelength: float) -> Self:
        """Spread 2^bits levels evenly over one wave, or over the device's stroke if that is shorter."""
        waves = min(1 - 2**-bits, (1 - 2**-device.bits) * device.stroke)
        return cls(bottom=0, top=waves * wavelength, bits=bits, n=2, kappa=0, n_medium=1, wavelength=wavelength)


@dataclass(frozen=True)
class Panel(Hardware):
    """Each layer is one bounce off the panel, or one pass through it.

    Attributes:
        device: The panel's pixels, greys and flaws.
    """

    name = "panel"
    layer_word = "modulator"
    judged_formats = ("slm",)
    needless_advice = ("wide pixels",)  # a panel's always are
    most_light_weight = 0.08  # a laser has light to spare, and asking for more costs accuracy under errors
    pointing_margin = 1.5  # this error decides the yield, and layers do worst at the edge of what they trained for
    loss_of_light = ("device.fill_factor", "the panel passes almost no light; give its true fill factor, such as 0.93")

    device: Device

    def levels(self, design: Design) -> tuple[Layers, Plate]:
        """Return [layers] and the panel's levels, if the layers fit on the panel."""
        layers = design.layers
        self._check_fit(layers)
        levels = PanelLevels.of(self.device, layers.bits, design.light.wavelength)
        return layers.model_copy(update={"print_layer": 0.0}), levels

    def slants(self, gaps: int) -> tuple[tuple[float, float], ...]:
        """Return the beam's slant along x, which is the same in every gap of the unfolded path."""
        incidence = self.device.incidence
        return ((math.sin(incidence), 0.0),) * gaps if incidence else ()

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse fixed elements, which the simulation of whole frames leaves out."""
        if design.elements:
            advice = "remove them, or give [material] and layers.thickness in place of the device"
            yield "elements", f"a design for a [device] cannot have fixed elements; {advice}"
        if design.output and self.device.incidence:
            yield "output", "such a plane is simulated only for a beam that is square to it; remove device.incidence"

    def check_training(self, train: Train) -> None:
        """Refuse a plate model that needs a relief."""
        if train.has_depth:
            raise KeyProblem("train.model", "a [device] has no relief to be thick; remove this key")

    def exports(self, design: Design) -> Export:
        """Return the panel's frames as the only format."""
        export = design.export
        for name in export.named():
            if name != "slm":
                raise KeyProblem(f"export.{name}", "a design for a [device] has no plates to make; remove this table")
        if design.process.name != "slm":
            raise KeyProblem("process.name", 'a design for a [device] has no plates to make; use "slm"')
        return export.model_copy(update={"slm": export.slm or Slm()})

    def binning(self, grid: Grid) -> int:
        """Return how many of the panel's pixels lie across one of the design's."""
        return round(grid.pitch / self.device.pitch)

    def positions(self, geometry: Geometry) -> list[float]:
        """Return the planes of the thin model, along the unfolded beam."""
        return geometry.planes()

    def headline_format(self, design: Design) -> str:
        """Name the panel's frames, which are its only format."""
        return "slm"

    def thickness_advice(self, span: str) -> str:
        """Say that a panel has optical paths."""
        return f"a [device] has optical paths of {span} in place of a thickness: give them in metres, or use --phase"

    @property
    def own_blur(self) -> float:
        """The σ of the panel's crosstalk, in metres."""
        return self.device.crosstalk * self.device.pitch

    def crosstalk(self, process: Process) -> float:
        """Add the panel's own crosstalk to that of the process, in quadrature."""
        return math.hypot(process.crosstalk, self.device.crosstalk)

    def sizes(self, geometry: Geometry) -> dict[str, str]:
        """Describe the layers, the panel, its levels of phase and the light."""
        device = self.device
        levels = geometry.plate
        rows, cols = device.pixels
        panel = f"{rows} x {cols} pixels at {short_length(device.pitch)}, {device.bits} bits"
        return {
            "layers": self._extent(geometry),
            "device": f"{device.name}: {panel}" if device.name else panel,
            "phase": f"{2**levels.bits} levels over {levels.top / levels.wavelength:.2f} of a wave",
            "light": f"{short_length(levels.wavelength)}, at {short_quantity(device.incidence, 'rad')} to the normal",
        }

    @property
    def disk_bytes_per_layer(self) -> int:
        """The room of one whole frame."""
        return _DISK_BYTES_PER_PANEL_PIXEL * math.prod(self.device.pixels)

    def _own_errors(self, design: Design) -> frozenset[str]:
        own = OWN_ERRORS["slm"] | {"phase_offset"}
        driver_corrects = not (design.export.slm and design.export.slm.flatness)
        return own | {"driver_correction"} if driver_corrects else own

    def _check_fit(self, layers: Layers) -> None:
        device = self.device
        binning = layers.pitch / device.pitch
        if abs(binning - round(binning)) > 1e-6 * binning:
            nearest = sorted({max(math.floor(binning), 1), math.ceil(binning)})
            pitches = [float(f"{each * device.pitch:.12g}") for each in nearest]
            advice = "use " + " or ".join(f'"{format_length(pitch)}"' for pitch in pitches)
            problem = f"{short_length(layers.pitch)} is not a whole number of the device's {short_length(device.pitch)}"
            raise KeyProblem("layers.pitch", f"{problem} pixels; {advice}")
        most = [side // round(binning) for side in device.pixels]
        if any(side > limit for side, limit in zip(layers.pixels, most, strict=True)):
            advice = "use fewer, or a finer pitch"
            raise KeyProblem("layers.pixels", f"at this pitch the device holds at most {most}; {advice}")
        if layers.bits > device.bits:
            raise KeyProblem("layers.bits", f"the device has {device.bits} bits; use that many or fewer")
