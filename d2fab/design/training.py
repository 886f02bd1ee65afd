"""Deciding what [train] leaves to "auto". The defaults train for the part that will be made, on a real bench."""

from d2fab.design.geometry import Geometry
from d2fab.design.process import Process
from d2fab.design.schema import Design, Train
from d2fab.design.values import KeyProblem

_SMOOTHNESS_OF_DEEP_RELIEF = 0.1
_MILD_SHIFT = 0.25  # of a pixel
_MARGIN = 1.7
_WITH_MARGIN = ("shift", "height_noise", "index")  # the random errors that cost plates most


def filled_training(design: Design, geometry: Geometry) -> Train:
    """Return [train] with its defaults stated, so that later changes to [export] and [process] leave it as it was.

    Raises:
        KeyProblem: If the layers cannot be trained so.
    """
    train = design.train
    design.hardware.check_training(train)
    defaults = design.task.training_defaults(design)
    if train.recipe == "paper":  # it is for comparison, so it knows of no bench
        defaults |= {"errors": False, "efficiency": 0.0, "stencils": 0.0}
    train = train.model_copy(update={key: value for key, value in defaults.items() if getattr(train, key) == "auto"})

    if train.has_depth and not design.check.thick:
        advice = 'remove this, or set train.model = "thin"'
        raise KeyProblem("check.thick", f"plates trained as {train.model} need that model; {advice}")
    if train.stencils and design.input.encoding != "amplitude":
        raise KeyProblem(
            "train.stencils", "a stencil blocks light, but this design's objects delay it; remove this key"
        )

    smoothness = train.smoothness
    if smoothness == "auto":
        smoothness = default_smoothness(train, geometry)
    errors = design.process if train.errors is True else train.errors
    if design.train.errors == "auto" and errors:
        errors = _with_margin(design, train)
    return train.model_copy(update={"smoothness": smoothness, "errors": errors})


def default_smoothness(train: Train, geometry: Geometry) -> float:
    """Return the weight against steps between neighbours, which scatter the light in a deep relief."""
    return _SMOOTHNESS_OF_DEEP_RELIEF if train.has_depth and geometry.relief_is_deep else 0.0


def are_mild(errors: object, train: Train, pitch: float) -> bool:
    """Tell whether these are errors of thick plates that leave each pixel nearly in its place."""
    return train.has_depth and isinstance(errors, Process) and errors.shift <= _MILD_SHIFT * pitch


def _with_margin(design: Design, train: Train) -> Process:
    """Return the errors of [process], widened if they are still mild then.

    Training cares for the mean stack, but the user gets one, which may be the worst. A margin brings that one near the
    headline, and costs the mean nothing.
    """
    process = design.process
    widened = process.model_copy(update={key: float(f"{_MARGIN * getattr(process, key):.6g}") for key in _WITH_MARGIN})
    return widened if are_mild(widened, train, design.layers.pitch) and widened.index < 1 else process
