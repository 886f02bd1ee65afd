"""Draw the picture at the top of a task's page of the manual, from the build of that page's first example.

python tools/task_pictures.py exports/hologram docs/pictures.png
"""

import argparse
import io
import runpy
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

import d2fab
from d2fab.data.datasets import load_dataset
from d2fab.optics import Camera

Row = dict[str, NDArray]  # intensities [rows, cols] by their captions

WIDTH = 7.2  # of the picture, in inches
CAPTION_HEIGHT = 0.3  # in inches
COLOURS = 128  # which keep the file small
DIGITS = (2, 5, 9)  # the classes that a hybrid network is shown


def wanted_and_made(build: d2fab.Build) -> list[Row]:
    """Return the light that a target's report shows. A single input has one row, and several have a column each."""
    light = np.load(build.path / "light.npz")
    if "shown" not in light:
        made = np.moveaxis(light["made"], -1, 0)
        target = light["target"]
        return [build.design.task.pictures(made, target)] if made.ndim == 3 else by_wavelength(build, made, target)
    wanted = [each / each.max() for each in light["wanted_intensity"]]
    made = [each / each.max() for each in light["intensity"]]
    if len(wanted) == 1:
        return [{"wanted": wanted[0], "made": made[0]}]
    noun = "object" if build.design.input.dataset else "output"
    return [
        {f"wanted, {noun} {number}": each for number, each in zip(light["shown"], wanted, strict=True)},
        {f"made, {noun} {number}": each for number, each in zip(light["shown"], made, strict=True)},
    ]


def by_wavelength(build: d2fab.Build, made: NDArray, target: NDArray) -> list[Row]:
    """Return a column for each wavelength of a colour hologram, whose readings are [1, wavelengths, rows, cols]."""
    names = [f"{1e9 * each:.0f} nm" for each in build.design.light.wavelengths]
    columns = [build.design.task.pictures(made[:, line], target[line, None]) for line in range(len(names))]
    return [{f"{row}, {name}": each[row] for name, each in zip(names, columns, strict=True)} for row in columns[0]]


def through_camera(build: d2fab.Build) -> list[Row]:
    """Return a row for each of some test digits: the object, its light behind the layers, and the camera's frame."""
    test = load_dataset("mnist-5k", None, False, (28, 28)).test
    pictures = test.pictures[[np.flatnonzero(test.labels == digit)[0] for digit in DIGITS]]
    field = build.fields(build.objects(pictures))["detectors"]
    detectors = build.design.detectors
    frames = Camera(detectors.pixels, detectors.size)(field).numpy()
    intensities = field.intensity().numpy()
    rim = round((intensities.shape[1] - detectors.size / field.pitch) / 2)
    on_sensor = intensities[:, rim : intensities.shape[1] - rim, rim : intensities.shape[2] - rim]
    classify = runpy.run_path(str(build.path / "head.py"))["classify"]
    return [
        {
            "object": picture / picture.max(),
            "light on the camera": light / light.max(),
            f"frame, read as {classify(frame)}": frame / frame.max(),
        }
        for picture, light, frame in zip(pictures, on_sensor, frames, strict=True)
    ]


def draw(rows: list[Row], path: Path) -> None:
    """Save the rows as one picture, in which 0 is black and 1 is the brightest colour."""
    columns = len(rows[0])
    side = WIDTH / (max(columns, 4) if len(rows) > 1 else columns + 0.4)
    figure = Figure((side * columns, (side + CAPTION_HEIGHT) * len(rows)), dpi=100, layout="constrained")
    for row, panels in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
        for (caption, values), axes in zip(row.items(), panels, strict=True):
            axes.imshow(values, cmap="inferno", vmin=0, vmax=1)
            axes.set_title(caption, fontsize=10)
            axes.set_axis_off()
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png")
    Image.open(drawn).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main() -> None:
    """Draw the build that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    build = d2fab.load(arguments.build)
    draw(through_camera(build) if build.design.detectors.is_camera else wanted_and_made(build), arguments.out)


if __name__ == "__main__":
    main()
