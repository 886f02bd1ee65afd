"""What every task tells the rest of d2fab. The tasks themselves are in `d2fab.tasks`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError, ValidationInfo
from pydantic_core import InitErrorDetails

from d2fab.design import kinds
from d2fab.design.detectors import SPOTS, UsualSize, place_detectors
from d2fab.design.score import Score
from d2fab.design.values import TableWithPaths

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.data.splits import Dataset, Summary
    from d2fab.design.geometry import Geometry
    from d2fab.design.memory import Footprint
    from d2fab.design.schema import Design, Detectors
    from d2fab.optics.detectors import DetectorArray


class Task(TableWithPaths):
    """What the light must do. The fields of a subclass are its keys in the design's [target].

    A new task derives from `d2fab.tasks.fixed_inputs.FixedInputTask`, which answers nearly all of this.

    Attributes:
        score: The figure that the task is judged by.
        title: What heads its figures in the terminal. The default is the score's name.
        output_word: What the detectors stand for, in the plural.
        dependent_keys: Keys that describe the value of the task's own key, and so end when an override replaces it.
        needless_advice: The names of the warnings of `d2fab.design.advice` that do not bear on this task.
        detector_size: How large its detectors are by default.
        has_yield: Whether a build is checked against the errors of [process].
        takes_stencils: Whether its inputs are test pictures that can stand before the layers as made objects.
        is_one_stack: Whether the bench holds nothing but the input, the layers and the detectors, as a kit does.
        feels_gains: Whether its figures are of the detectors' readings, and not of the light itself.
        takes_output_plane: Whether the design may have an [output] table.
        takes_far_field: Whether its last gap may be "far". The task then gives its `far_reach`.
        takes_camera: Whether `detectors.scheme` may be "camera".
        takes_colour: Whether its objects may be colour pictures.
        takes_cell: Whether its layers may repeat a `layers.cell`.
        has_own_beams: Whether its inputs are beams in their own right, and not objects that a beam lights.
        reads_phase: Whether its figures are of the field, and not of the intensity alone.
    """

    score: ClassVar[Score]
    title: ClassVar[str]
    output_word: ClassVar[str] = "outputs"
    dependent_keys: ClassVar[tuple[str, ...]] = ()
    needless_advice: ClassVar[tuple[str, ...]] = ()
    detector_size: ClassVar[UsualSize] = SPOTS
    rounds_of_solves: ClassVar[int] = 1  # how often training solves Maxwell's equations for each image
    takes_stencils: ClassVar[bool] = False
    is_one_stack: ClassVar[bool] = True
    has_yield: ClassVar[bool] = True
    feels_gains: ClassVar[bool] = True
    takes_output_plane: ClassVar[bool] = False
    takes_far_field: ClassVar[bool] = False
    takes_camera: ClassVar[bool] = False
    takes_colour: ClassVar[bool] = False
    takes_cell: ClassVar[bool] = False
    has_own_beams: ClassVar[bool] = False
    reads_phase: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(vars(cls).get("score"), Score) and "title" not in vars(cls):
            cls.title = cls.score.name

    # What the task is trained on: a data set, or a target.

    @property
    @abstractmethod
    def data_key(self) -> str:
        """The dotted key that names the data set or the target."""

    @abstractmethod
    def describe(
        self, design: Design, data: Summary | None, target: NDArray[Any] | None, needed: bool
    ) -> tuple[Summary, NDArray[Any] | None]:
        """Return the classes or outputs with the shape of the inputs, and the target if the task has one.

        Args:
            design: The design that has this task.
            data: The description that a build has stored, if there is one.
            target: The target that a build has stored, if there is one.
            needed: False if the work can go on without the data set.

        Raises:
            KeyProblem: If the data set or the target cannot be used.
        """

    @abstractmethod
    def stand_in(self, design: Design) -> Summary:
        """Describe data that could not be read, well enough that the rest of the design can be checked."""

    def load_dataset(self, design: Design, data: Summary) -> Dataset | None:
        """Read the task's data set, or return None if it has none. Raises KeyProblem if that fails."""
        return None

    @abstractmethod
    def data_arrays(self, dataset: Dataset | None, target: NDArray[Any] | None) -> list[Any]:
        """Return the arrays whose digest tells this data set or target from any other."""

    def files_of_inputs(self) -> list[Path]:
        """Return the user's files that may be read whenever light is simulated. The build has no copy of them."""
        return []

    def target_changed(self, trained_for: NDArray[Any] | None, seed: int) -> bool:
        """Tell whether the task's files now give another target than the one that a build has stored."""
        return False

    # How the task shapes the design.

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Yield (dotted key, message) for each key of the design that this task has no use for."""
        if design.frames:
            yield "frames", "only a design with [unitary] has frames for single samples; remove this table"

    @property
    def far_reach(self) -> float:
        """How far the target reaches from the axis in the far field, as the sine along x or y."""
        return 0

    def input_count(self, geometry: Geometry) -> int:
        """Return the number of the task's fixed inputs. It has none if its objects come from a data set."""
        return 0

    def needs_listed_lines(self, design: Design) -> bool:
        """Tell whether each wavelength has a part of its own in the task, so that they must be a list."""
        return False

    def has_openings(self, design: Design) -> bool:
        """Tell whether each detector gathers the light of one opening. If not, the light is read as a picture."""
        return self.is_one_stack and not design.detectors.is_camera

    def training_defaults(self, design: Design) -> dict[str, object]:
        """Return what "auto" stands for in these keys of [train]. The model is the one that will judge the build."""
        is_thick = design.hardware.has_relief and design.check.thick
        model = kinds.FINE_MODEL if is_thick else kinds.MASK_MODEL
        return {"model": model, "errors": True, "efficiency": 0.0, "stencils": 0.0}

    def solves_for(self, affordable: int, geometry: Geometry) -> int:
        """Return how many solves of Maxwell's equations a default build makes, given about how many it can afford."""
        return affordable

    def solves_made(self, asked_for: int, geometry: Geometry) -> int:
        """Return how many images are solved if the design asks for so many."""
        return asked_for

    def default_tables(self, design: Design) -> dict[str, object]:
        """Return the tables that the design gets by default for this task, by name."""
        return {}

    def place_detectors(self, design: Design, geometry: Geometry, outputs: int) -> tuple[Detectors, Geometry]:
        """Return the filled [detectors] table, and the geometry with the detectors for so many classes or outputs.

        Raises:
            KeyProblem: If they overlap or leave the window.
        """
        grid = geometry.output_grid
        field = design.detectors.field or min(np.inf if geometry.output else design.input.size, grid.width, grid.height)
        detectors = place_detectors(design.detectors, outputs, grid, field, self.detector_size)
        positions = tuple((each.x, each.y) for each in detectors)
        table = design.detectors.model_copy(update={"size": detectors[0].size, "field": field, "positions": positions})
        return table, replace(geometry, detectors=detectors)

    def with_inputs(self, geometry: Geometry, target: NDArray[Any] | None) -> Geometry:
        """Return the geometry with the task's input ports laid out. Raises KeyProblem if they do not fit."""
        return geometry

    def object_remark(self, geometry: Geometry) -> str:
        """Say on the assembly sheet what stands on the object's plane."""
        return "Seen from the detectors, it looks as its picture does."

    def watched(self, detectors: DetectorArray, light: Tensor, geometry: Geometry) -> Tensor:
        """Return numbers of about 1 from the light on the detectors, which must settle as the samples are refined."""
        return detectors.contrasts(detectors.powers(light))

    # What `d2fab validate` says.

    def input_advice(self, design: Design, geometry: Geometry, data: Summary) -> Iterator[str]:
        """Yield warnings on how the inputs are sampled, each starting with its key."""
        yield from ()

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Yield any other warnings, each starting with its key."""
        yield from ()

    def requirement_advice(self, design: Design) -> Iterator[str]:
        """Yield a warning if `check.required` seems to be meant for a score of the other direction."""
        yield from ()

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Return the task's own lines in the table of sizes, by label."""
        return {}

    @abstractmethod
    def footprint(self, design: Design, geometry: Geometry) -> Footprint:
        """Estimate the memory of a build."""

    def disk_bytes_per_pixel(self, design: Design, geometry: Geometry) -> int:
        """Return the room that the task's own files take, for each pixel of each layer."""
        return 0


