"""What every bench has, however its layers are made: a source, an object, detectors, and a first test."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from d2fab.design.geometry import Geometry
from d2fab.design.light import Light
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.kit.model import Item, Kit, Station
from d2fab.fab.kit.pictures import detector_map, side_view

SOURCE_POWER = "report.html gives the least power, and the detectors' noise that it is for"


def plain_kit(design: Design, geometry: Geometry, classes: Sequence[str], files: dict[str, str]) -> Kit:
    """Describe a bench of bare plates, which are made from these files. Each path comes with its purpose."""
    by_purpose: dict[str, list[str]] = {}
    for name, purpose in files.items():
        by_purpose.setdefault(purpose, []).append(name)
    made = [Item("make", name, 1, (name,), purpose) for purpose, names in by_purpose.items() for name in names]
    stations = plate_stations(design, geometry, geometry.grid.height)
    steps = (
        f"Make the plates from {material(geometry)}{', each on a substrate' if geometry.plate.substrate else ''}.",
        "Give each plate an opaque surround, so that light passes only through its pixels.",
        "Mount the parts at the positions in the table, centred on the beam and square to it.",
        *closing_steps(design, geometry),
    )
    items = (*made, *substrates(geometry, geometry.layers), *bought_items(design, geometry))
    return Kit("plates", items, steps, stations, side_view(stations), (detector_map(geometry, classes),))


def material(geometry: Geometry) -> str:
    """Describe the plates' material by its index."""
    plate = geometry.plate
    return f"a material of index {plate.n:.5g} and kappa {plate.kappa:.3g} at {short_length(plate.wavelength)}"


def substrates(geometry: Geometry, count: int, outline: str = "") -> Iterator[Item]:
    """Yield the design's [substrate], if it has one. `outline` says how large each piece must be."""
    plate = geometry.plate
    if plate.substrate:
        note = f"{plate.substrate.describe()} at {short_length(plate.wavelength)}, polished on both faces"
        yield Item("buy", "substrate", count, note=f"{note}; {outline}" if outline else note)


def bought_items(design: Design, geometry: Geometry) -> Iterator[Item]:
    """Yield the source, the fixed elements, the detectors, and what a task of several stages needs between them."""
    beam = _beam(design, geometry)
    has_least_power = geometry.camera or not is_read_whole(design)
    yield Item("buy", "source", note=f"{beam}; {SOURCE_POWER}" if has_least_power else beam)
    for element in geometry.elements:
        note = ", ".join(element.own_keys())
        yield Item("buy", f"{element.kind} {element.tag(design.elements)}", note=note)
    if geometry.elements:
        yield Item("buy", "mount for a fixed element", len(geometry.elements))
    if geometry.plate.n_medium != 1:
        yield Item("buy", "medium between the layers", note=f"of index {geometry.plate.n_medium:.5g}")
    if not design.task.is_one_stack:
        note = "each shows the frames of one layer, and has its screen from pinholes/"
        yield Item("buy", "modulator for the frames", geometry.layers, note=note)
    yield _readout(design, geometry)


def is_read_whole(design: Design) -> bool:
    """Tell whether a camera reads the light, and not a detector behind each opening."""
    return design.task.is_one_stack and not design.task.has_openings(design)


def _readout(design: Design, geometry: Geometry) -> Item:
    first = geometry.detectors[0]
    size = geometry.across_detector()
    if camera := geometry.camera:
        note = (
            f"{camera.grid.rows} by {camera.grid.cols} pixels of {size}, or blocks of finer ones; each holds "
            f"{camera.full_well:,.0f} electrons, with {camera.read_noise:g} of read noise and {camera.bits} bits"
        )
        return Item("buy", "camera", note=note)
    if is_read_whole(design):
        return Item("buy", "camera", note=f"to check the light on a square of {size}; a scanned detector also serves")
    shape = first.shape
    if first.line is not None:
        return Item(
            "buy", "detector", note=f"it reads a {shape} of {size} at each wavelength, in turn or as a spectrometer"
        )
    note = (
        f"each reads a {shape} of {size}; a camera, or one detector that is moved from {shape} to {shape}, also serves"
    )
    return Item("buy", "detector", len(geometry.openings), note=note)


def far_field_remark(geometry: Geometry) -> str:
    """Say where the far field is found."""
    return (
        f"The light at an angle θ lands f tan θ from the axis, in the focal plane of a lens of focal length f or on a "
        f"screen at a distance f of {short_length(geometry.gaps[-1])} or more."
    )


def detector_step(design: Design, geometry: Geometry) -> str | None:
    """Say how to mount what reads the light, unless that is a detector behind each opening of a flat mask."""
    if geometry.is_far:
        return f"Look at the far field. {far_field_remark(geometry)}"
    if is_read_whole(design):
        return "Put the camera's sensor at the last position in the table, centred on the beam."
    return None


