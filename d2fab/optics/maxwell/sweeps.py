"""One pass through a plate's slices, in plain torch: the kernel's reference, and the path for CUDA.

A sweep is one step of Gauss and Seidel's method. It follows the light up through the slices, and renews the
polarisation of each before it goes on. So by itself it has all the forward scattering right.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.fft import fft2, ifft2

from d2fab.optics.maxwell.background import Background
from d2fab.optics.maxwell.krylov import TorchPasses
from d2fab.optics.maxwell.recurrence import OfSlice, OfSliceAndWave, OfWave, Pair, Step, Triple


class TorchSweeps:
    """Sweeps through any plate on one background.

    A polarisation is plane waves [slices, across along axial, waves]. A `drive` is the sources that arriving light puts
    at the ends of the chains, as [bottom top, across along, band], or None in the dark.

    Args:
        background: The coefficients.
        like: A tensor whose processor and precision to work in.
    """

    def __init__(self, background: Background, like: Tensor) -> None:
        self.background = background
        self.passes = TorchPasses()
        self._shape = background.mesh.shape
        self._band = background.mesh.band().to(like.device)
        self._lowest_pivots = background.lowest_pivots[:, background.angle_of].to(like)
        wave = OfWave(*(each.to(like) for each in background.of_wave))
        self._steps = [
            Step(
                wave,
                OfSlice(*(each[number].item() for each in background.of_slice)),
                OfSliceAndWave(*(each[number, background.angle_of].to(like) for each in background.of_slice_and_angle)),
            )
            for number in range(background.mesh.slices)
        ]

    def zeros(self, count: int) -> Tensor:
        """Return `count` polarisations of 0."""
        return self._lowest_pivots.new_zeros(count, len(self._steps), 3, self._lowest_pivots.shape[1])

    def empty(self, count: int) -> Tensor:
        """Return room for `count` polarisations."""
        return self.zeros(count)

    def prepared(self, polarisability: Tensor) -> Tensor:
        """Return a plate's polarisability [slices, x y z, rows, cols] as the other methods take it."""
        return polarisability

    def sweep(self, polarisability: Tensor, drive: Tensor | None, polarisation: Tensor, change: Tensor) -> None:
        """Write into `change` what one sweep would add to the `polarisation`."""
        parts, below = self._descend(polarisation, drive)
        for number, (step, own) in enumerate(zip(self._steps, polarisation, strict=True)):
            here = step.ascend(parts[number], below)
            field = self._at_samples(torch.stack(step.local_field(_components(own), below, here)))
            raised = fft2(polarisability[number] * field).flatten(1)
            torch.stack(step.change(_components(own), _components(raised)), out=change[number])
            below = step.respond(_components(change[number]), here)

    def ends(self, drive: Tensor, polarisation: Tensor) -> Tensor:
        """Return the amplitudes at the ends of the chains, in the shape of the `drive`."""
        parts, below = self._descend(polarisation, drive)
        bottom = (self._steps[0].ascend(parts[0], below)[0], below[1])
        for step, part in zip(self._steps, parts, strict=True):
            below = step.ascend(part, below)
        return torch.stack([torch.stack(bottom), torch.stack(below)])[..., self._band]

    def fields(self, polarisability: Tensor, drive: Tensor, polarisation: Tensor) -> Iterator[Tensor]:
        """Yield the electric field [x y z, rows, cols] in each slice."""
        self_action = self.background.self_action[..., None, None].to(polarisability)
        parts, below = self._descend(polarisation, drive)
        for number, (step, own) in enumerate(zip(self._steps, polarisation, strict=True)):
            here = step.ascend(parts[number], below)
            local_field = self._at_samples(torch.stack(step.local_field(_components(own), below, here)))
            yield local_field * (1 + polarisability[number] * self_action[number])
            below = here

    def _descend(self, polarisation: Tensor, drive: Tensor | None) -> tuple[list[Pair], Pair]:
        """Return each slice's part of its amplitudes, and the amplitudes below the first slice."""
        at_ends = polarisation.new_zeros(2, 2, polarisation.shape[2])
        if drive is not None:
            at_ends[..., self._band] = drive
        bottom, top = at_ends
        handed_down = (top[0], top[1])
        parts: list[Pair] = []
        for step, own in zip(reversed(self._steps), reversed(polarisation.unbind()), strict=True):
            part, handed_down = step.descend(_components(own), handed_down)
            parts.insert(0, part)
        return parts, (bottom[0], self._lowest_pivots[1] * (handed_down[1] + bottom[1]))

    def _at_samples(self, waves: Tensor) -> Tensor:
        return ifft2(waves.unflatten(1, self._shape))


def _components(vector: Tensor) -> Triple:
    first, second, third = vector
    return first, second, third
