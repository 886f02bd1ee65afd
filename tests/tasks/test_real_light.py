"""Whole builds in light of several wavelengths, or of little coherence."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.compiler.solving import UPRIGHT, _request
from d2fab.compiler.stored import read_build
from d2fab.design.source import source_of
from d2fab.design.spectra.lines import Line
from d2fab.errors import InputError
from d2fab.runtime.ranks import ALONE
from d2fab.tolerance.modelled import ModelledStack
from d2fab.train.classification import hold_out_validation
from d2fab.train.classifier_setup import ClassifierSetup
from d2fab.train.incoherent import ThroughMatrix
from d2fab.train.network import Network
from d2fab.train.whole_images import OnWholeImages

PLATE = {
    "light": {"wavelength": ["633 nm", "450 nm"]},
    "material": {"name": "fused-silica"},
    "layers": {"count": 1, "pixels": 32, "pitch": "10 um", "spacing": ["0 mm", "6 mm"], "bits": 5},
    "layers.thickness": ["500 um", "504 um"],
    "train": {"steps": 10, "errors": False},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {}},
}
TWO_SPOTS = {"per_wavelength": True, "spots": [["-60 um", "0 um"], ["60 um", "0 um"]], "spot_size": "50 um"}
DIGITS = {
    "light": {"wavelength": "633 nm"},
    "material": {"name": "fused-silica"},
    "layers": {"count": 1, "pixels": 28, "pitch": "12 um", "spacing": "7 mm", "thickness": ["500 um", "auto"]},
    "input": {"dataset": "mnist-5k", "size": "336 um", "classes": [0, 1]},
    "detectors": {"size": "24 um"},
    "train": {"steps": 20, "samples": 100, "stencils": 0},
    "check": {"draws": 2, "curve_draws": 0, "thick": False},
    "export": {"gds": {"stencils": False}},
}


@pytest.fixture(autouse=True, scope="module")
def _short_search():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("d2fab.train.starts.level_search._STEPS", 60)
        yield


@pytest.fixture(scope="module")
def demultiplexer(tmp_path_factory, _short_search):
    return d2fab.build(PLATE | {"target": TWO_SPOTS}, tmp_path_factory.mktemp("colours") / "out", progress=False)


def test_a_deep_plate_parts_two_colours_by_a_direct_sum_from_the_manifest(demultiplexer):
    geometry = json.loads((demultiplexer.path / "manifest.json").read_text(encoding="utf-8"))["geometry"]
    thickness = np.load(demultiplexer.path / "network.npz")["thickness"][0].ravel()
    across = (np.arange(32) - 15.5) * 10e-6
    x, y = (each.ravel() for each in np.meshgrid(across, -across))
    distance = np.sqrt(np.subtract.outer(x, x) ** 2 + np.subtract.outer(y, y) ** 2 + 6e-3**2)
    in_spots = [
        np.clip(3 - abs(x - centre) / 10e-6, 0, 1) * np.clip(3 - abs(y) / 10e-6, 0, 1) for centre in (-60e-6, 60e-6)
    ]
    shares = []
    for line in geometry["spectrum"]:
        wavenumber = 2 * np.pi / line["wavelength"]
        behind = np.exp(1j * wavenumber * (line["n"] - 1) * thickness) / 32
        arrived = np.exp(1j * wavenumber * distance) * 1e-10 / (line["wavelength"] * distance) @ behind
        shares.append(in_spots @ np.abs(arrived) ** 2)
    assert demultiplexer.report["by_wavelength"]["scores"] == pytest.approx(np.diag(shares), abs=0.03)
    assert np.diag(shares).min() > 0.45
    assert max(shares[0][1], shares[1][0]) < 0.03


def test_the_page_gives_the_figure_at_each_wavelength(demultiplexer):
    page = (demultiplexer.path / "report.html").read_text(encoding="utf-8")
    assert "Usable efficiency at each wavelength alone" in page
    assert "at 450 nm alone" in page
    assert "633 nm (50%), 450 nm (50%)" in (demultiplexer.path / "gds/parts.csv").read_text(encoding="utf-8")


def test_swapped_wavelengths_miss_their_spots(demultiplexer):
    assert demultiplexer.evaluate() == pytest.approx(demultiplexer.report["exports"]["gds"]["usable_efficiency"])
    assert demultiplexer.evaluate(overrides={"light.wavelength": ["450 nm", "633 nm"]}) < 0.03
    with pytest.raises(InputError, match=r"light\.wavelength: .*list"):
        demultiplexer.evaluate(overrides={"light.wavelength": "633 nm"})


def test_each_colour_forms_its_own_picture(tmp_path):
    left = np.ones((8, 8)) * (np.arange(8) < 4)
    np.save(tmp_path / "left.npy", left)
    np.save(tmp_path / "top.npy", left.T)
    target = {"per_wavelength": True, "picture": [tmp_path / "left.npy", tmp_path / "top.npy"], "size": "160 um"}
    build = d2fab.build(PLATE | {"target": target}, tmp_path / "out", progress=False)
    assert build.evaluate() > 0.85
    red, blue = (build.fields()[f"detectors at {each}"].intensity()[0, 8:24, 8:24] for each in ("633 nm", "450 nm"))
    assert red[:, :8].sum() > 0.85 * red.sum()
    assert blue[:8].sum() > 0.85 * blue.sum()


@pytest.fixture(scope="module")
def lens(tmp_path_factory):
    target = {"spots": [["0 um", "0 um"]], "spot_size": "30 um"}
    overrides = {"light.wavelength": "633 nm", "layers.thickness": ["500 um", "auto"]}
    return d2fab.build(
        PLATE | {"target": target}, tmp_path_factory.mktemp("lens") / "out", overrides=overrides, progress=False
    )


def test_a_stored_build_in_a_band_scores_the_mean_over_that_band(lens):
    steps = np.linspace(-3, 3, 13)
    each = [lens.evaluate(overrides={"light.wavelength": f"{633 + 40 * step} nm"}) for step in steps]
    in_band = lens.evaluate(overrides={"light.bandwidth": f"{40 * 2.3548} nm"})
    assert in_band == pytest.approx(np.average(each, weights=np.exp(-(steps**2) / 2)), abs=0.01)
    assert in_band < lens.evaluate() - 0.03
    assert each[6] == pytest.approx(lens.evaluate(), abs=1e-5)


def test_a_stored_build_finds_its_named_materials_index_at_another_wavelength(lens):
    blue = {"light.wavelength": "450 nm"}
    assert lens.evaluate(overrides=blue) == lens.evaluate(overrides=blue | {"material.name": "fused-silica"})
    fixed = {"material.dispersion": [[each, lens.design.material.n, 0] for each in ("400 nm", "700 nm")]}
    assert lens.evaluate(overrides=blue) != pytest.approx(lens.evaluate(overrides=blue | fixed), rel=0.01)


@pytest.mark.parametrize("change", [{"index_change": 0.01j}, {"substrate_change": 0.1}], ids=str)
def test_solves_are_not_taken_for_a_line_that_finds_another_material(lens, change):
    stored = read_build(lens.path)

    def request(line):
        geometry = replace(stored.plan.geometry, lines=(line,))
        return _request(ModelledStack(geometry, stored.thickness, "thick"), 1, UPRIGHT)

    assert request(Line(0.9, 1)) == request(Line(0.9, 1)) != request(Line(0.9, 1, **change))


def test_a_focus_fades_as_the_coherence_length_falls(lens):
    scores = [
        lens.evaluate(overrides={"light.coherence": each}) for each in ("full", "10 mm", "60 um", "25 um", "none")
    ]
    assert scores[1] == pytest.approx(scores[0], rel=0.01)
    assert scores[1] > 1.2 * scores[2] > 2 * scores[3] > 4 * scores[4] > 0


def test_only_the_light_can_be_changed_in_an_evaluation(lens):
    with pytest.raises(InputError, match=r"layers\.pitch: is not about the spectrum"):
        lens.evaluate(overrides={"layers.pitch": "5 um"})


def test_a_mode_converter_in_two_wavelengths_scores_their_weighted_mean(tmp_path):
    modes = {
        "count": 1,
        "inputs": {"family": "hermite-gauss", "waist": "70 um"},
        "outputs": {"family": "hermite-gauss", "waist": "25 um"},
    }
    overrides = {"light.weights": [3, 1], "train.steps": 2, "layers.thickness": ["500 um", "auto"]}
    report = d2fab.build(PLATE | {"target": {"modes": modes}}, tmp_path, overrides=overrides, progress=False).report
    red, blue = report["by_wavelength"]["scores"]
    assert report["exports"]["gds"]["coupling"] == pytest.approx(0.75 * red + 0.25 * blue)
    assert red > blue > 0


@pytest.mark.parametrize(
    "overrides",
    [
        {"light.bandwidth": "10%"},
        {"light.coherence": "none"},
        {"light.coherence": "200 um"},
        {"light.wavelength": ["633 nm", "450 nm"], "detectors.scheme": "spectral"},
    ],
)
def test_a_classifier_learns_and_reopens_in_any_light(overrides, tmp_path):
    report = d2fab.build(DIGITS, tmp_path, overrides=overrides, progress=False).report
    assert report["headline"]["accuracy"] > 0.9
    assert d2fab.load(tmp_path).evaluate() == report["headline"]["accuracy"]
    spectrum = json.loads((tmp_path / "manifest.json").read_text(encoding="utf-8"))["geometry"]["spectrum"]
    assert sum(line["weight"] for line in spectrum) == pytest.approx(1)
    if "light.bandwidth" in overrides:
        assert len(spectrum) == report["sampling"]["wavelengths"] > 1


@pytest.mark.parametrize("coherence", ["none", "100 um"])
def test_the_gradient_through_the_matrix_is_that_of_whole_images(coherence):
    plan = make_plan(source_of(DIGITS), {"light.coherence": coherence, "train.batch": 8})
    training, _ = hold_out_validation(plan.design, plan.load_dataset().train)
    gradients = []
    for make in (ThroughMatrix, lambda setup: OnWholeImages(setup, "")):
        network = Network(plan.geometry, np.random.default_rng(0).integers(16, size=(1, 28, 28)))
        method = make(ClassifierSetup(plan.design, training, network, ALONE, None))
        method.recipe = ThroughMatrix(ClassifierSetup(plan.design, training, network, ALONE, None)).recipe
        method.differentiate(0, 0.1)
        gradients.append(network.phase.grad)
    torch.testing.assert_close(*gradients, rtol=0, atol=0.01 * float(gradients[1].abs().max()))


@pytest.mark.parametrize(
    ("target", "overrides", "message"),
    [
        (TWO_SPOTS, {"light.wavelength": "633 nm"}, "target.per_wavelength: this needs a list of wavelengths"),
        (TWO_SPOTS, {"light.wavelength": ["4 um", "5 um", "6 um"]}, "one for each of the 3 wavelengths, not 2"),
        (TWO_SPOTS, {"target.weights": [1, 2]}, "target.weights: has no use with target.per_wavelength"),
        ({"picture": ["disc", "square"], "size": "0.2 mm"}, {}, "set target.per_wavelength = true"),
        ({"picture": "disc", "size": "0.2 mm", "per_wavelength": True}, {}, "one for each of the 2 wavelengths, not 1"),
        ({"matrix": "random-unitary", "ports": 2}, {"light.coherence": "none"}, "needs full coherence"),
    ],
)
def test_a_target_that_does_not_suit_the_light_is_refused(target, overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_plan(source_of(PLATE | {"target": target}), overrides)


def test_a_stored_build_keeps_its_alpha_in_other_light_and_reads_a_spectrum_from_here(tmp_path, monkeypatch):
    design = PLATE | {"target": {"spots": [["0 um", "0 um"]], "spot_size": "300 um"}}
    design["material"] = {"n": 1.46, "alpha": "20 1/cm"}
    own = {"light.wavelength": "633 nm", "train.steps": 0}
    stored = d2fab.build(design, tmp_path / "out", overrides=own, progress=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blue.csv").write_text("wavelength (nm),power\n449,1\n451,1\n", encoding="utf-8")
    absorbed = stored.evaluate(overrides={"light.spectrum": "blue.csv"})
    clear = stored.evaluate(overrides={"light.spectrum": "blue.csv", "material.kappa": 0})
    assert absorbed / clear == pytest.approx(np.exp(-2000 * 502e-6), rel=0.01)


def test_a_panel_parts_two_colours_too(tmp_path):
    design = {key: PLATE[key] for key in ("light", "train", "check")} | {"target": TWO_SPOTS}
    design["device"] = {"pixels": [64, 64], "pitch": "10 um", "bits": 8, "sign": 1, "reflective": False}
    design["layers"] = {"count": 1, "pixels": 32, "spacing": ["1 mm", "6 mm"]}
    figures = d2fab.build(design, tmp_path, overrides={"check.draws": 0}, progress=False).figures()
    assert figures["usable_efficiency"] > 0.08
    assert figures["crosstalk_db"] < -7


def test_bitmaps_that_cannot_show_a_deep_relief_draw_a_caution(tmp_path):
    build = d2fab.build(PLATE | {"target": TWO_SPOTS, "export": {"gds": {}, "slm": {}}}, tmp_path, progress=False)
    verdict = build.report["verdict"]
    assert any("does not hold for the files in slm/" in line for line in verdict["lines"] + verdict["details"])
