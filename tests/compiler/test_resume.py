"""Kills, full disks and changed designs: what is done again, and that nothing is lost."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import d2fab
from d2fab import InputError
from d2fab.compiler import commands
from d2fab.runtime.progress import Progress
from d2fab.train.loop import Run

STAGES = ["train", "adapt", "export stl", "export gds", "export slm", "evaluate", "expect", "check"]
# Every stage and thick plates, at little cost: the time for their figures grows with the detectors' area.
LIGHT = {"train.steps": 3, "train.method": "images", "train.batch": 4, "detectors.size": "1.06 lambda"}
# A function that is called within each stage, and last within publishing.
WITHIN = [
    "d2fab.tolerance.evaluation.Evaluation.accuracies",
    "d2fab.compiler.stages.layers.for_other_layers",
    "d2fab.fab.stl.export.read_stl",
    "d2fab.fab.gds.masks.read_masks",
    "d2fab.fab.slm.plain.PlainBitmaps.read",
    "d2fab.tolerance.evaluation.Evaluation.sweeps",
    "d2fab.bench.expectation.Sensitivities.symptoms",
    "d2fab.tolerance.signal.signal_figures",
    "d2fab.report.page.render_page",
]
# Each child dies without any clearing up. They are forked before torch starts a thread.
KILLS = """
import gc, os, pkgutil, sys
gc.disable()
from unittest.mock import patch
import d2fab, d2fab.compiler.commands, d2fab.train.loop, d2fab.train.classification
import d2fab.optics.kernel.fused, d2fab.optics.kernel.fused_slices

for function in sys.argv[3:]:
    pkgutil.resolve_name(function)  # imported once, and not by every child
for function in sys.argv[3:]:
    if not os.fork():
        with patch(function, lambda *_: os.kill(os.getpid(), 9)):
            d2fab.build(sys.argv[1], sys.argv[2])
        os._exit(0)
    print("ended by", os.wait()[1], file=sys.stderr, flush=True)
