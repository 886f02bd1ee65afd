"""The training loop. A run that is stopped and resumed ends with the same levels as an unbroken one."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.full_wave.cost import Cost
from d2fab.design.full_wave.counts import rounds_of_solves
from d2fab.design.geometry import Geometry
from d2fab.design.kinds import quick_model
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.errors import Untrainable
from d2fab.optics.kernel.stores import release_memory
from d2fab.optics.plates.full_wave import solves_at_once
from d2fab.optics.processor import processor_of
from d2fab.runtime.messages import shareable
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.diagnosis import require_light
from d2fab.train.forecast import Forecast
from d2fab.train.full_wave import FullWaveFinish
from d2fab.train.loss import roughness
from d2fab.train.method import Method, StepFigures
from d2fab.train.network import Network
from d2fab.train.objective import Objective
from d2fab.train.optimiser import AdamState, adam_step
from d2fab.train.own_loss import UnusableLoss
from d2fab.train.recipe import RETRAINS_FROM, recipe_for
from d2fab.train.record import Training

_SECONDS_BETWEEN_CHECKPOINTS = 2


@dataclass(frozen=True)
class Trained:
    """The levels [layers, rows, cols] that a run ends with, and the report's account of the run."""

    levels: Levels
    record: Training


@dataclass(frozen=True)
class Restart:
    """Levels that were trained before, and those of the layers that must stay as they are.

    Attributes:
        levels: As [layers, rows, cols].
        kept: The thickness of the plates that were measured, by layer.
        frozen: The layers that stay although they were not measured.
    """

    levels: Levels
    kept: Mapping[int, NDArray[np.float64]]
    frozen: tuple[int, ...] = ()


def train(
    design: Design,
    geometry: Geometry,
    objective: Objective,
    checkpoint: Path | None,
    progress: Progress,
    restart: Restart | None = None,
    ranks: Ranks = ALONE,
) -> Trained:
    """Train the layers of a design.

    Args:
        design: Gives the seed and the settings of [train].
        geometry: The design's layers and detectors.
        objective: What the layers are to achieve.
        checkpoint: The file that holds the run's state. The run continues from it if it exists, and leaves its final
            state there. With None, no file is read or written. The same holds with the user's own loss, since nothing
            could tell whether a stored state came from the same function.
        progress: Shows how the run is going.
        restart: Where a retraining starts.
        ranks: The processes that share the work. Only the first calls this function.

    Raises:
        Untrainable: If the design gives no gradient to follow.
        UnusableLoss: If the user's own loss gives none.
    """
    if objective.loss:
        checkpoint = None
    state = _stored_state(checkpoint, _steps(design, restart), progress) if checkpoint else None
    processor_of(geometry.machine)  # one that is missing is reported before the other ranks start
    with ranks.enlisted(partial(_follow, design, geometry, objective, restart, state)):
        run = Run(design, geometry, objective, restart, state, ranks)
        if checkpoint:
            _finish_with_checkpoints(run, checkpoint, progress)
        else:
            run.finish(progress)
    return Trained(run.levels(), run.record())


