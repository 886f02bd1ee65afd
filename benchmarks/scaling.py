"""How near the kernel is to the cores' arithmetic peak, and how a step's time and memory grow.

Run `python benchmarks/scaling.py` on idle cores, under Linux. Each size runs in a process of its own.
"""

import math
import multiprocessing
import resource
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from llvmlite import ir

from d2fab.compiler.plan import make_plan
from d2fab.design.machine import read_machine
from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.convolution import Convolution
from d2fab.optics.kernel.jit import Program, native_lanes
from d2fab.optics.kernel.vectors import FLOATS, INDEX, Array, Complex, Emitter
from d2fab.train.network import Network

DESIGN = Path(__file__).parent.parent / "designs" / "paper" / "standard.toml"
SIZES = [(100, 5), (200, 5), (400, 5), (600, 5), (1000, 5), (200, 2), (200, 10), (200, 20), (1000, 20)]
BUDGETS = [(1000, 5, "10 GB"), (600, 5, "2.3 GB"), (1000, 20, "7.5 GB")]
FIELDS = 100
CHAINS = 12  # independent multiply-adds: enough to hide their latency, and few enough for 16 registers


def one_step(pixels: int, layers: int, budget: str | None = None) -> tuple[float, float]:
    """Seconds for `FIELDS` objects forward and backward, and the process's peak memory in bytes."""
    overrides = {"layers.pixels": pixels, "layers.count": layers, "material.kappa": 0}
    geometry = make_plan(DESIGN, overrides).on(read_machine("cpu", budget)).geometry
    network = Network(geometry, np.random.default_rng(0).integers(0, 16, (layers, pixels, pixels)))
    objects, times = torch.rand(FIELDS, 100, 100), []
    for _ in range(6 if pixels <= 400 else 2):
        start = time.perf_counter()
        network(objects).log().sum().backward()
        times.append(time.perf_counter() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def emit_multiply_adds(layout: Layout) -> ir.Module:
    emit = Emitter(module := ir.Module("peak"), "spin", [FLOATS, INDEX], layout.lanes)
    memory, factor = Array(emit, emit.function.args[0]), emit.constant(0.5)
    with emit.loop(emit.function.args[1]):
        values = [half for k in range(CHAINS // 2) for half in (memory[k].re, memory[k].im)]
        for _ in range(100):
            values = [emit.multiply_add(value, factor, factor) for value in values]
        for k in range(CHAINS // 2):
            memory[k] = Complex(emit, values[2 * k], values[2 * k + 1])
    emit.builder.ret_void()
    return module


def peak_instructions_a_second() -> float:
    spin, threads, turns = (
        Program(emit_multiply_adds, Layout(1, 1, native_lanes()))["spin"],
        torch.get_num_threads(),
        10**6,
    )
    memory, times = torch.ones(threads, 1024), []
    for _ in range(5):
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda own: spin(own.data_ptr(), turns), memory))
        times.append(time.perf_counter() - start)
    return threads * turns * 100 * CHAINS / min(times)


def instructions_a_gap(pixels: int) -> int:
    """Vector additions, products, multiply-adds and shuffles, which share the same units. Counted as emitted."""
    counts, turns, loop = Counter[str](), [1], Emitter.loop

    @contextmanager
    def counted_loop(emit: Emitter, count: int) -> object:
        turns.append(count)
        with loop(emit, count) as counter:
            yield counter
        turns.pop()

    def counted(name: str) -> object:
        def method(emit: Emitter, *arguments: object) -> object:
            # A shuffle that only repeats what was loaded is part of the load.
            counts[emit.function.name] += math.prod(turns) * (name != "shuffle" or len(set(arguments[2])) == emit.lanes)
            return plain(emit, *arguments)

        plain = getattr(Emitter, name)
        return method

    layout = Layout(pixels, pixels, native_lanes() // 2)
    methods = {name: counted(name) for name in ("add", "subtract", "multiply", "multiply_add", "shuffle")}
    with patch.multiple(Emitter, loop=counted_loop, **methods):
        convolution = Convolution(ir.Module("count"), layout, True)
        convolution.plane("plane", 1, lambda at, light, own: own[0].multiplier(at).times(light))
    per_strip = counts["finish_columns"] + counts["restore_columns"]
    return counts["filter_rows"] + counts["plane"] + layout.column_strips * per_strip


def main() -> None:
    peak = peak_instructions_a_second()
    print(f"{torch.get_num_threads()} threads: {2 * native_lanes() * peak / 1e9:.0f} GFLOP/s at peak")
    print(f"{FIELDS} objects forward and backward\npixels layers budget seconds     GB   share of the peak")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for pixels, layers, budget in [*((*size, None) for size in SIZES), *BUDGETS]:
            seconds, memory = pool.submit(one_step, pixels, layers, budget).result()
            share = FIELDS * (2 * layers + 1) * instructions_a_gap(pixels) / seconds / peak
            print(
                f"{pixels:6} {layers:6} {budget or '-':>6} {seconds:7.3f} {memory / 1e9:6.2f} {share:6.0%}", flush=True
            )


if __name__ == "__main__":
    main()
