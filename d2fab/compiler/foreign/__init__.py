"""Layers that were made in another tool, as a design's levels.

`formats` reads the arrays in a file, `stack` finds the layers among them, `radians` tells phases from other
quantities, `offsets` chooses each layer's constant phase by a `trial`, and `rounding` gives the nearest levels.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from d2fab.compiler.foreign.offsets import Trial, choose_offsets
from d2fab.compiler.foreign.radians import check_radians
from d2fab.compiler.foreign.rounding import nearest_in_phase, rms, thickness_levels, whole_levels
from d2fab.compiler.foreign.stack import read_stack
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.report.model import Imported, Rounding


def read_layers(
    paths: Sequence[Path],
    kind: str,
    geometry: Geometry,
    warn: Callable[[str], None],
    trial: Callable[[], Trial] | None = None,
) -> tuple[Levels, Imported]:
    """Round the layers in the user's files to the design's levels.

    Args:
        paths: One file with every layer, or one for each layer in the order that light meets them.
        kind: What the numbers are: "levels", "thickness" in metres, or "phase" in radians.
        geometry: The design's grid and plate.
        warn: Is told when phases may be in another unit.
        trial: Gives the means to try phases as they would be made, if there are data to try them on.

    Returns:
        The levels [layer, row, col], and the report's account of what rounding changed.
    """
    plate = geometry.plate
    files = read_stack(paths, kind, (geometry.layers, *geometry.grid.shape))
    values = np.concatenate([file.values for file in files])
    offsets = np.zeros(len(values))
    if kind == "levels":
        levels = np.concatenate([whole_levels(file, plate) for file in files])
        error = np.zeros(1)
    elif kind == "thickness":
        levels = np.concatenate([thickness_levels(file, geometry) for file in files])
        error = plate.exponent.imag * (plate.thickness(levels) - values)
    else:
        for file in files:
            check_radians(file, plate, warn)
        offsets = choose_offsets(values, geometry, trial)
        levels, error = nearest_in_phase(values + offsets[:, None, None], plate)
    phase = Rounding(rms=rms(error), max=float(np.abs(error).max()))
    radians_per_metre = plate.exponent.imag
    account = Imported(
        file=", ".join(path.name for path in paths),
        kind=kind,
        phase_error=phase,
        thickness_error=Rounding(rms=phase.rms / radians_per_metre, max=phase.max / radians_per_metre),
        phase_offsets=tuple(offsets.tolist()),
    )
    return levels.astype(np.min_scalar_type(plate.top_level)), account
