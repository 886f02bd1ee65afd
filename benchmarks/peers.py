"""Forward and backward through the five plates of mnist_shift: d2fab, plain torch, and five other simulators.

    pip install --no-deps lightridge==0.2.2
    pip install torchoptics==1.0.2 odak==0.2.7 svetlanna==2.0.2
    pip install --no-deps --ignore-requires-python git+https://github.com/chromatix-team/chromatix@0.5.0
    pip install jax equinox chex einops
    python benchmarks/peers.py

Chromatix comes from its source, because its package on PyPI is empty. It asks for Python 3.12, and runs on 3.11 too.
A peer that is not installed is skipped.

All cross the same six Rayleigh-Sommerfeld gaps in single precision, and find the plates' gradient. Each must agree with
d2fab on white noise before it is timed. Odak and Chromatix lack that integral, so they are given its transfer function
in place of their own: for them the check covers the padding, the convolution and the gradient, but not the response.
peer_networks.py says how each peer is used.

Run it on idle cores. JAX takes all the cores whatever OMP_NUM_THREADS says, so use taskset to give everyone fewer.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import peer_networks
import torch
from peer_networks import Step
from torch import Tensor

from d2fab.compiler.plan import make_plan
from d2fab.design.geometry import Geometry
from d2fab.optics.beamline import Beamline
from d2fab.optics.kernel.jit import native_lanes

DESIGN = Path(__file__).parent.parent / "designs" / "mnist_shift.toml"
BATCHES = (1, 2, 4, 8, 16, 50, 200)
LARGEST_FOR_PEERS = 50  # they only get slower, and would need many gigabytes
SECONDS = 0.3
ROUNDS = 5
AGREEMENT = 1e-3  # TorchOptics and SVETlANNa find their responses in single precision
CHECKED_BATCHES = (4, 5)  # JAX shares out the first among cores, and SVETlANNa reorders the second

Rates = dict[str, dict[int, float]]  # fields a second, by simulator and batch size


@dataclass(frozen=True)
class Peer:
    """Another simulator: a module that shows whether it is installed, and the network as it simulates it."""

    module: str
    network: Callable[[Geometry, Tensor], Step]

    def is_installed(self) -> bool:
        try:
            return find_spec(self.module) is not None
        except ModuleNotFoundError:  # the package that holds the module is missing
            return False

    def version(self) -> str:
        return version(self.module.partition(".")[0])


KNOWN_PEERS = {
    "TorchOptics": Peer("torchoptics", peer_networks.torch_optics),
    "LightRidge": Peer("lightridge", peer_networks.light_ridge),
    "Odak": Peer("odak", peer_networks.odak),
    "SVETlANNa": Peer("svetlanna", peer_networks.svetlanna),
    "Chromatix": Peer("chromatix.functional", peer_networks.chromatix),  # the empty release has the bare name
}
PEERS = {name: peer for name, peer in KNOWN_PEERS.items() if peer.is_installed()}


def simulators(geometry: Geometry) -> dict[str, Step]:
    """Return d2fab, plain torch and the peers that are installed, by name."""
    pixels = Beamline(geometry).detectors.pixels
    steps = {
        "d2fab": peer_networks.fused_kernel(geometry, pixels),
        "plain torch": peer_networks.plain_torch(geometry, pixels),
    }
    for name, peer in KNOWN_PEERS.items():
        if name in PEERS:
            steps[name] = peer.network(geometry, pixels)
        else:
            print(f"{name} is not installed, so it is skipped")
    return steps


def differences(step: Step, ours: Step, fields: Tensor, masks: Tensor) -> Tensor:
    """Return how far the light and the gradient are from d2fab's, in units of d2fab's largest value."""
    pairs = zip(step(fields, masks), ours(fields, masks), strict=True)
    return torch.stack([(found - wanted).abs().max() / wanted.abs().max() for found, wanted in pairs])


def check_agreement(steps: dict[str, Step], fields: Tensor, masks: Tensor) -> None:
    """Print how far each simulator is from d2fab, and stop at one that is too far."""
    for name, step in steps.items():
        if name == "d2fab":
            continue
        by_batch = [differences(step, steps["d2fab"], fields[:batch], masks) for batch in CHECKED_BATCHES]
        worst = torch.stack(by_batch).amax(0)
        print(f"{name}: fields differ from d2fab's by {worst[0]:.1e} of the largest, gradients by {worst[1]:.1e}")
        if not (worst <= AGREEMENT).all():  # so written that NaN fails
            raise SystemExit(f"{name} does not simulate the same network")


def calls_a_second(call: Callable[[], object]) -> float:
    call()  # warms the caches and the allocator, and lets JAX compile
    count = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        call()
        count += 1
    return count / elapsed


def median_rates(calls: dict[tuple[str, int], Callable[[], object]]) -> Rates:
    """Time the `calls`, which are by simulator and batch size.

    They take turns, so that a slow spell of the machine does not fall on one alone.
    """
    timings = defaultdict(list)
    for _ in range(ROUNDS):
        for (name, batch), call in calls.items():
            timings[name, batch].append(batch * calls_a_second(call))
    rates: Rates = defaultdict(dict)
    for (name, batch), each in timings.items():
        rates[name][batch] = statistics.median(each)
    return dict(rates)


def print_rates(rates: Rates) -> None:
    print(f"\nfields a second, median of {ROUNDS} rounds")
    print(f"{'batch':<12}", *(f"{batch:7}" for batch in rates["d2fab"]))
    for name, row in rates.items():
        print(f"{name:<12}", *(f"{rate:7.1f}" for rate in row.values()))


def fields_a_second() -> Rates:
    """Check that the simulators agree, and time them."""
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {native_lanes()} lanes")
    geometry = make_plan(DESIGN).geometry
    steps = simulators(geometry)
    for name, peer in PEERS.items():
        print(name, peer.version())

    torch.manual_seed(0)
    fields = torch.randn(max(BATCHES), *geometry.grid.shape, dtype=torch.complex64)
    masks = torch.exp(2j * torch.pi * torch.rand(geometry.layers, *geometry.grid.shape)).requires_grad_()
    check_agreement(steps, fields, masks)

    calls = {
        (name, batch): partial(step, fields[:batch], masks)
        for batch in BATCHES
        for name, step in steps.items()
        if name == "d2fab" or batch <= LARGEST_FOR_PEERS
    }
    return median_rates(calls)


def main() -> None:
    rates = fields_a_second()
    print_rates(rates)
    best = {name: max(row.values()) for name, row in rates.items()}
    ours = best.pop("d2fab")
    for name, theirs in best.items():
        print(f"best against best: {ours / theirs:.1f} times {name}")
    if PEERS:
        fastest = max(PEERS, key=best.__getitem__)
        print(f"d2fab over the fastest peer, {fastest}: {ours / best[fastest]:.1f}")


if __name__ == "__main__":
    main()
