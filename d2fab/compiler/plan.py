"""Everything that can be known about a design without training it. Nothing here loads torch."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.data.datasets import is_at_hand
from d2fab.data.splits import Dataset, Summary
from d2fab.data.transmissions import read_beam
from d2fab.design import kinds
from d2fab.design.advice import physics_warnings
from d2fab.design.bench import BenchErrors
from d2fab.design.camera import HeadWeights
from d2fab.design.elements import check_files
from d2fab.design.file import design_error, mistakes_error, read_draft
from d2fab.design.full_wave.cost import Cost, require_room_to_solve
from d2fab.design.full_wave.counts import most_solves, require_solvable, solves_in_training
from d2fab.design.geometry import Geometry
from d2fab.design.layout import lay_out
from d2fab.design.machine import Machine
from d2fab.design.memory import estimated_bytes, fitted, require_machine_memory
from d2fab.design.schema import Design
from d2fab.design.sizes import size_table
from d2fab.design.source import Source
from d2fab.design.tables import is_within, read_tables
from d2fab.design.values import KeyProblem, KeyProblems
from d2fab.errors import InputError
from d2fab.fab.exports import (
    background_phase,
    check_writable,
    chosen_formats,
    export_advice,
    format_named,
    on_bench,
    simulation_bytes,
    violations,
    with_kits,
)

# What is said of these keys depends on the data: on the number of classes, or of inputs.
_KEYS_THAT_NEED_DATA = ("detectors.", "input.size")


@dataclass(frozen=True)
class Plan:
    """A design that can be built.

    Attributes:
        source: Where the design came from, which errors name.
        design: The design, with its defaults filled in.
        geometry: Its physical layout.
        data: Its classes or outputs, and the shape of its pictures.
        target: What its [target] asks for, if it has one.
    """

    source: Source
    design: Design
    geometry: Geometry
    data: Summary
    target: NDArray[Any] | None = None

    @property
    def data_key(self) -> str:
        """The dotted key that names the data set or the target."""
        return self.design.task.data_key

    @property
    def advice(self) -> list[str]:
        """The warnings on the material, the physics and the formats."""
        assumed = self.design.material.warnings if self.design.material else []
        physics = physics_warnings(self.design, self.geometry, self.data)
        return assumed + physics + export_advice(self.design, self.geometry)

    @property
    def warnings(self) -> list[str]:
        """The advice, the design rules that are broken whatever the levels, and any lack of memory."""
        warnings = self.advice
        for rule in violations(self.design, self.geometry, formats=chosen_formats(self.design, self.geometry)):
            consequence = " (a rule of the named process: the build will fail on it)" if rule.binding else ""
            warnings.append(f"{rule}{consequence}")
        try:
            require_machine_memory(self.design, self.geometry, self._bytes_for_files)
        except KeyProblem as problem:
            warnings.append(f"{problem.key}: {problem} (`d2fab build` will refuse it on this machine)")
        return warnings

    def sizes(self) -> dict[str, str]:
        """Return the figures that follow from the design, as text by label."""
        memory = estimated_bytes(self.design, self.geometry) + self._bytes_for_files
        if self.design.train.solves or self.design.check.maxwell:
            memory += Cost.of(self.geometry).least_bytes
        return size_table(self.design, self.geometry, memory)

    def check_inputs(self, formats: Collection[str] = ()) -> None:
        """Refuse the user's files that the elements and these formats read, or all formats, if they cannot be used.

        This is not part of planning, because a build must open without those files.
        """
        problems = KeyProblems()
        with problems.noting():
            check_files(self.design.elements or ())
        with problems.noting():
            _check_beam(self.design)
        for name in formats or self.design.export.formats():
            with problems.noting():
                format_named(name).check_inputs(self.design, self.geometry)
        with self._blaming_source():
            problems.stop_if_any()

    def check_memory(self) -> None:
        """Refuse a design that cannot fit in this computer."""
        with self._blaming_source():
            require_machine_memory(self.design, self.geometry, self._bytes_for_files)
            in_check = most_solves(self.design, self.geometry, self.design.check.maxwell)
            if solves := solves_in_training(self.design, self.geometry) + in_check:
                require_room_to_solve(self.geometry, solves, "check.maxwell")

    def check_solvable(self, solves: int) -> None:
        """Refuse so many solves of Maxwell's equations, if the design is too large for them or has no plates."""
        with self._blaming_source():
            require_solvable(self.design, self.geometry, solves, "model")
            require_room_to_solve(self.geometry, solves, "model")

    def for_new_layers(self) -> "Plan":
        """Return the plan with the background phase that the files will add, which moves the wraps of the phase."""
        self.check_inputs()
        phase = background_phase(self.design, self.geometry)
        return replace(self, geometry=replace(self.geometry, background_phase=phase))

    def on(self, machine: Machine) -> "Plan":
        """Return the plan for this processor and budget of memory. Raises InputError if the budget is too small."""
        fitting = fitted(machine, self.design, self.geometry, self._bytes_for_files)
        return replace(self, geometry=replace(self.geometry, machine=fitting))

    def with_errors(self, errors: BenchErrors) -> "Plan":
        """Return the plan for a bench that has these errors."""
        return replace(self, geometry=self.geometry.with_errors(errors))

    def with_head(self, head: HeadWeights) -> "Plan":
        """Return the plan of a hybrid network whose camera is read by this head."""
        return replace(self, geometry=replace(self.geometry, head=head))

    def load_data(self) -> Dataset | None:
        """Read the task's data set, or return None if it has none."""
        with self._blaming_source():
            return self.design.task.load_dataset(self.design, self.data)

    def load_dataset(self) -> Dataset:
        """Read the data set of a task that is known to have one."""
        dataset = self.load_data()
        assert dataset is not None, "this task has no data set"
        return dataset

    def target_changed(self) -> bool:
        """Tell whether the files of the [target] now give another target than this plan holds."""
        return self.design.task.target_changed(self.target, self.design.seed)

    def fingerprints(self, dataset: Dataset | None) -> dict[str, str]:
        """Return the SHA-256 of all that the design reads from elsewhere, by the key that names it.

        Args:
            dataset: What `load_data` returns.
        """
        digests = {self.data_key: self.data_digest(dataset)}
        for name in self.design.export.formats():
            digests |= self.calibration_digests(name)
        return digests

    def data_digest(self, dataset: Dataset | None) -> str:
        """Return the SHA-256 of the data set that `load_data` returns, or of the target."""
        digest = hashlib.sha256()
        for array in self.design.task.data_arrays(dataset, self.target):
            digest.update(repr(np.shape(array)).encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def calibration_digests(self, name: str) -> dict[str, str]:
        """Return the SHA-256 of the files that a format reads, by their key. Unreadable ones are left out."""
        return _digests(format_named(name).calibration_files(self.design))

    def optics_digests(self) -> dict[str, str]:
        """Return the same for the files that shape the light."""
        return _digests(self.optics_files())

    def optics_files(self) -> dict[str, list[Path]]:
        """Return those files by their keys in the manifest: the beam's, the elements' and the task's."""
        of_elements = [
            path for each in self.design.elements or () for key in each.path_keys for path in each.paths(key)
        ]
        of_task = self.design.task.files_of_inputs()
        of_beam = self.design.light.paths("profile")
        return {"elements.files": of_elements, "target.files": of_task, "light.files": list(of_beam)}

    @property
    def _bytes_for_files(self) -> int:
        """The memory that simulating the exported files adds."""
        return simulation_bytes(self.design, self.geometry)

    @contextmanager
    def _blaming_source(self) -> Iterator[None]:
        try:
            yield
        except KeyProblem as problem:
            raise design_error(self.source, problem.listed()) from None


def make_plan(
    source: Source,
    overrides: Mapping[str, object] | None = None,
    data: Summary | None = None,
    data_needed: bool = True,
    target: NDArray[Any] | None = None,
) -> Plan:
    """Read a design, describe its data and lay it out.

    Args:
        source: The design's file, or what `d2fab.design.source.source_of` makes of a `Design` or a dict.
        overrides: Values by dotted key, as the file would hold them.
        data: A build's own description of its data set, which then need not be at hand.
        data_needed: False to go on with a stand-in if the data set cannot be read.
        target: A build's own copy of what its [target] asks for.

    Raises:
        InputError: With one line for each mistake, whether of the keys, the data or the geometry.
    """
    overrides = overrides or {}
    draft = read_draft(source, overrides)
    if draft.design is None:
        raise mistakes_error(source, overrides, draft.problems)
    design = draft.design

    data_problems: list[tuple[str, str]] = []
    try:
        data, target = design.task.describe(design, data, target, data_needed)
    except KeyProblem as problem:
        data_problems = problem.listed()
        data = design.task.stand_in(design)

    layout_problems: list[tuple[str, str]] = []
    try:
        design, geometry = lay_out(design, len(data.classes), target, partial(_is_asked_for, source, overrides))
        design = with_kits(design, geometry, partial(_has_pictures, design, data_needed))
        check_writable(design, geometry)
        geometry = on_bench(design, geometry)
    except KeyProblem as problem:
        unknowable = _KEYS_THAT_NEED_DATA if data_problems else ()
        layout_problems = [(key, text) for key, text in problem.listed() if not key.startswith(unknowable)]

    if draft.problems or data_problems or layout_problems:
        sure = [(key, text) for key, text in data_problems + layout_problems if draft.can_judge(key)]
        raise mistakes_error(source, overrides, draft.problems + sure)
    return Plan(source, design, geometry, data, target)


def _check_beam(design: Design) -> None:
    for path in design.light.paths("profile"):
        try:
            read_beam(path)
        except InputError as error:
            raise KeyProblem("light.profile", str(error)) from None


def _has_pictures(design: Design, data_needed: bool) -> bool:
    """Tell whether the test pictures will be there. A command that needs them fetches them, or stops."""
    return data_needed or is_at_hand(str(design.input.dataset))


def _digests(files: Mapping[str, Sequence[Path]]) -> dict[str, str]:
    digests = {}
    for key, paths in files.items():
        if paths:
            with suppress(OSError):
                digests[key] = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    return digests


def _is_asked_for(source: Source, overrides: Mapping[str, object], name: str) -> bool:
    """Tell whether a format is named for its own sake. An override for one format brings in all the default ones."""
    others = [f"export.{other}" for other in kinds.FORMATS if other != name]
    own = {key: value for key, value in overrides.items() if not any(is_within(key, other) for other in others)}
    export = read_tables(source, own).values.get("export")
    return isinstance(export, dict) and export.get(name) is not None
