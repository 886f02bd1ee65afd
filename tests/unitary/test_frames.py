import json
import shutil

import gdstk
import numpy as np
import pytest
import torch
import trimesh
from helpers import run
from PIL import Image

import d2fab
from d2fab.design.grid import Grid
from d2fab.fab.format import Format
from d2fab.optics.propagation import angular_spectrum
from d2fab.unitary.encodings import exact_modulation, phase_only, through_filter

SHAPE = 12, 14


@pytest.fixture(scope="module")
def build(unitary_design_file, tmp_path_factory):
    return d2fab.build(unitary_design_file, tmp_path_factory.mktemp("unitary"), progress=False)


@pytest.fixture
def copy(build, tmp_path):
    return shutil.copytree(build.path, tmp_path / "copy")


def grey(path):
    return np.asarray(Image.open(path), float)


def test_it_learns_and_the_frames_give_the_same_class(build):
    figures = build.report["unitary"]
    assert build.report["accuracy"]["test"] == build.evaluate() > 0.95
    assert figures["unitarity_error"] < 1e-5
    assert 0 < figures["equivalence_error"] < 1e-4
    routes = [each for encodings in figures["frames"].values() for each in encodings.values()]
    assert [(each["agreement"], each["field_error"] < 0.15, 0 < each["efficiency"] < 1) for each in routes] == [
        (1, True, True)
    ] * 4
    assert figures["checked"] == 21
    assert figures["frames"]["synthetic"]["phase_only"]["agreement_for_another_input"] < 0.8
    assert "one input only" in (build.path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("role", ["modulation", "synthetic"])
@pytest.mark.parametrize("encoded", [False, True])
def test_a_direct_sum_through_the_files_gives_the_digital_output(build, unitary_design_file, role, encoded):
    from scipy.signal import convolve2d

    design, folder = build.design, build.path
    response = angular_spectrum(Grid(*SHAPE, design.layers.pitch), design.light.wavelength, design.layers.spacing[0])
    down, across = (np.sinc(np.arange(2 * n)[:, None] / 2 - 0.25 - np.arange(n)) for n in SHAPE)

    def propagated(light):
        return convolve2d(response.numpy(), light, "valid")

    def phase(name):
        return np.exp(2j * np.pi * grey(folder / name) / 256)

    def fixed(k):
        return grey(folder / f"pinholes/layer_{k}.png") / 255 * phase(f"slm/layer_{k}.png")

    def modulated(light, k):
        stem = f"frames/sample_40_{role}_{k}"
        if encoded:
            return down.T @ (down @ light @ across.T * phase(f"{stem}_encoded.png")) @ across
        return light * grey(folder / f"{stem}_amplitude.png") * phase(f"{stem}_phase.png")

    picture = np.load(unitary_design_file.with_name("bars.npz"))["x_test"][40]
    first = propagated(build.objects(picture[None])[0].numpy())
    light = modulated(propagated(first * fixed(1)), 1) * (fixed(2) if role == "modulation" else 1)
    light = modulated(propagated(light), 2).ravel()

    with np.load(folder / "weights.npz") as stored:
        masks = stored["pinholes"] * np.exp(1j * stored["phases"])
        z = stored["weights_1"] @ (stored["gain"] * first.ravel() * masks[0]) + stored["biases"][0]
        digital = 1 / (1 + np.exp(-stored["weights_2"] @ (z * (z.real >= 0) * masks[1]) - stored["biases"][1]))
    assert abs(np.vdot(light, digital)) / np.linalg.norm(light) / np.linalg.norm(digital) > 0.98


def test_other_libraries_find_the_pinholes_in_the_gds_and_the_stl(build):
    blocked = ~np.load(build.path / "weights.npz")["pinholes"][1].reshape(SHAPE)
    x, y = np.meshgrid((np.arange(14) - 6.5) * 16, (5.5 - np.arange(12)) * 16)
    polygons = gdstk.read_gds(build.path / "pinholes/layer_2.gds").top_level()[0].polygons
    assert blocked.any()
    assert list(gdstk.inside(np.c_[x.ravel(), y.ravel()], polygons)) == blocked.ravel().tolist()
    mesh = trimesh.load(build.path / "pinholes/layer_2.stl")
    assert mesh.is_watertight
    assert mesh.volume / 0.016**3 == pytest.approx(blocked.size * 0.1 / 0.016 + blocked.sum(), abs=0.1)


def test_wrong_pinholes_in_the_files_would_show(copy, monkeypatch):
    write = Format.write_pinholes

    def write_upside_down(self, folder, design, geometry, pinholes):
        write(self, folder, design, geometry, pinholes[:, ::-1])

    monkeypatch.setattr(Format, "write_pinholes", write_upside_down)
    run("export", copy)
    report = d2fab.load(copy).report
    assert report["exports"]["gds"]["wrong_pinholes"] > 0
    assert report["unitary"]["frames"]["synthetic"]["phase_only"]["field_error"] > 0.5


def test_export_compiles_other_samples_with_other_settings(build, copy):
    settings = ["frames.samples=[7]", "frames.checked=2", "export.slm.mirror=true", "export.gds.mirror=true"]
    assert run("export", copy, *(f"--set={each}" for each in settings)).exit_code == 0
    again = d2fab.load(copy)
    assert {path.name.split("_")[1] for path in (copy / "frames").iterdir()} == {"7"}
    assert np.array_equal(grey(copy / "pinholes/layer_1.png"), grey(build.path / "pinholes/layer_1.png")[:, ::-1])
    assert [each["wrong_pinholes"] for each in again.report["exports"].values()] == [0, 0, 0]
    assert again.report["unitary"]["frames"]["modulation"]["phase_only"]["field_error"] < 0.15
    assert again.manifest["files"]["weights.npz"] == build.manifest["files"]["weights.npz"]


def test_frames_are_made_for_the_phases_that_the_files_hold(copy):
    run("export", copy, "--set=process.name=slm", "--set=export.slm.grey_2pi=200", "--set=frames.checked=2")
    figures = d2fab.load(copy).report["unitary"]
    assert (figures["masks_from"], figures["frames"]["modulation"]["phase_only"]["field_error"] < 0.2) == ("slm", True)


@pytest.mark.parametrize(
    "settings", [{"unitary.output": "tanh"}, {"unitary.output": "phase-relu"}, {"train.batch": 2, "unitary.epochs": 2}]
)
def test_other_outputs_and_small_batches_learn_too(unitary_design_file, tmp_path, settings):
    overrides = settings | {"frames": {"samples": [], "checked": 1}, "export": {"slm": {}}}
    assert (
        d2fab.build(unitary_design_file, tmp_path, overrides=overrides, progress=False).report["accuracy"]["test"] > 0.9
    )


def test_predict_and_evaluate_use_the_digital_network(build, unitary_design_file, tmp_path):
    pictures = np.load(unitary_design_file.with_name("bars.npz"))["x_test"]
    Image.fromarray(pictures[2]).save(tmp_path / "diagonal.png")
    assert json.loads(run("predict", build.path, tmp_path / "diagonal.png", "--json").stdout)[0]["class"] == 2
    assert json.loads(run("evaluate", build.path, "--json").stdout)["model"] == "digital"
    assert build.evaluate(shift="100 um") < build.evaluate() - 0.2


def test_its_own_design_file_builds_the_same_bytes(build, tmp_path):
    again = d2fab.build(build.path / "design.toml", tmp_path, progress=False)
    files = [{name: sha for name, sha in each.manifest["files"].items() if "/" in name} for each in (build, again)]
    assert files[0] == files[1]
    assert not (tmp_path / ".work").exists()


def test_frames_that_are_compiled_for_a_scanned_mask_make_up_for_it(unitary_design_file, tmp_path):
    settings = {"export": {"gds": {}}, "frames": {"samples": [0], "checked": 3}, "unitary.epochs": 2}
    build = d2fab.build(unitary_design_file, tmp_path / "first", overrides=settings, progress=False)
    made = build.thickness[0] + 60e-9 * np.random.default_rng(0).standard_normal(SHAPE)
    np.save(tmp_path / "scan.npy", made)

    def field_error(report):
        return max(each["field_error"] for own in report["unitary"]["frames"].values() for each in own.values())

    build.check(measured={1: tmp_path / "scan.npy"}, progress=False)
    spoilt = build.report["measured"]["other_figures"]["field_error"]
    assert spoilt > 3 * field_error(build.report)
    assert build.report["verdict"]["change"]["command"] == "d2fab retrain"
    run("retrain", build.path, "--measured", f"1={tmp_path / 'scan.npy'}", "--out", tmp_path / "new")
    new = d2fab.load(tmp_path / "new").check(measured={1: tmp_path / "scan.npy"}, progress=False)
    assert new.report["measured"]["other_figures"]["field_error"] == pytest.approx(field_error(new.report))
    assert field_error(new.report) < spoilt / 3
    assert new.evaluate() == build.evaluate()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["export", "--set=frames.samples=150"], "frames.samples: there is no test picture 150"),
        (["export", "--set=unitary.fill=0.5"], "unitary.fill: this would change what was trained"),
        (["check", "--set=frames.samples=2"], "set it with `d2fab export`"),
        (["retrain", "--set=train.batch=8"], "this would change what was trained"),
        (["compare", "--readings=r.csv"], "frames change with every input"),
        (["evaluate", "--model=thick"], "no plate model"),
    ],
)
def test_what_a_unitary_build_cannot_do_is_refused(copy, snapshot, arguments, words):
    before, result = snapshot(copy), run(arguments[0], copy, *arguments[1:])
    assert (result.exit_code, snapshot(copy)) == (2, before)
    assert words in result.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "train.steps=5",
        "robustness.scale=0.1",
        "train.model=thick",
        "layers.pixels=100",
        "unitary.fill=0",
        "train.fill=0.5",
    ],
)
def test_keys_without_a_use_are_refused(unitary_design_file, setting):
    result = run("validate", unitary_design_file, "--set", setting)
    assert result.exit_code == 2
    assert f"{unitary_design_file}: {setting.split('=')[0]}: " in result.stderr


