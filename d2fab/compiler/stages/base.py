"""What the stages of all tasks share: training once, writing the formats, and knowing what each depends on."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab import __version__
from d2fab.compiler.compilation import Compilation
from d2fab.compiler.folder import sha256
from d2fab.compiler.freshness import Inputs, model_inputs, training_inputs
from d2fab.compiler.inference import Inference
from d2fab.compiler.journal import Stage, run_stage
from d2fab.compiler.plan import Plan
from d2fab.compiler.stored import HEAD, KEPT, NETWORK, Plates, Stored, read_arrays, save_plates
from d2fab.data.matrices import WEIGHTS
from d2fab.data.selection import data_warnings
from d2fab.design.file import design_error
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.errors import InputError, Untrainable
from d2fab.fab.exports import format_named
from d2fab.fab.format import Job, ReadBack
from d2fab.fab.objects import ChosenPictures, copy_name
from d2fab.report.model import Exported, Report, ScannedPlate


class Stages(ABC):
    """The stages of one family of tasks, at work on one compilation.

    Attributes:
        inference: Answers questions about a finished build of this family.
        own_files: What its stages write beside the formats, the design, the levels and the report.
        command_of_table: The command that may set the keys of each table in a finished build.
        can_adopt: Whether a build can take the levels of another that was trained alike.
        trains_layers: Whether training shapes the layers themselves, so that a retraining needs one that is not kept.
        has_robustness: Whether a sweep measures its accuracy against the objects' shift, scale and rotation.
    """

    inference: ClassVar[type[Inference]]
    own_files: ClassVar[tuple[str, ...]]
    command_of_table: ClassVar[Mapping[str, str]] = {}
    can_adopt: ClassVar[bool] = False
    trains_layers: ClassVar[bool] = False
    has_robustness: ClassVar[bool] = False

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self._design = compilation.plan.design
        self._staged = compilation.space.staged
        self._progress = compilation.progress
        self._timing = compilation.stopwatch.timing

    @property
    def _plan(self) -> Plan:
        return self.compilation.plan

    @property
    def _geometry(self) -> Geometry:
        return self.compilation.plan.geometry

    @abstractmethod
    def adopt(self, levels: Levels) -> Report:
        """Take up levels that are trained already, in the place of training."""

    @abstractmethod
    def finish(self, levels: Levels) -> None:
        """Run the stages that follow training, but for those that need not be done again."""

    @abstractmethod
    def export_again(self, stored: Stored, formats: Sequence[str]) -> list[str]:
        """Write these formats of a finished build and renew the figures that follow. Return the files that end."""

    @abstractmethod
    def check_again(self, stored: Stored, measured: Plates, scans: Sequence[ScannedPlate]) -> list[str]:
        """Renew a finished build's figures, with any `measured` plates as they are. Return the files that end."""

    @abstractmethod
    def retrain(self, stored: Stored) -> Levels:
        """Make up for the compilation's kept plates, starting from another build. Stage the levels, and return them."""

    @abstractmethod
    def _training_stage(self, start: Levels | None) -> Stage:
        """Return the stage that trains, from `start` if there is one, and stages the levels."""

    @abstractmethod
    def _training_data(self) -> Sequence[NDArray[Any]]:
        """Return the arrays that training sees."""

    def formats_to_renew(self, wanted: Sequence[str]) -> list[str]:
        """Return the formats that must be written if the `wanted` ones are."""
        return list(wanted)

    def train(self, start: Levels | None = None) -> Levels:
        """Return the trained levels, which come from an earlier run if that had the same inputs."""
        was_trained = run_stage(self.compilation, self._training_stage(start))
        levels: Levels = read_arrays(self._staged / NETWORK)["levels"]
        if not was_trained:
            self.compilation.add(self.adopt(levels))
        return levels

    def checkpoint(self, start: Levels | None) -> Path:
        """Return the checkpoint's file. It is named for all that decides the levels, so no run resumes another's."""
        inputs = json.dumps([__version__, self._inputs_of_training(start)], sort_keys=True)
        return self.compilation.space.work / f"checkpoint-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.npz"

    def save_network(self, levels: Levels) -> None:
        """Stage the levels, with all else that the build needs in order to open by itself."""
        arrays: dict[str, Any] = {"levels": levels, "thickness": self._geometry.plate.thickness(levels)}
        if self._geometry.background_phase is not None:
            arrays["underlay"] = self._geometry.background_phase
        if self._plan.target is not None:
            arrays["target"] = self._plan.target
        np.savez_compressed(self._staged / NETWORK, **arrays)
        if self.compilation.kept:
            save_plates(self._staged / KEPT, self.compilation.kept)

    def levels_for(self, name: str, levels: Levels) -> Levels:
        """Return the levels that a format is written from."""
        return levels

    def record_data(self) -> Report:
        """Give a build that has no digest of its data one, so that later commands notice a change."""
        if self.compilation.report.inputs is not None:
            return Report()
        key = self._design.task.data_key
        return Report(inputs={key: self._fingerprints[key]})

    def write_format(self, levels: Levels, name: str) -> tuple[Exported, ReadBack]:
        """Write one format, and read it back. Any earlier figures of it stay in the returned entry."""
        file_format = format_named(name)
        self._progress.note(f"Writing {name}/, and reading it back")
        with self._timing("export"):
            (self._staged / name).mkdir(exist_ok=True)
            job = replace(self._job(levels), kept_pictures=self._kept_pictures(name))
            facts = file_format.write(self._staged, job)
            file_format.write_sheets(self._staged, job)
            files = file_format.read(self._staged, self._design, self._geometry)
        written = Exported(
            settings=self._design.export.formats()[name].model_dump(mode="json"),
            facts=facts,
            inputs=self._plan.calibration_digests(name),
        )
        earlier = self.compilation.report.exports.get(name, Exported())
        return earlier.updated(written), files

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        """The SHA-256 of the data and of the calibration files, by the key that names them."""
        return self._plan.fingerprints(self.compilation.data)

    def _job(self, levels: Levels) -> Job:
        def test_set() -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
            test = self.compilation.dataset.test
            return test.pictures, test.labels

        return Job(self._design, self._geometry, levels, test_set, self._plan.data.classes)

    def _kept_pictures(self, name: str) -> ChosenPictures | None:
        """Return the test pictures that a finished build's format has a sound copy of."""
        stored = self.compilation.stored
        if stored and copy_name(name) in stored.manifest.files:
            with suppress(InputError):
                return ChosenPictures(**stored.arrays(copy_name(name)))
        return None

    def _inspect_dataset(self) -> Report:
        """Read the data set, warn of what is odd about it, and return what the report records of it."""
        dataset = self.compilation.dataset
        warnings = tuple(data_warnings(self._design.input, dataset))
        for warning in warnings:
            self._progress.warn(warning)
        part = Report(data_warnings=warnings, inputs=self._fingerprints)
        if dataset.whites:  # `predict` scales its pictures alike
            part = part.updated(Report(picture_whites=dict(dataset.whites)))
        return part

    def _trained_keys(self) -> Inputs:
        """The data count by their content, and not by where they lie."""
        return {
            **training_inputs(self._plan),
            self._design.task.data_key: None,
            "picture_shape": self._plan.data.picture_shape,
            "hardware": self._design.hardware.name,
            "bench": self._geometry.bench.items,
        }

    def _inputs_of_training(self, start: Levels | None) -> Inputs:
        """The test set is not among them, since it has no say in the levels."""
        kept = self.compilation.kept
        digest = hashlib.sha256()
        deviations = self._geometry.uncertainty.deviations if self._geometry.uncertainty else None
        for array in (*self._training_data(), start, *kept.values(), self._geometry.background_phase, deviations):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return {**self._trained_keys(), "kept": [*kept, *self._frozen], "arrays": digest.hexdigest()}

    @property
    def _frozen(self) -> tuple[int, ...]:
        """The layers that a retraining for a bench keeps, from 0."""
        trained_for = self.compilation.report.trained_for
        return tuple(number - 1 for number in trained_for.kept) if trained_for else ()

    def _inputs_of_simulation(self) -> Inputs:
        """What every stage after training depends on: the design, the staged layers, and all of the data."""
        staged = {name: self._staged / name for name in (NETWORK, KEPT, WEIGHTS, HEAD)}
        data_key = self._design.task.data_key
        return {
            **self._trained_keys(),
            **{name: sha256(path) for name, path in staged.items() if path.exists()},
            data_key: self._fingerprints[data_key],
            **model_inputs(self._design),
        }

    @contextmanager
    def _blaming_design(self) -> Iterator[None]:
        """Report training that has no gradient as a mistake in the design."""
        try:
            yield
        except Untrainable as error:
            raise design_error(self._plan.source, [(error.key, str(error))]) from None
