"""The base class of formats. A format writes files, reads them back, and says which system those files make."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.format import FormatSettings
from d2fab.design.geometry import Geometry
from d2fab.design.memory import wide_window_bytes
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab.kit.bench import plain_kit
from d2fab.fab.kit.model import Kit
from d2fab.fab.kit.sheets import sheet_files, write_sheets
from d2fab.fab.objects import ChosenPictures, choose_pictures

if TYPE_CHECKING:
    from d2fab.fab.slm.frames import Shown
    from d2fab.fab.stl.accessories.stencils import Recipe

PINHOLE_FOLDER = "pinholes"
MIRRORED = " Mirrored left to right."
# The keys of a format's part of the report that tell of its accessories.
ACCESSORY_FIGURES = ("accessories_sha256", "accuracy_without_surrounds", "accuracy_with_surrounds", "stencils")

Pinholes = NDArray[np.bool_]  # true where light passes
Settings = TypeVar("Settings", bound=FormatSettings)


@dataclass(frozen=True)
class Job:
    """What a format is asked to write.

    Attributes:
        design: The design, with its defaults filled in.
        geometry: Its sizes and positions.
        levels: The level of every pixel, [layer, row, col].
        test_set: Gives the test pictures and their labels. It loads the data set, so call it only if they are needed.
        classes: The names of the classes, or of a target's outputs.
        kept_pictures: The test pictures that an earlier export of this build chose, if they are still there.
    """

    design: Design
    geometry: Geometry
    levels: Levels
    test_set: Callable[[], tuple[NDArray[np.uint8], NDArray[np.int64]]]
    classes: tuple[str, ...] = ()
    kept_pictures: ChosenPictures | None = None

    def test_pictures(self, count: int) -> ChosenPictures:
        """Return the test pictures to make this many objects of. The data set is loaded only if it must be."""
        if self.kept_pictures and len(self.kept_pictures.numbers) >= count:
            return self.kept_pictures.first(count)
        pictures, labels = self.test_set()
        numbers = choose_pictures(labels, count)
        return ChosenPictures(numbers, pictures[numbers], labels[numbers])

    def class_name(self, label: int) -> str:
        """Return the name of a class, or else its number."""
        return self.classes[label] if label < len(self.classes) else str(label)

    @property
    def thickness(self) -> NDArray[np.float64]:
        """The thickness of every pixel in metres, [layer, row, col]."""
        return self.geometry.plate.thickness(self.levels)


@dataclass(frozen=True)
class Surround:
    """What an opaque screen round each plate covers, and so what the light meets without it.

    Attributes:
        side: The side of the object's opaque card, and of any frame round the plates, in metres.
        framed: Whether the plates have such frames.
        in_beam: Whether the beam also falls beside the object's card. The inputs of a [target] have no such beam.
    """

    side: float
    framed: bool
    in_beam: bool = True


@dataclass(frozen=True, eq=False)
class ReadBack:
    """What a format's files hold, and which kind of system they make.

    Attributes:
        thickness: In metres, [layer, row, col]. For a modulator it is the least thickness that has the same phase.
        hardware: "plates" for solids and masks, "modulators" for plain bitmaps of one pixel a design pixel, and
            "panel" for the whole frames of a [device].
        frames: What the panels show, if the hardware is a panel.
        missing_surround: The surround that the plates lack, if the bench has none.
    """

    thickness: NDArray[np.float64]
    hardware: Literal["plates", "modulators", "panel"] = "plates"
    frames: "Shown | None" = None
    missing_surround: Surround | None = None

    @property
    def digest(self) -> str:
        """A SHA-256 of what was read. Files with the same digest do the same to the light."""
        if self.frames:
            return self.frames.sha256
        digest = hashlib.sha256(self.thickness.tobytes())
        if self.missing_surround:
            digest.update(repr(astuple(self.missing_surround)).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Accessories:
    """The parts beside the layers that a format makes, and whose effect on the light is simulated."""

    surround: Surround | None = None
    stencils: bool = False
    cutting: str = ""  # whatever decides how pictures become stencils

    @property
    def digest(self) -> str:
        """A SHA-256 of all that their figures depend on, beside the layers."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def __bool__(self) -> bool:
        return self.surround is not None or self.stencils


