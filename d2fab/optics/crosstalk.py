"""The field that leaves a panel whose pixels blur into each other, and its gradient.

Crosstalk turns each wrap of the phase into a narrow line across which the phase runs through a whole wave. Such a line
scatters light to every angle. So the field is drawn on samples finer than the panel's pixels, and then cut to the
angles that the design's grid holds. A mean over each pixel would fold the other angles back in among those.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from d2fab.optics.constant import Constant
from d2fab.optics.surfaces import split_pixels

_WIDEST_SAMPLE = 1.25  # of the crosstalk's σ. This gives the light that a wrap loses to within 5%
_MOST_SAMPLES = 6  # across one of the panel's pixels
_FEWEST_SAMPLES = 4  # across one of the mask's
_NEAR_A_WRAP = 0.6  # radians: the jump at a wrap counts as a slope over this far on either side


@dataclass(frozen=True)
class ShownTile:
    """One layer as its panel shows it. Each array is [rows, cols] on the panel's own pixels, in radians.

    Attributes:
        delays: Of each pixel, wrapped as they are shown.
        background: The carrier and the flatness correction that are in those delays. The panel's own figure, and the
            turn of the beam's axis, take this phase out of the light again.
        crosstalk: The σ of the Gaussian that blurs the delays, in the panel's pixels.
        modulated: The share of the field that takes the delay.
        wraps: Whether a pixel that passes the last grey starts again at the first.
        wrap: The delay that it then loses, which is a whole wave only at the wavelength that the frames are for.
    """

    delays: Tensor
    background: Tensor
    crosstalk: float
    modulated: float
    wraps: bool
    wrap: float = math.tau


def panel_mask(tile: ShownTile, change: Tensor, refinement: int = 1) -> Tensor:
    """Return (m exp(j G∗delays) + 1 − m) exp(−j background), within the band of the mask's grid.

    A small rise of a pixel's phase does two things, and the gradient has both. It raises the blurred phase round that
    pixel. It may also take the pixel over a wrap, which moves the wrap's line.

    Args:
        tile: What the panel shows.
        change: Zeros [rows, cols] on the design's pixels. They take the gradient of each pixel's phase, and may be
            complex as a relief may.
        refinement: The mask's samples across one of the design's pixels.
    """
    return _PanelMask.apply(change, tile, refinement)


class _Axis:
    """The matrices between the three kinds of sample along one axis.

    Attributes:
        samples: The fine samples across one of the panel's pixels.
        blur: [fine samples, the panel's pixels]: the share of each pixel in the blurred phase.
        band: [the mask's samples, fine samples]: sinc interpolation, which keeps the band of the mask's grid.
    """

    def __init__(self, pixels: int, binning: int, crosstalk: float, refinement: int) -> None:
        for_crosstalk = min(math.ceil(1 / (_WIDEST_SAMPLE * crosstalk) - 1e-9), _MOST_SAMPLES) if crosstalk else 1
        self.samples = max(for_crosstalk, math.ceil(_FEWEST_SAMPLES * refinement / binning))
        places = (torch.arange(pixels * binning * self.samples, dtype=torch.float64) + 0.5) / self.samples
        edges = torch.arange(pixels * binning + 1, dtype=torch.float64)
        edges[[0, -1]] = torch.tensor([-math.inf, math.inf], dtype=torch.float64)  # the rim keeps its phase outwards
        shares = torch.special.ndtr((edges - places[:, None]) / crosstalk).diff(dim=1)
        self.blur = Constant(torch.where(shares > 1e-9, shares, 0))  # denormal numbers would slow the products down
        band = torch.sinc(places * refinement / binning - 0.5 - torch.arange(pixels * refinement)[:, None])
        self.band = Constant(band / band.sum(1, keepdim=True))  # so that a flat tile stays flat up to its rim


_axis = lru_cache(4)(_Axis)


class _PanelMask(torch.autograd.Function):
    """Autograd by itself would not see the wraps move. Complex fields are kept as [real and imaginary, rows, cols]."""

    @staticmethod
    def forward(ctx: Any, change: Tensor, tile: ShownTile, refinement: int) -> Tensor:
        """Return the mask."""
        delays = tile.delays
        binning = len(delays) // len(change)
        down, across = (_axis(side, binning, tile.crosstalk, refinement) for side in change.shape)
        background = split_pixels(tile.background, down.samples)
        phase = down.blur.like(delays) @ delays @ across.blur.like(delays).T - background
        modulated = tile.modulated * torch.stack([phase.cos(), phase.sin()])
        unmodulated = (1 - tile.modulated) * torch.stack([tile.background.cos(), -tile.background.sin()])
        field = modulated + split_pixels(unmodulated, down.samples)
        ctx.save_for_backward(modulated)
        ctx.tile = tile
        ctx.axes = (down, across)
        ctx.shape = change.shape
        ctx.is_complex = change.is_complex()
        return torch.complex(*(down.band.like(delays) @ field @ across.band.like(delays).T))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        """Return the gradient of each of the design's pixels."""
        tile: ShownTile = ctx.tile
        down, across = ctx.axes
        (modulated,) = ctx.saved_tensors
        blur_down = down.blur.like(modulated)
        blur_across = across.blur.like(modulated)
        parts = torch.stack([gradient.real, gradient.imag])
        of_field = down.band.like(modulated).T @ parts @ across.band.like(modulated)
        # What the loss gains if the modulated field at a fine sample grows, and if it turns.
        of_growth = modulated[0] * of_field[0] + modulated[1] * of_field[1]
        of_turn = modulated[0] * of_field[1] - modulated[1] * of_field[0]
        of_phase, of_decay = blur_down.T @ torch.stack([of_turn, -of_growth]) @ blur_across

        if tile.wraps and tile.crosstalk:
            # The pixels just below a wrap would drop by a wave, and those just above it would rise by one. What that
            # does to the field at a sample is shared among them as their blur reaches it.
            for direction, near in ((1, tile.delays > tile.wrap - _NEAR_A_WRAP), (-1, tile.delays < _NEAR_A_WRAP)):
                reach = (blur_down @ near.to(modulated) @ blur_across.T).clamp_min(1e-4)
                jump = -direction * tile.wrap * reach
                of_jump = ((jump.cos() - 1) * of_growth + jump.sin() * of_turn) / reach
                of_phase += direction / (2 * _NEAR_A_WRAP) * near * (blur_down.T @ of_jump @ blur_across)

        rows, cols = ctx.shape
        of_pixels = torch.complex(of_phase, of_decay) if ctx.is_complex else of_phase
        return of_pixels.view(rows, -1, cols, len(of_phase) // rows).sum((1, 3)), None, None