"""


def kept(text):
    return re.findall(r"Keeping the stage ([\w ]+),", text)


def timeless(build):
    """The last digit of light.npz depends on what was simulated before it."""
    files = {
        name: sha
        for name, sha in build.manifest["files"].items()
        if name not in ("report.json", "design.toml", "light.npz")
    }
    return files, {key: value for key, value in build.report.items() if key not in ("seconds", "stages")}


@pytest.fixture(scope="module")
def light_build(plan_with, tmp_path_factory):
    return d2fab.build(plan_with().source, tmp_path_factory.mktemp("light"), overrides=LIGHT, progress=False)


@pytest.fixture
def folder(light_build, tmp_path):
    return shutil.copytree(light_build.path, tmp_path / "copy")


@pytest.fixture
def rebuild(light_build, folder, capsys):
    def build(overrides=None):
        capsys.readouterr()
        design = Path(light_build.design.input.dataset).with_name("small.toml")
        result = d2fab.build(design, folder, overrides=LIGHT | (overrides or {}), forget_settings=True)
        return result, [stage for stage in STAGES if stage not in keeping] if (
            keeping := kept(capsys.readouterr().err)
        ) else STAGES

    return build


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_build_that_is_killed_in_each_stage_goes_on_from_there(small_build, design_file, tmp_path):
    ran = subprocess.run(
        [sys.executable, "-c", KILLS, design_file, tmp_path / "out", *WITHIN], capture_output=True, text=True
    )
    *runs, rest = ran.stderr.split("ended by 9\n")
    assert ([kept(run) for run in runs], rest) == ([[], *(STAGES[:number] for number in range(8))], "")
    assert "Resuming from step 25 of 25" in runs[1]
    assert timeless(d2fab.build(design_file, tmp_path / "out", progress=False)) == timeless(small_build)
    assert not (tmp_path / "out" / ".work").exists()


@pytest.mark.parametrize(
    ("overrides", "redone"),
    [
        ({}, []),
        ({"export.gds.mirror": True}, ["export gds"]),
        ({"process.shift": "0.2 mm"}, ["check"]),
        ({"train.steps": 2}, STAGES),
    ],
)
def test_only_the_stages_whose_inputs_changed_are_done_again(light_build, rebuild, tmp_path, overrides, redone):
    result, done = rebuild(overrides)
    assert done == redone
    fresh = d2fab.build(result.path / "design.toml", tmp_path / "fresh", progress=False) if overrides else light_build
    assert timeless(result) == timeless(fresh)


def test_what_was_damaged_or_changed_by_another_command_is_done_again(light_build, folder, rebuild):
    commands.check(folder, {"process.blur": "0.2 mm"}, Progress(False))
    (folder / "stl/layer_2.stl").write_bytes(b"solid")
    (folder / "light.npz").unlink()
    (folder / ".work").mkdir()
    (folder / ".work/finished.json").write_text('{"train": 3')
    result, done = rebuild()
    assert done == ["export stl", "evaluate", "check"]
    assert timeless(result)[1] == timeless(light_build)[1]
    assert timeless(result)[0] == timeless(light_build)[0]


def test_an_edited_file_is_set_aside_before_it_is_replaced(folder, rebuild):
    (folder / "stl/layer_1.stl").write_bytes(b"my own")
    rebuild()
    assert [path.read_bytes() for path in folder.glob("**/*.edited-*")] == [b"my own"]


def test_data_counts_by_its_content_and_shape_not_its_place(design_file, rebuild):
    path = design_file.with_name("bars.npz")
    assert rebuild({"input.dataset": path})[1] == []
    np.savez(path, **{key: each.reshape(-1, 4, 16) if each.ndim > 1 else each for key, each in np.load(path).items()})
    assert rebuild({"input.dataset": path})[1] == STAGES


def test_a_unitary_build_keeps_its_weights_for_other_frames(unitary_design_file, tmp_path, capsys):
    short = {"unitary.epochs": 1, "frames.checked": 1, "export": {"slm": {}}}
    first = d2fab.build(unitary_design_file, tmp_path, overrides=short)
    second = d2fab.build(unitary_design_file, tmp_path, overrides=short | {"frames.samples": [9]})
    assert kept(capsys.readouterr().err) == ["train"]
    assert (first.report["accuracy"], second.report["unitary"]["checked"]) == (second.report["accuracy"], 2)
    assert {path.name.split("_")[1] for path in tmp_path.glob("frames/*")} == {"9"}


def test_a_disk_that_fills_up_keeps_the_finished_stages_and_no_part_of_a_file(folder, rebuild, snapshot, monkeypatch):
    def half_written(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = snapshot(folder)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr("d2fab.fab.gds.masks.write_masks", half_written)
        rebuild({"train.steps": 2})
    assert (snapshot(folder), list(folder.glob(".work/**/*.gds"))) == (before, [])
    assert rebuild({"train.steps": 2})[1] == STAGES[3:]


def test_a_build_that_cannot_fit_is_refused_before_it_trains(design_file, tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "advance", None)
    with pytest.raises(InputError, match=r"layers\.pixels: this needs about \d+ GB"):
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=8e9))
        d2fab.build(
            design_file, tmp_path / "out", overrides={"layers.pixels": 4096, "layers.count": 64, "material.kappa": 0}
        )
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match=r"may need \d\.\d MB, and the disk has 1\.0 kB free"):
        d2fab.build(design_file, tmp_path / "out", progress=False)


def test_the_estimate_of_the_disk_is_above_what_a_build_takes(small_build, plan_with, snapshot):
    estimate = int(plan_with().sizes()["disk"].split()[3]) * 1e6
    assert estimate / 10 < sum(map(len, snapshot(small_build.path).values())) < estimate


def test_a_loss_that_turns_nan_stops_with_its_cause_and_the_last_good_state(design_file, tmp_path, monkeypatch):
    sharpness = "d2fab.train.recipe.Recipe.sharpness"
    monkeypatch.setattr(sharpness, lambda _, done: 10 if done < 0.2 else np.nan)
    with pytest.raises(InputError, match=r"train: the gradient is not finite at step 5"):
        d2fab.build(design_file, tmp_path / "out", progress=False)
    (checkpoint,) = (tmp_path / "out/.work").glob("checkpoint*")
    state = np.load(checkpoint)
    assert (len(state["curve"]), np.isfinite(state["phase"]).all()) == (4, True)
    assert json.loads(str(state["facts"]))["method"] == "modes"
