"""The [material] table: a complex refractive index n + j kappa, given as numbers, by name, or by a file."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from d2fab.design.materials.database import parse_database_record
from d2fab.design.materials.dispersion import Dispersion, kappa_from_alpha
from d2fab.design.materials.named import named_material
from d2fab.design.materials.spectrum import read_spectrum
from d2fab.design.units import parse_absorption
from d2fab.design.values import Context, KeyProblem, Number, TableWithPaths, context_of
from d2fab.errors import InputError
from d2fab.runtime.sheets import read_text

_LARGEST_FILE = 10_000_000  # bytes; the database's longest record has 2.6 MB

_Absorption = Annotated[
    float,
    BeforeValidator(parse_absorption),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}]}),
]


class OpticalConstants(TableWithPaths):
    """The keys that give an index. A name, a file or `alpha` (in 1/m) gives n and kappa; a build keeps only those.

    Attributes:
        table_name: What messages call the table.
    """

    path_keys = ("file",)
    table_name: ClassVar[str]

    n: Annotated[Number, Field(gt=0, le=100)]
    kappa: Annotated[Number, Field(ge=0, le=100)] = 0.0
    alpha: _Absorption | None = Field(None, exclude=True)
    name: str | None = Field(None, exclude=True)
    file: str | None = Field(None, exclude=True)
    _warnings: list[str] = PrivateAttr(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        """What had to be assumed in looking the material up."""
        return list(self._warnings)

    @model_validator(mode="wrap")
    @classmethod
    def _look_up(cls, table: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(table, dict):
            return handler(table)
        context = context_of(info)
        table, warnings = _with_looked_up(_with_kappa(table, context.wavelength), context, cls.table_name)
        material = handler(table)
        material._warnings = warnings
        return material


class Material(OpticalConstants):
    """What the plates are made of, and the index of what surrounds them."""

    table_name = "material"

    n_medium: Annotated[Number, Field(ge=1, le=100)] = 1.0

    @model_validator(mode="after")
    def _delays_light(self) -> Self:
        if self.n <= self.n_medium:
            raise KeyProblem("n", f"must exceed the medium's index ({self.n_medium}), or thickness delays nothing")
        return self


def _read_file(path: Path) -> Dispersion:
    """Read a YAML record of refractiveindex.info, which a browser may have saved as .txt, or else a table."""
    text = read_text(path, _LARGEST_FILE)
    if path.suffix.lower() in (".yml", ".yaml") or re.search(r"type: +(formula|tabulated)", text):
        return parse_database_record(path, text)
    return read_spectrum(path, _LARGEST_FILE)


def _with_kappa(table: dict[str, Any], wavelength: float) -> dict[str, Any]:
    """Add the kappa that the table's alpha stands for."""
    if table.get("alpha") is None:
        return table
    if "kappa" in table:
        raise KeyProblem("alpha", "give either kappa or alpha; remove one")
    try:
        return table | {"kappa": kappa_from_alpha(parse_absorption(table["alpha"]), wavelength)}
    except ValueError as error:
        raise KeyProblem("alpha", str(error)) from None


def _with_looked_up(table: dict[str, Any], context: Context, table_name: str) -> tuple[dict[str, Any], list[str]]:
    """Add whichever of n and kappa the table leaves to its name or file. Also give any warnings."""
    sources = [key for key in ("name", "file") if key in table]
    if not sources:
        return table, []
    if len(sources) > 1:
        raise KeyProblem("file", "give either name or file; remove one")
    key = sources[0]
    source = str(table[key])
    try:
        dispersion = named_material(source) if key == "name" else _read_file(context.locate(source))
        if "n" in table and "kappa" in table:
            return table, []
        table = {"n": dispersion.n_at(context.wavelength)} | table
        kappa = table["kappa"] if "kappa" in table else dispersion.kappa_at(context.wavelength)
    except (ValueError, InputError) as error:
        raise KeyProblem(key, str(error)) from None
    if kappa is not None:
        return table | {"kappa": kappa}, []
    unknown = dispersion.unknown_kappa(context.wavelength)
    give_kappa = f"{table_name}.kappa or {table_name}.alpha"
    if key == "name":  # a named material lacks its kappa only where it is expected to absorb
        raise KeyProblem(key, f"{unknown}, where it may be strong. Give {give_kappa} as well")
    return table, [f"{table_name}.file: {unknown}, so kappa is taken as 0; give {give_kappa}"]
