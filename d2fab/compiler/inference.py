"""Asking a finished build about objects: its network, its figures, and the light at every plane."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.data import data_of, dataset_of
from d2fab.compiler.judging import Judge, judge_of
from d2fab.compiler.objects import checked_objects
from d2fab.compiler.read_back import changed_since_export, headline_files
from d2fab.compiler.solving import Solving
from d2fab.compiler.stored import READ_BACK, Stored
from d2fab.data.matrices import WEIGHTS
from d2fab.design import kinds
from d2fab.design.bench import BenchErrors
from d2fab.design.machine import CPU, Machine
from d2fab.design.placed import draw_for_judging
from d2fab.design.schema import Robustness
from d2fab.errors import InputError
from d2fab.fab.format import ReadBack
from d2fab.report.answers import Evaluated
from d2fab.report.hardware import WITH_SOLVES, view_of
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks
from d2fab.tasks.correlation import correlation
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.image import Image
from d2fab.tasks.target import TargetTask
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.records import Solves

if TYPE_CHECKING:
    from torch import Tensor, nn

    from d2fab.optics import Field
    from d2fab.tolerance.targets import TargetEvaluation
    from d2fab.unitary.apparatus import DigitalSystem

_FEW_OBJECTS = 8


@dataclass(frozen=True)
class Answers:
    """What layers make of some objects.

    Attributes:
        columns: Those of a table with a row for each object, by their headings.
        scores: The task's score of each object that can be judged.
    """

    columns: dict[str, list[str]]
    scores: list[float]


class Inference(ABC):
    """What can be asked of any trained layers.

    Args:
        stored: The build.
        model: A plate model, or None for the system that gives the build's headline.
        machine: Where the light is simulated.
        ranks: They share any solves of Maxwell's equations.
        errors: Those of the bench. By default they are those that the build has stored.
    """

    def __init__(
        self,
        stored: Stored,
        model: str | None = None,
        machine: Machine = CPU,
        ranks: Ranks = ALONE,
        errors: BenchErrors | None = None,
    ) -> None:
        if model not in (None, *kinds.PLATE_MODELS):
            *others, last = kinds.PLATE_MODELS
            raise InputError(f"model: there is no plate model {model!r}; use {', '.join(others)} or {last}")
        stored.require_files_of_optics()
        self._stored = stored
        self._design = stored.plan.design
        self._geometry = stored.plan.geometry
        self._model = model
        self._machine = machine
        self._ranks = ranks
        self._errors = stored.bench_errors if errors is None else errors
        self._progress = Progress(True)
        self._warn = self._progress.warn

    @cached_property
    def judged(self) -> Judged:
        """What the headline's files make, or else the levels in the model that was asked for."""
        stored = self._stored
        if self._model is not None:
            return Judged(self._judge.in_model(stored.thickness, self._model, self._files.missing_surround))
        if stored.report.maxwell:  # the build's own solves serve for any bench, since new ones would take long
            return (
                self._judge_for(self._geometry.bench).of_files(self._files, stored.thickness).with_errors(self._errors)
            )
        return self._judge.of_files(self._files, stored.thickness)

    @property
    def model(self) -> str:
        """The name of the model that gives the answers."""
        return self.judged.stack.model

    @property
    def solves_each_object(self) -> bool:
        """Whether the model that was asked for is one that takes long over every object."""
        return self._model is not None and kinds.quick_model(self._model) != self._model

    @property
    def description(self) -> str:
        """A few words on the system that gives the answers, and on its bench."""
        if not self._errors.without(".weight"):
            return self.model_words
        is_stored = self._errors in (self._stored.bench_errors, self._geometry.bench)
        return f"{self.model_words}, {'on the calibrated bench' if is_stored else 'with the errors given'}"

    @property
    def model_words(self) -> str:
        """A few words on the system alone, such as "thick model"."""
        judged = self.judged
        if judged.finer is not None and not judged.solved:
            return view_of(self._design).model_aside(self.model)
        words = WITH_SOLVES if judged.solved else f"{self.model} model"
        return f"{words}, without surrounds" if judged.stack.missing_surround else words

    def network(self) -> nn.Module:
        """Return a new torch module that holds the build's layers."""
        from d2fab.compiler.network import Network

        return Network._of_build(self._stored, self.judged)

    @cached_property
    def _judge(self) -> Judge:
        return self._judge_for(self._errors)

    def _judge_for(self, errors: BenchErrors) -> Judge:
        stored = self._stored
        plan = stored.plan.with_errors(errors).on(self._machine)
        if self.solves_each_object:
            plan.check_solvable(1)
        solving = Solving(plan, stored.folder, partial(data_of, stored), self._progress, self._ranks, stored)
        judge = judge_of(plan, stored.kept, stored.report.sampling, solving)
        judge.prepare_for(self._model or judge.model_of_files(self._files), stored.thickness, self.typical_objects)
        return judge

    @cached_property
    def _files(self) -> ReadBack:
        files = headline_files(self._stored, self._warn)
        self._warn_of_changed_files()
        return files

    def fields(self, objects: Tensor | None) -> dict[str, Field]:
        """Return the light at every plane, for these objects or else for a few of the task's own."""
        given = self.typical_objects() if objects is None else checked_objects(self._geometry, objects)
        return self.judged.system.named_fields(given)

    @abstractmethod
    def typical_objects(self) -> Tensor:
        """Return some of the task's objects, [count, rows, cols]."""

    @abstractmethod
    def evaluate(self, ranges: Robustness) -> Evaluated:
        """Return the task's figures, with each test picture in one random pose within these ranges."""

    @abstractmethod
    def classifier(self) -> ClassifierInference:
        """Return this, or raise `InputError` if the build classifies nothing."""

    def of_pictures(self) -> PictureInference:
        """Return this, or raise `InputError` if the build's objects are no pictures."""
        raise InputError(
            f"{self._stored.folder} is lit by the fixed inputs of its [target], and has no objects to show"
        )

    def imager(self) -> ImageInference:
        """Return this, or raise `InputError` if the build forms no images."""
        raise InputError(f"{self._stored.folder} forms no images of pictures, since it has no target.image")

    def _solved(self, ranges: Robustness) -> Judged:
        """Return the levels with all the solves that objects in these poses need."""
        quick_model = kinds.quick_model(self.model)
        stack = self._judge.in_model(self._stored.thickness, quick_model, self._files.missing_surround)
        return self._judge.with_solves(stack, True, ranges)

    def _warn_of_changed_files(self) -> None:
        """Say so if the answers are for other files than the folder now holds."""
        uses_copy = self._model is None and self._stored.is_intact(READ_BACK)
        if uses_copy and (changed := changed_since_export(self._stored)):
            more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
            self._warn(f"{changed[0]}{more}: missing or changed, but the answer is for the files as they were written")


