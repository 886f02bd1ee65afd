"""A finished build, read from its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.data.datasets import Summary
from d2fab.design.file import design_error, dotted_keys
from d2fab.design.schema import DATASETS
from d2fab.errors import InputError
from d2fab.folder import recover, sha256
from d2fab.manifest import Manifest, read_manifest
from d2fab.plan import Plan, make_plan
from d2fab.report.verdict import Report

DESIGN, NETWORK, REPORT, PAGE = "design.toml", "network.npz", "report.json", "report.html"


@dataclass(frozen=True)
class Stored:
    folder: Path
    manifest: Manifest
    plan: Plan
    levels: NDArray[np.uint8]
    report: Report


def read_build(folder: Path, overrides: Mapping[str, object] | None = None) -> Stored:
    """Refuses overrides, and edits of the folder's design file, that do not describe the trained levels."""
    recover(folder)
    manifest = read_manifest(folder)
    for name in (NETWORK, REPORT):
        if not (folder / name).is_file() or sha256(folder / name) != manifest.files.get(name):
            raise InputError(f"{folder / name} is missing or has changed since the build; restore it, or build again")
    if not (folder / DESIGN).is_file():
        raise InputError(f"{folder / DESIGN} is missing; restore it, or build again")
    plan = make_plan(folder / DESIGN, overrides, Summary(manifest.classes, manifest.picture_shape))
    now = dotted_keys(plan.design)
    changed = [key for key, value in manifest.trained.items() if now.get(key) != value and not _data_moved(key, value)]
    if changed:
        advice = "this would change what was trained; leave it as it was, or run `d2fab build` with the new value"
        blamed = [key for key in overrides or () if key in manifest.trained and key in changed] or changed
        raise design_error(plan.source, [(key, advice) for key in blamed])
    with np.load(folder / NETWORK, allow_pickle=False) as archive:
        levels = archive["levels"]
    return Stored(folder, manifest, plan, levels, json.loads((folder / REPORT).read_bytes()))


def _data_moved(key: str, trained_on: object) -> bool:
    """A user's own data may be given a new path. A named set stays what it is."""
    return key == "input.dataset" and trained_on not in DATASETS
