"""Detector powers for many weighted sums of a few fields.

Each power is a quadratic form in the weights, kept as whichever is smaller: the fields on that detector's pixels, or
their Gram matrix. The plain reference is `detectors.powers(coefficients @ fields)`.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from d2fab.optics.detectors import DetectorArray

_PRODUCT_FLOATS = 1 << 20  # stays in the processor's cache
_GPU_PRODUCT_FLOATS = 1 << 26
_FEWEST_OBJECTS = 256
_PATTERNS_PER_WEIGHT = 0.2  # they hold over 99% of a trained classifier's light
_FEWEST_PATTERNS = 48
_FEW_DETECTORS = 64  # more are as small as a camera's pixels, and are lit in fewer ways
_FEWEST_PATTERNS_A_PIXEL = 16


@dataclass(frozen=True)
class Mixer:
    """Gives the powers P = ‖Σ c u‖² on each detector, for any weights c of the same few fields u.

    All of it is real: a complex weight counts as two, and so does each sample of a field.

    Attributes:
        forms: The fields as [weights, detectors, own samples], or their Gram matrices as [weights, detectors, weights].
        gram: Whether `forms` holds Gram matrices.
    """

    forms: Tensor
    gram: bool = False

    @classmethod
    def of(cls, detectors: DetectorArray, fields: Tensor, kind: torch.dtype, rough: bool = False) -> "Mixer":
        """Return the mixer of some fields.

        Args:
            detectors: The readout.
            fields: The light on its samples, as [count, pixels].
            kind: The type of the weights, which may be real or complex.
            rough: Whether to allow Gram matrices, which keep fewer digits of a power that is far below the others.
        """
        parts = _parts(detectors, fields, kind)
        if rough and len(parts) < parts.shape[2]:
            each = parts.transpose(0, 1)
            return cls((each @ each.mT).transpose(0, 1).contiguous(), gram=True)
        return cls(parts)

    @classmethod
    def of_strongest(cls, detectors: DetectorArray, fields: Tensor, kind: torch.dtype, sizes: Tensor) -> "Mixer":
        """Return a mixer that keeps only the strongest patterns of light on each detector, which is much quicker.

        Between them the objects light a detector in far fewer ways than it has samples. The gradient holds those
        patterns fixed. `sizes` is the rms weight of each field, strongest first, and the rest is as in `of`.
        """
        parts = _parts(detectors, fields, kind).transpose(0, 1)
        weights, samples = parts.shape[1:]
        fewest = _FEWEST_PATTERNS if len(parts) <= _FEW_DETECTORS else _FEWEST_PATTERNS_A_PIXEL
        count = max(round(_PATTERNS_PER_WEIGHT * weights), fewest)
        if count < min(weights, samples):
            typical = parts.detach() * sizes.repeat_interleave(weights // len(fields))[:, None]
        elif weights < samples:
            typical = parts.detach()
            count = weights  # so many hold all the light
        else:
            return cls(parts.transpose(0, 1))
        return cls((parts @ _strongest_patterns(typical, count)).transpose(0, 1).contiguous())

    def __call__(self, coefficients: Tensor) -> Tensor:
        """Return the powers [objects, detectors] for the weights [objects, count]."""
        weights = torch.view_as_real(coefficients).flatten(1) if coefficients.is_complex() else coefficients
        parts = weights.to(self.forms).split(objects_per_product(self.forms))
        return torch.cat([_Powers.apply(part, self.forms, self.gram) for part in parts])


def _parts(detectors: DetectorArray, fields: Tensor, kind: torch.dtype) -> Tensor:
    """Return the fields as real [weights, detectors, own samples]. The imaginary part of a weight multiplies j u."""
    if kind.is_complex:
        fields = torch.stack([fields, 1j * fields], dim=1).flatten(0, 1)
    return torch.view_as_real(detectors.by_detector(fields)).flatten(2)


def _strongest_patterns(light: Tensor, count: int) -> Tensor:
    """Return orthonormal columns [detectors, samples, count] that nearly span the `light` [detectors, rows, samples].

    They are the first rows, after one step of the power method has turned them towards all the light.
    """
    light = light / light.abs().amax((1, 2), keepdim=True).clamp_min(torch.finfo(light.dtype).tiny)
    patterns = torch.linalg.qr(light[:, :count].mT).Q
    if count == light.shape[1]:
        return patterns
    return torch.linalg.qr(light.mT @ (light @ patterns)).Q


def objects_per_product(forms: Tensor) -> int:
    """Return how many objects are best mixed at once, on the processor that holds a mixer's `forms`."""
    floats = _PRODUCT_FLOATS if forms.device.type == "cpu" else _GPU_PRODUCT_FLOATS
    return max(floats // forms[0].numel(), _FEWEST_OBJECTS)


class _Powers(torch.autograd.Function):
    """The quadratic forms. Autograd by itself would make twice as many passes over the large product."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, forms: Tensor, gram: bool) -> Tensor:
        """Return wᵀ G w for Gram matrices G, or else ‖Fᵀ w‖² for fields F."""
        product = (weights @ forms.flatten(1)).unflatten(1, forms.shape[1:])
        ctx.save_for_backward(weights, weights[:, None] if gram else product)
        ctx.factor = 1 if gram else 2
        if gram:
            return product.mul_(weights[:, None]).sum(2).clamp_min(0)
        return torch.linalg.vector_norm(product, dim=2).square()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        """Return the gradient of the forms. The weights take none."""
        if torch.is_grad_enabled():
            raise NotImplementedError("mixed powers have no second derivatives; call the network on the objects")
        weights, other = ctx.saved_tensors
        scaled = other * (ctx.factor * gradient)[:, :, None]
        return None, (weights.T @ scaled.flatten(1)).unflatten(1, scaled.shape[1:]), None
