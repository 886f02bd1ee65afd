"""The names of the files in a build's folder bench/, which say what to expect on the bench."""

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.exports import format_named

FOLDER = "bench"
ALIGNMENT = f"{FOLDER}/alignment.html"
EXPECTED = f"{FOLDER}/expected.csv"
SHEET = f"{FOLDER}/readings.csv"

_OBJECTS_PER_CLASS = 6
_FEWEST_OBJECTS = 30  # a fit to two detectors needs about so many
_MOST_OBJECTS = 60
_PICTURED_OBJECTS = 10


def stencil_names(design: Design, geometry: Geometry) -> list[str]:
    """Name the stencils that the headline's format writes."""
    headline = format_named(design.hardware.headline_format(design))
    recipe = headline.cutting_recipe(design, geometry) if headline.accessories(design, geometry).stencils else None
    return [f"stencil_{number + 1}" for number in range(recipe.count if recipe else 0)]


def input_names(design: Design, geometry: Geometry) -> list[str]:
    """Name a task's fixed inputs, which stand in the place of objects. A task with a data set has none."""
    return [f"input_{number + 1}" for number in range(design.task.input_count(geometry))]


def picture_names(design: Design, geometry: Geometry) -> list[str]:
    """Name the training pictures that stand in for stencils, on a bench that has neither those nor fixed inputs."""
    if stencil_names(design, geometry) or input_names(design, geometry):
        return []
    for_readings = min(max(_OBJECTS_PER_CLASS * geometry.classes, _FEWEST_OBJECTS), _MOST_OBJECTS)
    count = for_readings if has_readings(design, geometry) else _PICTURED_OBJECTS
    return [f"object_{number + 1}" for number in range(count)]


def pictured_names(design: Design, geometry: Geometry) -> list[str]:
    """Name the objects that get an expected camera picture."""
    others = input_names(design, geometry) or picture_names(design, geometry)
    return stencil_names(design, geometry) or others[:_PICTURED_OBJECTS]


def has_readings(design: Design, geometry: Geometry) -> bool:
    """Tell whether a table can hold the measurements: of detectors with openings, or of a hybrid network's pixels."""
    return design.task.has_openings(design) or geometry.camera is not None


def expected_picture(name: str) -> str:
    """Return the path of an object's expected camera picture."""
    return f"{FOLDER}/expected_{name}.png"


def bench_files(design: Design, geometry: Geometry) -> dict[str, str]:
    """Return every path with its purpose. There are none without an assembly sheet, or with changing diffusers."""
    headline = format_named(design.hardware.headline_format(design))
    if not (design.task.is_one_stack and headline.settings(design).assembly_sheet) or geometry.has_varying_elements:
        return {}
    tables = {
        SHEET: "An empty table of readings, to fill in for `d2fab compare` and `d2fab calibrate`.",
        EXPECTED: "What each detector should read for each object, as a share of the source's power.",
    }
    pictures = map(expected_picture, pictured_names(design, geometry))
    own_objects = (f"{FOLDER}/{name}.png" for name in picture_names(design, geometry))
    return {
        ALIGNMENT: "How to align the bench, with the light to expect at each step.",
        **(tables if has_readings(design, geometry) else {}),
        **dict.fromkeys(pictures, "What a camera in the place of the detectors should see."),
        **dict.fromkeys(own_objects, "Training pictures, to show as objects."),
    }
