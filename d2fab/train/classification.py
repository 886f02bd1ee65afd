"""Training a classifier: the pictures that it learns from, and the choice between its two methods."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from d2fab.data.datasets import Split
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.seeds import Stream, generator
from d2fab.optics.beamline import Beamline
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import Ranks
from d2fab.train.basis_images import OnBasisImages
from d2fab.train.basis_search import find_basis
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.diagnosis import brightest_object
from d2fab.train.incoherent import ThroughMatrix
from d2fab.train.method import Method
from d2fab.train.network import Network
from d2fab.train.objective import Objective
from d2fab.train.own_loss import OwnLoss
from d2fab.train.whole_images import OnWholeImages

_ENERGY_NEEDED = 0.9  # with less, the objects' projections resemble them too little to train on


def hold_out_validation(design: Design, whole: Split) -> tuple[Split, Split]:
    """Divide the pictures at random into those to train on, and those to validate with."""
    order = generator(design.seed, Stream.SPLIT).permutation(len(whole))
    held_out, kept = np.split(order, [math.ceil(design.train.validation * len(whole))])
    kept = kept[: design.train.samples]
    return whole.take(kept), whole.take(held_out)


@dataclass(frozen=True)
class Classification(Objective):
    """Send the light of each picture in `split` to the detector of its class."""

    split: Split
    loss: OwnLoss | None = None

    def choose_method(self, design: Design, network: Network, ranks: Ranks, progress: Progress) -> Method:
        """Train on basis images where a few of them hold nearly all the objects' energy, or else on whole images."""
        setup = ClassifierSetup(design, self.split, network, ranks, self.loss)
        train = design.train
        if not design.light.is_coherent:
            return ThroughMatrix(setup)
        if train.method == "images":
            return OnWholeImages(setup, "as train.method asks")
        if train.method == "auto" and train.recipe == "paper":
            return OnWholeImages(setup, "by the paper's recipe")
        progress.note("Looking for the objects' basis images")
        basis = find_basis(setup)
        energy = basis.kept[-1]
        if train.method == "auto" and train.modes == "auto" and energy < _ENERGY_NEEDED:
            return OnWholeImages(setup, f"{len(basis)} basis images keep only {energy:.1%} of the energy")
        return OnBasisImages(setup, basis, progress)

    def probe(self, design: Design, geometry: Geometry) -> Tensor:
        """Return the object that passes most light."""
        return brightest_object(design, Beamline(geometry), self.split)

    @property
    def facts(self) -> dict[str, object]:
        """How many pictures are trained on."""
        return {"images": len(self.split)}
