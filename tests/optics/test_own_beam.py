import math

import numpy as np
import pytest
import torch
from PIL import Image

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.source import source_of
from d2fab.optics import Field, FreeSpace
from d2fab.optics.beamline import Beamline

DESIGN = {
    "light": {"wavelength": "1 um"},
    "material": {"n": 1.5},
    "layers": {
        "count": 1,
        "pixels": [48, 64],
        "pitch": "2 um",
        "spacing": ["0 um", "200 um"],
        "thickness": ["1 um", "auto"],
    },
    "target": {"spots": [["0 um", "0 um"]], "spot_size": "10 um"},
    "export": {"gds": {}},
}


def beam_of(**light):
    plan = make_plan(source_of(DESIGN), {f"light.{key}": value for key, value in light.items()})
    plan.check_inputs()
    return Beamline(plan.geometry).beam


def test_a_fibres_beam_is_its_mode_carried_through_free_space():
    beam = beam_of(fibre={"mode_diameter": "12 um", "distance": "250 um"}).flatten()
    mode = Field.gaussian_beam((48, 64), waist=6e-6, pitch=2e-6, wavelength=1e-6, dtype=torch.complex128)
    carried = FreeSpace(250e-6)(mode).values.flatten()
    assert torch.vdot(beam, carried).abs() / (beam.norm() * carried.norm()) > 0.9999


def test_a_cameras_picture_is_an_intensity_and_a_complex_array_a_field(tmp_path):
    greys = np.array([[200, 50], [0, 200]], np.uint8)
    Image.fromarray(greys).save(tmp_path / "beam.png")
    np.save(tmp_path / "real.npy", greys * 7.0)
    np.save(tmp_path / "field.npy", 3j * np.sqrt(greys.astype(float)))
    for name, phase in (("beam.png", 1), ("real.npy", 1), ("field.npy", 1j)):
        beam = beam_of(profile=str(tmp_path / name), profile_size="40 um")
        assert [complex(beam[row, col]) for row in (20, 28) for col in (28, 36)] == pytest.approx(
            [phase, phase / 2, 0, phase]
        )
        assert beam.abs().square().sum() == pytest.approx(100 * 2.25)


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.zeros((3, 3)), "is dark"), (np.array([[1.0, -1]]), "no intensity has"), (np.full((2, 2), math.nan), "finite")],
)
def test_a_profile_that_is_no_beam_is_refused(tmp_path, values, message):
    np.save(tmp_path / "beam.npy", values)
    with pytest.raises(d2fab.InputError, match=f"light.profile: .*{message}"):
        beam_of(profile=str(tmp_path / "beam.npy"), profile_size="40 um")


@pytest.mark.parametrize(
    ("light", "message"),
    [
        ({"profile": "beam.png"}, "light.profile_size: is missing"),
        ({"fibre": {"mode_diameter": "1 nm", "distance": "1 mm"}}, "light.fibre: .*check its unit"),
        ({"fibre": {"mode_diameter": "9 um", "distance": "1 mm"}, "waist": "1 mm"}, "light.waist: light.fibre gives"),
    ],
)
def test_keys_of_the_beam_that_do_not_go_together_are_refused(light, message):
    with pytest.raises(d2fab.InputError, match=message):
        beam_of(**light)
