"""Training layers to form an image of each object of a data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.geometry import Geometry
from d2fab.design.placed import draw_for_training
from d2fab.design.schema import Design, Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import Ranks
from d2fab.tasks.correlation import DARK, correlation, power_in_picture
from d2fab.tasks.image import Image
from d2fab.train.basis_search import search_basis
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.diagnosis import brightest_object
from d2fab.train.method import Method, StepFigures, gradient_of
from d2fab.train.network import Network
from d2fab.train.objective import Objective
from d2fab.train.own_loss import OwnLoss, UnusableLoss
from d2fab.train.process_errors import ProcessErrors
from d2fab.train.recipe import Imaging, recipe_for

_OBJECTS_A_PART = 4  # they share a diffuser, and go through the layers at once
_LEAST_EFFICIENCY_WEIGHT = 0.02  # a correlation would be content with no light at all


def objects_and_greys(design: Design, geometry: Geometry, pictures: NDArray[np.uint8]) -> tuple[Tensor, Tensor]:
    """Return pictures as upright objects, and the greys that their images should have, both as [count, rows, cols]."""
    plane = ObjectPlane(geometry.grid, design.input, Robustness())
    as_greys = replace(plane, input=design.input.model_copy(update={"encoding": "amplitude"}))
    pictures = np.ascontiguousarray(pictures)
    poses = plane.draw_poses(len(pictures), np.random.default_rng(0))  # without ranges, they are all the same
    return plane.place(pictures, poses, plane.window), as_greys.place(pictures, poses, plane.window)


@dataclass(frozen=True)
class Images(Objective):
    """Make the intensity behind the layers follow the grey of each picture in `split`."""

    task: Image
    split: Split
    loss: OwnLoss | None = None

    def choose_method(self, design: Design, network: Network, ranks: Ranks, progress: Progress) -> Method:
        """Return the only method."""
        if self.loss:
            raise UnusableLoss("a design that forms images has no labels; train a d2fab.Network in your own loop")
        return OnImagedObjects(self.task, ClassifierSetup(design, self.split, network, ranks, None))

    def probe(self, design: Design, geometry: Geometry) -> Tensor:
        """Return the object that passes most light."""
        return brightest_object(design, Beamline(geometry), self.split)

    @property
    def facts(self) -> dict[str, object]:
        """How many pictures are trained on."""
        return {"images": len(self.split)}


class OnImagedObjects(Method):
    """Each step sends a small batch through the layers, in parts that each meet a diffuser of their own."""

    def __init__(self, task: Image, setup: ClassifierSetup) -> None:
        geometry = setup.network.geometry
        self._setup = setup
        self._sensor = task.sensor(geometry)
        self._errors = ProcessErrors(setup.design, setup.network)
        self._efficiency_weight = _LEAST_EFFICIENCY_WEIGHT + float(setup.design.train.efficiency)
        self.recipe = recipe_for(setup.design.train, Imaging)
        self.score_name = task.score.name
        self.facts = {"method": "images", "batch": self.recipe.batch}
        self.description = f"{task.subject(geometry)}, {self.recipe.batch} a step"

    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add the gradient that comes through this rank's share of the step's parts."""
        setup = self._setup
        batch = self.recipe.batch
        assembly, relief, _ = self._errors.draw(step)
        if self.recipe.slices(done):
            layers = relief
            system_of: Callable[[Tensor], DesignSystem] = assembly.whole
        else:
            layers = assembly.masks(relief)
            system_of = assembly.of_masks
        leaf = layers.detach().requires_grad_()  # gathers the gradients of all parts

        chosen = generator(setup.design.seed, Stream.STEP, step).integers(len(setup.split), size=batch)
        parts = list(enumerate(np.array_split(chosen, -(-batch // _OBJECTS_A_PART))))
        total_loss = 0.0
        total_score = 0.0
        for number, part in parts[setup.ranks.share]:
            system = system_of(leaf).with_draw(draw_for_training(step * len(parts) + number))
            loss, score = self._loss(system, setup.split.pictures[part])
            (loss / batch).backward()
            total_loss += loss.item() / batch
            total_score += score / batch
        layers.backward(gradient_of(leaf))
        return StepFigures(total_loss, total_score)

    def strongest_inputs(self, count: int) -> Tensor:
        """Return the objects' leading basis images."""
        rng = generator(self._setup.design.seed, Stream.BASIS_IMAGES)
        return search_basis(self._setup, count, rng).weighted(count)

    def _loss(self, system: DesignSystem, pictures: NDArray[np.uint8]) -> tuple[Tensor, float]:
        """Return the sums of the loss and of the correlation over some pictures."""
        network = self._setup.network
        placed = objects_and_greys(self._setup.design, network.geometry, pictures)
        objects, greys = (each.to(network.phase.device) for each in placed)
        images = system.detectors.picture(self._with_difference(objects, system.on_detectors(objects)), self._sensor)
        correlations = correlation(images, greys)
        # The logarithm rewards each doubling alike, so it needs no measure of the light that went in.
        light = power_in_picture(images, greys).clamp_min(DARK).log()
        return (1 - correlations - self._efficiency_weight * light).sum(), correlations.sum().item()
