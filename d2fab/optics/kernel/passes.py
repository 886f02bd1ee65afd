"""The kernel for `TorchPasses`. Its vectors are far larger than the cache, so each is read just once in a pass."""

from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np
import torch
from llvmlite import ir
from numpy.typing import NDArray
from torch import Tensor

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.jit import Program, load_program
from d2fab.optics.kernel.launch import address
from d2fab.optics.kernel.planes import Planes
from d2fab.optics.kernel.vectors import FLOATS, INDEX, Array, Complex, Emitter


class FusedPasses:
    """Does what `TorchPasses` does, in single precision on the CPU, for the polarisations of `FusedSweeps`."""

    def __init__(self, layout: Layout) -> None:
        self._run = layout.cols
        self._lanes = layout.lanes

    def gram(self, powers: Tensor) -> NDArray[np.complex128]:
        """Return the inner products ⟨power i, power j⟩, of which the first is conjugated."""
        count = len(powers)
        pairs = _pairs(count)
        runs = powers[0].numel() // (self._run * self._lanes)
        sums = torch.zeros(runs, len(pairs), 2, self._lanes, dtype=torch.float32)
        self._program(count)["gram"](self._run, runs, address(powers, torch.complex64), address(sums))
        gram = np.zeros((count, count), complex)
        for (first, second), (re, im) in zip(pairs, sums.sum((0, 3), dtype=torch.float64).tolist(), strict=True):
            gram[second, first] = complex(re, -im)
            gram[first, second] = complex(re, im)
        return gram

    def advance(self, solution: Tensor, powers: Tensor, weights: NDArray[np.complex128]) -> None:
        """Add Σ wᵢ powerᵢ to the solution, and Σ wᵢ powerᵢ₊₁ to the first power, which is the residual."""
        if solution.shape != powers.shape[1:] or len(weights) != len(powers) - 1:
            raise ValueError("the solution, the powers and the weights do not fit each other")
        floats = torch.view_as_real(torch.tensor(weights, dtype=torch.complex64))
        vectors = (address(each, torch.complex64) for each in (powers, solution))
        self._program(len(powers))["advance"](solution.numel() // self._lanes, *vectors, address(floats))

    def _program(self, count: int) -> Program:
        """The code depends on no size of a field, so one compilation serves all meshes."""
        return load_program(emit_passes, Layout(count, 1, self._lanes))


def emit_passes(layout: Layout) -> ir.Module:
    """Return a module with the functions "gram" and "advance", for `layout.rows` powers."""
    module = ir.Module("d2fab")
    _emit_gram(Emitter(module, "gram", [INDEX, INDEX, FLOATS, FLOATS], layout.lanes), layout.rows)
    _emit_advance(Emitter(module, "advance", [INDEX, FLOATS, FLOATS, FLOATS], layout.lanes), layout.rows)
    return module


def _emit_gram(emit: Emitter, count: int) -> None:
    """Each short run of vectors has sums of its own, since single precision would lose digits in a long one."""
    run_length, runs, powers_start, sums_start = emit.function.args
    powers = Planes(Array(emit, powers_start), count, emit.index(0, runs, run_length))
    pairs = _pairs(count)
    with emit.loop(runs) as run, emit.loop(run_length) as number:
        sums = Array(emit, sums_start).part(run, len(pairs))
        values = powers.load(0, emit.index(number, run, run_length))
        for place, (first, second) in enumerate(pairs):
            sums[place] += values[first].conjugate() * values[second]
    emit.builder.ret_void()


def _emit_advance(emit: Emitter, count: int) -> None:
    length, powers_start, solution_start, weights_start = emit.function.args
    powers = Planes(Array(emit, powers_start), count, length)
    residual = Planes(Array(emit, powers_start), 1, length)
    solution = Planes(Array(emit, solution_start), 1, length)
    parts = [emit.broadcast(emit.offset(weights_start, number)) for number in range(2 * (count - 1))]
    weights = [Complex(emit, re, im) for re, im in zip(parts[::2], parts[1::2], strict=True)]

    def plus_weighted(start: Complex, values: list[Complex]) -> Complex:
        return reduce(add, (weight * value for weight, value in zip(weights, values, strict=True)), start)

    with emit.loop(length) as at:
        values = powers.load(0, at)
        solution.store(0, at, [plus_weighted(solution.load(0, at)[0], values[:-1])])
        residual.store(0, at, [plus_weighted(values[0], values[1:])])
    emit.builder.ret_void()


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(count), 2))
