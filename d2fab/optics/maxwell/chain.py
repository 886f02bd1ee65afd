"""One kind of plane wave in a layered background: a chain of nodes along z, each coupled to its neighbours.

The wave's amplitude x obeys, at each node j,

    m_j x_j + c_j (x_j − x_{j+1}) + c_{j−1} (x_j − x_{j−1}) = b_j,

where b are the sources. That is a tridiagonal system, which is factored once. Every tensor here has one value for each
plane wave in its last axis, so all of them are solved at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from torch import Tensor

from d2fab.optics.maxwell.faces import Faces


class Port(NamedTuple):
    """The way in and out at one end of a chain, for the tangential electric field of a wave in the medium.

    Attributes:
        drive: The source at the end node, for a wave of amplitude 1 that arrives.
        pickup: The wave that leaves, for an amplitude of 1 at the end node.
        mirror: The wave that leaves besides, for a wave of amplitude 1 that arrives.
    """

    drive: Tensor
    pickup: Tensor
    mirror: Tensor

    def transposed(self) -> Self:
        """Return the port of the transposed problem. By reciprocity, all else in that is the same."""
        return type(self)(drive=self.pickup, pickup=self.drive, mirror=self.mirror)


@dataclass(frozen=True)
class Exterior:
    """What lies beyond one end of a chain: a uniform layer, any substrate, and then the medium.

    The chain is continued into that layer, where its waves are matched to the real ones by the power that they carry.
    So the end reflects exactly as the real layer does, and loses or gains no energy.

    Attributes:
        admittance: c sin θ of the continued chain, whose waves go as exp(jθ) from node to node.
        scale: A real wave's amplitude over that of the chain's wave of the same power.
        crossing: The factor of one passage through the layer, from its outer face to the end node.
        faces: What lies between the layer and the medium.
        electric: The tangential electric field of an arriving wave whose amplitude in the medium is 1.
        parity: That of a leaving wave, over that of an arriving one: 1 or −1.
    """

    admittance: Tensor
    scale: Tensor
    crossing: Tensor
    faces: Faces
    electric: Tensor
    parity: int

    @property
    def load(self) -> Tensor:
        """What the exterior adds to m of the end node."""
        return -1j * self.admittance * (1 - self._round_trip) / (1 + self._round_trip)

    @property
    def port(self) -> Port:
        """How light enters and leaves."""
        inwards = self.faces.inwards * self.crossing
        outwards = self.faces.outwards * self.crossing
        echoes = 1 / (1 + self._round_trip)
        return Port(
            drive=-2j * self.admittance * inwards * echoes / (self.scale * self.electric),
            pickup=self.parity * self.electric * self.scale * outwards * echoes,
            mirror=self.parity * (self.faces.from_outside - inwards * outwards * echoes),
        )

    @property
    def _round_trip(self) -> Tensor:
        return self.faces.from_inside * self.crossing**2


class Chain:
    """The factored system. Elimination runs from the top down, so the solution then follows from the bottom up.

    Args:
        on_site: m, as [nodes, waves].
        coupling: c, as [nodes − 1, waves], or a shape that broadcasts to that.
        ends: What lies below the first node and above the last.

    Attributes:
        pivots: The amplitude at each node for a source of 1 there, if the node below were held at 0.
        handed: At index j, the amplitude at node j + 1 that an amplitude of 1 at node j brings about.
        self_responses: The amplitude at each node for a source of 1 there: the diagonal of the inverse.
        ports: At the bottom and at the top.
    """

    def __init__(self, on_site: Tensor, coupling: Tensor, ends: Sequence[Exterior]) -> None:
        diagonal = on_site.clone()
        diagonal[:-1] += coupling
        diagonal[1:] += coupling
        diagonal[0] += ends[0].load
        diagonal[-1] += ends[1].load
        self.pivots = 1 / diagonal
        for node in reversed(range(len(coupling))):
            self.pivots[node] = 1 / (diagonal[node] - coupling[node] ** 2 * self.pivots[node + 1])
        self.handed = coupling * self.pivots[1:]
        self.self_responses = self.pivots.clone()
        for node, factor in enumerate(self.handed):
            self.self_responses[node + 1] += factor**2 * self.self_responses[node]
        self.ports = [end.port for end in ends]
