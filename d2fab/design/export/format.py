"""What the settings of all formats have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from d2fab.design.values import Auto, Flag, OrAuto, TableWithPaths, lower_case

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design


def _one_of_four(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """Give one message for a bad value, where a union would give one for each alternative."""
    if not isinstance(value, bool) and lower_case(value) not in ("own", "auto"):
        raise ValueError(f'must be true, false, "own" (you fit your own) or "auto", not {value!r}')
    return handler(lower_case(value))


# Whether a part of the kit is written. "auto" writes it if the design can have it and the workshop can make it.
Part = Annotated[Flag | Auto, OrAuto]
# The same for opaque surrounds. With false the bench has none. With "own" it has them, but they are not written.
Surrounds = Annotated[Flag | Literal["own", "auto"], WrapValidator(_one_of_four)]


class FormatSettings(TableWithPaths):
    """The table [export.NAME] of one format. Every key needs a default.

    Attributes:
        classifier_keys: The keys that only a classifier of fixed plates can use.
        absent_parts: The keys of the kit's parts, each with the value that leaves its part out.
        decided_keys: The other keys that a build fills in if the design does not.
    """

    classifier_keys: ClassVar[tuple[str, ...]] = ()
    absent_parts: ClassVar[Mapping[str, object]] = {}
    decided_keys: ClassVar[tuple[str, ...]] = ()

    mirror: Flag = False
    assembly_sheet: Flag = Field(default=True, description="write `parts.csv` and `assembly.html`")

    def open_parts(self) -> list[str]:
        """Return the keys of the parts that the design neither asks for nor leaves out."""
        return [key for key in self.absent_parts if getattr(self, key) in ("auto", None)]

    def without_open_parts(self) -> Self:
        """Return the settings with only the parts that are asked for."""
        return self.model_copy(update={key: self.absent_parts[key] for key in self.open_parts()})

    def asks_for(self, key: str) -> bool:
        """Tell whether a key calls for files."""
        return getattr(self, key) not in ("auto", "own", None, False)

    def is_customised(self) -> bool:
        """Tell whether any key differs from its default, but for those that a build fills in."""
        filled = {*self.absent_parts, *self.decided_keys}
        defaults = type(self)()
        return any(value != getattr(defaults, key) for key, value in self if key not in filled)

    def oriented(self, layers: np.ndarray) -> np.ndarray:
        """Turn layers [..., rows, cols] from the design's view into the files' view, or back."""
        return np.ascontiguousarray(layers[..., ::-1]) if self.mirror else layers

    def obstacle(self, geometry: Geometry) -> str | None:
        """Say why this format cannot make such layers at all, and what to do. Return None if it can."""
        return None

    def laid_out(self, design: Design, geometry: Geometry) -> Self:
        """Return the settings with every "auto" decided. Raises KeyProblem if they do not suit the geometry."""
        return self

    def element_advice(self) -> Iterator[str]:
        """Yield warnings for a design that has [[elements]], each starting with its key."""
        yield from ()

    def disk_bytes_per_pixel(self, geometry: Geometry) -> int:
        """Return the room that the files take for each pixel of each layer, with random levels, which are the worst."""
        return 0
