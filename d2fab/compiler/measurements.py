"""The measurements that a command is given, read against a build."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from d2fab.bench import files
from d2fab.compiler.objects import as_bright_on_dark, place_pictures
from d2fab.compiler.stored import Stored
from d2fab.data.pictures import EXTENSIONS, read_picture
from d2fab.errors import InputError
from d2fab.fab.exports import format_named
from d2fab.fab.format import Pinholes
from d2fab.metrology.camera import read_camera
from d2fab.metrology.readings import read_readings
from d2fab.runtime.progress import Progress

if TYPE_CHECKING:  # a file that cannot be used is refused without the wait for torch
    from torch import Tensor

    from d2fab.bench.sensor import Sensor

_Source = int | Path  # the number of a stencil or of a fixed input from 0, or a picture's file


@dataclass(frozen=True)
class Measurements:
    """What was measured.

    Attributes:
        path: The table, or the camera's folder.
        names: Those of the objects.
        sensor: The objects with their light.
        classes: The class of each from 0, or None if it is not known.
        pictures: What each shows, as greys [height, width] that are bright on dark. Stencils and inputs have None.
        powers_in: The power that went in for each, in the unit of the readings. It is None unless all were given.
    """

    path: Path
    names: tuple[str, ...]
    sensor: Sensor
    classes: tuple[int | None, ...]
    pictures: tuple[NDArray[np.uint8] | None, ...]
    powers_in: NDArray[np.float64] | None = None


def require_bench(stored: Stored, command: str) -> None:
    """Refuse a build that the commands of the bench cannot work on."""
    plan = stored.plan
    if not plan.design.task.is_one_stack:
        raise InputError(
            f"{stored.folder} is a unitary build, whose frames change with every input; "
            f"`d2fab {command}` needs trained layers that stay as they are"
        )
    if plan.geometry.has_varying_elements:
        raise InputError(
            f"{stored.folder} is trained for diffusers that are drawn anew, so the light of your own cannot be "
            f"predicted, which `d2fab {command}` needs; `d2fab evaluate --error` says what a misplaced part would cost"
        )
    if not stored.simulated:
        raise InputError(f"{stored.folder} holds imported layers that have not been simulated; run `d2fab check` first")


def read_measurements(stored: Stored, readings: Path | None, camera: Path | None, progress: Progress) -> Measurements:
    """Read a table of `readings` or the pictures in the folder `camera`, and the objects that they name."""
    if readings and not camera:
        return _of_table(stored, readings, progress)
    if camera and not readings:
        return _of_camera(stored, camera, progress)
    raise InputError("give the measurements with exactly one of --readings FILE and --camera FOLDER")


def _of_table(stored: Stored, path: Path, progress: Progress) -> Measurements:
    design = stored.plan.design
    geometry = stored.plan.geometry
    if not files.has_readings(design, geometry):
        raise InputError(
            f"--readings: {stored.folder} has no detectors, since its light is read as a picture; "
            "give a camera's pictures with --camera FOLDER"
        )
    inputs = files.input_names(design, geometry)
    spelling = partial(_plain_name, inputs or files.stencil_names(design, geometry))
    table = read_readings(path, len(geometry.detectors), spelling)
    objects = _Objects(stored, table.names, table.places, [path.parent], progress)
    classes = objects.classes([table.classes.get(name) for name in table.names])
    has_own_scales = bool(inputs or geometry.camera)
    for place, row in zip(table.places, table.values, strict=True):
        if has_own_scales and not (row > 0).any():
            raise InputError(f"{place}: no reading is above 0. Measure it again, or leave the row out")
    from d2fab.bench.detector_readings import DetectorReadings
    from d2fab.bench.relative_readings import RelativeReadings

    make_sensor = RelativeReadings if has_own_scales else DetectorReadings.of
    sensor = make_sensor(objects.transmissions(), table.values, geometry.detectors)
    powers_in = None if np.isnan(table.powers_in).any() else table.powers_in
    return Measurements(path, table.names, sensor, classes, objects.pictures(), powers_in)


def _of_camera(stored: Stored, folder: Path, progress: Progress) -> Measurements:
    geometry = stored.plan.geometry
    taken = read_camera(folder)
    beside = folder.resolve().parent
    inputs = files.input_names(stored.plan.design, geometry)
    names = tuple(_plain_name(inputs, name) for name in taken.names)
    for number, name in enumerate(names):
        if name in names[:number]:
            raise InputError(
                f"{taken.places[number]} and {taken.places[names.index(name)]} are both of {name}. Keep one"
            )
    objects = _Objects(stored, names, taken.places, [folder / "objects", beside / "objects", beside], progress)
    classes = objects.classes([None] * len(names))
    from d2fab.bench.camera_pictures import FEWEST_PICTURES, CameraPictures

    fewest = min(len(inputs) or FEWEST_PICTURES, FEWEST_PICTURES)
    sensor = CameraPictures(objects.transmissions(), taken.values, taken.at_top, geometry, taken.binning, fewest=fewest)
    return Measurements(folder, names, sensor, classes, objects.pictures())


def _plain_name(numbered: Sequence[str], name: str) -> str:
    """Return the one spelling of an object's name: "Stencil 03" is stencil_3, and a path has forward slashes."""
    name = name.replace("\\", "/")
    plain = re.sub(r"^(?:stl/)?(stencil|input)[ _-]?0*(\d+)(?:\.stl)?$", r"\1_\2", name.lower())
    return plain if plain in numbered else name


