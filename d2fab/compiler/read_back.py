"""A build's own copy of what was read back from the headline's files.

The headline is for those files as they were written, through the calibration as it then was. With this copy, a build
gives the same figure after the files have been edited or deleted, and on a computer that lacks the user's calibration.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.compiler.folder import is_export
from d2fab.compiler.freshness import calibration_changes, format_changes
from d2fab.compiler.stored import READ_BACK, Stored, read_arrays
from d2fab.design.file import design_error
from d2fab.errors import InputError
from d2fab.fab.exports import format_named
from d2fab.fab.format import ReadBack, Surround
from d2fab.fab.slm.fold import fold_of
from d2fab.fab.slm.frames import Shown
from d2fab.fab.slm.settings import settings_of

_RENEW = "`d2fab export` writes them again"


def save_read_back(path: Path, format_name: str, files: ReadBack) -> None:
    """Write what the files of one format hold."""
    arrays: dict[str, Any] = {"format": format_name, "thickness": files.thickness, "hardware": files.hardware}
    if files.frames:
        arrays |= {"delays": files.frames.delays, "figures": files.frames.figures}
    if files.missing_surround:
        arrays |= {f"surround_{key}": value for key, value in asdict(files.missing_surround).items()}
    np.savez_compressed(path, **arrays)


def headline_files(stored: Stored, warn: Callable[[str], None]) -> ReadBack:
    """Return what the headline's files held when they were written.

    A build without a copy has them read again. If that cannot be done either, its levels stand in, with a warning.
    """
    design = stored.plan.design
    geometry = stored.plan.geometry
    name = design.hardware.headline_format(design)
    if stored.is_intact(READ_BACK):
        arrays = read_arrays(stored.folder / READ_BACK)
        if arrays["format"] == name:
            return _from_copy(stored, name, arrays)
    file_format = format_named(name)
    if not changed_since_export(stored):
        with suppress(InputError):  # a calibration file may be absent
            return file_format.read(stored.folder, design, geometry)
    warn(f"{stored.folder / name} cannot be read as it was written, so the levels stand in for its files; {_RENEW}")
    hardware: Any = design.hardware.name
    return ReadBack(stored.thickness, hardware, missing_surround=file_format.missing_surround(design, geometry))


def changed_since_export(stored: Stored) -> list[str]:
    """Name the headline's files that are missing or have changed, and the keys whose calibration files have changed."""
    design = stored.plan.design
    name = design.hardware.headline_format(design)
    own = [file for file in stored.manifest.files if file.startswith(f"{name}/") and is_export(file)]
    altered = [file for file in own if not stored.is_intact(file)]
    return altered + calibration_changes(stored.report, stored.plan, [name])


def _from_copy(stored: Stored, name: str, arrays: dict[str, Any]) -> ReadBack:
    plan = stored.plan
    frames = None
    if "delays" in arrays:
        if f"export.{name}" in format_changes(stored.report, plan, name):  # that table says where the frames lie
            problem = "has not been written with these settings; run `d2fab export` first"
            raise design_error(plan.source, [(f"export.{name}", problem)])
        fold = fold_of(settings_of(plan.design), plan.geometry)
        frames = Shown(fold, list(arrays["delays"]), list(arrays["figures"]))
    surround = {key.removeprefix("surround_"): each.item() for key, each in arrays.items() if "surround_" in key}
    return ReadBack(arrays["thickness"], arrays["hardware"].item(), frames, Surround(**surround) if surround else None)
