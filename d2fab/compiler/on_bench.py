"""A finished classifier, as the commands of the bench need it."""

from functools import cached_property

import numpy as np

from d2fab.bench.fit import Problem
from d2fab.bench.model import BenchModel
from d2fab.bench.sensor import Sensor
from d2fab.bench.unknowns import Unknown, unknowns_of
from d2fab.compiler.data import dataset_of
from d2fab.compiler.inference import ClassifierInference
from d2fab.compiler.stored import Stored
from d2fab.data.datasets import Dataset, Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.bench import BenchErrors
from d2fab.design.machine import Machine
from d2fab.design.schema import Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.posed import PosedTestSet
from d2fab.train.classification import hold_out_validation

_MOST_TRAINING = 3000  # pictures
_MOST_VALIDATION = 1000
_FEWEST_VALIDATION = 200  # with fewer, training pictures stand in


class OnBench:
    """A build's layers and pictures, which are made ready when they are first needed."""

    def __init__(self, stored: Stored, machine: Machine) -> None:
        self._stored = stored
        self._design = stored.plan.design
        self._geometry = stored.plan.geometry
        self._machine = machine

    def inference(self, errors: BenchErrors) -> ClassifierInference:
        """Return what `d2fab evaluate` would simulate for a bench with these errors."""
        return ClassifierInference(self._stored, None, self._machine, errors=errors)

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

    @cached_property
    def dataset(self) -> Dataset:
        """The build's data set."""
        return dataset_of(self._stored)

    @cached_property
    def test_set(self) -> PosedTestSet:
        """The pictures that figures are reported for."""
        return self._upright(self.dataset.test)

    @cached_property
    def training(self) -> PosedTestSet:
        """Some of the pictures that were trained on."""
        return self._upright(self._splits[0], _MOST_TRAINING)

    @cached_property
    def validation(self) -> PosedTestSet:
        """The pictures to make choices on."""
        training, held_out = self._splits
        return self._upright(held_out if len(held_out) >= _FEWEST_VALIDATION else training, _MOST_VALIDATION)

    @cached_property
    def _splits(self) -> tuple[Split, Split]:
        return hold_out_validation(self._design, self.dataset.train)

    def _upright(self, split: Split, most: int | None = None) -> PosedTestSet:
        plane = ObjectPlane(self._geometry.grid, self._design.input, Robustness())
        return PosedTestSet(plane, Split(split.pictures[:most], split.labels[:most]), self._design.seed)
