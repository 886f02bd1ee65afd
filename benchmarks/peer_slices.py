"""One plate with depth: d2fab's thick model against Chromatix's multislice model, for speed and for accuracy.

    python benchmarks/peer_slices.py

peers.py says how to install Chromatix. TorchOptics, LightRidge, Odak and SVETlANNa have no model with depth.

The plate has the material, the pitch and the 16 levels of mnist_shift, and a smooth random relief. Both models take two
samples across a pixel, in single precision, and only the way forward is timed. Their methods differ. d2fab's is the
wave propagation method, which diffracts the light in the material and in the air. Chromatix's is the beam propagation
method, which diffracts it in one background index and then applies a thin screen, at half the transforms a slice.

So they cannot agree, and each is held against d2fab's Maxwell model on a small plate. The overlap
|<u, v>|² / (|u|² |v|²) ignores power and a common phase, so Chromatix loses nothing by leaving out the reflections.
A smooth relief bends light too little to tell the methods apart, so the overlap is also given for a rough one.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from peer_networks import among_cores, start_jax
from peers import DESIGN, PEERS, median_rates, print_rates
from scipy.fft import next_fast_len
from scipy.ndimage import gaussian_filter
from torch import Tensor

from d2fab.compiler.plan import make_plan
from d2fab.design.geometry import Geometry
from d2fab.optics import Field, Plate

SMALL_SIDE = 32  # pixels of the plate that Maxwell's equations are solved for
BATCHES = (1, 2, 4, 8, 16)
SAMPLES = 2  # across a pixel
SLICES = 6  # for Chromatix: d2fab takes as many for this relief, and more hardly change the overlap
AIR = 1.0  # Chromatix's background index. It comes closer to Maxwell's equations than the mean or the material's.
SMOOTHING = {"smooth": 2, "rough": 0}  # pixels: the standard deviation of the relief's blur
GUARD = 8  # pixels round Chromatix's window, for the light that walks sideways
LEAST_OVERLAP = 0.5  # below this, a model has been given another plate

Model = Callable[[Tensor], Tensor]  # from fields [batch, rows, cols] on the flat side to those at the relief's top


def random_levels(geometry: Geometry, side: int, smoothing: float) -> np.ndarray:
    """Return a random relief [side, side] that uses every level equally often."""
    noise = np.random.default_rng(0).standard_normal((side, side))
    ranks = gaussian_filter(noise, smoothing).argsort(axis=None).argsort()
    return ranks.reshape(side, side) * 2**geometry.plate.bits // side**2


def d2fab_plate(geometry: Geometry, levels: np.ndarray, model: str, samples: int | None = None) -> Model:
    material = geometry.plate
    thickness = torch.from_numpy(material.thickness(levels))
    plate = Plate(thickness, material.n, material.kappa, model=model, samples=samples)
    return lambda fields: plate(Field(fields, geometry.grid.pitch, material.wavelength)).values


def chromatix_plate(geometry: Geometry, levels: np.ndarray) -> Model:
    """Return the plate as `multislice_thick_sample`, compiled by JAX."""
    import chromatix
    import jax
    from chromatix.functional import compute_asm_propagator, multislice_thick_sample
    from jax.numpy.fft import fft2, ifft2

    material = geometry.plate
    side = len(levels)
    padded = next_fast_len(side + 2 * GUARD, real=True)
    margins = (GUARD, padded - side - GUARD)
    window = slice(GUARD, GUARD + side)

    # The rim keeps its height across the guard band, as it does in d2fab.
    fine_levels = np.pad(levels, margins, mode="edge").repeat(SAMPLES, 0).repeat(SAMPLES, 1)
    depth = material.relief / SLICES
    slices_filled = fine_levels * material.step / depth
    filled = np.clip(slices_filled - np.arange(SLICES)[:, None, None], 0, 1)  # the share of each voxel that is material
    dn = jax.numpy.asarray(filled * (material.n - AIR))
    absorption = jax.numpy.asarray(filled * material.kappa)

    fine = chromatix.Field.zeros(fine_levels.shape, geometry.grid.pitch / SAMPLES, material.wavelength)
    one_slice = compute_asm_propagator(fine, depth, AIR)
    base = compute_asm_propagator(fine, material.bottom, material.n)
    # Each screen follows a whole slice. Starting half a slice early puts it in the middle, which is more accurate.
    half_back = compute_asm_propagator(fine, depth / 2, AIR).conj()
    to_centres = _interpolator(padded)
    entering = to_centres * base * half_back

    def one_field(values: jax.Array) -> jax.Array:
        spectrum = jax.numpy.tile(fft2(jax.numpy.pad(values, margins)), (SAMPLES, SAMPLES))
        light = multislice_thick_sample(
            fine.replace(u=ifft2(spectrum * entering)),
            absorption,
            dn,
            AIR,
            depth,
            pad_width=0,
            propagator=one_slice,
            reverse_propagate_distance=-depth / 2,  # on from the last screen to the top
        )
        spectrum = fft2(light.u) * to_centres.conj()
        folded = spectrum.reshape(SAMPLES, padded, SAMPLES, padded).sum((0, 2))
        return ifft2(folded)[window, window]

    compiled = jax.pmap(jax.vmap(one_field))
    return lambda fields: torch.from_numpy(np.concatenate(np.asarray(compiled(among_cores(fields)))))


def _interpolator(pixels: int) -> np.ndarray:
    """Return the filter that keeps the waves which pixels can hold, and centres each pixel among its samples."""
    cycles_a_pixel = np.fft.fftfreq(pixels * SAMPLES, 1 / SAMPLES)
    offset = (SAMPLES - 1) / (2 * SAMPLES)  # pixels, from the first sample to the centre
    along_one_axis = (abs(cycles_a_pixel) < 0.5) * np.exp(-1j * math.tau * cycles_a_pixel * offset)
    return np.outer(along_one_axis, along_one_axis).astype(np.complex64)


def sliced_models(geometry: Geometry, levels: np.ndarray) -> dict[str, Model]:
    models = {"d2fab": d2fab_plate(geometry, levels, "thick", SAMPLES)}
    if "Chromatix" in PEERS:
        models["Chromatix"] = chromatix_plate(geometry, levels)
    return models


def overlap(first: Tensor, second: Tensor) -> float:
    shared = (first.conj() * second).sum().abs()
    return float(shared / (first.norm() * second.norm())) ** 2


def check_against_maxwell(geometry: Geometry, relief: str) -> None:
    """Print each model's overlap with Maxwell's equations, for a beam that stays clear of the plate's rim."""
    levels = random_levels(geometry, SMALL_SIDE, SMOOTHING[relief])
    pitch = geometry.grid.pitch
    beam = Field.gaussian_beam(
        SMALL_SIDE, waist=SMALL_SIDE * pitch / 4, pitch=pitch, wavelength=geometry.plate.wavelength
    )
    fields = beam.values[None]
    exact = d2fab_plate(geometry, levels, "maxwell")(fields)
    for name, model in sliced_models(geometry, levels).items():
        found = overlap(model(fields), exact)
        print(f"{name}: overlap with Maxwell's equations {found:.4f}, {relief} relief of {SMALL_SIDE} pixels a side")
        if not found >= LEAST_OVERLAP:  # so written that NaN fails
            raise SystemExit(f"{name} does not simulate the same plate")


@torch.no_grad()
def main() -> None:
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    if "Chromatix" in PEERS:
        start_jax()
    else:
        print("Chromatix is not installed, so it is skipped")
    geometry = make_plan(DESIGN).geometry
    for relief in SMOOTHING:
        check_against_maxwell(geometry, relief)

    models = sliced_models(geometry, random_levels(geometry, geometry.grid.rows, SMOOTHING["smooth"]))
    torch.manual_seed(0)
    fields = torch.randn(max(BATCHES), *geometry.grid.shape, dtype=torch.complex64)
    calls = {(name, batch): partial(model, fields[:batch]) for batch in BATCHES for name, model in models.items()}
    rates = median_rates(calls)
    print_rates(rates)
    if "Chromatix" in rates:
        ratio = max(rates["d2fab"].values()) / max(rates["Chromatix"].values())
        print(f"best against best, on {geometry.grid.rows} × {geometry.grid.cols} pixels: {ratio:.1f} times Chromatix")


if __name__ == "__main__":
    main()
