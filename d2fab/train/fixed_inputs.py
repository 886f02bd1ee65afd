"""Training for a task that has a few known inputs in place of a data set."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design import kinds
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.elements.source import Source
from d2fab.optics.field import Plane
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import Ranks
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.scoring import Scoring
from d2fab.train.method import Method, Simulation, StepFigures, gradient_of
from d2fab.train.network import Network
from d2fab.train.objective import Objective
from d2fab.train.own_loss import OwnLoss
from d2fab.train.process_errors import ProcessErrors
from d2fab.train.recipe import Fitting, Refining, recipe_for
from d2fab.train.starts import Problem, Start, as_levels
from d2fab.train.starts.level_search import searched_levels, suits_search

_LEAST_EFFICIENCY_WEIGHT = 0.02  # a score that ignores a common factor would be content with no light at all
_SLICED_AT_ONCE = 16  # inputs; the slices keep many fields for the gradient


class FixedInputFields:
    """A task's inputs, as objects [inputs, rows, cols] on the geometry's grid.

    A complex input t is an amplitude, and passes |t|² of the beam's intensity. A real one is the open share of each
    pixel, and passes that share. Of this, a partly open pixel loses some to waves that the grid cannot hold.
    """

    def __init__(self, task: FixedInputTask, geometry: Geometry) -> None:
        inputs = task.inputs(geometry)
        is_amplitude = np.iscomplexobj(inputs)
        self._grid = geometry.grid
        self._objects = torch.from_numpy(inputs.astype(np.complex64 if is_amplitude else np.float32))
        self._mean_transmittance = (self._objects.abs() ** (2 if is_amplitude else 1)).mean(0)

    def under(self, geometry: Geometry) -> Tensor:
        """Return the objects, scaled to pass unit power on average under a geometry's beam, with its bench's errors."""
        beam = Source.of(geometry).transmission(Plane(self._grid, geometry.medium_wavelength))
        mean_power = (self._mean_transmittance * beam.abs().square()).sum()
        return self._objects / mean_power.sqrt().clamp_min(1e-30)


def input_fields(task: FixedInputTask, geometry: Geometry) -> Tensor:
    """Return a task's inputs as objects [inputs, rows, cols] that pass unit power on average under the beam."""
    return FixedInputFields(task, geometry).under(geometry)


def with_unit_energy(inputs: Tensor) -> Tensor:
    """Return the inputs, scaled so that the squares of all of them add up to 1."""
    return inputs / inputs.norm().clamp_min(1e-30)


@dataclass(frozen=True)
class FixedInputs(Objective):
    """Make the readings of a task's inputs match its `target`, which is the array of `task.read_target`."""

    task: FixedInputTask
    target: NDArray[Any]
    loss: OwnLoss | None = None

    def choose_method(self, design: Design, network: Network, ranks: Ranks, progress: Progress) -> Method:
        """Return the only method that is needed for so few inputs."""
        return OnFixedInputs(self, design, network, ranks)

    def first_levels(self, design: Design, geometry: Geometry) -> NDArray[np.float64] | None:
        """Return the answer of the task's classical method, if it has one for this layout."""
        if not self.has_start(design, geometry):
            return None
        inputs = input_fields(self.task, geometry)
        wanted = self.task.wanted(geometry, self.target)
        if _is_searched(design, geometry):
            return searched_levels(geometry, partial(self._loss_of, design, inputs, torch.from_numpy(wanted)))
        rng = generator(design.seed, Stream.START)
        with torch.no_grad():
            phases = self._start.phases(Problem(self.task, wanted, Beamline(geometry), inputs, design.layers.cell, rng))
        return as_levels(phases, geometry)

    def has_start(self, design: Design, geometry: Geometry) -> bool:
        """Tell whether training starts from a classical answer. The user's own loss may want another thing."""
        is_plain = not (self.loss or geometry.has_varying_elements)
        if is_plain and _is_searched(design, geometry):
            return True
        has_one_answer = not self.task.needs_listed_lines(design)
        return bool(self.task.start) and is_plain and has_one_answer and self._start.suits(geometry)

    def _loss_of(self, design: Design, inputs: Tensor, wanted: Tensor, system: DesignSystem) -> Tensor:
        geometry = system.geometry
        scoring = self.task.scoring(geometry)
        readings = scoring.readings(
            system.detectors, system.on_detectors(inputs), torch.ones(len(geometry.detectors)), geometry
        )
        return _loss_with_light(scoring, readings, wanted, design)

    @property
    def _start(self) -> Start:
        return kinds.load_class(str(self.task.start), Start)()

    def probe(self, design: Design, geometry: Geometry) -> Tensor:
        """Return all the inputs."""
        return input_fields(self.task, geometry)


