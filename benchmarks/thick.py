"""What a field through the five thick plates of mnist_shift costs, in fields through thin masks.

Run `python benchmarks/thick.py` on idle cores. The two models take turns, each forwards alone and with the gradient.
"""

import statistics
import time
from pathlib import Path

import numpy as np
import torch

from d2fab.compiler.plan import make_plan
from d2fab.train.network import Network

DESIGN = Path(__file__).parent.parent / "designs" / "mnist_shift.toml"
FIELDS = {"thin": 200, "thick": 24}
ROUNDS = 7


def seconds_a_field(network: Network, objects: torch.Tensor) -> float:
    """Without a gradient the system is made beforehand, as it is when a build is judged."""
    system = None if torch.is_grad_enabled() else network.system()
    if system:
        system.on_detectors(objects[:1])
    start = time.perf_counter()
    if system:
        system.on_detectors(objects)
    else:
        network(objects).log().sum().backward()
    return (time.perf_counter() - start) / len(objects)


def main() -> None:
    geometry = make_plan(DESIGN).geometry
    levels = np.random.default_rng(0).integers(0, 16, (geometry.layers, *geometry.grid.shape))
    networks = {model: Network(geometry, levels, model) for model in FIELDS}
    for name, with_gradient in (("forwards", False), ("with the gradient", True)):
        times: dict[str, list[float]] = {model: [] for model in FIELDS}
        with torch.set_grad_enabled(with_gradient):
            for _ in range(ROUNDS):
                for model, network in networks.items():
                    times[model].append(seconds_a_field(network, torch.rand(FIELDS[model], 100, 100)))
        thin, thick = (statistics.median(each) for each in times.values())
        print(f"{name}: thin {thin * 1e3:.2f} ms, thick {thick * 1e3:.1f} ms, which is {thick / thin:.0f} thin fields")


if __name__ == "__main__":
    main()
