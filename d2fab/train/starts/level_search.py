"""The start in light of wavelengths that are far apart, above all for a relief that is several waves deep.

Each height gives every wavelength another phase. So a pixel's loss has a valley about once a wave, and descent stays in
the first that it meets. Here each pixel has a free phasor zᵢ for each wavelength instead, and is a blend of all levels:

    p(level) ∝ exp(Re Σᵢ zᵢ* tᵢ(level)),    maskᵢ = Σ p(level) tᵢ(level)

This is mean-field annealing. A blend passes less light than any one level, so the phasors grow until one is left.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import as_designed
from d2fab.design.geometry import Geometry
from d2fab.design.kinds import MASK_MODEL
from d2fab.design.spectra.lines import spread
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.mixed import assemble
from d2fab.train.network import WRAPS_UP_TO_SPREAD
from d2fab.train.optimiser import AdamState, plain_step

_STEPS = 400
_RATE = 0.1
_BETAS = (0.9, 0.99)
_SHARPNESS = (3, 40)  # the factor on phasors of unit length, at the first step and at the last
_MOST_BLENDED = 30_000_000  # levels of all pixels


def suits_search(geometry: Geometry) -> bool:
    """Tell whether the wavelengths are far apart, and the pixels wide enough for neighbours to take any levels."""
    plate = geometry.plate
    is_affordable = geometry.layers * geometry.grid.pixels * 2**plate.bits <= _MOST_BLENDED
    has_wide_pixels = bool(geometry.device) or not geometry.relief_is_deep
    are_apart = not geometry.band and spread(geometry.lines) > WRAPS_UP_TO_SPREAD
    return are_apart and is_affordable and has_wide_pixels and geometry.light.is_coherent


def searched_levels(geometry: Geometry, loss: Callable[[DesignSystem], Tensor]) -> NDArray[np.float64]:
    """Return the levels [layers, rows, cols] of thin plates whose system has a low `loss`."""
    shape = (geometry.layers, *geometry.grid.shape)
    plate = geometry.plate
    assembly = assemble(as_designed(geometry, np.full(shape, plate.bottom)), MASK_MODEL)
    exponents = np.array([line.through(plate).exponent for line in geometry.lines])
    of_levels = torch.from_numpy(np.exp(np.outer(plate.heights - plate.bottom, exponents))).to(torch.complex64)
    table = torch.view_as_real(of_levels).flatten(1)  # [levels, real and imaginary part at each line]
    first = table[len(table) // 2].expand(*shape, -1).clone()
    phasors = AdamState(first, torch.zeros_like(first), torch.zeros_like(first))

    for step in range(_STEPS):
        done = step / _STEPS
        with torch.enable_grad():
            wanted = phasors.parameter.detach().requires_grad_()
            sharpness = _SHARPNESS[0] * (_SHARPNESS[1] / _SHARPNESS[0]) ** done
            blend = (sharpness * wanted @ table.T).softmax(-1) @ table
            masks = torch.view_as_complex(blend.unflatten(-1, (-1, 2))).movedim(-1, 0).flatten(0, 1)
            (gradient,) = torch.autograd.grad(loss(assembly.of_masks(masks)), wanted)
        phasors = plain_step(phasors, gradient, _RATE * math.cos(math.pi / 2 * done), step + 1, _BETAS)
        phasors.parameter.div_(phasors.parameter.norm(dim=-1, keepdim=True) / math.sqrt(len(exponents)))
    return (phasors.parameter @ table.T).argmax(-1).double().numpy()
