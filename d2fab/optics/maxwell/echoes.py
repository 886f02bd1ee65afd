"""Plates in a row, with the light that goes to and fro between them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from d2fab.errors import Unsolved
from d2fab.optics.constant import Cache
from d2fab.optics.elements.base import Element
from d2fab.optics.field import Plane
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.scatterer import SWEEPS_PER_CYCLE, Response, Solver

_FIRST_AIM = 0.15
_TIGHTENING = 0.5  # of the aim, in each pass. No plate is solved closely while its light is still changing.
_MOST_PASSES = 100
_LOSSES = (1, 2, 4)  # of the backgrounds that are tried in turn. Wide flat parts of a relief stall the first.


@dataclass(frozen=True)
class Solution:
    """The response of each plate to one field that met the row from outside."""

    responses: Sequence[Response]

    @property
    def residual(self) -> float:
        """That of the plate that is furthest from solved."""
        return max(response.residual for response in self.responses)

    @property
    def sweeps(self) -> int:
        """How many the plates took, all together."""
        return sum(response.sweeps for response in self.responses)


class PlateRow:
    """Plates on one mesh. Nothing before the first or behind the last sends light back.

    Args:
        mesh: The samples in each plate.
        permittivities: The ε of each, as [slices, 3, rows, cols]. They set the precision, and may take a gradient.
        gaps: What carries light from the top of each plate to the flat side of the next.
        plane: How the light is sampled in the gaps.
        tolerance: The residual at which a solve ends.
    """

    def __init__(
        self, mesh: Mesh, permittivities: Sequence[Tensor], gaps: Sequence[Element], plane: Plane, tolerance: float
    ) -> None:
        self.mesh = mesh
        self.tolerance = tolerance
        self._permittivities = permittivities
        self._backgrounds = Cache(2)
        self._prepared(_LOSSES[0])
        self._trained = [each if each.requires_grad else None for each in permittivities]
        self._gaps = gaps
        self._plane = plane

    def __call__(self, light: Tensor) -> Tensor:
        """Return the light [x y, rows, cols] behind the last plate, given the light before the first.

        The gradient costs one more solve.
        """
        leaving: Tensor = _Transmission.apply(self, light, *self._trained)
        return leaving

    @torch.no_grad()
    def solve(
        self, light: Tensor, from_behind: bool = False, transposed: bool = False, tolerance: float | None = None
    ) -> Solution:
        """Solve the plates in turn, to and fro, until no plate's light changes any more.

        Args:
            light: The tangential electric field [x y, rows, cols] that meets the first plate.
            from_behind: Whether it meets the top of the last plate instead.
            transposed: Whether to solve the transposed problem.
            tolerance: The residual to end at, if not the row's own.

        Raises:
            Unsolved: If the iteration does not converge.
        """
        tolerance = tolerance or self.tolerance
        for loss in _LOSSES[:-1]:
            with suppress(Unsolved):
                return self._solve(light, from_behind, transposed, tolerance, loss)
        return self._solve(light, from_behind, transposed, tolerance, _LOSSES[-1])

    def _prepared(self, loss: float) -> tuple[Solver, list[Tensor]]:
        """Return the solver whose background has this `loss`, and the plates as it takes them."""

        def make() -> tuple[Solver, list[Tensor]]:
            solver = Solver(self.mesh, self._permittivities, loss)
            return solver, [solver.polarisability(each) for each in self._permittivities]

        return self._backgrounds.get(loss, make)

    def _solve(self, light: Tensor, from_behind: bool, transposed: bool, tolerance: float, loss: float) -> Solution:
        solver, polarisabilities = self._prepared(loss)
        responses = [Response(solver, each, transposed) for each in polarisabilities]
        order = list(range(len(responses)))[:: -1 if from_behind else 1]
        responses[order[0]].arriving[int(from_behind)] = light
        memory = solver.sweeps.empty(1 + SWEEPS_PER_CYCLE)
        solution = Solution(responses)
        for count in range(_MOST_PASSES):
            aim = max(_FIRST_AIM * _TIGHTENING**count, tolerance) if self._gaps else tolerance
            for number in order:
                if not responses[number].residual <= aim:
                    responses[number].improve(aim, memory)
                    self._pass_on(responses, number)
            if solution.residual <= tolerance:
                return solution
            order.reverse()
        raise Unsolved(solution.residual, solution.sweeps)

    def _pass_on(self, responses: Sequence[Response], number: int) -> None:
        """Give a plate's neighbours the light that it now sends them."""
        back, on = responses[number].leaving
        if number < len(self._gaps):
            responses[number + 1].arriving[0] = self._gaps[number](self._plane.field(on)).values
        if number > 0:
            # By reciprocity, the way back across a gap is the transpose of the way there.
            conjugate = self._gaps[number - 1].adjoint(self._plane.field(back.conj_physical()))
            responses[number - 1].arriving[1] = conjugate.values.conj()


class _Transmission(torch.autograd.Function):
    """The adjoint method. A change δε in a plate changes the light that is sought by ∫ E′ · δε E dV.

    E is the field in that plate, and E′ the field of the transposed problem, in which the gradient is sent back.
    """

    @staticmethod
    def forward(ctx: Any, row: PlateRow, light: Tensor, *permittivities: Tensor | None) -> Tensor:
        ctx.unit = _unit_of(light)
        solution = row.solve(light / ctx.unit)
        ctx.row = row
        ctx.solution = solution if any(ctx.needs_input_grad[2:]) else None
        return solution.responses[-1].leaving[1] * ctx.unit

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        row: PlateRow = ctx.row
        unit = _unit_of(gradient)
        sent_back = row.solve(gradient.conj() / unit, from_behind=True, transposed=True).responses
        # The last factor comes from the chains' sources, and the area of a sample.
        scale = ctx.unit * unit * (row.mesh.dz / row.mesh.samples) ** 2

        def of_plate(number: int) -> Tensor:
            pairs = zip(ctx.solution.responses[number].fields(), sent_back[number].fields(), strict=True)
            of_permittivity = torch.stack([(scale * own * other).conj_physical() for own, other in pairs])
            of_permittivity[-1, 2] = 0  # the top of the last slice belongs to the exterior
            return of_permittivity

        of_plates = (of_plate(number) if wanted else None for number, wanted in enumerate(ctx.needs_input_grad[2:]))
        return None, sent_back[0].leaving[0].conj_physical() * unit, *of_plates


def _unit_of(light: Tensor) -> Tensor:
    """Return the peak amplitude. The iteration squares the light, which single precision cannot do in every unit."""
    peak = light.abs().max()
    return torch.where(peak == 0, 1, peak)
