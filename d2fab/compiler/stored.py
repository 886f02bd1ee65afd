"""A finished build, read from its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from d2fab.compiler.folder import recover, sha256
from d2fab.compiler.freshness import training_changes
from d2fab.compiler.manifest import Manifest, read_manifest
from d2fab.compiler.plan import Plan, make_plan
from d2fab.data.datasets import Summary
from d2fab.design.bench import BenchErrors, Uncertainty
from d2fab.design.camera import HeadWeights
from d2fab.design.file import design_error
from d2fab.design.plate import Levels
from d2fab.design.schema import DATASETS
from d2fab.design.what_if import read_errors
from d2fab.errors import InputError
from d2fab.report.model import Report

DESIGN = "design.toml"
NETWORK = "network.npz"
REPORT = "report.json"
PAGE = "report.html"
ADAPTED = "adapted.npz"
HEAD = "head.npz"
HEAD_SCRIPT = "head.py"
LIGHT = "light.npz"
READ_BACK = "read_back.npz"
MAXWELL = "maxwell.npz"
MEASURED = "measured.npz"
KEPT = "kept.npz"
BENCH = "bench.npz"
COMPARED = "compared.npz"
DATA = "data"  # holds the copy of a data set that came from Python

Plates = Mapping[int, NDArray[np.float64]]  # the thickness of some of the plates, by their number from 0


@dataclass(frozen=True)
class Stored:
    """What a build folder holds.

    Attributes:
        plan: Its design file, with any overrides that it was read with.
        levels: [layer, row, col].
        kept: The plates that were made and measured before it was trained.
    """

    folder: Path
    manifest: Manifest
    plan: Plan
    levels: Levels
    report: Report
    kept: Plates

    @property
    def thickness(self) -> NDArray[np.float64]:
        """The designed thickness of every pixel in metres, [layer, row, col]."""
        return self.plan.geometry.plate.thickness(self.levels)

    @property
    def simulated(self) -> bool:
        """False for imported layers until their first check."""
        return bool(self.report.scores)

    @property
    def bench_errors(self) -> BenchErrors:
        """Those of the last calibration, or else those that the layers were trained for."""
        return BenchErrors.of(self.report.bench.errors) if self.report.bench else self.plan.geometry.bench

    def what_if(self, errors: Mapping[str, object], as_designed: bool) -> BenchErrors:
        """Return the `bench_errors` with more that the user gives. If `as_designed`, no calibration counts."""
        geometry = self.plan.geometry
        on_bench = geometry if as_designed else geometry.with_errors(self.bench_errors)
        return read_errors(errors, on_bench, self.plan.design.task.feels_gains)

    def bench_uncertainty(self) -> Uncertainty:
        """Read how well the last calibration knows those errors."""
        arrays = self.arrays(BENCH)
        return Uncertainty(tuple(arrays["keys"].tolist()), arrays["deviations"])

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Read one of the build's archives, which must be as it was written."""
        _require_intact(self.folder, self.manifest, name)
        return read_arrays(self.folder / name)

    def require_optics_at_hand(self) -> None:
        """Raise InputError if any of the user's files that shape the light has gone. `read_build` checks the others."""
        for key, paths in self.plan.optics_files().items():
            if key in self.manifest.trained and not all(path.is_file() for path in paths):
                raise _other_file_error(self.plan, key, "has gone")

    def require_files_of_optics(self) -> None:
        """Raise InputError unless those files are still as in the training, however long ago the build was read."""
        digests = self.plan.optics_digests()
        for key, trained in self.manifest.trained.items():
            if key.endswith(".files") and digests.get(key) != trained:
                raise _other_file_error(self.plan, key, "has changed" if key in digests else "has gone")

    def is_intact(self, name: str) -> bool:
        """Tell whether the build has this file, as it was written."""
        return _is_intact(self.folder, self.manifest, name)

    def measured(self) -> Plates:
        """Read the plates that the last check was given scans of."""
        return _read_plates(self.folder, self.manifest, MEASURED)


