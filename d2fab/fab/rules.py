"""Says when the usual process for a format cannot make a design. The limits are typical ones: docs/exports.md."""

from collections.abc import Iterator

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.gds import database_unit
from d2fab.fab.mesh import bridge_size

_POLYJET_FEATURE = 0.6e-3
_RESIN_FEATURE = 0.1e-3  # two of its 50 µm pixels
_RESIN_LAYER = 25e-6
_TWO_PHOTON_FEATURE = 0.2e-6
_PRINT_BED = 0.3
_CONTACT_MASK_FEATURE = 1e-6
_DEEPEST_ETCH = 20e-6
_WAFER = 0.2
_FINEST_PANEL_PITCH = 3.74e-6
_PANEL_SIDES = 12.8e-3, 17.7e-3
_PANEL_WAVELENGTHS = 0.35e-6, 2e-6


def check_writable(design: Design, geometry: Geometry) -> None:
    """Refuse, before any training, a grid that a format's numbers cannot hold."""
    for name, check in (("stl", bridge_size), ("gds", database_unit)):
        try:
            if name in design.export.formats():
                check(geometry.grid)
        except InputError as error:
            raise KeyProblem("layers.pitch", str(error)) from None


def process_warnings(design: Design, geometry: Geometry) -> list[str]:
    rules = {"stl": _printing, "gds": _lithography, "slm": _modulator}
    return [f"export.{name}: {text}" for name in design.export.formats() for text in rules[name](geometry)]


def _printing(geometry: Geometry) -> Iterator[str]:
    grid, plate = geometry.grid, geometry.plate
    pitch = short_length(grid.pitch)
    if grid.pitch < _TWO_PHOTON_FEATURE:
        yield f"no printer can make a pitch of {pitch}; two-photon printers stop at about 200 nm"
    elif grid.pitch < _RESIN_FEATURE or plate.step < _RESIN_LAYER:
        yield (
            f"resin, PolyJet and filament printers cannot make a pitch of {pitch} with steps of "
            f"{short_length(plate.step)}; this needs a two-photon printer"
        )
    elif min(grid.pitch, plate.bottom) < _POLYJET_FEATURE:
        yield (
            f"PolyJet cannot hold features under 0.6 mm, and these plates have a pitch of {pitch} and a base of "
            f"{short_length(plate.bottom)}; use a resin (MSLA) printer"
        )
    if max(grid.width, grid.height) > _PRINT_BED:
        yield f"plates of {_size(geometry)} are larger than the usual print bed (300 mm)"


def _lithography(geometry: Geometry) -> Iterator[str]:
    grid, plate = geometry.grid, geometry.plate
    if grid.pitch < _CONTACT_MASK_FEATURE:
        yield f"a contact mask cannot make a pitch of {short_length(grid.pitch)} (about 1 um at best); it needs e-beam"
    if plate.top - plate.bottom > _DEEPEST_ETCH:
        yield (
            f"the usual mask-and-etch process cannot make a relief {short_length(plate.top - plate.bottom)} deep "
            "(about 20 um at most); only deep etching of silicon goes further"
        )
    if max(grid.width, grid.height) > _WAFER:
        yield f"plates of {_size(geometry)} are larger than the usual wafer (200 mm)"


def _modulator(geometry: Geometry) -> Iterator[str]:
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
        reasons.append(f"they measure at most about 18 mm by 13 mm, not {_size(geometry)}")
    if reasons:
        yield f"no usual SLM can show these bitmaps: {'; '.join(reasons)}. An SLM needs a design of its own"


def _size(geometry: Geometry) -> str:
    return f"{short_length(geometry.grid.width)} by {short_length(geometry.grid.height)}"
