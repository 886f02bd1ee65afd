"""The base of the tasks that turn each of some fields into its partner, as a mode sorter does."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.score import Score
from d2fab.tasks.correlation import DARK, correlation
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.target import ReadAsPicture

if TYPE_CHECKING:
    from torch import Tensor

    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design
    from d2fab.optics.detectors import DetectorArray

Fields = NDArray[np.complex64]  # [count, rows, cols], each with Σ |u|² = 1

MOST_PAIRS = 256
_CROSSTALK_WEIGHT = 4.0
_ORTHOGONAL = 0.05  # the largest overlap of two fields that still count as separate modes
_FAINTEST_DECIBELS = 1e-12


class Pairs(ReadAsPicture, FixedInputTask):
    """A subclass gives the `inputs` and the `outputs`. Each output may come with any phase.

    The readings are the transfer matrix T [inputs, outputs] of complex overlaps.
    """

    score = Score("coupling", key="coupling", curve_key="coupling", is_power=True)
    explanation = (
        "T holds the overlap of each input's light with each wanted output. Coupling is the mean share of an input's "
        "power in its own output, and efficiency the share in any of them. Insertion loss is the mean of T's squared "
        "singular values, and mode-dependent loss the largest over the least. Crosstalk is the power in the wrong "
        "outputs over that in the right ones."
    )
    picture_note = (
        "The intensity of some outputs, each scaled to its own peak; the made light is the scalar model's. The last "
        "map is |T|² from −40 dB to 0 dB, with a row for each output."
    )
    poor_score = 0.2
    has_own_beams = True
    reads_phase = True
    start = "d2fab.train.starts.wavefront_matching:WavefrontMatching"
    needless_advice = ("connection", "small detectors", "window")

    @abstractmethod
    def outputs(self, geometry: Geometry) -> Fields:
        """Return the wanted fields, on the samples of the detectors' plane."""

    def wanted(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[Any]:
        """Return the T of perfect layers, which holds the outputs' overlaps with each other."""
        return overlaps(self.outputs(geometry))

    def readings(self, detectors: DetectorArray, light: Tensor, gains: Tensor, geometry: Geometry) -> Tensor:
        """Return T."""
        return self._transfer(detectors, light, geometry)

    def watched(self, detectors: DetectorArray, light: Tensor, geometry: Geometry) -> Tensor:
        """Return the strongest overlap of each input."""
        return self._transfer(detectors, light, geometry).abs().amax(1)

    def score_of(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean of |Tᵢᵢ|²."""
        return _power(readings.diagonal()).mean()

    def loss(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the mean of −ln |Tᵢᵢ|², which helps the weakest pair most, and a term for the crosstalk."""
        own = _power(readings.diagonal()).clamp_min(DARK)
        return _CROSSTALK_WEIGHT * _crosstalk(readings, target) - own.log().mean()

    def efficiency(self, readings: Tensor, target: Tensor) -> Tensor:
        """Return the share of an input's power in any output. If the outputs overlap, it is that in its own."""
        return _power(readings).sum(1).mean() if _are_separate(target) else self.score_of(readings, target)

    def other_figures(self, readings: Tensor, target: Tensor) -> dict[str, float]:
        """Return the losses and the crosstalk, in decibels. The mode-dependent loss needs outputs that are separate."""
        figures = {"insertion_loss_db": -_decibels(float(self.efficiency(readings, target)))}
        if len(readings) == 1:
            return figures
        if _are_separate(target):
            singular = np.linalg.svd(readings.numpy(force=True), compute_uv=False)
            figures["mode_dependent_loss_db"] = _decibels(singular[0] ** 2) - _decibels(singular[-1] ** 2)
        return figures | {"crosstalk_db": _decibels(float(_crosstalk(readings, target)))}

    def measured_figures(
        self, light: Tensor, inputs: list[int], target: Tensor, geometry: Geometry
    ) -> dict[str, float]:
        """Return the mean correlation of each input's light with the intensity of its output. T needs the phase."""
        wanted = light.new_tensor(np.abs(self.outputs(geometry)[inputs]) ** 2)
        return {"intensity_correlation": float(correlation(light, wanted).mean())}

    def wanted_light(self, geometry: Geometry, target: NDArray[Any]) -> NDArray[np.float64]:
        """Return the intensity of each output."""
        return np.abs(self.outputs(geometry)) ** 2

    def pictures(self, readings: NDArray[Any], target: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """Return the transfer matrix in decibels."""
        decibels = 10 * np.log10(np.abs(readings.T) ** 2 + _FAINTEST_DECIBELS)
        return {"transfer matrix": 1 + decibels / 40} if len(readings) > 1 else {}

    def _transfer(self, detectors: DetectorArray, light: Tensor, geometry: Geometry) -> Tensor:
        return detectors.overlaps(light, self.outputs(geometry), geometry.output_grid.pitch)

    def _beyond_passive_optics(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Passive optics keeps the size of every overlap, or else loses light."""
        before, after = (np.abs(overlaps(each)) for each in (self.inputs(geometry), self.outputs(geometry)))
        first, second = np.unravel_index(np.abs(before - after).argmax(), before.shape)
        if abs(before - after)[first, second] > 2 * _ORTHOGONAL:
            yield (
                f"{self.data_key}: inputs {first} and {second}, counted from 0, overlap by {before[first, second]:.2f} "
                f"and their outputs by {after[first, second]:.2f}. No passive layers change that without losing light"
            )


def overlaps(fields: NDArray[Any]) -> NDArray[np.complex64]:
    """Return Σ uᵢ uⱼ* for all pairs of some fields [count, rows, cols]."""
    flat = fields.reshape(len(fields), -1)
    return flat @ flat.conj().T


def with_unit_power(fields: NDArray[Any]) -> Fields:
    """Return fields [count, rows, cols], each scaled to Σ |u|² = 1. None may be dark."""
    fields = fields / np.abs(fields).max((1, 2), keepdims=True)  # so that the squares cannot overflow
    unit = fields / np.linalg.norm(fields, axis=(1, 2), keepdims=True)
    return np.where(np.abs(unit) > 1e-12, unit, 0).astype(np.complex64)  # denormal numbers are slow


def _crosstalk(readings: Tensor, wanted: Tensor) -> Tensor:
    """Return the power by which T differs from the wanted one, with its rows scaled alike, over its diagonal's."""
    own = readings.diagonal()
    return _power(readings - own[:, None] * wanted.to(readings)).sum() / _power(own).sum().clamp_min(DARK)


def _are_separate(wanted: Tensor) -> bool:
    return bool(wanted.triu(1).abs().max() <= _ORTHOGONAL)


def _power(values: Tensor) -> Tensor:
    return values.real**2 + values.imag**2


def _decibels(ratio: float) -> float:
    return 10 * math.log10(max(ratio, _FAINTEST_DECIBELS))
