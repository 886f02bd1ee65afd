"""A filter that differs from pixel to pixel, in plain torch: its kernel's reference, and the path for CUDA.

    u' = Σ_p w_p F⁻¹[H_p F u]

F is the 2-D Fourier transform on a grid that wraps round. A field fills the first rows and columns of that grid.
"""

import torch
from torch import Tensor
from torch.fft import fft2, ifft2

from d2fab.optics.constant import Constant


class TorchSuperposition:
    """Acts on fields [batch, rows, cols].

    Args:
        transfers: H, as [terms, padded rows, padded cols].
        weights: w, as [terms, rows, cols].
    """

    def __init__(self, transfers: Tensor, weights: Tensor) -> None:
        self._transfers = Constant(transfers)
        self._weights = Constant(weights)
        self._padded = transfers.shape[1:]

    def __call__(self, fields: Tensor) -> Tensor:
        """Return the filtered fields."""
        rows, cols = fields.shape[1:]
        spectrum = fft2(fields, s=self._padded)
        total = torch.zeros_like(fields)
        for transfer, weight in zip(self._transfers.like(fields), self._weights.like(fields), strict=True):
            total = total.addcmul(ifft2(spectrum * transfer)[:, :rows, :cols], weight)
        return total

    def adjoint(self, fields: Tensor) -> Tensor:
        """Apply the conjugate transpose of the filter."""
        rows, cols = fields.shape[1:]
        spectrum = fields.new_zeros(len(fields), *self._padded)
        for transfer, weight in zip(self._transfers.like(fields), self._weights.like(fields), strict=True):
            spectrum = spectrum.addcmul(fft2(fields * weight.conj(), s=self._padded), transfer.conj())
        return ifft2(spectrum)[:, :rows, :cols]
