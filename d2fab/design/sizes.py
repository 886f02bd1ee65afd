"""The table of sizes that `d2fab validate` prints."""

from d2fab.design.disk import disk_bytes
from d2fab.design.full_wave.cost import Cost
from d2fab.design.full_wave.counts import most_solves, solves_in_training
from d2fab.design.geometry import Geometry
from d2fab.design.process import PROCESS_WORDS
from d2fab.design.schema import Design
from d2fab.design.spectra.scope import light_sizes
from d2fab.design.units import short_length


def size_table(design: Design, geometry: Geometry, memory_bytes: int) -> dict[str, str]:
    """Return the figures that follow from a design, as text by label, in the order in which they are printed."""
    hardware = design.hardware
    methods = geometry.named_methods if len(set(geometry.named_methods)) > 1 else geometry.methods[:1]
    return {
        **hardware.sizes(geometry),
        **light_sizes(design, geometry),
        **_elements(design),
        "length": _length(geometry),
        "detectors": _detectors(design, geometry),
        **_process(design),
        **hardware.model_sizes(design),
        **_solves(design, geometry),
        "propagation": ", ".join(methods),
        "memory": f"about {memory_bytes / 1e9:.1f} GB",
        "disk": f"up to about {disk_bytes(design, geometry) / 1e6:,.0f} MB",
        **design.task.sizes(design, geometry),
    }


def _length(geometry: Geometry) -> str:
    length = short_length(geometry.hardware.positions(geometry)[-1])
    if geometry.is_far:
        return f"the far field is in a lens's focal plane, or beyond {short_length(geometry.gaps[-1])}"
    return f"{length} from the object to the detectors"


def _detectors(design: Design, geometry: Geometry) -> str:
    size = geometry.across_detector()
    outputs = f"{geometry.classes} {design.task.output_word}"
    if camera := geometry.camera:
        pixels = f"{camera.grid.rows} x {camera.grid.cols} pixels of {size}"
        return f'a camera of {pixels}, with the head "{design.detectors.head}" for {outputs}'
    if design.detectors.scheme == "spectral":
        return f"one of {size}, read at a wavelength for each of {outputs}"
    if design.task.is_one_stack and not design.task.has_openings(design):
        return f"a camera, on a square of {size}"
    return f"{len(geometry.detectors)} of {size} for {outputs}"


def _process(design: Design) -> dict[str, str]:
    """Say which process the design is judged by, and whether that was assumed."""
    if not design.task.has_yield:
        return {}
    words = PROCESS_WORDS[design.suited_process]
    if design.process.name:
        return {"process": words}
    assumed = f"{words}, assumed for any error that [process] leaves out"
    if design.suited_process == "resin":
        assumed += '; process.name = "resin" adds those of a usual beam, object and detectors'
    return {"process": assumed}


def _solves(design: Design, geometry: Geometry) -> dict[str, str]:
    """Say how often Maxwell's equations will be solved, and how long that takes."""
    in_training = solves_in_training(design, geometry)
    in_check = most_solves(design, geometry, design.check.maxwell)
    if not (in_training or in_check):
        return {}
    up_to = "up to " if design.check.maxwell is True else ""
    wait = Cost.of(geometry).duration(in_training + in_check)
    return {"Maxwell": f"{in_training} solves in training and {up_to}{in_check} for the headline, in {wait}"}


def _elements(design: Design) -> dict[str, str]:
    """List the fixed elements under the numbers that messages give them."""
    return {f"element {number}": element.summary() for number, element in enumerate(design.elements, start=1)}
