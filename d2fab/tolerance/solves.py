"""Solving Maxwell's equations for a stack's basis images, and how much of the answer that leaves open."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.fabricated import as_designed
from d2fab.design.full_wave.fineness import FINER
from d2fab.design.geometry import Geometry
from d2fab.optics.assembly import Assembly
from d2fab.optics.corrected import MaxwellDifference
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.mixed import assemble
from d2fab.optics.mixed.difference import difference_between, solve_each_line
from d2fab.optics.plates.full_wave import Maxwell, solves_at_once
from d2fab.runtime.messages import shareable
from d2fab.runtime.ranks import Ranks
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.posed import PosedTestSet
from d2fab.tolerance.records import Solves
from d2fab.tolerance.stray import corrected, enclosed

_SOLVES_PER_CORE = 2  # between one saving and the next
_FAINTEST = 1e-6  # of the energy


@dataclass(frozen=True)
class Solved:
    """Images that have been solved for one stack.

    Attributes:
        images: As [count, rows, cols]. The sum of each one's squares is its share of the objects' energy.
        fields: Their light on the detectors, as `VectorDetectors` takes it.
        residuals: What each solve ended with.
        sampling_change: By what share the first one's light changes on a finer mesh. It is NaN if that was not tried.
    """

    images: Tensor
    fields: Tensor
    residuals: Tensor
    sampling_change: float = math.nan

    def __len__(self) -> int:
        return len(self.images)

    @property
    def residual(self) -> float:
        """The rms of the residuals, with each image weighted by its energy."""
        energies = self.images.abs().square().sum((1, 2))
        return float(((energies * self.residuals**2).sum() / energies.sum()).sqrt().nan_to_num())

    def first(self, count: int) -> "Solved":
        """Return the first `count` solves alone."""
        return Solved(self.images[:count], self.fields[:count], self.residuals[:count], self.sampling_change)


def solve_images(
    stack: ModelledStack, images: Tensor, known: Solved | None, ranks: Ranks, grown: Callable[[Solved], object]
) -> Solved:
    """Return the solves of all `images`, of which the first few may be `known`. Only the first rank calls this.

    Args:
        stack: The plates, in the model that the solves will correct.
        images: As in `Solved`.
        known: What an earlier run has solved.
        ranks: They share the work.
        grown: Is shown all that has been solved so far, whenever there is more.
    """
    rest = images[len(known) if known else 0 :]
    at_once = solves_at_once(stack.geometry)
    work = (stack.geometry, stack.thickness, _readout_refinements(stack), rest, at_once)
    with ranks.enlisted(partial(_follow, *work)):
        for fields, residuals in _solve_together(*work, ranks):
            if known:
                fields = torch.cat([known.fields, fields])
                residuals = torch.cat([known.residuals, residuals])
            change = known.sampling_change if known else math.nan
            known = Solved(images[: len(fields)], fields, residuals, change)
            grown(known)
    assert known is not None, "there is at least one image"
    return known


def with_sampling_change(stack: ModelledStack, solved: Solved) -> Solved:
    """Solve the first image again on a finer mesh, and return the solves with the change that this makes."""
    models = [Maxwell(fineness=FINER, readout_refinement=each) for each in _readout_refinements(stack)]
    finer, _ = solve_each_line(models, _assembly(stack.geometry, stack.thickness), None, solved.images[:1], at_once=1)
    by_line = zip(*(_by_line(stack, fields) for fields in (finer, solved.fields[:1])), strict=True)
    # A constant phase changes no reading.
    errors = [new - (new * usual.conj()).sum().sgn() * usual for new, usual in by_line]
    change = torch.cat(errors, dim=1).norm() / finer.norm()
    return replace(solved, sampling_change=float(change.nan_to_num()))


def difference_of(stack: ModelledStack, solved: Solved) -> MaxwellDifference:
    """Return what the solves add to the light of a stack's own model."""
    by_slices = [each.on_detectors(solved.images) for each in enclosed(stack.system).by_line]
    return difference_between(solved.images, solved.fields, by_slices, is_spectral=bool(stack.geometry.lines))


