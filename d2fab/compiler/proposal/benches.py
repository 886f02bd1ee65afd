"""The sizes of a bench, from its wavelength and the errors of its process. docs/geometry.md explains the rules.

Each kind of bench offers its candidates with the best first. The later ones are smaller, or need a larger printer.
"""

import decimal
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from d2fab.compiler.proposal.materials import Stock, stock_for
from d2fab.design.device import Device
from d2fab.design.export import Gds
from d2fab.design.grid import Grid
from d2fab.design.process import Process
from d2fab.design.sampling import connecting_distance
from d2fab.design.units import short_length
from d2fab.design.values import Context
from d2fab.fab.slm.rules import is_panel_wavelength
from d2fab.fab.stl.printers import PRESETS as PRINTERS

_PIXELS = (56, 48, 40)  # along a side. The last leaves a small margin round an object of 28.
_FINEST_PITCH = 0.53  # wavelengths: light then leaves at almost any angle, and finer pixels gain nothing
_PITCH_PER_SHIFT = 8  # a plate may be out of place by an eighth of a pixel
_FOCAL_DEPTH_PER_AXIAL = 2  # and along the beam, by half a pixel's depth of focus, which is pitch² / λ
_NEARLY_A_WAVELENGTH = 1.2  # a pitch up to this is cut to one wavelength, which has no higher orders
_WIDE_PITCH = 17  # wavelengths: the walls between such etched pixels scatter little, and are quick to simulate
_MOST_PHASE_NOISE = 0.45  # radians rms: each plate then scatters a fifth of the light
_MOST_BITS = 4  # 16 levels send 99% of the light where it is meant to go
_SHORTEST_GAP = 0.5  # of a plate's width, so that the light of a pixel need not leave at a grazing angle
_GAP_PER_THICKNESS = 4  # leaves room for the mounts
_WIDTH_PER_BASE = 50  # a thinner printed plate would warp
_WAFER = 500e-6
_LARGE_BEDS = (0.5, 1.0, 1.8)  # the sides of large filament printers, in metres
_PANEL = "holoeye-pluto-2"
_PANEL_PIXELS = 96  # along a side
_TILE_STEP = 3.6  # tile widths from one layer to the next, so that little of a layer's light meets the wrong tile


class Proportions(NamedTuple):
    """The sizes of the object and of the detectors.

    Attributes:
        object: As a share of a layer's width.
        field: The same, for the square that holds the detectors.
        detector: As a share of the step from one detector to the next.
    """

    object: float = 0.6
    field: float = 0.75
    detector: float = 0.75


_USUAL_PROPORTIONS = Proportions()
# A small object's light is hardly changed by the beam's error of pointing. It spreads to fill the layers, whose
# detail is then coarse beside the lines that crosstalk draws at each wrap.
_ON_A_PANEL = Proportions(object=0.3, field=0.83, detector=0.875)
# Likewise for wide etched pixels, where that detail is coarse beside the misalignment of the plates and their masks.
_ON_WIDE_PIXELS = Proportions(object=0.39, field=0.83, detector=0.85)
_WIDE_PIXELS = 72  # along a side
_QUICKLY = (
    'modes = 150  # with the next line, for a quick build; "auto" suits pictures with more detail\nbatch = 1500\n'
)
_FINE_PITCH = 0.75  # wavelengths: finer plates bear their errors only with all basis images, and are quick anyway
_SMOOTHLY = "smoothness = 0.05  # fine detail would go astray in the higher orders of wide pixels\n"
_WITH_MARGIN = """
[train.errors]  # those of the process, with a margin on the two that cost most
name = "lithography"
beam_tilt = "0.1 deg"
shift = "1.4 um"
"""
_FOR_ROUNDED_WALLS = """stencils = 0.95  # such coarse stencils differ much from their pictures

[train.errors]  # those of the process, with a margin. Each step takes a random part of the blur, half on average
name = "filament"
blur = "500 um"
shift = "380 um"
height_noise = "136 um"
index = 0.034
"""
_PANEL_STEPS = 1200  # each one meets another correction of the driver's


@dataclass(frozen=True)
class Bench:
    """A candidate for a proposal. Lengths are in metres.

    Attributes:
        grid: The pixels of each layer.
        gap: The length of every gap.
        made_of: The table [material] or [device], as text.
        levels: The lines of [layers] that give the levels, each ending in a line break.
        export: The format's table, as text.
        proportions: Of the object and the detectors.
        steps: Of training.
        training: The other lines of [train], and any tables within it, each ending in a line break.
    """

    grid: Grid
    gap: float
    made_of: str
    levels: str
    export: str
    proportions: Proportions = _USUAL_PROPORTIONS
    steps: int = 400
    training: str = ""


def benches(process_name: str, wavelength: float) -> Iterator[Bench]:
    """Yield the candidates for a process at a wavelength in metres. There are none if it cannot serve there."""
    process = Process.model_validate({"name": process_name}, context=Context(wavelength, Path()))
    kind = {"lithography": _etched, "slm": _panel}.get(process_name, _printed)
    return kind(process_name, process, wavelength)


