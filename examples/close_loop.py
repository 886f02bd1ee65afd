"""Make a modulator's frames suit a bench that is far from the design. The bench here is simulated.

Run `d2fab build designs/mnist_slm.toml` first, and then `python examples/close_loop.py exports/mnist_slm`.

For a real bench, write a function in the place of the simulated one:

    def show(frames, picture):
        slm.display(frames[0])      # your driver's call, pixel for pixel, with its own corrections off
        dmd.display(picture)        # or however you make the object
        return camera.grab()        # or a list of the detectors' readings
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import d2fab

# The mirror is a little turned, the panel is bowed, and its stroke is short.
ERRORS = {
    "plate1.x": "18 um",
    "plate2.x": "-24 um",
    "plate2.y": "18 um",
    "plate1.flatness_20": "0.8 rad",
    "plate2.flatness_11": "0.6 rad",
    "panel1.stroke": -0.12,
    "detectors.y": "15 um",
    "detector2.gain": 0.15,
}


def main(folder: str | Path, errors: Mapping[str, object] = ERRORS, rounds: int = 3) -> list[float]:
    """Go round the loop. Return the true accuracy on the bench at the start, and after each round."""
    build = d2fab.load(folder)
    bench = d2fab.SimulatedBench(build, errors)
    accuracies = [bench.accuracy(build)]
    print(
        f"Designed for {build.report['headline']['accuracy']:.2%}, the frames score {accuracies[0]:.2%} on this bench"
    )
    for number in range(1, rounds + 1):
        # One round at a time, only so as to print each. The curves of single errors are slow, and not needed here.
        build = d2fab.close_loop(build, bench, rounds=1, out=f"{folder}_loop", overrides={"check.curve_draws": 0})
        accuracies.append(bench.accuracy(build))
        print(f"After round {number}: {accuracies[-1]:.2%}, and {build.report['headline']['accuracy']:.2%} predicted")
    return accuracies


if __name__ == "__main__":
    main(sys.argv[1])
