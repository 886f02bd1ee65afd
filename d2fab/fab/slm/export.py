"""The format of [export.slm]: pictures for spatial light modulators."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.design.export.slm import Slm
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.fab.format import Format, Job, Pinholes, ReadBack
from d2fab.fab.kit.model import Kit
from d2fab.fab.slm.bitmap import SUFFIXES, WHITE, read_copies, write_copies
from d2fab.fab.slm.panel import PanelFrames
from d2fab.fab.slm.pictures import Pictures
from d2fab.fab.slm.plain import PlainBitmaps
from d2fab.fab.slm.response import Phase


class SlmFormat(Format[Slm]):
    """Plain bitmaps or, if the design names a [device], that panel's whole frames."""

    settings_table = Slm
    processes = ("slm",)
    has_relief = False

    def check_writable(self, design: Design, geometry: Geometry) -> None:
        """Refuse settings that no picture can follow."""
        _pictures(design, geometry).check_writable()

    def check_inputs(self, design: Design, geometry: Geometry) -> None:
        """Refuse a lookup table or a flatness correction that cannot be used."""
        _pictures(design, geometry).check_inputs()

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of what may disappoint on the bench."""
        return _pictures(design, geometry).advice()

    def violations(self, design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
        """Give what the modulators or their bench cannot do. The levels make no difference."""
        return _pictures(design, geometry).violations()

    def outdated(self, folder: Path, job: Job) -> Iterator[str]:
        """Warn if the user's calibration now gives other greys than the files hold."""
        return _pictures(job.design, job.geometry).outdated(folder, job.levels)

    def bears_name(self, design: Design, geometry: Geometry) -> bool:
        """Say whether there are notes, which are headed with the design's name."""
        return _pictures(design, geometry).has_notes

    def on_bench(self, design: Design, geometry: Geometry) -> Geometry:
        """Return the geometry with a panel's tiles in their places, and the beam as any carrier turns it."""
        return _pictures(design, geometry).on_bench()

    def background_phase(self, design: Design, geometry: Geometry) -> Phase | None:
        """Return what a carrier grating and a flatness correction add to each layer, if there is either."""
        return _pictures(design, geometry).background_phase()

    def simulation_bytes(self, design: Design, geometry: Geometry) -> int:
        """Estimate the memory for what the pictures hold beside the layers."""
        return _pictures(design, geometry).simulation_bytes()

    def files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """List the pictures, and any notes on the bench."""
        return _pictures(design, geometry).files()

    def write(self, folder: Path, job: Job) -> dict[str, Any]:
        """Write the pictures, and any notes on the bench."""
        return _pictures(job.design, job.geometry).write(folder, job.levels)

    def kit(self, job: Job) -> Kit:
        """Describe what to show and to buy, and how to put it together."""
        return _pictures(job.design, job.geometry).kit(job)

    def read(self, folder: Path, design: Design, geometry: Geometry) -> ReadBack:
        """Turn the files' greys back into phase, through the calibration as it now is."""
        return _pictures(design, geometry).read(folder)

    def pinhole_suffixes(self, design: Design) -> dict[str, str]:
        """Name the copies of one bitmap for each screen."""
        return dict.fromkeys(SUFFIXES[8], "The pinholes, for an amplitude modulator: white is open.")

    def write_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry, is_open: Pinholes) -> None:
        """Write a black and white bitmap."""
        write_copies(stem, is_open.astype(np.uint16) * WHITE, 8)

    def read_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry) -> Pinholes:
        """Find the pixels that are nearer to white than to black."""
        return read_copies(stem, geometry.grid.shape, 8) > WHITE / 2


def _pictures(design: Design, geometry: Geometry) -> Pictures:
    if geometry.device is None:
        return PlainBitmaps(design, geometry)
    return PanelFrames(design, geometry, geometry.device)
