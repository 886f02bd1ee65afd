"""A hybrid network's camera and digital head, from the powers on the pixels to class scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d2fab.design.camera import EXPOSURE, HeadWeights, Sensor
from d2fab.design.geometry import Geometry
from d2fab.design.seeds import Stream, generator


@dataclass(frozen=True)
class Head:
    """A camera, and the trained weights that read it."""

    sensor: Sensor
    weights: HeadWeights

    def scores(self, readings: Tensor) -> Tensor:
        """Return the class scores [batch, classes] of the pixels' `readings` [batch, pixels], in any linear unit."""
        layers = zip(self.weights.weights, self.weights.biases, strict=True)
        return head_scores([torch.from_numpy(each).to(readings) for layer in layers for each in layer], readings)

    def exposed(self, powers: Tensor) -> Tensor:
        """Return what the camera reads for these powers [batch, pixels]. The same powers give the same readings."""
        return exposed(self.sensor, powers, generator(0, Stream.DETECTOR_NOISE))


def head_of(geometry: Geometry) -> Head | None:
    """Return a design's head, if it has one and that is trained."""
    return Head(geometry.camera, geometry.head) if geometry.camera and geometry.head else None


def head_scores(parameters: Sequence[Tensor], readings: Tensor) -> Tensor:
    """Return the class scores of a head whose `parameters` are W and b of each layer in turn. See `HeadWeights`."""
    values = readings / readings.mean(1, keepdim=True).clamp_min(torch.finfo(readings.dtype).tiny)
    for number in range(0, len(parameters), 2):
        weight, bias = parameters[number : number + 2]
        values = (values.relu() if number else values) @ weight.T + bias
    return values


def exposed(sensor: Sensor, powers: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the frames [batch, pixels] of a camera that exposes each by its brightest pixel, as shares of full scale.

    Shot noise and read noise are drawn as one Gaussian, and the sum is rounded to the converter's steps. The gradient
    is that of the frame without noise.
    """
    clean = EXPOSURE * powers / powers.amax(1, keepdim=True).clamp_min(torch.finfo(powers.dtype).tiny)
    with torch.no_grad():
        electrons = (clean * sensor.full_well + sensor.read_noise**2).sqrt()
        noise = torch.from_numpy(rng.standard_normal(powers.shape, np.float32)).to(powers) * electrons
        steps = 2**sensor.bits - 1
        read = ((clean + noise / sensor.full_well).clamp(0, 1) * steps).round() / steps
    return read + (clean - clean.detach())
