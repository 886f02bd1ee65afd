"""Every way of asking a build gives its headline."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import QUIET, run
from PIL import Image

import d2fab
from d2fab.compiler.stored import read_build
from d2fab.compiler.sweep.ledger import Ledger
from d2fab.design.machine import CPU
from d2fab.optics import Detectors
from d2fab.report.comparison import Entry

PICTURES = 12
BRIEF = {"train.steps": 3, "train.method": "images", "train.batch": 4, "check.draws": 1}
THIN = BRIEF | {"train.model": "thin"}
PLAIN_SOLIDS = {"export": {"stl": {"stencils": False, "holder": False}}}
NO_SURROUNDS = {"export": {"stl": {"surrounds": False, "stencils": False, "holder": False}}}
SHORT_TABLE = "grey,phase (waves)\n0,0\n255,0.6\n"  # it misses many phases, so the files differ from the levels


@pytest.fixture
def plates(plan_with, shortened):
    return shortened(plan_with().source, PICTURES)


@pytest.fixture
def panel(device_plan_with, shortened):
    return shortened(device_plan_with().source, PICTURES)


def built(design, overrides):
    return d2fab.build(design, design.with_name("out"), overrides=overrides, progress=False)


def through_a_table(design):
    """Build bitmaps through the user's lookup table, and then lose both."""
    table = design.with_name("lut.csv")
    table.write_text(SHORT_TABLE)
    build = built(design, BRIEF | {"export": {"slm": {"lut": str(table)}}})
    table.unlink()
    shutil.rmtree(build.path / "slm")
    return d2fab.load(build.path)


def imported(design):
    np.save(design.with_name("levels.npy"), np.random.default_rng(0).integers(0, 16, (2, 31, 36)))
    overrides = THIN | {"export": {"gds": {}}}
    levels = design.with_name("levels.npy")
    build = d2fab.import_layers(
        design, design.with_name("out"), levels=levels, check=False, overrides=overrides, progress=False
    )
    return build.check(progress=False)


def retrained(design):
    first = built(design, THIN | {"export": {"gds": {}}})
    scan = design.with_name("scan.npy")
    np.save(scan, first.thickness[0] * 0.8e6)
    scanned = [f"--measured=1={scan}", "--scan-unit=um", "--scan-pitch=0.3975 mm"]
    run("retrain", first.path, *scanned, "--out", design.with_name("again"))
    return d2fab.load(design.with_name("again"))


