"""One plate: the polarisation that light raises in its relief, and the light that it then sends on and back.

Outside the plate, light is its tangential electric field [side, x y, rows, cols] on the mesh's grid. Side 0 is the flat
side, and side 1 the top of the relief.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from d2fab.design.full_wave.fineness import DENSE_INDEX
from d2fab.errors import Unsolved
from d2fab.optics.kernel.loading import fused_sweeps
from d2fab.optics.maxwell.background import Background
from d2fab.optics.maxwell.chain import Port
from d2fab.optics.maxwell.krylov import gmres_cycle, length
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.recurrence import OfWave, turned
from d2fab.optics.maxwell.sweeps import TorchSweeps

if TYPE_CHECKING:
    from d2fab.optics.kernel.fused_sweeps import FusedSweeps

SWEEPS_PER_CYCLE = 4  # longer cycles take more memory, and hardly fewer sweeps
# The background's ε is the mean of each slice, plus this times its standard deviation. The loss stands for what the
# relief scatters. Without it the background would guide waves that the plate does not, and the iteration would stall.
_DAMPING = -0.3 + 0.7j
_USUAL_FALL = 0.8  # of the residual, in one sweep
_PATIENCE = 60  # cycles in which the residual must halve
_FIRST_PATIENCE = 15  # the same, in a resin or a glass with the usual background


class Solver:
    """What all the plates of a row share: one background that suits them, and the sweeps through it.

    Args:
        mesh: The samples.
        permittivities: The ε of each plate, as [slices, 3, rows, cols]. They set the processor and the precision.
        loss: A factor on the background's loss. More takes more sweeps, but stalls less often.

    Attributes:
        patience: The cycles in which a residual must halve.
    """

    def __init__(self, mesh: Mesh, permittivities: Sequence[Tensor], loss: float = 1) -> None:
        like = permittivities[0].new_empty(0)
        moments = [torch.var_mean(each[:, 0].detach(), dim=(1, 2), correction=0) for each in permittivities]
        variances, means = (torch.stack(part).cpu() for part in zip(*moments, strict=True))
        deviation = (variances.mean(0) + means.var(0, correction=0)).sqrt()
        density = max(abs(mesh.material) ** 0.5 / DENSE_INDEX, 1)  # the loss grows in proportion
        damping = complex(_DAMPING.real, _DAMPING.imag * density * loss)
        self.patience = _FIRST_PATIENCE if density * loss == 1 else _PATIENCE
        background = Background(mesh, means.mean(0) + damping * deviation)
        suits_kernel = like.device.type == "cpu" and like.dtype == torch.complex64
        fused = fused_sweeps(background) if suits_kernel else None
        self.mesh = mesh
        self.sweeps: FusedSweeps | TorchSweeps = fused or TorchSweeps(background, like)
        band = mesh.band()
        self._waves = OfWave(*(each[band].to(like) for each in background.of_wave))
        self.ports = Port(*(each[..., background.angle_of[band]].to(like) for each in background.ports))

    def polarisability(self, permittivity: Tensor) -> Tensor:
        """Return the polarisation that a local field of 1 raises in a plate, as the sweeps take it."""
        background = self.sweeps.background
        contrast = permittivity.detach() - background.permittivity[..., None, None].to(permittivity)
        contrast[-1, 2] = 0  # the top of the last slice belongs to the exterior
        return self.sweeps.prepared(contrast / (1 - contrast * background.self_action[..., None, None].to(contrast)))

    def waves(self, light: Tensor) -> Tensor:
        """Return the plane waves [side, across along, band] of some light."""
        x, y = self.mesh.spectrum(light).unbind(1)
        return torch.stack(turned(self._waves, (x, y)), dim=1)

    def light(self, waves: Tensor) -> Tensor:
        """Return the light that some plane waves make. This is the inverse of `waves`."""
        across, along = waves.unbind(1)
        return self.mesh.on_grid(torch.stack(turned(self._waves, (across, along)), dim=1))


class Response:
    """What one plate does to some light, as far as that has been solved. The light may change between attempts.

    Args:
        solver: What the plate shares with the others.
        polarisability: The plate, as the solver has prepared it.
        transposed: Whether to solve the transposed problem, which gives gradients.

    Attributes:
        arriving: The light that meets the plate now.
        leaving: The light that it sends out, as of the last attempt.
        sweeps: How many have been taken.
    """

    def __init__(self, solver: Solver, polarisability: Tensor, transposed: bool) -> None:
        self._solver = solver
        self._polarisability = polarisability
        self._ports = solver.ports.transposed() if transposed else solver.ports
        (self._polarisation,) = solver.sweeps.zeros(1)
        self._drive = torch.zeros_like(self._ports.drive)
        self._own_residual = 0.0
        self.arriving = self._drive.new_zeros(2, 2, *solver.mesh.grid.shape)
        self._solved_for = self.arriving.clone()
        self.leaving = self.arriving.clone()
        self.sweeps = 0

    @property
    def residual(self) -> float:
        """How far the plate is from solved. It joins two shares, in quadrature.

        One is what another sweep would change of the polarisation. The other is how much the light has changed since.
        """
        changed = length(self.arriving - self._solved_for)
        return math.hypot(self._own_residual, changed / length(self.arriving) if changed else 0)

    def improve(self, aim: float, memory: Tensor) -> None:
        """Sweep until the residual is down to the `aim`.

        Args:
            aim: The residual that is good enough.
            memory: Room for 1 + `SWEEPS_PER_CYCLE` polarisations.

        Raises:
            Unsolved: If the residual stops falling.
        """
        solver = self._solver
        self._solved_for = self.arriving.clone()
        arriving_waves = solver.waves(self.arriving)
        self._drive = self._ports.drive * arriving_waves
        solver.sweeps.sweep(self._polarisability, self._drive, self._polarisation, memory[0])
        self.sweeps += 1
        sweep_in_the_dark = partial(solver.sweeps.sweep, self._polarisability, None)
        change = length(memory[0])
        history = [math.inf] * solver.patience
        may_cut_short = True  # only once, since a run of short cycles can stall just above the aim
        while not (residual := self._relative(change)) <= aim:
            if not residual < history[-solver.patience] / 2:
                raise Unsolved(residual, self.sweeps)
            history.append(residual)
            needed = math.ceil(math.log(aim / residual, _USUAL_FALL)) + 1
            count = min(needed, SWEEPS_PER_CYCLE) if may_cut_short else SWEEPS_PER_CYCLE
            may_cut_short &= count == SWEEPS_PER_CYCLE
            change = gmres_cycle(sweep_in_the_dark, self._polarisation, memory[: count + 1], solver.sweeps.passes)
            self.sweeps += count
        self._own_residual = residual
        ends = solver.sweeps.ends(self._drive, self._polarisation)
        self.leaving = solver.light(self._ports.pickup * ends + self._ports.mirror * arriving_waves)

    def fields(self) -> Iterator[Tensor]:
        """Yield the electric field [x y z, rows, cols] at the samples of each slice."""
        return self._solver.sweeps.fields(self._polarisability, self._drive, self._polarisation)

    def _relative(self, change: float) -> float:
        """Return a change of the polarisation as a share of it, which is at most 1, or else not a number."""
        return change / max(change, length(self._polarisation)) if change else 0