def task_class(key: str) -> type[Task]:
    """Import the task that a key of [target] asks for.

    Raises:
        InputError: If the class that is registered there is not a whole task.
    """
    place = kinds.TARGETS[key]
    task: type[Task] = kinds.load_class(place, Task)
    if not isinstance(getattr(task, "score", None), Score):
        raise kinds.registration_error(place, 'has no score; give it one, such as score = Score("fidelity")')
    if key not in task.model_fields:
        raise kinds.registration_error(place, f"has no field {key}; add it, or register the task under one of its own")
    return task


def possible_tasks(keys: Collection[str]) -> list[type[Task]]:
    """Return the tasks that a [target] with these keys asks for, or all tasks if it asks for none."""
    return [task_class(key) for key in _asking_keys(keys) or kinds.TARGETS]


def read_task(table: object, info: ValidationInfo) -> object:
    """Validate a [target] as the task that it asks for. What is no table is left for the schema to refuse."""
    if not isinstance(table, dict):
        return table
    asking = _asking_keys(table)
    if len(asking) == 1:
        return task_class(asking[0]).model_validate(table, context=info.context)
    if asking:
        raise ValueError(f"{' and '.join(asking)} ask for different tasks; keep one of them")
    known = {key for task in possible_tasks(()) for key in task.model_fields}
    if unknown := [key for key in table if key not in known]:  # one of them may be the task's key, misspelt
        errors = [InitErrorDetails(type="extra_forbidden", loc=(key,), input=table[key]) for key in unknown]
        raise ValidationError.from_exception_data("target", errors)
    choices = ", ".join(kinds.TARGETS)
    raise ValueError(f"does not say what the light must do; give one of these keys: {choices}; or remove the table")


def displaced_keys(key: str, earlier: Collection[str]) -> tuple[str, ...]:
    """Return the keys of an `earlier` [target] that end when a later file or an override gives a task's key."""
    task = task_class(key)
    others = [task_class(other) for other in _asking_keys(earlier) if other != key]
    if any(key in other.model_fields for other in others):
        return ()  # it is only an option of the earlier task
    foreign = (name for other in others for name in other.model_fields if name not in task.model_fields)
    return (*task.dependent_keys, *foreign)


def _asking_keys(keys: Collection[str]) -> list[str]:
    """Return the keys that ask for a task. One task's key may be an option of another, and then it does not ask."""
    present = [key for key in kinds.TARGETS if key in keys]
    takes_all = [key for key in present if task_class(key).model_fields.keys() >= set(present)]
    return takes_all or present
