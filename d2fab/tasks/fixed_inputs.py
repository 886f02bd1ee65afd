"""The base of the tasks that need no data set: a few known fields go in, and the detectors' readings are judged."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from d2fab.data.splits import Dataset, Summary
from d2fab.design import kinds
from d2fab.design.memory import Footprint, training_footprint
from d2fab.design.scope import classifier_keys
from d2fab.design.task import task_class
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.tasks.scoring import MeanOverLines, Scoring
from d2fab.tasks.target import TargetTask

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

MOST_OUTPUTS = 1024
_UNUSED_KEYS = {
    "input": "dataset classes invert encoding max_phase threshold",
    "robustness": "shift scale rotation",
    "detectors": "scheme",
    "train": "recipe method modes batch validation augment samples fill balance stencils",
}


class FixedInputTask(TargetTask):
    """A subclass gives its keys, its `score`, `read_target` and `score_of`. All else has a default.

    Its keys are fields, such as `weights: tuple[Number, ...] = Field(description="each output's share")`. The task is
    registered in `d2fab.design.kinds.TARGETS` under the key that asks for it. Keys that name files go in `path_keys`.

    Attributes:
        start: Where the classical method is defined whose answer training starts from, as "module:name". See
            `d2fab.train.starts`. Without one, the layers start flat.
    """

    start: ClassVar[str | None] = None
    rounds_of_solves: ClassVar[int] = 4  # a close fit needs solves that are fresh

    @abstractmethod
    def read_target(self, seed: int) -> NDArray[Any]:
        """Return what is wanted, as an array with one row for each detector. The build keeps a copy of it.

        Args:
            seed: The design's seed, for a target that is drawn at random.

        Raises:
            KeyProblem: If a key, or a file that it names, cannot be used.
        """

    def inputs(self, geometry: Geometry) -> NDArray[Any]:
        """Return the transmissions [inputs, rows, cols] that the beam lights in turn, on the object's plane.

        The default is one square opening of side `input.size`. They are scaled to pass unit power on average.
        A real array gives the open share of each pixel. Give amplitudes, such as a mode's, as a complex array.
        """
        by_row, by_col = geometry.grid.coverage(0, 0, geometry.object_size)
        return np.outer(by_row, by_col)[None]

    def wanted(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[Any]:
        """Return what the methods below get as their `target`. By default it is the result of `read_target` itself."""
        return target

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return what is measured, with a row for each input. The default is each detector's power.

        Args:
            detectors: The system's readout.
            light: The field on its samples, as [inputs, detectors.width]. By Maxwell's equations each sample has
                several components, so read it through the methods of `detectors`.
            gains: Each detector's sensitivity to power, which is 1 without errors.
            geometry: The design's own. A system may have finer samples.
        """
        return detectors.powers(light) * gains

    @abstractmethod
    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the score, from 0 to 1, as a scalar that has a gradient."""

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the scalar that training minimises. A small reward for `efficiency` is added to it."""
        score = self.score_of(readings, target)
        return 1 - score if self.score.higher_is_better else score

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of an input's power that reaches the detectors, on average."""
        return readings.sum() / len(readings)

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return any further figures by their keys. They are shown as shares, or in decibels if a key ends in "_db"."""
        return {}

    def wanted_light(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[np.float64] | None:
        """Return the intensity [inputs, rows, cols] that each input should make on the detectors' plane.

        The page then shows some of them beside the light that they do make, before the `pictures`.
        """
        return None

    def measured_figures(
        self, light: Tensor, inputs: list[int], target: Tensor, geometry: Geometry
    ) -> dict[str, float]:
        """Return the figures, by their keys, that a bench can measure without knowing the phase of the light.

        Args:
            light: For each of the `inputs`, the power on each detector. If the task has no openings, it is that on each
                sample of the detectors' plane, as [inputs, rows, cols].
            inputs: Their numbers from 0, in rising order. Some may not have been measured.
            target: As the methods above get it.
            geometry: The design's own.
        """
        has_all = len(inputs) == self.input_count(geometry)
        return self._all_figures(light, target) if has_all and self.has_default_readings else {}

    def _all_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        score = float(self.score_of(readings, target))
        efficiency = float(self.efficiency(readings, target))
        return {self.score.key: score, "efficiency": efficiency, **self.other_figures(readings, target)}

    def scoring(self, geometry: Geometry) -> Scoring:
        """Return what reads and scores a geometry's wavelengths. If their powers just add, it is the task."""
        if geometry.lines and self.reads_phase:
            return MeanOverLines(self, [line.weight for line in geometry.lines])
        return self

    # The rest serves the planning of a build. Few tasks need to change it.

    @property
    def data_key(self) -> str:
        """The key of [target] that asks for this task."""
        own_keys = [key for key in kinds.TARGETS if key in type(self).model_fields]
        return next(f"target.{key}" for key in own_keys if task_class(key) is type(self))

    @property
    def has_default_readings(self) -> bool:
        """Whether the `readings` are known to be powers."""
        return type(self).readings is FixedInputTask.readings

    def describe(
        self, design: Design, data: Summary | None, target: NDArray[Any] | None, needed: bool
    ) -> tuple[Summary, NDArray[Any]]:
        """Return the numbered outputs and the target, which is read unless a build has its own copy."""
        if target is None:
            target = self._checked_target(design.seed)
        outputs = tuple(map(str, range(len(target))))
        return Summary(outputs, (1, target[0].size)), target

    def stand_in(self, design: Design) -> Summary:
        """Describe two outputs."""
        return Summary(("0", "1"), (1, 1))

    def data_arrays(self, dataset: Dataset | None, target: NDArray[Any] | None) -> list[Any]:
        """Return the target alone."""
        return [target]

    def files_of_inputs(self) -> list[Path]:
        """Return all the files that the task names, unless it has the default input, which reads none."""
        if self._has_default_input:
            return []
        return [path for key in self.path_keys for path in self.paths(key)]

    def target_changed(self, trained_for: NDArray[Any] | None, seed: int) -> bool:
        """Tell whether the task's files now give another target. A build has its own copy, so they may be gone."""
        files = [path for key in self.path_keys for path in self.paths(key)]
        if trained_for is None or not files:
            return False
        try:
            target = self._checked_target(seed)
        except KeyProblem:
            return all(path.is_file() for path in files)
        return target.shape != trained_for.shape or not np.allclose(target, trained_for, rtol=0, atol=1e-12)

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys that are about a data set and its pictures."""
        yield from super().misplaced_keys(design)
        yield from classifier_keys(design, "target", _UNUSED_KEYS)

    def object_remark(self, geometry: Geometry) -> str:
        """Describe the default input. The report has the places of any others."""
        if not self._has_default_input:
            return "The inputs come in here."
        return f"An opaque screen with a square opening of {short_length(geometry.object_size)}, about the axis."

    def input_count(self, geometry: Geometry) -> int:
        """Return the number of `inputs`."""
        return len(self.inputs(geometry))

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Give the number of inputs, and the side of the square that they lie in."""
        return {"inputs": f"{self.input_count(geometry)}, {short_length(geometry.object_size)} across"}

    def solves_for(self, affordable: int, geometry: Geometry) -> int:
        """Solve all the inputs or none, since each counts as much as any other."""
        inputs = self.input_count(geometry)
        return inputs if inputs <= 2 * affordable else 0

    def solves_made(self, asked_for: int, geometry: Geometry) -> int:
        """Return the number of inputs, unless no solves are asked for."""
        return self.input_count(geometry) if asked_for else 0

    def footprint(self, design: Design, geometry: Geometry) -> Footprint:
        """Estimate the memory of training on all inputs in every step."""
        count = self.input_count(geometry)
        return training_footprint(design, geometry, inputs=count, batch=count)

    @property
    def _has_default_input(self) -> bool:
        return type(self).inputs is FixedInputTask.inputs

    def _checked_target(self, seed: int) -> NDArray[Any]:
        """Read the target, and refuse one that no detectors could be laid out for."""
        try:
            target = np.asarray(self.read_target(seed))
        except KeyProblem as problem:
            if problem.key in type(self).model_fields:  # a validator names a key without its table, and so may this
                raise KeyProblem(f"target.{problem.key}", str(problem)) from None
            raise
        except OSError as error:
            raise KeyProblem(self.data_key, f"{error.filename}: {error.strerror}; give a file that exists") from None
        if target.ndim == 0 or target.dtype.kind not in "buifc":
            method = f"{type(self).__name__}.read_target"
            raise KeyProblem(self.data_key, f"{method} must return an array of numbers with a row for each detector")
        if not 1 <= len(target) <= MOST_OUTPUTS:
            raise KeyProblem(self.data_key, f"this asks for {len(target):,} outputs; give 1 to {MOST_OUTPUTS:,}")
        if not np.isfinite(target).all():
            raise KeyProblem(self.data_key, "this gives a target that is not finite; look for zeros or missing values")
        return target
