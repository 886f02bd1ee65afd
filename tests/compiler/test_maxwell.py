"""Builds that are judged by Maxwell's equations. tests/optics/maxwell has the solver itself."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import run
from PIL import Image

import d2fab
from d2fab.compiler.inference import ClassifierInference
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.design.file import parse_overrides, read_ranges
from d2fab.design.full_wave.cost import Cost
from d2fab.design.machine import Machine
from d2fab.optics.maxwell import scatterer
from d2fab.optics.plates.full_wave import MaxwellSystem
from d2fab.tolerance.curves import Curves
from d2fab.tolerance.modelled import ModelledStack

SOLVES = 6
STATED = {"train.model": "thick", "train.solves": 25, "check.maxwell": 25}  # as a build stores them


@pytest.fixture(scope="module")
def solved(small_build, tmp_path_factory):
    """The small build, checked with a few solves. Shared: copy it before changing it."""
    folder = shutil.copytree(small_build.path, tmp_path_factory.mktemp("solved") / "build")
    return d2fab.load(folder).check({"check.maxwell": SOLVES}, progress=False)


@pytest.fixture
def counted(monkeypatch):
    """The number of images in each batch that is solved from now on."""
    counts = []
    solve = MaxwellSystem.solve_images

    def counting(system, images, *options):
        counts.append(len(images))
        return solve(system, images, *options)

    monkeypatch.setattr(MaxwellSystem, "solve_images", counting)
    return counts


def picture_of_a_bar(build, tmp_path):
    picture = np.load(build.design.input.dataset)["x_test"][0]
    Image.fromarray(picture).save(tmp_path / "bar.png")
    return picture, tmp_path / "bar.png"


def test_solves_bring_the_powers_near_to_those_of_a_direct_solve(solved, tmp_path):
    _, path = picture_of_a_bar(solved, tmp_path)
    direct, corrected, scalar = (
        np.array(solved.predict(path, model=each)[0].powers) for each in ("maxwell", None, "thick")
    )
    assert np.linalg.norm(corrected - direct) < 0.03 * np.linalg.norm(direct)
    assert np.linalg.norm(corrected - direct) < np.linalg.norm(scalar - direct) / 3


def test_every_answer_comes_from_the_solves_that_the_build_keeps(solved, tmp_path, counted):
    report = solved.report
    assert report["maxwell"]["count"] == SOLVES
    assert report["maxwell"]["without_solves"] == report["accuracy"]["thick"]
    assert solved.evaluate() == report["headline"]["accuracy"] == report["tolerance"]["nominal"]
    assert any(f"Maxwell's equations, from {SOLVES} solves" in line for line in report["verdict"]["lines"])
    picture, path = picture_of_a_bar(solved, tmp_path)
    predicted = np.array(solved.predict(path)[0].powers)
    objects = solved.objects(picture[None])
    by_network = solved.network(objects)[0] / objects.square().sum()
    assert by_network.detach().numpy() == pytest.approx(predicted, rel=1e-3)
    assert not counted
    assert not (solved.path / ".work").exists()


def test_full_figure_carries_on_from_the_few_solves_and_survives_a_kill(solved, tmp_path, counted, monkeypatch):
    monkeypatch.setattr("d2fab.compiler.solving.ENERGY_SOLVED", 1)
    monkeypatch.setattr("d2fab.tolerance.solves.FINER", 1.2)  # one more sample, and two more slices
    monkeypatch.setattr("d2fab.data.basis.BasisImages.needed_for", lambda *_: SOLVES + 3)
    monkeypatch.setattr("d2fab.tolerance.solves.solves_at_once", lambda _: 1)
    folder = shutil.copytree(solved.path, tmp_path / "build")
    solve = MaxwellSystem.solve_images

    def killed_in_the_second_batch(system, images, *options):
        if counted:
            raise KeyboardInterrupt
        return solve(system, images, *options)

    with monkeypatch.context() as patch:
        patch.setattr(MaxwellSystem, "solve_images", killed_in_the_second_batch)
        assert run("evaluate", folder, "--model", "maxwell").exit_code == 130
    figures = json.loads(run("evaluate", folder, "--model", "maxwell", "--json").stdout)
    assert counted == [2, 1, 1]  # the last is the finer mesh
    assert figures["model"] == "maxwell"
    assert 0 < figures["maxwell"]["residual"] < 0.03
    assert 0 < figures["maxwell"]["sampling_change"] < 0.06

    report = d2fab.load(folder).check({"check.maxwell": True}, progress=False).report
    assert counted == [2, 1, 1]
    assert report["accuracy"]["maxwell"] == report["headline"]["accuracy"] == figures["accuracy"]
    assert report["maxwell"] == figures["maxwell"]


def test_turning_the_solves_off_gives_the_earlier_build(solved, small_build, tmp_path):
    build = d2fab.load(shutil.copytree(solved.path, tmp_path / "build")).check({"check.maxwell": False}, progress=False)
    assert not (build.path / "maxwell.npz").exists()
    for key in ("headline", "efficiency", "exports", "verdict"):
        assert build.report[key] == small_build.report[key]
    assert "maxwell" not in build.report


def test_stray_light_is_added_to_the_solves(solved, tmp_path, counted):
    build = d2fab.load(shutil.copytree(solved.path, tmp_path / "build"))
    build.export("stl", {"export.stl.surrounds": False}, progress=False)
    files = build.report["exports"]["stl"]
    assert files["accuracy"] == solved.report["exports"]["stl"]["accuracy_without_surrounds"] == build.evaluate()
    assert files["accuracy_with_surrounds"] == solved.report["headline"]["accuracy"]
    assert build.report["efficiency"] != solved.report["efficiency"]
    assert not counted


def test_curves_of_a_sweep_have_the_solves(solved):
    stored = read_build(solved.path)
    system = ClassifierInference(stored).judged.system
    ranges = read_ranges(solved.design, shift="2 lambda")
    curves = Curves(solved.design, stored.plan.geometry, stored.plan.load_dataset().test, system, ranges)
    assert curves.accuracy(ranges) == solved.evaluate(shift="2 lambda")
    objects = torch.rand(2, 5, 6)
    window = replace(stored.plan.geometry.grid, rows=5, cols=6)
    for matrix in (system.matrix_from_detectors(window), system.matrix_from_objects(window)):
        torch.testing.assert_close(matrix(objects), system.on_detectors(objects), rtol=1e-3, atol=1e-5)


def test_check_mends_lost_solves(solved, tmp_path):
    folder = shutil.copytree(solved.path, tmp_path / "build")
    (folder / "maxwell.npz").unlink()
    mended = d2fab.load(folder).check(progress=False)
    assert read_build(folder).is_intact("maxwell.npz")
    assert mended.report["headline"] == solved.report["headline"]


def test_adapting_imported_layers_is_judged_with_the_solves(solved, design_file, tmp_path):
    np.save(tmp_path / "levels.npy", solved.levels)
    overrides = {"train.steps": 2, "check.maxwell": SOLVES, "check.draws": 0, "export": {"stl": {}}}
    build = d2fab.import_layers(
        design_file, tmp_path / "out", levels=tmp_path / "levels.npy", overrides=overrides, adapt=True, progress=False
    )
    assert build.report["imported"]["adaptation"]["score_before"] == solved.report["headline"]["accuracy"]
    assert build.report["maxwell"]["count"] == SOLVES


def test_solve_that_stalls_is_an_error_and_leaves_the_build_whole(folder, monkeypatch):
    before = (folder / "report.json").read_bytes()
    monkeypatch.setattr(scatterer, "gmres_cycle", lambda *_: np.inf)
    result = run("check", folder, "--set", "check.maxwell=2")
    assert result.exit_code == 2
    assert "did not converge" in result.stderr
    assert (folder / "report.json").read_bytes() == before


def test_polarisations_follow_the_symmetry_of_the_plates(plan_with):
    """Mirroring the plates and the object in the diagonal exchanges x and y. Circular light is a sum of the two."""
    geometry = plan_with(
        {
            "layers.pixels": 7,
            "input.size": "2 lambda",
            "detectors.field": "3 lambda",
            "detectors.size": "0.6 lambda",
            "layers.spacing": "4 lambda",
        }
    ).geometry
    rng = np.random.default_rng(0)
    thickness = geometry.plate.thickness(rng.integers(8, size=(2, 7, 7)))
    objects = torch.from_numpy(rng.random((1, 7, 7), np.float32))

    def light(polarisation, thickness, objects):
        lit = replace(geometry, light=geometry.light.model_copy(update={"polarisation": polarisation}))
        return ModelledStack(lit, thickness, "maxwell").system.on_detector_plane(objects)[0]

    along_x = light("x", thickness, objects)
    along_y = light("y", thickness, objects)
    mirrored = light("y", thickness.transpose(0, 2, 1).copy(), objects.mT).T
    circular = light("circular", thickness, objects)
    assert (mirrored - along_x).norm() < 0.01 * along_x.norm()
    assert (along_y - along_x).norm() > 0.05 * along_x.norm()
    assert (circular - (along_x + along_y) / 2).norm() < (along_y - along_x).norm() / 3


@pytest.mark.parametrize(
    ("name", "overrides", "solves"),
    [
        ("quickstart", {}, (16, 16)),
        ("mnist_shift", {}, (16, 16)),
        ("random_unitary", {}, (16, 16)),
        ("quickstart", {"train.steps": 50}, (0, False)),
        ("quickstart", {"train.model": "thin"}, (0, 16)),
        ("quickstart", {"train.model": "maxwell"}, (48, True)),
        ("quickstart", {"train.model": "maxwell", "train.solves": 0, "check.maxwell": 25}, (48, 25)),
        (
            "quickstart",
            STATED | {"train.model": "thin", "check.thick": False},
            (0, False),
        ),
        (
            "quickstart",
            STATED | {"export": {"slm": {}}},
            (25, False),
        ),
        ("mnist_litho", {}, (0, False)),
        ("mnist_slm", {}, (0, False)),
        ("paper/standard", {}, (0, False)),
    ],
)
def test_default_solves_are_for_deep_reliefs(repository, name, overrides, solves):
    design = make_plan(repository / "designs" / f"{name}.toml", overrides, data_needed=False).design
    assert repr((design.train.solves, design.check.maxwell)) == repr(solves)


def test_released_build_keeps_its_scalar_figures(repository):
    (folder,) = {path.parent for path in (repository / "tests" / "fixtures" / "format_1").rglob("manifest.json")}
    design = read_build(folder).plan.design
    assert (design.train.solves, design.check.maxwell) == (0, False)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mnist_litho", ["check.maxwell=true"], r"check.maxwell: this design is too large .* about [\d,]+ days"),
        ("mnist_litho", ["train.model=maxwell"], "train.model: this design is too large"),
        ("mnist_slm", ["check.maxwell=true"], "check.maxwell: .* has none"),
        ("quickstart", ["check.maxwell=-1"], "check.maxwell: must be true, false"),
        ("paper/standard", ["check.maxwell=true"], "check.maxwell: its solves correct the thick model"),
        ("quickstart", ["light.polarisation=z"], "light.polarisation"),
    ],
)
def test_what_cannot_be_solved_is_refused_at_once(repository, name, settings, message):
    with pytest.raises(d2fab.InputError, match=message):
        make_plan(repository / "designs" / f"{name}.toml", parse_overrides(settings), data_needed=False)


def test_budget_too_small_for_a_solve_is_refused_before_training(repository):
    plan = make_plan(repository / "designs" / "mnist_shift.toml", data_needed=False)
    needed = Cost.of(plan.geometry).least_bytes
    plan.on(Machine(budget=2 * needed)).check_memory()
    with pytest.raises(d2fab.InputError, match=r"need \d\.\d GB .* check.maxwell = false"):
        plan.on(Machine(budget=needed)).check_memory()
