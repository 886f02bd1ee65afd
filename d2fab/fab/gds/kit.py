"""The parts list and the assembly sheet of etched plates. order.txt is for the mask shop and the cleanroom."""

from collections.abc import Iterator
from dataclasses import replace

from d2fab.design.geometry import Geometry
from d2fab.design.units import short_length
from d2fab.fab.format import Job, outer_size
from d2fab.fab.gds import marks
from d2fab.fab.gds.chrome import APERTURE, STENCILS, StencilMask
from d2fab.fab.gds.die import Die, mask_name
from d2fab.fab.kit import bench
from d2fab.fab.kit.model import Item, Kit, Picture, Station
from d2fab.fab.kit.pictures import detector_map, front_view, side_view
from d2fab.fab.stl.accessories.stencils import open_area


def etched_kit(job: Job, die: Die, stencils: StencilMask | None) -> Kit:
    """Describe the files of [export.gds] as a bench."""
    stations = _stations(job, die)
    details = [_die_picture(die)] if die.settings.has_chrome else []
    return Kit(
        title="etched plates",
        items=tuple(_items(job, die, stencils)),
        steps=tuple(_steps(job, die, stencils)),
        stations=stations,
        overview=side_view(stations),
        details=(*details, detector_map(job.geometry, job.classes)),
        objects=tuple(_stencil_pictures(job, stencils)) if stencils else (),
    )


def _stations(job: Job, die: Die) -> tuple[Station, ...]:
    """Return the bench's stations, with the chrome masks at its two ends."""
    settings = die.settings
    first, *between, last = bench.plate_stations(job.design, job.geometry, 2 * die.half_size[1] * die.unit)
    if settings.surround is not False:
        between = [replace(each, foil="downstream") if each.has_relief else each for each in between]
    if settings.stencils:
        first = replace(first, face="chrome", foil="downstream")
    if settings.aperture:
        remark = "Its chrome faces the source."
        last = replace(last, name="aperture mask", tag="aperture", face="chrome", remark=remark, foil="upstream")
    return first, *between, last


def _items(job: Job, die: Die, stencils: StencilMask | None) -> Iterator[Item]:
    geometry = job.geometry
    settings = die.settings
    masks = ", ".join(map(mask_name, die.masks))
    if settings.wafer:
        yield Item("order", "photomask for all plates", len(die.masks), ("gds/wafer.gds",), masks)
    else:
        for number in range(1, geometry.layers + 1):
            yield Item("order", f"photomask for plate {number}", len(die.masks), (f"gds/layer_{number}.gds",), masks)
    if stencils:
        note = f"{stencils.recipe.count} test objects in chrome on glass, used as it comes"
        yield Item("order", "stencil mask", 1, (STENCILS,), note)
    if settings.aperture:
        note = f"{len(geometry.openings)} openings in chrome on glass, used as it comes"
        yield Item("order", "aperture mask", 1, (APERTURE,), note)
    width, height = (short_length(2 * half * die.unit) for half in die.half_size)
    sheet = ("gds/order.txt",) if settings.has_sheet else ()
    note = f"a die of {width} by {height}, etched up to {short_length(geometry.plate.top - geometry.plate.bottom)} deep"
    yield Item("order", "etched plate", geometry.layers, sheet, note)
    yield from _blanks(geometry, 1 if settings.wafer else geometry.layers)
    if settings.surround == "own":
        yield Item(
            "buy", "surround of your own", geometry.layers, note=f"opaque, with a window of {outer_size(geometry)}"
        )
    if settings.aperture:
        yield Item("buy", "lens", note="to image the aperture mask onto the detectors, such as a microscope objective")
    yield Item("buy", "mount", geometry.layers + 2, note="adjustable, for the object, each plate and the detectors")
    yield from bench.bought_items(job.design, geometry)


