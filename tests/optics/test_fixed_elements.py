"""The lenses and stops of [[elements]], in every system that a design is simulated by."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import d2fab
from d2fab.design.advice import physics_warnings
from d2fab.design.fabricated import as_designed
from d2fab.design.placed import PlacedElement
from d2fab.errors import Untrainable
from d2fab.optics import Element, Field, FreeSpace, Lens, Mask, Stop, System, ThinElement
from d2fab.optics.assembly import Assembly
from d2fab.optics.beamline import Beamline
from d2fab.optics.enlarged import EnlargedSystem
from d2fab.tolerance.modelled import ModelledStack
from d2fab.tolerance.stray import twice_as_wide, with_frames
from d2fab.train.diagnosis import require_light

WAVE = 0.75e-3
INDEX = 1.7227


def lens(gap, at, focal_length):
    return {"kind": "lens", "gap": gap, "at": f"{at} lambda", "focal_length": f"{focal_length} lambda"}


def stop(gap, at, diameter):
    return {"kind": "stop", "gap": gap, "at": f"{at} lambda", "diameter": f"{diameter} lambda"}


def random_thickness(geometry):
    return geometry.plate.thickness(np.random.default_rng(0).integers(0, 16, (geometry.layers, *geometry.grid.shape)))


def gaussian(grid, waist):
    return Field.gaussian_beam(grid.shape, waist=waist * WAVE, pitch=grid.pitch, wavelength=WAVE).values[None]


def assert_near(actual, expected, error):
    assert (actual - expected).norm() < error * expected.norm()


def test_a_design_is_the_system_that_one_would_write_by_hand(plan_with):
    geometry = plan_with({"elements": [lens(1, 4, 20), stop(0, 0, 9), stop(2, 9, 10), lens(2, 9, -30)]}).geometry
    thickness = random_thickness(geometry)
    first, second = (Mask(mask) for mask in geometry.plate.transmission(thickness))
    by_hand = System(
        *(Stop(9 * WAVE), FreeSpace(10 * WAVE), first),
        *(FreeSpace(4 * WAVE), Lens(20 * WAVE), FreeSpace(6 * WAVE), second),
        *(FreeSpace(9 * WAVE), Stop(10 * WAVE), Lens(-30 * WAVE), FreeSpace(WAVE)),
    )
    objects = torch.rand(2, 31, 36, generator=torch.manual_seed(0))
    expected = by_hand(Field(objects.double(), geometry.grid.pitch, WAVE)).values
    stack = ModelledStack(geometry, thickness, "thin")
    assert stack.system.is_quick
    assert_near(stack.system.on_detector_plane(objects), expected, 1e-5)
    fields = stack.system.named_fields(objects)
    passed = ["stop 1", "layer 1", "lens 1", "layer 2", "stop 2", "lens 2"]
    assert list(fields) == [
        "object",
        *(f"{side} {name}" for name in passed for side in ("before", "behind")),
        "detectors",
    ]
    assert_near(fields["detectors"].values, expected, 1e-5)


def test_each_part_of_a_gap_is_crossed_without_aliasing(plan_with):
    geometry = plan_with({"elements": [lens(0, 1, 20)]}).geometry
    beamline = Beamline(geometry)
    plane = beamline.plane(torch.ones(1))
    spaces = [each for each in beamline.gaps[0] if isinstance(each, FreeSpace)]
    assert geometry.methods[0] == "rayleigh-sommerfeld"
    assert [space.propagation(plane).method for space in spaces] == ["angular-spectrum", "rayleigh-sommerfeld"]


@pytest.mark.parametrize(
    ("pitch", "substrate", "samples"), [(1, 0, 2), (1, 20, 2), (2, 0, 4)], ids=["plain", "deep base", "finer grid"]
)
@pytest.mark.usefixtures("plain_torch")
def test_a_lens_between_flat_thick_plates_acts_where_the_thin_planes_put_it(plan_with, pitch, substrate, samples):
    """By the ABCD law, with glass of thickness h counted as h / n of air."""
    settings = {
        "layers.pitch": f"{pitch} lambda",
        "layers.pixels": 48 // pitch,
        "layers.spacing": "40 lambda",
        "layers.substrate": f"{substrate} lambda",
        "layers.thickness": ["0.66 lambda", "6 lambda"],
        "material.kappa": 0,
        "elements": [lens(1, 12, 90)],
    }
    geometry = plan_with(settings).geometry
    plate = geometry.plate
    first, second, detectors = geometry.mounts()
    lens_z = first + plate.top - plate.equivalent_gaps()[1] + 12 * WAVE
    gained = plate.top * (1 - 1 / INDEX)
    start = -1j * math.pi * (7 * WAVE) ** 2 / WAVE
    at_lens = start + lens_z - gained
    behind_lens = 1 / (1 / at_lens - 1 / (90 * WAVE))
    end = behind_lens + detectors - lens_z - gained
    assert first < lens_z < second
    stack = ModelledStack(geometry, np.full((2, *geometry.grid.shape), plate.top), "thick", samples)
    arrived = stack.system.named_fields(gaussian(geometry.grid, 7))["detectors"]
    assert arrived.pitch == pytest.approx(WAVE)
    amplitude = plate.face_transmittance**2 * abs(start / at_lens * behind_lens / end)
    expected = amplitude * torch.exp(1j * math.pi * arrived.plane.radius**2 / (WAVE * end)).abs()
    assert_near(arrived.values[0].abs(), expected, 0.005)


@pytest.mark.usefixtures("plain_torch")
def test_equivalent_masks_and_the_window_without_surrounds_have_the_lens_too(plan_with):
    settings = {"layers.pixels": [61, 64], "material.kappa": 0}
    arrived = []
    for elements in ([lens(1, 5, 25)], []):
        geometry = plan_with(settings | {"elements": elements}).geometry
        assembly = Assembly(as_designed(geometry, geometry.plate.thickness(np.full((2, 61, 64), 9))), "thick")
        window = twice_as_wide(geometry.with_real_plates())
        bare = EnlargedSystem.of_masks(assembly.beamline(window), with_frames(window, assembly.masks(), 0, True))
        beam = gaussian(geometry.grid, 4)
        wide = bare.on_detector_plane(beam)[:, 32:-32, 32:-32]
        arrived.append([assembly.whole().on_detector_plane(beam), assembly.as_masks().on_detector_plane(beam), wide])
    (sliced, masked, wide), (without_lens, *_) = arrived
    assert_near(masked, sliced, 0.02)
    assert_near(wide, masked, 0.002)
    assert (sliced - without_lens).norm() > 0.3 * sliced.norm()


@pytest.mark.usefixtures("plain_torch")
def test_a_lens_stays_on_the_axis_when_the_other_parts_move(plan_with):
    """A beam that meets a lens off centre is turned towards the focus on the axis."""
    geometry = plan_with({"layers.pixels": [61, 64], "elements": [lens(1, 5, 30)]}).geometry
    moved = np.array([2, -1, 0.3]) * WAVE
    flat = as_designed(geometry, np.zeros((2, 61, 64)))
    made = replace(flat, mounting=replace(flat.mounting, offsets=np.tile(moved, (4, 1))))
    arrived = Assembly(made, "thin").whole().named_fields(gaussian(geometry.grid, 3))["detectors"]
    intensity = arrived.intensity()[0] / arrived.intensity().sum()
    centre = [float((intensity * axis).sum()) for axis in (arrived.plane.x, arrived.plane.y)]
    assert centre == pytest.approx(-moved[:2] * 15.3 / 30, rel=0.03)


def test_a_stop_on_the_object_rides_on_it_when_that_moves_towards_the_plates(plan_with):
    geometry = plan_with({"elements": [stop(0, 0, 9)]}).geometry
    offsets = np.zeros((4, 3))
    offsets[0, 2] = WAVE
    objects = torch.rand(1, 31, 36, dtype=torch.float64, generator=torch.manual_seed(0))
    expected = System(Stop(9 * WAVE), FreeSpace(9 * WAVE))(Field(objects, geometry.grid.pitch, WAVE)).values
    assert_near(Beamline(geometry, offsets).on_first_layer(objects), expected, 1e-9)


class Flip(Element):
    def forward(self, field):
        return field.with_values(field.values.flip(-1))


class PlacedFlip(PlacedElement):
    def element(self, geometry):
        return Flip()


@pytest.mark.parametrize("model", ["thin", "thick"])
def test_the_matrix_of_a_system_holds_an_element_that_is_not_thin(plan_with, model):
    geometry = plan_with({"elements": [lens(2, 4, 20)]}).geometry
    flip = PlacedFlip.model_construct(kind="flip", gap=1, at=5 * WAVE)
    geometry = replace(geometry, elements=(flip, *geometry.elements))
    system = ModelledStack(geometry, random_thickness(geometry), model).system
    objects = torch.rand(2, 31, 36, generator=torch.manual_seed(0))
    direct = system.on_detectors(objects)
    assert not system.is_quick
    system.precompute(10**6)
    assert system.is_quick
    assert_near(system.on_detectors(objects), direct, 1e-4)


@pytest.mark.parametrize(
    ("elements", "named"),
    [
        ([lens(1, 5, 20)], ["lens"]),
        ([lens(1, 5, 20), stop(1, 5, 10)], []),
        ([lens(1, 5, 20), stop(1, 5, 50), stop(2, 5, 0.01)], ["lens and stop", "stop"]),
        ([lens(1, 5, 150), stop(2, 5, 8)], []),
    ],
)
def test_elements_that_the_pixels_do_not_resolve_draw_a_warning(plan_with, elements, named):
    """Pixels of 2 λ resolve a lens out to a quarter of its focal length, and this window is 72 λ wide."""
    warnings = plan_with({"layers.pitch": "2 lambda", "elements": elements}).warnings
    found = [each.partition(" at ")[0] for each in warnings if each.startswith("elements:")]
    assert found == [f"elements: the sampling is too coarse for the {name}" for name in named]


class Grating(ThinElement):
    def transmission(self, plane):
        return torch.cos(math.tau * plane.x / (0.8 * WAVE))


class PlacedGrating(PlacedElement):
    def element(self, geometry):
        return Grating()

    def advice(self, geometry):
        yield "elements: gratings are fragile"


def test_a_new_kind_is_checked_too_and_may_add_warnings(plan_with):
    plan = plan_with()
    grating = PlacedGrating.model_construct(kind="grating", gap=1, at=5 * WAVE)
    flip = PlacedFlip.model_construct(kind="flip", gap=2, at=5 * WAVE)
    warnings = physics_warnings(plan.design, replace(plan.geometry, elements=(grating, flip)), plan.data)
    general, own = (each for each in warnings if each.startswith("elements:"))
    assert "too coarse for the grating" in general
    assert own == "elements: gratings are fragile"


def test_a_stop_that_passes_nothing_is_blamed(plan_with):
    geometry = plan_with({"elements": [stop(1, 5, 9)]}).geometry
    closed = geometry.elements[0].model_copy(update={"diameter": 1e-30})
    with pytest.raises(Untrainable, match="fixed element") as raised:
        require_light(Beamline(replace(geometry, elements=(closed,))), torch.ones(1, 31, 36), [torch.ones(31, 36)] * 2)
    assert raised.value.key == "elements"


def test_a_lens_without_a_focal_length_is_refused(plan_with):
    with pytest.raises(d2fab.InputError, match="focal_length: element 1: cannot be 0"):
        plan_with({"elements": [lens(1, 5, 0)]})


def test_a_build_trains_for_its_lens_and_is_judged_with_it(design_file, tmp_path):
    settings = {"elements": [lens(1, 5, 8), stop(2, 4, 14)], "train.errors": True, "export.stl.surrounds": True}
    settings["train.modes"] = 12
    built = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    assert built.report["exports"]["stl"]["accuracy"] > 0.9
    assert built.report["tolerance"]["mean"] > 0.9
    assert "behind lens 1" in d2fab.load(built.path).network.fields(torch.ones(1, 31, 36))
