"""The loop with a modulator: show frames, measure, calibrate and retrain."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from d2fab.compiler import commands
from d2fab.compiler.data import dataset_of
from d2fab.compiler.measurements import require_bench
from d2fab.compiler.stored import Stored, read_build
from d2fab.design.machine import Machine
from d2fab.errors import InputError
from d2fab.fab.slm.frames import read_greys
from d2fab.metrology.readings import write_readings
from d2fab.runtime.progress import Progress

Frames = list[NDArray[np.uint16]]
Show = Callable[[Frames, NDArray[np.uint8]], ArrayLike]

_OBJECTS = 60  # in a round
_PICTURES = 10  # the same, for a camera


def close_loop(
    source: Path,
    show: Show,
    rounds: int,
    out: Path,
    overrides: Mapping[str, object],
    progress: Progress,
    machine: Machine,
) -> Path:
    """Run the loop, and return the folder of the last build. `d2fab.close_loop` explains the arguments."""
    stored = read_build(source, overrides, retraining=True)
    require_bench(stored, "calibrate")
    if stored.plan.design.task.input_count(stored.plan.geometry):
        raise InputError(f"{source} has no pictures to show as objects; call Build.calibrate and Build.retrain in turn")
    if stored.plan.geometry.hardware.has_relief:
        raise InputError(f"{source} is for plates, which cannot be changed in a loop; use `d2fab retrain --bench`")
    if isinstance(rounds, bool) or not isinstance(rounds, int) or rounds < 1:
        raise InputError(f"rounds: give a whole number from 1, not {rounds!r}")
    for _ in range(rounds):
        number = next(each for each in count(1) if not (out / f"measured_{each}").exists())  # none is written over
        progress.note(f"Round {number}: measuring")
        readings, camera = _measure(read_build(source), show, out / f"measured_{number}", number)
        bench = commands.calibrate(source, readings, camera, progress, machine)
        progress.note(f"Round {number}: the frames that were shown should score {bench.score:.2%} on this bench")
        commands.retrain_for_bench(source, out / f"round_{number}", (), overrides, progress, machine)
        source = out / f"round_{number}"
    return source


def _measure(stored: Stored, show: Show, folder: Path, number: int) -> tuple[Path | None, Path | None]:
    """Show new training pictures, and save what comes back as a user would. Return the table, or else the folder."""
    import tifffile

    from d2fab.compiler.expecting import save_objects

    plan = stored.plan
    frames = read_greys(stored.folder, plan.design, plan.geometry)
    training = dataset_of(stored).train
    folder.mkdir(parents=True)
    names = [f"object_{each + 1}" for each in range(_OBJECTS)]
    pictures, _ = save_objects(plan, training, folder, names, skipped=number - 1)
    detectors = len(plan.geometry.detectors)

    def measure(picture: NDArray[np.uint8]) -> NDArray[np.float64]:
        light = np.array(show([frame.copy() for frame in frames], picture.copy()), dtype=np.float64)
        camera = plan.geometry.camera
        return light.ravel() if camera and light.shape == camera.grid.shape else light  # its pixels are the detectors

    first = measure(pictures[0])
    if first.ndim == 2:
        (folder / "camera").mkdir()
        for index, name in enumerate(names[:_PICTURES]):
            light = measure(pictures[index]) if index else first
            tifffile.imwrite(folder / "camera" / f"{name}.tif", light.astype(np.float32))
        return None, folder / "camera"
    rows = [first]
    while rows[-1].shape == (detectors,) and len(rows) < len(names):
        write_readings(folder / "readings.csv", names[: len(rows)], np.array(rows))  # in case the bench fails
        rows.append(measure(pictures[len(rows)]))
    if rows[-1].shape != (detectors,):
        raise InputError(
            f"show: return the readings of the {detectors} detectors, or a camera's picture as [rows, cols], "
            f"and not an array of the shape {list(rows[-1].shape)}"
        )
    write_readings(folder / "readings.csv", names, np.array(rows))
    return folder / "readings.csv", None
