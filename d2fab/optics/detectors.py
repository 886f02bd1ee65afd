"""From the light on the detector plane to powers and class scores."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.detectors import Detector
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid, disc_shares
from d2fab.optics.constant import Cache, Constant
from d2fab.optics.head import Head, head_of
from d2fab.optics.pixels import centred, refine, select

_LARGEST_MATRIX = 1 << 21  # entries. For a few detectors, one product is quicker than gathering their samples


class DetectorArray:
    """Detectors on a grid. Powers are in units of one pixel's area.

    Each detector lists its own samples, so the memory grows with the area that they cover, and no faster.

    Args:
        detectors: Their places and shapes.
        grid: The samples.
        monitor: A further area, whose power is no reading. In the far field it is that of the zeroth order.
        head: What turns the powers into class scores, if the detectors are a camera's pixels.

    Attributes:
        grid: The samples.
        pixels: The flat index of every sample that a detector touches, in rising order. Where a method takes
            `fields`, they are the light on these samples, as [batch, pixels].
        places: The same, for any processor.
    """

    def __init__(
        self, detectors: Sequence[Detector], grid: Grid, monitor: Detector | None = None, head: Head | None = None
    ) -> None:
        self.grid = grid
        self.head = head
        self._differential = any(each.sign < 0 for each in detectors)
        flat_indices, shares = _own_samples(detectors, grid)
        touched = np.unique(flat_indices[shares > 0])
        self._monitored: Constant | None = None
        if monitor:
            coverage = np.outer(*grid.coverage(monitor.x, monitor.y, monitor.size)).ravel()
            touched = np.union1d(touched, np.flatnonzero(coverage))
            self._monitored = Constant(torch.from_numpy(coverage[touched]))
        shares = shares * np.array([[each.sensitivity] for each in detectors])
        self.places = Constant(torch.from_numpy(touched))
        self.pixels = self.places.values
        # [detectors, own samples]. A detector that has fewer than the others is padded with shares of 0.
        own_samples = np.searchsorted(touched, flat_indices).clip(max=len(touched) - 1)
        self._own_samples = Constant(torch.from_numpy(own_samples))
        self._shares = Constant(torch.from_numpy(shares))
        self._root_shares = Constant(self._shares.values.sqrt())
        self._has_matrix = len(detectors) * len(touched) <= _LARGEST_MATRIX
        self._kept = Cache(2)

    @property
    def width(self) -> int:
        """How many numbers of `fields` each object has."""
        return len(self.pixels)

    def by_line(self, fields: Tensor) -> list[tuple["DetectorArray", Tensor]]:
        """Return the readout of each wavelength, with its part of the `fields`. Here there is one."""
        return [(self, fields)]

    def from_scalar(self, fields: Tensor) -> Tensor:
        """Return the `fields` of a scalar model's light [batch, pixels]. Here, they are just that."""
        return fields

    def intensity(self, fields: Tensor) -> Tensor:
        """Return |u|² on the `pixels`, as [batch, pixels]."""
        return fields.real**2 + fields.imag**2

    def picture(self, fields: Tensor, sensor: Grid) -> Tensor:
        """Return the power on each pixel of a centred `sensor` that one detector covers, as [batch, rows, cols]."""
        by_row, by_col = (shares.like(fields.real) for shares in self._kept.get(sensor, lambda: self._onto(sensor)))
        return by_row @ self.intensity(fields).unflatten(1, (by_row.shape[1], -1)) @ by_col.T

    def overlaps(self, fields: Tensor, modes: NDArray[np.complex64], pitch: float) -> Tensor:
        """Return Σ u m* in the beam's polarisation, for each field u and each mode m, as [batch, count].

        The `modes` [count, rows, cols] are centred on the axis, with samples `pitch` metres apart. The detectors' own
        samples may be finer, and their window wider, as that of a panel's whole frames is.
        """

        def make() -> tuple[object, Constant]:
            refined = refine(torch.from_numpy(modes), round(pitch / self.grid.pitch))
            on_grid = centred(refined, self.grid)
            return modes, Constant(on_grid.flatten(1)[:, self.pixels].conj_physical())  # `modes` must outlive its id

        _, conjugates = self._kept.get((id(modes), pitch), make)
        return fields[:, : len(self.pixels)] @ conjugates.like(fields).T

    def monitored(self, fields: Tensor) -> Tensor | None:
        """Return the power on the monitor, as [batch], if there is one."""
        return None if self._monitored is None else self.intensity(fields) @ self._monitored.like(fields.real)

    def powers(self, fields: Tensor) -> Tensor:
        """Return Σ share × |u|² for each detector, as [batch, detectors]."""
        intensity = self.intensity(fields)
        if self._has_matrix:
            return intensity @ self._matrix.like(intensity)
        return (self._gathered(intensity) * self._shares.like(intensity)).sum(2)

    def amplitudes(self, fields: Tensor) -> Tensor:
        """Return the overlap with a flat field of unit power on each detector, as complex [batch, detectors]."""
        if self._has_matrix:
            return fields @ self._flat_fields.like(fields)
        shares = self._shares.like(fields.real)
        return (self._gathered(fields) * shares).sum(2) / shares.sum(1).sqrt()

    def by_detector(self, fields: Tensor) -> Tensor:
        """Return [batch, detectors, own samples], weighted so that the squares add up to the powers."""
        return self._gathered(fields) * self._root_shares.like(fields.real)

    def scores(self, powers: Tensor, floor: float = 0) -> Tensor:
        """Return [batch, classes], largest for the predicted class: a head's own, or else the `contrasts`."""
        return self.head.scores(powers) if self.head else self.contrasts(powers, floor)

    def contrasts(self, powers: Tensor, floor: float = 0) -> Tensor:
        """Return P / max P for each detector, or (P₊ − P₋) / (P₊ + P₋) for each pair.

        Args:
            powers: [batch, detectors].
            floor: A power that adds to the divisor in quadrature, once for each of a class's detectors. Training
                sets it, so that an object that is lost in the noise scores little.
        """
        if self._differential:
            plus, minus = powers.chunk(2, dim=-1)
            signal = plus - minus
            divisor = plus + minus
            floor *= math.sqrt(2)
        else:
            signal = powers
            divisor = powers.amax(-1, keepdim=True)
        if floor:
            divisor = torch.hypot(divisor, torch.full_like(divisor, floor))
        return signal / divisor.clamp_min(torch.finfo(powers.dtype).tiny)  # a dark object scores 0 everywhere

    def classes_read(self, powers: Tensor) -> Tensor:
        """Return the class that each row of true `powers` is read as. A camera adds its noise, always the same."""
        return self.scores(self.head.exposed(powers) if self.head else powers).argmax(1)

    def coverage(self) -> Tensor:
        """Return the share of each pixel that lies on any detector, as [rows, cols]."""
        flat_indices = self.pixels[self._own_samples.values].flatten()
        whole = torch.zeros(self.grid.pixels, dtype=torch.float32)
        return whole.index_add(0, flat_indices, self._shares.values.flatten().float()).view(self.grid.shape)

    def areas(self, shape: tuple[int, int]) -> Tensor:
        """Return the share of each pixel that lies on each detector, as [detectors, rows, cols]. It is for a few."""
        shares = self._shares.values.float()
        whole = shares.new_zeros(len(shares), shape[0] * shape[1])
        return whole.scatter_add(1, self.pixels[self._own_samples.values], shares).unflatten(1, shape)

    def _onto(self, sensor: Grid) -> tuple[Constant, Constant]:
        """Return the share of each of the detector's rows that lies in each row of a sensor; and for columns."""
        by_row, by_col = self.grid.shares_in(sensor)
        rows = (self.pixels // self.grid.cols).unique()
        cols = (self.pixels % self.grid.cols).unique()
        return Constant(torch.from_numpy(by_row)[:, rows]), Constant(torch.from_numpy(by_col)[:, cols])

    def _gathered(self, values: Tensor) -> Tensor:
        """Return [batch, detectors, own samples]. Summing these, unlike scattering, has a fixed order on CUDA."""
        own_samples = self._own_samples.on(values.device)
        return select(values, 1, own_samples.flatten()).unflatten(1, own_samples.shape)

    @cached_property
    def _matrix(self) -> Constant:
        """The shares as [pixels, detectors]."""
        shares = self._shares.values
        by_detector = shares.new_zeros(len(shares), len(self.pixels)).scatter_add(1, self._own_samples.values, shares)
        return Constant(by_detector.T.contiguous())

    @cached_property
    def _flat_fields(self) -> Constant:
        shares = self._matrix.values
        return Constant(shares / shares.sum(0).sqrt())


class VectorDetectors(DetectorArray):
    """The same detectors, for light that has several `components` on each pixel. Their powers add.

    Its `fields` are [batch, components × pixels]. The first component is what a scalar model describes. The others are
    the crossed polarisation, and any detail that is finer than a pixel.
    """

    def __init__(self, geometry: Geometry, grid: Grid, components: int) -> None:
        super().__init__(geometry.detectors, grid, geometry.zeroth_order, head_of(geometry))
        self.components = components

    @property
    def width(self) -> int:
        """How many numbers of `fields` each object has."""
        return self.components * len(self.pixels)

    def picked(self, light: Tensor) -> Tensor:
        """Return the `fields` of light [batch, own crossed, rows, cols], whose samples may be finer than the pixels."""
        if not len(light):  # torch's FFT refuses an empty batch
            return light.new_zeros(0, self.width)
        rows, cols = self.grid.shape
        by_pixel = light.unflatten(3, (cols, -1)).unflatten(2, (rows, -1)).permute(0, 1, 3, 5, 2, 4).flatten(4)
        return torch.fft.fft2(by_pixel[..., self.places.on(light.device)], dim=(2, 3), norm="ortho").flatten(1)

    def from_scalar(self, fields: Tensor) -> Tensor:
        """Return the `fields` of light [batch, pixels] that has only the first component."""
        return torch.nn.functional.pad(fields, (0, (self.components - 1) * fields.shape[1]))

    def intensity(self, fields: Tensor) -> Tensor:
        """Return that of all components together."""
        return super().intensity(fields).unflatten(1, (self.components, len(self.pixels))).sum(1)

    def amplitudes(self, fields: Tensor) -> Tensor:
        """Return the overlap with a flat field that has the beam's polarisation."""
        return super().amplitudes(fields[:, : len(self.pixels)])

    def by_detector(self, fields: Tensor) -> Tensor:
        """Return each detector's samples of one component after another."""
        return torch.cat([*map(super().by_detector, fields.chunk(self.components, dim=1))], dim=2)


def detectors_of(geometry: Geometry) -> DetectorArray:
    """Return a design's detectors, on the samples of their plane."""
    return detector_array(geometry.detectors, geometry.output_grid, geometry.zeroth_order, head_of(geometry))


detector_array = lru_cache(2)(DetectorArray)  # training against errors makes a new system at every step


def power_ratio(exact: Tensor, approximate: Tensor) -> Tensor:
    """Return the factor that turns approximate powers into exact ones. It is 1 where there is no light."""
    return torch.where(approximate > 0, exact / approximate, 1)


def _own_samples(detectors: Sequence[Detector], grid: Grid) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the flat indices of each detector's samples, and their shares, as [detectors, own], largest first."""
    rows, by_row = _spans([(each.y, each.size) for each in detectors], lambda y, size: grid.coverage(0, y, size)[0])
    cols, by_col = _spans([(each.x, each.size) for each in detectors], lambda x, size: grid.coverage(x, 0, size)[1])
    flat_indices = (rows[:, :, None] * grid.cols + cols[:, None, :]).reshape(len(detectors), -1)
    shares = (by_row[:, :, None] * by_col[:, None, :]).reshape(len(detectors), -1)
    if detectors[0].is_round:
        shares = _round_shares(detectors, grid, rows, cols).reshape(len(detectors), -1)
    most = np.count_nonzero(shares, axis=1).max()
    order = np.argsort(-shares, axis=1, kind="stable")[:, :most]
    return np.take_along_axis(flat_indices, order, 1), np.take_along_axis(shares, order, 1)


def _round_shares(
    detectors: Sequence[Detector], grid: Grid, rows: NDArray[np.int64], cols: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the share of each pixel in its detector's circle, given each detector's own `rows` and `cols`."""
    x, y = grid.edges()
    centre_x, centre_y, radius = np.array([(each.x, each.y, each.size / 2) for each in detectors]).T[:, :, None]
    across = (x[np.column_stack([cols, cols[:, -1] + 1])] - centre_x) / radius
    down = (y[np.column_stack([rows, rows[:, -1] + 1])] - centre_y) / radius
    return disc_shares(across[:, None, :], down[:, :, None])


def _spans(
    extents: Sequence[tuple[float, float]], coverage: Callable[[float, float], NDArray[np.float64]]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the pixels along one axis that each (centre, size) covers, and their shares, as [detectors, widest]."""
    distinct, which = np.unique(extents, axis=0, return_inverse=True)  # a camera's pixels share rows and columns
    shares = np.stack([coverage(centre, size) for centre, size in distinct])
    widest = np.count_nonzero(shares, axis=1).max()
    first = np.minimum((shares > 0).argmax(1), shares.shape[1] - widest)
    indices = first[:, None] + np.arange(widest)
    return indices[which.ravel()], np.take_along_axis(shares, indices, 1)[which.ravel()]
