"""manifest.json: what a build is, where its parts go, and which files belong to it."""

import json
import platform
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints

from d2fab import __version__
from d2fab.compiler.freshness import training_inputs
from d2fab.compiler.plan import Plan
from d2fab.design.geometry import Geometry
from d2fab.design.spectra.colour import channel_shares
from d2fab.design.spectra.lines import OWN_LINE
from d2fab.errors import InputError
from d2fab.tolerance.records import Sampling

MANIFEST = "manifest.json"
BUILD_FORMAT = 1

# Listed files get deleted when a build is replaced, so a name must not be able to leave the folder.
_FileName = Annotated[str, StringConstraints(pattern=r"^(\w+/)?\w+\.\w+$")]


class Origins(BaseModel):
    """Where a build's settings came from, by dotted key, so that the next build in its folder can keep them."""

    model_config = ConfigDict(frozen=True)

    stated: dict[str, Any] | None  # what the user's design file said at the build; None if that was not recorded
    written: dict[str, Any]  # what design.toml was written with, of the keys that may change without training
    stored: tuple[str, ...]  # those of them that `check`, `export` or an edit have set since


class Manifest(BaseModel):
    """The index of a build.

    Attributes:
        geometry: The position and size of every part, in metres, with the object at z = 0.
        trained: The dotted keys that decided the levels.
        files: The SHA-256 of each of the build's other files.
    """

    model_config = ConfigDict(frozen=True)

    format: int
    name: str
    versions: dict[str, str]
    geometry: dict[str, Any]
    classes: tuple[str, ...]
    picture_shape: tuple[int, int]
    trained: dict[str, Any]
    files: dict[_FileName, str]
    settings: Origins | None = None
    shared_data: tuple[str, ...] | None = None  # the copies in data/ that other builds may read


def describe(plan: Plan, sampling: Sampling | None, settings: Origins, shared_data: tuple[str, ...]) -> Manifest:
    """Return the manifest of a build, without its files, which are listed when they are published."""
    geometry = plan.geometry.with_line_count(sampling.wavelengths if sampling else None)
    plate = geometry.plate
    *layer_z, detector_z = geometry.planes()
    *plate_z, plate_detector_z = geometry.mounts()
    libraries = {name: version(name) for name in ("torch", "numpy", "shapely", "gdstk", "pillow")}
    with suppress(PackageNotFoundError):  # plain torch does its work then
        libraries["llvmlite"] = version("llvmlite")
    return Manifest(
        format=BUILD_FORMAT,
        name=plan.design.name,
        versions={"d2fab": __version__, "python": platform.python_version()} | libraries,
        geometry={
            "wavelength": plate.wavelength,
            "spectrum": _spectrum(geometry),
            "pitch": geometry.grid.pitch,
            "pixels": geometry.grid.shape,
            "n": plate.n,
            "kappa": plate.kappa,
            "n_medium": plate.n_medium,
            "level_thickness": plate.heights.tolist(),
            "substrate": plan.design.layers.substrate,
            **({"on_substrate": asdict(plate.substrate)} if plate.substrate else {}),
            "object_size": plan.design.input.size,
            "object_z": 0.0,
            "layer_z": layer_z,
            "plate_z": plate_z,
            "detector_z": detector_z,
            "plate_detector_z": plate_detector_z,
            "propagation": geometry.named_methods,
            "detectors": [
                {"class": each.label, "sign": each.sign, "x": each.x, "y": each.y}
                | {"width": each.size, "height": each.size}
                | ({"shape": "round"} if each.is_round else {})
                for each in geometry.detectors
            ],
            "ports": [{"x": each.x, "y": each.y, "width": each.size, "height": each.size} for each in geometry.ports],
            **_fixed_elements(plan),
            **_output_plane(plan),
        },
        classes=plan.data.classes,
        picture_shape=plan.data.picture_shape,
        trained=dict(training_inputs(plan)),
        files={},
        settings=settings,
        shared_data=shared_data,
    )


def _spectrum(geometry: Geometry) -> list[dict[str, Any]]:
    """Return the wavelengths that the figures add up, each with its share of the power and the plates' index."""
    plates = [(line.weight, line.through(geometry.plate)) for line in geometry.lines or [OWN_LINE]]
    spectrum: list[dict[str, Any]] = [
        {"wavelength": each.wavelength, "weight": weight, "n": each.n, "kappa": each.kappa} for weight, each in plates
    ]
    if geometry.primaries:
        for line, shares in zip(spectrum, channel_shares(geometry.primaries, geometry.lines), strict=True):
            line["colour"] = shares.tolist()
    return spectrum


def _output_plane(plan: Plan) -> dict[str, Any]:
    """Return the samples of the detectors' own plane. In the far field, all places on it are sines of angles."""
    geometry = plan.geometry
    if geometry.output is None:
        return {}
    grid = geometry.output.grid
    return {"output": {"far": geometry.is_far, "pixels": grid.shape, "pitch": grid.pitch}}


def _fixed_elements(plan: Plan) -> dict[str, Any]:
    """Return each fixed element's keys as the design has them, with its place `z` on the bench in metres."""
    geometry = plan.geometry
    if not geometry.elements:
        return {}
    places = plan.design.hardware.element_positions(geometry)
    listed = zip(geometry.elements, places, strict=True)
    return {"elements": [each.model_dump(mode="json", exclude_none=True) | {"z": z} for each, z in listed]}


def read_manifest(folder: Path) -> Manifest:
    """Read a build's manifest. Raises InputError if it is missing, damaged or of a later format."""
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > BUILD_FORMAT:
            raise InputError(f"{path}: format: {content['format']} is newer than this d2fab reads; upgrade d2fab")
        return Manifest.model_validate(content)
    except OSError:
        raise InputError(
            f"{folder} is not a build: it has no {MANIFEST}; give a folder made by `d2fab build`"
        ) from None
    except ValueError:
        raise InputError(f"{path} is damaged or not d2fab's; restore it, or build into another folder") from None
