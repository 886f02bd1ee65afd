"""The part of [export.stl]'s `Trade` that makes the accessories."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.fab.trade import Job


def check_writable(design: Design, geometry: Geometry) -> None:
    return


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    yield from ()


def violations(design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    yield from ()


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    return {}


def write(folder: Path, job: Job) -> dict[str, Any]:
    return {}
