"""The [export.gds] table: etch masks and greyscale bitmaps. docs/lithography.md describes each key."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from d2fab.design.export.format import FormatSettings, Part, Surrounds
from d2fab.design.values import AnyCase, Distance, Flag, PathText, SignedLength, Size

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

_MASK_BYTES_PER_PIXEL = 16
_LEVEL_LAYER_BYTES_PER_PIXEL = 64


class Gds(FormatSettings):
    """The masks, what is drawn beside them, the dose maps, and the rules of the process."""

    path_keys = ("depth_curve",)
    classifier_keys = ("stencils",)
    absent_parts: ClassVar = {
        "marks": False,
        "labels": False,
        "surround": "own",
        "dicing": False,
        "aperture": False,
        "stencils": False,
    }

    oasis: Flag = False
    order_sheet: Flag = True
    tone: Annotated[Literal["clear", "dark"], AnyCase] = "clear"
    bias: SignedLength = 0.0

    marks: Part = "auto"
    labels: Part = "auto"
    surround: Surrounds = "auto"
    dicing: Part = "auto"
    border: Size | None = None
    mark_width: Size = 4e-6
    wafer: Distance = 0.0  # none if 0
    wafer_shape: Annotated[Literal["round", "square"], AnyCase] = "round"

    aperture: Part = "auto"
    stencils: Part = "auto"

    level_layers: Flag = False
    greyscale: Flag = False
    depth_curve: PathText | None = None
    grey_bits: Literal[8, 16] = 8
    grey_pixel: Size | None = None

    min_width: Size = 1e-6
    min_space: Size = 1e-6
    max_depth: Size = 20e-6

    @property
    def has_chrome(self) -> bool:
        """Whether there is a mask for an opaque surround."""
        return self.surround is True

    @property
    def has_marks(self) -> bool:
        """Whether anything is drawn beside the plate."""
        return True in (self.marks, self.labels, self.surround, self.dicing)

    @property
    def has_border(self) -> bool:
        """Whether the die reaches beyond the plate. Dark polygons need such an outline to fill."""
        return self.has_marks or bool(self.border or self.wafer) or self.tone == "dark"

    @property
    def has_sheet(self) -> bool:
        """Whether an order sheet is written. Files that are not the plain pattern cannot be used without one."""
        return self.order_sheet or self.has_border or bool(self.bias) or self.level_layers or self.greyscale

    def obstacle(self, geometry: Geometry) -> str | None:
        """Say that binary masks cannot make uneven steps, if the plate has them."""
        if not geometry.plate.uneven:
            return None
        return (
            "binary masks make even steps, but these levels are whole print layers with uneven steps; do without "
            'this format, or build with layers.print_layer = "0 m" or a thickness range that gives even steps'
        )

    def disk_bytes_per_pixel(self, geometry: Geometry) -> int:
        """Count one mask for each bit, again for a wafer, and any layouts with one layer a level."""
        masks = geometry.plate.bits * (2 if self.wafer else 1)
        return masks * _MASK_BYTES_PER_PIXEL + (_LEVEL_LAYER_BYTES_PER_PIXEL if self.level_layers else 0)
