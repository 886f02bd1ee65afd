"""The files of a build folder, and what each is for."""

from collections.abc import Collection
from pathlib import PurePosixPath

from d2fab.design.schema import Design

_PURPOSES = {
    ".stl": "For a 3D printer: one solid a plate, in millimetres, with the flat side at z = 0.",
    ".gds": "For lithography: the etch masks of one plate. Layer k is mask k, and its polygons are etched.",
    ".png": "For a modulator: 256 greys to one wave of delay. Apply your panel's own lookup table.",
    ".bmp": "The same bitmaps, for drivers that need BMP.",
    "design.toml": "The design with every default filled in. It builds as it stands.",
    "network.npz": "Each pixel's level, and its thickness in metres.",
    "measured.npz": "The thickness of the plates that the last check was given scans of.",
    "kept.npz": "The measured thickness of the plates that were made before the others were retrained.",
    "light.npz": "The sample objects, and their light on the detector plane.",
    "report.html": "This page.",
    "report.json": "The figures of this page, for programs.",
    "manifest.json": "The position of every part, and a checksum of every file.",
}


def file_rows(design: Design, files: Collection[str]) -> list[tuple[list[str], str]]:
    """Names and their purpose, with the files to make parts from first. A format gives its first and last."""
    groups: dict[str, list[str]] = {kind: [] for kind in _PURPOSES}
    # The manifest is written after the page. Shorter names come first, so that layer_10 follows layer_9.
    for name in sorted({*files, "manifest.json"}, key=lambda name: (len(name), name)):
        groups.setdefault(PurePosixPath(name).suffix if "/" in name else name, []).append(name)
    mirrored = tuple(f"{name}/" for name, settings in design.export.formats().items() if settings.mirror)
    return [
        (
            sorted({names[0], names[-1]}),
            _PURPOSES.get(kind, "") + " Mirrored left to right." * names[0].startswith(mirrored),
        )
        for kind, names in groups.items()
        if names
    ]