class Format(ABC, Generic[Settings]):
    """A kind of file from which the layers can be made.

    A new format gives `settings_table`, `files`, `write` and `read`, and has a line in `d2fab.design.kinds.FORMATS`.
    Its files lie directly in the build's folder of the format's name, and are named like "layer_1.csv".

    Attributes:
        name: The format's name in the registry, which also names its table under [export] and its folder.
        settings_table: The keys of that table.
        processes: The values of `process.name` under which a broken design rule fails the build.
        has_relief: Whether its files make plates, and not a thin phase. It gets levels that suit that.
    """

    settings_table: type[Settings]
    processes: ClassVar[tuple[str, ...]] = ()
    has_relief: ClassVar[bool] = True

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Return every path that `write` makes, with its purpose. The report lists files of one purpose together."""

    @abstractmethod
    def write(self, folder: Path, job: Job) -> dict[str, Any]:
        """Write the files under the build's `folder`, and return facts about them for report.json."""

    @abstractmethod
    def read(self, folder: Path, design: Design, geometry: Geometry) -> ReadBack:
        """Rebuild the layers from the files alone. Raise InputError if a file is damaged."""

    def settings(self, design: Design) -> Settings:
        """Return the design's table for this format, or else the table's defaults."""
        table = design.export.named().get(self.name)
        return table if isinstance(table, self.settings_table) else self.settings_table()

    def kit(self, job: Job) -> Kit:
        """Describe the bench for the parts list and the assembly sheet. By default it has bare plates."""
        return plain_kit(job.design, job.geometry, job.classes, self.files(job.design, job.geometry))

    def all_files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Return the paths of `write_sheets` and of `write`, with their purposes."""
        sheets = sheet_files(self.name) if self.settings(design).assembly_sheet else {}
        return sheets | self.files(design, geometry)

    def write_sheets(self, folder: Path, job: Job) -> None:
        """Write the parts list and the assembly sheet under the build's `folder`, unless the design wants none."""
        if self.settings(job.design).assembly_sheet:
            broken_rules = list(self.violations(job.design, job.geometry, job.levels))
            write_sheets(folder / self.name, self.kit(job), job.design, job.geometry, broken_rules)

    def with_kit(self, design: Design, geometry: Geometry, has_pictures: Callable[[], bool]) -> Settings:
        """Return the format's settings with every open part decided: in if it can be made, and otherwise out.

        Args:
            design: The design, laid out.
            geometry: Its sizes and positions.
            has_pictures: Tells whether the test pictures will be at hand when the files are written.
        """
        return self.settings(design).without_open_parts()

    def with_settings(self, design: Design, settings: Settings) -> Design:
        """Return the design with another table for this format."""
        return design.model_copy(update={"export": design.export.model_copy(update={self.name: settings})})

    def can_write(self, design: Design, geometry: Geometry) -> bool:
        """Tell whether `check_writable` has no objection."""
        try:
            self.check_writable(design, geometry)
        except KeyProblem:
            return False
        return True

    def check_writable(self, design: Design, geometry: Geometry) -> None:
        """Raise KeyProblem for what can never be written. This runs whenever a build opens, so it reads no file."""
        return

    def check_inputs(self, design: Design, geometry: Geometry) -> None:
        """Raise KeyProblem for a user's file that cannot be used. This runs before training, and before exporting."""
        return

    def advice(self, design: Design, geometry: Geometry) -> Iterable[str]:
        """Give warnings that never fail a build. Each starts with the key that it is about."""
        return ()

    def violations(self, design: Design, geometry: Geometry, levels: Levels | None) -> Iterable[str]:
        """Give the broken design rules, each with its place and its fix. Without levels, give those known already."""
        return ()

    def outdated(self, folder: Path, job: Job) -> Iterable[str]:
        """Give a warning if the files were written through a calibration that the user has edited since."""
        return ()

    def bears_name(self, design: Design, geometry: Geometry) -> bool:
        """Say whether the files hold the design's name, and so must be written again when it changes."""
        return False

    def accessories(self, design: Design, geometry: Geometry) -> Accessories:
        """Return the parts beside the layers whose effect on the light should be simulated."""
        return Accessories()

    def cutting_recipe(self, design: Design, geometry: Geometry) -> "Recipe | None":
        """Return how this format makes pictures into stencils, even if it is asked for none. None if it cannot."""
        return None

    def read_stencils(self, folder: Path, design: Design, geometry: Geometry) -> list[tuple[str, Pinholes]]:
        """Return the file of each stencil that was written, and the pixels [row, col] that it leaves open."""
        return []

    def missing_surround(self, design: Design, geometry: Geometry) -> Surround | None:
        """Return the surround that the plates lack, if the design says that the bench has none."""
        return None

    def on_bench(self, design: Design, geometry: Geometry) -> Geometry:
        """Return the geometry with the beam and the layers where these files put them. This reads no file."""
        return geometry

    def background_phase(self, design: Design, geometry: Geometry) -> NDArray[np.float64] | None:
        """Return any phase that the files add to the trained one, in radians, so that training can allow for it."""
        return None

    def simulation_bytes(self, design: Design, geometry: Geometry) -> int:
        """Estimate the memory needed to simulate the files, beyond what the layers themselves need."""
        return wide_window_bytes(geometry) if self.missing_surround(design, geometry) else 0

    def calibration_files(self, design: Design) -> dict[str, tuple[Path, ...]]:
        """Return the user's files that this format reads, by the dotted key that names them."""
        settings = self.settings(design)
        named = {f"export.{self.name}.{key}": tuple(settings.paths(key)) for key in settings.path_keys}
        return {key: paths for key, paths in named.items() if paths}

    # A unitary design also has a screen of pinholes at each layer. Unless a format has its own way to make one, by
    # the three methods that follow, the screen is written as a table.

    def pinhole_suffixes(self, design: Design) -> dict[str, str]:
        """Return how the names of one screen's files end, with the purpose of each."""
        return {f"_{self.name}.csv": "The pinholes, as a table: 1 is open."}

    def write_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry, is_open: Pinholes) -> None:
        """Write one screen, [row, col] as the files show it, to `stem` with each of its suffixes."""
        np.savetxt(f"{stem}_{self.name}.csv", is_open, fmt="%d", delimiter=",")

    def read_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry) -> Pinholes:
        """Read one screen, [row, col] as the files show it."""
        return np.loadtxt(f"{stem}_{self.name}.csv", dtype=bool, delimiter=",")

    def pinhole_files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Return every path that `write_pinholes` makes, with its purpose."""
        stems = layer_names(PINHOLE_FOLDER, "", geometry)
        return {stem + suffix: purpose for stem in stems for suffix, purpose in self.pinhole_suffixes(design).items()}

    def write_pinholes(self, folder: Path, design: Design, geometry: Geometry, pinholes: Pinholes) -> None:
        """Write the screens of all layers, [layer, row, col], under the build's `folder`."""
        (folder / PINHOLE_FOLDER).mkdir(exist_ok=True)
        screens = self.settings(design).oriented(pinholes)
        for stem, is_open in zip(layer_names(PINHOLE_FOLDER, "", geometry), screens, strict=True):
            self.write_pinhole_screen(folder / stem, design, geometry, is_open)

    def read_pinholes(self, folder: Path, design: Design, geometry: Geometry) -> Pinholes:
        """Read the screens of all layers, [layer, row, col]."""
        stems = layer_names(PINHOLE_FOLDER, "", geometry)
        screens = [self.read_pinhole_screen(folder / stem, design, geometry) for stem in stems]
        return self.settings(design).oriented(np.stack(screens))


@contextmanager
def blaming_key(key: str) -> Iterator[None]:
    """Report an InputError within the block as a problem of this key of the design."""
    try:
        yield
    except InputError as error:
        raise KeyProblem(key, str(error)) from None


def layer_names(folder: str, suffix: str, geometry: Geometry, stem: str = "layer") -> list[str]:
    """Return a path for each layer, such as "stl/layer_1.stl"."""
    return [f"{folder}/{stem}_{number}{suffix}" for number in range(1, geometry.layers + 1)]


def mirror_note(settings: FormatSettings) -> str:
    """Return the sentence to add to a file's purpose if the file is mirrored, or else nothing."""
    return MIRRORED if settings.mirror else ""


def outer_size(geometry: Geometry) -> str:
    """Return a layer's width and height in words, such as "80 mm by 60 mm"."""
    return f"{short_length(geometry.grid.width)} by {short_length(geometry.grid.height)}"
