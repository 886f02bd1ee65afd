"""An array of 10 x 10 spots on an ideal modulator of 512 x 512 pixels, against slmsuite's weighted Gerchberg-Saxton.

Run `python benchmarks/spot_array.py` after `pip install slmsuite`. Both phases are rounded to 8 bits and judged alike,
as slmsuite judges its own: by the discrete Fourier transform of an even beam. Only the search for the phase is timed.
"""

import time
from pathlib import Path

import numpy as np
from slmsuite.holography.algorithms import SpotHologram

from d2fab.compiler.plan import make_plan
from d2fab.runtime.progress import Progress
from d2fab.train.fixed_inputs import FixedInputs
from d2fab.train.loop import train

DESIGN = Path(__file__).parent.parent / "designs" / "spot_array.toml"
SIDE = 512
PLACES = SIDE // 2 + 2 * np.arange(-9, 10, 2)  # of the spots, in the transform: the odd orders of a cell of 256 pixels
# d2fab makes up for the envelope of square pixels, so slmsuite is asked for the same and both are judged with it.
ENVELOPE = np.outer(*[np.sinc(PLACES / SIDE - 0.5)] * 2)
ITERATIONS = (50, 200)


def figures(phase: np.ndarray) -> str:
    rounded = np.round(phase / (2 * np.pi) * 256) * 2 * np.pi / 256
    spots = np.abs(np.fft.fftshift(np.fft.fft2(np.exp(1j * rounded)))[np.ix_(PLACES, PLACES)] / SIDE**2) ** 2
    seen = spots * ENVELOPE**2
    uniformity = 1 - np.ptp(seen) / (seen.max() + seen.min())
    return f"efficiency {spots.sum():.4f} ({seen.sum():.4f} with the envelope), uniformity {uniformity:.4f}"


def by_d2fab(seed: int) -> np.ndarray:
    plan = make_plan(DESIGN, {"train.steps": 0, "seed": seed})
    levels = train(plan.design, plan.geometry, FixedInputs(plan.design.task, plan.target), None, Progress(False)).levels
    return 2 * np.pi / 256 * levels[0]


def by_slmsuite(seed: int, iterations: int) -> np.ndarray:
    start = np.random.default_rng(seed).uniform(-np.pi, np.pi, (SIDE, SIDE))
    spots = np.stack([each.ravel() for each in np.meshgrid(PLACES, PLACES)])
    hologram = SpotHologram((SIDE, SIDE), spots, basis="knm", spot_amp=1 / ENVELOPE.ravel(), phase=start)
    hologram.optimize("WGS-Kim", maxiter=iterations, verbose=False)
    return hologram.get_phase()


def main() -> None:
    methods = {"d2fab": by_d2fab} | {
        f"slmsuite, {count} iterations": lambda seed, count=count: by_slmsuite(seed, count) for count in ITERATIONS
    }
    for method in methods.values():
        method(0)  # the first call loads code
    for seed in range(3):
        for name, method in methods.items():
            started = time.process_time()
            phase = method(seed)
            print(f"seed {seed}, {name}: {figures(phase)}, in {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    main()
