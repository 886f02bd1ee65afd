"""One network in several simulators: thin masks, with equal Rayleigh-Sommerfeld gaps before, between and behind them.

Each simulator's function takes the geometry and the detectors' pixels, and returns a `Step`. All work in single
precision, pad the window so that no light wraps round, and keep their transfer function from step to step if they can.
The masks are any complex numbers, so they multiply the light directly where a simulator's layers hold only a phase.

A peer is imported only when its function is called, since it may not be installed.
"""

import contextlib
import io
import math
import tempfile
import warnings
from collections.abc import Callable

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import pad

from d2fab.design.geometry import Geometry
from d2fab.optics.beamline import Beamline
from d2fab.optics.cascade import TorchCascade
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.propagation import rayleigh_sommerfeld, transfer_function

# From fields [batch, rows, cols] and masks [layers, rows, cols] to the light on the detectors' pixels.
Forward = Callable[[Tensor, Tensor], Tensor]
# The same, and also the gradient of that light's power with respect to the masks.
Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def fused_kernel(geometry: Geometry, pixels: Tensor) -> Step:
    """d2fab as it trains. Its beamline knows the detectors' pixels already."""
    beamline = Beamline(geometry)
    return _with_gradient(lambda fields, masks: DesignSystem.of_masks(beamline, masks).on_detectors(fields))


def plain_torch(geometry: Geometry, pixels: Tensor) -> Step:
    """The reference that d2fab tests its kernel against."""
    cascade = TorchCascade([_response(geometry)] * len(geometry.gaps))
    everywhere = torch.arange(geometry.grid.pixels)

    def forward(fields: Tensor, masks: Tensor) -> Tensor:
        clear = torch.ones_like(masks[:1])  # a cascade starts with a mask
        return cascade(fields.flatten(1), torch.cat([clear, masks]), everywhere, pixels, fixed=1)

    return _with_gradient(forward)


def torch_optics(geometry: Geometry, pixels: Tensor) -> Step:
    """Its direct integration is the Rayleigh-Sommerfeld integral. It makes the response anew for each gap."""
    import torchoptics

    torchoptics.set_default_dtype(torch.float32)
    *mask_planes, detector_plane = geometry.planes()

    def forward(fields: Tensor, masks: Tensor) -> Tensor:
        light = torchoptics.Field(fields, geometry.medium_wavelength, 0, geometry.grid.pitch)
        for z, mask in zip(mask_planes, masks, strict=True):
            light = light.propagate_to_z(z, propagation_method="DIM").modulate(mask)
        light = light.propagate_to_z(detector_plane, propagation_method="DIM")
        return light.data.flatten(1)[:, pixels]

    return _with_gradient(forward)


def light_ridge(geometry: Geometry, pixels: Tensor) -> Step:
    """Its Sommerfeld layer, without the layer's own phase, is one gap."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it announces itself
        from lightridge.layers import DiffractLayer_Raw

        propagate = DiffractLayer_Raw(
            wavelength=geometry.medium_wavelength,
            pixel_size=geometry.grid.pitch,
            size=geometry.grid.rows,
            pad=geometry.grid.rows // 2,
            distance=geometry.gaps[0],
            approx="Sommerfeld",
            phase_mod=False,
        )
    return _with_gradient(_chain(propagate, pixels))


def odak(geometry: Geometry, pixels: Tensor) -> Step:
    """It is given the Rayleigh-Sommerfeld transfer function as a custom kernel.

    Its own kernels do not serve. Its impulse responses are paraxial, and its angular spectra are NaN for evanescent
    waves, which pixels this narrow hold. They would be no quicker, because they go through the same convolution.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        from odak.learn.wave import propagate_beam  # this starts a log file in the working folder

    kernel = torch.fft.fftshift(_transfer(geometry))  # it has zero frequency in the middle
    wavelength = geometry.medium_wavelength

    def propagate(fields: Tensor) -> Tensor:
        return propagate_beam(
            fields,
            k=2 * torch.pi / wavelength,
            distance=geometry.gaps[0],
            dx=geometry.grid.pitch,
            wavelength=wavelength,
            propagation_type="custom",
            kernel=kernel,
            zero_padding=[True, False, True],  # pad the field, not its spectrum, and crop the result
        )

    return _with_gradient(_chain(propagate, pixels))


