"""A camera's pictures as a sensor. Each picture has its own exposure and dark level.

The pictures and the simulation are blurred alike, by about a layer's pixel, so that it does not matter how either was
sampled. The simulation is then read where each of the pictures' pixels lies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, grid_sample

from d2fab.bench.orientations import ORIENTATIONS
from d2fab.bench.registration import Placement, find_placements
from d2fab.bench.sensor import Array, Explanation, Indices, Sensor, fit_lines, one_sided
from d2fab.bench.unknowns import Unknown
from d2fab.design.bench import BenchErrors
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.metrology.camera import Images, binned
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.pixels import refine

FEWEST_PICTURES = 3

_MOST_SAMPLES = 100  # across the window
_BLUR = 0.7  # of such a sample
_SPLINE_VARIANCE = 1 / 3  # the blur of a cubic B-spline, in squared samples
_USED = 0.9  # of the window, so that the fit can move the pictures without leaving it
_FLOOR = 0.5  # of a picture's mean light: see `detector_readings`
_MOSTLY_CLIPPED = 0.25
_MOST_AT_TOP = 0.02  # of a picture's light. No natural peak has so much of it at exactly one value.
_MOST_UNSEEN = 0.25  # of a detector's area
_SATURATED = "The camera is saturated: the brightest spots are cut off. Shorten the exposure, or dim the source."
_UNPLACED = Placement(1, 0, 0)
_USUAL = np.zeros(2)
_STIFFNESS = np.full(2, 1e-6)


def light_grid(geometry: Geometry) -> Grid:
    """Return the samples of `intensity`. They are an output plane's own, or else twice as fine as the layers' pixels.

    The square of a field has detail that is twice as fine as the field's own. On an output plane, the phase may turn
    too quickly from sample to sample for any in between to be found.
    """
    return geometry.output_grid if geometry.output else geometry.grid.refined(2)


def intensity(system: DesignSystem, objects: Tensor) -> Array:
    """Return the light on the detectors' plane, as [object, rows, cols] on the design's `light_grid`."""
    return system.summed(_coherent_intensity, objects).double().numpy(force=True)


def _coherent_intensity(system: DesignSystem, objects: Tensor) -> Tensor:
    fields = system.on_detector_plane(objects)
    if system.geometry.output:
        return fields.real**2 + fields.imag**2
    shape = system.object_grid.refined(2).shape
    if fields.shape[1:] == system.object_grid.shape:
        fields = refine(fields, 2)
    return adaptive_avg_pool2d(fields.real**2 + fields.imag**2, shape)


class _Samples(NamedTuple):
    """The blurred pictures, where they lie within the window.

    Attributes:
        values: As [object, sample], with each picture's mean above its dark level as the unit.
        is_clipped: Whether each may have been cut off.
        right: How far each sample is from the pictures' centre, in their own pixels.
        up: The same, upwards.
        blur: The σ of their blur, in the pictures' own pixels too.
    """

    values: Array
    is_clipped: NDArray[np.bool_]
    right: Array
    up: Array
    blur: float


@dataclass(frozen=True, eq=False)
class CameraPictures(Sensor):
    """Pictures in the plane of the detectors.

    Attributes:
        objects: See `Sensor`.
        pictures: As [object, row, col].
        at_top: The share of each pixel that has its picture's highest value.
        geometry: The design's.
        binning: The camera's own pixels across one of the pictures'.
        placement: Where they roughly lie. The errors "camera.x", ".y", ".rotation" and ".scale" correct that.
        fewest: How many pictures a fit needs: two to find the camera by and one to hold out, if the task has as many.
    """

    objects: Tensor
    pictures: Images
    at_top: Images
    geometry: Geometry
    binning: int = 1
    placement: Placement = _UNPLACED
    fewest: int = FEWEST_PICTURES

    enough_to_search = 5
    has_own_exposures = True
    widening = 1.3  # measured on simulated benches: pictures also show a printer's blur, which misleads the fit

    def take(self, chosen: Indices) -> Self:
        """Return the pictures of some of the objects."""
        return replace(self, objects=self.objects[chosen], pictures=self.pictures[chosen], at_top=self.at_top[chosen])

    def light(self, system: DesignSystem) -> Array:
        """Return the `intensity`."""
        return intensity(system, self.objects)

    def explain(self, light: Array, errors: BenchErrors, fitted_to: Indices | slice = slice(None)) -> Explanation:
        """Fit each picture's exposure and dark level. No picture has a say in another's."""
        samples = self._samples
        measured = samples.values
        weights = 1 / (measured.clip(0) + _FLOOR)
        seen = self._as_seen(light, errors)
        terms = np.stack([seen / np.maximum(seen.mean(axis=1, keepdims=True), 1e-300), np.ones(seen.shape)], axis=2)
        lines = fit_lines(terms, measured, weights * ~samples.is_clipped, _USUAL, _STIFFNESS)
        simulated = (terms @ lines[..., None])[..., 0]
        means = (weights * measured).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        return Explanation(
            measured=measured,
            simulated=simulated,
            residuals=one_sided(simulated - measured, samples.is_clipped) * np.sqrt(weights),
            spreads=(weights * (measured - means) ** 2).sum(axis=1),
            gains=lines[:, 0],
            offsets=lines[:, 1],
        )

    def unknowns(self, of_bench: Sequence[Unknown]) -> list[Unknown]:
        """Put the camera's own place in that of the detectors, but for its distance."""
        grid = self.geometry.output_grid
        step = max(grid.pitch, grid.width / _MOST_SAMPLES)
        slight = 4 * step / grid.width  # what moves the light by a step, half way out
        own = [
            Unknown("camera.x", "camera", grid.width, step, is_searched=True),
            Unknown("camera.y", "camera", grid.width, step, is_searched=True),
            Unknown("camera.rotation", "camera rotation", 0.2, slight, is_searched=True),
            Unknown("camera.scale", "camera scale", 0.2, slight, is_searched=True),
        ]
        like_its_place = ["detectors.x", "detectors.y"]
        if self.geometry.is_far:  # a wedge of phase on the last layer moves the whole far field
            like_its_place += [f"plate{self.geometry.layers}.flatness_{degrees}" for degrees in ("10", "01")]
        return own + [each for each in of_bench if each.key not in like_its_place]

    def aligned_with(self, lights: Sequence[Array], chosen: Indices | slice = slice(None)) -> list[Self]:
        """Search for the pictures' scale and shift."""
        placements = find_placements(self.pictures[chosen], lights, self.geometry.output_grid)
        return [replace(self, placement=each) for each in placements]

    def rearranged(self, light: Array) -> list[tuple[str, Self]]:
        """Return the pictures as they would be if the camera had mirrored or turned them."""
        others = []
        for orientation in ORIENTATIONS:
            righted = replace(self, pictures=orientation.undo(self.pictures), at_top=orientation.undo(self.at_top))
            words = orientation.words.replace("flipped", "mirrored")
            others.append((f"The camera's pictures are {words}.", righted.aligned_with([light])[0]))
        return others

    def readings(self, errors: BenchErrors) -> Array:
        """Return the light on each detector, above the dark level. One that is largely out of view has NaN."""
        pictures = self.on_window(errors)
        detectors = [replace(each, sensitivity=1) for each in self.geometry.detectors]
        array = DetectorArray(detectors, light_grid(self.geometry))

        def gathered(values: Array) -> Array:
            return array.powers(torch.from_numpy(values).flatten(1)[:, array.pixels].sqrt() + 0j).numpy()

        is_seen = ~np.isnan(pictures[:1])
        share_seen = gathered(is_seen.astype(float)) / gathered(np.ones(is_seen.shape))
        light = np.nan_to_num(pictures)
        net = gathered(light.clip(0)) - gathered((-light).clip(0))  # noise lies on both sides of the dark level
        return net / np.where(share_seen < 1 - _MOST_UNSEEN, np.nan, share_seen)

    def response(self, explanation: Explanation) -> tuple[Array, Array]:
        """Return gains of 1 and no offsets, since one sensor stands for all the detectors."""
        count = len(self.geometry.detectors)
        return np.ones(count), np.zeros(count)

    def fewest_objects(self, unknowns: Sequence[Unknown]) -> int:
        """Return the `fewest`."""
        return self.fewest

    def own_figures(self, errors: BenchErrors) -> dict[str, float]:
        """Return the camera's place, and the side of its pixels."""
        pitch, x, y = self.placed(errors)
        return {
            "camera.pitch": pitch / self.binning,
            "camera.x": x,
            "camera.y": y,
            "camera.rotation": errors["camera.rotation"],
        }

    def pictures_beside(self, light: Array, errors: BenchErrors) -> dict[str, Array]:
        """Return them on the `light_grid`."""
        return {"measured": self.on_window(errors), "expected": light}

    def placed(self, errors: BenchErrors) -> Placement:
        """Return the `placement` as the errors correct it."""
        pitch, x, y = self.placement
        return Placement(pitch * math.exp(errors["camera.scale"]), x + errors["camera.x"], y + errors["camera.y"])

    def on_window(self, errors: BenchErrors) -> Array:
        """Return the pictures above their dark level on the `light_grid`, with NaN where the camera does not see."""
        pitch, centre_x, centre_y = self.placed(errors)
        grid = light_grid(self.geometry)
        factor = max(int(grid.pitch / pitch), 1)
        pictures = binned(self.pictures, factor)
        x, y = grid.centres()
        on_camera = (x - centre_x + 1j * (y[:, None] - centre_y)) * np.exp(-1j * errors["camera.rotation"])
        seen = Grid(pictures.shape[1], pictures.shape[2], pitch * factor)
        is_in_view = (abs(on_camera.real) <= seen.width / 2) & (abs(on_camera.imag) <= seen.height / 2)
        on_grid = np.where(is_in_view, _read_at(pictures, seen, on_camera), np.nan)
        return on_grid - np.nanquantile(on_grid, 0.02, axis=(1, 2), keepdims=True)

    @property
    def own_freedom(self) -> float:
        """An exposure and a dark level for each picture."""
        return 2 * len(self)

    def faults(self, explanation: Explanation) -> list[str]:
        """Say if the camera is saturated. Its own pixels show that better than the blurred samples of a fit do."""
        light = self.pictures - self.pictures.min(axis=(1, 2), keepdims=True)
        share_at_top = (light * self.at_top).sum(axis=(1, 2)) / light.sum(axis=(1, 2)).clip(1e-30)
        return [_SATURATED] if share_at_top.max() > _MOST_AT_TOP else []

    def _as_seen(self, light: Array, errors: BenchErrors) -> Array:
        """Return the simulated light at the `_samples`, as [object, sample]."""
        samples = self._samples
        pitch, x, y = self.placed(errors)
        places = complex(x, y) + pitch * (samples.right + 1j * samples.up) * np.exp(1j * errors["camera.rotation"])
        grid = light_grid(self.geometry)
        sigma = math.sqrt(max((samples.blur * pitch / grid.pitch) ** 2 - _SPLINE_VARIANCE, 1e-4))
        down, across = (_blurring(side, sigma) for side in grid.shape)
        blurred = down @ torch.from_numpy(light).float() @ across.T
        seen: Array = (_spline_weights(grid, places) @ blurred.flatten(1).numpy().T).T
        return seen

    @cached_property
    def _samples(self) -> _Samples:
        grid = self.geometry.output_grid
        pitch, centre_x, centre_y = self.placement
        wanted = max(grid.pitch, max(grid.width, grid.height) / _MOST_SAMPLES)
        factor = min(max(round(wanted / pitch), 1), min(self.pictures.shape[1:]))
        # Blurring comes first, or else fringes that are finer than a sample would alias.
        values, at_top = (
            binned(gaussian_filter(each, _BLUR * factor, axes=(1, 2)), factor) for each in (self.pictures, self.at_top)
        )
        right, up = np.meshgrid(*Grid(values.shape[1], values.shape[2], factor).centres())
        # What `binned` leaves over comes off the far side first.
        spare_rows, spare_cols = (side % factor % 2 for side in self.pictures.shape[1:])
        right = right - spare_cols / 2
        up = up + spare_rows / 2
        outwards = np.maximum(abs(centre_x + pitch * right) / grid.width, abs(centre_y + pitch * up) / grid.height)
        is_used = outwards <= max(_USED / 2, outwards.min())
        used = values[:, is_used].astype(np.float64)
        used -= np.quantile(used, 0.02, axis=1, keepdims=True)
        used /= np.maximum(abs(used).mean(axis=1, keepdims=True), 1e-300)
        blur = factor * math.sqrt(_BLUR**2 + 1 / 12)  # a square pixel blurs too
        return _Samples(used, at_top[:, is_used] > _MOSTLY_CLIPPED, right[is_used], up[is_used], blur)