class PictureInference(Inference):
    """Layers whose objects are the pictures of a data set."""

    def of_pictures(self) -> PictureInference:
        """Return this."""
        return self

    @abstractmethod
    def answers(self, objects: Tensor, pictures: NDArray[np.uint8], labels: Sequence[int | None]) -> Answers:
        """Return what the layers make of some objects.

        Args:
            objects: Transmissions [count, rows, cols].
            pictures: What they are meant to show, as greys [count, height, width] that are bright on dark.
            labels: The class of each from 0, or None if it is not known.
        """


class TargetInference(Inference):
    """Layers that shape light."""

    def typical_objects(self) -> Tensor:
        """Return the task's inputs, or some of its test objects."""
        return self.evaluation.typical_objects()

    def evaluate(self, ranges: Robustness) -> Evaluated:
        """Return the task's figures. Poses are refused, since only a classifier's objects have any."""
        for key, half_width in ranges:
            if half_width:
                raise InputError(
                    f"{key}: {self._stored.folder} {self._purpose}, and only a classifier is tested in random poses; "
                    'leave it out, or move the input by a definite error, as in --error object.x="0.2 mm"'
                )
        evaluation = self.evaluation
        judged = self._solved(ranges) if self.solves_each_object else self.judged
        shaped = evaluation.figures(judged.system)
        others = {"efficiency": shaped.efficiency, **shaped.others}
        solves = self._solves(judged) if self.solves_each_object else None
        return Evaluated(self.model, shaped.score, others, shaped.score_error, solves)

    def classifier(self) -> ClassifierInference:
        """Refuse, and say what gives the build's own score."""
        raise InputError(
            f"{self._stored.folder} {self._purpose}, and classifies nothing; "
            f"`d2fab evaluate` gives its {self._design.task.score.name}"
        )

    @property
    @abstractmethod
    def evaluation(self) -> TargetEvaluation:
        """What the build's figures are for."""

    @abstractmethod
    def _solves(self, judged: Judged) -> Solves:
        """Return the account of a stack's solves."""

    @property
    def _purpose(self) -> str:
        task = self._design.task
        assert isinstance(task, TargetTask)
        return task.purpose


