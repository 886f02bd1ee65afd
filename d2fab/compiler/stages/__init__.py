"""The stages of a build. Each writes its files to the staging folder, and returns its part of the report.

There is one class of stages for each family of tasks. A new task belongs to the family of its base class.
"""

from d2fab.compiler.stages.base import Stages
from d2fab.compiler.stages.classifier import ClassifierStages
from d2fab.compiler.stages.digital import DigitalStages
from d2fab.compiler.stages.fixed_inputs import FixedInputStages
from d2fab.compiler.stages.images import ImageStages
from d2fab.compiler.stages.layers import LayerStages
from d2fab.design.schema import Design
from d2fab.errors import InputError
from d2fab.tasks.classifier import Classifier
from d2fab.tasks.digital import DigitalClassifier
from d2fab.tasks.fixed_inputs import FixedInputTask
from d2fab.tasks.image import Image

__all__ = ["ClassifierStages", "LayerStages", "Stages", "layer_stages_for", "stages_for"]

_FAMILIES: dict[type, type[Stages]] = {
    Classifier: ClassifierStages,
    DigitalClassifier: DigitalStages,
    FixedInputTask: FixedInputStages,
    Image: ImageStages,
}


def stages_for(design: Design) -> type[Stages]:
    """Return the stages of the family that a design's task belongs to."""
    return next(_FAMILIES[base] for base in type(design.task).__mro__ if base in _FAMILIES)


def layer_stages_for(design: Design, refusal: InputError) -> type[LayerStages]:
    """Return the stages of a design whose layers are trained. Raise `refusal` for any other."""
    stages = stages_for(design)
    if not issubclass(stages, LayerStages):
        raise refusal
    return stages