@lru_cache(8)
def _blurring(side: int, sigma: float) -> Tensor:
    """Return the matrix that blurs so many rows or columns by a Gaussian of σ samples."""
    return torch.from_numpy(gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, axis=0))


def _spline_weights(grid: Grid, places: NDArray[np.complex128]) -> csr_array:
    """Return the matrix [place, pixel] that reads a picture on a `grid` at the places x + jy, by cubic B-splines.

    Their slopes are as smooth as the light's. The kinks of a plainer interpolation would let a fit seem to tell a
    moved camera from moved light.
    """

    def along(from_centre: Array, side: int) -> tuple[Indices, Array]:
        index = from_centre / grid.pitch + (side - 1) / 2
        nearest = np.floor(index)[:, None] + np.arange(-1, 3)
        distance = abs(index[:, None] - nearest)
        weights = ((2 - distance) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6
        return nearest.clip(0, side - 1).astype(np.intp), weights

    rows, by_row = along(-places.imag, grid.rows)
    cols, by_col = along(places.real, grid.cols)
    pixels = rows[:, :, None] * grid.cols + cols[:, None]
    weights = by_row[:, :, None] * by_col[:, None]
    starts = np.arange(0, pixels.size + 1, pixels[0].size)
    return csr_array((weights.ravel(), pixels.ravel(), starts), (len(places), grid.pixels))


def _read_at(pictures: NDArray[np.floating], grid: Grid, places: NDArray[np.complexfloating]) -> Array:
    """Interpolate pictures [count, rows, cols] on a `grid` at the places x + jy, which have two axes."""
    scaled = np.stack([2 * places.real / grid.width, -2 * places.imag / grid.height], axis=2)
    values = torch.from_numpy(np.ascontiguousarray(pictures, np.float32))
    read = grid_sample(values[None], torch.from_numpy(scaled).float()[None], padding_mode="border", align_corners=False)
    return read[0].double().numpy()
