"""Levels for the formats that make another kind of layer than the headline's.

Bitmaps show a thin phase, and plates are thick and absorb, so levels that were trained for one do poorly as the other.
A copy of them is therefore trained on for a short while, in the model that will judge those files.
"""

from dataclasses import replace

from d2fab.design.geometry import Geometry
from d2fab.design.kinds import FINE_MODEL, MASK_MODEL
from d2fab.design.plate import NO_SUBSTRATE
from d2fab.design.schema import Design
from d2fab.design.training import default_smoothness
from d2fab.fab.exports import formats_of

_MOST_STEPS = 300  # of which a copy takes only the last part. It starts near its goal, and meets no errors.


def adapted_formats(design: Design, trained_for_plates: bool) -> list[str]:
    """Name the formats that need levels of their own. Thin, clear plates do to the light what bitmaps do."""
    if design.material is None or not design.train.steps:
        return []
    if not (design.check.thick or design.material.kappa):
        return []
    return [each.name for each in formats_of(design) if each.has_relief != trained_for_plates]


def for_other_layers(design: Design, geometry: Geometry, trained_for_plates: bool) -> tuple[Design, Geometry]:
    """Return what to train the copy with. It meets no errors, since those of [process] are the headline format's."""
    is_for_plates = not trained_for_plates
    model = FINE_MODEL if is_for_plates and design.check.thick else MASK_MODEL
    is_long_for_errors = design.train.errors and design.train.recipe != "paper"
    steps = min(design.train.steps, _MOST_STEPS) if is_long_for_errors else design.train.steps
    train = design.train.model_copy(update={"model": model, "errors": False, "solves": 0, "steps": steps})
    train = train.model_copy(update={"smoothness": default_smoothness(train, geometry)})
    if not is_for_plates:
        geometry = replace(geometry.for_bitmaps(), plate=replace(geometry.plate, kappa=0, substrate=NO_SUBSTRATE))
    return design.model_copy(update={"train": train}), geometry
