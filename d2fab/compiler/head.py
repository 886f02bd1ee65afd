"""A hybrid network's head: fitting it to the layers as they are made, its two files, and what it does without them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from d2fab.compiler.stored import HEAD, HEAD_SCRIPT
from d2fab.data.datasets import Split
from d2fab.design.camera import HeadWeights, Sensor
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.placed import draw_for_training
from d2fab.design.process import Process
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.design.spectra.lines import OWN_LINE
from d2fab.optics.beamline import Beamline
from d2fab.optics.colour import of_equal_power
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.head import Head
from d2fab.optics.mixed.assembly import in_own_light
from d2fab.report.model import Hybrid
from d2fab.tolerance.classifier_draws import ClassifierDraws
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.judged import Judged
from d2fab.tolerance.posed import PosedTestSet
from d2fab.train.classifier_setup import class_weights
from d2fab.train.head import HeadShape, fit_head

_STACKS_WITH_ERRORS = 12
_DIFFUSERS = 12  # that a head is fitted behind, if the design draws them anew
_MOST_POWERS = 100_000_000  # that are kept for one fit

_SCRIPT = '''"""Apply this build's head to a camera's frames. This file needs only NumPy, and head.npz beside it."""

from pathlib import Path

import numpy as np

HEAD = np.load(Path(__file__).with_name("head.npz"))


def classify(frame):
    """Return the name of the class of one frame [rows, cols], as it looks from behind the camera.

    The frame has the design's pixels, in any linear unit and with the dark frame taken off.
    """
    rows, cols = HEAD["pixels"].tolist()
    if np.shape(frame) not in ((rows, cols), (rows * cols,)) or not np.mean(frame) > 0:
        raise ValueError(f"give a frame of {rows} x {cols} pixels that is not dark; this has {np.shape(frame)}")
    values = np.ravel(frame) / np.mean(frame)
    layers = sum(name.startswith("weight_") for name in HEAD)
    for number in range(1, layers + 1):
        values = HEAD[f"weight_{number}"] @ values + HEAD[f"bias_{number}"]
        if number < layers:
            values = np.maximum(values, 0)
    return str(HEAD["classes"][values.argmax()])
'''


def fitted_head(design: Design, geometry: Geometry, judged: Judged, training: Split) -> HeadWeights:
    """Fit a head to the `training` pictures' light behind a stack, and behind copies with the errors of training."""
    stacks = _STACKS_WITH_ERRORS if isinstance(design.train.errors, Process) else 0
    evaluation = Evaluation(design, geometry, _within_memory(training, geometry, stacks))
    objects = evaluation.transformed
    powers = [objects.powers(each) for each in _to_fit_behind(judged.system)]
    if isinstance(design.train.errors, Process):
        draws = ClassifierDraws(judged.stack, evaluation, design.seed, judged.finer)
        for number in range(stacks):
            made = draws.make(design.train.errors, Stream.HEAD, number)
            made = replace(made, element_draw=draw_for_training(_DIFFUSERS + number))
            powers.append(draws.measure(draws.by_shortcut(made, objects), made, number))
    return _fit(design, geometry, torch.stack(powers), objects)


def save_head(folder: Path, head: HeadWeights, classes: tuple[str, ...], pixels: tuple[int, int]) -> None:
    """Write the weights, and the few lines that apply them."""
    np.savez_compressed(folder / HEAD, allow_pickle=False, classes=np.array(classes), pixels=pixels, **head.arrays())
    (folder / HEAD_SCRIPT).write_text(_SCRIPT, encoding="utf-8", newline="\n")


def without_layers(design: Design, geometry: Geometry, training: Split, test: Split) -> Hybrid:
    """Return the test accuracy of the same camera and kind of head, trained again with the layers taken out."""
    camera = _camera(geometry)
    free_space = _free_space(geometry)
    to_train = Evaluation(design, geometry, _within_memory(training, geometry)).transformed
    to_test = Evaluation(design, geometry, test).upright

    def accuracy(of_training: list[Tensor], of_test: Tensor) -> float:
        head = Head(camera, _fit(design, geometry, torch.stack(of_training), to_train))
        return float((head.scores(head.exposed(of_test)).argmax(1) == to_test.labels).double().mean())

    in_free_space = [to_train.powers(each) for each in _to_fit_behind(free_space)]
    return Hybrid(
        without_layers=accuracy(in_free_space, to_test.powers(free_space)),
        with_lens=accuracy([_imaged(to_train, geometry)], _imaged(to_test, geometry)),
    )


def _to_fit_behind(system: DesignSystem) -> Iterator[DesignSystem]:
    """Yield the system or, if its diffusers are drawn anew, copies with others than those that the figures are for."""
    if not system.geometry.has_varying_elements:
        yield system
        return
    for number in range(_DIFFUSERS):
        yield system.with_draw(draw_for_training(number))


def _within_memory(training: Split, geometry: Geometry, stacks_with_errors: int = 0) -> Split:
    """Return as many of the pictures as there is room for, with their powers behind every stack of a fit."""
    stacks = stacks_with_errors + (_DIFFUSERS if geometry.has_varying_elements else 1)
    most = _MOST_POWERS // (len(geometry.detectors) * stacks)
    return training.take(np.arange(min(len(training), most)))


def _free_space(geometry: Geometry) -> DesignSystem:
    """Return the system whose layers are clear, in the design's own light."""
    clear = torch.ones(geometry.layers, *geometry.grid.shape, dtype=torch.complex64)
    by_line = [DesignSystem.of_masks(Beamline(geometry.in_line(line)), clear) for line in geometry.lines or [OWN_LINE]]
    return in_own_light(geometry, by_line)


def _imaged(objects: PosedTestSet, geometry: Geometry) -> Tensor:
    """Return the powers [objects, pixels] if a perfect lens fills the camera with each object."""
    pixels = _camera(geometry).grid
    sensor = replace(pixels, pitch=geometry.object_size / max(pixels.shape))
    powers = []
    for each in objects.objects():
        chunk = of_equal_power(each, geometry)
        window = Grid(chunk.shape[1], chunk.shape[2], geometry.grid.pitch)
        by_row, by_col = (torch.from_numpy(shares).float() for shares in window.shares_in(sensor))
        powers.append((by_row @ chunk.abs().square() @ by_col.T).flatten(1))
    return torch.cat(powers)


def _fit(design: Design, geometry: Geometry, powers: Tensor, objects: PosedTestSet) -> HeadWeights:
    shape = HeadShape(_camera(geometry), str(design.detectors.head))
    weights = class_weights(design, objects.labels.numpy(), geometry.classes)
    return fit_head(shape, powers.float(), objects.labels, weights, generator(design.seed, Stream.WEIGHTS))


def _camera(geometry: Geometry) -> Sensor:
    assert geometry.camera, "only a hybrid network has a head"
    return geometry.camera
