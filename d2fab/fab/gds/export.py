"""The format of [export.gds]: etch masks, and dose maps for greyscale writers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.gds import Gds
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design
from d2fab.design.scope import has_aperture_plate
from d2fab.design.units import format_length, short_length
from d2fab.design.values import KeyProblem
from d2fab.errors import InputError
from d2fab.fab import objects
from d2fab.fab.format import (
    Accessories,
    Format,
    Job,
    Pinholes,
    ReadBack,
    Surround,
    blaming_key,
    layer_names,
    mirror_note,
)
from d2fab.fab.gds import arrays, chrome, greyscale, masks, pinholes, rules
from d2fab.fab.gds.database import USUAL_UNIT, database_unit, rounding
from d2fab.fab.gds.depth import depth_response
from d2fab.fab.gds.die import Die
from d2fab.fab.gds.facts import grey_facts, mask_facts
from d2fab.fab.gds.kit import etched_kit
from d2fab.fab.gds.order import order_sheet
from d2fab.fab.gds.wafer import Wafer
from d2fab.fab.kit.model import Kit
from d2fab.fab.stl.accessories.cutting import Mask
from d2fab.fab.stl.accessories.stencils import Recipe, check_encoding

_WAFER = "gds/wafer.gds"
_SHEET = "gds/order.txt"
_IN_THE_BORDER = ("marks", "labels", "surround", "dicing")


class GdsFormat(Format[Gds]):
    """Binary etch masks for each plate and, if the design asks for them, a wafer and greyscale dose maps."""

    settings_table = Gds
    processes = ("lithography",)

    def kit(self, job: Job) -> Kit:
        """Describe what to order and to buy, and how to put it together."""
        die, _ = die_and_wafer(job.design, job.geometry)
        return etched_kit(job, die, _stencil_mask(job.design, job.geometry))

    def with_kit(self, design: Design, geometry: Geometry, has_pictures: Callable[[], bool]) -> Gds:
        """Add the marks, the labels, the chrome surround and the dicing line, if there is room for them.

        The masks of the apertures and of the stencils come too, unless the plates themselves cannot be etched.
        """
        asked = self.settings(design)
        kit = asked.without_open_parts()
        marked = _with_marks(asked)
        if marked.mark_width >= _least_mark_width(asked) and self.can_write(
            self.with_settings(design, marked), geometry
        ):
            kit = marked
        bare = self.with_settings(design, asked.without_open_parts())
        can_be_etched = self.can_write(bare, geometry) and not any(self.violations(bare, geometry, None))
        if not (can_be_etched and design.task.is_one_stack):
            return kit
        if asked.aperture == "auto" and has_aperture_plate(design):
            trial = kit.model_copy(update={"aperture": True})
            die, _ = die_and_wafer(self.with_settings(design, trial), geometry)
            kit = kit if any(chrome.violations(die, geometry)) else trial
        if asked.stencils == "auto" and design.task.takes_stencils and not design.input.colour:
            trial = kit.model_copy(update={"stencils": True})
            if self.can_write(self.with_settings(design, trial), geometry) and has_pictures():
                kit = trial
        return kit

    def check_writable(self, design: Design, geometry: Geometry) -> None:
        """Refuse a layout that no database unit holds, a bias that wipes it out, and dies that do not fit."""
        die, wafer = die_and_wafer(design, geometry)
        settings = die.settings
        with blaming_key("layers.pitch"):
            database_unit(die.grid)
        with blaming_key(_key_of_outermost(settings)):
            bias = abs(die.bias)  # this chooses the unit for the whole layout
        if 2 * bias >= die.pixel:
            problem = f"would wipe out pixels or gaps; stay under half the pitch, {short_length(die.grid.pitch / 2)}"
            raise KeyProblem("export.gds.bias", problem)
        if settings.has_marks and die.line < 2 * bias + 2:
            least = short_length((2 * bias + 2) * die.unit)
            problem = f"the bias or the grid would wipe out the marks; give over {least}"
            raise KeyProblem("export.gds.mark_width", problem)
        if wafer:
            wafer.check_fit()
        if settings.greyscale:
            greyscale.subdivision(settings, die.grid)
        stencils = _stencil_mask(design, geometry)
        if stencils:
            check_encoding(design, "export.gds.stencils")
            stencils.check_fit()

    def check_inputs(self, design: Design, geometry: Geometry) -> None:
        """Refuse a depth curve that cannot be used."""
        settings = self.settings(design)
        if settings.greyscale:
            depth_response(settings, geometry.plate)

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of lengths that the database grid moves, and of keys that do nothing."""
        die, _ = die_and_wafer(design, geometry)
        yield from _grid_advice(die)
        yield from _idle_keys(die)

    def violations(self, design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
        """Give what a mask shop or a cleanroom cannot make."""
        die, _ = die_and_wafer(design, geometry)
        yield from rules.violations(die, geometry, levels)
        yield from chrome.violations(die, geometry)

    def accessories(self, design: Design, geometry: Geometry) -> Accessories:
        """Return the chrome stencils, if the design has them."""
        stencils = _stencil_mask(design, geometry)
        return Accessories(stencils=True, cutting=repr(stencils.recipe)) if stencils else Accessories()

    def cutting_recipe(self, design: Design, geometry: Geometry) -> Recipe:
        """Return how pictures become chrome on glass."""
        return chrome.chrome_recipe(design, geometry)

    def read_stencils(self, folder: Path, design: Design, geometry: Geometry) -> list[tuple[str, Mask]]:
        """Read all stencils from their one mask."""
        stencils = _stencil_mask(design, geometry)
        return [(chrome.STENCILS, opening) for opening in stencils.read(folder)] if stencils else []

    def bears_name(self, design: Design, geometry: Geometry) -> bool:
        """Say yes, since the labels and the order sheet show the design's name."""
        return True

    def files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """List the layouts, their copies as OASIS, the dose maps and the order sheet."""
        settings = self.settings(design)
        mirrored = mirror_note(settings)
        fate = "etched" if settings.tone == "clear" else "kept"
        purpose = f"For lithography: the etch masks of one plate. Layer k is mask k, and its polygons are {fate}."
        purposes = dict.fromkeys(_mask_names(geometry), purpose + mirrored)
        if settings.wafer:
            purposes[_WAFER] = "For lithography: the masks of all plates on one substrate." + mirrored
        if settings.level_layers:
            purpose = "For a greyscale writer: one plate, whose layer k is k steps deep."
            purposes |= dict.fromkeys(_level_names(geometry), purpose + mirrored)
        if settings.aperture is True:
            purposes[chrome.APERTURE] = "For a chrome mask: an opening for each detector." + mirrored
        if settings.stencils is True:
            purposes[chrome.STENCILS] = "For a chrome mask: a test object of each class." + mirrored
        if settings.oasis:
            purposes |= {name.replace(".gds", ".oas"): f"{purpose} As OASIS." for name, purpose in purposes.items()}
        if settings.greyscale:
            for suffix in greyscale.suffixes(settings):
                purpose = f"For a greyscale writer: the dose map of one plate, as {suffix[1:].upper()}."
                purposes |= dict.fromkeys(_dose_map_names(geometry, suffix), purpose + mirrored)
        if settings.stencils is True:
            purposes[objects.copy_name(self.name)] = objects.PURPOSE
        if settings.has_sheet:
            purposes[_SHEET] = "The order sheet for the mask shop and the cleanroom."
        return purposes

    def write(self, folder: Path, job: Job) -> dict[str, Any]:
        """Write the files, and return what an order must state."""
        geometry = job.geometry
        die, wafer = die_and_wafer(job.design, geometry)
        settings = die.settings
        for number, (name, levels) in enumerate(zip(_mask_names(geometry), job.levels, strict=True), 1):
            masks.write_masks(folder / name, die, levels, number)
        if wafer:
            masks.write_wafer(folder / _WAFER, wafer, job.levels)
        if settings.level_layers:
            for name, levels in zip(_level_names(geometry), job.levels, strict=True):
                masks.write_level_layers(folder / name, die, levels)
        facts = mask_facts(die, wafer, geometry.plate, job.levels)
        if settings.greyscale:
            facts["greyscale"] = _write_dose_maps(folder, job, die)
        if settings.aperture:
            chrome.write_aperture(folder, die, geometry)
        stencils = _stencil_mask(job.design, geometry)
        if stencils:
            facts["stencils"] = _write_stencils(folder, job, stencils)
        if settings.has_sheet:
            (folder / _SHEET).write_text(order_sheet(die, geometry, facts), encoding="utf-8", newline="\n")
        return facts

    def read(self, folder: Path, design: Design, geometry: Geometry) -> ReadBack:
        """Etch the plates with their masks, and check that every other file shows the same levels.

        Where there are dose maps, the thickness is theirs, through the depth curve.
        """
        die, wafer = die_and_wafer(design, geometry)
        levels = np.stack([masks.read_masks(folder / name, die) for name in _mask_names(geometry)])
        if wafer:
            _require_same(folder / _WAFER, masks.read_wafer(folder / _WAFER, wafer), levels)
        if die.settings.level_layers:
            for name, expected in zip(_level_names(geometry), levels, strict=True):
                _require_same(folder / name, masks.read_level_layers(folder / name, die), expected)
        if die.settings.aperture:
            chrome.check_aperture(folder, die, geometry)
        if die.settings.greyscale:
            thickness = _read_dose_maps(folder, geometry, die.settings, levels)
        else:
            thickness = geometry.plate.thickness(levels)
        return ReadBack(thickness, missing_surround=self.missing_surround(design, geometry))

    def missing_surround(self, design: Design, geometry: Geometry) -> Surround | None:
        """Return the chrome, if the design says that the dies have none. Their borders are then clear frames."""
        die, _ = die_and_wafer(design, geometry)
        if die.settings.surround is not False:
            return None
        side = max(geometry.grid.width, geometry.grid.height) + 2 * die.border
        return Surround(side, framed=die.border > 0, in_beam=design.target is None)

    def pinhole_suffixes(self, design: Design) -> dict[str, str]:
        """Name one mask for each screen."""
        return {".gds": "The pinholes, for a chrome mask: the polygons are opaque."}

    def write_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry, is_open: Pinholes) -> None:
        """Draw the pixels that are shut."""
        pinholes.write_screen(stem.with_suffix(".gds"), geometry.grid, is_open)

    def read_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry) -> Pinholes:
        """Find the pixels that no polygon covers."""
        return pinholes.read_screen(stem.with_suffix(".gds"), geometry.grid)


