"""Every key of a design file. Once read, lengths are in metres and angles in radians."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PrivateAttr,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticKnownError

from d2fab.design import kinds
from d2fab.design.device import Device
from d2fab.design.export import Export
from d2fab.design.grid import Grid
from d2fab.design.hardware import Hardware, hardware_of
from d2fab.design.light import Light
from d2fab.design.materials import Material
from d2fab.design.names import check_name
from d2fab.design.output import Output
from d2fab.design.placed import PlacedElement, check_list, read_element
from d2fab.design.process import Process
from d2fab.design.source import Provenance, Source, hold_dict
from d2fab.design.spectra.colour import CHANNELS
from d2fab.design.substrate import Substrate
from d2fab.design.suited import suited_process
from d2fab.design.task import Task, read_task
from d2fab.design.unitary import Fill, Frames, Unitary
from d2fab.design.units import format_length
from d2fab.design.values import (
    AnyCase,
    Auto,
    Context,
    Distance,
    Flag,
    Fraction,
    KeyProblem,
    Number,
    OrAuto,
    PathText,
    Radians,
    SignedLength,
    Size,
    Table,
    TableWithPaths,
    Whole,
    angle,
    context_of,
    listed,
    lower_case,
)
from d2fab.errors import InputError

FORMAT = 1
MODELS = tuple(kinds.PLATE_MODELS)
DATASETS = ("mnist", "mnist-5k", "fashion-mnist", "cifar10", "xor")
_MOST_PLATE_BITS = 8
_MOST_SOLVES = 1024
_USUAL_CORRECTION = "3 lambda"  # from peak to valley, over a whole panel
# The half-widths of the poses that `train.augment = 1` stands for.
_MILD_SHIFT = 0.03  # of the object's size
_MILD_SCALE = 0.08
_MILD_ROTATION = math.radians(8)
_STROKE_RADIUS = 0.2  # of the object's size: how far from the axis a typical lit point lies
_AMPLE_MOTION = 0.08  # of the object's size: ranges that move a point this far leave the plates nothing to overfit

if TYPE_CHECKING:
    _ModelName = str
else:
    _ModelName = Literal[("auto", *MODELS)]


def _written_gaps(gaps: tuple[float, ...]) -> str | list[str]:
    written = ["far" if math.isinf(gap) else format_length(gap) for gap in gaps]
    return written[0] if len(gaps) == 1 else written


def _or_far(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    return math.inf if lower_case(value) == "far" else handler(value)


_Gap = Annotated[Distance, WrapValidator(_or_far), WithJsonSchema({"type": "string", "format": "length"})]
_Side = Annotated[Whole, Field(ge=1, le=4096)]
_RowsAndCols = Annotated[tuple[_Side, _Side], listed(lambda side: [side, side])]


class Layers(Table):
    """The trained layers: their pixels, their levels and the gaps between them."""

    count: Annotated[Whole, Field(ge=1, le=64)]
    pixels: Annotated[
        tuple[Annotated[Whole, Field(ge=2, le=4096)], Annotated[Whole, Field(ge=2, le=4096)]],
        listed(lambda side: [side, side]),
    ]
    pitch: Size
    spacing: Annotated[tuple[_Gap, ...], listed(lambda gap: [gap]), PlainSerializer(_written_gaps)]
    thickness: tuple[Size, Annotated[Size | Auto, OrAuto]] | None = None  # a device has none
    bits: Annotated[Whole, Field(ge=1, le=10)] = 4
    substrate: Distance = 0.0
    print_layer: Annotated[Distance | Auto, OrAuto] = "auto"
    propagation: Annotated[Literal["auto", "rayleigh-sommerfeld", "angular-spectrum"], AnyCase] = "auto"
    cell: _RowsAndCols | None = None

    @property
    def gaps(self) -> tuple[float, ...]:
        """The length of each gap, from the object to the detectors. That to the far field is infinite."""
        return self.spacing * (self.count + 1) if len(self.spacing) == 1 else self.spacing

    @property
    def is_far(self) -> bool:
        """Whether the last gap is "far"."""
        return math.isinf(self.spacing[-1])

    @field_validator("substrate", mode="before")
    @classmethod
    def _is_no_other_material(cls, value: object) -> object:
        if isinstance(value, dict) or (isinstance(value, str) and value.strip()[:1].isalpha()):
            raise ValueError(
                'is a length of the plates\' own material, such as "1 mm"; for another material, write a [substrate] '
                "table with its thickness, and its n or name"
            )
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.spacing) not in (1, self.count + 1):
            raise KeyProblem(
                "spacing", f"has {len(self.spacing)} gaps; give one, or {self.count + 1} from object to detectors"
            )
        if math.inf in self.gaps[:-1]:
            raise KeyProblem("spacing", 'only the last gap can be "far"; list them all, as in ["0 mm", "far"]')
        if self.cell and any(side % period for side, period in zip(self.pixels, self.cell, strict=True)):
            advice = f"make layers.pixels a whole multiple of {list(self.cell)}"
            raise KeyProblem("cell", f"{list(self.pixels)} pixels hold no whole number of cells; {advice}")
        bottom, top = self.thickness or (0, "auto")
        if top != "auto" and top <= bottom:
            raise KeyProblem("thickness", 'the top must exceed the bottom; write [bottom, top] or [bottom, "auto"]')
        return self


def _as_name(label: object) -> object:
    """Accept a digit as the name of a class, since people leave out its quotes."""
    return str(label) if type(label) is int else label


_ClassName = Annotated[str, BeforeValidator(_as_name, str | int)]


class Input(TableWithPaths):
    """The objects: which pictures they are, how large, and how they act on the light."""

    path_keys = ("dataset",)

    dataset: PathText | None  # most targets have none
    classes: Annotated[tuple[_ClassName, ...], Field(min_length=2)] | None = None
    invert: Flag = False
    colour: Flag = False
    size: Size
    encoding: Annotated[Literal["amplitude", "phase"], AnyCase] = "amplitude"
    max_phase: Annotated[Radians, angle(1, 360)] = math.pi
    threshold: Annotated[Number, Field(gt=0, lt=1)] | None = None

    @property
    def value_bytes(self) -> int:
        """The size of one sample of an object, which is complex for a phase object and otherwise real."""
        return 8 if self.encoding == "phase" else 4

    def object_bytes(self, window: Grid) -> int:
        """Return the size of one object that is drawn on this window."""
        return window.pixels * self.value_bytes * (len(CHANNELS) if self.colour else 1)

    @property
    def suits_stencils(self) -> bool:
        """Whether a stencil can stand for an object. It blocks the light, and all wavelengths alike."""
        return self.encoding == "amplitude" and not self.colour

    @classmethod
    def located(cls, key: str, text: str, context: Context) -> str:
        """Return the name of a built-in data set, or else the absolute path of the user's own."""
        name = text.lower()
        path = context.locate(text)
        is_own_xor = name == "xor" and path.is_dir()  # designs could name such a folder before the set was built in
        return name if name in DATASETS and not is_own_xor else str(path)


