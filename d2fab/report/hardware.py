"""What the report says differently of plates, of bitmaps on some modulator, and of a known panel."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.hardware import Modulators
from d2fab.design.kinds import PLATE_MODELS
from d2fab.design.plate import Plate
from d2fab.design.schema import Design
from d2fab.design.units import format_length, short_length
from d2fab.report.model import Exported, Report, given
from d2fab.report.pictures import HEIGHT, ColourBar
from d2fab.report.tables import Row, plates_named

WITH_SOLVES = "thick model and Maxwell's equations"

_GREYS = 256  # of a modulator's bitmap
_PHASE_ONLY = "phase only"
_WHOLE_FRAMES = "whole frames"


def has_depth(model: str | None) -> bool:
    """Tell whether a model follows the light through the relief of each plate."""
    return model in PLATE_MODELS and PLATE_MODELS[model].has_depth


class HardwareView(ABC):
    """The words, positions and colours with which the report shows one kind of hardware.

    Attributes:
        has_relief: Whether a layer has a thickness.
        mapped_quantity: What the maps of the layers show.
    """

    has_relief: ClassVar[bool]
    mapped_quantity: ClassVar[str]

    def __init__(self, design: Design) -> None:
        self.design = design

    # How the light was simulated

    def model_label(self, model: str) -> str:
        """Name a simulation in a row of the table."""
        return f"{model} model"

    def model_aside(self, model: str) -> str:
        """Name a simulation in the brackets of a sentence on the page."""
        return self.model_label(model)

    def files_label(self, format_name: str, files: Exported) -> str:
        """Name the simulation of one format's files. Plates may be exported as bitmaps too."""
        if files.solves_asked_for:
            return WITH_SOLVES
        return _PHASE_ONLY if self._holds_bitmaps(format_name) else self.model_label(given(files.model))

    def model_notes(self, report: Report) -> Iterator[str]:
        """Explain, in HTML, the names of the simulations that the table uses."""
        note = "The thin model takes each plate as a flat mask."
        if any(map(has_depth, report.scores)):
            note = f"The thick model follows the light through each plate's relief. {note}"
        yield note
        if report.maxwell:
            yield (
                "Maxwell’s equations were solved for the strongest part of the light, with both polarisations and all "
                "reflections. They correct the thick model in every figure but those of the levels."
            )
        if any(map(self._holds_bitmaps, report.exports)):
            yield "“Phase only” is a flat mask that absorbs nothing."

    # The verdict

    def kept_clause(self, report: Report) -> str:
        """Return what to add to the first line if plates that were made earlier count in its figure."""
        return ""

    # The bench

    def positions(self, geometry: Geometry) -> list[float]:
        """Return where each layer and then the detectors are mounted, in metres from the object."""
        return self.design.hardware.positions(geometry)

    def part_names(self, layers: int) -> list[str]:
        """Name what stands at each of the `positions`."""
        names = [f"{self.design.hardware.layer_word} {number}" for number in range(1, layers + 1)]
        return [*names, "detectors"]

    def mounting_note(self) -> Markup | None:
        """Say what the distances of the mounting table mean, if that is not plain."""
        return None

    def detector_note(self, report: Report) -> Markup | None:
        """Say where the detectors' positions on the bench differ from those in the table."""
        return None

    @abstractmethod
    def size_rows(self, sizes: Mapping[str, str]) -> list[Row]:
        """Pick those of the plan's sizes that tell someone at the bench about the layers and the light."""

    # The maps of the layers

    @abstractmethod
    def level_shades(self, plate: Plate) -> tuple[NDArray[np.float64], ColourBar]:
        """Return each level's place on a colour bar, from 0 to 1, and that bar."""

    def uneven_heights(self, plate: Plate) -> list[str]:
        """Return the thickness of each level, if the steps between them are not all equal."""
        return []

    def _holds_bitmaps(self, format_name: str) -> bool:
        return format_name == Modulators().headline_format(self.design)


