"""A stack as a matrix, from flat fields on the input ports to flat fields on the detectors."""

import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.beam import illumination
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.systems import System


def port_fields(geometry: Geometry) -> Tensor:
    """[inputs, rows, cols], as objects. The beam lights them, and they have unit power on average.

    A port that covers part of a pixel loses the rest of its power to waves that the grid cannot hold.
    """
    areas = DetectorArray(geometry.ports, geometry.grid).areas(geometry.grid.shape)
    beam = illumination(geometry.grid, geometry.light, geometry.medium_wavelength)
    return areas / (areas * beam.abs().float().square()).sum((1, 2)).mean().sqrt().clamp_min(1e-30)


def matrix_of(system: System, ports: Tensor) -> Tensor:
    """[outputs, inputs]."""
    return system.detectors.amplitudes(system.on_detectors(ports)).T


def fidelity(wanted: Tensor, made: Tensor) -> Tensor:
    """|tr(AᴴB)|² / (‖A‖² ‖B‖²), which no common factor changes; 0 if no light arrives."""
    wanted, made = wanted.to(made.device, torch.complex128), made.to(torch.complex128)
    return (wanted.conj() * made).sum().abs().square() / (_power(wanted) * _power(made)).clamp_min(1e-300)


def efficiency(made: Tensor) -> Tensor:
    """The share of an input's power that reaches the outputs' flat fields, on average."""
    return _power(made) / made.shape[1]


def _power(matrix: Tensor) -> Tensor:
    return (matrix.real**2 + matrix.imag**2).sum()