def die_and_wafer(design: Design, geometry: Geometry) -> tuple[Die, Wafer | None]:
    """Return the die that each plate gets, and the wafer that holds them all if the design has one."""
    settings = design.export.gds or Gds()
    die = Die(design.name, geometry.grid, geometry.plate.bits, settings, design.layers.cell)
    wafer = Wafer(die, geometry.layers, settings.wafer) if settings.wafer else None
    return die, wafer


def _stencil_mask(design: Design, geometry: Geometry) -> chrome.StencilMask | None:
    die, _ = die_and_wafer(design, geometry)
    return chrome.StencilMask(die, chrome.chrome_recipe(design, geometry)) if die.settings.stencils else None


def _write_stencils(folder: Path, job: Job, mask: chrome.StencilMask) -> dict[str, Any]:
    recipe = mask.recipe
    chosen = job.test_pictures(recipe.count)
    chosen.save(folder / objects.copy_name("gds"))
    mask.write(folder, recipe.openings(chosen.pictures, bridged=False))
    return {
        "pictures": chosen.numbers.tolist(),
        "classes": chosen.labels.tolist(),
        "threshold": recipe.threshold,
        "columns": mask.columns,
        "step": round(mask.step * mask.die.unit, 3),
    }


def _with_marks(asked: Gds) -> Gds:
    """Return the settings with the border's open parts drawn, in bars that are wide enough for the rules."""
    parts: dict[str, object] = {key: True for key in asked.open_parts() if key in _IN_THE_BORDER}
    if parts and not asked.has_marks and "mark_width" not in asked.model_fields_set:
        parts["mark_width"] = max(asked.mark_width, _least_mark_width(asked))
    return asked.model_copy(update=parts).without_open_parts()