class Detectors(Table):
    """What reads the light behind the last layer: single detectors, or a camera with a digital head."""

    scheme: Annotated[Literal["standard", "differential", "camera", "spectral"], AnyCase] = "standard"
    size: Size | None = None
    field: Size | None = None
    positions: tuple[tuple[SignedLength, SignedLength], ...] | None = None
    shape: Annotated[Literal["square", "round"], AnyCase] | None = None
    pixels: _RowsAndCols | None = None
    head: Annotated[Literal["linear", "mlp"], AnyCase] | None = None
    full_well: Annotated[Number, Field(ge=10, le=1e9)] | None = None
    read_noise: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    bits: Annotated[Whole, Field(ge=1, le=24)] | None = None

    @property
    def is_camera(self) -> bool:
        """Whether the detectors are the pixels of a camera."""
        return self.scheme == "camera"

    @property
    def per_class(self) -> int:
        """The number of detectors that each class has."""
        return 2 if self.scheme == "differential" else 1


class Robustness(Table):
    """The half-widths of the random shift, scale and rotation of the objects."""

    shift: Distance = 0.0
    scale: Annotated[Number, Field(ge=0, lt=1)] = 0.0
    rotation: Annotated[Radians, angle(0, 180)] = 0.0

    def reach(self, size: float) -> float:
        """Return how far from the axis, along x or y, a corner of a picture of this size can get."""
        turn = min(self.rotation, math.pi / 4)
        return size / 2 * (1 + self.scale) * (math.cos(turn) + math.sin(turn)) + self.shift


