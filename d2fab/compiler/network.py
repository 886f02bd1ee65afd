"""A design's layers as a torch module that the user can train, and the way back from it to a build."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.compiler.objects import checked_objects, place_pictures
from d2fab.compiler.plan import Plan, make_plan
from d2fab.compiler.stored import Stored
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.source import source_of
from d2fab.errors import InputError
from d2fab.optics import Field
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.stray import corrected
from d2fab.train import network
from d2fab.train.classification import hold_out_validation
from d2fab.train.fixed_inputs import input_fields
from d2fab.train.loop import starting_levels

Pictures = tuple[NDArray[np.uint8], NDArray[np.int64]]

# The keys to look at, by the part of a geometry that differs.
_KEYS_OF_PART = {
    "grid": "layers.pixels or layers.pitch",
    "plate": "the material, the wavelength, layers.thickness, layers.bits or the print layer",
    "gaps": "layers.count or layers.spacing",
    "methods": "layers.propagation",
    "slants": "device.incidence or the carrier",
    "object_size": "input.size",
    "primaries": "input.colour",
}


class Network(network.Network):
    """A design's layers as a `torch.nn.Module`, from objects [batch, rows, cols] to powers [batch, detectors].

    It starts untrained. Its one parameter is `phase`, and any torch optimiser can train it. The light always sees the
    nearest levels, in the plate model of `train.model`. Give the trained network to `d2fab.build`.

    Args:
        design: A `Design`, a dict of its tables, or the path of a design file.

    Raises:
        InputError: If the design is not valid, or has no layers to train.

    Example:
        >>> network = d2fab.Network(design)
        >>> pictures, labels = network.training_set()
        >>> scores = network.scores(network(network.objects(pictures[:64])))
    """

    def __init__(self, design: Design | Mapping[str, Any] | str | PathLike[str]) -> None:
        from d2fab.compiler.stages import layer_stages_for  # the stages import this module

        plan = make_plan(source_of(design)).for_new_layers()
        layer_stages_for(plan.design, InputError(f"{plan.source}: a design with [unitary] has no layers to train"))
        super().__init__(plan.geometry, starting_levels(plan.design, plan.geometry), plan.design.train.model)
        self._plan = plan
        self._difference: MaxwellDifference | None = None

    @classmethod
    def _of_build(cls, stored: Stored, judged: Judged) -> Self:
        """Return a build's levels, for light that meets them as it does the `judged` stack."""
        geometry = stored.plan.geometry.with_errors(judged.stack.geometry.bench)
        geometry = dataclasses.replace(geometry, lines=judged.stack.geometry.lines)
        shown = judged.stack.geometry.plate  # modulators absorb nothing, and have no substrate
        plate = dataclasses.replace(geometry.plate, kappa=shown.kappa, substrate=shown.substrate)
        stack = dataclasses.replace(
            judged.stack, geometry=dataclasses.replace(geometry, plate=plate), thickness=stored.thickness
        )
        trained = cls.__new__(cls)
        network.Network.__init__(trained, stack.geometry, stored.levels, stack.model, stored.kept, stack.samples)
        trained.assembly = stack.assemble()
        trained._plan = stored.plan
        trained._difference = judged.difference
        return trained

    def system(self) -> DesignSystem:
        """Return the optical system of the layers as they are now, with what a build's solves have added to it."""
        return corrected(super().system(), self._difference)

    def forward(self, objects: Tensor) -> Tensor:
        """Return the detectors' powers [batch, detectors], in units of what one open pixel passes.

        Args:
            objects: Real or complex transmissions [batch, rows, cols] on the layers' grid, as `objects` gives them.
                With `input.colour`, they may be [batch, 3, rows, cols].
        """
        return super().forward(checked_objects(self.geometry, objects))

    def fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light of `objects` at every plane, in the order that it gets there.

        The names are "object", then "before layer 1", "behind layer 1", "before lens 1" and so on, then "detectors".
        Each `Field` is [batch, rows, cols] and differentiable. Between thick plates of wide pixels its pitch may be
        finer than the layers'.
        """
        return super().fields(checked_objects(self.geometry, objects))

    def scores(self, powers: Tensor) -> Tensor:
        """Return the class scores [batch, classes] of the detectors' powers. The largest is the predicted class.

        Raises:
            InputError: If the detectors are a camera that has no head yet.
        """
        if self.geometry.camera and not self.geometry.head:
            raise InputError(
                "an untrained hybrid network has no head; put one of your own behind its powers, such as "
                "torch.nn.Linear, and d2fab.build will fit one of that kind to the layers that you give it"
            )
        return super().scores(powers)

    def objects(self, pictures: NDArray[np.uint8]) -> Tensor:
        """Place pictures [count, height, width] of 0 to 255 as the design says, as objects [count, rows, cols].

        With `input.colour`, the pictures are [count, height, width, 3], and the objects [count, 3, rows, cols].
        """
        return place_pictures(self._plan.design, self._plan.geometry, pictures).to(self.phase.device)

    def training_set(self) -> Pictures:
        """Return the pictures and labels that d2fab itself would train on. The test set is kept for the report.

        A label is the number of its class's detector, from 0, whatever the class is called.
        """
        return self._split()[0]

    def validation_set(self) -> Pictures:
        """Return the pictures and labels that `train.validation` holds out, on which to choose settings."""
        return self._split()[1]

    def readings(self) -> Tensor:
        """Send the inputs of a design with a [target] through the layers, and return what the task reads.

        The result has a row for each input, and a gradient. For a linear map it is the made matrix, transposed.
        """
        task = self._fixed_input_task()
        inputs = input_fields(task, self.geometry).to(self.phase.device)
        system = self.system()
        gains = self.phase.new_ones(len(self.geometry.detectors))
        return task.scoring(system.geometry).readings(
            system.detectors, system.on_detectors(inputs), gains, self.geometry
        )

    def target_score(self, readings: Tensor) -> Tensor:
        """Return the task's own score of such `readings`, such as the fidelity, as a scalar with a gradient."""
        task = self._fixed_input_task()
        wanted = task.wanted(self.geometry, np.asarray(self._plan.target))
        return task.scoring(self.geometry).score_of(readings, torch.as_tensor(wanted, device=readings.device))

    def _fixed_input_task(self) -> FixedInputTask:
        task = self._plan.design.task
        if not isinstance(task, FixedInputTask):
            raise InputError(
                f"{self._plan.source}: this design has no fixed inputs; call the network on objects instead"
            )
        return task

    def _split(self) -> list[Pictures]:
        design = self._plan.design
        dataset = self._plan.load_data()
        if dataset is None:
            raise InputError(f"{self._plan.source}: a design with a [target] has no data set")
        splits = hold_out_validation(design, dataset.train)
        # The data set is held as bright on dark, but `objects` takes pictures as the user's files have them.
        return [(255 - each.pictures if design.input.invert else each.pictures, each.labels) for each in splits]


def levels_for(plan: Plan, trained: object) -> Levels:
    """Return the levels of a user's network, which must have been made for the same optics as this plan's."""
    if not isinstance(trained, Network):
        raise InputError(f"network: give a d2fab.Network, not {type(trained).__name__}")
    if trained.kept:
        raise InputError("network: it holds plates that are made already, which a new build would not keep")
    if trained.geometry.bench:
        raise InputError("network: it stands on a calibrated bench, which a new build would lack; use Build.retrain")
    if not trained.phase.isfinite().all():
        raise InputError("network: some of its phases are not finite; look for a NaN in your loss, and train again")
    own = trained._plan.geometry
    wanted = plan.for_new_layers().geometry
    differing = [
        part.name
        for part in dataclasses.fields(own)
        if part.compare and getattr(own, part.name) != getattr(wanted, part.name)
    ]
    if not np.array_equal(np.asarray(own.background_phase), np.asarray(wanted.background_phase)):
        differing.append("the carrier or the flatness correction")
    if differing:
        what = _KEYS_OF_PART.get(differing[0], differing[0])
        raise InputError(f"network: it was made for a design that differs in {what}; build it with its own design")
    return trained.levels().numpy(force=True).astype(np.min_scalar_type(wanted.plate.top_level))
