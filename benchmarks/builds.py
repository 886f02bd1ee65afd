"""Whole builds by this checkout and by the last release, each from its own design files, by turns.

    python benchmarks/builds.py [--rounds N] [--keep FOLDER] [DESIGN...]

Run it on idle cores, in a git clone. Each build starts without compiled kernels, as a new user's does.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RELEASE = "cdfeaa5"
DESIGNS = ("quickstart", "mnist_shift", "mnist_tolerant")
CHECKOUT = Path(__file__).parent.parent


def unpack_release(folder: Path) -> Path:
    """Return a copy of the release's source and designs."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=folder, check=True, input=archive)
    return folder


def build(source: Path, design: str, out: Path) -> float:
    """Build a design with the package in `source`, print its figures, and return the seconds that it took."""
    command = [sys.executable, "-m", "d2fab", "build", f"designs/{design}.toml", "--device=cpu", "--out", str(out)]
    with tempfile.TemporaryDirectory() as kernels, out.with_suffix(".log").open("w") as log:
        start = time.perf_counter()
        subprocess.run(command, cwd=source, env=os.environ | {"D2FAB_KERNELS": kernels}, stdout=log, stderr=log)
        seconds = time.perf_counter() - start
    report = json.loads((out / "report.json").read_bytes())  # a design may miss its own requirement, but must finish
    files = report["exports"]["stl"]
    stages = ", ".join(f"{stage} {spent:.0f}" for stage, spent in report["seconds"].items())
    print(
        f"{out.name}: {seconds:.0f} s ({stages}). The STL files score {files['accuracy']:.2%}, and "
        f"{files['accuracy_transformed']:.2%} transformed. With errors, the mean is {report['tolerance']['mean']:.2%}",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=DESIGNS)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the builds and their logs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        release = unpack_release(Path(temporary) / "release")
        builds = (arguments.keep or Path(temporary) / "builds").resolve()
        builds.mkdir()
        for design in arguments.designs:
            ratios = []
            for number in range(arguments.rounds):
                before = build(release, design, builds / f"{design}_release_{number}")
                now = build(CHECKOUT, design, builds / f"{design}_checkout_{number}")
                ratios.append(before / now)
            print(f"{design}: {statistics.median(ratios):.2f} times as fast as the release\n", flush=True)


if __name__ == "__main__":
    main()
