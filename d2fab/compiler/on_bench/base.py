"""What the builds of all tasks share on the bench."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from d2fab.bench.comparison import Compared
from d2fab.bench.fit import Problem
from d2fab.bench.model import BenchModel
from d2fab.bench.scoring import Scorer
from d2fab.bench.sensor import Sensor
from d2fab.bench.unknowns import Unknown, unknowns_of
from d2fab.compiler.inference import Inference
from d2fab.compiler.measurements import Measurements
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import Stored
from d2fab.design.bench import BenchErrors
from d2fab.design.machine import Machine
from d2fab.design.seeds import Stream, generator
from d2fab.errors import InputError
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.progress import Progress
from d2fab.tolerance.judged import Judged


class OnBench(ABC):
    """A build's layers and what they are judged on, which are made ready when they are first needed."""

    def __init__(self, stored: Stored, machine: Machine) -> None:
        self._stored = stored
        self._design = stored.plan.design
        self._geometry = stored.plan.geometry
        self._machine = machine

    def inference(self, errors: BenchErrors) -> Inference:
        """Return what `d2fab evaluate` would simulate for a bench with these errors."""
        return stages_for(self._design).inference(self._stored, None, self._machine, errors=errors)

    def judged(self, errors: BenchErrors) -> Judged:
        """Return the headline's layers on a bench with these errors."""
        return self.model.judged if errors == self._geometry.bench else self.inference(errors).judged

    @cached_property
    def model(self) -> BenchModel:
        """The headline's layers."""
        return BenchModel.of(self.inference(self._geometry.bench).judged)

    def problem(self, sensor: Sensor) -> tuple[Problem, list[Unknown]]:
        """Return what a fit has to explain, and the errors that it may use."""
        return Problem(self.model, sensor), sensor.unknowns(unknowns_of(self._geometry, self._design.process))

    def rng(self) -> np.random.Generator:
        """Return the generator of a fit. The same measurements so give the same bench."""
        return generator(self._design.seed, Stream.BENCH)

    @abstractmethod
    def scorer(self) -> Scorer:
        """Return what scores the layers on any bench. This reads the data set, if the task has one."""

    @abstractmethod
    def in_own_terms(self, measurements: Measurements, compared: Compared, system: DesignSystem) -> dict[str, Any]:
        """Return the fields of a `Comparison` that say how well the task is done, as measured and by this system."""

    def readout_weights(self, errors: BenchErrors, progress: Progress) -> tuple[float, ...]:
        """Return the factor on each reading that best makes up for a bench, when every layer is kept.

        There are none if the build has a head, since that is fitted anew.

        Raises:
            InputError: If the task has nothing to adjust but its layers.
        """
        raise InputError("--keep: with every layer kept, nothing is left to retrain; leave out those to make again")
