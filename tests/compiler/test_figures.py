"""A build's figures are those of its files, in the model that the report names."""

import json

import numpy as np
import pytest
from helpers import OTHER, QUIET
from PIL import Image

import d2fab
from d2fab import InputError
from d2fab.compiler import commands
from d2fab.compiler.stored import read_build
from d2fab.design.grid import Grid
from d2fab.fab.stl import export as printing
from d2fab.fab.stl.stl import read_stl
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack


def test_manifest_and_network_alone_give_the_reported_figures(small_build):
    """A simulation that shares no code with d2fab, from the stored numbers."""
    geometry, report = (json.loads((small_build.path / name).read_text()) for name in ("manifest.json", "report.json"))
    geometry, network = geometry["geometry"], np.load(small_build.path / "network.npz")
    assert (network["levels"].dtype, network["levels"].shape) == (np.uint8, (2, 31, 36))
    np.testing.assert_allclose(network["thickness"], 495e-6 + 67e-6 * network["levels"])
    data, wavelength, pitch = np.load(small_build.design.input.dataset), geometry["wavelength"], geometry["pitch"]
    rows, cols = np.indices((31, 36)).reshape(2, -1)
    x, y = (cols - 17.5) * pitch, (15 - rows) * pitch
    fields = small_build.objects(data["x_test"]).numpy().reshape(150, -1)
    plates = np.exp(2 * np.pi * (1j * (geometry["n"] - 1) - geometry["kappa"]) * network["thickness"] / wavelength)
    gaps = np.diff([geometry["object_z"], *geometry["layer_z"], geometry["detector_z"]])
    for z, plate in zip(gaps, [*plates.reshape(2, -1), 1], strict=True):
        r = np.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 + z**2)
        gap = z / r**2 * (1 / (2 * np.pi * r) - 1j / wavelength) * np.exp(2j * np.pi * r / wavelength) * pitch**2
        fields = fields @ gap * plate

    def share(axis, centre, size):
        return np.clip(((size + pitch) / 2 - abs(axis - centre)) / pitch, 0, 1)

    areas = [share(x, d["x"], d["width"]) * share(y, d["y"], d["height"]) for d in geometry["detectors"]]
    powers = abs(fields) ** 2 @ np.transpose(areas)
    assert [(d["class"], d["sign"]) for d in geometry["detectors"]] == [(0, 1), (1, 1), (2, 1)]
    accuracy = np.mean(powers.argmax(1) == data["y_test"])
    assert report["accuracy"]["thin"] == accuracy > 0.85
    assert report["accuracy"]["thick"] == report["exports"]["stl"]["accuracy"] == report["exports"]["gds"]["accuracy"]
    assert set(report["seconds"]) == {"train", "export", "evaluate", "check"}


def test_efficiency_and_confusion_are_those_of_the_thick_network(small_build):
    data, report = np.load(small_build.design.input.dataset), small_build.report
    objects, labels = small_build.objects(data["x_test"]), data["y_test"]
    powers = small_build.network(objects).detach().numpy()
    shares = powers[range(150), labels] / objects.square().sum((1, 2)).numpy()
    assert report["efficiency"] == pytest.approx(shares.mean(), rel=1e-4)
    assert report["confusion"] == np.histogram2d(labels, powers.argmax(1), [range(4)] * 2)[0].tolist()
    assert report["reflection_loss"] == pytest.approx(1 - (1 - (0.7227 / 2.7227) ** 2) ** 4)


def test_sweeps_are_what_evaluate_gives(small_build):
    sweeps = small_build.report["sweeps"]
    for name, unit in (("shift", "m"), ("rotation", "rad")):
        size, accuracy = sweeps[name]["sizes"][-1], sweeps[name]["accuracies"][-1]
        assert accuracy == small_build.evaluate(**{name: f"{size} {unit}"}) < sweeps[name]["accuracies"][0]


def test_headline_of_thin_training_is_that_of_the_real_plates(design_file, tmp_path):
    digits = {"train.model": "thin", "train.modes": 64, "input.dataset": "mnist-5k", "check.draws": 0}
    report = d2fab.build(design_file, tmp_path / "out", overrides=digits, progress=False).report
    assert report["headline"]["accuracy"] == report["accuracy"]["thick"] < report["accuracy"]["thin"] - 0.05
    assert (report["headline"]["model"], report["tolerance"]["model"]) == ("thick", "thick")
    assert "`d2fab build` with `--set train.model=thick`" in report["verdict"]["lines"][-1]


def test_named_printer_gets_whole_layers_in_its_files_and_no_masks(design_file, tmp_path, brief_and_thin):
    settings = brief_and_thin | {"process.name": "resin", "export.stl.frame": False}
    result = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    table = np.array(result.manifest["geometry"]["level_thickness"])
    np.testing.assert_allclose(table, np.round((495 + 67 * np.arange(16)) / 25) * 25e-6)
    printed = read_stl(result.path / "stl" / "layer_1.stl", Grid(31, 36, 397.5e-6))
    np.testing.assert_allclose(printed, table[result.levels[0]], rtol=1e-6)
    assert set(result.report["exports"]) == {"stl", "slm"}
    with pytest.raises(InputError, match=r"export\.gds: binary masks make even steps"):
        commands.export(result.path, ["gds"], {}, QUIET)


def test_bitmap_holds_the_phase_of_its_levels(small_build):
    thickness = 495e-6 + 67e-6 * np.load(small_build.path / "adapted.npz")["levels"][1]
    expected = np.round(256 * 0.7227 * thickness / 0.75e-3) % 256
    assert np.array_equal(Image.open(small_build.path / "slm" / "layer_2.png"), expected)


