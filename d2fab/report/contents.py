"""The files of a build folder, and what each is for."""

from collections.abc import Collection

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.exports import file_purposes

_PURPOSES = {
    "design.toml": "The design with every default filled in. It builds as it stands.",
    "network.npz": "Each pixel's level, and its thickness in metres.",
    "weights.npz": "The digital network: weights, biases, and the masks' phases and pinholes.",
    "measured.npz": "The thickness of the plates that the last check was given scans of.",
    "kept.npz": "The measured thickness of the plates that were made before the others were retrained.",
    "light.npz": "The sample objects, and their light on the detector plane.",
    "report.html": "This page.",
    "report.json": "The figures of this page, for programs.",
    "manifest.json": "The position of every part, and a checksum of every file.",
}
_OF_MAPS = {"light.npz": "The wanted matrix, and the one that the plates make."}


def file_rows(design: Design, geometry: Geometry, files: Collection[str]) -> list[tuple[list[str], str]]:
    """Names and their purpose, with the files to make parts from first. Like files give their first and last."""
    groups: dict[str, list[str]] = {}
    for name, purpose in (file_purposes(design, geometry) | _PURPOSES | (_OF_MAPS if design.target else {})).items():
        if name in files or name == "manifest.json":  # the manifest is written after the page
            groups.setdefault(purpose, []).append(name)
    return [(list(dict.fromkeys([names[0], names[-1]])), purpose) for purpose, names in groups.items()]
