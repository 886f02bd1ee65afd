"""Training a classifier on ordinary minibatches, in which every object goes through the layers."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from d2fab.design.seeds import Stream, generator
from d2fab.train.basis_search import search_basis
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.loss import BatchPart
from d2fab.train.method import Method, StepFigures, gradient_of
from d2fab.train.process_errors import ProcessErrors
from d2fab.train.recipe import recipe_for

_SLICED_AT_ONCE = 8  # objects; the slices keep many fields for the gradient


class OnWholeImages(Method):
    """The plain method, which serves for any objects. Thick plates end their run on true gradients.

    Args:
        setup: The network and its pictures.
        reason: Why this method was chosen, for the progress note.
    """

    score_name = "batch accuracy"

    def __init__(self, setup: ClassifierSetup, reason: str) -> None:
        self._setup = setup
        self._errors = ProcessErrors(setup.design, setup.network)
        self.recipe = recipe_for(setup.design.train)
        self.facts = {"method": "images", "batch": self.recipe.batch}
        self.description = f"whole images, {self.recipe.batch} a step ({reason})"

    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add the gradient that comes through this rank's share of the step's objects."""
        assembly, relief, gains = self._errors.draw(step)
        pinholes = self._errors.pinholes(step)
        sliced = self.recipe.slices(done)
        leaf = relief.detach().requires_grad_()  # gathers the gradients of all parts

        def powers(objects: Tensor) -> Tensor:
            system = assembly.whole(leaf) if sliced else assembly.as_masks(leaf, pinholes)
            return system.detectors.powers(self._with_difference(objects, system.on_detectors(objects))) * gains

        parts = (BatchPart(partial(powers, objects), labels) for objects, labels in self._objects(step, sliced))
        loss = self._setup.loss(self.recipe.batch, self.recipe.sharpness(done), step, self.memory)
        figures = loss.differentiate(parts)
        self.memory = {**self.memory, **loss.learnt}
        relief.backward(gradient_of(leaf))
        return figures

    def strongest_inputs(self, count: int) -> Tensor:
        """Return the leading basis images."""
        return search_basis(self._setup, count, generator(self._setup.design.seed, Stream.BASIS_IMAGES)).weighted(count)

    def _objects(self, step: int, sliced: bool) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield this rank's share of a step's objects with their labels, as many at a time as there is room for."""
        for objects, labels in self._setup.objects(step, self.recipe.batch):
            at_once = _SLICED_AT_ONCE if sliced else len(objects)
            yield from zip(objects.split(at_once), labels.split(at_once), strict=True)
