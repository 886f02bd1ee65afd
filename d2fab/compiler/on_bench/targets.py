"""Layers that shape light, on the bench: their measurements are given in the task's own figures."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from d2fab.bench.comparison import Compared
from d2fab.bench.fit import Problem
from d2fab.bench.scoring import TargetScorer
from d2fab.bench.sensor import Sensor
from d2fab.bench.unknowns import Unknown
from d2fab.compiler.data import dataset_of
from d2fab.compiler.expecting import inputs_as_objects
from d2fab.compiler.measurements import Measurements
from d2fab.compiler.on_bench.base import OnBench
from d2fab.design.geometry import Geometry
from d2fab.optics.design_system import DesignSystem
from d2fab.report.model import given
from d2fab.tasks.correlation import DARK, correlation
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.image import Image
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation
from d2fab.tolerance.images import ImageEvaluation
from d2fab.train.classification import hold_out_validation
from d2fab.train.images import objects_and_greys

_PICTURES_FOR_CHOICES = 32


class InputsOnBench(OnBench):
    """A task with a few known inputs."""

    def problem(self, sensor: Sensor) -> tuple[Problem, list[Unknown]]:
        """Leave out the centre of a lone Gaussian beam. Nothing else marks the axis, so places count from it."""
        problem, unknowns = super().problem(sensor)
        geometry = self._geometry
        marks_axis = (
            self._task.input_count(geometry) == 1 and 2 * (geometry.light.waist or math.inf) < geometry.object_size
        )
        return problem, [each for each in unknowns if not (marks_axis and each.key.startswith("beam.slope"))]

    def scorer(self) -> TargetScorer:
        """Return the scorer of all the inputs."""
        evaluation = FixedInputEvaluation(self._task, self._geometry, given(self._stored.plan.target))
        wanted = self._wanted()
        return TargetScorer(
            evaluation,
            evaluation,
            lambda system: self._task.scoring(system.geometry).loss(evaluation.readings(system), wanted),
        )

    def in_own_terms(self, measurements: Measurements, compared: Compared, system: DesignSystem) -> dict[str, Any]:
        """Return the figures that the measurements tell.

        Unless the powers that went in are given, each input is taken to deliver as much light as expected, and the
        figures that would change with that are left out.
        """
        plan = self._stored.plan
        inputs = inputs_as_objects(plan)
        numbers = [inputs.names.index(name) for name in measurements.names]
        if self._task.has_openings(self._design):
            on_this_bench = inputs_as_objects(plan.with_errors(system.geometry.bench)).transmissions[numbers]
            measured = torch.from_numpy(compared.net)
            expected = system.detectors.powers(system.on_detectors(on_this_bench)).double()
        else:
            measured, expected = _pictures(compared, self._geometry)
        if measured.isnan().any() or self._task.needs_listed_lines(self._design):  # the bench adds the wavelengths up
            return {}
        if measurements.powers_in is None:
            axes = tuple(range(1, measured.ndim))
            measured = measured * expected.sum(axes, keepdim=True) / measured.sum(axes, keepdim=True).clamp_min(DARK)
        else:
            measured = measured * torch.from_numpy(given(inputs.powers_in)[numbers] / measurements.powers_in)[:, None]
        wanted = self._wanted()
        rising = np.argsort(numbers).tolist()

        def figures(light: Tensor) -> dict[str, float]:
            return self._task.measured_figures(light[rising], sorted(numbers), wanted, self._geometry)

        found = figures(measured)
        if measurements.powers_in is None:
            if_dimmer = figures(measured / 2)
            found = {key: value for key, value in found.items() if math.isclose(value, if_dimmer[key], rel_tol=1e-4)}
        simulated = figures(expected)
        return {"measured_figures": found, "expected_figures": {key: simulated[key] for key in found}}

    @property
    def _task(self) -> FixedInputTask:
        task = self._design.task
        assert isinstance(task, FixedInputTask)
        return task

    def _wanted(self) -> Tensor:
        return torch.from_numpy(self._task.wanted(self._geometry, given(self._stored.plan.target)))


class ImagerOnBench(OnBench):
    """Layers that form images."""

    def scorer(self) -> TargetScorer:
        """Return the scorer of the test set. Its choices are made on some pictures that were held out."""
        design = self._design
        geometry = self._geometry
        task = design.task
        assert isinstance(task, Image)
        dataset = dataset_of(self._stored)
        training, held_out = hold_out_validation(design, dataset.train)
        objects, greys = objects_and_greys(design, geometry, training.pictures[:_PICTURES_FOR_CHOICES])

        def loss(system: DesignSystem) -> Tensor:
            images = system.detectors.picture(system.on_detectors(objects), task.sensor(geometry))
            return 1 - correlation(images, greys).mean()

        few = (held_out if len(held_out) else training).pictures[:_PICTURES_FOR_CHOICES]
        validation = ImageEvaluation(design, geometry, few, groups=1)
        return TargetScorer(ImageEvaluation(design, geometry, dataset.test.pictures), validation, loss)

    def in_own_terms(self, measurements: Measurements, compared: Compared, system: DesignSystem) -> dict[str, Any]:
        """Return the mean correlation of the images with their objects."""
        pictures = np.stack([given(each) for each in measurements.pictures])
        _, greys = objects_and_greys(self._design, self._geometry, pictures)
        _, rows, cols = greys.shape
        top, left = self._geometry.grid.margins(greys.shape)
        measured, expected = (
            {
                self._design.task.score.key: float(
                    correlation(each[:, top : top + rows, left : left + cols], greys).mean()
                )
            }
            for each in _pictures(compared, self._geometry)
        )
        return {"measured_figures": measured, "expected_figures": expected}


def _pictures(compared: Compared, geometry: Geometry) -> tuple[Tensor, Tensor]:
    """Return the measured and the expected power on each sample of the detectors' plane, as [object, rows, cols].

    Both are dark where the camera does not see, so that like is compared with like.
    """
    is_seen = ~np.isnan(compared.pictures["measured"])
    measured, expected = (
        adaptive_avg_pool2d(torch.from_numpy(np.where(is_seen, compared.pictures[name], 0)), geometry.output_grid.shape)
        for name in ("measured", "expected")
    )
    return measured, expected
