"""The measurements that a command is given, read against a build."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from d2fab.bench import files
from d2fab.compiler.objects import place_pictures
from d2fab.compiler.stages import ClassifierStages, stages_for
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

_Source = int | Path  # the number of a stencil from 0, or a picture's file


@dataclass(frozen=True)
class Measurements:
    """What was measured.

    Attributes:
        path: The table, or the camera's folder.
        names: Those of the objects.
        classes: The class of each from 0, or None if it is not known.
        sensor: The objects with their light.
    """

    path: Path
    names: tuple[str, ...]
    classes: tuple[int | None, ...]
    sensor: Sensor


def require_classifier(stored: Stored, command: str) -> None:
    """Refuse a build that the commands of the bench cannot work on."""
    if not issubclass(stages_for(stored.plan.design), ClassifierStages):
        raise InputError(f"{stored.folder} has no trained layers that classify pictures, which `d2fab {command}` needs")
    if not stored.simulated:
        raise InputError(f"{stored.folder} holds imported layers that have not been simulated; run `d2fab check` first")


def read_measurements(stored: Stored, readings: Path | None, camera: Path | None, progress: Progress) -> Measurements:
    """Read a table of `readings` or the pictures in the folder `camera`, and the objects that they name."""
    geometry = stored.plan.geometry
    if readings and not camera:
        spelling = partial(_plain_name, files.stencil_names(stored.plan.design, geometry))
        table = read_readings(readings, len(geometry.detectors), spelling)
        objects = _Objects(stored, table.names, table.places, [readings.parent], progress)
        classes = objects.classes([table.classes.get(name) for name in table.names])
        from d2fab.bench.detector_readings import DetectorReadings

        sensor = DetectorReadings.of(objects.transmissions(), table.values, geometry.detectors)
        return Measurements(readings, table.names, classes, sensor)
    if camera and not readings:
        taken = read_camera(camera)
        beside = camera.resolve().parent
        objects = _Objects(
            stored, taken.names, taken.places, [camera / "objects", beside / "objects", beside], progress
        )
        classes = objects.classes([None] * len(taken.names))
        from d2fab.bench.camera_pictures import CameraPictures

        pictures = CameraPictures(objects.transmissions(), taken.values, taken.at_top, geometry, taken.binning)
        return Measurements(camera, taken.names, classes, pictures)
    raise InputError("give the measurements with exactly one of --readings FILE and --camera FOLDER")


def _plain_name(stencils: Sequence[str], name: str) -> str:
    """Return the one spelling of an object's name: "Stencil 03" is stencil_3, and a path has forward slashes."""
    name = name.replace("\\", "/")
    as_stencil = re.sub(r"(?i)^(?:stl/)?stencil[ _-]?0*(\d+)(?:\.stl)?$", r"stencil_\1", name)
    return as_stencil if as_stencil in stencils else name


class _Objects:
    """Finds objects by name: among the build's stencils, in some `folders`, and then among the build's own pictures.

    `places` says where each name stands, for messages.
    """

    def __init__(
        self, stored: Stored, names: Sequence[str], places: Sequence[str], folders: list[Path], progress: Progress
    ) -> None:
        self._stored = stored
        self._design = stored.plan.design
        self._geometry = stored.plan.geometry
        self._format = self._design.hardware.headline_format(self._design)
        self._folders = [*folders, stored.folder / files.FOLDER]
        self._places = places
        self._warn = progress.warn
        self._sources = [self._find(name, place) for name, place in zip(names, places, strict=True)]

    def classes(self, stated: Sequence[str | None]) -> tuple[int | None, ...]:
        """Return each object's class: the one `stated` for it, or the build's record, or the name of its folder."""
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

        objects = [self._stencil(each) if isinstance(each, int) else self._picture(each) for each in self._sources]
        for transmission, place in zip(objects, self._places, strict=True):
            if not transmission.any():
                raise InputError(f"{place}: no light passes this object. Leave it out; the dark level is fitted")
        return torch.cat(objects)

    def _find(self, name: str, place: str) -> _Source:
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

    def _picture(self, path: Path) -> Tensor:
        whites = self._stored.report.picture_whites
        picture = read_picture(
            path, self._stored.plan.data.picture_shape, self._design.input.invert, whites, self._warn
        )
        return place_pictures(self._design, self._geometry, picture[None])
