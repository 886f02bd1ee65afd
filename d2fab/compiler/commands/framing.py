"""`d2fab objects`: write objects as frames for a DMD or a second modulator, and score what those frames show."""

from __future__ import annotations

import csv
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.data import dataset_of
from d2fab.compiler.inference import Answers, PictureInference
from d2fab.compiler.objects import as_bright_on_dark
from d2fab.compiler.prediction import read_pictures
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import Stored
from d2fab.design.schema import Robustness
from d2fab.errors import InputError
from d2fab.fab.objects import choose_pictures
from d2fab.fab.slm.object_panels import ObjectPanel, panel_for
from d2fab.report.answers import ObjectFrames
from d2fab.runtime.progress import Progress

TABLE = "frames.csv"
USUAL_FRAMES = 100
MOST_FRAMES = 10_000

_AT_ONCE = 50  # objects


@dataclass(frozen=True)
class _Chosen:
    """The pictures to show: what each is called, their greys bright on dark, and any classes, counted from 0."""

    names: Sequence[str]
    pictures: NDArray[np.uint8]
    labels: Sequence[int | None]


def write_object_frames(
    stored: Stored,
    folder: Path,
    table: Mapping[str, object],
    paths: Sequence[Path],
    count: int | None,
    threshold: float | None,
    progress: Progress,
) -> ObjectFrames:
    """Write the frames to a new folder, read them back, and send them through the layers.

    `Build.object_frames` explains the arguments. The `table` holds the panel's keys.
    """
    plan = stored.plan
    if plan.design.input.colour:
        raise InputError(
            f"input.colour: {stored.folder} takes colour pictures, and a panel's frame is one object for all "
            "wavelengths; show the pictures in its bench/ folder on a colour display, or build without this key"
        )
    inference = stages_for(plan.design).inference(stored).of_pictures()
    panel = panel_for(plan.design, plan.data.picture_shape, table, threshold)
    if paths and count is not None:
        raise InputError("count: it is for the test pictures; leave it out, or give no pictures of your own")
    chosen = _own_pictures(stored, paths, progress) if paths else _test_pictures(stored, count)
    total = len(chosen.names)
    _take_folder(folder, total * panel.frame_bytes)

    stems = [folder / f"frame_{number + 1:0{len(str(total))}}" for number in range(total)]
    shown: list[Answers] = []
    designed: list[Answers] = []
    try:
        with progress.task("Writing frames, and reading them back", total) as advance:
            for start in range(0, total, _AT_ONCE):
                part = slice(start, start + _AT_ONCE)
                pictures = chosen.pictures[part]
                objects = []
                for stem, picture in zip(stems[part], pictures, strict=True):
                    objects.append(_through_files(stored, panel, stem, picture))
                    advance("")
                as_shown, as_designed = _answers(stored, inference, np.stack(objects), pictures, chosen.labels[part])
                shown.append(as_shown)
                designed.append(as_designed)
        _write_table(folder / TABLE, stems, chosen.names, shown)
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror}; remove it, and give another") from None
    return ObjectFrames(
        folder=folder,
        frames=total,
        note=panel.description,
        judged=sum(len(each.scores) for each in shown),
        score=_mean_score(shown),
        score_as_designed=_mean_score(designed),
        model=inference.description,
    )


def _test_pictures(stored: Stored, count: int | None) -> _Chosen:
    count = USUAL_FRAMES if count is None else count
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MOST_FRAMES:
        raise InputError(f"count: give a whole number from 1 to {MOST_FRAMES:,}, not {count!r}")
    test = dataset_of(stored).test
    numbers = choose_pictures(test.labels, min(count, len(test)))
    names = [f"test picture {number}" for number in numbers]
    return _Chosen(names, np.asarray(test.pictures[numbers]), test.labels[numbers].tolist())


def _own_pictures(stored: Stored, paths: Sequence[Path], progress: Progress) -> _Chosen:
    """A picture's class is known if its folder bears the name of one."""
    files, pictures = zip(*read_pictures(stored, paths, progress), strict=True)
    if len(files) > MOST_FRAMES:
        raise InputError(f"these are {len(files):,} pictures; give at most {MOST_FRAMES:,} at a time")
    classes = stored.plan.data.classes
    folders = [file.absolute().parent.name for file in files]
    labels = [classes.index(name) if name in classes else None for name in folders]
    return _Chosen(list(map(str, files)), as_bright_on_dark(stored.plan.design, np.stack(pictures)), labels)


def _take_folder(folder: Path, needed_bytes: float) -> None:
    """Make the folder, unless it holds anything already or its disk is too full."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is there already; remove it, or give a new folder with --out")
        folder.mkdir(parents=True, exist_ok=True)
        free_bytes = shutil.disk_usage(folder).free
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror}; give another with --out") from None
    if needed_bytes > free_bytes:
        room = f"up to {math.ceil(needed_bytes / 1e6):,} MB, and its disk has {free_bytes // 10**6:,} MB free"
        raise InputError(f"{folder} needs {room}; write fewer frames, or give another folder with --out")


def _through_files(stored: Stored, panel: ObjectPanel, stem: Path, picture: NDArray[np.uint8]) -> NDArray[np.generic]:
    """Write a picture's frame, and return the object that its files show, on the layers' grid.

    Each of the layers' pixels gets the mean field of the panel's. Finer detail leaves too steeply for the grid to hold.
    """
    from d2fab.data.objects import ObjectPlane

    plan = stored.plan
    (wanted,) = ObjectPlane(panel.covered, plan.design.input, Robustness()).on_grid(picture[None])
    panel.write(stem, wanted.numpy())
    by_row, by_col = (shares.astype(np.float32) for shares in plan.geometry.grid.shares_in(panel.covered))
    on_grid: NDArray[np.generic] = by_row.T @ panel.read(stem) @ by_col
    return on_grid


def _answers(
    stored: Stored,
    inference: PictureInference,
    shown: NDArray[np.generic],
    pictures: NDArray[np.uint8],
    labels: Sequence[int | None],
) -> tuple[Answers, Answers]:
    """Return what the layers make of the objects that are `shown`, and of the same pictures as the design has them."""
    import torch

    from d2fab.data.objects import ObjectPlane

    designed = ObjectPlane(stored.plan.geometry.grid, stored.plan.design.input, Robustness()).on_grid(pictures)
    return inference.answers(torch.from_numpy(shown), pictures, labels), inference.answers(designed, pictures, labels)


def _write_table(path: Path, stems: Sequence[Path], names: Sequence[str], answers: Sequence[Answers]) -> None:
    cells = [row for part in answers for row in zip(*part.columns.values(), strict=True)]
    # A file's name need not be valid Unicode.
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["frame", "picture", *answers[0].columns])
        table.writerows([stem.name, name, *row] for stem, name, row in zip(stems, names, cells, strict=True))


def _mean_score(answers: Sequence[Answers]) -> float | None:
    scores = [score for part in answers for score in part.scores]
    return float(np.mean(scores)) if scores else None
