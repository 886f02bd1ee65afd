"""The adjoint gradient against central differences, in double precision."""

import torch
from plate_rows import PITCH, SHALLOW, error, mesh_of, random_light, random_thickness, row_of

from d2fab.optics import Field, FreeSpace, Plate

SHAPE = (3, 4)
STEP = 1e-3


def assert_gradient_is_the_slope(loss, given, directions):
    tracked = [each.clone().requires_grad_() for each in given]
    gradients = torch.autograd.grad(loss(*tracked), tracked)
    for number, (gradient, direction) in enumerate(zip(gradients, directions, strict=True)):
        ahead, behind = (
            loss(*given[:number], given[number] + step * direction, *given[number + 1 :]) for step in (STEP, -STEP)
        )
        assert error((gradient.conj() * direction).sum().real, (ahead - behind) / (2 * STEP)) < 2e-3


def test_heights_and_light_of_two_plates_with_echoes_and_a_guard_band():
    mesh = mesh_of(SHALLOW, SHAPE, samples=2, guard=1)
    probe = random_light(SHAPE, 1)

    def loss(thickness, light):
        return (probe * row_of(mesh, thickness, FreeSpace(0.5, offset=(0.1, 0, 0)))(light)).sum().real

    given = [random_thickness(SHALLOW, 2, *SHAPE), random_light(SHAPE)]
    directions = [random_thickness(SHALLOW, 2, *SHAPE, seed=2) - 0.5, 100 * random_light(SHAPE, 3)]
    assert_gradient_is_the_slope(loss, given, directions)


def test_heights_and_light_of_the_plate_element(monkeypatch):
    monkeypatch.setattr("d2fab.optics.plates.full_wave.TOLERANCE", 1e-6)

    def loss(thickness, light):
        plate = Plate(thickness, SHALLOW.n, SHALLOW.kappa, n_medium=1.1, model="maxwell", samples=2)
        return plate(Field(light, PITCH, wavelength=1 / 1.1)).intensity()[1:].sum()

    thickness = random_thickness(SHALLOW, *SHAPE)
    is_between = (thickness > thickness.min()) & (thickness < thickness.max())  # those two place the mesh
    raised = is_between * (random_thickness(SHALLOW, *SHAPE, seed=2) - 0.5)
    assert_gradient_is_the_slope(loss, [thickness, random_light(SHAPE)[0]], [raised, 100 * random_light(SHAPE, 3)[0]])
