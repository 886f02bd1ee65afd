import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import d2fab
from d2fab.cli import app
from d2fab.compiler.sweep.family import folder_name, plan_family
from d2fab.data.objects import ObjectPlane
from d2fab.design.file import read_ranges
from d2fab.design.seeds import Stream, generator
from d2fab.report import comparison
from d2fab.tolerance.curves import Curves
from d2fab.tolerance.evaluation import Evaluation
from d2fab.tolerance.modelled import ModelledStack

QUICK = ["--set=train.model=thin", "--set=check.thick=false", "--set=check.draws=0", "--set=export={gds={}}"]
WHOLE_IMAGES = ["--set=train.method=images", "--set=train.batch=8"]  # which spares the search for basis images


def sweep(*arguments):
    return CliRunner().invoke(app, ["sweep", *map(str, arguments), *QUICK])


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def draw_only(monkeypatch):
    """Call this to have every plot but the named ones written without Matplotlib, which is slow."""

    def choose(*names):
        def stand_in(plot):
            return lambda path, *rest: plot(path, *rest) if path.stem in names else path.write_bytes(b"plot")

        monkeypatch.setattr(comparison, "plot_accuracy", stand_in(comparison.plot_accuracy))
        monkeypatch.setattr(comparison, "plot_learning", stand_in(comparison.plot_learning))

    return choose


def test_a_family_is_built_once_and_its_curves_are_what_evaluate_gives(design_file, tmp_path, snapshot, draw_only):
    out, arguments = tmp_path / "out", ["--vary", "robustness.shift=0 m,1.5 lambda", "--points", 3, *WHOLE_IMAGES]
    assert (first := sweep(design_file, *arguments, "--out", out)).exit_code == 0, first.output
    summary = rows(out / "summary.csv")
    builds = {row["design"]: d2fab.load(out / row["folder"]) for row in summary}
    assert [build.design.robustness.shift for build in builds.values()] == [0, 1.125e-3]
    assert [float(row["accuracy"]) for row in summary] == [each.report["accuracy"]["thin"] for each in builds.values()]
    for name, column, unit in [("shift", "shift_wavelengths", "lambda"), ("rotation", "rotation_degrees", "deg")]:
        curve = rows(out / f"{name}.csv")
        assert len(curve) == 6
        for row in curve:
            assert float(row["accuracy"]) == builds[row["design"]].evaluate(**{name: f"{row[column]} {unit}"})
    for name in ("shift", "scale", "expansion", "shrinkage", "rotation"):
        assert len(rows(out / f"{name}.csv")) == 6
        assert Image.open(out / f"{name}.png").size[0] > 500
    before, again = snapshot(out), sweep(design_file, *arguments, "--out", out)
    assert again.output.count("built already") == 2
    assert "Testing" not in again.output
    assert snapshot(out) == before

    draw_only()
    (out / summary[0]["folder"] / "gds" / "layer_1.gds").unlink()
    shutil.rmtree(out / summary[1]["folder"])
    mended = sweep(design_file, *arguments, "--out", out).output
    assert (mended.count("Taking the levels"), mended.count("Training thin")) == (1, 1)
    assert snapshot(out).keys() == before.keys()
    reseeded = sweep(design_file, *arguments, "--out", out, "--set", "seed=1", "--points", 0)
    assert reseeded.output.count("Training thin") == 2


def test_keys_that_come_after_training_share_the_levels_and_a_failure_exits_1(design_file, tmp_path, draw_only):
    draw_only()
    result = sweep(
        design_file,
        *WHOLE_IMAGES,
        "--vary=check.required_accuracy=0.1,1.0",
        "--set=train.steps=6",
        "--points=0",
        "--out",
        tmp_path / "out",
    )
    assert (result.exit_code, result.output.count("Training thin")) == (1, 1)
    assert [row["passed"] for row in rows(tmp_path / "out" / "summary.csv")] == ["True", "False"]
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["learning.png"]


def test_a_folder_is_swept_without_its_partial_base_and_names_stay_text(design_file, tmp_path, draw_only):
    folder, text = design_file.parent, design_file.read_text()
    design_file.write_text(text.replace("count = 2\n", "").replace('shift = "0.5 lambda"', ""))
    for stem, name, ranges in [("a10", "=$x_{$", "scale = 0.1"), ("a9", "_still", "")]:
        (folder / f"{stem}.toml").write_text(
            f'base = "small.toml"\nname = "{name}"\nlayers.count = 1\n[robustness]\n{ranges}'
        )
    draw_only("learning", "shrinkage")  # one plot of each kind, with both names in it
    result = sweep(
        folder, *WHOLE_IMAGES, "--set=train.steps=2", "--own-curves", "--points=2", "--out", tmp_path / "out"
    )
    assert result.exit_code == 0, result.output
    assert [row["design"] for row in rows(tmp_path / "out" / "shrinkage.csv")[::2]] == ["_still", "'=$x_{$"]
    assert {row["design"] for row in rows(tmp_path / "out" / "shift.csv")} == {"_still"}