def _printed(name: str, process: Process, wavelength: float) -> Iterator[Bench]:
    stock = stock_for(name, wavelength)
    if stock is None:
        return
    wave = wavelength / (stock.n_at(wavelength) - 1)  # the thickness that delays the light by one wave
    if math.tau * process.height_noise / wave > _MOST_PHASE_NOISE:
        return
    printer = PRINTERS[name]
    pitch = max(_steady_pitch(process, wavelength), printer.smallest_feature)
    bits = min(math.floor(math.log2(wave / process.layer_height)), _MOST_BITS)  # no step is under one print layer
    training = _training(pitch, wavelength)
    exports = ["[export.stl]"]
    if name == "filament":
        training += _FOR_ROUNDED_WALLS
        remark = "these parts need a large printer"
        exports += [f'[export.stl]\nbed = "{short_length(side)}"  # {remark}' for side in _LARGE_BEDS]
    for export in exports:
        for side in _PIXELS:
            grid = Grid(side, side, pitch)
            least_base = max(printer.thinnest_wall, grid.width / _WIDTH_PER_BASE)
            base = process.layer_height * math.ceil(least_base / process.layer_height - 1e-9)
            gap = _gap(grid, wavelength, base + wave)
            levels = _relief_lines("the base", base, bits)
            yield Bench(grid, gap, _material_table(stock), levels, export, training=training)


def _etched(name: str, process: Process, wavelength: float) -> Iterator[Bench]:
    stock = stock_for(name, wavelength)
    if stock is None:
        return
    wave = wavelength / (stock.n_at(wavelength) - 1)
    pitch = _steady_pitch(process, wavelength)
    export = "[export.gds]"
    if wave > Gds.model_fields["max_depth"].default:
        export += f'\nmax_depth = "{short_length(_rounded_up(wave))}"  # this needs deep reactive-ion etching'
    made_of = _material_table(stock)
    levels = _relief_lines("the wafer", _WAFER, _MOST_BITS)
    grids = [Grid(side, side, pitch) for side in _PIXELS]
    proportions = _USUAL_PROPORTIONS
    training = _training(pitch, wavelength)
    if pitch > wavelength:
        grids = [Grid(_WIDE_PIXELS, _WIDE_PIXELS, max(pitch, _rounded_up(_WIDE_PITCH * wavelength)))]
        proportions = _ON_WIDE_PIXELS
        training += _WITH_MARGIN
    for grid in grids:
        gap = _gap(grid, wavelength, _WAFER + wave)
        for wafer in ('\nwafer = "100 mm"  # all plates share one set of masks', ""):
            yield Bench(grid, gap, made_of, levels, export + wafer, proportions, training=training)


def _panel(name: str, process: Process, wavelength: float) -> Iterator[Bench]:
    if not is_panel_wavelength(wavelength):
        return
    device = Device.model_validate({"name": _PANEL}, context=Context(wavelength, Path()))
    pitch = device.pitch * math.ceil(_steady_pitch(process, wavelength) / device.pitch - 1e-9)
    grid = Grid(_PANEL_PIXELS, _PANEL_PIXELS, pitch)
    gap = _rounded_up(connecting_distance(grid, wavelength))
    step = pitch * round(_TILE_STEP * grid.cols)
    made_of = (
        "[device]\n"
        f'name = "{_PANEL}"  # for another panel, keep layers.pitch a whole number of its pixels\n'
        f'incidence = "{math.degrees(math.asin(step / gap)):.6g} deg"  # takes the beam from one layer to the next'
    )
    export = "[export.slm]\ntiled = true  # all layers lie on one panel, which faces a mirror"
    yield Bench(grid, gap, made_of, "", export, _ON_A_PANEL, _PANEL_STEPS, _SMOOTHLY)


def _training(pitch: float, wavelength: float) -> str:
    """Return the lines of [train] that plates of this pitch need."""
    if pitch < _FINE_PITCH * wavelength:
        return ""
    return _QUICKLY + _SMOOTHLY if pitch > wavelength else _QUICKLY


def _steady_pitch(process: Process, wavelength: float) -> float:
    """Return the finest pitch that is of use, and that the process's blur and misalignment leave working."""
    sideways = _PITCH_PER_SHIFT * max(process.shift, process.blur, process.overlay)
    along_the_beam = math.sqrt(_FOCAL_DEPTH_PER_AXIAL * process.axial * wavelength)
    pitch = _rounded_up(max(_FINEST_PITCH * wavelength, sideways, along_the_beam))
    return _rounded_down(wavelength) if wavelength < pitch <= _NEARLY_A_WAVELENGTH * wavelength else pitch


def _gap(grid: Grid, wavelength: float, thickness: float) -> float:
    """Return the gap between layers this thick, in which every pixel lights the whole next layer."""
    for_the_light = max(connecting_distance(grid, wavelength), _SHORTEST_GAP * grid.width)
    return _rounded_up(max(for_the_light, _GAP_PER_THICKNESS * thickness))


def _material_table(stock: Stock) -> str:
    return f"[material]\n{stock.table()}"


def _relief_lines(base_word: str, base: float, bits: int) -> str:
    return (
        f'thickness = ["{short_length(base)}", "auto"]  # {base_word}, and one wave of relief on it\n'
        f"bits = {bits}  # {2**bits} levels\n"
    )


def _rounded_up(length: float) -> float:
    """Round a length up to two digits."""
    return float(decimal.Context(2, decimal.ROUND_UP).create_decimal(f"{length:.9g}"))


def _rounded_down(length: float) -> float:
    """Round a length down to two digits."""
    return float(decimal.Context(2, decimal.ROUND_DOWN).create_decimal(f"{length:.9g}"))
