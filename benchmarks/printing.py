"""Time and memory to write one plate of 16 random levels as STL and to read it back.

    python benchmarks/printing.py [SIDE...]

Each step runs in a fresh process, so that its peak memory is its own. It runs once untimed, which pays for imports and
other start-up costs, and then at least three times. The times are means, in microseconds a pixel. "File" is the part of
the clock's time that is spent in the operating system's calls to read and write. The last lines divide the times of the
last side by those of the first.
"""

import io
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.fab.stl.stl import read_stl, write_stl

PITCH = 397.5e-6
SIDES = (200, 500, 1000, 2000)
STEPS = ("write", "read")
TIMES = ("user", "system", "clock", "file", "clock less file")
FEWEST_RUNS = 3
FEWEST_PIXELS = 2_000_000  # in all timed runs together, so that a small plate's mean is steady too


class TimedFile(io.FileIO):
    """A file that adds the time of each read and write to one total."""

    seconds = 0.0

    def read(self, size: int | None = -1, /) -> bytes:
        start = time.perf_counter()
        data = super().read(size)
        TimedFile.seconds += time.perf_counter() - start
        return data

    def write(self, data: Any, /) -> int:
        start = time.perf_counter()
        written = super().write(data)
        TimedFile.seconds += time.perf_counter() - start
        return written


def clocks() -> NDArray[np.float64]:
    """Return the seconds so far of each of `TIMES`."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    clock = time.perf_counter()
    return np.array([usage.ru_utime, usage.ru_stime, clock, TimedFile.seconds, clock - TimedFile.seconds])


def run_once(step: str, path: Path, thickness: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the seconds of each of `TIMES` for one write or one read."""
    if step == "write":
        path.unlink(missing_ok=True)  # discarding the last run's file is no part of writing
        start = clocks()
        write_stl(path, thickness, PITCH)
        return clocks() - start
    grid = Grid(len(thickness), len(thickness), PITCH)
    start = clocks()
    found = read_stl(path, grid)
    seconds = clocks() - start
    np.testing.assert_allclose(found, thickness, rtol=1e-7)
    return seconds


def measure(step: str, path: Path, side: int) -> tuple[NDArray[np.float64], int]:
    """Return a step's mean seconds of each of `TIMES`, and its peak bytes."""
    thickness = 495e-6 + 67e-6 * np.random.default_rng(0).integers(16, size=(side, side))
    runs = max(FEWEST_RUNS, FEWEST_PIXELS // side**2)
    run_once(step, path, thickness)
    with mock.patch.object(Path, "open", lambda path, mode: TimedFile(path, mode)):
        seconds = np.mean([run_once(step, path, thickness) for _ in range(runs)], axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    sides = [int(word) for word in sys.argv[1:]] or list(SIDES)
    headings = ["pixels", "step", "file, MB", "peak, MB", "seconds", *(f"{name}, µs" for name in TIMES)]
    print_row(headings)
    print_row(["---"] * len(headings))
    per_pixel = {}
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        path = Path(folder) / "layer_1.stl"
        for side in sides:
            for step in STEPS:
                seconds, peak = pool.submit(measure, step, path, side).result()
                per_pixel[step, side] = seconds / side**2 * 1e6
                megabytes = [f"{size / 1e6:.0f}" for size in (path.stat().st_size, peak)]
                clock = f"{seconds[TIMES.index('clock')]:.2f}"
                microseconds = [f"{value:.2f}" for value in per_pixel[step, side]]
                print_row([f"{side} × {side}", step, *megabytes, clock, *microseconds])

    first = sides[0]
    last = sides[-1]
    print(f"\nThe time a pixel at {last} × {last}, over that at {first} × {first}:")
    for step in STEPS:
        with np.errstate(divide="ignore", invalid="ignore"):  # a short step's system time can be zero
            ratios = per_pixel[step, last] / per_pixel[step, first]
        print(f"{step}: " + ", ".join(f"{name} {ratio:.2f}" for name, ratio in zip(TIMES, ratios, strict=True)))


if __name__ == "__main__":
    main()
