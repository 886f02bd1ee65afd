"""Finding the basis images of a classifier's training objects."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import Tensor

from d2fab.data.basis import BasisImages, find_basis_images
from d2fab.design.memory import most_basis_images
from d2fab.design.seeds import Stream, generator
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.recipe import recipe_for_basis_images

_OBJECTS_PER_BASIS_IMAGE = 8  # in each pass of the search for them
_FEWEST_OBJECTS = 2000  # likewise
_ROOM_TO_SPARE = 1.3  # the last basis images of a search are poor ones


def find_basis(setup: ClassifierSetup) -> BasisImages:
    """Return `train.modes` basis images of the posed objects, or else as many as hold the energy that is wanted."""
    design = setup.design
    search = partial(search_basis, setup, rng=generator(design.seed, Stream.BASIS_IMAGES))
    if design.train.modes != "auto":
        return search(design.train.modes)
    most = most_basis_images(design.input.object_bytes(setup.plane.window))
    wanted = recipe_for_basis_images(design).energy
    count = max(most // 3, 2)
    basis = search(count)  # the search costs the square of the count, and most designs need few
    while basis.kept[-1] < wanted and count < most:
        count = math.ceil(min(_ROOM_TO_SPARE * count * basis.growth_for(wanted), most))
        basis = search(count)
    return basis.first(basis.needed_for(wanted))


def search_basis(setup: ClassifierSetup, count: int, rng: np.random.Generator) -> BasisImages:
    """Return the leading `count` basis images of the posed objects."""
    split = setup.split
    size = max(_OBJECTS_PER_BASIS_IMAGE * count, _FEWEST_OBJECTS)

    def sample() -> Iterator[Tensor]:
        pictures = split.pictures[rng.integers(len(split), size=size)]
        return (chunk.to(setup.network.phase.device) for chunk in setup.plane.draw(pictures, rng, setup.ranks.share))

    return find_basis_images(sample, count, rng, setup.ranks)
