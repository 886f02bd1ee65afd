"""The [export.slm] table: bitmaps and frames for light modulators."""

from d2fab.design.export.format import Format


class Slm(Format):
    pass