def _is_searched(design: Design, geometry: Geometry) -> bool:
    return design.hardware.shows_its_levels and not design.layers.cell and suits_search(geometry)


def _loss_with_light(scoring: Scoring, readings: Tensor, wanted: Tensor, design: Design) -> Tensor:
    """The logarithm rewards each doubling of the light alike, however much the plates absorb."""
    weight = _LEAST_EFFICIENCY_WEIGHT + float(design.train.efficiency)
    return scoring.loss(readings, wanted) - weight * scoring.efficiency(readings, wanted).log()


class OnFixedInputs(Method):
    """Every step sends every input through the layers."""

    def __init__(self, objective: FixedInputs, design: Design, network: Network, ranks: Ranks) -> None:
        geometry = network.geometry
        processor = network.phase.device
        inputs = input_fields(objective.task, geometry)
        self._scoring = objective.task.scoring(geometry)
        self._own_loss = objective.loss
        self._geometry = geometry
        self._target = torch.from_numpy(objective.task.wanted(geometry, objective.target)).to(processor)
        self._numbers = torch.arange(len(inputs), device=processor)
        self._inputs = inputs.to(processor)
        self._own_inputs = self._inputs[ranks.share]
        self._detector_count = len(geometry.detectors)
        self._ranks = ranks
        self._errors = ProcessErrors(design, network)
        self._design = design
        self.recipe = recipe_for(design.train, Refining if objective.has_start(design, geometry) else Fitting)
        self.description = objective.task.subject(geometry)
        self.score_name = objective.task.score.name
        self.facts = {"method": "ports"}

    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add the gradient that comes through this rank's share of the inputs."""
        ranks = self._ranks
        assembly, relief, gains = self._errors.draw(step)
        leaf = relief.detach().requires_grad_()  # gathers the gradients of all parts
        sliced = self.recipe.slices(done)

        def simulate(inputs: Tensor) -> Tensor:
            system = assembly.whole(leaf) if sliced else assembly.as_masks(leaf)
            fields = self._with_difference(inputs, system.on_detectors(inputs))
            return self._scoring.readings(system.detectors, fields, gains.expand(self._detector_count), self._geometry)

        groups = self._own_inputs.split(_SLICED_AT_ONCE) if sliced else [self._own_inputs]
        simulation = Simulation([partial(simulate, inputs) for inputs in groups])
        readings = ranks.joined(simulation.readings, len(self._numbers))
        loss, gradient = self._loss_and_gradient(readings)
        simulation.backward(gradient[ranks.share])
        relief.backward(gradient_of(leaf))
        score = self._scoring.score_of(readings, self._target).item()
        return StepFigures(loss, score / ranks.count)

    def strongest_inputs(self, count: int) -> Tensor:
        """Return all the inputs, since each counts as much as any other."""
        return with_unit_energy(self._inputs)

    def _loss_and_gradient(self, readings: Tensor) -> tuple[float, Tensor]:
        """Return this rank's share of the loss, and the whole gradient with respect to the readings."""
        if self._own_loss:
            return self._own_loss.value_and_gradient(readings, self._numbers, self._ranks)
        readings = readings.detach().requires_grad_()
        loss = _loss_with_light(self._scoring, readings, self._target, self._design)
        (gradient,) = torch.autograd.grad(loss, readings)
        return loss.item() / self._ranks.count, gradient
