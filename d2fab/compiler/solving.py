"""The solves of Maxwell's equations that a command needs. They are slow, so none is made twice.

A build keeps those of its headline in maxwell.npz. Any others, and those of a run that was cut short, are noted in its
work folder until the build next changes. Nothing here loads torch until light is simulated.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from d2fab import __version__
from d2fab.compiler.folder import SOLVES_PREFIX, Workspace
from d2fab.compiler.freshness import training_inputs
from d2fab.compiler.plan import Plan
from d2fab.compiler.stored import MAXWELL, Stored
from d2fab.data.datasets import Dataset
from d2fab.design.full_wave.cost import Cost, has_room_for_finer
from d2fab.design.full_wave.counts import ENERGY_SOLVED, MOST_SOLVES, most_solves
from d2fab.design.schema import Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks
from d2fab.tasks.fixed_inputs import FixedInputTask

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.tolerance.modelled import ModelledStack
    from d2fab.tolerance.solves import Solved

UPRIGHT = Robustness()

_OBJECTS_FOR_BASIS = 5000
_SAME_IMAGE = 1e-3  # of its length: another processor rounds the search for basis images differently


class Solving:
    """Gives the solves for any plates of one design.

    Args:
        plan: The design, and the machine to solve on.
        folder: The build's folder.
        load_data: Gives the data set, or None for a task that has none.
        progress: Shows how the solves are going.
        ranks: They share the work.
        stored: The finished build, if the folder holds one of this design.
    """

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        load_data: Callable[[], Dataset | None],
        progress: Progress,
        ranks: Ranks = ALONE,
        stored: Stored | None = None,
    ) -> None:
        self._plan = plan
        self._space = Workspace(folder)
        self._load_data = load_data
        self._progress = progress
        self._ranks = ranks
        self._stored = stored
        self._finished: dict[str, Solved] = {}

    def solved(self, stack: ModelledStack, wanted: int, ranges: Robustness = UPRIGHT) -> Solved:
        """Return the solves for these plates.

        Args:
            stack: The plates, in the model that the solves will correct.
            wanted: As `check.maxwell`: how many basis images to solve, or True for as many as hold nearly all the
                objects' energy, and a finer mesh for the first.
            ranges: The poses of the objects that the basis images are to stand for.

        Raises:
            InputError: If the design is too large to solve, or a solve does not converge.
        """
        request = _request(stack, wanted, ranges)
        if request not in self._finished:
            self._finished[request] = self._of_build(request) or self._solve(stack, wanted, ranges)
        return self._finished[request]

    def save(self, path: Path, stack: ModelledStack, wanted: int) -> None:
        """Write the solves for a build's headline."""
        arrays = _arrays(self.solved(stack, wanted), self._problem(stack))
        np.savez_compressed(path, **arrays, request=_request(stack, wanted, UPRIGHT))

    def _of_build(self, request: str) -> Solved | None:
        """Return the finished build's own solves, if they answer the request. That needs no data set."""
        if not (self._stored and self._stored.is_intact(MAXWELL)):
            return None
        arrays = self._stored.arrays(MAXWELL)
        return _from_arrays(arrays) if arrays["request"] == request else None

    def _solve(self, stack: ModelledStack, wanted: int, ranges: Robustness) -> Solved:
        from d2fab.tolerance.solves import solve_images, with_sampling_change
        from d2fab.train.checkpoint import save_arrays

        geometry = stack.geometry
        self._plan.check_solvable(most_solves(self._plan.design, geometry, wanted))
        images = self._images(wanted, ranges)
        problem = self._problem(stack)
        notes = self._space.work / f"{SOLVES_PREFIX}{_digest(problem, ranges.model_dump())[:16]}.npz"
        solved = _longest_start(images, problem, [notes, self._space.staged / MAXWELL, self._space.folder / MAXWELL])
        done = len(solved) if solved else 0

        def note(so_far: Solved) -> None:
            with suppress(OSError):  # a build that cannot be written to is solved all the same
                notes.parent.mkdir(exist_ok=True)
                save_arrays(notes, _arrays(so_far, problem))

        if solved is None or done < len(images):
            wait = Cost.of(geometry).duration(len(images) - done)
            resumed = f", of which {done} are known" if done else ""
            counted = "1 image" if len(images) == 1 else f"{len(images)} images"
            self._progress.note(f"Solving Maxwell's equations for {counted}{resumed}: {wait}")
            with self._progress.task("Solving", len(images), done) as advance:

                def grown(so_far: Solved) -> None:
                    nonlocal done
                    note(so_far)
                    for residual in so_far.residuals[done:].tolist():
                        advance(f"residual {residual:.3f}")
                    done = len(so_far)

                solved = solve_images(stack, images, solved, self._ranks, grown)
        if wanted is True and math.isnan(solved.sampling_change) and has_room_for_finer(geometry):
            self._progress.note("Solving the first image again, on a finer mesh")
            solved = with_sampling_change(stack, solved)
            note(solved)
        return solved

    def _images(self, wanted: int, ranges: Robustness) -> Tensor:
        """Return what to solve, strongest first: the task's inputs, or else basis images of the training pictures."""
        from d2fab.data.basis import find_basis_images
        from d2fab.data.objects import ObjectPlane
        from d2fab.train.fixed_inputs import input_fields, with_unit_energy

        design = self._plan.design
        data = self._load_data()
        if data is None:
            assert isinstance(design.task, FixedInputTask), "a task without a data set has a few inputs"
            return with_unit_energy(input_fields(design.task, self._plan.geometry))
        rng = generator(design.seed, Stream.BASIS_IMAGES)
        pictures = data.train.pictures[np.sort(rng.permutation(len(data.train))[:_OBJECTS_FOR_BASIS])]
        plane = ObjectPlane(self._plan.geometry.grid, design.input, ranges)
        # Always as many are sought, so that a few solves can be carried on to more.
        sought = max(wanted, MOST_SOLVES)
        basis = find_basis_images(lambda: plane.draw(pictures, generator(design.seed, Stream.POSES)), sought, rng)
        count = basis.needed_for(ENERGY_SOLVED) if wanted is True else wanted
        return basis.weighted(count)

    def _problem(self, stack: ModelledStack) -> str:
        """Return a digest of all that decides an image's light."""
        keys = training_inputs(self._plan)
        optics = {key: value for key, value in keys.items() if not key.startswith(("train.", "input."))}
        return _digest(__version__, optics, _plates(stack), stack.samples)


