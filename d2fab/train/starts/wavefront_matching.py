"""Pairs of fields by wavefront matching (Sakamaki et al., J. Lightwave Technol. 25, 3511, 2007).

The inputs are carried forwards to a layer, and the wanted outputs backwards. The layer takes the phase that makes the
two agree best, over all pairs. The layers are visited in turn, there and back.
"""

import torch
from torch import Tensor

from d2fab.optics.beamline import Beamline
from d2fab.optics.system import System
from d2fab.tasks.pairs import Pairs
from d2fab.train.starts import Problem, Start

_SWEEPS = 60
_FLATNESS = 1e-3  # of the mean agreement. It keeps the pixels flat that hardly any light meets.


class WavefrontMatching(Start):
    """All layers share the work."""

    def phases(self, problem: Problem) -> Tensor:
        """Return the phases after the usual number of sweeps."""
        return wavefront_matching(problem, _SWEEPS)


def wavefront_matching(problem: Problem, sweeps: int) -> Tensor:
    """Return the phases after so many sweeps, from flat layers."""
    beamline = problem.beamline
    layers = beamline.geometry.layers
    assert isinstance(problem.task, Pairs), "only they name this method"
    outputs = torch.from_numpy(problem.task.outputs(beamline.geometry))
    masks = torch.ones(layers, *beamline.geometry.grid.shape, dtype=torch.complex64)
    # The light before each layer, and the light that is wanted behind it.
    forwards = {0: problem.light_on(0)}
    backwards = {layers - 1: _behind_last_layer(beamline, forwards[0], outputs)}

    def go_back(layer: int) -> None:
        plane = beamline.plane(masks)
        before = plane.field(backwards[layer] * masks[layer].conj())
        backwards[layer - 1] = System(*beamline.gaps[layer]).adjoint(before).values

    def match(layer: int) -> None:
        agreement = forwards[layer].conj() * backwards[layer]
        turns = (agreement.flatten(1) @ masks[layer].conj().flatten()).sgn()  # each pair may keep a phase of its own
        best = (turns.conj() @ agreement.flatten(1)).view_as(masks[layer])
        masks[layer] = torch.exp(1j * (best + _FLATNESS * best.abs().mean()).angle())

    for layer in range(layers - 1, 0, -1):
        go_back(layer)
    for _ in range(sweeps):
        for layer in range(layers - 1):
            match(layer)
            forwards[layer + 1] = beamline.across(layer + 1, forwards[layer] * masks[layer])
        for layer in range(layers - 1, 0, -1):
            match(layer)
            go_back(layer)
    match(0)
    return masks.angle()


def _behind_last_layer(beamline: Beamline, like: Tensor, outputs: Tensor) -> Tensor:
    """Send the outputs back across the last gap. Autograd has the adjoint of a gap that ends on any samples."""
    with torch.enable_grad():
        dark = torch.zeros_like(like).requires_grad_()
        (sent_back,) = torch.autograd.grad(beamline.across(-1, dark), dark, outputs)
    return sent_back