def record_of(solved: Solved, energy: float, remainder_error: float, without_solves: float) -> Solves:
    """Return the report's account of some solves. `Solves` explains the other arguments."""
    return Solves(
        count=len(solved),
        energy=energy,
        residual=solved.residual,
        sampling_change=None if math.isnan(solved.sampling_change) else solved.sampling_change,
        remainder_error=remainder_error,
        without_solves=without_solves,
    )


def record_on(test_set: PosedTestSet, judged: Judged) -> Solves:
    """Return the account of a classifier's solves, with an estimate of what solving the remainder would change.

    The second half of the solves shows what solving does. The net change that it makes grows with the energy that is
    solved. The number of pictures that it turns right or wrong grows with the amplitude, and adds a random scatter.
    """
    stack = judged.stack
    solved = judged.solved
    difference = judged.difference
    assert solved and difference, "the stack has been solved"
    half = math.ceil(len(solved) / 2)
    is_right = _is_right(test_set, judged.system)
    was_right = _is_right(test_set, corrected(stack.system, difference.first(half)))
    energies = _energies(test_set, difference)
    held = min(float(energies.sum()), 1)
    still_to_come = (1 - held) / max(float(energies[half:].sum()), _FAINTEST)
    turned = max(int((is_right != was_right).sum()), 1)
    net_change = int(is_right.sum() - was_right.sum())
    by_chance = 2 * math.sqrt(turned)  # that much of it would not go on in the same direction
    drift = math.sqrt(max(net_change**2 - by_chance**2, 0)) * still_to_come
    scatter = math.sqrt(turned * math.sqrt(still_to_come))
    error = min(math.hypot(drift, scatter) / len(is_right), 1)
    return record_of(solved, held, error, test_set.accuracy(stack.system))


def _is_right(test_set: PosedTestSet, system: DesignSystem) -> Tensor:
    return test_set.is_right(system, test_set.powers(system))


def _energies(test_set: PosedTestSet, difference: MaxwellDifference) -> Tensor:
    """Return the share of the test objects' energy that each solved image holds. The images are orthogonal."""
    squared_weights = torch.zeros(len(difference.images))
    whole = 0.0
    for chunk in test_set.objects():
        squared_weights += difference.weights(chunk).abs().square().sum(0)
        whole += float(chunk.abs().square().sum())
    return squared_weights * difference.images.abs().square().sum((1, 2)) / (whole or 1)


def _readout_refinements(stack: ModelledStack) -> list[int]:
    """Each wavelength's solves are read on the grid of the system that they correct."""
    return [each.plane.grid.rows // stack.geometry.grid.rows for each in stack.system.by_line]


def _by_line(stack: ModelledStack, fields: Tensor) -> tuple[Tensor, ...]:
    """Return each wavelength's part of some solved light."""
    pixels = [len(each.detectors.pixels) for each in stack.system.by_line]
    return fields.split([fields.shape[1] // sum(pixels) * count for count in pixels], dim=1)


def _assembly(geometry: Geometry, thickness: NDArray[np.float64]) -> Assembly:
    return assemble(as_designed(geometry, thickness), "maxwell")


def _solve_together(
    geometry: Geometry,
    thickness: NDArray[np.float64],
    refinements: list[int],
    images: Tensor,
    at_once: int,
    ranks: Ranks,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the fields and the residuals of a few images at a time, on every rank."""
    models = [Maxwell(readout_refinement=each) for each in refinements]
    assembly = _assembly(geometry, thickness)
    for start in range(0, len(images), step := _SOLVES_PER_CORE * at_once * ranks.count):
        part = images[start : start + step]
        fields, residuals = solve_each_line(models, assembly, None, part[ranks.share], at_once)
        yield ranks.joined(fields, len(part)), ranks.joined(residuals, len(part))


@shareable
def _follow(
    geometry: Geometry,
    thickness: NDArray[np.float64],
    refinements: list[int],
    images: Tensor,
    at_once: int,
    ranks: Ranks,
) -> None:
    """Do another rank's part of the first rank's solves."""
    for _ in _solve_together(geometry, thickness, refinements, images, at_once, ranks):
        pass
