"""A mask from the user's file, which has pixels of its own."""

from collections.abc import Iterator
from pathlib import Path

import pydantic
from torch import Tensor

from d2fab.data.transmissions import MOST_SIDE, read_transmission
from d2fab.design.geometry import Geometry
from d2fab.design.placed import PlacedElement
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem, PathText, Size
from d2fab.errors import InputError
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.field import Plane
from d2fab.optics.from_file import averaged_file

_FEWEST_PIXELS = 2  # of the layers', across a mask
_MOST_SIDES = 10  # of a layer, likewise


class OwnMask(ThinElement):
    """Each sample of the light gets the mask's mean transmission over its own square. All round the mask is opaque.

    Args:
        path: A file for `read_transmission`.
        size: The mask's longer side in metres. Its centre is on the axis.
    """

    def __init__(self, path: Path, size: float) -> None:
        super().__init__()
        self._path = path
        self._size = size

    def transmission(self, plane: Plane) -> Tensor:
        """Return the mask on the light's samples."""
        return averaged_file(read_transmission, self._path, self._size, plane.grid)


class PlacedMask(PlacedElement):
    """A thin mask from your own file, with an opaque screen round it."""

    path_keys = ("file",)
    mounting_remark = "Seen from the detectors, it looks as its picture does. All round it must be opaque."

    file: PathText = pydantic.Field(
        description="a .npy file of the real or complex factors on the field, or a picture in which white is clear, "
        f"with up to {MOST_SIDE:,} pixels a side"
    )
    size: Size = pydantic.Field(description="the length of its longer side")

    def element(self, geometry: Geometry) -> OwnMask:
        """Return the mask."""
        return OwnMask(Path(self.file), self.size)

    def advice(self, geometry: Geometry) -> Iterator[str]:
        """Warn of a size that is probably in the wrong unit."""
        grid = geometry.grid
        side = max(grid.width, grid.height)
        if not _FEWEST_PIXELS * grid.pitch <= self.size <= _MOST_SIDES * side:
            yield (
                f"elements.size: the mask is {short_length(self.size)} across, and the layers {short_length(side)} "
                f"with pixels of {short_length(grid.pitch)}; check its unit"
            )

    def check_inputs(self) -> None:
        """Read the file once, to see that it holds a mask."""
        try:
            read_transmission(Path(self.file))
        except InputError as error:
            raise KeyProblem("file", str(error)) from None