class Train(Table):
    """How the layers are trained."""

    steps: Annotated[Whole, Field(ge=0, le=10_000_000)] = 600
    model: Annotated[_ModelName, AnyCase] = "auto"
    recipe: Annotated[Literal["auto", "paper"], AnyCase] = "auto"
    method: Annotated[Literal["auto", "modes", "images"], AnyCase] = "auto"
    modes: Annotated[Annotated[Whole, Field(ge=1, le=4096)] | Auto, OrAuto] = "auto"
    batch: Annotated[Annotated[Whole, Field(ge=1, le=100_000)] | Auto, OrAuto] = "auto"
    learning_rate: Annotated[Annotated[Number, Field(gt=0, le=10)] | Auto, OrAuto] = "auto"
    validation: Annotated[Number, Field(ge=0, le=0.5)] = 0.08
    samples: Annotated[Whole, Field(ge=1)] | None = None
    fill: Fill = 1.0
    balance: Flag = False
    smoothness: Annotated[Annotated[Number, Field(ge=0, le=100)] | Auto, OrAuto] = "auto"
    efficiency: Annotated[Annotated[Number, Field(ge=0, le=100)] | Auto, OrAuto] = "auto"
    augment: Annotated[Annotated[Number, Field(ge=0, le=10)] | Auto, OrAuto] = "auto"
    stencils: Annotated[Annotated[Number, Field(ge=0, le=1)] | Auto, OrAuto] = "auto"
    errors: Process | bool | Auto = "auto"
    solves: Annotated[Annotated[Whole, Field(ge=0, le=_MOST_SOLVES)] | Auto, OrAuto] = "auto"

    @property
    def has_depth(self) -> bool:
        """Whether `model` names a plate model that follows the light through the depth of the relief."""
        return self.model != "auto" and kinds.PLATE_MODELS[self.model].has_depth

    @field_validator("errors", mode="wrap")
    @classmethod
    def _flag_or_table(cls, value: object, _: object, info: ValidationInfo) -> Process | bool | Auto:
        if lower_case(value) == "auto":
            return "auto"
        if not isinstance(value, bool | dict):
            raise ValueError(f"must be true, false or a table with the keys of [process], not {value!r}")
        return value if isinstance(value, bool) else Process.model_validate(value, context=info.context)


class Check(Table):
    """How a build is simulated after training, and what it must reach."""

    draws: Annotated[Whole, Field(ge=0, le=100_000)] = 100
    full_draws: Annotated[Whole, Field(ge=1, le=100_000)] = 1
    curve_draws: Annotated[Whole, Field(ge=0, le=1000)] = 4
    thick: Flag = True
    maxwell: Flag | Annotated[Whole, Field(ge=0, le=_MOST_SOLVES)] | Auto = "auto"
    headline: Annotated[Literal["auto", "stl", "gds"], AnyCase] = "auto"
    required: Fraction | None = None
    required_accuracy: Annotated[Fraction | Auto, OrAuto] = "auto"
    required_yield: Fraction = 0.0

    @property
    def bound(self) -> float | None:
        """The score that the design requires, under either of its two keys."""
        return self.required if self.required_accuracy == "auto" else self.required_accuracy

    @property
    def bound_key(self) -> str:
        """The dotted key that gives the `bound`."""
        return "check.required" if self.required_accuracy == "auto" else "check.required_accuracy"

    @field_validator("maxwell", mode="wrap")
    @classmethod
    def _flag_or_count(cls, value: object, _: object) -> int | Auto:
        if lower_case(value) == "auto":
            return "auto"
        if not isinstance(value, int) or not 0 <= value <= _MOST_SOLVES:
            raise ValueError(f'must be true, false, "auto" or a number of solves up to {_MOST_SOLVES}, not {value!r}')
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.required is not None and self.required_accuracy != "auto":
            raise KeyProblem("required", "check.required_accuracy bounds the same figure; remove one of the two")
        if self.required_yield and not self.draws:
            raise KeyProblem("draws", "a required yield cannot be judged from 0 draws; give some, such as 100")
        return self