def starting_levels(design: Design, geometry: Geometry, restart: Restart | None = None) -> NDArray[np.number]:
    """Return the levels [layers, rows, cols] that training starts from. They are not whole numbers."""
    recipe = recipe_for(design.train)
    levels = restart.levels if restart else recipe.first_levels(geometry)
    shape = (geometry.layers, *geometry.grid.shape)
    dither = generator(design.seed, Stream.START).uniform(-recipe.dither, recipe.dither, shape)
    if restart:
        dither[list(restart.frozen)] = 0
    if design.layers.cell:
        rows, cols = design.layers.cell
        dither = np.tile(dither[:, :rows, :cols], (1, shape[1] // rows, shape[2] // cols))
    return levels + dither


def _mean_over_cells(gradient: Tensor, cell: tuple[int, int]) -> Tensor:
    """Return the gradient with every cell's replaced by the mean of all, so that the layers stay periodic."""
    layers, rows, cols = gradient.shape
    by_cell = gradient.view(layers, rows // cell[0], cell[0], cols // cell[1], cell[1])
    return by_cell.mean((1, 3), keepdim=True).expand_as(by_cell).reshape(gradient.shape)


class Run:
    """One training run, which touches no file. Every rank has one, and they keep in step.

    Attributes:
        state: All that is needed to go on after the last whole step.
    """

    def __init__(
        self,
        design: Design,
        geometry: Geometry,
        objective: Objective,
        restart: Restart | None = None,
        state: Checkpoint | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self._design = design
        self._geometry = geometry
        self._objective = objective
        self._restart = restart
        self._ranks = ranks
        self._light_was_traced = False
        self._had_gradient = False
        self._finish: FullWaveFinish | None = None

        recipe = recipe_for(design.train)
        classical = None if restart or state else objective.first_levels(design, geometry)
        levels = starting_levels(design, geometry, restart) if classical is None else classical
        network = Network(geometry, levels, quick_model(design.train.model), restart.kept if restart else None)
        first = recipe.parameter(network.phase.detach(), network.top_phase).numpy().copy()
        self.state = state or Checkpoint(first, 0 * first, 0 * first, np.zeros((0, 2)), {}, {})
        network.to(processor_of(geometry.machine))
        network.phase.data.copy_(recipe.phase(torch.from_numpy(self.state.phase), network.top_phase))
        self._network = network
        arrays = (self.state.phase, self.state.first_moment, self.state.second_moment)
        self._adam = AdamState(*(torch.from_numpy(array).to(network.phase) for array in arrays))

    def levels(self) -> Levels:
        """Return the level of every pixel as it stands, as [layers, rows, cols]."""
        smallest_type = np.min_scalar_type(self._geometry.plate.top_level)
        levels = self._network.levels().numpy(force=True).astype(smallest_type)
        if self._restart:
            kept = [*self._restart.kept, *self._restart.frozen]
            levels[kept] = self._restart.levels[kept]
        return levels

    def record(self) -> Training:
        """Return the report's account of the steps so far."""
        loss, scores = self.state.curve.T.round(5).tolist()
        figures = {"model": self._design.train.model, "steps": self.state.step, "loss": loss, "scores": scores}
        return Training.model_validate(figures | self._objective.facts | self.state.facts)

    def choose_method(self, progress: Progress) -> Method:
        """Return the objective's way to find the gradient for this run's network."""
        return self._objective.choose_method(self._design, self._network, self._ranks, progress)

    def finish(self, progress: Progress) -> None:
        """Take all the steps that are left."""
        for _ in self.advance(progress):
            pass

    def advance(self, progress: Progress) -> Iterator[Checkpoint]:
        """Take the steps that are left, and yield the state after each."""
        steps = _steps(self._design, self._restart)
        if self.state.step == len(steps):
            return
        method = self.choose_method(progress)
        method.memory = self.state.memory
        if self._design.train.solves:
            images = method.strongest_inputs(int(self._design.train.solves))
            rounds = rounds_of_solves(self._design)
            self._finish = FullWaveFinish(self._geometry, images, method.recipe, rounds, self.state.solved)
        progress.note(self._announcement(method))
        to_come = steps[self.state.step :]
        work = [method.work((step + 1) / steps.stop) for step in to_come]
        forecast = Forecast(work, self._seconds_per_solve(method))
        with progress.task("Training", len(steps), self.state.step, partial(self._seconds_left, forecast)) as advance:
            for step in to_come:
                started = time.monotonic()
                solves = self._solve_what_is_due(method, step, steps)
                solved = time.monotonic()
                figures = self._take_step(method, step, steps)
                forecast.after_solves(solves, solved - started)
                forecast.after_step(time.monotonic() - solved)
                advance(f"loss {figures.loss:.3f}, {method.score_name} {figures.score:.1%}")
                yield self.state
        release_memory()
        if self._objective.loss and not self._had_gradient:
            raise UnusableLoss("had a gradient of 0 at every step; look for rounding or a comparison in it")

    def gradient(self, method: Method, step: int, done: float) -> tuple[Tensor, StepFigures]:
        """Return the gradient with respect to the phases, and the step's figures. Both are summed over the ranks."""
        phase = self._network.phase
        phase.grad = torch.zeros_like(phase)
        self._network.softness = method.recipe.softness(done)
        try:
            own_figures = method.differentiate(step, done)
        except UnusableLoss:
            self._trace_light()  # in the dark, a sound loss fails too
            raise
        has_gradient = phase.grad.any()  # before the smoothness adds its own
        smoothness = self._design.train.smoothness
        if smoothness != "auto" and smoothness:
            (smoothness / self._ranks.count * roughness(phase)).backward()

        # One exchange between the ranks serves for all.
        own = torch.cat([torch.tensor(own_figures).to(phase), has_gradient[None], phase.grad.flatten()])
        sums = self._ranks.sum(own)
        loss, score, ranks_with_gradient = sums[:3].tolist()
        if not sums.isfinite().all():
            self._trace_light()
            raise self._overflow(step)
        if ranks_with_gradient:
            self._had_gradient = True
        elif not self._light_was_traced:  # it may be no more than one batch of black pictures
            self._trace_light()
        return sums[3:].view_as(phase), StepFigures(loss, score)

    def _solve_what_is_due(self, method: Method, step: int, steps: range) -> int:
        """Give the method the latest solves of Maxwell's equations, and return how many are new."""
        if not self._finish:
            return 0
        since = -math.inf if step == steps.start else step / steps.stop
        done = (step + 1) / steps.stop
        self._network.softness = method.recipe.softness(done)
        self._finish.renew(self._network, since, done, self._ranks)
        method.difference = self._finish.difference
        return self._finish.solves_between(since, done)

    def _seconds_per_solve(self, method: Method) -> float:
        if not self._finish:
            return 0
        side_by_side = solves_at_once(self._geometry) * self._ranks.count
        return Cost.of(self._geometry, method.recipe.mesh_fineness).seconds / side_by_side

    def _seconds_left(self, forecast: Forecast) -> float:
        steps = _steps(self._design, self._restart)
        taken = steps.start + self.state.step
        solves = self._finish.solves_between(taken / steps.stop, 1) if self._finish else 0
        return forecast.seconds_left(solves)

    def _take_step(self, method: Method, step: int, steps: range) -> StepFigures:
        """Move the phases. The state is replaced last, so that an interrupted step leaves the old one whole."""
        network = self._network
        recipe = method.recipe
        done = (step + 1) / steps.stop
        gradient, figures = self.gradient(method, step, done)

        if self._restart:
            gradient[list(self._restart.frozen)] = 0
        if self._design.layers.cell:
            gradient = _mean_over_cells(gradient, self._design.layers.cell)
        parameter = self._adam.parameter.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(recipe.phase(parameter, network.top_phase), parameter, gradient)
        rate = recipe.peak_rate * recipe.rate(step, steps)
        adam = adam_step(self._adam, gradient, rate, self.state.step + 1, recipe)
        network.phase.data.copy_(recipe.phase(adam.parameter, network.top_phase))
        if recipe.trains_phase:
            network.keep_in_range(recipe.may_wrap(done, self._geometry))
            adam.parameter.copy_(network.phase.data)

        facts = {"learning_rate": recipe.peak_rate, "device": network.phase.device.type, "ranks": self._ranks.count}
        self._adam = adam
        self.state = Checkpoint(
            phase=adam.parameter.numpy(force=True),
            first_moment=adam.first_moment.numpy(force=True),
            second_moment=adam.second_moment.numpy(force=True),
            curve=np.append(self.state.curve, [figures], axis=0),
            memory=method.memory,
            facts=method.facts | facts,
            solved=self._finish.solved if self._finish else self.state.solved,
        )
        return figures

    def _announcement(self, method: Method) -> str:
        clauses = [f"Training {self._network.model} plates on {method.description}"]
        if self._design.train.errors:
            clauses.append("against the workshop's errors")
        if self._finish:
            clauses.append("finishing on Maxwell's equations")
        if self._ranks.count > 1:
            clauses.append(f"on {self._ranks.count} ranks")
        return ", ".join(clauses)

    def _trace_light(self) -> None:
        """Raise `Untrainable` if the plates as they stand, without errors, bring no usable light to the detectors."""
        self._light_was_traced = True
        assembly = self._network.assembly.by_line[0]
        objects = self._objective.probe(self._design, assembly.between_masks.geometry)
        require_light(assembly.between_masks, objects, list(assembly.masks(self._network.relief().detach())))

    def _overflow(self, step: int) -> Exception:
        """Blame what changes from step to step, since the design's own light has been found sound.

        The learning rate is never the cause: a phase of any size gives a finite loss.
        """
        problem = f"the gradient is not finite at step {step + 1}"
        if self._design.train.errors:
            fix = "look for a wrong unit among them, here or in [process]"
            return Untrainable("train.errors", f"{problem}, with errors too large to simulate; {fix}")
        if self._design.train.fill < 1:
            return Untrainable("train.fill", f"{problem}, with so few pixels open; raise this")
        if self._objective.loss:
            return UnusableLoss(f"{problem}, since the loss is too steep for single precision; scale it down")
        return Untrainable("train", f"{problem}, though light reaches the detectors; please report this as a bug")


def _steps(design: Design, restart: Restart | None) -> range:
    """Return the numbers of a run's steps. A retraining takes only the last part of them."""
    first = int(RETRAINS_FROM * design.train.steps) if restart else 0
    return range(first, design.train.steps)


def _stored_state(checkpoint: Path, steps: range, progress: Progress) -> Checkpoint | None:
    state = Checkpoint.load(checkpoint)
    if state:
        progress.note(f"Resuming from step {state.step} of {len(steps)}")
    elif checkpoint.exists():
        progress.warn(f"{checkpoint} is damaged; training starts again")
    return state


def _finish_with_checkpoints(run: Run, checkpoint: Path, progress: Progress) -> None:
    """Store the state every few seconds, and when the run ends for any reason."""
    saved_at = -math.inf
    try:
        for state in run.advance(progress):
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                state.save(checkpoint)
                saved_at = time.monotonic()
    finally:
        run.state.save(checkpoint)


@shareable
def _follow(
    design: Design,
    geometry: Geometry,
    objective: Objective,
    restart: Restart | None,
    state: Checkpoint | None,
    ranks: Ranks,
) -> None:
    """Do another rank's part of the first rank's run."""
    Run(design, geometry, objective, restart, state, ranks).finish(Progress(False))
