"""Plates on a substrate of another material, against closed forms in each plate model."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from plate_rows import PITCH, RESIN, error, mesh_of, plane_of, random_light, random_thickness, row_of

from d2fab.design.fabricated import as_designed
from d2fab.design.plate import FlatLayer
from d2fab.optics.assembly import Assembly
from d2fab.optics.maxwell.echoes import PlateRow
from d2fab.optics.maxwell.permittivity import permittivity
from d2fab.tolerance.stray import twice_as_wide, with_frames

WAVE = 0.75e-3
MATERIAL = {"n": 1.7227, "kappa": 0.031}  # that of the small design


def flat_stack(geometry, level):
    return as_designed(geometry, geometry.plate.thickness(np.full((geometry.layers, *geometry.grid.shape), level)))


def gaussian(geometry, waist):
    x, y = geometry.grid.centres()
    return torch.from_numpy(np.exp(-(x**2 + y[:, None] ** 2) / waist**2))[None].float()


@pytest.mark.parametrize("medium", [1, 1.33])
def test_each_substrate_shifts_all_that_follows_by_the_focal_shift_of_a_slab(plan_with, medium):
    bare = plan_with({"material.n_medium": medium}).geometry
    backed = plan_with({"material.n_medium": medium, "substrate": {"thickness": "2 mm", "n": 1.52}}).geometry
    shift = 2e-3 * (1 - medium / 1.52)
    assert backed.planes() == bare.planes()
    # Each relief moves by the shifts of the substrates before it, and its own substrate starts 2 mm before it.
    assert np.subtract(backed.mounts(), bare.mounts()) == pytest.approx([shift - 2e-3, 2 * shift - 2e-3, 2 * shift])


def test_a_thin_plate_is_dimmed_and_delayed_by_its_substrate(plan_with):
    substrate = {"thickness": "2 mm", "n": 1.52, "alpha": 3.0}
    bare, backed = (
        Assembly(flat_stack(plan_with(keys).geometry, 5), "thin") for keys in ({}, {"substrate": substrate})
    )
    beer_lambert = math.exp(-300 * 2e-3 / 2)
    expected = cmath.rect(beer_lambert, math.tau * 0.52 * 2e-3 / WAVE)
    relief = torch.full(bare.masks().shape, 1e-4)
    assert (backed.masks() / bare.masks()).numpy() == pytest.approx(expected, rel=1e-5)
    assert (backed.masks(relief) / bare.masks(relief)).numpy() == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize(("depth", "base"), [(1, 0), (6, 0), (3, 3)], ids=["in the slab", "in both", "in the gap"])
def test_thick_flat_plates_equal_a_plane_wave_sum_with_three_fresnel_factors(plan_with, depth, base):
    keys = {"layers.pixels": [61, 64], "material.kappa": 0.01, "layers.substrate": f"{base} lambda"}
    geometry = plan_with(keys | {"substrate": {"thickness": f"{depth} lambda", "n": 2.4, "kappa": 0.004}}).geometry
    made = flat_stack(geometry, 9)
    beam = gaussian(geometry, 2.5 * WAVE)
    material = 2 * made.thickness[0, 0, 0]
    substrate = 2 * depth * WAVE
    path = (1 + 0j, geometry.mounts()[-1] - material - substrate), (1.7227 + 0.01j, material), (2.4 + 0.004j, substrate)
    squared = np.add.outer(*[np.fft.fftfreq(256, geometry.grid.pitch) ** 2] * 2)
    transfer = np.exp(2j * np.pi * sum(np.sqrt((n / WAVE) ** 2 - squared) * length for n, length in path))
    power_through_a_plate = math.prod(1 - ((a - b) / (a + b)) ** 2 for a, b in ((1, 2.4), (2.4, 1.7227), (1.7227, 1)))
    expected = np.fft.ifft2(np.fft.fft2(beam[0], (256, 256)) * transfer)[:61, :64] * power_through_a_plate
    assembly = Assembly(made, "thick")
    assert error(assembly.whole().on_detector_plane(beam)[0], torch.from_numpy(expected)) < 2e-3
    assert error(assembly.as_masks().on_detector_plane(beam)[0], torch.from_numpy(expected)) < 0.02


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize("model", ["thin", "thick", "maxwell"])
@pytest.mark.parametrize("depth", ["0.8 lambda", "3 lambda"])
def test_a_substrate_of_the_plates_own_material_is_a_thicker_base(plan_with, model, depth):
    small = {"layers.pixels": 12, "layers.thickness": ["0.66 lambda", "1 lambda"], "input.size": "4 lambda"}
    small |= {"detectors": {"size": "1.06 lambda", "field": "5 lambda"}}
    levels = np.random.default_rng(0).integers(16, size=(2, 12, 12))

    def light(keys):
        geometry = plan_with(small | keys).geometry
        made = as_designed(geometry, geometry.plate.thickness(levels))
        return geometry, Assembly(made, model).whole().on_detector_plane(gaussian(geometry, 2 * WAVE))

    thicker, expected = light({"layers.substrate": depth})
    backed, found = light({"substrate": {"thickness": depth} | MATERIAL})
    assert backed.mounts() == pytest.approx(thicker.mounts())
    assert error(found, expected) < 1e-3


@pytest.mark.parametrize("has_depth", [False, True])
def test_light_through_a_frame_crosses_the_substrate_as_it_does_at_the_top_level(plan_with, has_depth):
    geometry = plan_with({"substrate": {"thickness": "2 mm", "n": 2.4, "kappa": 0.01}}).geometry
    masks = Assembly(flat_stack(geometry, 15), "thick" if has_depth else "thin").masks()
    framed = with_frames(twice_as_wide(geometry), masks, frame_side=1, has_depth=has_depth)
    assert complex(framed[0, 0, 0]) == pytest.approx(complex(masks[0, 15, 18]), rel=1e-3)


def transfer_matrix(layers, sine, kind):
    """The r and t of the tangential electric field, for (index, thickness) layers in vacuum, by Abelès' matrices."""

    def axial_and_admittance(index):
        axial = cmath.sqrt(index**2 - sine**2)
        return axial, axial if kind == "TE" else index**2 / axial

    matrix = np.eye(2)
    for index, thickness in layers:
        axial, admittance = axial_and_admittance(index)
        cos = cmath.cos(math.tau * axial * thickness)
        sin = cmath.sin(math.tau * axial * thickness)
        matrix = matrix @ np.array([[cos, -1j * sin / admittance], [-1j * sin * admittance, cos]])
    _, vacuum = axial_and_admittance(1)
    electric, magnetic = matrix @ (1, vacuum)
    return (vacuum * electric - magnetic) / (vacuum * electric + magnetic), 2 * vacuum / (vacuum * electric + magnetic)


