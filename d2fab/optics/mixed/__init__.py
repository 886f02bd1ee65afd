"""Light whose parts do not interfere, so that their powers add: several wavelengths, and partial coherence.

Each part goes through an ordinary coherent system. `assemble` is the way in.
"""

from collections.abc import Callable

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.sampling import Slices
from d2fab.optics.assembly import Assembly
from d2fab.optics.mixed.assembly import MixedAssembly

MakeAssembly = Callable[[FabricatedStack, str, int | None, Slices | None], Assembly]


def assemble(
    made: FabricatedStack,
    model: str,
    samples: int | None = None,
    slices: Slices | None = None,
    coherent: MakeAssembly = Assembly,
) -> Assembly:
    """Return what makes the systems of a stack in its own light.

    `coherent` makes the assembly for coherent light of one wavelength. `Assembly` explains the other arguments.
    """
    if made.geometry.has_plain_light:
        return coherent(made, model, samples, slices)
    return MixedAssembly(made, model, samples, slices, coherent)