def test_accuracy_of_an_export_comes_from_its_file(design_file, tmp_path, monkeypatch):
    write = printing.write_stl
    monkeypatch.setattr(printing, "write_stl", lambda path, thickness, *rest: write(path, thickness[::-1], *rest))
    overrides = {"export": {"stl": {}, "gds": {}}, "check.draws": 0}
    report = d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False).report
    assert report["headline"]["accuracy"] == report["exports"]["stl"]["accuracy"] < 0.7
    assert report["exports"]["gds"]["accuracy"] == report["accuracy"]["thick"] > 0.85


def test_test_set_has_no_say_in_the_levels(small_build, design_file, tmp_path):
    data = dict(np.load(design_file.with_name("bars.npz")))
    np.savez(design_file.with_name("bars.npz"), **data | {"y_test": (data["y_test"] + 1) % 3})
    overrides = {"export": {"gds": {}}, "check.draws": 0}
    result = d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False)
    assert np.array_equal(result.levels, small_build.levels)
    assert result.report["accuracy"]["thin"] < 0.15


def thick_accuracy_of_adapted_levels(folder):
    plan = read_build(folder).plan
    thickness = plan.geometry.plate.thickness(np.load(folder / "adapted.npz")["levels"])
    test_set = Evaluation(plan.design, plan.geometry, plan.load_dataset().test).upright
    return test_set.accuracy(ModelledStack(plan.geometry, thickness, "thick").system)


def test_export_adds_a_format_and_the_headline_follows(design_file, tmp_path):
    first = d2fab.build(design_file, tmp_path / "out", overrides=OTHER | {"export.slm": {}}, progress=False)
    commands.export(first.path, ["gds"], {}, QUIET)
    report = d2fab.load(first.path).report
    assert (first.report["headline"]["export"], report["headline"]["export"]) == ("slm", "gds")
    assert report["exports"]["gds"]["accuracy"] == thick_accuracy_of_adapted_levels(first.path)
    assert (first.path / "slm" / "layer_1.png").exists()


def test_figures_follow_when_a_design_changes_between_plates_and_modulators(design_file, tmp_path):
    def figures(folder):
        build = d2fab.load(folder)
        report, light = build.report, (folder / "light.npz").read_bytes()
        assert np.trace(report["confusion"]) / 150 == pytest.approx(report["headline"]["accuracy"])
        return report["model"], report["efficiency"], report["tolerance"]["nominal"], build.evaluate(), light

    folder = d2fab.build(design_file, tmp_path / "out", overrides=OTHER | {"export.slm": {}}, progress=False).path
    displayed = figures(folder)
    assert displayed[2] == displayed[3] == d2fab.load(folder).report["headline"]["accuracy"]
    commands.export(folder, ["stl"], {}, QUIET)
    printed = figures(folder)
    assert (displayed[0], printed[0], printed[1] < displayed[1] / 2) == ("thin", "thick", True)
    assert printed[2] == printed[3] == thick_accuracy_of_adapted_levels(folder)
    assert printed[4] != displayed[4]
    commands.check(folder, {"process.name": "slm"}, QUIET)
    assert figures(folder)[:4] == displayed[:4]


def test_modulators_need_bitmaps_and_no_absorption(plan_with):
    with pytest.raises(InputError, match=r"process\.name: .*add \[export\.slm\]"):
        plan_with({"process.name": "slm", "export.stl": {}})
    warned = (plan_with({"export.slm": {}, "material.kappa": kappa}).warnings for kappa in (0.031, 0))
    assert [any("modulator has none" in warning for warning in warnings) for warnings in warned] == [True, False]


def test_plates_that_only_guess_are_not_endorsed(design_file, tmp_path, brief_and_thin):
    alike = np.full((60, 8, 8), 200, np.uint8)
    np.savez(design_file.with_name("bars.npz"), images=alike, labels=np.arange(60) % 3)
    result = d2fab.build(design_file, tmp_path / "out", overrides=brief_and_thin, progress=False)
    verdict = result.report["verdict"]
    assert (verdict["passed"], verdict["lines"][1]) == (False, "Do not make it yet.")
    assert verdict["lines"][2].startswith("Failed: it does little better than guessing")


def test_name_stays_text_in_the_page(design_file, tmp_path, brief_and_thin):
    result = d2fab.build(
        design_file, tmp_path / "out", overrides=brief_and_thin | {"name": "x&lt;b&gt;"}, progress=False
    )
    page = (result.path / "report.html").read_text(encoding="utf-8")
    assert "x&amp;lt;b&amp;gt;" in page
    assert "x&lt;" not in page


def test_a_fixed_element_is_trained_for_and_placed_in_the_manifest(design_file, tmp_path):
    lens = {"kind": "lens", "gap": 2, "at": "3 mm", "focal_length": "6 mm"}
    overrides = {"export": {"gds": {}}, "check.draws": 0, "elements": [lens]}
    result = d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False)
    assert result.report["headline"]["accuracy"] > 0.85
    geometry = result.manifest["geometry"]
    (placed,) = geometry["elements"]
    assert placed.items() >= lens.items()
    assert geometry["plate_detector_z"] - placed["z"] == pytest.approx(7.5e-3 - 3e-3)  # all of that way is air
    with pytest.raises(InputError, match="elements: this would change what was trained"):
        result.check({"elements": [lens | {"at": "4 mm"}]})
