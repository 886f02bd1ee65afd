"""Training a classifier in light that is not coherent.

Each object would take a field for each of its pixels or coherent modes. So a step finds the layers' matrix once, most
often by sending the detectors' samples backwards, and the powers of all its objects follow from that. The plain
reference is `OnWholeImages`.
"""

from functools import partial

import torch
from torch import Tensor

from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import power_ratio
from d2fab.optics.matrix import Matrix
from d2fab.optics.mixed.coherent_modes import coherent_modes
from d2fab.optics.mixed.incoherent import IncoherentSystem, quickest_matrix
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.loss import BatchPart
from d2fab.train.method import Method, StepFigures, gradient_of
from d2fab.train.process_errors import ProcessErrors
from d2fab.train.recipe import Incoherent, recipe_for

_FEWEST_OBJECTS = 100
_CORRECTIONS = 8  # in a run


class ThroughMatrix(Method):
    """Thick plates are equivalent masks here. Late in the run, a factor from the slices corrects each power."""

    score_name = "batch accuracy"

    def __init__(self, setup: ClassifierSetup) -> None:
        design = setup.design
        self._setup = setup
        self._errors = ProcessErrors(design, setup.network)
        self._length = design.light.coherence
        self._window = setup.plane.window
        self.recipe = recipe_for(design.train, Incoherent)
        modes = len(coherent_modes(self._window, self._length).values) if self._length else 1
        self._batch = self.recipe.batch
        if design.train.batch == "auto":
            self._batch = min(max(self._batch // modes, _FEWEST_OBJECTS), len(setup.split))
        self.facts = {"method": "images", "batch": self._batch}
        light = f"{modes} coherent modes" if self._length else "incoherent light"
        self.description = f"whole images in {light}, {self._batch} a step"

    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add the gradient that comes through this rank's share of the step's objects."""
        assembly, relief, gains = self._errors.draw(step)
        system = assembly.as_masks(relief, self._errors.pinholes(step))
        assert isinstance(system, IncoherentSystem)
        traced = self._matrix_of(system)
        leaf = traced.detach().requires_grad_()  # gathers the gradients of all parts
        correction = self._correction(step) if self.recipe.corrects(done) else None

        def through(entries: Tensor, objects: Tensor) -> Tensor:
            return system.powers_through(Matrix(entries, self._window), objects)

        def powers(objects: Tensor) -> Tensor:
            by_masks = through(leaf, objects) * gains
            return (
                by_masks
                if correction is None
                else by_masks * power_ratio(*(through(each, objects) for each in correction))
            )

        parts = (
            BatchPart(partial(powers, objects), labels) for objects, labels in self._setup.objects(step, self._batch)
        )
        loss = self._setup.loss(self._batch, self.recipe.sharpness(done), step, self.memory)
        figures = loss.differentiate(parts)
        self.memory = {**self.memory, **loss.learnt}
        traced.backward(gradient_of(leaf))
        return figures

    def strongest_inputs(self, count: int) -> Tensor:
        """Refuse: no few fields stand for this light, so a design with it makes no solves."""
        raise TypeError("Maxwell's equations are solved only for coherent light")

    @torch.no_grad()
    def _correction(self, step: int) -> Tensor:
        """Return the matrices of the slices and of the masks, as they were when they were last renewed."""
        network = self._setup.network
        steps_between = max(self._setup.design.train.steps // (2 * _CORRECTIONS), 1)
        if "correction" not in self.memory or step % steps_between == 0:
            relief = network.made_relief().detach()
            both = (network.assembly.whole(relief), network.assembly.as_masks(relief))
            self.memory = {**self.memory, "correction": torch.stack([*map(self._matrix_of, both)]).numpy(force=True)}
        return torch.from_numpy(self.memory["correction"]).to(network.phase.device)

    def _matrix_of(self, system: DesignSystem) -> Tensor:
        assert isinstance(system, IncoherentSystem)
        return quickest_matrix(system.coherent, self._window).entries