def test_values_are_split_at_commas_outside_brackets_and_every_combination_is_made(design_file):
    members = plan_family([design_file], ["layers.pixels=[31, 36], 40", 'layers.pitch="0.4 mm",0.5 mm'], {})
    found = [(each.plan.design.layers.pixels, each.plan.design.layers.pitch) for each in members]
    assert found == [((31, 36), 4e-4), ((31, 36), 5e-4), ((40, 40), 4e-4), ((40, 40), 5e-4)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--vary", "seed"], "write KEY=V1,V2"),
        (["--vary", "seed=1,,2"], "write KEY=V1,V2"),
        (["--vary", "seed=1,1"], "cannot be told from"),
        (["--vary", "layers.pitch=0.4 mm,400 um"], "cannot be told from"),
        (["--vary", "seed=1,2", "--set", "seed=3"], "given twice"),
        (["--vary", "layers.count=2,0"], "small.toml: layers.count"),
        (["--points", "1"], "--points 1"),
        (["--memory", "100 MB"], "needs at least"),
    ],
)
def test_mistakes_are_refused_before_anything_is_built(design_file, tmp_path, arguments, said):
    result = sweep(design_file, *arguments, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert said in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["summary.csv", "sweep.json", "manifest.json"])
def test_a_users_file_is_not_written_over(design_file, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert sweep(design_file, "--out", tmp_path).exit_code == 2
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("overrides", [{}, {"input.encoding": "phase", "light.tilt": "9 deg"}], ids=str)
@pytest.mark.parametrize("model", ["thin", "thick"])
def test_curves_equal_sending_each_object_through(plan_with, small_build, model, overrides):
    plan = plan_with(overrides)
    design, geometry, test = plan.design, plan.geometry, plan.load_dataset().test
    system, widest = (
        ModelledStack(geometry, small_build.thickness, model).system,
        read_ranges(design, shift="3 lambda", scale=0.6),
    )
    curves, shifts = Curves(design, geometry, test, system, widest), read_ranges(design, shift="3 lambda")
    assert curves.accuracy(shifts) == Evaluation(design, geometry, test).in_poses(shifts).accuracy(system)
    plane = ObjectPlane(geometry.grid, design.input, read_ranges(design, scale=0.6))
    for sign in (1, -1):
        poses = plane.draw_poses(len(test), generator(design.seed, Stream.POSES))
        poses[:, 2] = np.where(sign * (poses[:, 2] - 1) > 0, poses[:, 2], 2 - poses[:, 2])
        powers = system.detectors.powers(system.on_detectors(plane.place(test.pictures, poses, geometry.grid)))
        right = system.detectors.scores(powers).argmax(1) == torch.from_numpy(test.labels)
        assert curves.accuracy(plane.ranges, sign) == int(right.sum()) / len(test)


def test_changed_data_is_built_and_measured_anew(design_file, tmp_path, draw_only):
    draw_only()
    arguments = design_file, "--out", tmp_path / "out", "--points", 2
    assert sweep(*arguments).exit_code == 0
    data = dict(np.load(tmp_path / "bars.npz"))
    np.savez(tmp_path / "bars.npz", **data | {"y_test": (data["y_test"] + 1) % 3})
    again = sweep(*arguments, "--set=check.full_draws=2")
    assert "Keeping the stage train," in again.output  # only the test set has changed
    assert float(rows(tmp_path / "out" / "summary.csv")[0]["accuracy"]) < 0.1
    assert float(rows(tmp_path / "out" / "shift.csv")[0]["accuracy"]) < 0.1


def test_a_changed_calibration_file_changes_the_fingerprints(device_plan_with, tmp_path):
    prints = []
    for top in (255, 200):
        (tmp_path / "lut.csv").write_text(f"0,0\n{top},6.3\n")
        plan = device_plan_with({"export.slm.lut": str(tmp_path / "lut.csv")})
        prints.append(plan.fingerprints(plan.load_dataset()))
    assert [key for key in prints[0] if prints[0][key] != prints[1][key]] == ["export.slm.lut"]


def test_what_the_user_added_to_a_build_or_to_the_folder_stays(design_file, tmp_path, snapshot, draw_only):
    draw_only()
    out = tmp_path / "out"
    arguments = design_file, "--out", out, "--points", 0, "--set=train.steps=2", *WHOLE_IMAGES
    assert sweep(*arguments).exit_code == 0
    for command in (["export", "--format=stl"], ["check", "--set=check.thick=true"]):
        assert CliRunner().invoke(app, [*command, str(out / "small")]).exit_code == 0
    before = snapshot(out / "small")
    assert "Skipped" in sweep(*arguments).output
    assert snapshot(out / "small") == before
    for name in ("shift.csv", "summary.csv"):
        (out / name).write_text("mine")
        assert sweep(*arguments).exit_code == 2
        assert (out / name).read_text() == "mine"
        (out / name).unlink()


def test_long_values_that_differ_at_their_ends_get_folders_of_their_own(design_file, tmp_path):
    (deep := tmp_path / ("long" * 40)).mkdir()
    paths = [shutil.copy(tmp_path / "bars.npz", deep / name) for name in ("a.npz", "b.npz")]
    members = plan_family([design_file], [f"input.dataset={paths[0]},{paths[1]}"], {})
    assert len({member.folder for member in members if len(member.folder) <= 120}) == 2


@pytest.mark.parametrize(
    ("text", "name"),
    [("CON", "CON_"), ("aux.txt", "aux_.txt"), ("a. ", "a"), ("a<b?", "a_b_"), ("con_seed=0.5", "con_seed=0.5")],
)
def test_a_members_folder_has_a_name_that_windows_can_store(text, name):
    assert folder_name(text) == name
