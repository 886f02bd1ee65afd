"""Training a classifier on the objects' basis images, which are their leading singular vectors.

The layers are linear in the field. If an object is Σ cₖ bₖ, its field on the detectors is Σ cₖ T(bₖ). So only the basis
images bₖ go through the layers, and the powers of thousands of objects follow from one matrix product. The plain
reference is `OnWholeImages`. The design's keys and the report call basis images "modes".
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from torch import Tensor

from d2fab.data.basis import BasisImages
from d2fab.design.memory import fields_per_pass, pool_bytes
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.mixing import Mixer, objects_per_product
from d2fab.runtime.progress import Progress
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.correction import Correction, PowerFactor
from d2fab.train.latest_fields import LatestFields, turns_a_step
from d2fab.train.loss import BatchPart
from d2fab.train.method import Method, StepFigures, gradient_of
from d2fab.train.pool import Pool
from d2fab.train.process_errors import ProcessErrors
from d2fab.train.recipe import errors_are_mild, recipe_for_basis_images

_FIRST_SHARE = 0.2  # of the basis images, at the first step
_STEPS_PER_CORRECTION = 4  # which share the work of setting the slices up
_OTHER_WORK = 150  # the rest of a step takes about as long as this many basis images
_FAINTEST = 1e-5  # of the strongest one's energy: below it, a basis image is rounding and must not be favoured


class _Simulated(NamedTuple):
    """The light [basis images, pixels] on the detectors, and what takes its gradient back through the layers."""

    fields: Tensor
    carry_back: Callable[[Tensor], object]


class OnBasisImages(Method):
    """The quick method, for objects that a few basis images describe well."""

    score_name = "batch accuracy"

    def __init__(self, setup: ClassifierSetup, basis: BasisImages, progress: Progress) -> None:
        design = setup.design
        self._setup = setup
        self._basis = basis
        self._errors = ProcessErrors(design, setup.network)
        self.recipe = recipe_for_basis_images(design)
        self._sizes = basis.sizes
        self._emphasis = _emphasis(self._sizes, self.recipe.whitening)

        self._batch = self.recipe.batch
        if design.train.batch == "auto":
            self._batch = min(self._batch, len(setup.split))
        room = pool_bytes(setup.network.geometry.machine)
        self._pool = Pool(
            setup.plane, setup.split, basis, design.train.steps, self._batch, room, design.seed, setup.ranks
        )
        self._pool.fill_for(0, progress)

        energy = min(float(basis.kept[-1]), 1)
        self.facts = {"method": "modes", "batch": self._batch, "modes": len(basis), "energy": energy}
        self.description = (
            f"{len(basis)} basis images ({energy:.1%} of the objects' energy), {self._batch} images a step"
        )

    def differentiate(self, step: int, done: float) -> StepFigures:
        """Add the gradient that comes through this rank's share of the basis images.

        The ranks share the work in two ways: first each has some of the basis images, and then some of the objects.
        """
        ranks = self._setup.ranks
        detectors = self._setup.network.detectors
        kind = self._basis.fields.dtype  # of the coefficients: real or complex

        # Send the basis images to the detectors.
        count = self._count(done)
        assembly, relief, gains = self._errors.draw(step)
        system = assembly.as_shifted_masks(relief, self._errors.pinholes(step))
        simulate = self._simulate_in_turn if done <= self.recipe.takes_turns_until else self._simulate_all
        fields, carry_back = simulate(system, step, count)
        factor = None
        if self.recipe.corrects(done):
            fields, factor = self._corrected(fields, step)
        fields = fields.detach().requires_grad_()

        # Mix those fields into the objects' powers, and find the gradient with respect to the quadratic forms.
        traced = Mixer.of_strongest(detectors, fields, kind, self._sizes[:count])
        mixer = Mixer(traced.forms.detach().requires_grad_())

        def powers(coefficients: Tensor) -> Tensor:
            scale = gains if factor is None else gains * factor(coefficients)
            return mixer(coefficients) * scale

        batch = self._pool.batch(step, count, objects_per_product(mixer.forms))
        parts = (BatchPart(partial(powers, coefficients), labels) for coefficients, labels in batch)
        loss = self._setup.loss(self._batch, self.recipe.sharpness(done), step, self.memory)
        figures = loss.differentiate(parts)
        self.memory = {**self.memory, **loss.learnt}

        # Carry that gradient back to the fields, and through the layers.
        traced.forms.backward(gradient_of(mixer.forms))
        carry_back(ranks.sum(gradient_of(fields)) * self._emphasis[:count, None])
        return figures

    def strongest_inputs(self, count: int) -> Tensor:
        """Return the leading basis images."""
        return self._basis.weighted(count)

    def work(self, done: float) -> float:
        """Count the basis images that a step simulates."""
        count: float = self._count(done)
        if done <= self.recipe.takes_turns_until:
            count = min(count, turns_a_step(len(self._basis)))
        return count + _OTHER_WORK

    def _count(self, done: float) -> int:
        """Return how many basis images the objects are made of. Early steps are coarse, so weak ones join late."""
        return min(math.ceil(len(self._basis) * (_FIRST_SHARE + done)), len(self._basis))

    def _simulate_all(self, system: DesignSystem, step: int, count: int) -> _Simulated:
        ranks = self._setup.ranks
        self.memory = {name: kept for name, kept in self.memory.items() if name != "latest"}  # the turns are over
        own_fields = self._on_detectors(system, slice(count))
        return _Simulated(ranks.joined(own_fields, count), lambda gradient: own_fields.backward(gradient[ranks.share]))

    def _simulate_in_turn(self, system: DesignSystem, step: int, count: int) -> _Simulated:
        """Simulate the images whose turn it is, and take the others' light from earlier steps."""
        ranks = self._setup.ranks
        latest = self._latest
        due = latest.due(step, count)
        own = due[ranks.share]
        own_fields = self._on_detectors(system, due)
        fields = latest.renew(due, ranks.joined(own_fields, len(due)), count)
        self.memory = {**self.memory, "latest": fields.numpy(force=True)}
        weights = latest.gradient_weights[own, None]
        return _Simulated(fields, lambda gradient: own_fields.backward(gradient[own] * weights))

    def _on_detectors(self, system: DesignSystem, due: Tensor | slice) -> Tensor:
        """Return the field on the detectors for this rank's share of the basis images that are `due`."""
        share = self._setup.ranks.share
        if self._incident is None:
            return system.on_detectors(self._basis.fields[due][share])
        return system.from_first_layer(self._incident[due][share])

    def _corrected(self, fields: Tensor, step: int) -> tuple[Tensor, PowerFactor | None]:
        """Correct the equivalent masks by the slices: in their fields, or else by a factor for their powers."""
        network = self._setup.network
        correction = self._correction
        if step % _STEPS_PER_CORRECTION == 0 or not len(correction.fields):
            since = self.recipe.travel(step - _STEPS_PER_CORRECTION)
            until = self.recipe.travel(step)
            correction.renew(network.assembly, network.made_relief().detach(), since, until, self._setup.ranks)
            self.memory = {**self.memory, "correction": correction.fields.numpy(force=True)}
        if self.difference:
            correction.heed(self.difference)
        if self._setup.design.train.errors and not errors_are_mild(self._setup.design):
            return fields, correction.power_factor(len(fields))
        if self._errors.vary:
            return fields + correction.difference_in_phase_with(fields.detach()), None
        return fields + correction.difference(len(fields)), None

    # These two are made at their first use, by when a resumed run has put its `memory` back.
    @cached_property
    def _latest(self) -> LatestFields:
        return LatestFields(self._sizes, self.memory.get("latest"))

    @cached_property
    def _correction(self) -> Correction:
        return Correction(self._basis, self._setup.network.detectors, self.memory.get("correction"))

    @cached_property
    def _incident(self) -> Tensor | None:
        """The light that meets the first layer, which only process errors change. It is kept if there is room."""
        beamline = self._setup.network.assembly.between_masks
        has_room = len(self._basis) <= fields_per_pass(beamline.geometry)  # which allows a field more than the layers
        if self._errors.vary or beamline.geometry.lines or not has_room:
            return None
        return beamline.on_first_layer(self._basis.fields)


def _emphasis(sizes: Tensor, whitening: float) -> Tensor:
    """Return the factor (Eₖ / E₀)^−whitening for the gradient of each basis image, whose energy is Eₖ."""
    return (sizes / sizes[0]).square().clamp_min(_FAINTEST) ** -whitening
