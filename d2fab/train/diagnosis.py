"""Why training has no gradient: where, on its way from the object, the light is lost or grows without bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.design.schema import Design, Robustness
from d2fab.errors import Untrainable
from d2fab.optics.beamline import Beamline
from d2fab.optics.elements.base import Element
from d2fab.optics.pixels import centred

# In the detectors' unit, where an open pixel passes 1. A gradient goes as 1 / power, and single precision ends at 1e38.
FAINTEST_POWER = 1e-30

_PICTURES_TO_TRY = 500


@dataclass(frozen=True)
class _Cause:
    """A key of the design, and what to say if the light is lost through it."""

    key: str
    problem: str


_BEAM = _Cause("light.waist", "the beam is so narrow that it misses the objects; widen it, or remove this key")
_GAPS = _Cause("layers.spacing", "the light spreads out of the window; shorten the gaps, or add layers.pixels")
_ELEMENTS = _Cause("elements", "a fixed element blocks the light; widen it, or remove it")
_DETECTORS = _Cause("detectors.size", "the light misses the detectors; make them larger, or move them into the beam")


def brightest_object(design: Design, beamline: Beamline, split: Split) -> Tensor:
    """Return the object [1, rows, cols] that passes most light, from a sample of the pictures.

    Raises:
        Untrainable: If all of them are opaque.
    """
    spread = np.linspace(0, len(split) - 1, min(len(split), _PICTURES_TO_TRY)).astype(np.intp)
    pictures = split.pictures[spread]
    if design.input.colour:  # some wavelength meets the brightest channel
        pictures = pictures.max(axis=3)
    plane = ObjectPlane(beamline.geometry.grid, design.input, Robustness())
    chunks = plane.draw(pictures, np.random.default_rng(0))  # without ranges, the poses are all the same
    brightest = max((chunk[chunk.abs().sum((1, 2)).argmax()] for chunk in chunks), key=_power)
    if brightest.any():
        return brightest[None]
    black_is_opaque = design.input.encoding == "amplitude"
    if black_is_opaque and not pictures.any():
        raise Untrainable("input.dataset", "the pictures are black, so no light passes; check them, and input.invert")
    if black_is_opaque and design.input.threshold:
        level = f"the brightest grey is {pictures.max() / 255:.2g}"
        raise Untrainable("input.threshold", f"no light passes, since no object reaches this ({level}); lower it")
    raise Untrainable("input.size", "no light passes, since the objects fall between the samples; make them larger")


@torch.no_grad()
def require_light(beamline: Beamline, objects: Tensor, masks: Sequence[Tensor] = ()) -> None:
    """Follow the light of `objects` [count, rows, cols] through `masks` to the detectors, or else to plate 1.

    Raises:
        Untrainable: If its power leaves the range of single precision. The part that changed it most is blamed.
    """
    decibels: dict[_Cause, float] = {}
    for cause, change in _changes(beamline, objects, masks):
        decibels[cause] = decibels.get(cause, 0) + change
    total = sum(decibels.values())
    limit = -10 * math.log10(FAINTEST_POWER)  # in decibels, as the total is
    if total > limit:  # nothing amplifies light but a response that is sampled too coarsely
        problem = 'Rayleigh-Sommerfeld aliases in these gaps, so that the light grows without bound; use "auto"'
        raise Untrainable("layers.propagation", problem)
    arriving = 10 * math.log10(_power(objects)) + total
    if arriving < -limit:
        worst = min(decibels, key=decibels.__getitem__)
        amount = "no light" if math.isinf(total) else f"only 1e{total / 10:.0f} of the light"
        raise Untrainable(worst.key, f"{amount} arrives, because {worst.problem}")


def _changes(beamline: Beamline, objects: Tensor, masks: Sequence[Tensor]) -> Iterator[tuple[_Cause, float]]:
    """Yield each part in turn, with what it does to the power in decibels, until the light is gone."""
    steps: list[tuple[_Cause, Callable[[Tensor], Tensor]]] = [
        (_BEAM, beamline.beam.mul),
        *_steps_across(beamline, 0),
    ]
    layers = _Cause(*beamline.geometry.hardware.loss_of_light)
    for gap, mask in enumerate(masks, start=1):
        steps.append((layers, mask.cpu().mul))
        steps += _steps_across(beamline, gap)
    if masks:
        steps.append((_DETECTORS, beamline.detectors.coverage().sqrt().mul))
    light = centred(objects.cpu(), beamline.geometry.grid).to(torch.complex128)
    for cause, step in steps:
        # Each step starts from unit power, so that it cannot underflow for the fault of those before it.
        light = step((light / math.sqrt(_power(light))).to(torch.complex64)).to(torch.complex128)
        power = _power(light)
        if not 0 < power < math.inf:
            yield cause, -math.inf if power == 0 else math.inf
            return
        yield cause, 10 * math.log10(power)


def _steps_across(beamline: Beamline, gap: int) -> list[tuple[_Cause, Callable[[Tensor], Tensor]]]:
    """Return the free space and the fixed elements of one gap, each with the cause that it stands for."""

    def through(element: Element, light: Tensor) -> Tensor:
        arrived = element(beamline.plane(light).field(light))
        return arrived.values * (arrived.pitch / beamline.geometry.grid.pitch)  # its square stays a power

    return [(_ELEMENTS if each in beamline.names else _GAPS, partial(through, each)) for each in beamline.gaps[gap]]


def _power(fields: Tensor) -> float:
    """Return the sum of |field|², in double precision."""
    return float(fields.abs().double().square().sum())
