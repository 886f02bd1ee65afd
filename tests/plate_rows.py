"""Small rows of plates for the tests of the Maxwell model. Lengths are in wavelengths in vacuum."""

import torch
from torch.fft import fft2, fftfreq, ifft2

from d2fab.design.full_wave import fineness
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.optics import Element
from d2fab.optics.field import Plane
from d2fab.optics.maxwell.echoes import PlateRow
from d2fab.optics.maxwell.mesh import Mesh
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.optics.surfaces import split_pixels

PITCH = 0.53
RESIN = Plate(0.66, 2, bits=4, n=1.7227, kappa=0.031, n_medium=1, wavelength=1)
SHALLOW = Plate(0.3, 0.7, bits=4, n=1.7227, kappa=0.031, n_medium=1, wavelength=1)


def cosines(plane):
    """Of each plane wave, in the order of a Fourier transform. They are imaginary for waves that do not travel."""
    down, across = (fftfreq(side, plane.pitch / plane.wavelength, dtype=torch.float64) for side in plane.shape)
    return torch.sqrt(1 + 0j - down[:, None] ** 2 - across**2)


class PeriodicGap(Element):
    def __init__(self, distance):
        super().__init__()
        self.distance = distance

    def forward(self, field):
        transfer = torch.exp(1j * field.plane.wavenumber * self.distance * cosines(field.plane))
        return field.with_values(ifft2(fft2(field.values) * transfer))


def mesh_of(plate, shape, samples=3, finer=1, guard=0, pitch=PITCH):
    """With the default slices times `finer`."""
    slices = finer * fineness.slices_in(plate, plate.relief)
    return Mesh.spanning(Grid(*shape, pitch), plate, (plate.bottom, plate.top), samples, slices, guard)


def plane_of(mesh, dtype=torch.complex128):
    return Plane(mesh.grid, 1 / mesh.plate.n_medium, dtype=dtype)


def row_of(mesh, thickness, gap=None, tolerance=1e-6, dtype=torch.complex128):
    """`thickness` is [plates, rows, cols], by the pixel."""
    plates = [permittivity(mesh, split_pixels(each, mesh.samples)).to(dtype) for each in thickness]
    return PlateRow(mesh, plates, [gap] * (len(plates) - 1), plane_of(mesh, dtype), tolerance)


def random_thickness(plate, *shape, seed=0):
    heights = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return plate.bottom + plate.relief * heights


def random_light(shape, seed=0):
    return torch.randn(2, *shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(seed))


def error(found, exact):
    return float((found - exact).norm() / exact.norm())
