"""The optics round the digital network: how a picture becomes its input, and how its output is read as a class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from d2fab.data.datasets import Split
from d2fab.data.objects import ObjectPlane
from d2fab.data.store import Pictures
from d2fab.design.geometry import Geometry
from d2fab.design.machine import Machine
from d2fab.design.schema import Design, Robustness
from d2fab.design.seeds import Stream, generator
from d2fab.design.unitary import Unitary
from d2fab.optics.beamline import Beamline
from d2fab.optics.constant import Constant
from d2fab.optics.processor import processor_of
from d2fab.unitary.network import DigitalNetwork

_PICTURES_AT_ONCE = 256


class Apparatus:
    """The object plane, the gaps and the detectors of a unitary design.

    Attributes:
        beamline: The beam and the gaps.
        areas: The share of each pixel that each class's detector covers, [classes, pixels].
        targets: The same, on any processor, as the output field that training wants for each class.
    """

    def __init__(self, design: Design, geometry: Geometry) -> None:
        self.beamline = Beamline(geometry)
        self.areas = self.beamline.detectors.areas(geometry.grid.shape).flatten(1)
        self.targets = Constant(self.areas)
        self._plane = ObjectPlane(geometry.grid, design.input, Robustness())

    def objects(self, pictures: Pictures) -> Tensor:
        """Return the pictures as centred, upright objects, [pictures, rows, cols]."""
        return self._plane.on_grid(np.ascontiguousarray(pictures))

    def fields(self, pictures: Pictures) -> Tensor:
        """Return the light that reaches the first mask from each picture, as [pictures, pixels]."""
        return self.beamline.on_first_layer(self.objects(pictures)).flatten(1)

    def powers(self, outputs: Tensor) -> Tensor:
        """Return the power on each detector, [samples, classes], from the field on their plane, flattened or not."""
        intensities = (outputs.real**2 + outputs.imag**2).flatten(1)
        return intensities @ self.targets.like(outputs.real).T

    def accuracy(self, network: DigitalNetwork, split: Split, masks: Tensor | None = None) -> float | None:
        """Return the share of the pictures whose own detector is the brightest, or None if there are no pictures.

        Args:
            network: The digital network.
            split: The pictures and their labels.
            masks: Complex transmissions [layers, pixels] to use in place of the network's own.
        """
        if not len(split):
            return None
        return int(self.confusion(network, split, masks).trace()) / len(split)

    def confusion(self, network: DigitalNetwork, split: Split, masks: Tensor | None = None) -> NDArray[np.int64]:
        """Count the pictures as [true class][class read]. The arguments are as for `accuracy`."""
        classes = self.beamline.geometry.classes
        counts = np.zeros((classes, classes), np.int64)
        for first in range(0, len(split), _PICTURES_AT_ONCE):
            part = slice(first, first + _PICTURES_AT_ONCE)
            outputs = network.layer_fields(self.fields(split.pictures[part]), masks)[-1].outputs
            answers = self.powers(outputs).argmax(1).numpy(force=True)
            np.add.at(counts, (split.labels[part], answers), 1)
        return counts


class DigitalSystem(nn.Module):
    """A trained digital network in its apparatus, from the objects to the detectors.

    Args:
        design: A design with [unitary].
        geometry: Its geometry.
        arrays: The content of the build's weights.npz.
    """

    def __init__(self, design: Design, geometry: Geometry, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self._design = design
        self._apparatus = Apparatus(design, geometry)
        self.digital = DigitalNetwork.of_arrays(design.unitary or Unitary(), arrays)

    def forward(self, objects: Tensor) -> Tensor:
        """Return each detector's share of the output's power, [batch, classes], for objects [batch, rows, cols]."""
        outputs = self.digital(self._apparatus.beamline.on_first_layer(objects).flatten(1))
        whole_power = outputs.abs().square().sum(1, keepdim=True)
        return self._apparatus.powers(outputs) / whole_power.clamp_min(1e-30)

    def accuracy(self, split: Split, ranges: Robustness, machine: Machine) -> float:
        """Move to the machine's processor, and return the accuracy with each picture in one random pose."""
        self.to(processor_of(machine))
        plane = ObjectPlane(self._apparatus.beamline.geometry.grid, self._design.input, ranges)
        chunks = plane.draw(split.pictures, generator(self._design.seed, Stream.POSES))
        answers = torch.cat([self(objects).argmax(1) for objects in chunks])
        return float(np.mean(answers.numpy(force=True) == split.labels))
