"""Flat plates against the closed forms of Fresnel and Airy, in amplitude and phase."""

import cmath
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plate_rows import PITCH, RESIN, PeriodicGap, mesh_of, plane_of, row_of

SHAPE = (3, 5)
ORDERS = {"head on": (0, 0), "22°": (1, 0), "47°, askew": (-1, 1)}
KINDS = ("TE", "TM")


class Wave:
    """One of the window's plane waves. Its coefficients are those of the tangential electric field."""

    def __init__(self, plate, order, kind):
        self.plate = plate
        self.kind = kind
        self.transverse = (order[0] / (SHAPE[1] * PITCH), order[1] / (SHAPE[0] * PITCH))
        self.mesh = mesh_of(plate, SHAPE, samples=1)
        plane = plane_of(self.mesh)
        azimuth = math.atan2(*self.transverse[::-1]) + (math.pi / 2 if kind == "TE" else 0)
        direction = torch.tensor([math.cos(azimuth), math.sin(azimuth)], dtype=torch.float64)
        phase = math.tau * (self.transverse[0] * plane.x + self.transverse[1] * plane.y)
        self.light = direction[:, None, None] * torch.exp(1j * phase)

    def axial(self, index):
        return math.tau * cmath.sqrt(index**2 - math.hypot(*self.transverse) ** 2)

    def across_medium(self, distance):
        return cmath.exp(1j * self.axial(self.plate.n_medium) * distance)

    def fresnel(self):
        """The reflection coefficient of one face, from outside."""
        indices = (self.plate.n_medium, complex(self.plate.n, self.plate.kappa))
        outside, inside = (self.axial(n) if self.kind == "TE" else n**2 / self.axial(n) for n in indices)
        return (outside - inside) / (outside + inside)

    def airy(self, thickness):
        """What a slab reflects and transmits, at its own faces."""
        face = self.fresnel()
        crossing = cmath.exp(1j * self.axial(complex(self.plate.n, self.plate.kappa)) * thickness)
        echoes = 1 / (1 - (face * crossing) ** 2)
        return face * (1 - crossing**2) * echoes, (1 - face**2) * crossing * echoes

    def solved(self, thicknesses, finer, gap=None, from_behind=False):
        """The light that the row sends back, and the light that it sends on."""
        mesh = mesh_of(self.plate, SHAPE, samples=1, finer=finer)
        flat = torch.tensor(thicknesses, dtype=torch.float64)[:, None, None].expand(-1, *SHAPE)
        responses = row_of(mesh, flat, gap, tolerance=1e-4).solve(self.light, from_behind).responses
        ends = (responses[0].leaving[0], responses[-1].leaving[1])
        return ends[::-1] if from_behind else ends

    def miss(self, found, coefficients):
        """The largest error of the field, where the wave that arrives has an amplitude of 1."""
        pairs = zip(found, coefficients, strict=True)
        return max(float((light - each * self.light).norm(dim=0).max()) for light, each in pairs)

    def miss_of_one_plate(self, thickness, finer, from_behind=False):
        reflected, transmitted = self.airy(thickness)
        to_top = self.across_medium(self.plate.top - thickness)
        exact = (reflected * to_top**2 if from_behind else reflected, transmitted * to_top)
        return self.miss(self.solved([thickness], finer, from_behind=from_behind), exact)


PLATES = {
    "resin": RESIN,
    "thick substrate": replace(RESIN, bottom=200.3, top=201, kappa=0),
    "immersed": replace(RESIN, top=1.3, n_medium=1.33),
    "thinner than its medium": replace(RESIN, top=1.3, n=1.2, n_medium=1.6),
    "silicon": replace(RESIN, top=1.05, n=3.42, kappa=0),
    "no base": replace(RESIN, bottom=0, top=0.7),
}


@pytest.mark.parametrize("from_behind", [False, True], ids=["from the flat side", "from behind"])
@pytest.mark.parametrize(("order", "kind"), [("head on", "TE"), ("47°, askew", "TE"), ("47°, askew", "TM")])
@pytest.mark.parametrize("name", PLATES)
def test_a_flat_plate_reflects_and_transmits_as_airy_says(name, order, kind, from_behind):
    plate = PLATES[name]
    between_slices = plate.bottom + 0.43 * plate.relief
    assert Wave(plate, ORDERS[order], kind).miss_of_one_plate(between_slices, 3, from_behind) < 0.003


@settings(max_examples=10)
@given(level=st.floats(0, 1), order=st.sampled_from(list(ORDERS.values())), kind=st.sampled_from(KINDS))
def test_the_default_slices_transmit_any_height_to_within_a_few_percent(level, order, kind):
    wave = Wave(RESIN, order, kind)
    thickness = RESIN.bottom + level * RESIN.relief
    _, transmitted = wave.solved([thickness], finer=1)
    assert wave.miss([transmitted], [wave.airy(thickness)[1] * wave.across_medium(RESIN.top - thickness)]) < 0.03


@pytest.mark.parametrize("level", [0, 1], ids=["lowest", "highest"])
def test_the_ends_of_the_mesh_neither_gain_nor_lose_material(level):
    plate = PLATES["silicon"]
    assert Wave(plate, (0, 0), "TE").miss_of_one_plate(plate.bottom + level * plate.relief, 3) < 0.0015


@pytest.mark.parametrize(("kind", "allowed"), [("TE", 0.01), ("TM", 0.03)])
def test_a_plate_of_no_thickness_is_not_there(kind, allowed):
    """The mesh has no room below such a surface, so its error falls only in proportion to the slices' depth."""
    assert Wave(PLATES["no base"], (-1, 1), kind).miss_of_one_plate(0, 3) < allowed


@pytest.mark.parametrize("kind", KINDS)
def test_the_top_of_an_opaque_plate_reflects_as_fresnel_says(kind):
    plate = replace(RESIN, bottom=30, top=30.5, kappa=0.2)
    wave = Wave(plate, (-1, 1), kind)
    exact = (wave.fresnel() * wave.across_medium(2 * 0.3), 0)
    assert wave.miss(wave.solved([30.2], 3, from_behind=True), exact) < 0.003


@pytest.mark.parametrize(("order", "kind"), [("head on", "TE"), ("22°", "TM")])
def test_two_flat_plates_are_a_fabry_perot_pair(order, kind):
    plate = replace(RESIN, top=1, kappa=0)
    wave = Wave(plate, ORDERS[order], kind)
    first, second, gap = 0.73, 0.77, 1.9
    (first_back, first_on), (second_back, second_on) = wave.airy(first), wave.airy(second)
    between = wave.across_medium(plate.top - first + gap)
    echoes = 1 / (1 - first_back * second_back * between**2)
    reflected = first_back + first_on**2 * second_back * between**2 * echoes
    transmitted = first_on * between * second_on * echoes * wave.across_medium(plate.top - second)
    assert abs(echoes - 1) > 0.1
    assert wave.miss(wave.solved([first, second], 3, PeriodicGap(gap)), (reflected, transmitted)) < 0.003
