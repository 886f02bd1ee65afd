"""The keys of [export.stl] that ask for the parts beside the plates and their holder."""

from typing import Annotated, Literal

from pydantic import Field

from d2fab.design.export.format import Format
from d2fab.design.values import AnyCase, Flag, Size, Table, Whole


class Stencils(Table):
    count: Annotated[Whole, Field(ge=0, le=100)] = 10
    hold: Annotated[Literal["bridges", "backing"], AnyCase] = "bridges"
    bridge_width: Size | None = None
    backing_thickness: Size | None = None


class Accessories(Format):
    surrounds: Flag = False
    coupon: Flag = False
    stencils: Stencils | None = None
