"""Forward and backward through five 200 x 200 plates: the fused kernel against plain torch.

Run `python benchmarks/kernel.py` on idle cores. Both paths do the same six hops in single precision, and each is
timed at every batch size in turn, so that a slow spell of the machine does not fall on one of them alone.
"""

import statistics
import time
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from d2fab.optics.cascade import TorchCascade
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.kernel.fused import FusedCascade
from d2fab.optics.kernel.jit import native_lanes
from d2fab.optics.propagation import rayleigh_sommerfeld
from d2fab.plan import make_plan

BATCHES = (1, 2, 4, 8, 16, 50)
FIELDS_PER_ROUND = 48
ROUNDS = 5


def main() -> None:
    geometry = make_plan(Path(__file__).parent.parent / "designs" / "mnist_shift.toml").geometry
    grid, detectors = geometry.grid, DetectorArray(geometry.detectors, geometry.grid)
    responses = [rayleigh_sommerfeld(grid, geometry.medium_wavelength, geometry.gaps[0])] * len(geometry.gaps)
    cascades = {"kernel": FusedCascade(responses), "torch": TorchCascade(responses)}
    torch.manual_seed(0)
    inlet = torch.arange(grid.rows * grid.cols)
    fields = torch.randn(max(BATCHES), len(inlet), dtype=torch.complex64)
    masks = torch.exp(2j * torch.pi * torch.rand(len(responses), *grid.shape)).requires_grad_()

    def step(name: str, batch: int) -> tuple[Tensor, Tensor]:
        arrived = cascades[name](fields[:batch], masks, inlet, detectors.pixels)
        return arrived.detach(), torch.autograd.grad(detectors.powers(arrived).sum(), masks)[0]

    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {native_lanes()} lanes")
    for what, fast, plain in zip(("fields", "gradients"), step("kernel", 8), step("torch", 8), strict=True):
        print(f"{what} differ by at most {(fast - plain).abs().max() / plain.abs().max():.1e} of the largest")

    rates = defaultdict(list)
    for _ in range(ROUNDS):
        for batch in BATCHES:
            for name in cascades:
                step(name, batch)  # warms the caches and the allocator
                repeats, start = max(FIELDS_PER_ROUND // batch, 1), time.perf_counter()
                for _ in range(repeats):
                    step(name, batch)
                rates[name, batch].append(repeats * batch / (time.perf_counter() - start))

    medians = {name: [statistics.median(rates[name, batch]) for batch in BATCHES] for name in cascades}
    print("\nfields a second, median of", ROUNDS, "rounds")
    for name, row in {"batch": BATCHES, **medians}.items():
        print(f"{name:<8}", *(f"{value:6.0f}" for value in row))
    print(f"\nbest against best: {max(medians['kernel']) / max(medians['torch']):.1f} times")


if __name__ == "__main__":
    main()