class PlatesView(HardwareView):
    """Plates have a relief, which a thin mask only approximates, and can be scanned once they are made."""

    has_relief = True
    mapped_quantity = "Thickness"

    def kept_clause(self, report: Report) -> str:
        """Name the plates that a retraining kept."""
        return f", with {plates_named(report.kept)} as measured" if report.kept else ""

    def mounting_note(self) -> Markup:
        """Say which way the plates face, and why the distances are not the design's."""
        faces = "The flat side of every plate faces the source. Use the distances below, which are to the flat sides. "
        if self.design.substrate:
            faces = (
                "The bare face of every substrate faces the source. Use the distances below, which are to those faces. "
            )
        return Markup(faces + "They allow for the plates' thickness, so they differ from <code>layers.spacing</code>.")

    def size_rows(self, sizes: Mapping[str, str]) -> list[Row]:
        """Give the plates' size and thickness, and the light with the material."""
        return [(label, sizes[label]) for label in ("plates", "thickness", "light")]

    def level_shades(self, plate: Plate) -> tuple[NDArray[np.float64], ColourBar]:
        """Shade the levels by thickness, from the thinnest to the thickest."""
        shades = (plate.heights - plate.bottom) / (plate.top - plate.bottom)
        return shades, ColourBar(HEIGHT, short_length(plate.bottom), short_length(plate.top))

    def uneven_heights(self, plate: Plate) -> list[str]:
        """Return the thicknesses with enough digits to tell the levels apart on a thick substrate."""
        return [format_length(float(f"{height:.9g}")) for height in plate.uneven]


class ModulatorsView(HardwareView):
    """Modulators show the phase of the designed plates. They have no thickness, and absorb nothing."""

    has_relief = False
    mapped_quantity = "Phase"

    def model_aside(self, model: str) -> str:
        """Say that only the phase was simulated."""
        return _PHASE_ONLY

    def size_rows(self, sizes: Mapping[str, str]) -> list[Row]:
        """Give the layers' size and the wavelength. The design's material plays no part."""
        return [("modulators", sizes["plates"]), ("light", short_length(self.design.light.wavelength))]

    def level_shades(self, plate: Plate) -> tuple[NDArray[np.float64], ColourBar]:
        """Shade the levels by the grey that shows their phase, wrapped to one wave."""
        greys = np.rint(_GREYS * plate.heights / plate.wave_thickness) % _GREYS
        return greys / _GREYS, ColourBar(HEIGHT, "no delay", "one wave")

    def _bitmaps(self, report: Report) -> Exported:
        return report.exports[self.design.hardware.headline_format(self.design)]


class PanelView(ModulatorsView):
    """A known panel is judged by its whole frames, with all that lies round each layer."""

    def model_label(self, model: str) -> str:
        """Name the whole frames."""
        return _WHOLE_FRAMES

    def model_aside(self, model: str) -> str:
        """Name the whole frames."""
        return _WHOLE_FRAMES

    def files_label(self, format_name: str, files: Exported) -> str:
        """Name the whole frames, which are a panel's only files."""
        return _WHOLE_FRAMES

    def model_notes(self, report: Report) -> Iterator[str]:
        """Explain how whole frames differ from the thin model."""
        yield (
            "“Whole frames” are the files on the panel, with all that lies round each layer. The thin model takes each "
            "layer alone, on the design's own pixels. Both count crosstalk, fill factor and unmodulated light."
        )

    def mounting_note(self) -> Markup | None:
        """Say that the beam is drawn unfolded, if the panel reflects it."""
        if not given(self.design.device).reflective:
            return None
        return Markup(
            "Distances are along the beam, with its folds straightened out. "
            '<a href="slm/layout.svg">slm/layout.svg</a> shows the bench as it is built.'
        )

    def detector_note(self, report: Report) -> Markup:
        """Say whether the camera sees the detectors mirrored, and where their true positions are."""
        note = Markup('<a href="slm/README.txt">slm/README.txt</a> has the positions on the bench.')
        if self._bitmaps(report).facts["camera"]["mirrored"]:
            return Markup("The bench's reflections mirror this view, so on the camera x is to the left. ") + note
        return note

    def size_rows(self, sizes: Mapping[str, str]) -> list[Row]:
        """Give the layers' size, the panel, and the light with its angle."""
        return [(label, sizes[label]) for label in ("layers", "device", "light")]


_VIEWS: dict[str, type[HardwareView]] = {"plates": PlatesView, "modulators": ModulatorsView, "panel": PanelView}


def view_of(design: Design) -> HardwareView:
    """Return how the report shows this design's hardware."""
    return _VIEWS[design.hardware.name](design)