PLATES = {
    "cover slip": replace(RESIN, top=1.2, substrate=FlatLayer(268.4, 1.52)),
    "lossy silicon": replace(RESIN, top=1.2, substrate=FlatLayer(3.1, 3.42, 0.01)),
    "hardly any base": replace(RESIN, bottom=1e-3, top=0.6, substrate=FlatLayer(2.2, 1.45)),
}


@pytest.mark.parametrize("from_behind", [False, True], ids=["from the flat side", "from behind"])
@pytest.mark.parametrize(("order", "kind"), [(0, "TE"), (2, "TE"), (2, "TM")])
@pytest.mark.parametrize("name", PLATES)
def test_maxwell_gives_the_transfer_matrix_of_flat_layers(name, order, kind, from_behind):
    plate = PLATES[name]
    mesh = mesh_of(plate, (3, 5), samples=1, finer=3)
    plane = plane_of(mesh)
    sine = order / (5 * PITCH)
    direction = torch.tensor([0, 1] if kind == "TE" else [1, 0])
    light = direction[:, None, None] * torch.exp(1j * math.tau * (sine * plane.x + 0 * plane.y))
    height = plate.bottom + 0.43 * plate.relief
    layers = [(plate.substrate.index, plate.substrate.thickness), (1.7227 + 0.031j, height), (1, plate.top - height)]
    reflected, transmitted = transfer_matrix(layers[::-1] if from_behind else layers, sine, kind)
    row = row_of(mesh, torch.full((1, 3, 5), height, dtype=torch.float64), tolerance=1e-4)
    leaving = row.solve(light, from_behind).responses[0].leaving
    assert (leaving[int(from_behind)] - reflected * light).abs().max() < 0.004
    assert (leaving[1 - from_behind] - transmitted * light).abs().max() < 0.004


def test_maxwell_keeps_the_power_of_light_that_a_relief_scatters_into_a_clear_substrate():
    plate = replace(RESIN, bottom=0.2, top=0.7, kappa=0, substrate=FlatLayer(1.3, 2.4))
    mesh = mesh_of(plate, (1, 1), samples=7, pitch=0.8)  # the first orders travel in the substrate, but cannot leave
    thickness = random_thickness(plate, 7, 7)
    row = PlateRow(mesh, [permittivity(mesh, thickness).to(torch.complex128)], [], plane_of(mesh), 1e-6)
    light = random_light((1, 1))
    leaving = row.solve(light).responses[0].leaving
    assert float(leaving.norm() / light.norm()) == pytest.approx(1, abs=1e-4)