class FixedInputInference(TargetInference):
    """A task with a few known inputs."""

    @cached_property
    def evaluation(self) -> TargetEvaluation:
        """All the inputs."""
        from d2fab.tolerance.fixed_inputs import FixedInputEvaluation

        task = self._design.task
        assert isinstance(task, FixedInputTask) and self._stored.plan.target is not None
        return FixedInputEvaluation(task, self._geometry, self._stored.plan.target)

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.compiler.target_solves import solves_of_inputs

        return solves_of_inputs(self.evaluation, judged)


class ImageInference(TargetInference, PictureInference):
    """Layers that form images."""

    @cached_property
    def evaluation(self) -> TargetEvaluation:
        """The whole test set."""
        test = dataset_of(self._stored).test  # first, so that changed data is reported without the wait for torch
        from d2fab.tolerance.images import ImageEvaluation

        return ImageEvaluation(self._design, self._geometry, test.pictures)

    def classifier(self) -> ClassifierInference:
        """Refuse, and say how to get the images."""
        raise InputError(
            f"{self._stored.folder} forms images, and classifies nothing; "
            "give `d2fab predict` a folder for them with --out DIR, or call Build.images"
        )

    def imager(self) -> ImageInference:
        """Return this."""
        return self

    def images(self, objects: Tensor, draw: int = 0) -> Tensor:
        """Return the power on each pixel of the objects' own square behind the layers, as [count, rows, cols].

        Args:
            objects: Transmissions [count, rows, cols].
            draw: The number of the diffuser, if the design draws them anew. Training has seen none of these.
        """
        task = self._design.task
        assert isinstance(task, Image)
        system = self.judged.system.with_draw(draw_for_judging(draw))
        return system.detectors.picture(system.on_detectors(objects), task.sensor(self._geometry))

    def answers(self, objects: Tensor, pictures: NDArray[np.uint8], labels: Sequence[int | None]) -> Answers:
        """Return the correlation of each image with its picture. Classes play no part."""
        from d2fab.train.images import objects_and_greys

        _, greys = objects_and_greys(self._design, self._geometry, pictures)
        scores = [
            float(correlation(self.images(each[None], number), greys[number, None]))
            for number, each in enumerate(objects)
        ]
        return Answers({"correlation": [f"{score:.4f}" for score in scores]}, scores)

    def _solves(self, judged: Judged) -> Solves:
        from d2fab.compiler.target_solves import solves_of_basis_images

        return solves_of_basis_images(self.evaluation, judged)


