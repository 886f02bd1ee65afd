"""Plate models: the ways to carry light through a relief. A new one is a file here and a line in design/kinds.py."""

from d2fab.design.kinds import PLATE_MODELS, load
from d2fab.design.sampling import Slices
from d2fab.optics.plates.base import PlateModel


def plate_model(name: str, samples: int | None = None, slices: Slices | None = None) -> PlateModel:
    """Return the plate model that is registered under `name`. `PlateModel` explains the other arguments."""
    if name not in PLATE_MODELS:
        raise ValueError(f"model must be one of {', '.join(PLATE_MODELS)}, not {name!r}")
    return load(PLATE_MODELS[name].place)(samples, slices)
