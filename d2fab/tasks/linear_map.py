"""Apply a matrix, from flat fields on square input ports to flat fields on the detectors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from d2fab.data.matrices import MOST_PORTS, RANDOM_UNITARY, random_unitary, read_matrix
from d2fab.design.detectors import Detector, place_detectors
from d2fab.design.schema import Design, Detectors
from d2fab.design.score import Score
from d2fab.design.seeds import Stream, generator
from d2fab.design.units import short_length
from d2fab.design.values import Context, KeyProblem, PathText, Size, Whole
from d2fab.tasks.fixed_inputs import FixedInputTask

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.optics.detectors import DetectorArray


class LinearMap(FixedInputTask):
    """The target is a complex matrix [outputs, inputs], which the plates must make up to a common factor."""

    score = Score("fidelity", key="fidelity", curve_key="fidelity")
    title = "fidelity to the map"
    purpose = "makes a linear map"
    explanation = (
        "Fidelity is |tr(AᴴB)|² / (‖A‖² ‖B‖²), for the wanted map A and the simulated one B. Efficiency is the share "
        "of an input's power that reaches the outputs. Each input and output is a flat field on its own square."
    )
    picture_note = (
        "The size of each entry, with a row for each output and a column for each input. The made map is scaled to "
        "fit best."
    )
    poor_score = 0.9
    path_keys = ("matrix",)
    dependent_keys = ("ports", "layer")
    takes_output_plane = True
    reads_phase = True

    matrix: PathText
    ports: Annotated[Whole, Field(ge=2, le=MOST_PORTS)] | None = None
    layer: Annotated[Whole, Field(ge=1, le=64)] | None = None
    port_size: Size | None = None

    def read_target(self, seed: int) -> NDArray[Any]:
        """Return the matrix, scaled so that its largest entry has size 1."""
        if self.layer and (self.matrix == RANDOM_UNITARY or not Path(self.matrix).is_dir()):
            raise KeyProblem("target.layer", "is for a matrix that is the folder of a unitary build; remove this key")
        if self.ports:  # only a random matrix has this key
            return random_unitary(self.ports, generator(seed, Stream.TARGET))
        return read_matrix(Path(self.matrix), self.layer or 1)

    def inputs(self, geometry: Geometry) -> NDArray[Any]:
        """Return an opening for each port.

        A port that covers part of a pixel loses the rest of its power to waves that the grid cannot hold.
        """
        return np.stack([np.outer(*geometry.grid.coverage(port.x, port.y, port.size)) for port in geometry.ports])

    def files_of_inputs(self) -> list[Path]:
        """Return none, since the ports follow from the matrix that the build has a copy of."""
        return []

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return the complex amplitude of the flat field on each detector: the made matrix, transposed."""
        return detectors.amplitudes(light) * gains.sqrt()

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the fidelity |tr(AᴴB)|² / (‖A‖² ‖B‖²), which is 0 if no light arrives."""
        wanted = target.to(readings.device)
        made = readings.T.to(wanted.dtype)  # in double precision, as the target is
        overlap = (wanted.conj() * made).sum().abs().square()
        return overlap / (_power(wanted) * _power(made)).clamp_min(1e-300)

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of an input's power that reaches the outputs' flat fields, on average."""
        return _power(readings.T) / len(readings)

    def measured_figures(
        self, light: Tensor, inputs: list[int], target: Tensor, geometry: Geometry
    ) -> dict[str, float]:
        """Return the fidelity of the entries' magnitudes alone, since powers do not tell their phases."""
        magnitudes = target[:, inputs].abs() + 0j
        return {"magnitude_fidelity": float(self.score_of(light.clamp_min(0).sqrt(), magnitudes))}

    def chance_scores(self, geometry: Geometry) -> tuple[float, float] | None:
        """Return the mean and the 97.5th percentile of the fidelity of a random complex matrix.

        With n entries, that fidelity follows the distribution Beta(1, n − 1).
        """
        entries = len(geometry.ports) * len(geometry.detectors)
        if entries < 2:
            return None
        return 1 / entries, 1 - 0.025 ** (1 / (entries - 1))

    def subject(self, geometry: Geometry) -> str:
        """Name the map by its size."""
        return f"a map of {len(geometry.ports)} inputs to {len(geometry.detectors)} outputs"

    def achievement(self, geometry: Geometry) -> str:
        """Name the map by its size."""
        return f"make the map from {len(geometry.ports)} inputs to {len(geometry.detectors)} outputs"

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return the sizes of the entries, with the made matrix scaled to fit the wanted one best."""
        made = readings.T.astype(complex)
        made = made * np.vdot(made, target) / (np.vdot(made, made) or 1)
        shown = {"wanted": target, "made": made, "their difference": made - target}
        return {caption: abs(matrix) / abs(target).max() for caption, matrix in shown.items()}

    def with_inputs(self, geometry: Geometry, target: NDArray[Any] | None) -> Geometry:
        """Lay out a port for each column of the matrix, in a square of side `input.size`."""
        if target is None:
            return geometry
        size = self.port_size or geometry.detectors[0].size
        return replace(geometry, ports=_place_ports(target.shape[1], size, geometry))

    def input_count(self, geometry: Geometry) -> int:
        """Return the number of ports."""
        return len(geometry.ports)

    def sizes(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """Give the number and size of the ports."""
        return {"inputs": f"{len(geometry.ports)} ports of {short_length(geometry.ports[0].size)}"}

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of a map with more freedom than the plates: an entry is two real numbers, and a pixel is one."""
        parameters = 2 * len(geometry.ports) * len(geometry.detectors)
        pixels = geometry.layers * geometry.grid.pixels
        if parameters > pixels:
            yield (
                f"target.matrix: the map has {parameters:,} real parameters and the plates only {pixels:,} pixels, so "
                "no plates can make it; add layers.count or layers.pixels"
            )

    @classmethod
    def located(cls, key: str, text: str, context: Context) -> str:
        """Return the matrix's absolute path, unless it is the name of the random one."""
        return RANDOM_UNITARY if text.lower() == RANDOM_UNITARY else super().located(key, text, context)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.matrix == RANDOM_UNITARY and self.ports is None:
            raise KeyProblem("ports", "is missing; give the side of the random matrix, such as 16")
        if self.matrix != RANDOM_UNITARY and self.ports is not None:
            raise KeyProblem("ports", "the matrix says this itself; remove this key")
        return self


def _place_ports(count: int, size: float, geometry: Geometry) -> tuple[Detector, ...]:
    """Lay out the input ports as detectors would be."""
    try:
        return place_detectors(Detectors.model_construct(size=size), count, geometry.grid, geometry.object_size)
    except KeyProblem as problem:
        if problem.key == "detectors.size":
            fault = "overlap; widen this, or lower target.port_size"
        else:
            fault = "leave the window; make this smaller, or add layers.pixels"
        raise KeyProblem("input.size", f"{count} ports of {short_length(size)} would {fault}") from None


def _power(matrix: Tensor) -> Tensor:
    return (matrix.real**2 + matrix.imag**2).sum()
