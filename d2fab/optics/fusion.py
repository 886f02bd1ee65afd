"""Finds the runs of thin elements and free space in a system, and takes light through each run in one go.

Single precision on the CPU runs on the compiled kernel, and everything else on plain torch. The reference for both is
to call the elements one after another.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from d2fab.optics.cascade import TorchCascade
from d2fab.optics.constant import Constant
from d2fab.optics.elements.base import Element, Transmission, acts_as, sampled
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.elements.onto_plane import OntoPlane
from d2fab.optics.field import Field, Plane
from d2fab.optics.kernel.loading import fused_cascade
from d2fab.optics.pixels import centred, window_pixels
from d2fab.optics.propagation import adjoint_response
from d2fab.optics.recompute import recomputed

if TYPE_CHECKING:
    from d2fab.optics.kernel.fused import FusedCascade


@dataclass(frozen=True)
class Step:
    """Any thin elements on one plane, and the free space behind them."""

    transmissions: Sequence[Transmission]
    space: FreeSpace

    def mask(self, plane: Plane) -> Tensor:
        """Return the product of the transmissions, as [rows, cols]."""
        if not self.transmissions:
            return torch.ones(plane.shape, dtype=plane.dtype, device=plane.device)
        return reduce(torch.mul, (sampled(transmission, plane) for transmission in self.transmissions))


@dataclass(frozen=True)
class FusedRun:
    """Steps that follow one another. It can be called as an element can."""

    steps: Sequence[Step]

    def __call__(self, field: Field) -> Field:
        """Return the light behind the last step."""
        plane = field.plane
        leaving = self.carry(field.values.reshape(-1, *plane.shape), plane)
        return field.with_values(leaving.reshape(field.values.shape))

    def adjoint(self, field: Field) -> Field:
        """Return the light sent back to the first step."""
        plane = field.plane
        everywhere = window_pixels(plane.grid).on(plane.device)
        light = field.values.reshape(-1, len(everywhere))
        clear = light.new_ones(1, *plane.shape)
        for step in reversed(self.steps):
            light = _cascade([step.space], plane, backwards=True)(light, clear, everywhere, everywhere)
            if step.transmissions:
                light = light * step.mask(plane).conj().flatten()
        return field.with_values(light.reshape(field.values.shape))

    def carry(
        self, values: Tensor, plane: Plane, pixels: Constant | None = None, most_fields: int | None = None
    ) -> Tensor:
        """Return the light behind the last step, as [batch, pixels]. The arguments are those of `carry_through`."""
        masks = [step.mask(plane) for step in self.steps]
        fixed = len(list(takewhile(lambda mask: not mask.requires_grad, masks)))
        stacked = torch.stack(masks)
        inlet = window_pixels(plane.grid, *plane.grid.margins(values.shape)).on(plane.device)
        outlet = (pixels or window_pixels(plane.grid)).on(plane.device)
        cascade = _cascade([step.space for step in self.steps], plane)
        through = partial(cascade, inlet=inlet, outlet=outlet, fixed=fixed)
        fields = values.flatten(1)
        if most_fields is None or len(fields) <= most_fields:
            return through(fields, stacked)
        # There is room to keep only one part for the gradient. That is the last, which is the first to go back.
        earlier = [recomputed(through, part, stacked) for part in fields[:-most_fields].split(most_fields)]
        return torch.cat([*earlier, through(fields[-most_fields:], stacked)])


def fuse(elements: Iterable[Element]) -> list[FusedRun | Element]:
    """Return the elements in order, with each longest run of thin ones and free space joined into a `FusedRun`."""
    sections: list[FusedRun | Element] = []
    for item in _steps(elements):
        if not isinstance(item, Step):
            sections.append(item)
        elif sections and isinstance(sections[-1], FusedRun):
            sections[-1] = FusedRun([*sections[-1].steps, item])
        else:
            sections.append(FusedRun([item]))
    return sections


def carry_through(
    elements: Iterable[Element],
    values: Tensor,
    plane: Plane,
    pixels: Constant | None = None,
    most_fields: int | None = None,
) -> Tensor:
    """Return the light behind some elements, as [batch, pixels]. Its square is power, in units of a pixel of `plane`.

    Only the last element may lead onto another grid. Where the elements begin or end with a run, the whole field is
    never stored at that end.

    Args:
        elements: In the order that the light meets them.
        values: The real or complex light [batch, r, c], on the whole grid or on its centre. The rest is dark.
        plane: The grid and the wavelength, and the processor and precision to work in.
        pixels: The flat indices of the samples that are wanted. By default, all of them.
        most_fields: How many fields a run may keep for the gradient. A larger batch is computed again in parts.
    """
    sections = fuse(elements)
    for section in sections:
        if isinstance(section, OntoPlane):
            field = plane.field(centred(values, plane.grid))
            arrived = section(field).values.flatten(1) if pixels is None else section.on_samples(field, pixels)
            return arrived * (section.grid.pitch / plane.pitch)
        if not isinstance(section, FusedRun):
            values = section(plane.field(centred(values, plane.grid))).values
        elif section is sections[-1]:
            return section.carry(values, plane, pixels, most_fields)
        else:
            values = section.carry(values, plane, None, most_fields).unflatten(1, plane.shape)
    return values.flatten(1) if pixels is None else values.flatten(1)[:, pixels.on(plane.device)]


def _steps(elements: Iterable[Element]) -> Iterator[Step | Element]:
    """Yield each free space as a step with the thin elements just before it, and every other element as it is."""
    waiting: list[Element] = []
    transmissions: list[Transmission] = []
    for element in elements:
        transmission = element.fusable_transmission()
        if transmission:
            waiting.append(element)
            transmissions.append(transmission)
            continue
        if isinstance(element, FreeSpace) and acts_as(element, FreeSpace):
            yield Step(transmissions, element)
        else:
            yield from waiting
            yield element
        waiting = []
        transmissions = []
    yield from waiting


def _cascade(spaces: Sequence[FreeSpace], plane: Plane, backwards: bool = False) -> "FusedCascade | TorchCascade":
    """Return what takes light through a mask before each of these spaces.

    The first space keeps it. Systems that share their free space, as the steps of training do, thus share its tables.
    """
    propagations = tuple(space.propagation(plane) for space in spaces)
    suits_kernel = plane.device.type == "cpu" and plane.dtype == torch.complex64

    def make_responses() -> list[Tensor]:
        distinct = {each: each.response(plane.grid, plane.wavelength) for each in dict.fromkeys(propagations)}
        if backwards:
            distinct = {each: adjoint_response(response) for each, response in distinct.items()}
        return [distinct[each] for each in propagations]

    def make() -> "FusedCascade | TorchCascade":
        compiled = fused_cascade(make_responses) if suits_kernel else None
        return compiled or TorchCascade(make_responses())

    return spaces[0].transfers.get((propagations, plane.grid, plane.wavelength, suits_kernel, backwards), make)
