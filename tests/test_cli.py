import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import run
from PIL import Image

import d2fab

WAITS_IN_STEP_18 = """
import time
from d2fab.cli import app
from d2fab.train import loop

def gradient(run, method, step, *rest, usual=loop.Run.gradient):
    if step == 18:
        print("waiting", flush=True)
        time.sleep(300)
    return usual(run, method, step, *rest)

loop.Run.gradient, loop._SECONDS_BETWEEN_CHECKPOINTS = gradient, -1
app()
"""


# With these, the quickstart classifies about 91% correctly, and builds far sooner.
SMALLER_QUICKSTART = [
    "layers.pixels=48",
    "layers.spacing=12 lambda",
    "input.size=14.84 lambda",
    "detectors.field=14.84 lambda",
    "detectors.size=2.12 lambda",
    "robustness.shift=0 mm",
    "train.steps=90",
    "train.modes=110",
    "check={draws = 0}",
    "export={stl = {}, slm = {}}",
]


def test_quickstart_builds_from_init_without_a_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("init", "--out", "mine.toml").exit_code == 0
    result = run("build", "mine.toml", *(f"--set={each}" for each in SMALLER_QUICKSTART))
    report = json.loads((tmp_path / "exports" / "mine" / "report.json").read_text())
    assert result.exit_code == 0
    assert report["exports"]["stl"]["accuracy"] > 0.88
    assert f"{report['exports']['stl']['accuracy']:.2%} of 1,000 test images" in result.stdout
    assert "The STL files read" in result.stdout and "STL files, thick model" in result.stdout
    assert f"Training thick plates on {report['training']['modes']} basis images" in result.stderr
    assert "no usual SLM" in result.stderr


def test_init_prints_a_design_and_never_overwrites(design_file):
    before = design_file.read_bytes()
    assert 'dataset = "mnist"' in run("init", "--preset", "MNIST_shift").stdout
    assert (run("init", "--out", design_file).exit_code, run("init", "--preset", "other").exit_code) == (2, 2)
    assert design_file.read_bytes() == before


@pytest.mark.parametrize("name", ["CON.toml", "aux.txt", "mine.toml.", "mine .toml", "what?.toml", "a:b.toml"])
def test_init_refuses_a_name_that_windows_cannot_store(tmp_path, name):
    result = run("init", "--out", f"{tmp_path}/{name}")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "Windows cannot store" in result.stderr


def test_init_on_a_full_disk_leaves_no_file(tmp_path, monkeypatch):
    usual_open = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        def write_a_part(text):
            file.buffer.write(text[:9].encode())
            raise OSError(errno.ENOSPC, "No space left on device")

        file = usual_open(path, mode, *arguments, **options)
        if mode == "x":
            file.write = write_a_part
        return file

    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    result = run("init", "--out", tmp_path / "mine.toml")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "mine.toml: No space left on device; make room" in result.stderr


def test_validate_warns_of_a_disk_that_build_would_refuse(design_file, monkeypatch):
    assert "will refuse" not in run("validate", design_file).stdout
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    result = run("validate", design_file)
    assert (result.exit_code, "`d2fab build` will refuse" in result.stdout) == (0, True)
    assert "the disk has 1.0 kB free" in result.stdout


def test_validate_shows_sizes_and_warnings_and_exits_0(design_file):
    result = run("validate", design_file, "--set", "robustness.shift=9 lambda")
    assert result.exit_code == 0
    assert all(words in result.stdout for words in ("31 x 36 pixels", "memory", "can leave the window"))


