"""A fabricated stack: the layers and the bench with one random set of their errors."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from d2fab.design.drive import Drive, draw_corrections
from d2fab.design.geometry import Geometry
from d2fab.design.light import Light
from d2fab.design.process import Process
from d2fab.design.spectra.lines import Line, widened

Array = NDArray[np.float64]
Uniform = Callable[..., Array]  # from a shape to numbers between -1 and 1


@dataclass(frozen=True)
class Mounting:
    """How far each part is from its place, in metres and radians.

    Attributes:
        offsets: [part, 3]: the shift in x, y and z of the object, each plate, and the detectors.
        rotations: [plate]: the turn about the axis, anticlockwise.
        tilts: [plate, 2]: the slopes dz/dx and dz/dy.
        bows: [plate]: the z of the middle of the longer side's ends, less that of the centre.
    """

    offsets: Array
    rotations: Array
    tilts: Array
    bows: Array


@dataclass(frozen=True)
class FabricatedStack:
    """A stack as it turned out. Lengths are in metres.

    Attributes:
        geometry: The design's, with the index, the wavelength and the beam as they turned out.
        thickness: [plate, row, col].
        blurs: [plate]: the σ of the Gaussian that rounds the edges between pixels.
        etches: [plate, mask, row, col]: the depth that each mask took. There are no masks unless they are misplaced.
        overlays: [plate, mask, 2]: each mask's shift in x and y.
        mounting: How far each part is from its place.
        gains: [detector]: each detector's sensitivity to power.
        noise: The rms of each reading, as a share of the source's power.
        drive: How a panel turns its frames into delays. None without a [device].
        element_draw: Which draw stands in for the fixed elements that vary, such as a diffuser that is drawn anew.
    """

    geometry: Geometry
    thickness: Array
    blurs: Array
    etches: Array
    overlays: Array
    mounting: Mounting
    gains: Array
    noise: float
    drive: Drive | None
    element_draw: int = 0

    @property
    def is_sharp(self) -> bool:
        """Whether every pixel has one height all over."""
        return not (self.blurs.any() or self.overlays.any())

    def in_line(self, line: Line) -> "FabricatedStack":
        """Return the same stack as coherent light of one wavelength finds it."""
        geometry = self.geometry.in_line(line)
        offsets = self.mounting.offsets + _staying_in_place(self.geometry, geometry)
        drive = self.drive and replace(self.drive, line_ratio=line.ratio)
        return replace(self, geometry=geometry, mounting=replace(self.mounting, offsets=offsets), drive=drive)


def as_designed(geometry: Geometry, thickness: Array) -> FabricatedStack:
    """Return the stack of this thickness [plate, row, col] with no errors but the geometry's own."""
    layers = geometry.layers
    mounting = Mounting(
        offsets=_off_axis(geometry),
        rotations=np.zeros(layers),
        tilts=np.zeros((layers, 2)),
        bows=np.zeros(layers),
    )
    faultless = FabricatedStack(
        geometry=geometry,
        thickness=thickness,
        blurs=np.full(layers, geometry.hardware.own_blur),
        etches=np.zeros((layers, 0, *geometry.grid.shape)),
        overlays=np.zeros((layers, 0, 2)),
        mounting=mounting,
        gains=np.ones(len(geometry.detectors)),
        noise=0,
        drive=Drive.faultless(geometry.device, geometry) if geometry.device else None,
    )
    return _with_bench_errors(faultless)


