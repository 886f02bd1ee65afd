"""Scalar wave optics as differentiable torch modules.

A `Field` is light on one plane. An `Element` turns one field into another, and a `System` is elements in order, then
perhaps a `Readout`. Every build of d2fab is simulated by such a system.

Lengths are in metres and angles in radians. Light travels along +z, and fields go as exp(+jkz). An array [row, col]
is the view from +z: col grows along +x, row along −y, and the axis passes through its centre.

Example:
    >>> from d2fab.optics import Field, FreeSpace, Lens, System
    >>> light = Field.gaussian_beam(128, waist=200e-6, pitch=8e-6, wavelength=633e-9)
    >>> focus = System(FreeSpace(0.05), Lens(0.05), FreeSpace(0.05))(light)
    >>> focus.intensity().shape
    torch.Size([128, 128])
"""

from d2fab.optics.elements.base import Element, ThinElement
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.elements.lens import Lens
from d2fab.optics.elements.mask import Mask
from d2fab.optics.elements.modulator import Modulator
from d2fab.optics.elements.onto_plane import FarField, ScaledFreeSpace
from d2fab.optics.elements.plate import Plate
from d2fab.optics.elements.stop import Stop
from d2fab.optics.elements.window import Window
from d2fab.optics.field import Field, Plane
from d2fab.optics.readouts import Camera, Detectors, Readout
from d2fab.optics.system import System

__all__ = [
    "Camera",
    "Detectors",
    "Element",
    "FarField",
    "Field",
    "FreeSpace",
    "Lens",
    "Mask",
    "Modulator",
    "Plane",
    "Plate",
    "Readout",
    "ScaledFreeSpace",
    "Stop",
    "System",
    "ThinElement",
    "Window",
]
