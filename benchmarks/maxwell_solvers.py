"""Two solvers by rigorous coupled-wave analysis (RCWA) that others wrote. It runs nothing by itself.

Each takes a cell and about how many harmonics to keep, and returns the cell's transmission matrix for the tangential
electric field, as [x y out, order out, x y in, order in]. grcwa is under the GPL, so d2fab itself must not import it.
"""

import math
from itertools import pairwise

import numpy as np
from maxwell_cells import Cell, Waves
from scipy.ndimage import distance_transform_edt

_SAMPLES = 64  # across a pixel of a patch, from which the solvers take the harmonics of ε
_GRATING_SAMPLES = 2880  # across a period. One size for all gratings spares fmmax from compiling for each.


def transmitted(cell: Cell, matrix: Waves, order: tuple[int, int]) -> Waves:
    """Return the `Cell.amplitudes` [x y in, x y out, order] behind a cell that one order lights."""
    return cell.amplitudes(np.einsum("aibj,pbj->pai", matrix, cell.incident(order)))


def by_fmmax(cell: Cell, harmonics: int) -> Waves:
    """It treats the field across a wall by Li's inverse rule, once it is told which way the walls run."""
    import fmmax
    import jax

    jax.config.update("jax_enable_x64", True)
    lattice = fmmax.LatticeVectors(*np.diag(cell.periods))
    if len(cell.thickness) == 1:
        along_x = sorted(range(-(harmonics // 2), harmonics // 2 + 1), key=abs)
        expansion = fmmax.Expansion(np.outer(along_x, [1, 0]))
    else:
        expansion = fmmax.generate_expansion(lattice, harmonics)
    permittivities, depths = zip(*_layers(cell), strict=True)
    given = (np.array(1.0), np.zeros(2), lattice)
    layers = [fmmax.eigensolve_isotropic_media(*given, each, expansion, _along_walls) for each in permittivities]
    scattering = fmmax.stack_s_matrix(layers, list(map(np.array, depths)))
    places = cell.places_in(expansion.basis_coefficients)
    arriving = _each_wave(places, expansion.num_terms)

    def electric(waves: Waves) -> Waves:
        (x, y, _), _ = fmmax.fields_from_wave_amplitudes(waves, 0 * waves, layers[0])
        return np.stack([x, y])[:, places]

    return _matrix(cell, electric(arriving), electric(scattering.s11 @ arriving), origin=0)


def by_grcwa(cell: Cell, harmonics: int) -> Waves:
    """It uses Laurent's rule, so its error falls only as 1 / `harmonics` where the field crosses a grating's walls."""
    import grcwa

    width, height = cell.periods
    if len(cell.thickness) == 1:
        height /= harmonics  # so short a period along the lines that every harmonic is spent across them
    solver = grcwa.obj(harmonics, [width, 0], [0, height], 1, 0, 0, verbose=0)
    layers = _layers(cell)
    for permittivity, depth in layers:
        if permittivity.size == 1:
            solver.Add_LayerUniform(depth, permittivity.item())
        else:
            solver.Add_LayerGrid(depth, *permittivity.shape)
    solver.Init_Setup()
    patterned = [permittivity for permittivity, _ in layers if permittivity.size > 1]
    solver.GridLayer_geteps(np.ravel(patterned))
    places = cell.places_in(solver.G)
    arriving = _each_wave(places, solver.nG)
    solved = (solver.q_list, solver.phi_list, solver.kp_list, solver.thickness_list)
    leaving, _ = grcwa.rcwa.SolveExterior(arriving, 0 * arriving, *solved)

    def electric(waves: Waves) -> Waves:
        """In air, grcwa's amplitudes are Hx and Hy, and E = H × k."""
        hx, hy = waves.reshape(2, solver.nG, -1)[:, places]
        kx, ky = cell.sines[..., None]
        kz = cell.cosines[:, None]
        hz = -(kx * hx + ky * hy) / kz
        return np.stack([hy * kz - hz * ky, hz * kx - hx * kz])

    return _matrix(cell, electric(arriving), electric(leaving), origin=cell.pitch / _samples(cell) / 2)


def extrapolated_grcwa(grating: Cell, harmonics: int) -> Waves:
    """Return the limit of many harmonics, from so many and half as many (Richardson)."""
    return 2 * by_grcwa(grating, harmonics) - by_grcwa(grating, harmonics // 2)


def _layers(cell: Cell) -> list[tuple[Waves, float]]:
    """Return the ε [x, y] and the depth of each layer, from the air below to the air above."""
    samples = _samples(cell)
    fine = cell.thickness[::-1].T.repeat(samples, 0).repeat(samples if len(cell.thickness) > 1 else 1, 1)
    material = complex(cell.plate.n, cell.plate.kappa) ** 2
    heights = np.unique(cell.thickness)
    air = np.ones((1, 1), complex)
    relief = [(np.where(fine > low, material, 1), high - low) for low, high in pairwise(heights)]
    substrate = cell.plate.substrate
    carrier = [(substrate.index**2 * air, substrate.thickness)] if substrate else []
    return [
        (air, 0.0),
        *carrier,
        (material * air, heights[0]),
        *relief,
        (air, cell.plate.top - heights[-1]),
        (air, 0.0),
    ]


def _along_walls(permittivity: Waves, *_: object) -> tuple[Waves, Waves]:
    """Return the direction (x, y) of the nearest wall. It sets how quickly fmmax converges, but not to what."""
    wrapped = np.tile(np.asarray(permittivity) != 1, (3, 3))
    depth = np.where(wrapped, distance_transform_edt(wrapped), 1 - distance_transform_edt(~wrapped))
    middle = tuple(slice(side, 2 * side) for side in permittivity.shape)
    along_x, along_y = (slope[middle] for slope in np.gradient(depth))
    normal = np.arctan2(along_y, along_x)
    return np.sin(normal) + 0j, -np.cos(normal) + 0j


def _samples(cell: Cell) -> int:
    return _SAMPLES if len(cell.thickness) > 1 else _GRATING_SAMPLES // cell.thickness.size


def _each_wave(places: np.ndarray, harmonics: int) -> Waves:
    """Return a column of a solver's amplitudes for each order that travels, in each polarisation."""
    return np.eye(2 * harmonics, dtype=complex)[:, np.concatenate([places, places + harmonics])]


def _matrix(cell: Cell, arriving: Waves, leaving: Waves, origin: float) -> Waves:
    """The fields are [x y, order, case]. Their `origin` is so far, along x and y, from the cell's lower left corner."""
    count = len(cell.orders)
    to_centre = np.exp(1j * math.tau * (cell.periods / 2 - origin) @ cell.sines)[:, None]
    arriving, leaving = ((each * to_centre).reshape(2 * count, -1) for each in (arriving, leaving))
    return (leaving @ np.linalg.inv(arriving)).reshape(2, count, 2, count)
