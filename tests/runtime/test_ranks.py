"""Two processes on loopback, against one."""

import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import d2fab
from d2fab.cli import app
from d2fab.compiler.stored import read_build
from d2fab.tolerance.modelled import ModelledStack

# Starting the ranks is slow, so one start makes a build, finds the gradients, and then meets several faults.
# The build comes first and runs as `python -m d2fab` does, so that it finds nothing imported or patched.
BUILD = """
import os
import runpy
import sys
from pathlib import Path

sys.argv[1:] = ["build", "small.toml", "--out", "shared", "--set=export={stl = {}}"]
sys.argv += ["--set=check.draws=5", "--set=check.curve_draws=1", "--set=check.full_draws=2"]
sys.argv += ["--set=train.solves=1", "--set=check.maxwell=3"]  # neither can be shared evenly
try:
    runpy.run_module("d2fab", run_name="__main__")
except SystemExit as ended:
    Path(f"shared_{os.environ['LOCAL_RANK']}").write_text(str(ended.code))

from torch.distributed import barrier

sys.stdout.flush()
barrier()
if os.environ["LOCAL_RANK"] == "0":
    for stream in (sys.stdout, sys.stderr):
        print("END OF THE BUILD", file=stream, flush=True)
barrier()
"""

GRADIENTS_AND_FAULTS = """
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import torch

import d2fab
from d2fab.cli import app
from d2fab.compiler.plan import make_plan
from d2fab.runtime.progress import Progress
from d2fab.runtime.ranks import ALONE, lead, local_rank
from d2fab.runtime.messages import shareable
from d2fab.train import latest_fields, pool
from d2fab.train.checkpoint import Checkpoint
from d2fab.train.classification import Classification
from d2fab.train.loop import Run
from d2fab.train.own_loss import OwnLoss


def forbidden(*_, **__):
    raise AssertionError("something was pickled")


pickle.loads = forbidden
torch.distributed.distributed_c10d._object_to_tensor = forbidden  # what every *_object collective starts with
pool._FEWEST_GROUPS, pool._GROUPS_PER_POSE, pool._FEWEST_SHARING_A_POSE = 7, 0, 1
latest_fields._FEWEST_A_STEP = 1
CASES = {
    "in turns": {"train.errors": True, "train.modes": 30},
    "modes": {"train.model": "thin"},
    "phase objects": {"train.model": "thin", "input.encoding": "phase"},
    "thick": {},
    "against errors": {"train.errors": True, "process.tilt": "3 deg"},
    "images": {"train.method": "images", "train.batch": 33},
    "one image": {"train.method": "images", "train.batch": 1, "train.model": "thin"},
    "one thick image": {"train.method": "images", "train.batch": 1},
    "one mode": {"train.modes": 1, "train.batch": 1, "train.errors": True, "process.tilt": "3 deg"},
}


@shareable
def gradient(overrides, ranks):
    plan = make_plan(Path("small.toml"), overrides)
    return gradient_for(overrides, Classification(plan.load_dataset().train), ranks)


@shareable
def gradient_for(overrides, objective, ranks):
    plan = make_plan(Path("small.toml"), overrides)
    run = Run(plan.design, plan.geometry, objective, ranks=ranks)
    method = run.choose_method(Progress(False))
    shares_done = (0.3, 0.3, 0.4) if overrides == CASES["in turns"] else (1.0,)
    return [run.gradient(method, step, done) for step, done in enumerate(shares_done)][-1][0].numpy()


def command(ranks):
    found = {}
    for name, overrides in CASES.items():
        with ranks.enlisted(partial(gradient, overrides)):
            found[name] = gradient(overrides, ranks)
    for name in ("modes", "images", "one image", "one mode"):
        plan = make_plan(Path("small.toml"), CASES[name])
        objective = Classification(plan.load_dataset().train, OwnLoss(lambda p, k: p[range(len(k)), k].sum() / p.sum()))
        with ranks.enlisted(partial(gradient_for, CASES[name], objective)):
            found[f"own loss, {name}"] = gradient_for(CASES[name], objective, ranks)
    np.savez(f"gradients_{ranks.count}.npz", **found)


def save(*_):
    raise OSError(28, "No space left on device")


def note(case, outcome):
    Path(f"{case}_{local_rank()}").write_text(str(outcome))


def note_status(case, *settings):
    try:
        app(["build", "small.toml", "--out", case, *(f"--set={setting}" for setting in settings)])
    except SystemExit as ended:
        note(case, ended.code)


def short_of_memory_on(rank):
    def gradient(run, method, step, done):
        if step == 2 and local_rank() == rank:
            torch.empty(1 << 60, dtype=torch.uint8)
        return sound_gradient(run, method, step, done)

    return gradient


lead(lambda ranks: [command(ALONE), command(ranks)])
FIT = {"train.steps": 2, "train.model": "thin", "check.thick": False, "export.slm": {}, "check.draws": 2}
Path(f"map_{local_rank()}.toml").write_text(Path("small.toml").read_text().replace('dataset = "bars.npz"', ""))
FIT |= {"target.matrix": "random-unitary", "target.ports": 2, "robustness.shift": "0 mm"}
built = d2fab.build(f"map_{local_rank()}.toml", "map", overrides=FIT, distributed=True, progress=False)
note("result", [built.levels.tolist(), built.report["tolerance"], built.design.model_dump()])
note_status("refused", "layers.count=0")
QUICK = "train.model=thin", "train.modes=2", "train.batch=4"
note_status("dark", *QUICK, "light.waist=1 um")
sound_gradient = Run.gradient
for rank in (0, 1):
    Run.gradient = short_of_memory_on(rank)
    note_status(f"memory{rank}", *QUICK)
Checkpoint.save = save
note_status("disk", *QUICK)
"""


