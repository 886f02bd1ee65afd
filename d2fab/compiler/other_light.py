"""Trying a finished build in other light than it was trained for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from d2fab.compiler.stored import DESIGN, Stored
from d2fab.design.file import design_error, read_design
from d2fab.design.layout import with_spectrum
from d2fab.design.light import SPECTRAL_KEYS
from d2fab.design.materials import OpticalConstants
from d2fab.design.materials.named import MATERIALS, named_material
from d2fab.design.schema import Design
from d2fab.design.spectra.lines import lines_of
from d2fab.design.spectra.scope import light_keys
from d2fab.design.values import Context
from d2fab.runtime.progress import Progress

_OF_LIGHT = [f"light.{key}" for key in (*SPECTRAL_KEYS, "coherence")]
_TABLES = ("material", "substrate")
_OF_INDEX = [f"{table}.{key}" for table in _TABLES for key in ("name", "file", "dispersion", "kappa", "alpha")]
_SAME_INDEX = 1e-9
_FAR_OFF = 0.05  # of the wavelength, beyond which a material's index must be known anew


def in_other_light(stored: Stored, overrides: Mapping[str, object], progress: Progress) -> Stored:
    """Return the same layers on the same bench in the light that some keys give.

    Raises:
        InputError: If a key is not about the spectrum or the coherence, or if the task cannot use that light.
    """
    if not overrides:
        return stored
    plan = stored.plan
    if foreign := [key for key in overrides if key not in _OF_LIGHT + _OF_INDEX]:
        advice = f"give one of {', '.join(_OF_LIGHT)}, with material.name or material.file if that is needed"
        advice += "; for another beam, use --error"
        raise design_error(stored.folder, [(key, f"is not about the spectrum; {advice}") for key in foreign])
    overrides = {key: _from_here(key, value) for key, value in overrides.items()}
    other = read_design(stored.folder / DESIGN, {**_materials(plan.design, overrides), **overrides})
    problems = list(light_keys(other))
    if other.task.needs_listed_lines(other) and len(other.light.wavelengths) != plan.geometry.line_count:
        problems.append(("light.wavelength", f"each has its part in this task; list {plan.geometry.line_count}"))
    if problems:
        raise design_error(stored.folder, problems)

    light = plan.geometry.light.model_copy(update={"coherence": other.light.coherence})
    lines = lines_of(other, plan.geometry.plate)
    geometry = with_spectrum(replace(plan.geometry, light=light), lines, other.light.is_band)
    design = plan.design
    report = stored.report
    if not light.is_coherent:  # no few solves stand for such light
        design = design.model_copy(update={"check": design.check.model_copy(update={"maxwell": False})})
    if report.sampling:
        report = report.model_copy(update={"sampling": report.sampling.model_copy(update={"wavelengths": None})})
    for warning in [each for table in _TABLES for each in _warnings(table, other, plan.design)]:
        progress.warn(warning)
    return replace(stored, plan=replace(plan, design=design, geometry=geometry), report=report)


def _from_here(key: str, value: object) -> object:
    """A path starts at the current folder, where the user typed it, and not at the build's design file."""
    is_path = key.endswith((".spectrum", ".file")) and isinstance(value, str | Path) and "\0" not in str(value)
    return Context(1, Path()).locate(str(value)) if is_path else value


def _materials(design: Design, overrides: Mapping[str, object]) -> dict[str, object]:
    """Return the keys that give the materials at any wavelength. A build keeps no name, but the index tells it."""
    keys: dict[str, object] = {}
    for table in _TABLES:
        constants = getattr(design, table)
        if not constants or any(key.startswith(f"{table}.") for key in overrides):
            continue
        name = _name_of(constants, design.light.wavelength)
        if name:
            keys[f"{table}.name"] = name
        if constants.alpha is not None and not constants.dispersion:
            keys[f"{table}.alpha"] = f"{constants.alpha!r} 1/m"  # which ends the kappa of the build's own wavelength
        elif name and named_material(name).kappa_at(design.light.wavelength) != constants.kappa:
            keys[f"{table}.kappa"] = constants.kappa
    return keys


def _name_of(constants: OpticalConstants, wavelength: float) -> str | None:
    for name in MATERIALS:
        dispersion = named_material(name)
        with suppress(ValueError):  # it is not known at this wavelength
            is_constant = dispersion.n_at(wavelength) == dispersion.n_at(1.001 * wavelength)
            if not is_constant and abs(dispersion.n_at(wavelength) - constants.n) < _SAME_INDEX:
                return name
    return None


def _warnings(table: str, other: Design, built: Design) -> list[str]:
    constants: OpticalConstants | None = getattr(other, table)
    if constants is None:
        return []
    is_far_off = abs(other.light.wavelength / built.light.wavelength - 1) > _FAR_OFF
    if is_far_off and not (constants.warnings or constants.dispersion or constants.name or constants.file):
        return [f"{table}.n: the index at the build's own wavelength is taken; set {table}.name or {table}.file too"]
    return constants.warnings
