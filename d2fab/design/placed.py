"""One table of [[elements]]: a fixed optical element, and where it stands."""

import difflib
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, ValidationInfo

from d2fab.design import kinds
from d2fab.design.units import short_length
from d2fab.design.values import AnyCase, Distance, KeyProblem, TableWithPaths, Whole, lower_case

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

MOST_ELEMENTS = 64  # each adds a propagation to every pass of the light


class PlacedElement(TableWithPaths):
    """The fields of a subclass are the element's own keys.

    Attributes:
        kind: Its name in `d2fab.design.kinds.ELEMENTS`.
        gap: The gap that it stands in. Gap 0 is before the first layer.
        at: Its distance from the start of that gap, in metres.
        mounting_remark: What the assembly sheet says to mind.
    """

    mounting_remark: ClassVar[str] = ""

    kind: Annotated[str, AnyCase, Field(description=f"what the element is. A design has at most {MOST_ELEMENTS}")]
    gap: Annotated[Whole, Field(ge=0, description="the gap of `layers.spacing` that it stands in; 0 is the first")]
    at: Annotated[Distance, Field(description="its distance from the start of that gap")]

    @abstractmethod
    def element(self, geometry: "Geometry") -> Any:
        """Return the `d2fab.optics.Element` that these keys describe, for the layout that it stands in."""

    @property
    def depth(self) -> float:
        """How much of the gap it takes up from `at` on, in metres. The element carries the light that far."""
        return 0

    @property
    def varies(self) -> bool:
        """Whether the layers must work with any element of this kind, which is then `drawn` anew at every step."""
        return False

    def drawn(self, number: int) -> "PlacedElement":
        """Return one of the many that an element which `varies` stands for. Number 0 is this one."""
        return self

    def tag(self, listed: "Sequence[PlacedElement]") -> str:
        """Return its short label. Elements are numbered as they are `listed` in the design, as messages count them."""
        return f"E{listed.index(self) + 1}"

    def check(self, geometry: "Geometry") -> None:
        """Raise KeyProblem if it cannot be simulated in this layout."""

    def check_inputs(self) -> None:
        """Raise KeyProblem if a file that it names cannot be used."""

    def advice(self, geometry: "Geometry") -> Iterable[str]:
        """Return this kind's own warnings, each of which starts with the key to change.

        Every thin element is also checked for detail that the pixels cannot resolve, whatever this returns.
        """
        return ()

    def summary(self) -> str:
        """Say in one line what the element is and where it stands."""
        place = f"{self.kind} at {short_length(self.at)} in gap {self.gap}"
        return ", ".join([place, *self.own_keys()])

    def own_keys(self) -> list[str]:
        """Return "key = value" for each key of the element's kind, with numbers in six digits."""
        keys = self.model_dump(mode="json", exclude=set(PlacedElement.model_fields), exclude_none=True)
        return [f"{key} = {_readable(value)}" for key, value in keys.items()]


def _readable(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_readable, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return re.sub(r"^-?\d+\.\d{6,}", lambda number: f"{float(number[0]):.6g}", str(value))


def draw_for_training(number: int) -> int:
    """Return the number for `PlacedElement.drawn` of one of the elements that training sees."""
    return 2 * number + 1


def draw_for_judging(number: int) -> int:
    """Return the same for one of those that the figures are for. Training sees none of them."""
    return 2 * number


def kind_of(table: Mapping[str, object]) -> str:
    """Return the kind that a raw table of [[elements]] names, in lower case."""
    return str(lower_case(table.get("kind", "")))


def element_class(kind: str) -> type[PlacedElement]:
    """Import the class of a kind of element. This may load torch."""
    return kinds.load_class(kinds.ELEMENTS[kind], PlacedElement)


def read_element(table: object, info: ValidationInfo) -> PlacedElement:
    """Validate one table of [[elements]] as the class that its `kind` names."""
    if not isinstance(table, dict):
        raise ValueError(f"must be a table with a kind, a gap and at, not {table!r}; start each with [[elements]]")
    choices = ", ".join(f'"{each}"' for each in kinds.ELEMENTS)
    if "kind" not in table:
        raise KeyProblem("kind", f"is missing; add it, as one of {choices}")
    kind = kind_of(table)
    if kind not in kinds.ELEMENTS:
        close = difflib.get_close_matches(kind, kinds.ELEMENTS, n=1)
        advice = f'did you mean "{close[0]}"?' if close else f"use one of {choices}"
        raise KeyProblem("kind", f"unknown kind {table['kind']!r}; {advice}")
    return element_class(kind).model_validate(table, context=info.context)


def check_list(tables: object) -> object:
    """Refuse a value of `elements` that is no list, or too long a one."""
    if not isinstance(tables, list):
        raise ValueError("must be a list of tables; start each element with [[elements]], in double brackets")
    if len(tables) > MOST_ELEMENTS:
        raise ValueError(f"there are {len(tables):,}; give at most {MOST_ELEMENTS}")
    return tables
