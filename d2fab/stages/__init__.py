"""The stages of a build, for each kind of design."""

from d2fab.design.schema import Design
from d2fab.stages.classifier import Stages, tolerance_settings
from d2fab.stages.fit import FitStages
from d2fab.stages.unitary import UnitaryStages

__all__ = ["Stages", "UnitaryStages", "stages_for", "tolerance_settings"]


def stages_for(design: Design) -> type[Stages]:
    return UnitaryStages if design.unitary else FitStages if design.target else Stages
