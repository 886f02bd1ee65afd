"""Where the thick and thin models hold: their overlap with the Maxwell model, against pitch and depth of relief.

Run `python benchmarks/maxwell_map.py BUILD [--picture FILE]`. The reliefs are patches of that build's trained levels.
"""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from maxwell_cells import PLATE, Array, Cell, overlap, power, trained_levels
from maxwell_models import maxwell, plate_row, thick, thin

from d2fab.design.geometry import _DEEP_RELIEF
from d2fab.design.plate import Plate
from d2fab.errors import Unsolved

PITCHES = (0.42, 0.53, 0.75, 1.1, 1.5, 2.3, 3.9)  # no order of these cells travels at exactly 90°
DEPTHS = (0.25, 0.5, 0.9, 1.34, 2, 3)
PATCHES = 3
SIDE = 5
TOLERANCE = 0.01
WIDE_SAMPLES = 8  # for the thick model, across a pixel that is wider than the wavelength: a build refines those too

# On the line where the relief becomes deep, each of these has a relief of one wave. Each is given some loss, since a
# periodic cell of clear material traps light for so long that the iteration stalls.
MATERIALS = {"silicon": (3.42, 0.03), "printed resin": (1.7227, 0.031), "glass": (1.46, 0.005)}


def compare(patches: Sequence[np.ndarray], plate: Plate, pitch: float) -> Array:
    """Return the mean overlap of the thick model and of the thin one, and then their mean power over the true one.

    Only the orders that the pixels hold are counted, since a design has no use for steeper ones.
    """
    figures = []
    for levels in patches:
        cell = Cell(plate.thickness(levels), plate, pitch)
        try:
            exact = maxwell(cell, (0, 0), plate_row([cell], tolerance=TOLERANCE)) * cell.held
        except Unsolved:  # a periodic cell has no rim for trapped light to leave by
            return np.full(4, np.nan)
        models = np.array([thick(cell, (0, 0), WIDE_SAMPLES if pitch > 1 else None), thin(cell, (0, 0))])
        figures.append([*overlap(models, exact), *power(models) / power(exact)])
    return np.mean(figures, axis=(0, 2))


def on_the_line(depth: float) -> float:
    """Return the pitch below which `Geometry.relief_is_deep`."""
    return math.sqrt(depth / _DEEP_RELIEF)


def draw(overlaps: Array, path: Path) -> None:
    """`overlaps` is [depth, pitch, thick thin]."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    bounds = (0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 1)
    colours = BoundaryNorm(bounds, 256, extend="min")
    for panel, name, values in zip(panels, ("Thick", "Thin"), overlaps.transpose(2, 0, 1), strict=True):
        cells = panel.imshow(values, norm=colours, cmap="viridis", origin="lower", aspect="auto")
        columns = np.interp(np.log(list(map(on_the_line, DEPTHS))), np.log(PITCHES), range(len(PITCHES)))
        panel.plot(columns, range(len(DEPTHS)), color="tab:red", linewidth=3, alpha=0.5)
        for (row, col), value in np.ma.ndenumerate(np.ma.masked_invalid(values)):
            ink = "black" if value > 0.98 else "white"
            panel.text(col, row, f"{value:.3f}", ha="center", va="center", size=8, color=ink)
        panel.set(title=f"{name} model", xlabel="pitch / λ")
        panel.set_xticks(range(len(PITCHES)), map(str, PITCHES))
        panel.set_yticks(range(len(DEPTHS)), map(str, DEPTHS))
    panels[0].set_ylabel("depth of relief / λ")
    figure.colorbar(cells, ax=panels, label="overlap with the Maxwell model", format="%g")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder")
    parser.add_argument("--picture", type=Path, help="a file to draw the map in")
    given = parser.parse_args()
    patches = trained_levels(given.build, PATCHES, SIDE)
    steps = np.abs(
        [np.diff(each.astype(int), axis=axis, append=each.take([0], axis)) for each in patches for axis in (0, 1)]
    )
    print(f"Neighbours differ by {steps.mean():.1f} levels on average, and {(steps > 8).mean():.0%} by more than 8.")

    print("Thick / thin overlap. Pitches:", *PITCHES)
    overlaps = []
    for depth in DEPTHS:
        plate = replace(PLATE, top=PLATE.bottom + depth)
        overlaps.append([compare(patches, plate, pitch)[:2] for pitch in PITCHES])
        print(f"depth {depth:4}", *("{:.3f} / {:.3f}".format(*pair) for pair in overlaps[-1]), sep=" | ", flush=True)
    if given.picture:
        draw(np.array(overlaps), given.picture)

    print("On the line where the relief becomes deep: thick and thin overlap, then thick and thin power")
    plates = [("printed resin", replace(PLATE, top=PLATE.bottom + DEPTHS[0]))]
    for name, (n, kappa) in MATERIALS.items():
        material = replace(PLATE, n=n, kappa=kappa)
        plates.append((name, replace(material, top=PLATE.bottom + material.full_relief)))
    for name, plate in plates:
        pitch = round(on_the_line(plate.relief), 2) + 0.01  # just on the shallow side
        print(
            f"{name:14} depth {plate.relief:.2f} pitch {pitch:.2f}", compare(patches, plate, pitch).round(3), flush=True
        )


if __name__ == "__main__":
    main()
