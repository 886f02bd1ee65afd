"""The whole frames of a [device], with a test grating and notes on how to set up the bench."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.design.device import Device
from d2fab.design.geometry import Geometry, TilePlace
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.fab.format import Job, ReadBack, blaming_key
from d2fab.fab.kit.model import Kit
from d2fab.fab.slm import rules
from d2fab.fab.slm.bitmap import SUFFIXES, write_copies
from d2fab.fab.slm.calibration import Calibration, GreyScale, calibrate_panels, panels_differ, read_flatness
from d2fab.fab.slm.clearance import clipping, half_widths, obstructions
from d2fab.fab.slm.drawing import draw_layout
from d2fab.fab.slm.facts import bench_facts
from d2fab.fab.slm.fit import check_fit
from d2fab.fab.slm.fold import Fold, fold_of
from d2fab.fab.slm.frames import carrier_phase, compose_frames, read_frames
from d2fab.fab.slm.grating import grating_frame
from d2fab.fab.slm.kit import panel_kit
from d2fab.fab.slm.note import bench_note
from d2fab.fab.slm.pictures import Pictures
from d2fab.fab.slm.response import Phase
from d2fab.fab.slm.window import simulation_bytes

_LAYOUT = "slm/layout.svg"
_NOTE = "slm/README.txt"


class PanelFrames(Pictures):
    """One frame for each panel, in the panel's own pixels and greys."""

    has_notes = True

    def __init__(self, design: Design, geometry: Geometry, device: Device) -> None:
        super().__init__(design, geometry, GreyScale.of(device))
        self.device = device

    @cached_property
    def fold(self) -> Fold:
        """Where the beam, the panels and the layers lie."""
        return fold_of(self.settings, self.geometry)

    def purpose(self) -> str:
        """Say that the frames must not be scaled, nor corrected twice."""
        purpose = f"Whole frames of {self.device.bits} bits, to be shown pixel for pixel."
        if self.settings.flatness:
            purpose += " They hold the flatness correction: turn the driver's own off."
        return purpose

    def check_writable(self) -> None:
        """Also refuse layers that do not fit on the panel."""
        super().check_writable()
        check_fit(self.settings, self.geometry, self.device)

    def check_inputs(self) -> None:
        """Also refuse a flatness correction that cannot be used."""
        super().check_inputs()
        with blaming_key("export.slm.flatness"):
            for path in self.settings.flatness or ():
                read_flatness(Path(path), self.device)

    def advice(self) -> Iterator[str]:
        """Also warn of a doubtful panel, of a tight bench, and of a costly simulation."""
        yield from super().advice()
        yield from rules.doubtful_panel(self.settings, self.device)
        yield from rules.tight_fold(self.fold, self.geometry, half_widths(self.design, self.geometry))
        yield from rules.costly_frames(self.fold, self.geometry)

    def violations(self) -> Iterator[str]:
        """Give what is beyond the panel, and what stands in the beam's way."""
        halves = half_widths(self.design, self.geometry)
        yield from rules.beyond_the_device(self.settings, self.device, self.geometry.plate.wavelength)
        yield from clipping(self.fold, halves)
        yield from obstructions(self.fold, halves)

    def on_bench(self) -> Geometry:
        """Return the geometry with the tiles on their whole pixels, and the beam as any carrier turns it."""
        fold = self.fold
        places = []
        for tile, centre, residual in zip(fold.tiles, fold.centres, fold.residuals.round(12), strict=True):
            x, y, _ = (centre - fold.panels[tile.panel]).tolist()
            off_axis = (float(residual[0]), float(residual[1]))
            places.append(TilePlace(tile.panel, (x, y), off_axis, is_corrected=bool(self.settings.flatness)))
        slants = tuple((x, y) for x, y in fold.slants.tolist()) if fold.slants.any() else ()
        return replace(self.geometry, slants=slants, tiles=tuple(places))

    def background_phase(self) -> Phase | None:
        """Return what the carrier grating and the flatness correction add to each tile, if there is either."""
        if not (self.settings.carrier or self.settings.flatness):
            return None
        ramp = carrier_phase(self.fold)
        corrections = [calibration.corrected(np.zeros(self.device.pixels)) for calibration in self.calibrations()]
        return np.stack([(ramp + tile.facing(corrections[tile.panel]))[tile.pixels] for tile in self.fold.tiles])

    def simulation_bytes(self) -> int:
        """Estimate the memory needed to simulate the whole frames."""
        return simulation_bytes(self.fold, self.geometry)

    def calibrations(self) -> list[Calibration]:
        """Return each panel's response, with any correction for its flatness."""
        return calibrate_panels(self.settings, self.device, len(self.names))

    def compose(self, layers: Phase) -> list[Phase]:
        """Lay each layer on its tile, over the carrier grating."""
        return compose_frames(self.fold, layers, self.geometry.binning)

    def files(self) -> dict[str, str]:
        """Also list the test gratings and the notes."""
        gratings = [name + suffix for name in self._grating_names() for suffix in SUFFIXES[self.device.bits]]
        purposes = super().files()
        purposes |= dict.fromkeys(gratings, "Show this first: it tells whether the sign and the flips are right.")
        return purposes | {_LAYOUT: "The bench, to scale.", _NOTE: "How to set up the driver and the bench."}

    def write(self, folder: Path, levels: Levels) -> dict[str, Any]:
        """Write the frames, the test gratings and the notes. Return the greys' reach and every position."""
        fold = self.fold
        calibrations = self.calibrations()
        unreachable = self._write_greys(folder, levels, calibrations)
        for name, calibration in zip(self._grating_names(), calibrations, strict=False):
            write_copies(folder / name, calibration.greys(grating_frame(self.device)), self.device.bits)

        on_tiles = [tile.facing(unreachable[tile.panel])[tile.pixels] for tile in fold.tiles]
        facts = self._stroke_facts(calibrations, on_tiles) | bench_facts(fold, self.settings, self.geometry)
        notes = {
            _LAYOUT: draw_layout(self.design.name, fold, half_widths(self.design, self.geometry)),
            _NOTE: bench_note(self.design.name, self.geometry, fold, self.settings, facts),
        }
        for name, text in notes.items():
            (folder / name).write_text(text, encoding="utf-8", newline="\n")
        return facts

    def kit(self, job: Job) -> Kit:
        """Describe the folded bench."""
        layout = draw_layout(self.design.name, self.fold, half_widths(self.design, self.geometry))
        return panel_kit(job, self.names, self.fold, layout)

    def read(self, folder: Path) -> ReadBack:
        """Return what the panels show, and the mean phase of each design pixel as a thickness."""
        shown = read_frames(folder, self.design, self.geometry)
        return ReadBack(self._thickness(shown.layers(self.geometry.binning)), "panel", shown)

    def _grating_names(self) -> list[str]:
        if panels_differ(self.settings):
            return [f"slm/test_grating_{panel + 1}" for panel in range(self.geometry.layers)]
        return ["slm/test_grating"]
