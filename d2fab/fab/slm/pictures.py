"""What plain bitmaps and a panel's frames have in common: phases that become greys through a calibration."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.fab.format import Job, ReadBack, blaming_key, mirror_note
from d2fab.fab.kit.model import Kit
from d2fab.fab.slm.bitmap import SUFFIXES, read_copies, write_copies
from d2fab.fab.slm.calibration import Calibration, GreyScale, read_response
from d2fab.fab.slm.response import Phase
from d2fab.fab.slm.settings import picture_names, settings_of

# The purposes of a picture's further copies, by its bits and their suffix.
_COPIES = {
    (8, ".bmp"): "The same bitmaps, for drivers that need BMP.",
    (10, ".bmp"): "The same frames, with their 10 bits packed into RGB as Santec's panels take them.",
    (10, ".csv"): "The same frames, as Santec's CSV.",
}


class Pictures(ABC):
    """The pictures of one design: one for each modulator.

    Attributes:
        has_notes: Whether notes on the bench are written beside the pictures.
        scale: What is known of the modulators' greys.
        names: The pictures' paths, without suffixes.
    """

    has_notes: ClassVar[bool] = False

    def __init__(self, design: Design, geometry: Geometry, scale: GreyScale) -> None:
        self.design = design
        self.geometry = geometry
        self.scale = scale
        self.settings = settings_of(design)
        self.names = picture_names(self.settings, geometry)

    @abstractmethod
    def purpose(self) -> str:
        """Say how the pictures are to be shown."""

    @abstractmethod
    def calibrations(self) -> list[Calibration]:
        """Return each picture's calibration. This reads the user's files."""

    @abstractmethod
    def compose(self, layers: Phase) -> list[Phase]:
        """Return the phase of each picture, given that of the layers, [layer, row, col]."""

    @abstractmethod
    def write(self, folder: Path, levels: Levels) -> dict[str, Any]:
        """Write all of `files`, and return facts for report.json."""

    @abstractmethod
    def read(self, folder: Path) -> ReadBack:
        """Return what the written pictures do to the light."""

    @abstractmethod
    def kit(self, job: Job) -> Kit:
        """Describe the bench for the parts list and the assembly sheet."""

    @abstractmethod
    def violations(self) -> Iterator[str]:
        """Give the broken design rules."""

    def on_bench(self) -> Geometry:
        """Return the geometry with the beam and the layers where the pictures put them."""
        return self.geometry

    def background_phase(self) -> Phase | None:
        """Return any phase that the pictures add to that of the layers."""
        return None

    def simulation_bytes(self) -> int:
        """Estimate the memory needed to simulate what the pictures hold beside the layers."""
        return 0

    def check_writable(self) -> None:
        """Raise KeyProblem unless there is one calibration file for all modulators, or one for each."""
        count = len(self.names)
        advice = f"give one, or one for each of the {count} panels" if count > 1 else "give one for the one panel"
        for key, paths in (("lut", self.settings.lut), ("flatness", self.settings.flatness)):
            if paths and len(paths) not in (1, count):
                raise KeyProblem(f"export.slm.{key}", f"has {len(paths)} files; {advice}")

    def check_inputs(self) -> None:
        """Raise KeyProblem for a lookup table that cannot be used."""
        with blaming_key("export.slm.lut"):
            for panel in range(len(self.settings.lut or ())):
                read_response(self.settings, self.scale, panel)

    def advice(self) -> Iterator[str]:
        """Warn if the greys do not reach every phase. A lookup table is not read for this, but judged on writing."""
        settings = self.settings
        if settings.lut:
            return
        plate = self.geometry.plate
        if settings.carrier or settings.flatness:
            phases = np.linspace(0, math.tau, 4096)
            fix = "a carrier or a flatness correction needs a whole wave"
        else:
            phases = plate.exponent.imag * plate.heights
            fix = "train for it with device.stroke"
        response = read_response(settings, self.scale, 0)
        if response.unreachable(phases).any():
            key = "export.slm.grey_2pi" if settings.grey_2pi else "device.stroke"
            yield (
                f"{key}: the greys reach only {response.reach:.2f} of a wave, so longer delays go to the nearer end of "
                f"the stroke; {fix}"
            )

    def files(self) -> dict[str, str]:
        """Return every path that `write` makes, with its purpose."""
        flips = mirror_note(self.settings)
        if self.settings.flip_vertical:
            flips += " Flipped top to bottom."
        purposes: dict[str, str] = {}
        for suffix in SUFFIXES[self.scale.bits]:
            purpose = _COPIES.get((self.scale.bits, suffix)) or self.purpose()
            purposes |= {name + suffix: purpose + flips for name in self.names}
        return purposes

    def outdated(self, folder: Path, levels: Levels) -> Iterator[str]:
        """Warn if the user's calibration now gives other greys than the files hold."""
        keys = " or ".join(f"export.slm.{key}" for key in ("lut", "flatness") if getattr(self.settings, key))
        if not keys:
            return
        for name, phase, calibration in zip(self.names, self._phases(levels), self.calibrations(), strict=True):
            written = read_copies(folder / name, phase.shape, self.scale.bits)
            if not np.array_equal(calibration.greys(phase), written):
                yield (
                    f"{keys}: the file has been edited since slm/ was written, so the figures are for the old frames "
                    "on the panel as it now describes it; run `d2fab export` for new ones"
                )
                return

    def _phases(self, levels: Levels) -> list[Phase]:
        plate = self.geometry.plate
        return self.compose(plate.exponent.imag * plate.thickness(levels))

    def _write_greys(self, folder: Path, levels: Levels, calibrations: list[Calibration]) -> list[NDArray[np.bool_]]:
        """Write the pictures. Return, for each, the pixels whose phase the modulator cannot reach."""
        unreachable = []
        for name, phase, calibration in zip(self.names, self._phases(levels), calibrations, strict=True):
            write_copies(folder / name, calibration.greys(phase), self.scale.bits)
            unreachable.append(calibration.response.unreachable(calibration.corrected(phase)))
        return unreachable

    def _stroke_facts(
        self, calibrations: list[Calibration], unreachable: Sequence[NDArray[np.bool_]]
    ) -> dict[str, Any]:
        """Say how far the greys reach, in waves, and what share of the layers' pixels lies beyond that."""
        share = float(np.mean(unreachable))
        reach = min(calibration.response.reach for calibration in calibrations)
        warnings = []
        if share and self.settings.lut:  # `advice` warns of any other short stroke
            warnings.append(
                f"export.slm.lut: the table reaches only {reach:.2f} of a wave, so {100 * share:.3g}% of the layers' "
                "pixels went to the nearer end of it; train for it with device.stroke"
            )
        return {"reach": reach, "unreachable": share, "warnings": warnings}

    def _thickness(self, phase: Phase) -> NDArray[np.float64]:
        """Return the least thickness that has this phase. A phase that is 0 but for rounding gives none."""
        wrapped = np.where(np.abs(phase) < 1e-9, 0, phase % math.tau)
        return wrapped / self.geometry.plate.exponent.imag
