"""Design rules. The limits are typical ones."""

from collections.abc import Iterator

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.trade import outer_size

_CONTACT_MASK_FEATURE = 1e-6
_DEEPEST_ETCH = 20e-6
_WAFER = 0.2


def violations(design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    grid, plate = geometry.grid, geometry.plate
    if grid.pitch < _CONTACT_MASK_FEATURE:
        yield f"a contact mask cannot make a pitch of {short_length(grid.pitch)} (about 1 um at best); it needs e-beam"
    if plate.top - plate.bottom > _DEEPEST_ETCH:
        yield (
            f"the usual mask-and-etch process cannot make a relief {short_length(plate.top - plate.bottom)} deep "
            "(about 20 um at most); only deep etching of silicon goes further"
        )
    if max(grid.width, grid.height) > _WAFER:
        yield f"plates of {outer_size(geometry)} are larger than the usual wafer (200 mm)"
