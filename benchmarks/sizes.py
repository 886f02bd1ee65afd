"""Time and memory of the quickstart at ten times its pixels, images and draws, and of refusals beyond the limits.

Run `python benchmarks/sizes.py` under Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from d2fab.data.datasets import load_dataset

DESIGN = Path(__file__).parent.parent / "designs" / "quickstart.toml"
REFUSED = [
    "layers.pixels=100000",
    "layers.pixels=4096",  # within the limit, but not within the memory
    "layers.pixels=[1, 40]",
    "layers.pixels=[4, 4, 4]",
    "layers.count=1000000000",
    "layers.bits=40",
    "check.draws=1000000000",
    "material.n=nan",
    "material.kappa=inf",
    "layers.pitch=-1 mm",
    "layers.pitch=9**9**9**9 mm",
    "layers.pitch=" + "1+" * 50_000 + "1 mm",
]


def measure(label: str, setting: str, status: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "d2fab", "build", DESIGN, "--out", folder, "--set", setting]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        raise SystemExit(f"{label} ended with status {os.waitstatus_to_exitcode(ended)}")
    print(f"{label:32} {time.perf_counter() - start:7.1f} s {usage.ru_maxrss * 1024 / 1e9:5.2f} GB", flush=True)


def main() -> None:
    for setting in REFUSED:
        measure(setting[:32], setting, 2)
    with tempfile.TemporaryDirectory() as folder:
        digits, images = load_dataset("mnist").train, Path(folder, "digits.npz")
        np.savez(images, images=digits.pictures[:50_000], labels=digits.labels[:50_000])
        measure("as it is", "seed=0", 0)
        measure("50,000 images", f"input.dataset={images}", 0)
    measure("300 draws", "check.draws=300", 0)
    measure("253 x 253 pixels", "layers.pixels=253", 0)


if __name__ == "__main__":
    main()