def _least_mark_width(settings: Gds) -> float:
    """Return the narrowest bar that keeps to the rules once the bias is applied."""
    return max(settings.min_width, settings.min_space) + 2 * abs(settings.bias)


def _mask_names(geometry: Geometry) -> list[str]:
    return layer_names("gds", ".gds", geometry)


def _level_names(geometry: Geometry) -> list[str]:
    return layer_names("gds", ".gds", geometry, "levels")


def _dose_map_names(geometry: Geometry, suffix: str) -> list[str]:
    return layer_names("gds", suffix, geometry, "grey")


def _key_of_outermost(settings: Gds) -> str:
    """Return the key that decides how far the layout reaches."""
    if settings.wafer:
        return "export.gds.wafer"
    return "export.gds.border" if settings.has_border else "export.gds.bias"


def _grid_advice(die: Die) -> Iterator[str]:
    unit = format_length(die.unit)
    if die.unit != USUAL_UNIT:
        cause = "32-bit coordinates would overflow" if die.unit > USUAL_UNIT else "the pixels' edges are off the grid"
        yield f"export.gds: the database unit is {unit}, since at the usual 1 nm {cause}; tell the mask shop"
    moved = rounding(np.concatenate(die.grid.edges()), die.unit)
    if moved:
        yield (
            f"export.gds: the pixels' edges are off the database grid of {unit}, and move by up to "
            f"{short_length(moved)}; a layers.pitch that is a multiple of {format_length(2 * die.unit)} is exact"
        )
    if not all(arrays.on_the_grid(die)):
        yield (
            f"export.gds: the period of layers.cell is off the database grid of {unit}, so its copies differ and are "
            f"each written out; a layers.pitch that is a multiple of {format_length(2 * die.unit)} gives smaller files"
        )
    if rounding(die.settings.bias, die.unit):
        written = f"{die.bias * die.unit * 1e9:.10g} nm"
        yield f"export.gds.bias: is off the database grid of {unit}, and is written as {written}"