class ClassifierInference(PictureInference):
    """Layers that classify pictures."""

    def classifier(self) -> ClassifierInference:
        """Return this, unless it is a hybrid network that has no head yet."""
        if self._geometry.camera and self._geometry.head is None:
            raise InputError(f"{self._stored.folder} has no head yet to read its camera; run `d2fab check` to fit one")
        return self

    def of_pictures(self) -> PictureInference:
        """Return this, if it can classify them."""
        return self.classifier()

    def typical_objects(self) -> Tensor:
        """Return the first few test objects, each in a random pose within the design's ranges."""
        from d2fab.tolerance.evaluation import Evaluation

        evaluation = Evaluation(self._design, self._geometry, dataset_of(self._stored).test)
        return next(evaluation.transformed.objects())[:_FEW_OBJECTS]

    def evaluate(self, ranges: Robustness) -> Evaluated:
        """Return the accuracy on the whole test set."""
        self.classifier()
        test = dataset_of(self._stored).test  # first, so that changed data is reported without the wait for torch
        from d2fab.tolerance.evaluation import Evaluation
        from d2fab.tolerance.solves import record_on

        test_set = Evaluation(self._design, self._geometry, test).in_poses(ranges)
        if not self.solves_each_object:
            return Evaluated(self.model, test_set.accuracy(self.judged.system))
        judged = self._solved(ranges)
        solves = record_on(test_set, judged)
        return Evaluated(self.model, test_set.accuracy(judged.system), solves=solves)

    def answers(self, objects: Tensor, pictures: NDArray[np.uint8], labels: Sequence[int | None]) -> Answers:
        """Return each object's own class, and the one that it is read as."""
        import torch

        from d2fab.optics.detectors import detectors_of

        classes = self._stored.plan.data.classes
        read_as = detectors_of(self._geometry).classes_read(self.shares(objects, torch.ones(()))).tolist()
        columns = {
            "class": ["" if label is None else classes[label] for label in labels],
            "read_as": [classes[label] for label in read_as],
        }
        scores = [float(label == read) for label, read in zip(labels, read_as, strict=True) if label is not None]
        return Answers(columns, scores)

    def shares(self, objects: Tensor, leaving: Tensor) -> Tensor:
        """Return each detector's share [count, detectors] of the power `leaving` each of the objects."""
        system = self.judged.system
        return system.detectors.powers(system.on_detectors(objects)) / leaving


class DigitalInference(ClassifierInference):
    """A digital network. Its fixed masks classify nothing by themselves."""

    def __init__(
        self,
        stored: Stored,
        model: str | None = None,
        machine: Machine = CPU,
        ranks: Ranks = ALONE,
        errors: BenchErrors | None = None,
    ) -> None:
        if errors:
            raise InputError(
                f"--error: {stored.folder} is a digital network, whose bench is not simulated; leave it out"
            )
        if model is not None:
            raise InputError(f"model: {stored.folder} is a digital network, and has no plate model; leave it out")
        super().__init__(stored, model, machine, ranks)

    @property
    def model(self) -> str:
        """The word "digital"."""
        return "digital"

    @property
    def description(self) -> str:
        """The words "digital model"."""
        return "digital model"

    def network(self) -> DigitalSystem:
        """Return a new torch module that holds the digital weights."""
        from d2fab.unitary.apparatus import DigitalSystem

        return DigitalSystem(self._design, self._geometry, self._stored.arrays(WEIGHTS))

    def fields(self, objects: Tensor | None) -> dict[str, Field]:
        """Refuse, since the light depends on frames that are computed for one input at a time."""
        raise InputError(f"{self._stored.folder} is a digital network, so it has no fixed planes of light to show")

    def evaluate(self, ranges: Robustness) -> Evaluated:
        """Return the digital network's accuracy on the whole test set."""
        test = dataset_of(self._stored).test
        return Evaluated(self.model, self._digital.accuracy(test, ranges, self._machine))

    def shares(self, objects: Tensor, leaving: Tensor) -> Tensor:
        """Return each detector's share of the digital output's power."""
        shares: Tensor = self._digital(objects)
        return shares

    @cached_property
    def _digital(self) -> DigitalSystem:
        return self.network()
