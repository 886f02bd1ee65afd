"""Every kind of task, fixed element, plate model and format. A new kind is one file, and one line here.

A line says where the kind is defined, as "module:name". That module is imported only when a design uses the kind,
so `d2fab validate` does not wait for torch.
"""

import inspect
import re
from importlib import import_module
from typing import Any, NamedTuple

from d2fab.errors import InputError

# By the key of [target] that asks for each.
TARGETS = {
    "matrix": "d2fab.tasks.linear_map:LinearMap",
    "spots": "d2fab.tasks.spots:Spots",
    "picture": "d2fab.tasks.picture:Picture",
    "fields": "d2fab.tasks.fields:Fields",
    "modes": "d2fab.tasks.modes:Modes",
    "image": "d2fab.tasks.image:Image",
}
CLASSIFIER = "d2fab.tasks.classifier:Classifier"  # a design without a [target]
DIGITAL_CLASSIFIER = "d2fab.tasks.digital:DigitalClassifier"  # a design with [unitary]

# By their `kind` in [[elements]].
ELEMENTS = {
    "lens": "d2fab.optics.elements.lens:PlacedLens",
    "stop": "d2fab.optics.elements.stop:PlacedStop",
    "window": "d2fab.optics.elements.window:PlacedWindow",
    "diffuser": "d2fab.optics.elements.diffuser:PlacedDiffuser",
    "mask": "d2fab.optics.elements.own_mask:PlacedMask",
}


class PlateModelKind(NamedTuple):
    """A plate model.

    Attributes:
        place: Where it is defined.
        has_depth: Whether it follows the light through the depth of the relief.
        corrects: For a model that is too slow for many objects, the quick one that its solves correct.
    """

    place: str
    has_depth: bool
    corrects: str | None = None


# By their name in `train.model` and `--model`, from the coarsest to the finest.
PLATE_MODELS = {
    "thin": PlateModelKind("d2fab.optics.plates.thin:Thin", has_depth=False),
    "thick": PlateModelKind("d2fab.optics.plates.multislice:Multislice", has_depth=True),
    "maxwell": PlateModelKind("d2fab.optics.plates.full_wave:Maxwell", has_depth=True, corrects="thick"),
}
MASK_MODEL = "thin"  # the one that every build is scored in
FINE_MODEL = "thick"  # the one that `check.thick` asks for
FULL_MODEL = "maxwell"  # the one that `check.maxwell` asks for

# By their table under [export], in the order in which they supply the headline figure.
FORMATS = {
    "stl": "d2fab.fab.stl.export:StlFormat",
    "gds": "d2fab.fab.gds.export:GdsFormat",
    "slm": "d2fab.fab.slm.export:SlmFormat",
}


def quick_model(name: str) -> str:
    """Return the plate model that carries the many objects, and the process errors, for the one of this name."""
    return PLATE_MODELS[name].corrects or name


def load(place: str) -> Any:
    """Import and return what a line of this file names.

    Raises:
        InputError: If there is no such module or name. An error inside the module is passed on as it is.
    """
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", place):
        raise registration_error(place, 'cannot be read; write "module:name", as the other lines do')
    module_name, name = place.split(":")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):  # the module exists, and imports one that does not
            raise
        raise registration_error(place, f"is not found: there is no module {error.name}; check its spelling") from None
    if not hasattr(module, name):
        raise registration_error(place, f"is not found: that module defines no {name}; check its spelling")
    return getattr(module, name)


def load_class(place: str, base: type) -> Any:
    """Import the class that a line of this file names.

    Raises:
        InputError: If it does not derive from `base`, or lacks a method that it must have.
    """
    kind = load(place)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise registration_error(place, f"is not a subclass of {base.__name__}; derive it from one")
    if inspect.isabstract(kind):
        missing = " and ".join(sorted(kind.__abstractmethods__))  # type: ignore[attr-defined]
        raise registration_error(place, f"lacks {missing}; define what is missing")
    return kind


def registration_error(place: str, problem: str) -> InputError:
    """Return the error for a registered kind that cannot be used as it is written."""
    return InputError(f"d2fab/design/kinds.py: {place} {problem}")