KINDS = {
    "printed, but trained as thin": ("plates", lambda design: built(design, THIN | PLAIN_SOLIDS)),
    "printed, without surrounds": ("plates", lambda design: built(design, THIN | NO_SURROUNDS)),
    "etched, without chrome": ("plates", lambda design: built(design, THIN | {"export": {"gds": {"surround": False}}})),
    "bitmaps of an absorbing design": ("plates", lambda design: built(design, BRIEF | {"export": {"slm": {}}})),
    "bitmaps through a lost table": ("plates", through_a_table),
    "a panel through a lost table": ("panel", through_a_table),
    "imported and etched": ("plates", imported),
    "retrained": ("plates", retrained),
}
WITHOUT_GRADIENT = ("bitmaps through a lost table", "a panel through a lost table")  # `network` leaves these out


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_gives_the_headline(kind, request, tmp_path):
    fixture, make = KINDS[kind]
    build = make(request.getfixturevalue(fixture))
    report = build.report
    stored = read_build(build.path)
    data = np.load(build.design.input.dataset)
    labels = data["y_test"]
    for number, picture in enumerate(data["x_test"]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    predictions = build.predict([tmp_path / f"{number}.png" for number in range(PICTURES)])
    objects = build.objects(data["x_test"])
    leaving = objects.square().sum((1, 2))
    arrived = build.fields(objects)["detectors"]
    readings = Detectors.of_design(stored.plan.geometry.detectors)(arrived) / build.design.layers.pitch**2
    shares = {"predict": torch.tensor([each.powers for each in predictions]), "fields": readings / leaving[:, None]}
    if kind not in WITHOUT_GRADIENT:
        shares["network"] = build.network(objects).detach() / leaving[:, None]

    accuracies = {
        "Build.evaluate": build.evaluate(),
        "evaluate": json.loads(run("evaluate", build.path, "--json").stdout)["accuracy"],
        "predicted classes": np.mean([each.index for each in predictions] == labels),
        "tolerance": report["tolerance"]["nominal"],
        "confusion": np.trace(report["confusion"]) / PICTURES,
        "robustness": report["sweeps"]["shift"]["accuracies"][0],
        "sweep's summary": Entry("", "", build.design, stored.report, {}).standing.score,
        "sweep's curve": Ledger(tmp_path).accuracies(stored, [("shift", 0.0)], CPU, QUIET)["shift", 0.0],
    }
    accuracies |= {route: np.mean(each.argmax(1).numpy() == labels) for route, each in shares.items()}
    assert accuracies == dict.fromkeys(accuracies, report["headline"]["accuracy"])
    assert report["model"] == report["tolerance"]["model"] == report["headline"]["model"]

    # So few pictures may be classified alike by chance, but no two systems send them the same light.
    efficiencies = {route: float(each[range(PICTURES), labels].mean()) for route, each in shares.items()}
    assert efficiencies.pop("network", None) in (None, pytest.approx(report["efficiency"], rel=0.01))  # not in 8 bits
    assert efficiencies == pytest.approx(dict.fromkeys(efficiencies, report["efficiency"]), rel=1e-3)
    signals = (shares["predict"] * leaving[:, None])[range(PICTURES), labels]
    assert report["signal"]["share"] == pytest.approx(float(signals.median()) / objects[0].numel(), rel=1e-3)


def test_turning_the_surrounds_off_and_on_renews_every_figure(plates):
    dark = {"material.kappa": 0.4, "check.draws": 0, "train.model": "thin", "check.thick": False, "train.modes": 8}
    build = built(plates, dark | {"export": {"stl": {"stencils": False, "holder": False}}})
    fitted = build.report
    bare = build.export(overrides={"export.stl.surrounds": False}, progress=False).report
    assert bare["headline"]["without_surrounds"]
    assert "without surrounds" in bare["verdict"]["lines"][0]
    assert bare["headline"]["accuracy"] == fitted["exports"]["stl"]["accuracy_without_surrounds"]
    assert bare["headline"]["accuracy"] == bare["tolerance"]["nominal"] == build.evaluate(model="thin")
    assert bare["headline"]["accuracy"] < fitted["headline"]["accuracy"] - 0.2
    assert bare["exports"]["stl"]["accuracy_with_surrounds"] == fitted["headline"]["accuracy"]
    own = build.export(overrides={"export.stl.surrounds": "own"}, progress=False).report
    assert (own["headline"], own["confusion"]) == (fitted["headline"], fitted["confusion"])


def test_a_linear_map_that_was_trained_as_thin_is_checked_as_its_headline(plates):
    target = {"target": {"matrix": "random-unitary", "ports": 2}, "input": {"size": "9 lambda"}, "robustness": {}}
    settings = {"train": {"steps": 3, "model": "thin"}, "check.draws": 1, "export": {"gds": {}}}
    build = built(plates, target | settings)
    report = build.report
    assert report["tolerance"]["nominal"] == report["headline"]["fidelity"] != report["fidelity"]["thin"]
    own = build.network.target_score(build.network.readings()).item()
    assert own == pytest.approx(report["headline"]["fidelity"], abs=1e-4)


def test_changed_files_draw_a_warning_and_leave_the_figure(small_build, folder):
    headline = small_build.report["headline"]["accuracy"]
    assert run("evaluate", folder).stderr == ""
    (folder / "stl" / "layer_2.stl").write_text("mended by hand")
    result = run("evaluate", folder, "--json")
    assert json.loads(result.stdout)["accuracy"] == headline
    assert "stl/layer_2.stl: missing or changed" in result.stderr
    (folder / "read_back.npz").unlink()
    result = run("evaluate", folder, "--json")
    assert json.loads(result.stdout)["accuracy"] == headline
    assert "the levels stand in" in result.stderr


def test_a_build_without_a_copy_has_its_frames_read_again(panel):
    build = built(panel, BRIEF | {"check.draws": 0})
    objects = torch.ones(1, 24, 28)
    with_copy = build.fields(objects)
    (build.path / "read_back.npz").unlink()
    assert torch.equal(build.fields(objects)["detectors"].values, with_copy["detectors"].values)
    assert [name for name in with_copy if "behind" in name] == ["behind layer 1", "behind layer 2"]
    assert run("evaluate", build.path).output.endswith("(whole frames)\n")
