"""The parts list and the assembly sheet of modulators."""

import math
from collections.abc import Iterator, Sequence

from d2fab.design.units import short_length
from d2fab.fab.format import Job
from d2fab.fab.kit import bench
from d2fab.fab.kit.model import Item, Kit, Picture, Station
from d2fab.fab.kit.pictures import detector_map, side_view
from d2fab.fab.slm.fold import Fold
from d2fab.fab.slm.relays import Relay, relays_of


def bitmap_kit(job: Job, names: Sequence[str]) -> Kit:
    """Describe a row of modulators that show plain bitmaps. `names` are their paths, without suffixes."""
    geometry = job.geometry
    grid = geometry.grid
    pixels = f"{grid.cols} by {grid.rows} pixels of {short_length(grid.pitch)}"
    note = f"transmissive, phase only, over one wave, with at least {pixels}"
    items = (
        *_pictures_to_show(names, "bitmap"),
        Item("buy", "light modulator", geometry.layers, note=note),
        Item("buy", "opaque surround", geometry.layers, note="with a window as large as the bitmap"),
        *bench.bought_items(job.design, geometry),
    )
    steps = (
        "Calibrate each modulator, so that its greys give the delays that report.html lists for these files.",
        "Mount the modulators at the positions in the table, centred on the beam. Shade all but the bitmap's pixels.",
        f"Show each bitmap with pixels of {short_length(grid.pitch)}, and with no gamma or colour management. Unless "
        "you had the files flipped, each looks as its file does when it is seen from the detectors.",
        "Put the object at the first position in the table.",
        bench.detector_step(job.design, geometry) or "Put the detectors at the last position in the table.",
        *bench.closing_steps(job.design, geometry),
    )
    stations = _stations(job, "modulator")
    return Kit("modulators", items, steps, stations, side_view(stations), (detector_map(geometry, job.classes),))


def panel_kit(job: Job, names: Sequence[str], fold: Fold, layout: str) -> Kit:
    """Describe the bench of a known panel. `names` are the frames' paths, and `layout` is the text of layout.svg."""
    geometry = job.geometry
    relays = relays_of(fold, geometry)
    steps = (
        "Set up the driver as README.txt says, and show the test grating first. It tells whether the sign and the "
        "flips are right, and the network does not work if they are not.",
        "Place the parts as the picture shows. README.txt lists the x, y and z of each, and the table below gives "
        "the lengths along the beam.",
        *(relay.instruction() for relay in relays),
        *([f"Look at the far field. {bench.far_field_remark(geometry)}"] if geometry.is_far else []),
        "Turn the polariser to the axis that the panel modulates.",
        "Show each frame pixel for pixel, with no scaling, gamma or colour management.",
        *bench.closing_steps(job.design, geometry),
    )
    return Kit(
        title="a modulator's panel",
        items=(
            *_pictures_to_show(names, "frame"),
            *_panel_items(fold, relays),
            *bench.bought_items(job.design, geometry),
        ),
        steps=steps,
        stations=_stations(job, "layer"),
        overview=Picture("The bench, to scale, as in layout.svg.", layout[layout.index("<svg") :]),
        details=(detector_map(geometry, job.classes),),
    )


def _pictures_to_show(names: Sequence[str], word: str) -> Iterator[Item]:
    for number, name in enumerate(names, 1):
        yield Item("show", f"{word} {number}", 1, (f"{name}.png", f"{name}.bmp"), "whichever your driver takes")


def _panel_items(fold: Fold, relays: Sequence[Relay]) -> Iterator[Item]:
    device = fold.device
    rows, cols = device.pixels
    note = f"{device.name or 'phase only'}, {cols} by {rows} pixels of {short_length(device.pitch)}"
    if device.incidence:
        note += f", lit at {math.degrees(device.incidence):.4g} deg"
    yield Item("buy", "panel", len(fold.panels), note=note)
    yield Item("buy", "polariser")
    if fold.mirror:
        note = f"flat, {short_length(fold.mirror.width)} wide, {short_length(fold.mirror.distance)} from the panel"
        yield Item("buy", "mirror", note=note)
    if fold.arrangement == "splitters":
        yield Item("buy", "beam splitter", len(fold.panels), note="non-polarising, one before each panel")
    for relay in relays:
        note = f"achromat, f = {short_length(relay.focal_length)}, {short_length(relay.diameter)} across"
        yield Item("buy", f"relay lens for the {relay.part}", 2, note=note)


def _stations(job: Job, word: str) -> tuple[Station, ...]:
    """A modulator has no thickness, so it stands at the plane of the thin model."""
    height = job.geometry.grid.height
    *planes, detectors = job.geometry.drawn(job.geometry.planes())
    layers = [Station(f"{word} {number}", str(number), z, "pixels", 0, height) for number, z in enumerate(planes, 1)]
    return bench.with_ends(job.design, job.geometry, layers, detectors, height)
