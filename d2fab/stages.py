"""The stages of a build. Each writes its files to the staging folder and its figures to the report."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab import __version__
from d2fab.data.datasets import Dataset
from d2fab.design.file import design_error, design_text, dotted_keys, trained_keys
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.fab.exports import TRADES
from d2fab.fab.process import as_displayed
from d2fab.fab.trade import Job
from d2fab.folder import Workspace
from d2fab.manifest import describe
from d2fab.plan import Plan
from d2fab.progress import Progress
from d2fab.report.verdict import Report, judge
from d2fab.stored import (
    DESIGN,
    KEPT,
    LIGHT,
    MEASURED,
    NETWORK,
    PAGE,
    REPORT,
    Plates,
    read_arrays,
    save_plates,
    with_plates,
)

if TYPE_CHECKING:  # torch loads only in the stages that simulate light
    from d2fab.check.bench import Bench
    from d2fab.check.part import Part

_DECODING_DRIFT = 0.005  # in accuracy, from another version of the picture library or another processor
_OBJECTS_TO_SETTLE_ON = 8


def tolerance_settings(design: Design) -> dict[str, object]:
    return {key: value for key, value in dotted_keys(design).items() if key.startswith(("process.", "check."))}


class Stages:
    """`kept` plates were made and measured before this build was trained, and count as measured in every figure."""

    def __init__(self, plan: Plan, space: Workspace, progress: Progress, report: Report, kept: Plates) -> None:
        self._plan, self._space, self._progress, self._report, self._kept = plan, space, progress, report, kept
        self._design, self._geometry = plan.design, plan.geometry
        self._parts: list[Part] = []
        self.checkpoint: Path | None = None

    def train(self, start: Levels | None = None) -> Levels:
        dataset = self._dataset  # first, so that missing data is reported without the wait for torch
        from d2fab.check.bench import Bench
        from d2fab.train.loop import Diverged, Restart, hold_out_validation, train

        restart, self.checkpoint = None if start is None else Restart(start, self._kept), self._checkpoint_from(start)
        with self._timed("train"):
            training, validation = hold_out_validation(self._design, dataset.train)
            try:
                trained = train(self._design, self._geometry, training, self.checkpoint, self._progress, restart)
            except Diverged as error:
                problem = f"{error}; check that light reaches the detectors, or lower the rate"
                raise design_error(self._plan.source, [("train.learning_rate", problem)]) from None
        with self._timed("evaluate"):
            thickness, model = self._geometry.plate.thickness(trained.levels), self._design.train.model
            self._progress.note(f"Simulating the trained levels as {model} plates")
            bench = Bench(self._design, self._geometry, validation)
            self._settle_samples(thickness, bench)
            plain, moved = bench.accuracies(self._part(thickness, model).system)
        self._progress.note(f"Validation accuracy {plain:.2%}, and {moved:.2%} with the objects transformed")
        figures = {"images": len(validation), "accuracy": plain, "accuracy_transformed": moved}
        self._report["training"] = {"model": model, "images": len(training), "validation": figures} | trained.facts
        np.savez_compressed(self._space.staged / NETWORK, levels=trained.levels, thickness=thickness)
        if self._kept:
            save_plates(self._space.staged / KEPT, self._kept)
        return trained.levels

    def export(self, levels: Levels, names: Sequence[str]) -> None:
        """Write the files, rebuild the plates from them, and simulate any that have not been simulated yet."""
        staged, settings, exports = self._space.staged, self._design.export.formats(), self._report["exports"]
        read, facts, job = {}, {}, Job(self._design, self._geometry, levels, self._test_pictures)
        with self._timed("export"), self._progress.task("Exporting", len(names)) as advance:
            for name in names:
                (staged / name).mkdir(exist_ok=True)
                facts[name] = TRADES[name].write(staged, job)
                read[name] = TRADES[name].read(staged, self._design, self._geometry)
                advance(name)
        for name, thickness in read.items():
            digest = hashlib.sha256(thickness.tobytes()).hexdigest()
            if exports.get(name, {}).get("plates_sha256") != digest:
                self._require_same_test_set(levels)
                self._progress.note(f"Simulating the plates read back from {name}/")
                part = self._displayed(thickness) if name == "slm" else self._part(thickness, "thick")
                with self._timed("evaluate"):
                    exports[name] = self._figures(part) | {"plates_sha256": digest}
            exports[name] |= {"settings": settings[name].model_dump(mode="json"), "facts": facts[name]}
        self._report["exports"] = {name: exports[name] for name in settings}

    def evaluate(self, levels: Levels) -> None:
        self._require_same_test_set(levels)
        thickness, bench, accuracy = self._geometry.plate.thickness(levels), self._bench, {}
        self._progress.note("Measuring the trained levels in both models")
        with self._timed("evaluate"):
            for model in ("thin", "thick"):
                accuracy[model], accuracy[f"{model}_transformed"] = bench.accuracies(
                    self._part(thickness, model).system
                )
            real = self._displayed(thickness) if self._design.on_modulators else self._part(thickness, "thick")
            arrays: dict[str, Any] = bench.samples(real.system)
            np.savez_compressed(self._space.staged / LIGHT, **arrays)
            self._report |= {
                "test_images": len(self._dataset.test),
                "accuracy": accuracy,
                "model": real.model,
                "efficiency": bench.efficiency(real.system),
                "reflection_loss": 1 - self._geometry.plate.face_transmittance ** (2 * self._geometry.layers),
                "confusion": bench.confusion(real.system),
                "sweeps": bench.sweeps(real.system),
            }

    def predict_measured(self, levels: Levels, measured: Plates, accounts: list[dict[str, Any]]) -> None:
        self._require_same_test_set(levels)
        self._progress.note("Simulating the stack with the measured plates")
        part = self._part(self._geometry.plate.thickness(levels), "thick", measured)
        self._report["measured"] = self._figures(part) | {"plates": accounts}
        save_plates(self._space.staged / MEASURED, measured)

    def simulate_errors(self, levels: Levels, measured: Plates) -> None:
        from d2fab.check.budget import error_budget
        from d2fab.check.draws import Draws
        from d2fab.check.signal import signal_figures
        from d2fab.check.tolerance import simulate_made_stacks

        self._require_same_test_set(levels)
        design, thickness = self._design, self._geometry.plate.thickness(levels)
        part = (
            self._displayed(thickness) if design.on_modulators else self._part(thickness, design.train.model, measured)
        )
        self._parts = [part]  # each may hold a large matrix
        self._progress.note(f"Checking the tolerance in the {part.model} model")
        with self._timed("check"):
            draws = Draws(part, self._bench, design.seed)
            accuracy = self._report.get("designed") or self._report["accuracy"]
            designed = (accuracy[part.model], accuracy[f"{part.model}_transformed"]) if part.measured else None
            tolerance = simulate_made_stacks(design, draws, self._progress, designed)
            required = tolerance["required_accuracy"]
            errors = error_budget(design, draws, required, self._progress)
            self._report["tolerance"] = tolerance | {"errors": errors, "settings": tolerance_settings(design)}
            self._report["signal"] = signal_figures(design.process, draws, required)

    def publish(self, levels: Levels, measured: Plates, unchanged: dict[str, str]) -> None:
        """`unchanged` lists the files of the earlier build that stay, with their hashes."""
        from d2fab.report.page import render_page

        design, geometry, space = self._design, self._geometry, self._space
        altered = space.altered(unchanged)
        exported = [name for name in altered if "/" in name]
        report = self._report | {"warnings": self._plan.warnings} | judge(design, geometry, self._report, exported)
        light = {} if LIGHT in altered else read_arrays((space.folder if LIGHT in unchanged else space.staged) / LIGHT)
        files = {DESIGN, REPORT, PAGE, *unchanged, *space.staged_names()}
        plan, scanned = self._plan, {**self._kept, **measured}
        texts = {
            DESIGN: design_text(design),
            REPORT: json.dumps(report, indent=2, allow_nan=False) + "\n",
            PAGE: render_page(design, geometry, plan.data.classes, levels, report, plan.sizes(), light, scanned, files),
        }
        for name, text in texts.items():
            (space.staged / name).write_text(text, encoding="utf-8")
        space.publish(describe(plan), unchanged)

    def _checkpoint_from(self, start: Levels | None) -> Path:
        """Named for all that decides the levels, so that no run resumes from another's state."""
        settings = [__version__, trained_keys(self._design), self._design.on_modulators, list(self._kept)]
        identity = hashlib.sha256(json.dumps(settings).encode())
        earlier = () if start is None else (start, *self._kept.values())
        for array in (self._dataset.train.pictures, self._dataset.train.labels, *earlier):
            identity.update(np.ascontiguousarray(array).data)
        return self._space.work / f"checkpoint-{identity.hexdigest()[:16]}.npz"

    @cached_property
    def _dataset(self) -> Dataset:
        return self._plan.load_dataset()

    def _test_pictures(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        return self._dataset.test.pictures, self._dataset.test.labels

    @cached_property
    def _bench(self) -> "Bench":
        from d2fab.check.bench import Bench

        return Bench(self._design, self._geometry, self._dataset.test)

    def _settle_samples(self, thickness: NDArray[np.float64], bench: "Bench") -> None:
        from d2fab.check.part import SETTLED, Part, settle_samples

        objects = next(bench.transformed.objects())[:_OBJECTS_TO_SETTLE_ON]
        samples, change = settle_samples(Part(self._geometry, with_plates(thickness, self._kept), "thick"), objects)
        self._report["sampling"] = {"samples": samples, "change": change, "settled": (change or 0) <= SETTLED}

    def _part(self, thickness: NDArray[np.float64], model: str, measured: Plates | None = None) -> "Part":
        made = {**self._kept, **(measured or {})}
        return self._shared(self._geometry, with_plates(thickness, made), model, made)

    def _displayed(self, thickness: NDArray[np.float64]) -> "Part":
        return self._shared(*as_displayed(self._geometry, thickness), "thin", {})

    def _shared(
        self, geometry: Geometry, thickness: NDArray[np.float64], model: str, made: Mapping[int, object]
    ) -> "Part":
        """Plates that come out the same from several sources are simulated once."""
        from d2fab.check.part import Part

        part = Part(geometry, thickness, model, self._report["sampling"]["samples"], frozenset(made))
        self._parts += [] if any(map(part.is_like, self._parts)) else [part]
        return next(filter(part.is_like, self._parts))

    def _figures(self, part: "Part") -> dict[str, object]:
        plain, moved = self._bench.accuracies(part.system)
        return {"model": part.model, "accuracy": plain, "accuracy_transformed": moved}

    def _require_same_test_set(self, levels: Levels) -> None:
        """New figures must not stand beside old ones from other pictures. The data may move, or be decoded anew."""
        if "accuracy" not in self._report:
            return
        thin = self._part(self._geometry.plate.thickness(levels), "thin")
        then, now = self._report["accuracy"]["thin"], self._bench.upright.accuracy(thin.system)
        if len(self._dataset.test) != self._report["test_images"] or abs(now - then) > _DECODING_DRIFT:
            problem = (
                f"this is not the test set of the build, where {then:.2%} of {self._report['test_images']:,} pictures "
                f"were right, not {now:.2%} of {len(self._dataset.test):,}; restore the data, or run `d2fab build`"
            )
            raise design_error(self._plan.source, [("input.dataset", problem)])

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start, seconds = time.perf_counter(), self._report["seconds"]
        yield
        earlier = seconds.get(stage, 0) if stage == "evaluate" else 0  # it is spread over several stages
        seconds[stage] = round(earlier + time.perf_counter() - start, 2)
