"""Classifying the user's own picture files with a finished build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from d2fab.compiler.inference import ClassifierInference
from d2fab.compiler.objects import as_bright_on_dark, place_pictures
from d2fab.compiler.stored import Stored
from d2fab.data.pictures import read_picture, with_folders_listed
from d2fab.data.selection import looks_inverted
from d2fab.design.full_wave.cost import Cost
from d2fab.errors import InputError
from d2fab.runtime.progress import Progress


@dataclass(frozen=True)
class Prediction:
    """What a build makes of one picture.

    Attributes:
        index: The number of the class that it reads, from 0.
        label: That class's name.
        powers: Each detector's share of the power that leaves the object, in the manifest's order.
        path: The picture's file.
    """

    index: int
    label: str
    powers: tuple[float, ...]
    path: Path | None = field(default=None, compare=False)


def predict_files(
    stored: Stored, classifier: ClassifierInference, paths: Sequence[Path], progress: Progress
) -> list[Prediction]:
    """Classify picture files, prepared as the training pictures were. A folder stands for its pictures."""
    warn = progress.warn
    plan = stored.plan
    design = plan.design
    paths = with_folders_listed(list(paths), warn)
    whites = stored.report.picture_whites
    pictures = [read_picture(path, plan.data.picture_shape, design.input.invert, whites, warn) for path in paths]
    from d2fab.optics.beamline import Beamline

    beamline = Beamline(plan.geometry)
    ground = "dark on a pale ground" if design.input.invert else "bright on a dark ground"
    trained_on_inverted = any(warning.startswith("input.invert:") for warning in stored.report.warnings)
    predictions = []
    for path, picture in zip(paths, pictures, strict=True):
        placed = place_pictures(design, plan.geometry, picture[None])
        leaving = beamline.power_leaving(placed)
        if leaving == 0:
            raise InputError(f"{path}: no light passes this picture; draw the object {ground}")
        if looks_inverted(as_bright_on_dark(design, picture[None])) and not trained_on_inverted:
            warn(f"{path} looks inverted; the design expects objects {ground}")
        if classifier.solves_each_object:
            progress.note(f"Solving Maxwell's equations for {path}: {Cost.of(plan.geometry).duration(1)}")
        shares = classifier.shares(placed, leaving)
        index = int(beamline.detectors.scores(shares).argmax())
        predictions.append(Prediction(index, plan.data.classes[index], tuple(shares[0].tolist()), path))
    return predictions
