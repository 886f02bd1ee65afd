"""The [export.stl] table: solids for 3D printers."""

from d2fab.design.export.accessories import Accessories
from d2fab.design.values import Flag


class Stl(Accessories):
    frame: Flag = False
    holder: Flag = False
