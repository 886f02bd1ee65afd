"""How alike two pictures are."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

LIT = 0.02  # of a wanted picture's peak. Light on darker pixels counts as lost.
DARK = 1e-30


def correlation(made: Tensor, wanted: Tensor) -> Tensor:
    """Return Pearson's correlation of each picture [count, rows, cols] with its partner. A flat picture has 0."""

    def standardised(pictures: Tensor) -> Tensor:
        flat = pictures.flatten(1)
        flat = flat / flat.detach().amax(1, keepdim=True).clamp_min(DARK)  # so that faint light cannot underflow
        centred = flat - flat.mean(1, keepdim=True)
        return centred / (centred.square().sum(1, keepdim=True) + 1e-12).sqrt()

    return (standardised(made) * standardised(wanted)).sum(1)


def power_in_picture(made: Tensor, wanted: Tensor) -> Tensor:
    """Return the power of each made picture on the pixels that its partner has lit."""
    return (made * (wanted > LIT * wanted.amax((1, 2), keepdim=True))).sum((1, 2))
