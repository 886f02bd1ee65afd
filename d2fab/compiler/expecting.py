"""Writing a build's folder bench/: what the detectors and a camera should see, and how to align the bench."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from d2fab.bench import files
from d2fab.bench.camera_pictures import intensity
from d2fab.bench.expectation import Sensitivities, Symptom, while_mounting
from d2fab.bench.model import BenchModel
from d2fab.bench.unknowns import unknowns_of
from d2fab.compiler.compilation import Compilation
from d2fab.compiler.objects import as_bright_on_dark, place_pictures
from d2fab.compiler.plan import Plan
from d2fab.data.datasets import Dataset, Split
from d2fab.fab.exports import format_named
from d2fab.fab.objects import choose_pictures
from d2fab.metrology.readings import MOST_OBJECTS, write_readings
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.pixels import centred
from d2fab.report.alignment import alignment_page
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.stray import corrected
from d2fab.train.fixed_inputs import input_fields

_SHOWN_WHILE_MOUNTING = 2  # objects


@dataclass(frozen=True)
class BenchObjects:
    """What the bench is lit with.

    Attributes:
        names: What the user's measurements call each.
        transmissions: As [object, rows, cols].
        source_power: What the expected readings are shares of, in the detectors' unit.
        labels: The class of each from 0, if they have any.
        powers_in: The power of each fixed input, over their mean.
    """

    names: Sequence[str]
    transmissions: Tensor
    source_power: float
    labels: Sequence[int] = ()
    powers_in: NDArray[np.float64] | None = None


def pictures_as_objects(compilation: Compilation, dataset: Dataset) -> BenchObjects:
    """Return the stencils, or else stage some training pictures and return those."""
    names, objects, labels = _stencils(compilation, dataset.test) or _own_objects(compilation, dataset.train)
    source_power = float(Beamline(compilation.plan.geometry).beam.abs().square().sum())
    return BenchObjects(names, objects, source_power, labels)


def inputs_as_objects(plan: Plan) -> BenchObjects:
    """Return a task's fixed inputs, which pass unit power on average."""
    task = plan.design.task
    assert isinstance(task, FixedInputTask)
    objects = input_fields(task, plan.geometry)
    powers = Beamline(plan.geometry).power_leaving(objects).double().numpy()
    return BenchObjects(files.input_names(plan.design, plan.geometry), objects, 1, powers_in=powers / powers.mean())


def write_expectations(compilation: Compilation, lit_with: BenchObjects, judged: Judged) -> dict[str, int]:
    """Stage the `bench_files` for the headline's layers. Return the class of each object that has one, by its name."""
    plan = compilation.plan
    design = plan.design
    geometry = plan.geometry
    staged = compilation.space.staged
    (staged / files.FOLDER).mkdir(exist_ok=True)
    names = lit_with.names
    objects = lit_with.transmissions[:MOST_OBJECTS]
    model = BenchModel.of(judged)

    order = list(range(len(objects)))
    symptoms: list[Symptom] = []
    if files.has_readings(design, geometry):
        places = [each for each in unknowns_of(geometry, design.process) if each.is_place]
        sensitivities = Sensitivities(model, objects, places)
        symptoms = sensitivities.symptoms()
        if lit_with.labels:  # a task's figures need all its inputs, so those keep their order
            order = sensitivities.most_telling_first()
        _write_tables(staged, lit_with, order, _anew(judged))

    pictured = files.pictured_names(design, geometry)
    for number, name in enumerate(pictured):
        (light,) = intensity(judged.stack.system if judged.solved else judged.system, objects[number : number + 1])
        Image.fromarray(np.rint(255 * light / (light.max() or 1)).astype(np.uint8)).save(
            staged / files.expected_picture(name)
        )

    first = order[:_SHOWN_WHILE_MOUNTING]
    mounting = while_mounting(model, objects[first])
    page = alignment_page(design, geometry, plan.data.classes, names, first, mounting, symptoms)
    (staged / files.ALIGNMENT).write_text(page, encoding="utf-8", newline="\n")
    return dict(zip(names, lit_with.labels, strict=False))


def save_objects(
    plan: Plan, training: Split, folder: Path, names: Sequence[str], skipped: int = 0
) -> tuple[NDArray[np.uint8], list[int]]:
    """Write some training pictures of each class, as the user's files would have them.

    Args:
        plan: The design.
        training: Its training set.
        folder: Where the files go.
        names: Their stems.
        skipped: How many such sets of pictures to pass over.

    Returns:
        Their greys [picture, row, col] and their classes.
    """
    chosen = choose_pictures(training.labels, (skipped + 1) * len(names))[-len(names) :]
    pictures = as_bright_on_dark(plan.design, np.asarray(training.pictures[chosen]))  # inverting twice changes nothing
    for name, picture in zip(names, pictures, strict=True):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return pictures, training.labels[chosen].tolist()


def _write_tables(folder: Path, lit_with: BenchObjects, order: list[int], system: DesignSystem) -> None:
    """Write the expected readings of the objects in this `order`, and the same table with empty cells."""
    geometry = system.geometry
    names = [lit_with.names[number] for number in order]
    weights = [geometry.bench.weight(number) for number in range(len(geometry.detectors))]
    light = system.on_detectors(lit_with.transmissions[: len(order)])
    shares = system.detectors.powers(light).double().numpy(force=True)[order] / weights / lit_with.source_power
    powers_in = None if lit_with.powers_in is None else lit_with.powers_in[order]
    write_readings(folder / files.EXPECTED, names, shares, powers_in=powers_in)
    to_fill_in = None if powers_in is None else np.full(len(order), np.nan)
    write_readings(folder / files.SHEET, names, np.full(shares.shape, np.nan), powers_in=to_fill_in)


def _anew(judged: Judged) -> DesignSystem:
    """Return the system without any matrix that an earlier stage has left, since that would round differently."""
    if judged.finer is not None and not judged.solved:
        return judged.finer  # a panel's whole frames are too slow to do without it
    return corrected(replace(judged.stack).system, judged.difference)


def _stencils(compilation: Compilation, test: Split) -> tuple[list[str], Tensor, list[int]] | None:
    """Return the stencils as they are read back from their files, with their names and classes."""
    design = compilation.plan.design
    geometry = compilation.plan.geometry
    names = files.stencil_names(design, geometry)
    if not names:
        return None
    headline = design.hardware.headline_format(design)
    written = format_named(headline).read_stencils(compilation.folder_with(headline), design, geometry)
    openings = torch.from_numpy(np.stack([openings for _, openings in written])).float()
    labels = test.labels
    return names, centred(openings, geometry.grid), labels[choose_pictures(labels, len(names))].tolist()


def _own_objects(compilation: Compilation, training: Split) -> tuple[list[str], Tensor, list[int]]:
    plan = compilation.plan
    names = files.picture_names(plan.design, plan.geometry)
    folder = compilation.space.staged / files.FOLDER
    folder.mkdir(exist_ok=True)
    pictures, labels = save_objects(plan, training, folder, names)
    return names, place_pictures(plan.design, plan.geometry, pictures), labels