def read_build(folder: Path, overrides: Mapping[str, object] | None = None, retraining: bool = False) -> Stored:
    """Open a build.

    Args:
        folder: The build's folder.
        overrides: Dotted keys that replace those of its design file.
        retraining: Whether the keys of [train] may differ from those that it was trained with.

    Raises:
        InputError: If the build is damaged, or if its design no longer describes the trained levels.
    """
    recover(folder)
    manifest = read_manifest(folder)
    for name in (NETWORK, REPORT):
        _require_intact(folder, manifest, name)
    if not (folder / DESIGN).is_file():
        raise InputError(f"{folder / DESIGN} is missing; restore it, or build again")
    network = read_arrays(folder / NETWORK)
    figures = json.loads((folder / REPORT).read_bytes())

    # Imported layers may never have met their data set, so it has the last word on the classes until they do.
    data = Summary(manifest.classes, manifest.picture_shape) if "headline" in figures else None
    overrides = {**_moved_data(folder, manifest), **(overrides or {})}
    plan = make_plan(folder / DESIGN, overrides, data, data_needed=False, target=network.get("target"))
    plan = replace(plan, geometry=replace(plan.geometry, background_phase=network.get("underlay")))
    _require_as_trained(plan, manifest, overrides, retraining)
    if HEAD in manifest.files:
        _require_intact(folder, manifest, HEAD)
        plan = plan.with_head(HeadWeights.from_arrays(read_arrays(folder / HEAD)))
    try:
        report = Report.from_json(figures, plan.design.task.score)
    except ValidationError:
        raise InputError(f"{folder / REPORT} is damaged or not d2fab's; restore it, or build again") from None
    if report.trained_for:
        plan = plan.with_errors(report.trained_for.bench)
    return Stored(folder, manifest, plan, network["levels"], report, _read_plates(folder, manifest, KEPT))


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Read a NumPy archive, without pickle."""
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def save_plates(path: Path, plates: Plates) -> None:
    """Write the thickness of some plates, with their numbers."""
    np.savez_compressed(path, layers=list(plates), thickness=list(plates.values()))


def _moved_data(folder: Path, manifest: Manifest) -> dict[str, object]:
    """Return the override that finds the build's own copy of its data, if the folder has moved."""
    trained_on = Path(manifest.trained.get("input.dataset") or "")
    own_copy = folder / DATA / trained_on.name
    if trained_on.parent.name == DATA and not trained_on.exists() and own_copy.is_file():
        return {"input.dataset": own_copy.resolve()}
    return {}


def _require_as_trained(plan: Plan, manifest: Manifest, overrides: Mapping[str, object], retraining: bool) -> None:
    changed = training_changes(manifest.trained, plan)
    if manifest.trained.get("input.dataset") not in (*DATASETS, None):  # a user's own data may get a new path
        changed = [key for key in changed if key != "input.dataset"]
    if retraining:
        changed = [key for key in changed if not key.startswith("train.")]
    for key in changed:
        if key.endswith(".files"):
            raise _other_file_error(plan, key, "has changed")
    if changed:
        advice = "this would change what was trained; leave it as it was, or run `d2fab build` with the new value"
        blamed = [key for key in overrides if key in changed] or changed
        raise design_error(plan.source, [(key, advice) for key in blamed])


def _other_file_error(plan: Plan, key: str, fate: str) -> InputError:
    files = plan.optics_files()[key]
    suspects = " or ".join(map(str, [path for path in files if not path.is_file()] or files))
    problem = f"a file that it names {fate} since the training; restore {suspects or 'it'}, or run `d2fab build`"
    return design_error(plan.source, [(key.removesuffix(".files"), problem)])


def _read_plates(folder: Path, manifest: Manifest, name: str) -> Plates:
    if name not in manifest.files:
        return {}
    _require_intact(folder, manifest, name)
    arrays = read_arrays(folder / name)
    return dict(zip(arrays["layers"].tolist(), arrays["thickness"], strict=True))


def _is_intact(folder: Path, manifest: Manifest, name: str) -> bool:
    return (folder / name).is_file() and sha256(folder / name) == manifest.files.get(name)


def _require_intact(folder: Path, manifest: Manifest, name: str) -> None:
    if not _is_intact(folder, manifest, name):
        command = {MEASURED: "run `d2fab check`", BENCH: "run `d2fab calibrate`"}.get(name, "build again")
        raise InputError(f"{folder / name} is missing or has changed since the build; restore it, or {command}")