def run(folder, *arguments):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, *torchrun, *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "D2FAB_DEVICE": "cpu"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def statuses(folder, case):
    return [(folder / f"{case}_{rank}").read_text() for rank in (0, 1)]


INTERFACES = [name for _, name in socket.if_nameindex()]
pytestmark = pytest.mark.skipif("lo" not in INTERFACES, reason="needs a loopback interface called lo")


@pytest.fixture(scope="module")
def scripted(plan_with, tmp_path_factory):
    folder = shutil.copytree(plan_with().source.parent, tmp_path_factory.mktemp("ranks"), dirs_exist_ok=True)
    (folder / "script.py").write_text(BUILD + GRADIENTS_AND_FAULTS)
    return folder, run(folder, "script.py")


def test_two_ranks_find_the_gradient_of_one(scripted):
    folder, done = scripted
    assert (folder / "gradients_2.npz").exists(), done.stderr
    one, two = (np.load(folder / f"gradients_{ranks}.npz") for ranks in (1, 2))
    errors = {name: np.abs(one[name] - two[name]).max() / np.abs(one[name]).max() for name in one}
    assert len(errors) == 13
    assert max(errors.values()) < 1e-5, errors


def test_two_ranks_make_one_build_whose_draws_are_those_of_one_rank(scripted):
    folder, done = scripted
    assert done.returncode == 0, done.stderr
    assert statuses(folder, "shared") == ["0", "0"], done.stderr
    stdout, stderr = (text.partition("END OF THE BUILD")[0] for text in (done.stdout, done.stderr))
    assert stdout.count("Verdict") == stderr.count("on 2 ranks") == 1
    together = d2fab.load(folder / "shared").report
    assert together["training"]["ranks"] == 2
    assert together["accuracy"]["thick"] > 0.85
    solved = np.load(folder / "shared" / "maxwell.npz")
    stored = read_build(folder / "shared")
    alone, _ = ModelledStack(stored.plan.geometry, stored.thickness, "maxwell").system.solve_images(
        torch.from_numpy(solved["images"]), at_once=2
    )
    assert np.linalg.norm(solved["fields"] - alone.numpy()) < 1e-3 * alone.norm()
    assert CliRunner().invoke(app, ["check", str(folder / "shared")]).exit_code == 0
    assert json.loads((folder / "shared" / "report.json").read_text())["tolerance"] == together["tolerance"]


def test_bad_input_is_told_once_and_ends_every_rank(scripted):
    folder, done = scripted
    assert statuses(folder, "refused") == ["2", "2"]
    assert done.stderr.count("error: small.toml: layers.count") == 1
    assert not (folder / "refused").exists()


def test_a_full_disk_in_the_middle_of_training_ends_every_rank(scripted):
    folder, done = scripted
    assert statuses(folder, "disk") == ["2", "2"]
    assert done.stderr.count("No space left on device") == 1


def test_every_rank_gets_the_build_though_nothing_may_be_pickled(scripted):
    folder, done = scripted
    assert done.returncode == 0, done.stderr
    first, second = statuses(folder, "result")
    assert first == second
    assert "'draws': 2" in second


@pytest.mark.parametrize(("rank", "said"), [(0, "error: the computer ran"), (1, "error: rank 1: the computer ran")])
def test_a_lack_of_memory_on_either_rank_is_refused_by_both_and_keeps_the_checkpoint(scripted, rank, said):
    folder, done = scripted
    assert statuses(folder, f"memory{rank}") == ["2", "2"]
    assert (done.stderr.count(said), "Traceback" in done.stderr) == (1, False)
    (checkpoint,) = folder.glob(f"memory{rank}/.work/checkpoint*")
    assert len(np.load(checkpoint)["curve"]) == 2


def test_darkness_is_explained_once_and_ends_every_rank(scripted):
    folder, done = scripted
    assert statuses(folder, "dark") == ["2", "2"]
    assert done.stderr.count("error: small.toml: light.waist") == 1
