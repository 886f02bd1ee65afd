"""The keys of [export.stl] that ask for the parts beside the plates and their holder."""

from d2fab.design.export.format import Format
from d2fab.design.values import Flag


class Accessories(Format):
    surrounds: Flag = False
    coupon: Flag = False
