"""A plate with depth, from its flat side to the top of its relief, by the wave propagation method.

The relief is cut into slices. Light crosses each slice twice by the angular spectrum, once as if it were all material
and once as if it were all medium, and each sample keeps the result for what is really there (Brenner and Singer, Appl.
Opt. 32, 4984, 1993; Schmidt et al., Opt. Express 24, 30188, 2016). In the slice where a sample's material ends, it
takes a blend of the two, as in seismic imaging (Gazdag and Sguazzero, Geophysics 49, 124, 1984). So the slices can be
few. Reflections only take power away.
"""

import cmath
import math
from dataclasses import replace
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2, rfftfreq

from d2fab.design.grid import Grid
from d2fab.design.plate import FlatLayer, Plate
from d2fab.design.sampling import Slices, slices_for
from d2fab.optics.constant import Constant
from d2fab.optics.kernel.engines import Engines
from d2fab.optics.kernel.lengths import fft_length
from d2fab.optics.kernel.loading import fused_slices
from d2fab.optics.plates.slices import Slicing, TorchSlices
from d2fab.optics.propagation import axial_component

_DEEPEST_BASE = 4  # pitches; in more, light would walk out of the guard band


class Slab:
    """The slices that all plates of one material and one range of thickness share.

    Args:
        grid: The pixels of the light outside the plate. Fields are [batch, rows, cols] on it.
        plate: The material, and the lowest and highest level.
        stride: The samples across each of those pixels inside the plate.
        slices: How the relief is cut. By default, as in `slices_for`.

    Attributes:
        lead: The thickness of a deep base that is left to the gap before the plate, where nothing wraps round. It
            starts at the flat side, so it takes in any substrate first.
        leading_layers: The `lead`, as its part in the substrate and its part in the plate's own material.
    """

    def __init__(self, grid: Grid, plate: Plate, stride: int, slices: Slices | None = None) -> None:
        self.grid = grid
        self.plate = plate
        self.stride = stride
        self.slices = slices or slices_for(plate, grid.pitch / stride)
        self.lead = max(plate.substrate.thickness + plate.bottom - _DEEPEST_BASE * grid.pitch, 0)
        in_substrate = min(self.lead, plate.substrate.thickness)
        self.leading_layers = (
            replace(plate.substrate, thickness=in_substrate),
            FlatLayer(self.lead - in_substrate, plate.n, plate.kappa),
        )
        self._slice_depth = (plate.top - plate.bottom) / self.slices.count
        self._padded = self._with_guard_band()
        self._margins = [(padded - side) // 2 for padded, side in zip(self._padded, grid.shape, strict=True)]
        slicing = self._make_slicing()
        self._engines = Engines(TorchSlices(slicing), partial(fused_slices, slicing))

    def cut(self, relief: Tensor) -> Tensor:
        """Return plates as the slices take them: in units of a slice, with rims that go on across the guard band.

        Args:
            relief: Heights above level 0 in metres, as [1 or batch, rows × stride, cols × stride]. They may be
                complex for the sake of the gradient.
        """
        heights = relief / self._slice_depth
        if not self.slices.blends:
            heights = heights + 1  # the base is then a slice of its own
        for axis, (padded, margin) in enumerate(zip(self._padded, self._margins, strict=True), start=1):
            before = margin * self.stride
            after = padded * self.stride - before - heights.shape[axis]
            heights = torch.cat([_rim(heights, axis, 0, before), heights, _rim(heights, axis, -1, after)], axis)
        return heights

    def __call__(self, fields: Tensor, cut: Tensor) -> Tensor:
        """Return the light at the top of the relief, given the light at the end of the `lead`."""
        return self._engines.suited_to(cut)(fields.to(cut.dtype.to_complex()), cut)

    def adjoint(self, fields: Tensor, cut: Tensor) -> Tensor:
        """Return the light sent back from the top of the relief."""
        return self._engines.suited_to(cut).adjoint(fields.to(cut.dtype.to_complex()), cut)

    def equivalent_masks(self, cut: Tensor) -> Tensor:
        """Return the thin masks [plates, rows, cols] that do to a plane wave on the axis just what these plates do."""
        leaving = self(cut.new_ones(len(cut), *self._padded), cut)
        masks = ifft2(fft2(leaving) * self._to_mask_plane.like(leaving))
        top, left = self._margins
        return masks[:, top : top + self.grid.rows, left : left + self.grid.cols]

    @cached_property
    def _to_mask_plane(self) -> Constant:
        """The transfer function that takes away the free space round an equivalent mask, and adds the `lead`."""
        plate = self.plate
        below, above = plate.equivalent_gaps()
        k = math.tau / plate.wavelength
        back = torch.exp(-1j * above * _axial_wavenumber(self._padded, self.grid.pitch, k * plate.n_medium).real)
        path = sum(layer.index * layer.thickness for layer in self.leading_layers)
        before = cmath.exp(1j * k * (path - plate.n_medium * below))
        return Constant(_mirrored(back * before, self._padded))

    def _with_guard_band(self) -> list[int]:
        """Return the shape of the grid inside. It wraps round, so a guard band takes the light that walks sideways."""
        plate = self.plate
        pitch = self.grid.pitch
        steepest = min(plate.wavelength / plate.n_medium / pitch, 1)  # wide pixels bend light little
        guard = max(math.ceil(2 * (plate.overall_thickness - self.lead) * steepest / pitch), 2)
        return [fft_length(side + 2 * guard) for side in self.grid.shape]

    def _make_slicing(self) -> Slicing:
        """The first slice also crosses the base and fills in the fine samples. The exit returns to the coarse ones."""
        plate = self.plate
        k = math.tau / plate.wavelength
        shape = [side * self.stride for side in self._padded]
        indices = (complex(plate.n, plate.kappa), complex(plate.n_medium))
        # Training against errors makes a new slab at every step, so the slow functions take only one quadrant.
        material, medium = (_axial_wavenumber(shape, self.grid.pitch / self.stride, k * index) for index in indices)
        one_slice = torch.exp(1j * self._slice_depth * torch.stack([material + 1j * plate.exponent, medium]))
        substrate_ahead, material_ahead = self.leading_layers
        base = torch.exp(1j * material * (plate.bottom - material_ahead.thickness))
        if rest := plate.substrate.thickness - substrate_ahead.thickness:
            in_substrate = _axial_wavenumber(shape, self.grid.pitch / self.stride, k * plate.substrate.index)
            base = base * torch.exp(1j * in_substrate * rest)
        base = base * self.stride**2 * plate.fresnel_factor
        interpolate = torch.outer(*(_interpolator(side, self.stride) for side in self._padded))
        exponent = plate.exponent * self._slice_depth
        transfers = [_mirrored(one_slice, shape)] * self.slices.count
        if self.slices.blends:
            transfers[0] = _mirrored(base * one_slice, shape) * interpolate
        else:  # a height that rounds to no slice gets its delay behind the base
            transfers.insert(0, _mirrored(base.expand(2, -1, -1) * cmath.exp(-exponent), shape) * interpolate)
        return Slicing(transfers, interpolate.conj(), exponent, self.stride, self.slices.blends)


def _rim(heights: Tensor, axis: int, end: int, count: int) -> Tensor:
    """Return `count` copies of the first or the last samples along an axis."""
    shape = [count if each == axis else -1 for each in range(heights.ndim)]
    return heights.narrow(axis, end, 1).expand(shape)


def _axial_wavenumber(shape: list[int], spacing: float, k: complex) -> Tensor:
    """Return k_z for one quadrant of a grid's plane waves: those whose frequencies are not negative."""
    down, across = (math.tau * rfftfreq(side, spacing, dtype=torch.float64) for side in shape)
    return torch.complex(*axial_component(complex(k), down[:, None] ** 2 + across**2))


def _mirrored(quadrant: Tensor, shape: list[int]) -> Tensor:
    """Return an even function of the frequencies on a whole grid [..., rows, cols], given one quadrant."""
    for axis, side in ((-1, shape[1]), (-2, shape[0])):
        quadrant = torch.cat([quadrant, quadrant.narrow(axis, 1, (side - 1) // 2).flip(axis)], axis)
    return quadrant


def _interpolator(pixels: int, stride: int) -> Tensor:
    """Return the filter that passes what the coarse grid holds, moved from a pixel's first sample to its centre."""
    cycles = fftfreq(pixels * stride, 1 / (pixels * stride), dtype=torch.float64).round()
    passed = (2 * cycles.abs() < pixels).double()
    return torch.polar(passed, -math.pi * cycles * (stride - 1) / (pixels * stride))
