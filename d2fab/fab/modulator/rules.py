"""Design rules. The limits are typical ones."""

from collections.abc import Iterator

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.trade import outer_size

_FINEST_PANEL_PITCH = 3.74e-6
_PANEL_SIDES = 12.8e-3, 17.7e-3
_PANEL_WAVELENGTHS = 0.35e-6, 2e-6


def violations(design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    grid, plate = geometry.grid, geometry.plate
    reasons = []
    if not _PANEL_WAVELENGTHS[0] <= plate.wavelength <= _PANEL_WAVELENGTHS[1]:
        reasons.append(f"panels work from about 350 nm to 2 um, not at {short_length(plate.wavelength)}")
    if grid.pitch < max(_FINEST_PANEL_PITCH, 2 * plate.wavelength):
        reasons.append(
            f"their pixels are 3.74 um or more and several wavelengths wide, but the pitch is "
            f"{grid.pitch / plate.wavelength:.3g} wavelengths ({short_length(grid.pitch)})"
        )
    if any(side > limit for side, limit in zip(sorted([grid.width, grid.height]), _PANEL_SIDES, strict=True)):
        reasons.append(f"they measure at most about 18 mm by 13 mm, not {outer_size(geometry)}")
    if reasons:
        yield f"no usual SLM can show these bitmaps: {'; '.join(reasons)}. An SLM needs a design of its own"
