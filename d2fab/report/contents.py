"""The files of a build folder, and what each is for."""

from collections.abc import Collection

from d2fab.bench.files import ALIGNMENT, bench_files
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.exports import file_purposes
from d2fab.fab.kit.sheets import sheet_files

_PURPOSES = {
    "design.toml": "The design with every default filled in. It builds as it stands.",
    "network.npz": "Each pixel's level, and its thickness in metres.",
    "adapted.npz": "The levels that were adapted to the other kind of layer: to bitmaps, or else to plates.",
    "weights.npz": "The digital network: weights, biases, and the masks' phases and pinholes.",
    "head.npz": "The weights of the head that reads the camera, and the names of the classes.",
    "head.py": "A few lines of NumPy that apply the head to a frame.",
    "measured.npz": "The thickness of the plates that the last check was given scans of.",
    "kept.npz": "The measured thickness of the plates that were made before the others were retrained.",
    "bench.npz": "How far the calibrated bench may be from the true one. `d2fab retrain --bench` trains against this.",
    "compared.npz": "The camera's pictures that this page shows, and the expected ones.",
    "light.npz": "",  # this depends on the task
    "maxwell.npz": "The solves of Maxwell's equations that the headline rests on.",
    "read_back.npz": "What was read back from the headline's files, which later commands simulate.",
    "report.html": "This page.",
    "report.json": "The figures of this page, for programs.",
    "manifest.json": "The position of every part, and a checksum of every file.",
}


def file_rows(
    design: Design, geometry: Geometry, files: Collection[str], light_purpose: str
) -> list[tuple[list[str], str]]:
    """List the build's files with their purposes, starting with those to make parts from.

    Files of one purpose and one type share a row, which names only the first and the last of them.

    Args:
        design: Its formats say what their own files are for.
        geometry: Says how many layers there are.
        files: The paths that the build has, from its folder.
        light_purpose: What light.npz holds.
    """
    purposes = (
        file_purposes(design, geometry) | bench_files(design, geometry) | _PURPOSES | {"light.npz": light_purpose}
    )
    groups: dict[tuple[str, str], list[str]] = {}
    for name, purpose in purposes.items():
        if name in files or name == "manifest.json":  # the manifest is written after the page
            groups.setdefault((purpose, name.rpartition(".")[2]), []).append(name)
    return [(_first_and_last(names), purpose) for (purpose, _), names in groups.items()]


def kit_links(design: Design, files: Collection[str]) -> list[tuple[str, str]]:
    """Return the path and the name of each sheet to follow, as far as the build has them."""
    paths = sheet_files(design.hardware.headline_format(design))
    names = {path: "assembly sheet" if path.endswith(".html") else "parts list" for path in paths}
    return [(path, name) for path, name in (names | {ALIGNMENT: "alignment procedure"}).items() if path in files]


def _first_and_last(names: list[str]) -> list[str]:
    return [names[0], names[-1]] if len(names) > 1 else names