def svetlanna(geometry: Geometry, pixels: Tensor) -> Step:
    """Its Rayleigh-Sommerfeld convolution, "RSC", runs on a window that is padded here.

    It takes no custom kernel, and makes the response anew for each gap. Its own padded form, "zpRSC", spaces the
    response's samples slightly wider than the pixels, and so simulates another network. Its padded angular
    spectrum, "zpASM", lets steep waves wrap round, and is little quicker.
    """
    from svetlanna import SimulationParameters, Wavefront
    from svetlanna.elements import FreeSpace

    side = geometry.grid.rows
    padded = 2 * side - 1
    while next_fast_len(padded, real=True) != padded:  # until its only factors are 3 and 5, which transform quickly
        padded += 2  # only an odd window has a sample of the response on the axis
    axis = geometry.grid.pitch * torch.arange(padded)
    window = SimulationParameters(x=axis, y=axis, wavelength=geometry.medium_wavelength)
    gap = FreeSpace(window, geometry.gaps[0], method="RSC")

    def propagate(fields: Tensor) -> Tensor:
        light = Wavefront(pad(fields, (0, padded - side, 0, padded - side)))
        return gap(light).as_subclass(Tensor)[:, :side, :side]

    chain = _chain(propagate, pixels)

    def forward(fields: Tensor, masks: Tensor) -> Tensor:
        rolled_by = len(geometry.gaps) * (len(fields) // 2)  # each gap shifts every axis by half, even the batch's
        return chain(fields, masks).roll(rolled_by, 0)

    return _with_gradient(forward)


def chromatix(geometry: Geometry, pixels: Tensor) -> Step:
    """It is given the Rayleigh-Sommerfeld transfer function, and JAX compiles the whole step for each core.

    Its own angular spectrum would be no quicker, because it goes through the same `kernel_propagate`.
    """
    import jax
    from chromatix import Field, crop, pad
    from chromatix.functional import kernel_propagate

    start_jax()
    transfer = jax.numpy.asarray(_transfer(geometry).numpy())
    margin = geometry.grid.rows // 2

    def propagate(light: Field) -> Field:
        return crop(kernel_propagate(pad(light, margin), transfer), margin)

    def one_field(values: jax.Array, masks: jax.Array) -> jax.Array:
        light = Field.build(values, geometry.grid.pitch, geometry.medium_wavelength)
        for mask in masks:
            light = propagate(light) * mask
        return propagate(light).u.ravel()[pixels.numpy()]

    def power(masks: jax.Array, fields: jax.Array) -> tuple[jax.Array, jax.Array]:
        arrived = jax.vmap(one_field, in_axes=(0, None))(fields, masks)
        return (arrived.real**2 + arrived.imag**2).sum(), arrived

    compiled = jax.pmap(jax.grad(power, has_aux=True), in_axes=(None, 0))

    def step(fields: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        gradients, arrived = compiled(masks.detach().numpy(), among_cores(fields))
        gradient = torch.from_numpy(np.sum(np.asarray(gradients), axis=0))
        light = torch.from_numpy(np.concatenate(np.asarray(arrived)))
        return light, gradient.conj()  # JAX's gradient with respect to a complex number is the conjugate of torch's

    return step


def start_jax() -> None:
    """Keep JAX on the CPU, with a device for each of torch's threads, so that it can share out a batch."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", torch.get_num_threads())


def among_cores(fields: Tensor) -> np.ndarray:
    """Return a batch in equal shares for `jax.pmap`, as [devices, share, rows, cols]."""
    devices = math.gcd(len(fields), torch.get_num_threads())
    return fields.unflatten(0, (devices, -1)).numpy()


def _response(geometry: Geometry) -> Tensor:
    return rayleigh_sommerfeld(geometry.grid, geometry.medium_wavelength, geometry.gaps[0])


def _transfer(geometry: Geometry) -> Tensor:
    """Return a gap's transfer function, on a window twice as wide as the masks."""
    padded = (2 * geometry.grid.rows, 2 * geometry.grid.cols)
    return transfer_function(_response(geometry), padded).to(torch.complex64)


def _chain(propagate: Callable[[Tensor], Tensor], pixels: Tensor) -> Forward:
    """Return the network that has `propagate` for each of its gaps."""

    def forward(fields: Tensor, masks: Tensor) -> Tensor:
        for mask in masks:
            fields = propagate(fields) * mask
        return propagate(fields).flatten(1)[:, pixels]

    return forward


def _with_gradient(forward: Forward) -> Step:
    def step(fields: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        arrived = forward(fields, masks)
        power = (arrived.real**2 + arrived.imag**2).sum()
        return arrived.detach(), torch.autograd.grad(power, masks)[0]

    return step
