import numpy as np
import pytest

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.source import source_of
from d2fab.optics.elements import diffuser

DIFFUSER = {"kind": "diffuser", "gap": 0, "at": "8 mm", "n": 1.5, "roughness": "0.25 mm", "correlation_length": "5 mm"}
DESIGN = {
    "light": {"wavelength": "1 mm"},
    "material": {"n": 1.5},
    "layers": {"count": 2, "pixels": 32, "pitch": "0.5 mm", "spacing": ["10 mm", "4 mm", "4 mm"]},
    "layers.thickness": ["0.5 mm", "auto"],
    "elements": [DIFFUSER],
    "target": {"image": True},
    "input": {"dataset": "mnist-5k", "classes": [3, 7], "size": "14 mm"},
    "train": {"steps": 50, "batch": 8, "errors": False},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


def test_an_imager_learns_and_is_judged_through_diffusers_that_it_never_saw(tmp_path, monkeypatch):
    keys = []
    sample = diffuser.Diffuser.path
    monkeypatch.setattr(diffuser.Diffuser, "path", lambda self, grid: keys.append(self._key) or sample(self, grid))
    untrained = d2fab.build(DESIGN, tmp_path / "flat", overrides={"train.steps": 0}, progress=False).report
    judged_by = set(keys)
    built = d2fab.build(DESIGN, tmp_path / "out", progress=False)
    assert len(judged_by) == 100 and len(set(keys) - judged_by) == 50 * 2

    headline = built.report["headline"]
    assert headline["interval"][0] > untrained["headline"]["interval"][1] + 0.05
    assert built.report["tolerance"]["mean"] == pytest.approx(headline["correlation"], abs=0.03)
    light = np.load(built.path / "light.npz")
    pairs = zip(light["wanted_intensity"], light["intensity"], strict=True)
    shown = np.mean([np.corrcoef(wanted.ravel(), made.ravel())[0, 1] for wanted, made in pairs])
    assert shown == pytest.approx(headline["correlation"], abs=0.12)


def test_a_stencils_own_shadow_is_a_perfect_image(tmp_path):
    close = {"elements": [], "layers.count": 1, "layers.spacing": ["0 mm", "0.2 mm"], "light.wavelength": "10 um"}
    settings = close | {"layers.thickness": ["1 um", "auto"], "train.steps": 0, "input.threshold": 0.5}
    files = d2fab.build(DESIGN, tmp_path / "out", overrides=settings, progress=False).report["exports"]["gds"]
    assert files["correlation"] > 0.999 and files["efficiency"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"input": {"size": "14 mm"}}, "input.dataset: is missing"),
        ({"target.image": False}, "target.image: false asks for nothing"),
        ({"robustness.shift": "1 mm"}, "robustness.shift: has no use"),
        (
            {"elements.1.correlation_length": "0.1 mm"},
            "elements.correlation_length: element 1: a grain under one pixel",
        ),
        ({"check.thick": True, "check.maxwell": 4}, "check.maxwell: a solve holds for one diffuser"),
    ],
)
def test_an_imager_that_cannot_be_is_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan(overrides)
