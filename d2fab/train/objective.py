"""What a training run is to achieve."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import Ranks
from d2fab.train.method import Method
from d2fab.train.network import Network
from d2fab.train.own_loss import OwnLoss


class Objective(ABC):
    """What goes into the layers, and what should come out. A subclass is a dataclass, which other ranks can be sent.

    Attributes:
        loss: The user's own loss, if it replaces the built-in one.
    """

    loss: OwnLoss | None

    @abstractmethod
    def choose_method(self, design: Design, network: Network, ranks: Ranks, progress: Progress) -> Method:
        """Return the way in which each step's gradient will be found."""

    @abstractmethod
    def probe(self, design: Design, geometry: Geometry) -> Tensor:
        """Return objects [count, rows, cols] whose light can be traced, to tell why there is no gradient."""

    def first_levels(self, design: Design, geometry: Geometry) -> NDArray[np.float64] | None:
        """Return the levels [layers, rows, cols] of a classical method's answer, or None to start from flat layers."""
        return None

    @property
    def facts(self) -> dict[str, object]:
        """The fields of the `Training` record that describe this objective."""
        return {}