def draw_fabricated_stack(
    geometry: Geometry,
    thickness: Array,
    process: Process,
    rng: np.random.Generator,
    measured: Collection[int] = (),
    extreme: int = 0,
) -> FabricatedStack:
    """Draw one set of errors, and return the stack that has them.

    Every error is drawn even if its size is 0, so that changing one leaves the draws of the others alone.

    Args:
        geometry: The geometry as designed.
        thickness: [plate, row, col] as designed or measured, in metres.
        process: The size of each error.
        rng: The generator of this draw.
        measured: The plates that exist already, counted from 0. Their heights have no more errors to come.
        extreme: With 1, each uniform error takes its full size, with a random sign; with -1, the opposite sign.
    """

    def uniform(*shape: int) -> Array:
        drawn = rng.uniform(-1, 1, shape)
        return extreme * np.sign(drawn) if extreme else drawn

    plate = geometry.plate
    layers = geometry.layers
    index, wavelength = uniform(2)
    as_made = replace(
        plate, n=plate.n + process.index * index, wavelength=plate.wavelength * (1 + process.wavelength * wavelength)
    )
    light = _beam(geometry, process, uniform)
    mounting = _mounting(replace(geometry, plate=as_made), process, uniform)
    gains = 1 + process.detector_gain * uniform(len(geometry.detectors))
    overlays = process.overlay * uniform(layers, plate.bits, 2)
    of_levels = _level_errors(geometry, process, uniform, rng)
    noise = process.height_noise * rng.standard_normal(thickness.shape)
    offsets = process.phase_offset * uniform(layers)
    drive = None
    if geometry.device:
        # A panel's errors act on the greys that it shows, which hold more than the layers' own phase.
        drive = Drive(
            device=geometry.device,
            wavelength=plate.wavelength,
            strokes=of_levels.scale.ravel() * plate.wavelength / as_made.wavelength,
            flicker=of_levels.flicker * plate.exponent.imag,
            offsets=offsets,
            corrections=draw_corrections(geometry, process, uniform),
        )
        of_levels = replace(of_levels, scale=np.ones((layers, 1, 1)), flicker=0 * of_levels.flicker)
        mounting.offsets[:, :2] -= process.wavelength * wavelength * _walk_by_carrier(geometry)
    heights, etches = _heights(geometry, thickness, process, of_levels, noise)
    crosstalk = geometry.hardware.crosstalk(process)
    unmade = np.array([layer not in measured for layer in range(layers)])
    blur = math.hypot(process.blur, crosstalk * geometry.grid.pitch / geometry.binning)
    widening, lengthening = (1 + np.array([process.bandwidth, process.coherence]) * uniform(2)).tolist()
    lines = widened(geometry.lines, widening) if geometry.band else geometry.lines
    light = light.model_copy(update={"coherence": lengthening * light.coherence})
    drawn = FabricatedStack(
        geometry=replace(geometry, plate=as_made, light=light, lines=lines),
        thickness=np.where(unmade[:, None, None], heights, thickness),
        blurs=np.where(unmade, blur, 0.0),
        etches=etches if process.overlay else etches[:, :0],
        overlays=overlays * unmade[:, None, None],
        mounting=mounting,
        gains=gains,
        noise=process.detector_noise / (process.source_power or math.inf),
        drive=drive,
    )
    return _with_bench_errors(drawn)


def _with_bench_errors(made: FabricatedStack) -> FabricatedStack:
    """Add those errors of the geometry's bench that the mounting and the material have. The optics reads the others."""
    geometry = made.geometry
    errors = geometry.bench
    if not errors:
        return made
    plate = geometry.plate
    material = replace(plate, n=plate.n + errors["index"], kappa=max(plate.kappa + errors["kappa"], 0))
    found = replace(geometry, plate=material)
    offsets = made.mounting.offsets + errors.offsets(geometry.layers) + _staying_in_place(geometry, found)
    rotations = made.mounting.rotations + errors.rotations(geometry.layers)
    return replace(
        made,
        geometry=found,
        thickness=made.thickness + errors["depth_scale"] * (made.thickness - plate.bottom),
        mounting=replace(made.mounting, offsets=offsets, rotations=rotations),
    )


def _staying_in_place(mounted: Geometry, found: Geometry) -> Array:
    """Return the offsets that keep plates where they were mounted, since clear gaps are worked out from the index."""
    offsets = np.zeros((mounted.layers + 2, 3))
    offsets[1:, 2] = np.cumsum(np.subtract(mounted.clear_gaps(), found.clear_gaps()))
    return offsets


@dataclass(frozen=True)
class _LevelErrors:
    """The errors that all pixels of one level share.

    Attributes:
        scale: [plate, 1, 1]: the factor on the relief.
        etch_depths: [plate, mask, 1, 1]: the error of each mask's depth, as a fraction.
        flicker: [plate, level]: what is added to each level's height, in metres.
    """

    scale: Array
    etch_depths: Array
    flicker: Array


