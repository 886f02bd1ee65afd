"""Fields between a grid and a finer one, and the fields of single pixels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.design.grid import Grid


def centred(objects: Tensor, grid: Grid) -> Tensor:
    """On the whole grid, with darkness round them."""
    top, left = grid.margins(objects.shape)
    return pad(objects, (left, left, top, top))


def refine(fields: Tensor, factor: int) -> Tensor:
    """Band-limited, and scaled so that powers keep the unit of the coarse pixel."""
    if factor == 1:
        return fields
    down, across = (_interpolation(side, factor).to(fields) for side in fields.shape[-2:])
    return down @ fields @ across.T


def coarsen(fields: Tensor, factor: int) -> Tensor:
    """The adjoint of `refine`."""
    if factor == 1:
        return fields
    down, across = (_interpolation(side // factor, factor).to(fields) for side in fields.shape[-2:])
    return down.T @ fields @ across


def lit_pixels(pixels: Tensor, grid: Grid) -> Tensor:
    """A field for each of these flat indices, dark but for that pixel."""
    dark = torch.zeros(len(pixels), grid.rows * grid.cols, dtype=torch.complex64)
    return dark.scatter_(1, pixels[:, None], 1).unflatten(1, grid.shape)


def _interpolation(side: int, factor: int) -> Tensor:
    fine = (torch.arange(side * factor) + 0.5) / factor - 0.5
    return torch.sinc(fine[:, None] - torch.arange(side)) / factor**0.5
