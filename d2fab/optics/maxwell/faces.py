"""The way from inside a plate to the medium, for each plane wave: one face, or two with a substrate between them.

The amplitudes are of the field that is continuous across a face and lies across the plane of incidence. That is E for
TE waves, and H for TM waves.
"""

from dataclasses import dataclass
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class Faces:
    """The coefficients of flat faces, with all the echoes between them. Each is [waves].

    Attributes:
        from_inside: The reflection of a wave that comes from inside, at the innermost face.
        from_outside: That of a wave that comes from the medium, at the outermost face.
        inwards: The transmission from the medium to the inside.
        outwards: The transmission the other way.
    """

    from_inside: Tensor
    from_outside: Tensor
    inwards: Tensor
    outwards: Tensor

    @classmethod
    def between(cls, inside: Tensor, outside: Tensor) -> Self:
        """Return Fresnel's coefficients of one face, given k_z on each side for TE waves, or k_z / ε for TM waves."""
        reflection = (inside - outside) / (inside + outside)
        return cls(reflection, -reflection, 1 - reflection, 1 + reflection)

    def then(self, crossing: Tensor, outer: Self) -> Self:
        """Return these faces and some `outer` ones together, by Airy's sum. One passage between them is `crossing`."""
        echoes = 1 / (1 - self.from_outside * outer.from_inside * crossing**2)
        there_and_back = crossing**2 * echoes
        return type(self)(
            from_inside=self.from_inside + self.outwards * outer.from_inside * self.inwards * there_and_back,
            from_outside=outer.from_outside + outer.inwards * self.from_outside * outer.outwards * there_and_back,
            inwards=outer.inwards * crossing * self.inwards * echoes,
            outwards=self.outwards * crossing * outer.outwards * echoes,
        )
