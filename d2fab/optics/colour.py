"""Colour objects [batch, 3, r, c], which hold a transmission for each of red, green and blue.

An object [batch, r, c] is colourless, and every wavelength meets the same transmission there.
"""

import numpy as np
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.spectra.colour import channel_shares


def objects_by_line(objects: Tensor, geometry: Geometry) -> list[Tensor]:
    """Return the transmissions [batch, r, c] that each of a geometry's lines meets. They are linear in `objects`."""
    if objects.ndim == 3:
        return [objects] * geometry.line_count
    shares = torch.from_numpy(channel_shares(geometry.primaries, geometry.lines)).to(objects)
    return list(torch.tensordot(shares, objects, dims=([1], [1])))


def of_equal_power(objects: Tensor, geometry: Geometry) -> Tensor:
    """Return colourless objects [batch, r, c] that pass as much of the whole spectrum at each pixel: √(Σ wᵢ |tᵢ|²)."""
    if objects.ndim == 3:
        return objects
    lines = geometry.band or geometry.lines
    shares = channel_shares(geometry.primaries, lines)
    weights = np.array([line.weight for line in lines])
    overlaps = torch.from_numpy(shares.T * weights @ shares).to(objects)  # of each channel with each, [3, 3]
    return torch.einsum("birc,ij,bjrc->brc", objects.conj(), overlaps, objects).abs().sqrt()
