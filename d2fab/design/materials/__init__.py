"""The [material] table: a complex refractive index n + j kappa, given as numbers, by name, or by a file."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PlainSerializer,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from d2fab.design.materials.database import parse_database_record
from d2fab.design.materials.dispersion import MICROMETRE, Dispersion, kappa_from_alpha, tabulated_curve
from d2fab.design.materials.named import named_material
from d2fab.design.materials.spectrum import read_spectrum
from d2fab.design.units import parse_absorption, short_length
from d2fab.design.values import Context, KeyProblem, Number, TableWithPaths, Wavelength, context_of
from d2fab.errors import InputError
from d2fab.runtime.sheets import read_text

_LARGEST_FILE = 10_000_000  # bytes; the database's longest record has 2.6 MB
_MOST_ROWS = 1000
_ROWS_BETWEEN = 17  # across a spectrum, besides its own wavelengths if they are few
_WIDE_BAND = 1.1  # the longest wavelength over the shortest

_Absorption = Annotated[
    float,
    BeforeValidator(parse_absorption),
    PlainSerializer(lambda per_metre: f"{per_metre!r} 1/m"),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}]}),
]
_N = Annotated[Number, Field(gt=0, le=100)]
_Kappa = Annotated[Number, Field(ge=0, le=100)]
_Rows = Annotated[tuple[tuple[Wavelength, _N, _Kappa], ...], Field(min_length=1, max_length=_MOST_ROWS)]


class OpticalConstants(TableWithPaths):
    """The keys that give an index. A name, a file or `alpha` (in 1/m) gives n and kappa. A build keeps no name or file.

    For light of several wavelengths it keeps their `dispersion` instead, as rows of a wavelength, n and kappa.

    Attributes:
        table_name: What messages call the table.
    """

    path_keys = ("file",)
    table_name: ClassVar[str]

    n: _N
    kappa: _Kappa = 0.0
    dispersion: _Rows | None = None
    alpha: _Absorption | None = None
    name: str | None = Field(None, exclude=True)
    file: str | None = Field(None, exclude=True)
    _warnings: list[str] = PrivateAttr(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        """What had to be assumed in looking the material up."""
        return list(self._warnings)

    def index_at(self, wavelength: float) -> complex:
        """Return n + j kappa at any wavelength. The rows of the `dispersion` are joined by straight lines."""
        if not self.dispersion:
            return complex(self.n, self.kappa)
        wavelengths, n, kappa = np.array(sorted(self.dispersion)).T
        return complex(np.interp(wavelength, wavelengths, n + 1j * kappa))

    @model_serializer(mode="wrap")
    def _written_once(self, write: SerializerFunctionWrapHandler) -> Any:
        """A dispersion holds all the other keys."""
        left_out = ("n", "kappa", "alpha") if self.dispersion else ()
        return {key: value for key, value in write(self).items() if key not in left_out and value is not None}

    @model_validator(mode="wrap")
    @classmethod
    def _look_up(cls, table: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(table, dict):
            return handler(table)
        context = context_of(info)
        key, dispersion = _source(table, context)

        def at(wavelength: float) -> tuple[dict[str, Any], list[str]]:
            return _with_looked_up(_with_kappa(table, wavelength), key, dispersion, wavelength, cls.table_name)

        own, warnings = at(context.wavelength)
        material = handler(own)
        for wavelength in context.spectrum:  # to refuse one that the data do not cover
            warnings = warnings or at(wavelength)[1]
        is_as_given = key == "dispersion" and not table.keys() & {"n", "kappa", "alpha"}
        varies = dispersion or table.get("alpha") is not None
        if varies and not is_as_given and (context.spectrum or key == "dispersion"):
            material = material.model_copy(update={"dispersion": _tabulated(lambda each: at(each)[0], context)})
        if "n" in table:
            warnings += _constant_index(cls.table_name, context.spectrum)
        material._warnings = warnings
        return material


class Material(OpticalConstants):
    """What the plates are made of, and the index of what surrounds them."""

    table_name = "material"

    n_medium: Annotated[Number, Field(ge=1, le=100)] = 1.0

    @model_validator(mode="after")
    def _delays_light(self) -> Self:
        if min([self.n, *(n for _, n, _ in self.dispersion or ())]) <= self.n_medium:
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
    try:
        kappa = kappa_from_alpha(parse_absorption(table["alpha"]), wavelength)
    except ValueError as error:
        raise KeyProblem("alpha", str(error)) from None
    if table.get("kappa", kappa) != kappa:  # a build states both
        raise KeyProblem("alpha", "give either kappa or alpha; remove one")
    return table | {"kappa": kappa}


def _source(table: dict[str, Any], context: Context) -> tuple[str, Dispersion | None]:
    """Return the key that says where n and kappa are looked up, and what is known there."""
    keys = [key for key in ("name", "file", "dispersion") if key in table]
    if not keys:
        return "", None
    if len(keys) > 1:
        raise KeyProblem(keys[1], f"give either {keys[0]} or {keys[1]}; remove one")
    key = keys[0]
    try:
        if key == "dispersion":
            return key, _of_rows(table[key])
        return key, named_material(str(table[key])) if key == "name" else _read_file(context.locate(str(table[key])))
    except (ValueError, InputError) as error:
        raise KeyProblem(key, str(error)) from None


def _of_rows(rows: object) -> Dispersion:
    try:
        wavelengths, n, kappa = np.array(TypeAdapter(_Rows).validate_python(rows)).T
    except ValidationError:
        example = '[["450 nm", 1.525, 0], ["650 nm", 1.515, 0]]'
        raise ValueError(f"give up to {_MOST_ROWS:,} rows of a wavelength, n and kappa, such as {example}") from None
    curves = (tabulated_curve(wavelengths / MICROMETRE, values) for values in (n, kappa))
    return Dispersion("the table", *((curve,) for curve in curves))


def _tabulated(at: Callable[[float], dict[str, Any]], context: Context) -> tuple[tuple[float, float, float], ...]:
    """Return the rows of a `dispersion` that spans a spectrum, given the table of constants `at` any wavelength."""
    spectrum = context.spectrum or (context.wavelength,)
    own = spectrum if len(spectrum) < _ROWS_BETWEEN else (min(spectrum), max(spectrum))
    between = [float(f"{each:.4g}") for each in np.linspace(min(own), max(own), _ROWS_BETWEEN)[1:-1]]
    rows = []
    for wavelength in sorted({context.wavelength, *own, *between}):
        with suppress(KeyProblem):  # the data may have a gap between two of a list's wavelengths
            table = at(wavelength)
            rows.append((wavelength, float(table["n"]), float(table.get("kappa", 0))))
    return tuple(rows)


def _constant_index(table_name: str, spectrum: tuple[float, ...]) -> list[str]:
    if not spectrum or max(spectrum) < _WIDE_BAND * min(spectrum):
        return []
    span = f"from {short_length(min(spectrum))} to {short_length(max(spectrum))}"
    advice = f"give {table_name}.name, {table_name}.file or {table_name}.dispersion in its place"
    return [f"{table_name}.n: one index is taken {span}, though most materials disperse; {advice}"]


def _with_looked_up(
    table: dict[str, Any], key: str, dispersion: Dispersion | None, wavelength: float, table_name: str
) -> tuple[dict[str, Any], list[str]]:
    """Add whichever of n and kappa the table leaves to the `dispersion` of its `key`. Also give any warnings."""
    if dispersion is None or ("n" in table and "kappa" in table):
        return table, []
    try:
        table = {"n": dispersion.n_at(wavelength)} | table
        kappa = table["kappa"] if "kappa" in table else dispersion.kappa_at(wavelength)
    except ValueError as error:
        raise KeyProblem(key, str(error)) from None
    if kappa is not None:
        return table | {"kappa": kappa}, []
    unknown = dispersion.unknown_kappa(wavelength)
    give_kappa = f"{table_name}.kappa or {table_name}.alpha"
    if key == "name":  # a named material lacks its kappa only where it is expected to absorb
        raise KeyProblem(key, f"{unknown}, where it may be strong. Give {give_kappa} as well")
    return table, [f"{table_name}.file: {unknown}, so kappa is taken as 0; give {give_kappa}"]
