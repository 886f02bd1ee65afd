import shutil

import numpy as np
import pytest
import trimesh
from typer.testing import CliRunner

import d2fab
from d2fab.cli import app
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.fab.stl.rim import plate_rim
from d2fab.runtime.progress import Progress
from d2fab.train import fixed_inputs
from d2fab.train.fixed_inputs import FixedInputs, input_fields
from d2fab.train.loop import Run

DESIGN = """
[light]
wavelength = "1 mm"
[material]
n = 1.5
[layers]
count = 2
pixels = [24, 28]
pitch = "0.5 mm"
spacing = "7 mm"
thickness = ["0.5 mm", "auto"]
[target]
matrix = "map.npy"
[input]
size = "7 mm"
[detectors]
size = "1 mm"
[train]
steps = 80
model = "thin"
[check]
draws = 4
curve_draws = 0
thick = false
[export.stl]
"""
MATRIX = np.random.default_rng(0).standard_normal((3, 4, 2)) @ [1, 1j]
THICK = {"train.model": "thick", "check.thick": True}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write_design(folder, matrix=MATRIX):
    np.save(folder / "map.npy", matrix)
    (folder / "map.toml").write_text(DESIGN)
    return folder / "map.toml"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    result = d2fab.build(write_design(folder), folder / "build", progress=False)
    (folder / "map.npy").unlink()  # a build holds its own copy
    return result


def test_a_direct_sum_through_the_stl_files_makes_the_matrix(build):
    geometry = build.manifest["geometry"]
    x, y = (each.ravel() for each in np.meshgrid((np.arange(28) - 13.5) * 0.5, (11.5 - np.arange(24)) * 0.5))
    r = np.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 + 7**2)
    across_gap = 7 / r**2 * (1 / (2 * np.pi * r) - 1j) * np.exp(2j * np.pi * r) * 0.25

    def flat_fields(squares):
        lit = [np.maximum(abs(x - 1e3 * each["x"]), abs(y - 1e3 * each["y"])) < 0.5 for each in squares]
        return np.array(lit) / 2

    plan = read_build(build.path).plan
    light = across_gap @ flat_fields(geometry["ports"]).T
    for number, thickness in enumerate(1e3 * build.thickness, start=1):
        solid = trimesh.load(build.path / f"stl/layer_{number}.stl").volume
        frame = 1e9 * plate_rim(plan.design, plan.geometry, number).volume
        assert solid - frame == pytest.approx(thickness.sum() / 4, 1e-3)
        light = across_gap @ (np.exp(1j * np.pi * thickness.reshape(-1, 1)) * light)
    made = flat_fields(geometry["detectors"]) @ light
    fidelity = abs(np.trace(MATRIX.conj().T @ made)) ** 2 / np.linalg.norm(MATRIX) ** 2 / np.linalg.norm(made) ** 2
    reported = build.report["exports"]["stl"]
    assert fidelity > 0.99
    assert reported["fidelity"] == pytest.approx(fidelity, abs=1e-3)
    assert reported["efficiency"] == pytest.approx(np.linalg.norm(made) ** 2 / 4, rel=0.02)


def test_the_usual_checks_and_exports_work_without_the_matrix_file(build, tmp_path):
    copy = shutil.copytree(build.path, tmp_path / "copy")
    assert run("export", copy, "--format=gds").exit_code == 0
    result = run(
        "check",
        copy,
        "--set=process.shift=0.4mm",
        "--set=check={draws=4, curve_draws=1, required_yield=0.9, thick=false}",
    )
    report = d2fab.load(copy).report
    assert result.exit_code == 1
    assert report["exports"]["gds"]["fidelity"] == pytest.approx(build.report["fidelity"]["thin"])
    assert report["tolerance"]["mean"] < build.report["tolerance"]["mean"] - 0.05
    assert report["tolerance"]["errors"][0]["key"] == "shift"
    assert "Simulated stacks, by fidelity" in (copy / "report.html").read_text(encoding="utf-8")
    assert [run(command, copy, *rest).exit_code for command, *rest in [("evaluate",), ("predict", "a.png")]] == [0, 2]


