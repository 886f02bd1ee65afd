"""What a finished build makes of the user's own picture files: their classes, or their images."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler.inference import ClassifierInference, ImageInference, Inference
from d2fab.compiler.objects import as_bright_on_dark, place_pictures
from d2fab.compiler.stored import Stored
from d2fab.data.pictures import read_picture, with_folders_listed
from d2fab.data.selection import looks_inverted
from d2fab.design.full_wave.cost import Cost
from d2fab.errors import InputError
from d2fab.runtime.progress import Progress
from d2fab.tasks.correlation import correlation, power_in_picture

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    """What a build makes of one picture.

    Attributes:
        index: The number of the class that it reads, from 0.
        label: That class's name.
        powers: Each detector's share of the power that leaves the object, in the manifest's order.
        path: The picture's file.
        head_scores: What a hybrid network's head gives each class, by its name. Other builds have none.
    """

    index: int
    label: str
    powers: tuple[float, ...]
    path: Path | None = field(default=None, compare=False)
    head_scores: Mapping[str, float] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, eq=False)
class FormedImage:
    """The image that a build forms of one picture.

    Attributes:
        intensity: Each pixel's share of the power that leaves the object, as [rows, cols] over the object's square.
        correlation: Pearson's, between that and the object's grey.
        efficiency: The share of that power that lands on the object's bright parts.
        path: The picture's file.
    """

    intensity: NDArray[np.float32]
    correlation: float
    efficiency: float
    path: Path


class _Placed(NamedTuple):
    """One picture file: its greys [1, height, width], its object [1, rows, cols], and the power behind that."""

    path: Path
    greys: NDArray[np.uint8]
    transmission: Tensor
    leaving: Tensor


def predict_files(
    stored: Stored, classifier: ClassifierInference, paths: Sequence[Path], progress: Progress
) -> list[Prediction]:
    """Classify picture files, prepared as the training pictures were. A folder stands for its pictures."""
    classes = stored.plan.data.classes
    predictions = []
    for placed in _placed(stored, classifier, paths, progress):
        from d2fab.optics.detectors import detectors_of

        detectors = detectors_of(stored.plan.geometry)
        shares = classifier.shares(placed.transmission, placed.leaving)
        (scores,) = detectors.scores(shares)
        index = int(scores.argmax())
        of_head = dict(zip(classes, scores.tolist(), strict=True)) if detectors.head else {}
        predictions.append(Prediction(index, classes[index], tuple(shares[0].tolist()), placed.path, of_head))
    return predictions


def form_images(stored: Stored, imager: ImageInference, paths: Sequence[Path], progress: Progress) -> list[FormedImage]:
    """Form the image of each picture file. If the design draws diffusers anew, each picture meets another."""
    design = stored.plan.design
    formed = []
    for number, placed in enumerate(_placed(stored, imager, paths, progress)):
        from d2fab.train.images import objects_and_greys

        _, wanted = objects_and_greys(design, stored.plan.geometry, as_bright_on_dark(design, placed.greys))
        image = imager.images(placed.transmission, number) / float(placed.leaving)
        figures = float(correlation(image, wanted)), float(power_in_picture(image, wanted))
        formed.append(FormedImage(image[0].numpy(force=True), *figures, placed.path))
    return formed


def save_images(images: Sequence[FormedImage], folder: Path) -> list[Path]:
    """Write each image as a PNG of 16 bits that is linear in the light, and scaled to its own peak.

    Raises:
        InputError: If a file would be replaced, or the folder cannot be written to.
    """
    from PIL import Image

    paths = [folder / f"{each.path.stem}_image.png" for each in images]
    first_with_name: dict[str, Path] = {}
    for image, path in zip(images, paths, strict=True):
        if (other := first_with_name.setdefault(path.name.lower(), image.path)) != image.path:
            raise InputError(f"{other} and {image.path} would both be written to {path}; rename one of them")
        if path.exists():
            raise InputError(f"--out {folder}: {path.name} is there already; remove it, or give another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for image, path in zip(images, paths, strict=True):
            greys = np.rint(image.intensity / (image.intensity.max() or 1) * np.iinfo(np.uint16).max)
            Image.fromarray(greys.astype(np.uint16)).save(path)
    except OSError as error:
        raise InputError(f"--out {folder} cannot be written to: {error.strerror}; give another folder") from None
    return paths


def read_pictures(stored: Stored, paths: Sequence[Path], progress: Progress) -> list[tuple[Path, NDArray[np.uint8]]]:
    """Return each file with its picture, prepared as those of the training were. A folder stands for its pictures."""
    warn = progress.warn
    shape = stored.plan.data.picture_shape
    settings = stored.plan.design.input
    whites = stored.report.picture_whites
    files = with_folders_listed(paths, warn)
    return [(path, read_picture(path, shape, settings.invert, whites, warn, settings.colour)) for path in files]


def _placed(stored: Stored, inference: Inference, paths: Sequence[Path], progress: Progress) -> Iterator[_Placed]:
    """Yield the pictures as objects. All files are read first, so that a bad one is refused without any wait."""
    plan = stored.plan
    design = plan.design
    pictures = read_pictures(stored, paths, progress)
    from d2fab.optics.beamline import Beamline

    beamline = Beamline(plan.geometry)
    ground = "dark on a pale ground" if design.input.invert else "bright on a dark ground"
    trained_on_inverted = any(warning.startswith("input.invert:") for warning in stored.report.warnings)
    for path, picture in pictures:
        transmission = place_pictures(design, plan.geometry, picture[None])
        leaving = beamline.power_leaving(transmission)
        if leaving == 0:
            raise InputError(f"{path}: no light passes this picture; draw the object {ground}")
        if looks_inverted(as_bright_on_dark(design, picture[None])) and not trained_on_inverted:
            progress.warn(f"{path} looks inverted; the design expects objects {ground}")
        if inference.solves_each_object:
            progress.note(f"Solving Maxwell's equations for {path}: {Cost.of(plan.geometry).duration(1)}")
        yield _Placed(path, picture[None], transmission, leaving)