def test_a_wavelength_for_each_class_is_refused_with_no_advice_to_list_more(unitary_design_file):
    result = run("validate", unitary_design_file, "--set", "detectors.scheme=spectral")
    (message,) = result.stderr.splitlines()
    assert message.endswith("detectors.scheme: has no use with [unitary]; remove it")


def test_a_classifiers_build_cannot_be_edited_into_a_unitary_one(small_build, tmp_path):
    copy = shutil.copytree(small_build.path, tmp_path / "copy")
    with (copy / "design.toml").open("a") as file:
        file.write("[unitary]\n")
    assert run("export", copy).exit_code == 2


def test_modulations_are_passive_and_dark_light_stays_dark():
    incident, wanted = torch.randn(2, 3, 6, 8, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    incident[1], wanted[2] = 0, 0
    assert exact_modulation(incident, wanted).abs().amax((1, 2)).tolist() == pytest.approx([1, 0, 0])
    light = through_filter(incident, phase_only(incident, wanted))
    assert light[0].norm() < incident[0].norm()
    torch.testing.assert_close(light[0] / light[0].norm(), wanted[0] / wanted[0].norm(), atol=2e-3, rtol=0)
    assert light[1:].abs().max() < 0.01


def test_xor_and_a_sweep_of_learning_curves(repository, tmp_path):
    short = ["--set=unitary.epochs=30", "--set=unitary.starts=2", "--set=check.required_accuracy=auto"]
    vary = ["--vary=unitary.weights=unitary,complex", "--vary=unitary.fill=0.8,1"]
    result = run("sweep", repository / "designs/xor_unitary.toml", *short, *vary, "--out", tmp_path)
    reports = [d2fab.load(path).report for path in tmp_path.glob("xor*")]
    assert result.exit_code == 1  # so short a training leaves some with a case wrong, as guessing would
    assert all(report["verdict"]["passed"] == (report["headline"]["accuracy"] == 1) for report in reports)
    assert all(report["headline"]["interval"] is None for report in reports)
    assert len((tmp_path / "learning.csv").read_text().splitlines()) == 1 + 4 * 30
    builds = {path.name: d2fab.load(path).report["unitary"]["unitarity_error"] for path in tmp_path.glob("xor*")}
    assert [error < 1e-5 for _, error in sorted(builds.items())] == [False, False, True, True]
