"""Where the field is sampled: on a fine grid along x and y, and in slices along z."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.optics.constant import Constant
from d2fab.optics.kernel.lengths import fft_length


@dataclass(frozen=True)
class Mesh:
    """The samples in and round a plate's relief. The window wraps round, so a guard band surrounds the plate.

    Attributes:
        grid: The pixels of the light outside the plate.
        plate: The material. Light enters at its flat side, and leaves at the height `plate.top`.
        samples: The samples across each pixel.
        guard: The least number of pixels in the guard band on each side. With 0 the plate is a periodic cell.
        floor: The thickness at the lowest slice's bottom, in metres. Below it lie the base and any substrate.
        slice_depth: In metres.
        slices: How many there are. Above the last, all is medium.
    """

    grid: Grid
    plate: Plate
    samples: int
    guard: int
    floor: float
    slice_depth: float
    slices: int

    @classmethod
    def spanning(
        cls, grid: Grid, plate: Plate, span: tuple[float, float], samples: int, slices: int, guard: int
    ) -> Self:
        """Return the mesh that cuts the thicknesses in `span` into so many slices, with a spare one on either side."""
        lowest, highest = span
        depth = (highest - lowest) / slices
        floor = max(lowest - depth, 0)
        return cls(grid, plate, samples, guard, floor, (highest + depth - floor) / (slices + 2), slices + 2)

    @property
    def material(self) -> complex:
        """The material's ε."""
        return (complex(self.plate.n, self.plate.kappa) / self.plate.n_medium) ** 2

    @property
    def wavenumber(self) -> float:
        """In the medium, in 1/m. A length in metres times this is in the package's own unit."""
        return math.tau * self.plate.n_medium / self.plate.wavelength

    @property
    def dz(self) -> float:
        """The depth of a slice, in the package's own unit."""
        return self.slice_depth * self.wavenumber

    @property
    def window(self) -> tuple[int, int]:
        """The rows and columns of pixels, with the guard band."""
        if not self.guard:
            return self.grid.shape
        return fft_length(self.grid.rows + 2 * self.guard), fft_length(self.grid.cols + 2 * self.guard)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of samples, with the guard band."""
        return self.window[0] * self.samples, self.window[1] * self.samples

    def wave_vectors(self) -> tuple[Tensor, Tensor]:
        """Return kx [cols] and ky [rows, 1] of the plane waves, in the order of a Fourier transform."""
        spacing = self.grid.pitch / self.samples * self.wavenumber
        down, across = (math.tau * fftfreq(side, spacing, dtype=torch.float64) for side in self.shape)
        return across, -down[:, None]  # rows run along −y

    def paired(self) -> Tensor:
        """Tell, as [rows, cols], which plane waves have a mirror image. Reciprocity holds only for those."""
        down, across = (_cycles(side).abs() < side / 2 for side in self.shape)
        return down[:, None] & across

    def band(self) -> Tensor:
        """Return the flat index of each plane wave that the pixels hold, in the order of `spectrum`."""
        down, across = (_cycles(side).long() % (side * self.samples) for side in self.window)
        return (down[:, None] * self.shape[1] + across).flatten()

    def spectrum(self, light: Tensor) -> Tensor:
        """Return the plane waves [..., band] of `light` [..., rows, cols] on `grid`, which is dark in the guard."""
        waves = fft2(light, s=self.window).flatten(-2)
        return waves * self._to_first_sample.like(light) * self.samples**2

    def on_grid(self, spectrum: Tensor) -> Tensor:
        """Return the light on `grid` that these plane waves make. This is the inverse of `spectrum`."""
        waves = spectrum * self._to_first_sample.like(spectrum).conj() / self.samples**2
        return ifft2(waves.unflatten(-1, self.window))[..., : self.grid.rows, : self.grid.cols]

    @cached_property
    def _to_first_sample(self) -> Constant:
        """The phases that move the origin from a pixel's centre to its first sample. They are 0 for unpaired waves."""

        def along(pixels: int) -> Tensor:
            cycles = _cycles(pixels)
            is_paired = cycles.abs() < pixels / 2
            return torch.polar(is_paired.double(), -math.pi * cycles * (self.samples - 1) / (pixels * self.samples))

        return Constant(torch.outer(*map(along, self.window)).flatten())


def _cycles(side: int) -> Tensor:
    return fftfreq(side, 1 / side, dtype=torch.float64).round()
