"""slm/README.txt: how to set up the bench and the driver."""

import math
import textwrap
from typing import Any

from d2fab.design.export.slm import Slm
from d2fab.design.geometry import Geometry
from d2fab.design.units import short_length, short_quantity
from d2fab.fab.slm.calibration import GreyScale, opposite_sign, read_response
from d2fab.fab.slm.fold import Fold
from d2fab.fab.slm.relays import relays_of

_PAPER_DISTANCE = 0.1  # metres from the panel to the tracing paper that shows the test grating
_ARRANGEMENTS = {
    "tiled": "All layers lie on one panel. The object, the panel, any mirror and the camera are parallel.",
    "zigzag": "Each layer has its own panel, and each panel faces the next. They, the object and the camera are "
    "parallel.",
    "splitters": "Each layer has its own panel, lit head on through a beam splitter: the light goes straight through "
    "it to the panel, and is reflected sideways by it on the way back. z is the unfolded path, as in air. "
    "Each splitter keeps at most a quarter of the light, which the report's powers leave out.",
    "transmissive": "Each layer has its own panel, and the light goes straight through them.",
}


def bench_note(name: str, geometry: Geometry, fold: Fold, settings: Slm, facts: dict[str, Any]) -> str:
    """Return the note's text. `facts` are those that report.json gets, so the two always agree."""
    sections = {
        f"{name}: frames for the modulator": _paragraphs(_driver(fold, settings), *facts["warnings"]),
        "First show the test grating": _paragraphs(*_grating_test(fold, settings, facts["test_grating"])),
        "The bench (see layout.svg)": f"{_paragraphs(*_bench(fold), _sizes(geometry))}\n\n{_positions(facts)}",
    }
    if relays := relays_of(fold, geometry):
        sections["Relay lenses"] = _paragraphs(*(relay.instruction() for relay in relays))
    return "\n\n".join(f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items()) + "\n"


def _driver(fold: Fold, settings: Slm) -> str:
    rows, cols = fold.device.pixels
    text = f"Show each frame pixel for pixel, {cols} by {rows}, with no scaling, gamma or colour management. "
    if settings.lut or settings.grey_2pi:
        text += "Your calibration is in the greys: keep the driver's own table as it was when you measured it. "
    else:
        text += f"The frames need a linear response, with {2**fold.device.bits / fold.device.stroke:.5g} greys a wave. "
    if settings.flatness:
        return text + "The flatness correction is in the frames. TURN THE DRIVER'S OWN OFF, or it is applied twice."
    return text + (
        "There is no flatness correction in the frames, so the driver must add its own. That moves the phase's wraps. "
        "The check allows for it as far as process.driver_correction says. For the best accuracy, turn it off, and "
        "build with its file as export.slm.flatness."
    )


def _grating_test(fold: Fold, settings: Slm, angles: dict[str, float]) -> list[str]:
    scale = GreyScale.of(fold.device)
    more_or_less = "more" if read_response(settings, scale, 0).direction > 0 else "less"
    right = short_quantity(_PAPER_DISTANCE * angles["right"], "m")
    up = short_quantity(_PAPER_DISTANCE * angles["up"], "m")
    if fold.arrangement == "splitters":
        side = "left"
        letter = "be reversed left to right, because the splitter mirrors it. If its arms point right"
    else:
        side = "right"
        letter = "read normally. If it is reversed left to right"
    return [
        f"The frames take a lighter grey to delay the light {more_or_less}. A driver's table can reverse that, and the "
        "network does not work with the wrong sign, so do not skip this test.",
        "Polarise the light along the axis that the panel modulates, here and in use. Light the whole of one panel, "
        "with no object, mirror or other panel in the way. Hold tracing paper square to the beam, "
        f"{short_length(_PAPER_DISTANCE)} after the panel, and look at its back. A dark letter F is left in the beam, "
        "and its light makes a bright F.",
        f"1. The F must {letter}, change export.slm.mirror. If it is upside down, change export.slm.flip_vertical.",
        f"2. The bright F must lie {right} to the {side} of the dark one, where its arms point, and {up} higher. The "
        "spot in the focus of a lens of that focal length moves as far. If it goes the opposite way, set "
        f"export.slm.sign={opposite_sign(settings, scale)}. If the dark F is faint, measure "
        "export.slm.grey_2pi or export.slm.lut.",
        "Give changed settings to `d2fab export`. With a flatness correction, build again instead: the flips and the "
        "sign move the wraps that the layers were trained for.",
    ]


def _bench(fold: Fold) -> list[str]:
    path = _ARRANGEMENTS[fold.arrangement]
    if fold.device.incidence:
        path += f" The beam meets them at {math.degrees(fold.device.incidence):.6g} deg, and walks towards +x."
    if any(fold.carrier_frequency):
        path += " The carrier turns the beam at every layer, and the positions follow its first order."
    view = "mirrored left to right from the report's drawing" if fold.camera_mirrored else "as the report draws them"
    return [
        path,
        "The origin is the centre of the first panel. The light comes to it along +z, and y is up. Looking from there "
        "back at the source, +x is to the right and the object appears as its picture does.",
        f"Seen from behind the camera's sensor, looking back along the beam, the detectors lie {view}. "
        "A camera made for a lens shows this view turned by half a turn.",
    ]


def _sizes(geometry: Geometry) -> str:
    return (
        f"The wavelength is {short_length(geometry.plate.wavelength)}. The object's whole picture is "
        f"{short_length(geometry.object_size)} across, and each detector is a {geometry.detectors[0].shape} of "
        f"{geometry.across_detector()}."
    ) + (
        " The light is read in the far field, so the camera's place below is that of a lens, with the sensor in its "
        "focal plane."
        if geometry.is_far
        else ""
    )


def _positions(facts: dict[str, Any]) -> str:
    """Return a table of every part's centre, in the order in which the light meets them."""
    lines = [f"{'centre, in mm':<14}{'x':>11}{'y':>11}{'z':>11}", _position("object", facts["object"])]
    for number, panel in enumerate(facts["panels"], 1):
        lines.append(_position(f"panel {number}", panel))
    for number, tile in enumerate(facts["tiles"], 1):
        in_frame = f"{tile['cols']} by {tile['rows']} pixels from column {tile['left']}, row {tile['top']}"
        lines.append(_position(f"layer {number}", tile, in_frame))
    mirror = facts.get("mirror")
    if mirror:
        size = f"{short_length(mirror['width'])} wide, over {short_length(mirror['least_height'])} high"
        lines.append(_position("mirror", mirror, size))
    lines.append(_position("camera", facts["camera"]))
    for detector in facts["detectors"]:
        sign = "+" if detector["sign"] > 0 else "-"
        lines.append(_position(f"class {detector['class']} {sign}", detector))
    return "\n".join(lines)


def _position(name: str, point: dict[str, Any], remark: str = "") -> str:
    millimetres = "".join(f"{1e3 * point[axis]:>11.4f}" for axis in "xyz")
    return f"{name:<14}{millimetres}   {remark}".rstrip()


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(textwrap.fill(text, 100, break_long_words=False) for text in texts)