def _idle_keys(die: Die) -> Iterator[str]:
    """Warn of keys that need another, which is not set."""
    settings = die.settings
    if settings.has_marks and not settings.marks and len(die.masks) > 1:
        yield "export.gds.marks: is off, so the later masks have nothing to be aligned to"
    if not settings.greyscale and (settings.depth_curve or settings.grey_pixel or settings.grey_bits != 8):
        yield "export.gds.greyscale: is off, so depth_curve, grey_bits and grey_pixel do nothing; set it to true"
    if settings.wafer_shape != "round" and not settings.wafer:
        yield 'export.gds.wafer: is not given, so wafer_shape does nothing; give the side, such as "100 mm"'


def _write_dose_maps(folder: Path, job: Job, die: Die) -> dict[str, Any]:
    plate = job.geometry.plate
    response = depth_response(die.settings, plate)
    greys = response.greys(plate)
    for suffix in greyscale.suffixes(die.settings):
        for name, levels in zip(_dose_map_names(job.geometry, suffix), job.levels, strict=True):
            greyscale.write_bitmap(folder / name, greys[levels], die.settings, die.grid)
    return grey_facts(die, plate, response)


def _read_dose_maps(folder: Path, geometry: Geometry, settings: Gds, levels: NDArray) -> NDArray[np.float64]:
    """Return the thickness that the dose maps make. They must show these levels, which the masks hold."""
    plate = geometry.plate
    response = depth_response(settings, plate)
    greys = response.greys(plate)
    thickness = np.empty(levels.shape)
    for suffix in greyscale.suffixes(settings):
        for index, name in enumerate(_dose_map_names(geometry, suffix)):
            with masks.blaming_file(folder / name):
                found = greyscale.read_bitmap(folder / name, settings, geometry.grid)
            _require_same(folder / name, found, greys[levels[index]])
            thickness[index] = plate.top - response.depths[found]
    return thickness


def _require_same(path: Path, found: NDArray, expected: NDArray) -> None:
    count = int(np.count_nonzero(found != expected))
    if count:
        pixels = "pixel" if count == 1 else "pixels"
        with masks.blaming_file(path):
            raise InputError(f"differs from the plates' masks in {count:,} {pixels}")
