"""Classify pictures with a digital network, which is compiled to modulator frames for one input at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from d2fab.design.detectors import SPOTS
from d2fab.design.memory import PROGRAM_BYTES, Footprint, field_bytes
from d2fab.design.scope import classifier_keys
from d2fab.design.unitary import Frames, Unitary
from d2fab.tasks.classifier import Classifier

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_MOST_LAYERS = 6
_MOST_PIXELS = 96 * 96  # each layer's weights then take 0.7 GB
_UNUSED_KEYS = {
    "robustness": "shift scale rotation",
    "detectors": "scheme",
    "train": "balance steps recipe method modes smoothness efficiency augment errors fill stencils",
    "check": "draws full_draws curve_draws thick required_yield",
}
_KEYS_INSTEAD = {"train.steps": "unitary.epochs", "train.fill": "unitary.fill"}
_WORKING_FIELDS = 5000  # the layers' inputs and outputs for a few hundred pictures
_SPARE_MATRICES = 3  # copies, while the weights are made or read
_FRAME_BYTES_PER_PIXEL = 24  # on disk, for one layer and one sample


class DigitalClassifier(Classifier):
    """The task of a design with [unitary]. The package `d2fab.unitary` trains and compiles the network."""

    title = "a digital network"
    detector_size = SPOTS
    takes_stencils = False
    takes_colour = False
    is_one_stack = False
    needless_advice = ("wide pixels",)  # its frames are computed for thin masks
    has_yield = False

    def misplaced_keys(self, design: Design) -> Iterator[tuple[str, str]]:
        """Refuse the keys of trained plates, and a network that is too large."""
        yield from classifier_keys(design, "unitary", _UNUSED_KEYS, _KEYS_INSTEAD)
        if design.elements:
            yield "elements", "a design with [unitary] cannot have fixed elements; remove them"
        if design.layers.count > _MOST_LAYERS:
            problem = "each modulator passes about a thousandth of the light, so none would be left"
            yield "layers.count", f"{problem}; use at most {_MOST_LAYERS}"
        if design.train.has_depth:
            yield "train.model", "a design with [unitary] takes its masks for thin; remove this key"
        rows, cols = design.layers.pixels
        pixels = rows * cols
        if pixels > _MOST_PIXELS:
            yield "layers.pixels", f"the weights would be {pixels:,} x {pixels:,}; use at most 96 x 96 pixels"

    def training_defaults(self, design: Design) -> dict[str, object]:
        """Name the thin model, which is the one that the frames are computed for. They get no errors."""
        return super().training_defaults(design) | {"model": "thin", "errors": False}

    def needs_listed_lines(self, design: Design) -> bool:
        """Say no: the network is for one wavelength, and `misplaced_keys` refuses any `detectors.scheme`."""
        return False

    def default_tables(self, design: Design) -> dict[str, object]:
        """Give the design a [frames] table."""
        return {"frames": design.frames or Frames()}

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of fixed masks that will not act as thin ones."""
        if design.hardware.has_relief and geometry.relief_is_deep:
            yield (
                "layers.pitch: the fixed masks' relief is deep for this pitch, but the frames take them for thin, and "
                "will not work with the real plates; use wider pixels"
            )

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Describe the network in place of the plate model."""
        side = geometry.grid.pixels
        return {"model": f"a digital network of {_network(design).weights} weights, {side:,} x {side:,} a layer"}

    def footprint(self, design: Design, geometry: Geometry) -> Footprint:
        """Estimate the memory of the weights, of which the best start's are kept beside those in training."""
        field = field_bytes(geometry)
        matrices = geometry.layers * min(_network(design).starts, 2) + _SPARE_MATRICES
        total = PROGRAM_BYTES + _WORKING_FIELDS * field + matrices * geometry.grid.pixels * field
        return Footprint(fixed=total, likely=total)

    def disk_bytes_per_pixel(self, design: Design, geometry: Geometry) -> int:
        """Count a row of weights for the result and for each start's checkpoint, and the samples' frames."""
        samples = (design.frames or Frames()).samples
        return field_bytes(geometry) * (1 + _network(design).starts) + _FRAME_BYTES_PER_PIXEL * len(samples)


def _network(design: Design) -> Unitary:
    assert design.unitary is not None, "only a design with [unitary] has this task"
    return design.unitary
