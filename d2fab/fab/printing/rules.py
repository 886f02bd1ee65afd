"""Design rules. The limits are typical ones."""

from collections.abc import Iterator

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.trade import outer_size

_POLYJET_FEATURE = 0.6e-3
_RESIN_FEATURE = 0.1e-3  # two of its 50 µm pixels
_RESIN_LAYER = 25e-6
_TWO_PHOTON_FEATURE = 0.2e-6
_PRINT_BED = 0.3


def violations(design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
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
        yield f"plates of {outer_size(geometry)} are larger than the usual print bed (300 mm)"
