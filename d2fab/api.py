"""The Python interface: `build`, `import_layers` and `load`, and the `Build` that they return."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.compiler import closed_loop, commands
from d2fab.compiler.commands.new_build import Request
from d2fab.compiler.inference import Inference
from d2fab.compiler.keeping.plates import require_replaceable
from d2fab.compiler.keeping.settings import carry_settings
from d2fab.compiler.objects import place_pictures
from d2fab.compiler.other_light import in_other_light
from d2fab.compiler.plan import make_plan
from d2fab.compiler.prediction import FormedImage, Prediction, form_images, predict_files
from d2fab.compiler.scans import Scans
from d2fab.compiler.stages import stages_for
from d2fab.compiler.stored import DATA, Stored, read_build
from d2fab.data.items import save_items
from d2fab.design import kinds
from d2fab.design.bench import BenchErrors
from d2fab.design.file import read_design, read_ranges
from d2fab.design.machine import CPU, Machine, read_machine
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.source import Source, source_of
from d2fab.errors import InputError, refusing_lack_of_memory
from d2fab.report.answers import ObjectFrames
from d2fab.runtime.messages import shareable
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, Ranks, lead
from d2fab.runtime.torch_state import torch_defaults

if TYPE_CHECKING:
    from torch import Tensor, nn

    from d2fab.compiler.network import Network
    from d2fab.optics import Field

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]


@shareable
class Build:
    """A build folder, as `d2fab.build` and `d2fab.load` return it. In a notebook it shows its verdict and layers.

    Attributes:
        path: The folder.
        design: The design with its defaults filled in. Lengths are in metres, and angles in radians.
        classes: The names of the classes, in the order of their detectors.
        levels: The level of every pixel, [layer, row, col].
        thickness: The thickness of every pixel in metres, [layer, row, col].
        report: The content of report.json.
        manifest: The content of manifest.json.
    """

    path: Path
    design: Design
    classes: tuple[str, ...]
    levels: Levels
    thickness: NDArray[np.float64]
    report: dict[str, Any]
    manifest: dict[str, Any]

    def __init__(self, stored: Stored) -> None:
        self.path = stored.folder
        self._folder = stored.folder.absolute()  # the working directory may change
        self._show(stored)

    def __repr__(self) -> str:
        return f"<Build {self.design.name!r} in {self.path}>"

    @cached_property
    @refusing_lack_of_memory()
    @torch_defaults()
    def network(self) -> nn.Module:
        """The trained `Network`, or a unitary build's digital one. Changing it changes nothing else in the build.

        It simulates the levels as the headline does. It leaves out only the rounding and the calibration of the
        files, and all that lies round the layers in a panel's whole frames. What Maxwell's equations add is held fixed.
        """
        return self._inference().network()

    @refusing_lack_of_memory()
    @torch_defaults()
    def objects(self, pictures: NDArray[np.uint8]) -> Tensor:
        """Place pictures as the design says.

        Args:
            pictures: Greys from 0 to 255, as uint8 [count, height, width]. With `input.colour`, they may have a last
                axis of red, green and blue.

        Returns:
            The objects' transmissions [count, rows, cols], which are complex for phase objects. With `input.colour`,
            they are [count, 3, rows, cols].
        """
        return place_pictures(self.design, self._stored.plan.geometry, pictures)

    @refusing_lack_of_memory()
    @torch_defaults()
    def fields(self, objects: Tensor | None = None, *, model: str | None = None) -> dict[str, Field]:
        """Return the light at every plane, by the plane's name, from the object to the detectors.

        Args:
            objects: Transmissions [count, rows, cols], as `objects` gives them. Without them, a design with a
                [target] takes its own inputs, and a classifier its first eight test objects, in random poses.
            model: A plate model, as in `evaluate`.
        """
        return self._inference(model).fields(objects)

    def evaluate(
        self,
        *,
        model: str | None = None,
        shift: str = "0 m",
        scale: float = 0,
        rotation: str = "0 deg",
        errors: Mapping[str, object] | None = None,
        overrides: Mapping[str, object] | None = None,
        as_designed: bool = False,
        device: str = "auto",
        memory: str | None = None,
    ) -> float:
        """Return the task's score. A classifier's is its accuracy on the whole test set, each picture in a random pose.

        Only a classifier takes `shift`, `scale` and `rotation`.

        Args:
            model: "thin", "thick" or "maxwell", for the levels in that plate model. The default is the system that
                gives the headline, so that without any pose or errors the result is the headline itself.
            shift: The half-width of the random shift along x and along y, such as "2 lambda".
            scale: The half-width of the random scale, as a fraction.
            rotation: The half-width of the random rotation, such as "10 deg".
            errors: Definite errors, such as {"plate2.x": "0.2 mm"}. They add to those of a calibrated bench.
            overrides: Keys that give other light than the build's own, such as {"light.bandwidth": "30 nm"}.
            as_designed: Whether to leave out the bench that `calibrate` has stored.
            device: As in `d2fab.build`.
            memory: As in `d2fab.build`.

        Raises:
            InputError: If an argument does not suit the build, or its data set has changed.
        """
        figures = self.figures(
            model=model,
            shift=shift,
            scale=scale,
            rotation=rotation,
            errors=errors,
            overrides=overrides,
            as_designed=as_designed,
            device=device,
            memory=memory,
        )
        return float(figures[self.design.task.score.key])

    @refusing_lack_of_memory()
    @torch_defaults()
    def figures(
        self,
        *,
        model: str | None = None,
        shift: str = "0 m",
        scale: float = 0,
        rotation: str = "0 deg",
        errors: Mapping[str, object] | None = None,
        overrides: Mapping[str, object] | None = None,
        as_designed: bool = False,
        device: str = "auto",
        memory: str | None = None,
    ) -> dict[str, Any]:
        """Return the score with the task's other figures, as `d2fab evaluate --json` prints them.

        The arguments are those of `evaluate`.

        Returns:
            The figures by their keys, such as {"correlation": 0.98, "efficiency": 0.8, "model": "thick"}.
        """
        bench = self._stored.what_if(_dotted(errors, "errors"), as_designed)
        ranges = read_ranges(self.design, shift=shift, scale=scale, rotation=rotation)
        stored = in_other_light(self._stored, _dotted(overrides, "overrides"), Progress(True))
        inference = stages_for(self.design).inference(stored, model, read_machine(device, memory), errors=bench)
        return inference.evaluate(ranges).to_json(self.design.task.score)

    @refusing_lack_of_memory()
    @torch_defaults()
    def predict(self, images: Files, *, model: str | None = None) -> list[Prediction]:
        """Classify picture files, prepared as the training pictures were.

        Args:
            images: Their paths. A folder stands for its pictures.
            model: A plate model, as in `evaluate`. With "maxwell", each picture takes a solve of its own.
        """
        paths = _paths("images", images)
        return predict_files(self._stored, self._inference(model).classifier(), paths, Progress(True))

    @refusing_lack_of_memory()
    @torch_defaults()
    def images(self, pictures: Files, *, model: str | None = None) -> list[FormedImage]:
        """Return the images that a build with `target.image` forms of picture files.

        If the design draws its diffusers anew, each picture meets another, which training has not seen.

        Args:
            pictures: Their paths. A folder stands for its pictures.
            model: A plate model, as in `predict`.
        """
        paths = _paths("pictures", pictures)
        return form_images(self._stored, self._inference(model).imager(), paths, Progress(True))

    @refusing_lack_of_memory()
    @torch_defaults()
    def object_frames(
        self,
        panel: str | Mapping[str, object],
        out: PathLike | None = None,
        *,
        pictures: Files = (),
        count: int | None = None,
        threshold: float | None = None,
        progress: bool = True,
    ) -> ObjectFrames:
        """Write objects as frames for a DMD or a second modulator, as `d2fab objects` does.

        Amplitude objects become binary frames, and phase objects grey ones. Both have the size `input.size`.

        Args:
            panel: Such as {"pixels": [1080, 1920], "pitch": "7.56 um"}, with the pitch as it is on the object's plane.
                A phase modulator takes "sign", "stroke" and "bits" too, or else the name of a preset of [device].
            out: A new or empty folder. The default is this build's name, with "_objects".
            pictures: The paths of your own. A folder stands for its pictures. The default is test pictures.
            count: How many test pictures to write, from each class in turn. The default is 100, and the most 10,000.
            threshold: The grey from 0 to 1 at which a mirror is switched on. By default the greys are dithered.
            progress: Whether progress and warnings go to standard error.

        Returns:
            Where the frames are, and what the objects score that were read back from them.
        """
        table = {"name": panel} if isinstance(panel, str) else panel
        if not isinstance(table, Mapping):
            raise InputError('panel: give a preset, or a dict such as {"pixels": [1080, 1920], "pitch": "7.56 um"}')
        folder = _path(out) or Path(f"{self._folder.resolve()}_objects")
        paths = _paths("pictures", pictures)
        return commands.write_object_frames(self._stored, folder, table, paths, count, threshold, Progress(progress))

    @refusing_lack_of_memory()
    @torch_defaults()
    def export(
        self, formats: str | Iterable[str] = (), overrides: Mapping[str, object] | None = None, *, progress: bool = True
    ) -> Build:
        """Write the build's files again without training, as `d2fab export` does.

        Args:
            formats: A format such as "gds", or several. The default is all of the design's.
            overrides: Keys of [export] to store in the build, such as {"export.stl.mirror": True}.
            progress: Whether notes and warnings go to standard error.

        Returns:
            This build, which now shows the new files and figures.
        """
        names = [formats] if isinstance(formats, str) else list(formats)
        if unknown := [name for name in names if str(name).lower() not in kinds.FORMATS]:
            raise InputError(f"formats: there is no format {unknown[0]!r}; use one of {', '.join(kinds.FORMATS)}")
        commands.export(self._folder, [str(name).lower() for name in names], _dotted(overrides), Progress(progress))
        return self._reloaded(Progress(progress))

    @refusing_lack_of_memory()
    @torch_defaults()
    def check(
        self,
        overrides: Mapping[str, object] | None = None,
        *,
        measured: Mapping[int, PathLike] | None = None,
        scan_unit: str | None = None,
        scan_pitch: str | None = None,
        scan_mirrored: bool = False,
        progress: bool = True,
        device: str = "auto",
        memory: str | None = None,
    ) -> Build:
        """Simulate the process errors again, or the plates as they were measured, as `d2fab check` does.

        Args:
            overrides: Keys of [process] and [check] to store in the build, such as {"process.shift": "80 um"}.
            measured: The file with a height map of each made plate, by the plate's number from 1.
            scan_unit: The unit of the scans' heights, such as "um", if their files do not say.
            scan_pitch: The distance between the scans' samples, such as "100 um", if their files do not say.
            scan_mirrored: Whether the instrument writes its rows in reverse.
            progress: Whether notes and warnings go to standard error.
            device: As in `d2fab.build`.
            memory: As in `d2fab.build`.

        Returns:
            This build, which now shows the new figures.
        """
        named = [f"{plate}={os.fspath(path)}" for plate, path in (measured or {}).items()]
        scans = Scans(named, scan_unit, scan_pitch, scan_mirrored)
        commands.check(self._folder, _dotted(overrides), Progress(progress), scans, read_machine(device, memory))
        return self._reloaded(Progress(progress))

    @refusing_lack_of_memory()
    @torch_defaults()
    def compare(
        self,
        *,
        readings: PathLike | None = None,
        camera: PathLike | None = None,
        as_designed: bool = False,
        progress: bool = True,
    ) -> dict[str, Any]:
        """Set measurements beside what was expected, and look for blunders, as `d2fab compare` does.

        Args:
            readings: A table of the detectors' readings.
            camera: In its place, a folder of a camera's pictures.
            as_designed: Whether to leave out the bench that `calibrate` has stored.
            progress: Whether notes go to standard error.

        Returns:
            What `report["comparison"]` now holds.
        """
        commands.compare(self._folder, _path(readings), _path(camera), Progress(progress), as_designed=as_designed)
        return dict(self._reloaded(Progress(False)).report["comparison"])

    @refusing_lack_of_memory()
    @torch_defaults()
    def calibrate(
        self, *, readings: PathLike | None = None, camera: PathLike | None = None, progress: bool = True
    ) -> dict[str, Any]:
        """Fit the bench's errors and store them, as `d2fab calibrate` does. The arguments are those of `compare`.

        Returns:
            What `report["bench"]` now holds.

        Raises:
            InputError: Also if the bench has a blunder, or the model does not explain the measurements.
        """
        commands.calibrate(self._folder, _path(readings), _path(camera), Progress(progress))
        return dict(self._reloaded(Progress(False)).report["bench"])

    @refusing_lack_of_memory()
    @torch_defaults()
    def retrain(
        self,
        out: PathLike | None = None,
        *,
        keep: Iterable[int] = (),
        overrides: Mapping[str, object] | None = None,
        progress: bool = True,
        device: str = "auto",
        memory: str | None = None,
    ) -> Build:
        """Train for the calibrated bench, as `d2fab retrain --bench` does.

        Args:
            out: The new build's folder. The default is this one's name, with "_retrained".
            keep: The layers that stay as they are, counted from 1.
            overrides: Keys of [train], [process], [check] and [export] for the new build.
            progress: Whether progress and warnings go to standard error.
            device: As in `d2fab.build`.
            memory: As in `d2fab.build`.

        Returns:
            The new build.
        """
        folder = _path(out) or Path(f"{self._folder.resolve()}_retrained")
        machine = read_machine(device, memory)
        commands.retrain_for_bench(self._folder, folder, list(keep), _dotted(overrides), Progress(progress), machine)
        return load(folder)

    def _repr_html_(self) -> str:
        from d2fab.report.page import summary_html

        return summary_html(self.design, self._stored.plan.geometry, self._stored.report, self.levels)

    def _for_another_rank(self) -> partial[Build]:
        return partial(Build, self._stored)

    def _show(self, stored: Stored) -> None:
        """Set the public attributes. They are copies, so that changing one changes no answer."""
        self._stored = stored
        self.design = stored.plan.design
        self.classes = stored.plan.data.classes
        self.levels = stored.levels.copy()
        self.thickness = stored.thickness
        self.report = stored.report.to_json(self.design.task.score)
        self.manifest = stored.manifest.model_dump(mode="json")

    def _reloaded(self, progress: Progress) -> Build:
        stored = read_build(self._folder)
        has_other_levels = not np.array_equal(stored.levels, self._stored.levels)  # another build has taken the folder
        if has_other_levels or stored.bench_errors != self._stored.bench_errors:
            vars(self).pop("network", None)
        self._show(stored)
        for warning in stored.report.warnings:
            progress.warn(warning)
        return self

    def _inference(
        self, model: str | None = None, machine: Machine = CPU, errors: BenchErrors | None = None
    ) -> Inference:
        return stages_for(self.design).inference(self._stored, model, machine, errors=errors)


@refusing_lack_of_memory()
@torch_defaults()
def load(folder: PathLike) -> Build:
    """Open a build folder.

    Raises:
        InputError: If the folder holds no build, or a damaged one.
    """
    return Build(read_build(Path(folder)))


@refusing_lack_of_memory()
@torch_defaults()
def build(
    design: PathLike | Design | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    progress: bool = True,
    device: str = "auto",
    memory: str | None = None,
    distributed: bool = False,
    dataset: Any = None,
    test_dataset: Any = None,
    forget_settings: bool = False,
    network: Network | None = None,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Build:
    """Train a design, export it, read the files back and check them.

    A build that fails its verdict raises nothing: see `report["verdict"]["passed"]`.

    Args:
        design: The path of a design file, a `Design`, or a dict of its tables.
        out: The build's folder. The default is exports/NAME.
        overrides: Dotted keys with values as the file would hold them, such as {"layers.pitch": "0.4 mm"}.
        progress: Whether progress and warnings go to standard error.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        memory: A budget, such as "4 GB".
        distributed: Whether the ranks of a `torchrun` share the work. Each must make this call, and gets the result.
        dataset: Takes the place of `input.dataset`: a torch `Dataset`, or any other sequence of (picture, label).
            A copy is saved in the build's folder `data`.
        test_dataset: Its test set. Without one, a fifth of `dataset` is held out.
        forget_settings: Whether to drop the settings that `check` and `export` have stored in the folder.
        network: A `Network` of this design that you have trained. Its levels are built, and nothing is trained.
        loss: Replaces the built-in loss. `loss(powers, labels)` gets the powers [objects, detectors] of one step and
            the objects' classes, and returns a scalar tensor. With a [target], it gets the task's readings and the
            numbers of the inputs.

    Raises:
        InputError: For any bad input. The message names the file, the key and the fix.
    """
    if network is not None and loss is not None:
        raise InputError("loss: a build from a network trains nothing; give only one of network and loss")
    source = source_of(design)

    def work(ranks: Ranks) -> Build:
        settings = _dotted(overrides)
        draft = _first_reading(source, settings, has_own_data=dataset is not None)
        folder = Path("exports", draft.name) if out is None else Path(out)
        require_replaceable(folder, by_own_layers=network is not None or loss is not None)
        if dataset is not None:
            samples = draft.input.size / draft.layers.pitch
            wanted = draft.input
            copy = save_items(
                folder / DATA, dataset, test_dataset, wanted.invert, samples, wanted.classes, wanted.colour
            )
            settings["input.dataset"] = copy
        elif test_dataset is not None:
            raise InputError("test_dataset: give a dataset to train on as well")
        plan, carried = carry_settings(folder, source, settings, partial(make_plan, source), forget_settings)
        request = Request(plan.on(read_machine(device, memory)), carried, folder, Progress(progress), ranks)
        if network is not None:
            from d2fab.compiler.network import levels_for

            return Build(commands.build_with_levels(request, levels_for(plan, network)))
        if loss is not None:
            return Build(commands.build_with_loss(request, loss))
        return Build(commands.build(request))

    return lead(work) if distributed else work(ALONE)


@refusing_lack_of_memory()
@torch_defaults()
def import_layers(
    design: PathLike | Design | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    levels: Files | None = None,
    thickness: Files | None = None,
    phase: Files | None = None,
    overrides: Mapping[str, object] | None = None,
    progress: bool = True,
    forget_settings: bool = False,
    adapt: bool = False,
    check: bool = True,
    device: str = "auto",
    memory: str | None = None,
) -> Build:
    """Make a build from layers that another tool has trained, as `d2fab import` does.

    The layers are rounded to the design's levels and exported. If the data set is at hand, or the design has a
    [target], they are checked as in `d2fab.build`. Otherwise no light is simulated until `Build.check`.

    Give exactly one of `levels`, `thickness` and `phase`, as one file of all layers or as a file for each layer.

    Args:
        design: As in `d2fab.build`. It must describe the optics that the layers were trained for.
        out: The build's folder. The default is exports/NAME.
        levels: Files of whole numbers, where 0 is the thinnest level.
        thickness: Files of thicknesses in metres, with the base included.
        phase: Files of phases in radians, of any range.
        overrides: As in `d2fab.build`.
        progress: Whether notes and warnings go to standard error.
        forget_settings: As in `d2fab.build`.
        adapt: Whether to train the layers briefly in the model that judges the build, such as thick plates.
        check: False to write the files without simulating them.
        device: As in `d2fab.build`.
        memory: As in `d2fab.build`.
    """
    options = {"levels": levels, "thickness": thickness, "phase": phase}
    given = {kind: files for kind, files in options.items() if files is not None}
    if len(given) != 1:
        raise InputError("give the layers with exactly one of levels, thickness and phase")
    kind, files = given.popitem()
    folder = None if out is None else Path(out)
    notes = Progress(progress)
    paths = _paths(kind, files)
    how = commands.ImportOptions(adapt, check, read_machine(device, memory), forget_settings)
    result = load(commands.import_layers(source_of(design), kind, paths, folder, _dotted(overrides), notes, how))
    for warning in result.report["warnings"]:
        notes.warn(warning)
    return result


@refusing_lack_of_memory()
@torch_defaults()
def close_loop(
    build: Build,
    show: closed_loop.Show,
    rounds: int = 3,
    out: PathLike | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    progress: bool = True,
    device: str = "auto",
    memory: str | None = None,
) -> Build:
    """Make a modulator's frames suit its bench: show them, measure, calibrate and retrain, for some rounds.

    Args:
        build: The one to start from. The first calibration is stored in it.
        show: Your function `show(frames, picture)`. It puts `frames`, a list of each modulator's greys as the files
            hold them, on the modulators, and `picture`, as uint8 [height, width], in the object's place. It returns
            the detectors' readings in the manifest's order, or a camera's picture as [rows, cols].
        rounds: How often to go round.
        out: Gets the folders measured_1, round_1 and so on. The default is the build's name, with "_loop".
        overrides: As in `Build.retrain`.
        progress: Whether progress and warnings go to standard error.
        device: As in `d2fab.build`.
        memory: As in `d2fab.build`.

    Returns:
        The build of the last round.

    Raises:
        InputError: Also if the bench has a blunder, or the model does not explain it. All measurements are kept.
    """
    folder = _path(out) or Path(f"{build._folder.resolve()}_loop")
    machine = read_machine(device, memory)
    last = closed_loop.close_loop(build._folder, show, rounds, folder, _dotted(overrides), Progress(progress), machine)
    build._reloaded(Progress(False))
    return load(last)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _paths(argument: str, files: Files) -> list[Path]:
    """Return one path, or several, as a list."""
    listed = [files] if isinstance(files, str | os.PathLike) or not isinstance(files, Iterable) else list(files)
    if not all(isinstance(each, str | os.PathLike) for each in listed):
        raise InputError(f"{argument}: give the path of a file, or a list of paths; save an array with numpy.save")
    return list(map(Path, listed))


def _first_reading(source: Source, settings: Mapping[str, object], has_own_data: bool) -> Design:
    """Read the design for its name and its mistakes, before any data is copied."""
    if has_own_data:
        return read_design(source, {**settings, "input.dataset": "mnist"})  # any data set will do for now
    try:
        return read_design(source, settings)
    except InputError:
        make_plan(source, settings)  # its refusal lists the mistakes of geometry too
        raise


def _dotted(overrides: Mapping[str, object] | None, argument: str = "overrides") -> dict[str, object]:
    if overrides is None:
        return {}
    if not isinstance(overrides, Mapping) or not all(isinstance(key, str) for key in overrides):
        example = '{"plate2.x": "0.2 mm"}' if argument == "errors" else '{"process.shift": "80 um"}'
        raise InputError(f"{argument}: give a dict of dotted keys, such as {example}")
    return dict(overrides)
