"""`evaluate` and `predict`, for builds that have no detector for each class."""

import json
import runpy

import numpy as np
import pytest
from helpers import bars, run
from PIL import Image

import d2fab

pytestmark = pytest.mark.usefixtures("plain_torch")


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(bars(2, 5)[0][1]).save(tmp_path / "bar.png")
    return tmp_path / "bar.png"


@pytest.mark.parametrize("name", ["spots", "far picture", "map", "imager"])
def test_evaluate_gives_the_figures_of_the_files_and_feels_an_error(tiny_build, name):
    build = tiny_build(name)
    key = build.design.task.score.key
    files = build.report["exports"]["gds"]
    figures = json.loads(run("evaluate", build.path, "--json").stdout)
    for figure, value in {key: files[key], "efficiency": files["efficiency"], **files.get("other_figures", {})}.items():
        assert figures[figure] == pytest.approx(value)
    assert build.evaluate(errors={"plate2.x": "1.2 mm"}) < files[key] - 0.05


def test_evaluate_prints_the_other_figures_in_the_model_that_is_asked_for(tiny_build):
    build = tiny_build("spots")
    thick = build.figures(model="thick")
    assert thick["usable_efficiency"] < build.evaluate() - 0.05
    printed = run("evaluate", build.path, "--model", "thick").stdout
    assert f"usable efficiency {thick['usable_efficiency']:.2%} (thick model)" in printed
    assert f"uniformity {thick['uniformity']:.2%}" in printed


@pytest.mark.parametrize(
    ("name", "option", "words"),
    [
        ("imager", "--shift=1 mm", "only a classifier is tested in random poses"),
        ("spots", "--error=detector1.gain=0.1", "figures are of the light"),
        ("far picture", "--error=detectors.x=1 mm", "read by direction"),
    ],
)
def test_what_means_nothing_for_a_task_is_refused(tiny_build, name, option, words):
    result = run("evaluate", tiny_build(name).path, option)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_image_of_a_picture_is_written_upright_and_never_over_a_file(tiny_build, tmp_path, picture):
    build = tiny_build("imager")
    assert "--out DIR" in run("predict", build.path, picture).stderr
    (row,) = json.loads(run("predict", build.path, picture, "--out", tmp_path / "images", "--json").stdout)
    image = np.asarray(Image.open(row["file"]), float)
    grey = np.asarray(Image.open(picture).resize(image.shape, Image.Resampling.BILINEAR), float)
    assert np.corrcoef(image.ravel(), grey.ravel())[0, 1] == pytest.approx(row["correlation"], abs=0.02)
    assert row["correlation"] > 0.5
    assert "is there already" in run("predict", build.path, picture, "--out", tmp_path / "images").stderr


def test_hybrid_predicts_as_its_exported_head_does(tiny_build, picture):
    build = tiny_build("hybrid")
    (result,) = build.predict(picture)
    classify = runpy.run_path(str(build.path / "head.py"))["classify"]
    assert result.label == classify(result.powers) == max(result.head_scores, key=result.head_scores.get) == "1"
    for spoilt in (np.ones((2, 10)), np.zeros(20)):
        with pytest.raises(ValueError, match="give a frame of"):
            classify(spoilt)
    assert "the 20 pixels get" in run("predict", build.path, picture).stdout


def test_hybrid_without_a_head_takes_no_pixel_for_a_class(tiny_build, tmp_path, picture):
    path = tiny_build("hybrid").path
    d2fab.import_layers(path / "design.toml", tmp_path / "new", levels=f"{path}/network.npz:levels", check=False)
    for command in (("evaluate",), ("predict", picture)):
        assert "no head yet" in run(command[0], tmp_path / "new", *command[1:]).stderr
