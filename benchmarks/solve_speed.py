"""The time of one solve of Maxwell's equations for a build's plates, beside what d2fab expects it to be.

Run `python benchmarks/solve_speed.py BUILD`. With D2FAB_KERNELS=off in the environment, it times plain torch.
"""

import argparse
import time
from pathlib import Path

import torch

from d2fab.compiler.stored import read_build
from d2fab.design.full_wave.cost import Cost
from d2fab.optics.plates.full_wave import MaxwellSystem
from d2fab.tolerance.modelled import ModelledStack

RESIDUALS = (0.08, 0.04, 0.02, 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder")
    stored = read_build(parser.parse_args().build)
    geometry = stored.plan.geometry
    torch.set_num_threads(1)
    system = ModelledStack(geometry, stored.thickness, "maxwell").system
    assert isinstance(system, MaxwellSystem)
    start = time.process_time()
    row = system.row
    print(f"{row.mesh.slices} slices of {row.mesh.shape} samples, set up in {time.process_time() - start:.1f} s")
    print(f"expected: {Cost.of(geometry).seconds:.1f} s a solve")

    beam = torch.exp(-((2 * system.plane.radius / geometry.object_size) ** 2))
    light = torch.stack([beam, 0 * beam]).to(system.plane.dtype)
    print("residual  sweeps  seconds")
    for residual in RESIDUALS:
        start = time.process_time()
        sweeps = row.solve(light, tolerance=residual).sweeps
        print(f"{residual:8}  {sweeps:6}  {time.process_time() - start:7.1f}")


if __name__ == "__main__":
    main()