# Each is read, and written, as the subclass that its keys ask for.
_AnyTask = Annotated[SerializeAsAny[Task], BeforeValidator(read_task)]
_AnyElement = Annotated[SerializeAsAny[PlacedElement], BeforeValidator(read_element)]


def _empty_table() -> Any:
    return Field({}, validate_default=True)


def _names_device(info: ValidationInfo) -> bool:
    """Tell whether the design has a [device]. One that could not be read is missing from the data, and counts."""
    return info.data.get("device", True) is not None


class Design(Table):
    """A design whose keys are validated. Each table of the file is an attribute, in metres and radians.

    A design cannot be changed. Make one with `from_file` or `from_dict`.
    """

    format: Whole = FORMAT
    name: str
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    light: Light
    device: Device | None = None
    material: Material | None = Field(None, validate_default=True)
    substrate: Substrate | None = None
    layers: Layers
    elements: Annotated[tuple[_AnyElement, ...], BeforeValidator(check_list)] = ()
    unitary: Unitary | None = None
    target: _AnyTask | None = None
    input: Input = Field(None, validate_default=True)
    output: Output | None = None
    detectors: Detectors = _empty_table()
    robustness: Robustness = _empty_table()
    train: Train = _empty_table()
    process: Process = _empty_table()
    export: Export = _empty_table()
    frames: Frames | None = None
    check: Check = _empty_table()
    _provenance: Provenance = PrivateAttr(default_factory=Provenance)

    def __new__(cls, *tables: object, **keys: object) -> Self:
        """Refuse tables that are given to the class itself, which cannot read their units and paths."""
        # An __init__ would not do, since pydantic would then call it for every design that it validates.
        if tables or keys:
            raise InputError(
                "a Design is not made by calling its class; use Design.from_dict(tables) or from_file(path)"
            )
        return super().__new__(cls)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Design":
        """Read a design file, with the files that it is based on.

        Raises:
            InputError: With one line for each mistake, which names the file, the key and the fix.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"give the path of a design file, not {type(path).__name__}; from_dict takes a dict")
        return cls._from_source(Path(path))

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any], folder: str | os.PathLike[str] = ".") -> "Design":
        """Make a design from the tables that a design file would hold.

        Args:
            tables: Nested dicts, such as `{"light": {"wavelength": "0.75 mm"}}`, or dotted keys, such as
                `{"light.wavelength": "0.75 mm"}`. Quantities are text with a unit, as in a file. Tuples, paths and
                NumPy's numbers are taken too, and a key that is None is left out. The default `name` is "design".
            folder: Where relative paths start.

        Raises:
            InputError: With one line for each mistake, which names the key and the fix.
        """
        return cls._from_source(hold_dict(tables, Path(folder)))

    @classmethod
    def _from_source(cls, source: Source) -> "Design":
        from d2fab.design.file import read_design  # both import this module
        from d2fab.design.tables import hold_tables

        tables = hold_tables(source)
        design = read_design(tables)
        design._provenance = Provenance(tables, design.model_dump())
        return design

    @property
    def provenance(self) -> Provenance:
        """The keys that `from_file` or `from_dict` were given."""
        return self._provenance

    @property
    def task(self) -> Task:
        """What the light must do."""
        if self.target:
            return self.target
        return kinds.load(kinds.DIGITAL_CLASSIFIER if self.unitary else kinds.CLASSIFIER).model_construct()

    @property
    def hardware(self) -> Hardware:
        """What the layers are on the bench."""
        return hardware_of(self)

    @property
    def suited_process(self) -> str:
        """`process.name`, or else the process that suits the wavelength, the pitch and the formats."""
        return self.process.name or suited_process(self.light.wavelength, self.layers.pitch, self.export.named())

    def trained_ranges(self) -> Robustness:
        """Return the ranges of [robustness], widened where they are narrower than `train.augment` asks."""
        own = self.robustness
        strength = self._augmentation()
        mild = {"shift": _MILD_SHIFT * self.input.size, "scale": _MILD_SCALE, "rotation": _MILD_ROTATION}
        return own.model_copy(update={key: max(getattr(own, key), strength * mild[key]) for key in mild})

    def object_motion(self) -> float:
        """Return how far the ranges of [robustness] move a typical lit point, as a share of the object's size."""
        ranges = self.robustness
        shift = ranges.shift / self.input.size
        return math.hypot(shift, _STROKE_RADIUS * ranges.scale / 2, _STROKE_RADIUS * ranges.rotation / 2)

    def _augmentation(self) -> float:
        """Return the strength of the mild poses. With "auto", it fades as the design's own ranges grow."""
        train = self.train
        if train.augment != "auto":
            return train.augment
        if train.recipe == "paper" or train.errors or train.has_depth:
            return 0
        return min(max(2 * (1 - self.object_motion() / _AMPLE_MOTION), 0), 1)

    @model_serializer(mode="wrap")
    def _without_empty_tables(self, write: SerializerFunctionWrapHandler) -> Any:
        """Write these only where there are some, so that other designs have the keys that older builds store."""
        tables = write(self)
        for name in ("substrate", "elements", "output"):
            if not getattr(self, name):
                tables.pop(name, None)
        return tables

    @field_validator("material", mode="before")
    @classmethod
    def _for_plates_only(cls, table: object, info: ValidationInfo) -> object:
        if table is None and not _names_device(info):
            raise ValueError("is missing; add it (`d2fab init` prints an example), or name a [device]")
        if table is not None and _names_device(info):
            raise ValueError("a design for a [device] has no material; remove one of the two tables")
        return table

    @field_validator("substrate", mode="before")
    @classmethod
    def _under_plates_only(cls, table: object, info: ValidationInfo) -> object:
        if table is not None and _names_device(info):
            raise ValueError("a design for a [device] has no plates, and so no substrate; remove this table")
        return table

    @field_validator("layers", mode="before")
    @classmethod
    def _device_gives_defaults(cls, table: object, info: ValidationInfo) -> object:
        if not (isinstance(table, dict) and _names_device(info)):
            return table
        device = info.data.get("device")  # one that could not be read has its own error, so any pitch will do
        if device is None:
            return {"pitch": "1 m", "bits": 8} | table
        return {"pitch": format_length(device.pitch), "bits": device.bits} | table

    @field_validator("layers")
    @classmethod
    def _plates_or_device(cls, layers: Layers, info: ValidationInfo) -> Layers:
        if _names_device(info):
            for key in ("thickness", "substrate", "print_layer"):
                if getattr(layers, key) not in (None, 0, "auto"):
                    raise KeyProblem(key, "a design for a [device] has no plates; remove this key")
        elif layers.thickness is None:
            raise KeyProblem("thickness", 'is missing; add it, such as ["0.66 lambda", "auto"]')
        elif layers.bits > _MOST_PLATE_BITS:
            raise KeyProblem("bits", f"must be less than or equal to {_MOST_PLATE_BITS} for plates, not {layers.bits}")
        return layers

    @field_validator("input", mode="before")
    @classmethod
    def _target_needs_no_data(cls, table: object, info: ValidationInfo) -> object:
        has_target = info.data.get("target", True) is not None  # one that could not be read counts
        if table is None and not has_target:
            raise PydanticKnownError("missing")
        if not isinstance(table, dict | None):
            return table
        given = {key: value for key, value in (table or {}).items() if value is not None}
        if not has_target:
            return given
        layers = info.data.get("layers")  # a table that could not be read has its own error, so any size will do
        window = float(f"{min(layers.pixels) * layers.pitch:.12g}") if layers else 1
        return {"dataset": None, "size": format_length(window)} | given

    @field_validator("process", mode="before")
    @classmethod
    def _device_is_the_process(cls, table: object, info: ValidationInfo) -> object:
        if not (isinstance(table, dict) and _names_device(info)):
            return table
        device = info.data.get("device")
        # Nearly every driver corrects its panel's flatness, but it cannot with a short stroke.
        correction = {"driver_correction": _USUAL_CORRECTION} if device and device.spans_a_wave else {}
        return {"name": "slm"} | correction | table

    @field_validator("format")
    @classmethod
    def _known_format(cls, number: int) -> int:
        if number != FORMAT:
            raise ValueError(
                f"this d2fab reads format {FORMAT}, not {number}; write format = {FORMAT} or upgrade d2fab"
            )
        return number

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str, info: ValidationInfo) -> str:
        return check_name(name, context_of(info).stored)
