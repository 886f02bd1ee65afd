"""What plates and plain modulators share: their layers are designed as reliefs in a [material]."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from d2fab.design.hardware.base import Hardware
from d2fab.design.kinds import quick_model
from d2fab.design.memory import ReliefMemory, field_bytes, may_keep_matrix
from d2fab.design.plate import NO_SUBSTRATE, Plate
from d2fab.design.process import PRINTERS
from d2fab.design.sampling import fewest_samples, finer_samples, resolves_relief
from d2fab.design.units import short_length

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design, Layers

# A relief draws a warning outside these shares of the one that "auto" gives.
_SHORT_RELIEF = 0.8
_LONG_RELIEF = 1.25
# Fields for each of a pixel's samples inside thick plates, fitted to the peaks that benchmarks/memory.py measures.
_SETTLING_FIELDS = 35  # the transfer functions, and the light in the slices
_SLICE_FIELDS = 70  # the same, with what training and the tolerance draws add
_RELIEF_FIELDS_PER_LAYER = 5
_TRAINED_RELIEF_FIELDS_PER_LAYER = 20  # with the relief's gradient


class ReliefLayers(Hardware):
    """Layers whose levels are thicknesses of a material."""

    def levels(self, design: Design) -> tuple[Layers, Plate]:
        """Decide the relief's top and the print layer, and return [layers] with them and the plate's levels."""
        layers = design.layers
        material = design.material
        wavelength = design.light.wavelength
        assert material and layers.thickness, "the schema requires both without a device"
        bottom, top = layers.thickness
        if top == "auto":  # the levels then divide one wave of delay evenly
            top = bottom + (1 - 2**-layers.bits) * wavelength / (material.n - material.n_medium)
        print_layer = layers.print_layer
        if print_layer == "auto":
            print_layer = design.process.layer_height if design.process.name in PRINTERS else 0.0
        plate = Plate(
            bottom=layers.substrate + bottom,
            top=layers.substrate + top,
            bits=layers.bits,
            n=material.n,
            kappa=material.kappa,
            n_medium=material.n_medium,
            wavelength=wavelength,
            substrate=design.substrate.layer if design.substrate else NO_SUBSTRATE,
        )
        if print_layer:
            plate = plate.in_print_layers(print_layer)
        return layers.model_copy(update={"thickness": (bottom, top), "print_layer": print_layer}), plate

    def sizes(self, geometry: Geometry) -> dict[str, str]:
        """Describe the plates, their thickness and their material."""
        plate = geometry.plate
        thickness = (
            f"{short_length(plate.bottom)} to {short_length(plate.top)} in {2**plate.bits} levels "
            f"{short_length(plate.step)} apart, {plate.relief / plate.wave_thickness:.2f} of a wave"
        )
        if plate.uneven:
            thickness += "; whole print layers make the steps uneven, so there are no binary masks"
        if plate.substrate:
            thickness += f"; on a substrate {plate.substrate.describe()}"
        light = f"{short_length(plate.wavelength)}, in a material of index {plate.n:.5g} + {plate.kappa:.3g}j"
        return {"plates": self._extent(geometry), "thickness": thickness, "light": light}

    def model_sizes(self, design: Design) -> dict[str, str]:
        """Name the plate model of training."""
        return {"model": f"trained as {quick_model(design.train.model)} plates"}

    def advice(self, design: Design) -> Iterator[str]:
        """Say what had to be assumed in looking the substrate up."""
        if design.substrate:
            yield from design.substrate.warnings

    def level_advice(self, geometry: Geometry) -> Iterator[str]:
        """Warn of levels that do not divide one wave of phase evenly."""
        plate = geometry.plate
        waves = plate.relief / plate.wave_thickness
        better = f'a top of "auto" gives {short_length(plate.bottom + plate.full_relief)}'
        if plate.relief < _SHORT_RELIEF * plate.full_relief:
            problem = f"the range spans only {waves:.2f} of a wave of phase"
            yield f"layers.thickness: {problem}, which costs accuracy; {better}"
        different_heights = len(set(plate.heights))
        if different_heights < 2**plate.bits:
            yield (
                f"layers.print_layer: whole print layers give only {different_heights} different heights for "
                f"{2**plate.bits} levels; use finer layers, or fewer layers.bits"
            )
        if plate.relief > _LONG_RELIEF * plate.full_relief and not geometry.lines:  # depth is what parts colours
            problem = f"{2**plate.bits} levels over {waves:.2f} waves repeat phases or miss some"
            yield f"layers.thickness: {problem}, which costs accuracy; {better}"

    def relief_memory(self, design: Design, geometry: Geometry) -> ReliefMemory:
        """Estimate the memory of the slices, which grows with the square of the samples across a pixel."""
        if not design.check.thick:
            return ReliefMemory()
        per_layer = _TRAINED_RELIEF_FIELDS_PER_LAYER if design.train.has_depth else _RELIEF_FIELDS_PER_LAYER
        slicing = fewest_samples(geometry.plate, geometry.grid) ** 2 * (_SLICE_FIELDS + per_layer * geometry.layers)
        trials = finer_samples(geometry) or [0]
        # The trials hardly ever end before they resolve the relief.
        likely = next((samples for samples in trials[:-1] if resolves_relief(geometry, samples)), trials[-1])
        least = max(slicing, likely**2 * _SETTLING_FIELDS)
        most = trials[-1] ** 2 * _SETTLING_FIELDS
        field = field_bytes(geometry)
        return ReliefMemory(least * field, most * field, _matrix_bytes(design, geometry))


def _matrix_bytes(design: Design, geometry: Geometry) -> int:
    """Return the size of the matrix of the designed plates, and of one draw's, if there is room to keep them."""
    grid = geometry.grid
    detector_pixels = round(sum((each.size / grid.pitch) ** 2 for each in geometry.detectors))
    entries = grid.pixels * detector_pixels
    if not may_keep_matrix(geometry, entries):
        return 0
    matrices = 2 if design.check.draws else 1
    return 8 * entries * matrices
