"""A sorter of seven planes, against the wavefront matching that its training starts from.

Run `python benchmarks/mode_sorter.py [MODES]`. Both are written as bitmaps of 8 bits, read back, and judged as thin
masks without errors.
"""

import sys
import tempfile
import time
from pathlib import Path

import d2fab

DESIGN = Path(__file__).parent.parent / "designs" / "mode_sorter.toml"
STEPS = {"wavefront matching": 0, "d2fab": 100}


def main() -> None:
    modes = int(sys.argv[1]) if sys.argv[1:] else 10
    settings = {
        "target.modes.count": modes,
        "layers.pixels": 256 if modes <= 15 else 320,
        "train.errors": False,
        "train.learning_rate": 0.05,
        "check.draws": 0,
    }
    for method, steps in STEPS.items():
        started = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            build = d2fab.build(DESIGN, folder, overrides=settings | {"train.steps": steps}, progress=False)
        figures = ", ".join(
            f"{key} {value:.2f}" for key, value in build.report["exports"]["slm"]["other_figures"].items()
        )
        print(f"{modes} modes, {method}: {figures}, in {time.process_time() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