def _blanks(geometry: Geometry, count: int) -> Iterator[Item]:
    """Yield what gets etched: a wafer of the plates' own material, or a film of it on a substrate."""
    thickness = short_length(geometry.plate.top)
    if geometry.plate.substrate:
        yield from bench.substrates(geometry, count)
        note = f"{thickness} thick, on one face of the substrate, of {bench.material(geometry)}"
        yield Item("order", "film to be etched", count, note=note)
    else:
        note = f"{thickness} thick, polished on both faces, of {bench.material(geometry)}"
        yield Item("buy", "substrate", count, note=note)


def _steps(job: Job, die: Die, stencils: StencilMask | None) -> Iterator[str]:
    settings = die.settings
    order = " Point them to order.txt." if settings.has_sheet else ""
    yield f"Send this folder to the mask shop and the cleanroom.{order}"
    if settings.labels:
        yield "Sort the dies by their lettering: P1 is plate 1. It reads normally from the side of the relief."
    if settings.surround == "own":
        yield "Give each plate an opaque surround of your own. The figures count on it."
    yield "Mount the plates at the positions in the table, square to the beam, with each relief towards the detectors."
    if settings.has_chrome:
        yield (
            "Seen from the detectors, each die has cross hairs at every corner but the lower right. Line them up "
            "through the stack under a microscope."
        )
        yield "Cover the cross hairs, the marks and the lettering with opaque tape, since light passes through them."
    test_object = None
    if stencils:
        yield (
            "Mount the stencil mask on a stage, with its chrome towards plate 1, and centre a stencil on the plates' "
            "axis. Seen from the detectors, the stencils' numbers read normally, and run from the top left in rows of "
            f"{stencils.columns}. The stencils are {short_length(stencils.step * die.unit)} apart. Stop the beam down "
            "so that it lights only one, and not its number."
        )
        test_object = f"stencil 1, which shows class {job.class_name(job.test_pictures(1).labels[0])}"
    else:
        yield "Centre the object on the plates' axis."
    if settings.aperture:
        yield (
            "Mount the aperture mask with its chrome towards the source, and its openings centred on the axis. From "
            "behind, the word TOP above them reads normally. Cover that word. The light spreads in the "
            "glass, so image the openings onto a camera or the detectors with a lens."
        )
    else:
        shape = job.geometry.detectors[0].shape
        usual = f"Centre the detectors on the plates' axis. Read each detector's {shape} in the picture."
        yield bench.detector_step(job.design, job.geometry) or usual
    yield from bench.closing_steps(job.design, job.geometry, test_object)


def _stencil_pictures(job: Job, stencils: StencilMask) -> Iterator[Picture]:
    from shapely import box

    recipe = stencils.recipe
    chosen = job.test_pictures(recipe.count)
    half = 0.6 * max(recipe.window.width, recipe.window.height)
    openings = recipe.openings(chosen.pictures, bridged=False)
    for number, (opening, label) in enumerate(zip(openings, chosen.labels, strict=True), 1):
        chrome = box(-half, -half, half, half).difference(open_area(opening, recipe.window))
        yield front_view(f"stencil {number}: class {job.class_name(label)}", [("dark", chrome)])


def _die_picture(die: Die) -> Picture:
    """Draw the chrome of a die, with its window and its three sights."""
    from shapely import box, union_all

    right, top = (half * die.unit for half in die.half_size)
    window = box(-die.grid.width / 2, -die.grid.height / 2, die.grid.width / 2, die.grid.height / 2)
    half = marks.SIGHT_SIDE / 2 * die.line * die.unit
    centres = [(x * die.unit, y * die.unit) for x, y in die.sight_centres]
    sights = union_all([box(x - half, y - half, x + half, y + half) for x, y in centres])
    chrome = box(-right, -top, right, top).difference(window).difference(sights)
    caption = "A die from the detectors: chrome round the pixels, and windows with cross hairs at three corners."
    return front_view(caption, [("dark", chrome), ("pixels", window)])