def _longest_start(images: Tensor, problem: str, paths: Sequence[Path]) -> Solved | None:
    """Return the most solves of the first `images` that any of these files holds, for the same plates and optics."""
    from d2fab.train.checkpoint import load_arrays

    def starts() -> Iterator[Solved]:
        for arrays in map(load_arrays, paths):
            if arrays.get("problem") == problem:
                known = _from_arrays(arrays).first(len(images))
                wanted = images[: len(known)]
                if known.images.shape == wanted.shape and (known.images - wanted).norm() < _SAME_IMAGE * wanted.norm():
                    yield known

    return max(starts(), key=len, default=None)


def _request(stack: ModelledStack, wanted: int, ranges: Robustness) -> str:
    return _digest(_plates(stack), wanted, ranges.shift, ranges.scale, ranges.rotation)


def _plates(stack: ModelledStack) -> str:
    """Return a digest of the plates, of the errors of their bench that the light meets, and of any lines."""
    errors = stack.geometry.bench.without(".gain", ".weight")
    of_bench = repr(errors.items).encode() if errors else b""
    lines = [(line.ratio, line.index_change, line.substrate_change) for line in stack.geometry.lines]
    of_light = (np.round(lines, 6) + 0j).tobytes()  # the sum also turns −0 into 0
    return hashlib.sha256(stack.thickness.astype(np.float32).tobytes() + of_bench + of_light).hexdigest()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _arrays(solved: Solved, problem: str) -> dict[str, Any]:
    return {name: np.asarray(value) for name, value in vars(solved).items()} | {"problem": problem}


def _from_arrays(arrays: dict[str, Any]) -> Solved:
    import torch

    from d2fab.tolerance.solves import Solved

    images, fields, residuals = (torch.from_numpy(arrays[name]) for name in ("images", "fields", "residuals"))
    return Solved(images, fields, residuals, float(arrays["sampling_change"]))