class _Objects:
    """Finds objects by name: among the build's stencils, in some `folders`, and then among the build's own pictures.

    A task with fixed inputs has no other objects. `places` says where each name stands, for messages.
    """

    def __init__(
        self, stored: Stored, names: Sequence[str], places: Sequence[str], folders: list[Path], progress: Progress
    ) -> None:
        self._stored = stored
        self._design = stored.plan.design
        self._geometry = stored.plan.geometry
        self._format = self._design.hardware.headline_format(self._design)
        self._folders = [*folders, stored.folder / files.FOLDER]
        self._inputs = files.input_names(self._design, self._geometry)
        self._places = places
        self._warn = progress.warn
        self._sources = [self._find(name, place) for name, place in zip(names, places, strict=True)]

    def classes(self, stated: Sequence[str | None]) -> tuple[int | None, ...]:
        """Return each object's class: the one `stated` for it, or the build's record, or the name of its folder."""
        if self._inputs:
            return (None,) * len(stated)
        known = list(self._stored.plan.data.classes)
        found = []
        for source, name, place in zip(self._sources, stated, self._places, strict=True):
            name = name if name is None or name in known else name.removesuffix(".0")  # from a column with gaps
            if name is not None and name not in known:
                raise InputError(f"{place}: the build has no class {name!r}. Its classes are {', '.join(known[:20])}")
            found.append(self._recorded_class(source) if name is None else known.index(name))
        return tuple(found)

    def transmissions(self) -> Tensor:
        """Return the objects, as [object, rows, cols] on the layers' grid."""
        import torch

        from d2fab.compiler.expecting import inputs_as_objects

        if self._inputs:
            inputs = inputs_as_objects(self._stored.plan).transmissions
            return inputs[[source for source in self._sources if isinstance(source, int)]]
        objects = [self._stencil(each) if isinstance(each, int) else self._placed(each) for each in self._sources]
        for transmission, place in zip(objects, self._places, strict=True):
            if not transmission.any():
                raise InputError(f"{place}: no light passes this object. Leave it out; the dark level is fitted")
        return torch.cat(objects)

    def pictures(self) -> tuple[NDArray[np.uint8] | None, ...]:
        """Return the greys, bright on dark, of each object that is a picture."""
        greys = (self._greys.get(source) for source in self._sources)
        return tuple(None if each is None else as_bright_on_dark(self._design, each) for each in greys)

    def _find(self, name: str, place: str) -> _Source:
        if inputs := self._inputs:
            if name not in inputs:
                choice = f"one of {inputs[0]} to {inputs[-1]}" if len(inputs) > 1 else inputs[0]
                raise InputError(f"{place}: the build has no input {name[:80]!r}. Name it {choice}")
            return inputs.index(name)
        stencils = files.stencil_names(self._design, self._geometry)
        plain = _plain_name(stencils, name)
        if plain in stencils:
            return stencils.index(plain)
        for folder in self._folders:
            for suffix in ("", *EXTENSIONS):
                with_suffix = folder / f"{plain}{suffix}"
                if len(plain) < 200 and with_suffix.suffix.lower() in EXTENSIONS and with_suffix.is_file():
                    return with_suffix
        a_stencil = f"one of {stencils[0]} to {stencils[-1]}, or " if stencils else ""
        raise InputError(
            f"{place}: there is no object {name[:80]!r}. Name {a_stencil}a picture in the folder {self._folders[0]}"
        )

    def _recorded_class(self, source: _Source) -> int | None:
        report = self._stored.report
        if isinstance(source, int):
            stencils = report.exports[self._format].stencils
            return stencils.files[source].label if stencils else None
        if report.expected and source.resolve().parent == self._folders[-1].resolve():
            return report.expected.classes.get(source.stem)
        known = self._stored.plan.data.classes
        return known.index(source.parent.name) if source.parent.name in known else None

    @cached_property
    def _openings(self) -> list[Pinholes]:
        written = format_named(self._format).read_stencils(self._stored.folder, self._design, self._geometry)
        return [openings for _, openings in written]

    def _stencil(self, number: int) -> Tensor:
        import torch

        from d2fab.optics.pixels import centred

        return centred(torch.from_numpy(self._openings[number][None].copy()).float(), self._geometry.grid)

    @cached_property
    def _greys(self) -> dict[_Source, NDArray[np.uint8]]:
        """Those of each picture's file, in the shape of the training pictures."""
        shape = self._stored.plan.data.picture_shape
        whites = self._stored.report.picture_whites
        paths = (source for source in self._sources if isinstance(source, Path))
        settings = self._design.input
        return {path: read_picture(path, shape, settings.invert, whites, self._warn, settings.colour) for path in paths}

    def _placed(self, path: Path) -> Tensor:
        return place_pictures(self._design, self._geometry, self._greys[path][None])
