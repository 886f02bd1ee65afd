import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.design.source import source_of
from d2fab.optics.beamline import Beamline
from d2fab.optics.design_system import DesignSystem
from d2fab.report.presenters.target import TargetPresenter
from d2fab.tasks.spots import Spots
from d2fab.tolerance.fixed_inputs import FixedInputEvaluation

DESIGN = {
    "light": {"wavelength": "1 mm", "waist": "4 mm"},
    "material": {"n": 1.5},
    "layers": {"count": 2, "pixels": [31, 36], "pitch": "0.5 mm", "spacing": "8 mm", "thickness": ["0.5 mm", "auto"]},
    "input": {"size": "14 mm"},
    "target": {"spots": [["-4 mm", "3 mm"], ["4 mm", "0 mm"], ["0 mm", "-4 mm"]], "spot_size": "2 mm"},
    "train": {"steps": 80, "model": "thin", "errors": False},
    "check": {"draws": 4, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots") / "out"
    return d2fab.build(DESIGN, folder, overrides={"target.weights": [3, 2, 1]}, progress=False)


def test_the_files_divide_the_light_by_the_weights_and_put_it_where_it_was_asked_for(built):
    files = built.report["exports"]["gds"]
    assert files["efficiency"] > 0.85
    assert files["other_figures"]["uniformity"] > 0.97
    assert files["efficiency"] - 0.03 < files["usable_efficiency"] < files["efficiency"]
    assert built.report["headline"]["usable_efficiency"] == files["usable_efficiency"]

    fields = built.fields()
    intensity = fields["detectors"].intensity()[0] / fields["object"].intensity().sum()
    plane = fields["detectors"].plane
    for (x, y), share in zip([(-4e-3, 3e-3), (4e-3, 0), (0, -4e-3)], (1 / 2, 1 / 3, 1 / 6), strict=True):
        is_near = torch.hypot(plane.x - x, plane.y - y) < 1.6e-3
        assert intensity[is_near].sum() == pytest.approx(share * files["efficiency"], rel=0.07)


def test_the_page_shows_the_wanted_light_beside_the_made(built):
    light = np.load(built.path / "light.npz")
    assert np.corrcoef(light["wanted_intensity"].ravel(), light["intensity"].ravel())[0, 1] > 0.7
    page = (built.path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ('alt="wanted"', 'alt="made"', "with a usable efficiency of", "uniformity"))


def test_the_page_shows_the_light_that_an_earlier_version_stored_without_an_axis_of_inputs(built):
    made = plan({})
    light = dict(np.load(built.path / "light.npz"))
    earlier = {name: light[name] for name in ("target", "made")}
    earlier |= {name: light[name][0] for name in ("wanted_intensity", "intensity")}
    presenter = TargetPresenter(made.design, made.geometry)
    report = read_build(built.path).report
    as_now, as_earlier = (presenter.page_values(report, (), each)["pictures"] for each in (light, earlier))
    assert list(as_earlier) == ["wanted", "made"]
    assert as_earlier == as_now


def test_a_builds_own_design_may_be_given_other_spots(built):
    moved = make_plan(built.path / "design.toml", {"target.spots": [["1 mm", "2 mm"]]})
    assert [(each.x, each.y) for each in moved.geometry.detectors] == [(1e-3, 2e-3)]
    assert json.loads((built.path / "manifest.json").read_bytes())["geometry"]["detectors"][0]["x"] == -4e-3


@pytest.mark.usefixtures("plain_torch")
def test_a_gaussian_beam_puts_the_square_of_an_error_function_into_a_spot():
    wide = plan({"target.spots": [["0 mm", "0 mm"]], "target.spot_size": "5 mm", "light.waist": "3 mm"})
    geometry = wide.geometry
    evaluation = FixedInputEvaluation(wide.design.task, geometry, wide.target)
    clear = DesignSystem.of_masks(Beamline(geometry), torch.ones(2, 31, 36, dtype=torch.complex64))
    width = 3 * math.hypot(1, 24 / (math.pi * 3**2))
    expected = math.erf(math.sqrt(2) * 2.5 / width) ** 2
    assert evaluation.figures(clear).score == pytest.approx(expected, rel=0.01)


@pytest.mark.usefixtures("plain_torch")
def test_a_beam_that_is_wider_than_designed_adds_no_efficiency():
    narrow = plan({"target.spots": [["0 mm", "0 mm"]], "target.spot_size": "15 mm", "light.waist": "3 mm"})
    evaluation = FixedInputEvaluation(narrow.design.task, narrow.geometry, narrow.target)
    wider = plan({"light.waist": "3.6 mm", "target.spots": [["0 mm", "0 mm"]], "target.spot_size": "15 mm"}).geometry
    clear = DesignSystem.of_masks(Beamline(wider), torch.ones(2, 31, 36, dtype=torch.complex64))
    assert 0.99 < evaluation.figures(clear).score <= 1


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(1e-4, 0.1)), min_size=1, max_size=10))
def test_the_usable_efficiency_is_the_efficiency_only_for_the_wanted_shares(spots):
    weights, powers = torch.tensor(spots, dtype=torch.float64).T
    shares = weights / weights.sum()
    task = Spots.model_construct()
    assert task.score_of(powers[None], shares) <= powers.sum() * (1 + 1e-12)
    even = powers.sum() * shares[None]
    assert task.score_of(even, shares) == pytest.approx(powers.sum())
    assert task.other_figures(even, shares) == {"uniformity": pytest.approx(1)}
    assert task.loss(even, shares) <= task.loss(powers[None], shares) + 1e-9


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"target.spots": []}, "target.spots: "),
        ({"target.spots": [["1 mm"]]}, "target.spots: "),
        ({"target.spots": [["0 mm", "0 mm"], ["0 mm", "7 mm"]]}, "target.spots: spot 2 leaves the window"),
        ({"target.spots": [["0 mm", "0 mm"], ["1 mm", "1 mm"]]}, "target.spots: spots 1 and 2 overlap"),
        ({"target.spots": [["5 deg", "0 deg"]]}, "target.spots: angles are for the far field"),
        ({"target.spot_size": "0.1 mm"}, "target.spot_size: is less than a pixel"),
        ({"target.weights": [1, 2]}, "target.weights: there are 2 for 3 spots"),
        ({"target.weights": [1, 2, 0]}, "target.weights: .*greater than 0"),
        ({"target.weights": [1, 2, 1e-9]}, "target.weights: they differ over 10,000 times"),
        ({"detectors.size": "1 mm"}, "detectors.size: has no use with target.spots; use target.spot_size"),
        ({"input.dataset": "mnist"}, "input.dataset: has no use"),
    ],
)
def test_a_bad_target_is_refused(overrides, message):
    with pytest.raises(d2fab.InputError, match=message):
        plan(overrides)


@pytest.mark.parametrize(
    ("overrides", "keys"),
    [
        ({}, []),
        ({"light.wavelength": "0.1 mm"}, ["target.spots"]),
        ({"layers.spacing": "60 mm"}, ["target.spot_size"]),
    ],
)
def test_spots_that_the_layers_cannot_make_draw_a_warning(overrides, keys):
    assert [each.partition(":")[0] for each in plan(overrides).warnings if each.startswith("target")] == keys
