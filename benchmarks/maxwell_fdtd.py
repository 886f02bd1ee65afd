"""Solves a row of plates by Meep, in the time domain. `maxwell_meep.py` runs it in the Python that has Meep.

It reads a scene from one .npz file, and writes the light to another. Lengths are in wavelengths. A scene holds:

    thickness  [plates, rows, cols]. Plates of one row do not vary along y, and are solved in two dimensions.
               Their rims go on for ever. Others are periodic.
    pitch, index, top, gap
    behind     how far behind the last plate's top the light is taken
    samples    across a pixel
    waist      of a Gaussian beam along x, for plates of one row. With 0, a plane wave lights periodic plates.
    along      the beam's electric field (x, y)
"""

import math
import sys
from types import SimpleNamespace

import meep as mp
import numpy as np

ABSORBER = 1.0  # the depth of the perfectly matched layers
SOURCE = -0.4  # its z. The first plate's flat side is at 0.
CLEARANCE = 0.2  # between an absorber and the source or the monitor
BANDWIDTH = 0.25
CUTOFF = 3.5  # standard deviations of the pulse
RINGING = 40  # periods that the run goes on for after the pulse


def solve(scene: SimpleNamespace, with_plates: bool) -> dict[str, np.ndarray]:
    """Return Ex and Ey behind the plates or, without them, at z = 0, with the samples' positions and weights."""
    plates, rows, cols = scene.thickness.shape
    resolution = scene.samples / scene.pitch
    monitor = plates * (scene.top + scene.gap) - scene.gap + scene.behind if with_plates else 0
    lowest = math.floor((SOURCE - CLEARANCE - ABSORBER) * resolution) / resolution
    depth = 2 * math.ceil((monitor + CLEARANCE + ABSORBER - lowest) * resolution / 2) / resolution
    middle = lowest + depth / 2
    window = vector(scene, cols * scene.pitch, rows * scene.pitch, 0)
    components = [mp.Ex, mp.Ey if rows > 1 else mp.Ez]
    margin = math.ceil((ABSORBER + CLEARANCE) * resolution) / resolution if scene.waist else 0
    absorbers = [mp.PML(ABSORBER, direction=mp.ALL if scene.waist else mp.Z)]
    pulse = mp.GaussianSource(1, fwidth=BANDWIDTH, cutoff=CUTOFF)
    profile = (lambda at: math.exp(-((at.x / scene.waist) ** 2))) if scene.waist else None
    sheet = vector(scene, 0, 0, SOURCE - middle)
    sources = [
        mp.Source(pulse, component, sheet, size=window, amplitude=amplitude, amp_func=profile)
        for component, amplitude in zip(components, scene.along, strict=True)
        if amplitude
    ]
    simulation = mp.Simulation(
        cell_size=window + vector(scene, 2 * margin, 0, depth),
        resolution=resolution,
        geometry=blocks(scene, -middle, margin) if with_plates else [],
        sources=sources,
        boundary_layers=absorbers,
        k_point=False if scene.waist else mp.Vector3(),
        ensure_periodicity=not scene.waist,
    )
    plane = simulation.add_dft_fields(components, [1], center=vector(scene, 0, 0, monitor - middle), size=window)
    simulation.run(until_after_sources=RINGING if with_plates else 3)
    x, y, _, weights = simulation.get_array_metadata(dft_cell=plane)
    light = np.array([simulation.get_dft_array(plane, component, 0) for component in components])
    weighted = (light * weights / weights.sum()).reshape(2, len(x), len(y))
    return {"x": np.array(x), "y": np.array(y) * (rows > 1), "weighted": weighted}


def vector(scene: SimpleNamespace, x: float, y: float, z: float) -> mp.Vector3:
    """In two dimensions, Meep's y stands for our z."""
    return mp.Vector3(x, y, z) if scene.thickness.shape[1] > 1 else mp.Vector3(x, z)


def blocks(scene: SimpleNamespace, flat_side: float, margin: float) -> list[mp.Block]:
    """Return a pillar for each pixel. Those at the ends of a row go on through the `margin`."""
    permittivity = scene.index**2
    loss = math.tau * permittivity.imag / permittivity.real
    material = mp.Medium(epsilon=permittivity.real, D_conductivity=loss)
    _, rows, cols = scene.thickness.shape
    walls = (np.arange(cols + 1) - cols / 2) * scene.pitch
    walls[[0, -1]] += [-2 * margin, 2 * margin]
    pillars = []
    for (plate, row, col), height in np.ndenumerate(scene.thickness):
        y = ((rows - 1) / 2 - row) * scene.pitch
        z = flat_side + plate * (scene.top + scene.gap) + height / 2
        size = vector(scene, walls[col + 1] - walls[col], scene.pitch, height)
        pillars.append(mp.Block(size, center=vector(scene, walls[col : col + 2].mean(), y, z), material=material))
    return pillars


def main() -> None:
    given, wanted = sys.argv[1:]
    with np.load(given) as stored:
        scene = SimpleNamespace(**{name: each if each.ndim else each.item() for name, each in stored.items()})
    mp.verbosity(0)
    arriving = solve(scene, with_plates=False)
    leaving = solve(scene, with_plates=True)
    np.savez(wanted, x=leaving["x"], y=leaving["y"], arriving=arriving["weighted"], leaving=leaving["weighted"])


if __name__ == "__main__":
    main()