def _level_errors(geometry: Geometry, process: Process, uniform: Uniform, rng: np.random.Generator) -> _LevelErrors:
    plate = geometry.plate
    layers = geometry.layers
    return _LevelErrors(
        scale=(1 + process.height_scale * uniform(layers, 1, 1)) * (1 + process.stroke * uniform(layers, 1, 1)),
        etch_depths=process.etch_depth * uniform(layers, plate.bits, 1, 1),
        # A modulator's drive differs from one grey to the next, and so does the moment's flicker.
        flicker=process.flicker / plate.exponent.imag * rng.standard_normal((layers, 2**plate.bits)),
    )


def _heights(
    geometry: Geometry, thickness: Array, process: Process, errors: _LevelErrors, noise: Array
) -> tuple[Array, Array]:
    """Return the thickness as made, and the depth that each etch mask took."""
    plate = geometry.plate
    layers = geometry.layers
    levels = plate.nearest_level(thickness)
    if process.layer_height:
        thickness = np.round(thickness / process.layer_height) * process.layer_height
    etches = np.zeros((layers, 0, *geometry.grid.shape))
    if process.etch_depth or process.overlay:
        # Mask m etches 2^m steps wherever bit m of the depth below the top is set.
        steps_down = (plate.top_level - levels)[:, None]
        etches = plate.step * (steps_down & 2 ** np.arange(plate.bits)[:, None, None])
        thickness = thickness - (etches * errors.etch_depths).sum(1)
        etches = etches * (1 + errors.etch_depths)
    # Only the relief scales: the base's error is the same all over, and a substrate's would dwarf the relief.
    thickness = thickness + (errors.scale - 1) * (thickness - plate.bottom)
    return thickness + noise + errors.flicker[np.arange(layers)[:, None, None], levels], etches


def _mounting(geometry: Geometry, process: Process, uniform: Uniform) -> Mounting:
    def reach(shift: float, axial: float) -> list[float]:
        return [shift, shift, axial]

    layers = geometry.layers
    plates = [reach(process.shift, process.axial)] * layers
    of_object = reach(process.object_shift, process.object_axial)
    of_detectors = reach(process.detector_shift, process.detector_axial)
    offsets = uniform(layers + 2, 3) * [of_object, *plates, of_detectors]
    # An object that would pass through plate 1 comes to rest against it.
    offsets[0, 2] = min(offsets[0, 2], offsets[1, 2] + geometry.clear_gaps()[0])
    return Mounting(
        offsets=offsets + _off_axis(geometry),
        rotations=process.rotation * uniform(layers),
        tilts=math.tan(process.tilt) * uniform(layers, 2),
        bows=process.bow * uniform(layers),
    )


def _off_axis(geometry: Geometry) -> Array:
    """Return the `offsets` of a bench without errors: a panel's whole pixels keep its tiles a little off the axis."""
    offsets = np.zeros((geometry.layers + 2, 3))
    for layer, tile in enumerate(geometry.tiles, start=1):
        offsets[layer, :2] = tile.off_axis
    return offsets


def _walk_by_carrier(geometry: Geometry) -> Array:
    """Return how far a carrier grating has moved the beam at each part, [part, 2]. It grows with the wavelength."""
    walks = np.zeros((geometry.layers + 2, 2))
    if geometry.slants:
        turns = np.subtract(geometry.slants, geometry.slants[0])
        walks[1:] = np.cumsum(turns * np.array(geometry.gaps)[:, None], axis=0)
    return walks


def _beam(geometry: Geometry, process: Process, uniform: Uniform) -> Light:
    """Return the beam with its errors. They add to 1 / waist and 1 / radius, which a plane wave has too."""
    light = geometry.light
    edge = geometry.object_size / 2
    narrowing, sag, *tilts = uniform(4).tolist()
    per_waist = abs(1 / (light.waist or math.inf) + process.beam_waist * narrowing / (light.waist or edge))
    per_radius = 1 / (light.curvature or math.inf) + 2 * process.beam_curvature * sag / edge**2
    return light.model_copy(
        update={
            "waist": 1 / per_waist if per_waist else None,
            "curvature": 1 / per_radius if per_radius else None,
            "tilt": tuple(angle + process.beam_tilt * tilt for angle, tilt in zip(light.tilt, tilts, strict=True)),
        }
    )
