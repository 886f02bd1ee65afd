"""The [export.gds] table: etch masks and greyscale bitmaps."""

from d2fab.design.export.format import Format


class Gds(Format):
    pass