@pytest.mark.parametrize("command", ["build", "validate"])
def test_bad_design_exits_2_before_anything_is_written(design_file, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = run(command, design_file, "--set", "material.kappa=-1")
    assert result.exit_code == 2
    assert result.stderr == f"error: {design_file}: material.kappa: must be greater than or equal to 0, not -1\n"
    assert not (tmp_path / "exports").exists()


def test_build_lists_mistakes_of_keys_and_of_geometry_together(design_file):
    result = run("build", design_file, "--set=train.steps=-1", "--set=layers.spacing=1 mm")
    assert result.exit_code == 2
    assert "train.steps" in result.stderr
    assert "layers.spacing" in result.stderr


@pytest.mark.parametrize("command", [["export"], ["check"], ["retrain"], ["evaluate"], ["predict", "a.png"]])
def test_missing_build_exits_2_and_creates_nothing(tmp_path, command):
    result = run(command[0], tmp_path / "none", *command[1:])
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "is not a build" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["evaluate", "--shift", "3"], "shift: '3' has no unit"),
        (["evaluate", "--scale", "nan"], "scale: must be a finite number"),
        (["evaluate", "--model", "exact"], "use thin, thick or maxwell"),
        (["check", "--measured", "scan.csv"], "write PLATE=FILE with a plate from 1 to 2"),
        (["check", "--measured", "3=scan.csv"], "a plate from 1 to 2"),
        (["check", "--measured", "1=a.csv", "--measured", "1=b.csv"], "given twice"),
        (["check", "--measured", "1=missing.csv"], "missing.csv"),
        (["check", "--measured", "1=a.csv", "--scan-unit", "inch"], "--scan-unit: '1 inch' has an unknown unit"),
        (["check", "--scan-mirrored"], "name one with --measured"),
        (["retrain"], "give each plate as --measured"),
        (["retrain", "--set", "layers.bits=3"], "layers.bits: this would change what was trained"),
        (["export", "--format", "obj"], "stl, gds, slm"),
        (["predict", "missing.png"], "missing.png"),
    ],
)
def test_bad_arguments_exit_2(small_build, arguments, words):
    result = run(arguments[0], small_build.path, *arguments[1:])
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    "settings", [["check.required_accuracy=1", "train.steps=4"], ["check.required_yield=0.5", "process.shift=3 mm"]]
)
def test_failed_requirement_exits_1_and_keeps_the_files(design_file, tmp_path, settings):
    quick = ["--set=export={stl = {}}", "--set=train.modes=6", "--set=train.batch=32"]
    result = run("build", design_file, "--out", tmp_path / "out", *quick, *(f"--set={each}" for each in settings))
    assert result.exit_code == 1
    assert f"Failed: {settings[0].split('=')[0]}" in result.stdout
    assert (tmp_path / "out" / "stl" / "layer_2.stl").exists()
    relaxed = run("check", tmp_path / "out", "--set", "check={draws = 0}")
    assert (relaxed.exit_code, "not simulated" in relaxed.stdout) == (0, True)


def test_initial_design_takes_a_printers_name(tmp_path):
    run("init", "--out", tmp_path / "mine.toml")
    assert run("validate", tmp_path / "mine.toml", "--set", "process.name=resin").exit_code == 0


def test_evaluate_gives_the_headline_of_a_design_for_modulators(design_file, tmp_path):
    overrides = {"export.slm": {}, "material.kappa": 0.3, "train.steps": 2}
    report = d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False).report
    printed = json.loads(run("evaluate", tmp_path / "out", "--json").stdout)
    assert printed == {"accuracy": report["headline"]["accuracy"], "model": "thin"}
    assert printed["accuracy"] != report["accuracy"]["thin"]  # which has the material's absorption


def test_evaluate_and_predict_print_json(small_build, tmp_path):
    assert json.loads(run("evaluate", small_build.path, "--json").stdout)["accuracy"] == small_build.evaluate()
    top_bar = np.zeros((8, 8), np.uint8)
    top_bar[1:3] = 200
    Image.fromarray(top_bar).resize((64, 64), Image.Resampling.NEAREST).convert("RGB").save(tmp_path / "top.jpg")
    Image.fromarray(top_bar.T).save(tmp_path / "left.png")
    rows = json.loads(run("predict", small_build.path, tmp_path / "top.jpg", tmp_path / "left.png", "--json").stdout)
    assert [(row["class"], row["label"], np.argmax(row["powers"])) for row in rows] == [(0, "0", 0), (1, "1", 1)]
    assert 0 < sum(rows[0]["powers"]) < 1
    Image.fromarray(0 * top_bar).save(tmp_path / "dark.png")
    assert "no light passes" in run("predict", small_build.path, tmp_path / "dark.png").stderr


@pytest.mark.parametrize("command", ["--help", "validate", "export"])
def test_commands_that_simulate_nothing_do_not_load_torch(small_build, tmp_path, command):
    folder = shutil.copytree(small_build.path, tmp_path / "copy")
    target = {"--help": [], "validate": [folder / "design.toml"], "export": [folder]}[command]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "d2fab", command, *target], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported, "torch" in imported) == (0, True, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_stopped_build_resumes_to_the_levels_of_an_unbroken_one(small_build, design_file, tmp_path, name):
    arguments = ["build", design_file, "--out", tmp_path / "out", "--set=export={gds = {}}", "--set=check.draws=0"]
    with subprocess.Popen(
        [sys.executable, "-c", WAITS_IN_STEP_18, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit "ignore"
    ) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(getattr(signal, name))
        errors = process.communicate()[1]
    assert process.returncode == (130 if name == "SIGINT" else -9)
    assert "Traceback" not in errors
    assert "Resuming from step 18 of 25" in run(*arguments).stderr
    assert np.array_equal(d2fab.load(tmp_path / "out").levels, small_build.levels)