def plate_stations(design: Design, geometry: Geometry, height: float) -> tuple[Station, ...]:
    """Return the object, the plates of this height, any fixed elements and the detectors."""
    *mounts, detectors = geometry.drawn(geometry.mounts())
    plate = geometry.plate
    remark = "Its relief faces the detectors."
    plates = [
        Station(
            f"plate {number}",
            str(number),
            z,
            plate.first_face,
            plate.overall_thickness,
            height,
            remark,
            has_relief=True,
        )
        for number, z in enumerate(mounts, 1)
    ]
    return with_ends(design, geometry, plates, detectors, height)


def with_ends(
    design: Design, geometry: Geometry, layers: Iterable[Station], detector_z: float, height: float
) -> tuple[Station, ...]:
    """Return the layers between the object and the detectors, with the fixed elements in their places."""
    places = zip(geometry.elements, design.hardware.element_positions(geometry), strict=True)
    elements = []
    for element, z in places:
        tag = element.tag(design.elements)
        face = "upstream face" if element.depth else "centre"
        elements.append(Station(f"{element.kind} {tag}", tag, z, face, element.depth, height, element.mounting_remark))
    remark = design.task.object_remark(geometry)
    last = Station("detectors", "detectors", detector_z, "sensitive face", 0, height)
    if geometry.is_far:
        last = replace(last, tag="far field", remark=far_field_remark(geometry), is_far=True)
    return (
        Station("object", "object", 0, "downstream face", 0, height, remark),
        *sorted([*layers, *elements], key=lambda station: station.z),
        last,
    )


def closing_steps(design: Design, geometry: Geometry, test_object: str | None = None) -> Iterator[str]:
    """Yield the steps from the light to the first test.

    Args:
        design: Says what the light must do.
        geometry: Its sizes and positions.
        test_object: Names a made object and its class, if the kit has one.
    """
    if geometry.elements:
        yield "Mount each fixed element at its position in the table, centred on the beam and square to it."
    yield f"Light the object's plane with {_beam(design, geometry)}."
    if not design.task.is_one_stack:
        yield "Show the frames of a sample, and compare the detectors' readings with those in report.html."
    elif not design.task.takes_stencils:
        several = design.input.dataset or design.task.input_count(geometry) > 1
        sent = "send in one input at a time, and " if several else ""
        yield f"First test: {sent}compare the light with that in report.html."
        if design.task.needs_listed_lines(design) and design.task.has_openings(design):
            yield "Each wavelength lights one detector. The source's list and the table have the same order."
    else:
        winner = "whose detector is the brightest"
        if geometry.camera:
            winner = "that head.py gives for the camera's frame, exposed until its brightest pixel is nearly full"
        if geometry.differential:
            winner = "whose two detectors, + and −, give the highest (P₊ − P₋) / (P₊ + P₋) of their powers"
        if geometry.detectors[0].line is not None:
            winner = "whose wavelength is the brightest, in the order of the source's list"
        first = test_object or "a test object of your own"
        yield (
            f"First test: put in {first}. The network's answer is the class {winner}. "
            "Try several objects, since even a perfect bench misreads some."
        )


def _spectrum(light: Light) -> str:
    if light.wavelengths:
        return "the wavelengths " + ", ".join(f"{short_length(own)} ({share:.0%})" for own, share in light.shares())
    words = f"wavelength {short_length(light.wavelength)}"
    if light.spectrum:
        shortest, *_, longest = (short_length(own) for own, _ in light.shares())
        return f"{words}, with the design's spectrum from {shortest} to {longest}"
    if light.bandwidth and light.is_band:
        return f"{words} and a full width of {light.bandwidth.share_of(light.wavelength):.1%} at half height"
    return words


def _beam(design: Design, geometry: Geometry) -> str:
    light = design.light
    words = f"a{' coherent' if light.is_coherent else ''} beam of {_spectrum(light)}"
    if not light.is_coherent:
        length = f"a coherence length of {short_length(light.coherence)}" if light.coherence else "no spatial coherence"
        words += f", with {length} at the object"
    if design.task.has_own_beams:
        return f"{words}, in the shape of each input. {design.task.object_remark(geometry).rstrip('.')}"
    if light.waist:
        words += f", with a 1/e² radius of {short_length(light.waist)} at the object"
    elif light.profile:
        words += ", with the profile of light.profile"
    else:
        words += f", even over the object's {short_length(geometry.object_size)}"
    if light.curvature:
        words += f", with a wavefront of radius {short_length(light.curvature)}"
    elif light.coherence:
        words += ", collimated"
    if any(light.tilt):
        x, y = map(math.degrees, light.tilt)
        words += f", tilted by {x:.4g} deg towards x and {y:.4g} deg towards y"
    return words
