"""The stages of a build, in order. Torch loads only in those that simulate light."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab import __version__
from d2fab.data.datasets import Dataset
from d2fab.design.file import design_error, design_text, dotted_keys, trained_keys
from d2fab.design.schema import FORMATS, Design, Robustness
from d2fab.errors import InputError
from d2fab.fab.exports import layer_files, read_format, write_format
from d2fab.folder import Workspace, workspace
from d2fab.manifest import describe
from d2fab.plan import Plan
from d2fab.progress import Progress
from d2fab.report.page import render_page
from d2fab.report.verdict import Report, judge, summarise_draws
from d2fab.stored import DESIGN, NETWORK, PAGE, REPORT, Stored, read_build

if TYPE_CHECKING:
    from d2fab.check.bench import Bench

_DECODING_DRIFT = 0.005  # in accuracy, from another version of the picture library or another processor


def build(plan: Plan, folder: Path, progress: Progress) -> None:
    formats = list(plan.design.export.formats())
    with workspace(folder) as space:
        space.claim([DESIGN, NETWORK, REPORT, PAGE, *_files_of(plan, formats)])
        stages = _Stages(plan, space, progress, {"name": plan.design.name, "exports": {}, "seconds": {}})
        levels = stages.train()
        stages.export(levels, formats)
        stages.evaluate(levels)
        stages.simulate_errors(levels)
        stages.publish(levels, kept={})
        stages.checkpoint.unlink(missing_ok=True)


def export(folder: Path, formats: Sequence[str], overrides: Mapping[str, object], progress: Progress) -> None:
    """Write `formats` again, or all of the design's. So are those whose settings changed."""
    for name in formats:
        if name not in FORMATS:
            raise InputError(f"--format {name}: use one of {', '.join(FORMATS)}")
    with _reopened(folder) as space:
        present = read_build(folder).plan.design.export.formats()
        added: dict[str, object] = {f"export.{name}": {} for name in formats if name not in present}
        stored = read_build(folder, added | dict(overrides))
        _allow_only(stored.plan, overrides, "export")
        wanted = stored.plan.design.export.formats()
        done = {name: figures for name, figures in stored.report["exports"].items() if name in wanted}
        chosen = [name for name in wanted if name in formats or name in _outdated_formats(stored) or not formats]
        space.claim(_files_of(stored.plan, chosen))
        stages = _Stages(stored.plan, space, progress, stored.report | {"exports": done})
        stages.export(stored.levels, chosen)
        if not _still_hold(stored.report["tolerance"]["settings"], _tolerance_settings(stored.plan.design)):
            progress.note(f"[process] or [check] was edited in {DESIGN}, so the tolerance is simulated again")
            stages.simulate_errors(stored.levels)
        dropped = _files_of(stored.plan, [name for name in FORMATS if name not in wanted])
        stages.publish(stored.levels, {name: sha for name, sha in stored.manifest.files.items() if name not in dropped})


def check(folder: Path, overrides: Mapping[str, object], progress: Progress) -> None:
    with _reopened(folder) as space:
        stored = read_build(folder, overrides)
        _allow_only(stored.plan, overrides, "check")
        if outdated := _outdated_formats(stored):
            problem = "has not been written with these settings; run `d2fab export` first"
            raise design_error(stored.plan.source, [(f"export.{name}", problem) for name in outdated])
        stages = _Stages(stored.plan, space, progress, stored.report)
        stages.simulate_errors(stored.levels)
        stages.publish(stored.levels, stored.manifest.files)


@contextmanager
def _reopened(folder: Path) -> Iterator[Workspace]:
    read_build(folder)  # a mistyped path must not create a folder
    with workspace(folder) as space:
        yield space


def _allow_only(plan: Plan, overrides: Mapping[str, object], command: str) -> None:
    """A setting of another stage would leave that stage's figures standing, but wrong."""
    commands = {"export": "export", "process": "check", "check": "check"}
    for key in overrides:
        if (owner := commands.get(key.split(".")[0], command)) != command:
            raise design_error(
                plan.source, [(key, f"`d2fab {command}` does not use this; set it with `d2fab {owner}`")]
            )


def _outdated_formats(stored: Stored) -> list[str]:
    written = stored.report["exports"]
    return [
        name
        for name, settings in stored.plan.design.export.formats().items()
        if name not in written or not _still_hold(written[name]["settings"], settings.model_dump())
    ]


def _tolerance_settings(design: Design) -> dict[str, object]:
    return {key: value for key, value in dotted_keys(design).items() if key.startswith(("process.", "check."))}


def _still_hold(recorded: Mapping[str, object], settings: Mapping[str, object]) -> bool:
    return recorded.items() <= settings.items()


def _files_of(plan: Plan, formats: Sequence[str]) -> list[str]:
    return [file for name in formats for layer in range(plan.geometry.layers) for file in layer_files(name, layer)]


