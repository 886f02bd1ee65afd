"""About how much room a build takes on disk."""

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design

# Bytes a pixel of each plate, for random levels, which are the worst.
_STL, _THREE_MF, _MASK_BIT, _LEVEL_LAYERS, _BITMAPS, _ARRAYS = 560, 120, 16, 64, 2, 30
_FRAME_SETS = 24  # bytes a pixel and layer, for one sample
_REPORT = 2 << 20


def disk_bytes(design: Design, geometry: Geometry) -> int:
    """With its checkpoint, but without accessories."""
    export, pixels, each = design.export, geometry.grid.rows * geometry.grid.cols, _ARRAYS + _BITMAPS
    if stl := export.stl:
        each += _STL * (1 + (stl.unit == "um")) + _THREE_MF * stl.with_3mf
    if gds := export.gds:
        each += _MASK_BIT * geometry.plate.bits * (1 + bool(gds.wafer)) + _LEVEL_LAYERS * gds.level_layers
    if design.unitary and design.frames:
        each += 8 * pixels * (1 + design.unitary.starts) + _FRAME_SETS * len(design.frames.samples)
    frames = 10 * geometry.device.pixels[0] * geometry.device.pixels[1] if geometry.device else 0
    return _REPORT + geometry.layers * (each * pixels + frames)