def test_a_port_within_a_pixel_passes_only_its_share(tmp_path):
    plans = (make_plan(write_design(tmp_path), {"target.port_size": size}) for size in ("1 mm", "0.1 mm"))
    assert [float(input_fields(plan.design.task, plan.geometry)[0].square().sum()) for plan in plans] == pytest.approx(
        [1, 0.01]
    )


def test_the_matrix_of_a_build_cannot_be_swapped(build, tmp_path):
    result = run("check", shutil.copytree(build.path, tmp_path / "copy"), "--set=target.matrix=other.npy")
    assert "target.matrix: this would change what was trained" in result.stderr


def test_thick_plates_fit_as_thick_plates(tmp_path):
    overrides = THICK | {"train.steps": 50, "check.draws": 0}
    fidelity = d2fab.build(write_design(tmp_path), tmp_path / "out", overrides=overrides, progress=False).report[
        "fidelity"
    ]
    assert 1 - fidelity["thick"] < (1 - fidelity["thin"]) / 2 < 0.01


def test_inputs_in_parts_give_the_gradient_of_all_at_once(tmp_path, monkeypatch):
    plan, gradients = make_plan(write_design(tmp_path), THICK), []
    for at_once in (16, 3):
        monkeypatch.setattr(fixed_inputs, "_SLICED_AT_ONCE", at_once)
        training = Run(plan.design, plan.geometry, FixedInputs(plan.design.task, plan.target))
        gradients.append(training.gradient(training.choose_method(Progress(False)), 0, 1)[0].numpy())
    np.testing.assert_allclose(*gradients, atol=1e-4 * abs(gradients[0]).max())


def test_a_trained_layer_or_a_random_unitary_may_be_the_matrix(repository, tmp_path):
    short = {"unitary.epochs": 3, "unitary.starts": 1}
    xor = d2fab.build(repository / "designs/xor_unitary.toml", tmp_path / "xor", overrides=short, progress=False)
    weights, design = np.load(xor.path / "weights.npz")["weights_2"], write_design(tmp_path)
    matrix = make_plan(design, {"target.matrix": "xor", "target.layer": 2}).target
    np.testing.assert_allclose(matrix, weights / abs(weights).max(), atol=1e-6)
    with pytest.raises(d2fab.InputError, match=r"target\.layer: .* has no layer 3"):
        make_plan(design, {"target.matrix": "xor", "target.layer": 3})
    matrix = make_plan(design, {"target.matrix": "Random-Unitary", "target.ports": 5}).target
    np.testing.assert_allclose(matrix.conj().T @ matrix, np.eye(5), atol=1e-12)


@pytest.mark.parametrize(("inputs", "warned"), [(24, False), (25, True)])
def test_a_map_with_more_parameters_than_pixels_is_warned_of(tmp_path, inputs, warned):
    plan = make_plan(write_design(tmp_path, np.ones((28, inputs))))
    assert any("real parameters" in warning for warning in plan.warnings) == warned


@pytest.mark.parametrize(
    "matrix",
    [np.ones(4), np.ones((2, 300)), np.zeros((3, 3)), np.full((3, 3), np.nan), np.array([["a"], ["b"]]), [[None]] * 2],
)
def test_an_unusable_matrix_is_refused(tmp_path, matrix):
    result = run("validate", write_design(tmp_path, matrix))
    assert result.exit_code == 2
    assert f"map.toml: target.matrix: {tmp_path / 'map.npy'}" in result.stderr


@pytest.mark.parametrize("setting", ["input.dataset=mnist", "robustness.scale=0.1", "target.ports=3", "target.layer=1"])
def test_keys_without_a_use_are_refused(tmp_path, setting):
    assert f"map.toml: {setting.split('=')[0]}: " in run("validate", write_design(tmp_path), "--set", setting).stderr