class _Stages:
    """Each stage writes its files to the staging folder and its figures to `report`."""

    def __init__(self, plan: Plan, space: Workspace, progress: Progress, report: Report) -> None:
        self._plan, self._space, self._progress, self._report = plan, space, progress, report
        self._design, self._geometry = plan.design, plan.geometry

    def train(self) -> NDArray[np.uint8]:
        dataset = self._dataset  # first, so that missing data is reported without the wait for torch
        from d2fab.check.bench import Bench
        from d2fab.train.loop import Diverged, hold_out_validation, train

        with self._timed("train"):
            training, validation = hold_out_validation(self._design, dataset.train)
            try:
                trained = train(self._design, self._geometry, training, self.checkpoint, self._progress)
            except Diverged as error:
                problem = f"{error}; check that light reaches the detectors, or lower the rate"
                raise design_error(self._plan.source, [("train.learning_rate", problem)]) from None
            plain, moved = Bench(self._design, self._geometry, validation).accuracies(self._plates(trained.levels))
        self._progress.note(f"Validation accuracy {plain:.2%}, and {moved:.2%} with the objects transformed")
        figures = {"images": len(validation), "accuracy": plain, "accuracy_transformed": moved}
        self._report["training"] = {"images": len(training), "validation": figures} | trained.facts
        thickness = self._geometry.plate.thickness(trained.levels)
        np.savez_compressed(self._space.staged / NETWORK, levels=trained.levels, thickness=thickness)
        return trained.levels

    def export(self, levels: NDArray[np.uint8], names: Sequence[str]) -> None:
        """Write the files, rebuild the plates from them, and simulate any that have not been simulated yet."""
        staged, settings, exports = self._space.staged, self._design.export.formats(), self._report["exports"]
        plates = {}
        with self._timed("export"), self._progress.task("Exporting", len(names)) as advance:
            for name in names:
                write_format(staged, name, settings[name], self._geometry, levels)
                plates[name] = read_format(staged, name, settings[name], self._geometry)
                advance(name)
        for name in names:
            digest = hashlib.sha256(plates[name].tobytes()).hexdigest()
            if exports.get(name, {}).get("plates_sha256") != digest:
                self._require_same_test_set(levels)
                self._progress.note(f"Simulating the plates read back from {name}/")
                plain, moved = self._bench.accuracies(plates[name])
                exports[name] = {"accuracy": plain, "accuracy_transformed": moved, "plates_sha256": digest}
            exports[name]["settings"] = settings[name].model_dump()
        self._report["exports"] = {name: exports[name] for name in settings}

    def evaluate(self, levels: NDArray[np.uint8]) -> None:
        plates = self._plates(levels)
        plain, moved = self._bench.accuracies(plates)
        self._report["test_images"] = len(self._dataset.test)
        self._report["accuracy"] = {"thin": plain, "thin_transformed": moved}
        self._report["efficiency"] = self._bench.efficiency(plates)

    def simulate_errors(self, levels: NDArray[np.uint8]) -> None:
        from d2fab.check.tolerance import simulate_made_stacks

        self._require_same_test_set(levels)
        with self._timed("check"):
            thickness = self._geometry.plate.thickness(levels)
            draws = simulate_made_stacks(self._design, self._geometry, thickness, self._bench.upright, self._progress)
        summary = summarise_draws(self._design, self._report["accuracy"]["thin"], draws.accuracies)
        self._report["tolerance"] = summary | {
            "truncation_error": draws.truncation,
            "settings": _tolerance_settings(self._design),
        }

    def publish(self, levels: NDArray[np.uint8], kept: dict[str, str]) -> None:
        design, geometry = self._design, self._geometry
        altered = self._space.altered({name: sha for name, sha in kept.items() if "/" in name})
        report = self._report | {"warnings": self._plan.warnings} | judge(design, geometry, self._report, altered)
        texts = {
            DESIGN: design_text(design),
            REPORT: json.dumps(report, indent=2, allow_nan=False) + "\n",
            PAGE: render_page(design, geometry, levels, report, self._plan.sizes()),
        }
        for name, text in texts.items():
            (self._space.staged / name).write_text(text, encoding="utf-8")
        self._space.publish(describe(self._plan), kept)

    @cached_property
    def checkpoint(self) -> Path:
        """Named for all that decides the levels, so that no run resumes from another's state."""
        identity = hashlib.sha256(json.dumps([__version__, trained_keys(self._design)]).encode())
        for array in (self._dataset.train.pictures, self._dataset.train.labels):
            identity.update(np.ascontiguousarray(array).data)
        return self._space.work / f"checkpoint-{identity.hexdigest()[:16]}.npz"

    @cached_property
    def _dataset(self) -> Dataset:
        return self._plan.load_dataset()

    @cached_property
    def _bench(self) -> "Bench":
        from d2fab.check.bench import Bench

        return Bench(self._design, self._geometry, self._dataset.test)

    def _require_same_test_set(self, levels: NDArray[np.uint8]) -> None:
        """New figures must not stand beside old ones from other pictures. The data may move, or be decoded anew."""
        if "accuracy" not in self._report:
            return
        then, now = self._report["accuracy"]["thin"], self._bench.accuracy(self._plates(levels), Robustness())
        if len(self._dataset.test) != self._report["test_images"] or abs(now - then) > _DECODING_DRIFT:
            problem = (
                f"this is not the test set of the build, where {then:.2%} of {self._report['test_images']:,} pictures "
                f"were right, not {now:.2%} of {len(self._dataset.test):,}; restore the data, or run `d2fab build`"
            )
            raise design_error(self._plan.source, [("input.dataset", problem)])

    def _plates(self, levels: NDArray[np.uint8]) -> NDArray[np.complex128]:
        return self._geometry.plate.transmission(self._geometry.plate.thickness(levels))

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._report["seconds"][stage] = round(time.perf_counter() - start, 2)
