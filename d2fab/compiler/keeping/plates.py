"""Plates that no design can give again: imported, measured or kept ones, and those of the user's own training."""

import json
import shutil
from pathlib import Path

from d2fab.compiler.folder import Workspace, recover, sha256
from d2fab.compiler.keeping.data import link_copy
from d2fab.compiler.manifest import MANIFEST, Manifest, read_manifest
from d2fab.compiler.stored import BENCH, DATA, KEPT, MEASURED, NETWORK, REPORT
from d2fab.errors import InputError
from d2fab.report.model import FROM_PYTHON


def require_replaceable(folder: Path, by_own_layers: bool = False) -> None:
    """Refuse to put a design's own plates in the place of ones that it cannot give again.

    Args:
        folder: Where a new build is to go.
        by_own_layers: Whether the new layers are the user's too. They may follow others of that kind, since that is
            how such layers are brought up to date.
    """
    recover(folder)
    if not (folder / MANIFEST).is_file():
        return
    manifest = read_manifest(folder)
    origin = None if by_own_layers else _own_origin(folder, manifest)
    if KEPT in manifest.files:
        held = f"plates that were retrained round made ones ({KEPT}, {NETWORK})"
    elif origin:
        held = f"{origin} ({NETWORK})"
    else:
        return
    raise InputError(
        f"{folder} holds {held}, which no design can give again; choose another folder (--out), or move that one away. "
        "`d2fab export` and `d2fab check` renew its files and figures"
    )


def set_plates_aside(space: Workspace) -> Path | None:
    """Copy the folder's build, if the staged one would cost it such plates. Return the folder of the copy."""
    if not (space.folder / MANIFEST).is_file():
        return None
    manifest = read_manifest(space.folder)
    return _copy_build(space, manifest) if _would_lose_plates(space, manifest) else None


def set_scans_aside(space: Workspace) -> Path | None:
    """Copy the folder's build if it has measured plates, which are about to be forgotten. Return the copy's folder."""
    manifest = read_manifest(space.folder)
    return _copy_build(space, manifest) if MEASURED in manifest.files else None


def _copy_build(space: Workspace, manifest: Manifest) -> Path:
    """The copy opens as a build. It lacks the exported files, which `d2fab export` writes again."""
    folder = space.folder
    copy = folder / f"earlier-{sha256(folder / MANIFEST)[:8]}"
    if copy.exists():
        return copy
    partial = space.work / "earlier"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for name in [MANIFEST, *manifest.files]:
        if "/" not in name and (folder / name).is_file():
            shutil.copy(folder / name, partial / name)
    data = folder / DATA / Path(manifest.trained.get("input.dataset") or "").name
    if data.is_file():
        link_copy(data, partial)
    return partial.rename(copy)


def _would_lose_plates(space: Workspace, manifest: Manifest) -> bool:
    if MEASURED in manifest.files or BENCH in manifest.files:
        return True
    if KEPT in manifest.files:
        return not (_is_staged_unchanged(space, KEPT) and _is_staged_unchanged(space, NETWORK))
    may_be_users = not _report_is_intact(space.folder, manifest) or _own_origin(space.folder, manifest) is not None
    # The unchanged design file gives other plates under later defaults, or with the settings of `check` and `export`.
    may_surprise = "train.stencils" not in manifest.trained or bool(manifest.settings and manifest.settings.stored)
    return (may_be_users or may_surprise) and not _is_staged_unchanged(space, NETWORK)


def _own_origin(folder: Path, manifest: Manifest) -> str | None:
    """Say how the user made the layers, if the report tells that they are not the design's own."""
    if not _report_is_intact(folder, manifest):
        return None
    report = json.loads((folder / REPORT).read_bytes())
    if "trained_for" in report:
        return "layers that were retrained for a calibrated bench"
    if "imported" in report:
        return "the layers of your own network" if report["imported"]["file"] == FROM_PYTHON else "imported layers"
    return "layers that were trained with your own loss" if "custom_loss" in report else None


def _report_is_intact(folder: Path, manifest: Manifest) -> bool:
    return (folder / REPORT).is_file() and sha256(folder / REPORT) == manifest.files.get(REPORT)


def _is_staged_unchanged(space: Workspace, name: str) -> bool:
    """Whether the new build has the same file under this name. One that is gone already cannot be lost."""
    old = space.folder / name
    new = space.staged / name
    return not old.is_file() or (new.is_file() and sha256(new) == sha256(old))
