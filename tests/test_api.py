"""The Python interface."""

import inspect
import tomllib

import numpy as np
import pytest
import torch
import typer
from helpers import OTHER

import d2fab
from d2fab import InputError
from d2fab.cli import app


def test_public_names():
    classes = [
        "Build",
        "Design",
        "FormedImage",
        "InputError",
        "Network",
        "ObjectFrames",
        "Prediction",
        "SimulatedBench",
    ]
    assert d2fab.__all__ == [*classes, "build", "close_loop", "import_layers", "load"]


def test_public_members_arguments_and_flags(small_build):
    """These may only grow."""
    members = (
        "calibrate check classes compare design evaluate export fields figures images levels manifest network "
        "object_frames objects path predict report retrain thickness"
    )
    assert [name for name in dir(small_build) if not name.startswith("_")] == members.split()
    arguments = {
        d2fab.build: (
            "design out overrides progress device memory distributed dataset test_dataset forget_settings network loss"
        ),
        d2fab.import_layers: "design out levels thickness phase overrides progress forget_settings "
        "adapt check device memory",
        d2fab.Network: "design",
        small_build.export: "formats overrides progress",
        small_build.check: "overrides measured scan_unit scan_pitch scan_mirrored progress device memory",
        small_build.fields: "objects model",
        d2fab.load: "folder",
        d2fab.Prediction: "index label powers path head_scores",
        small_build.evaluate: "model shift scale rotation errors overrides as_designed device memory",
        small_build.figures: "model shift scale rotation errors overrides as_designed device memory",
        small_build.images: "pictures model",
        small_build.object_frames: "panel out pictures count threshold progress",
        small_build.compare: "readings camera as_designed progress",
        small_build.calibrate: "readings camera progress",
        small_build.retrain: "out keep overrides progress device memory",
        d2fab.close_loop: "build show rounds out overrides progress device memory",
    }
    assert {each: " ".join(inspect.signature(each).parameters) for each in arguments} == arguments
    scans, machine = "--measured --scan-unit --scan-pitch --scan-mirrored", "--device --memory"
    commands = typer.main.get_command(app).commands
    assert {name: " ".join(each.opts[0] for each in command.params) for name, command in commands.items()} == {
        "build": f"design --out --set {machine} --forget-settings",
        "sweep": f"designs --vary --out --set --points --own-curves {machine} --forget-settings",
        "validate": "design --set --memory",
        "import": "design --levels --thickness --phase --out --set --forget-settings "
        "--adapt --no-check --device --memory",
        "export": "folder --format --set",
        "check": f"folder --set {scans} --coupon {machine}",
        "compare": f"folder --readings --camera --as-designed {machine}",
        "calibrate": f"folder --readings --camera --forget {machine}",
        "retrain": f"folder --bench --keep --out --set {scans} {machine} --forget-settings",
        "evaluate": f"folder --model --shift --scale --rotation --error --set --as-designed --json {machine}",
        "predict": "folder images --model --out --json",
        "objects": "folder images --pixels --pitch --panel --sign --stroke --bits --threshold --count --out",
        "init": "--preset --wavelength --process --out",
        "schema": "",
    }


def test_evaluate_repeats_the_report_and_falls_with_shift(small_build):
    accuracy = small_build.report["accuracy"]
    assert small_build.evaluate() == accuracy["thick"]
    for model in ("thin", "thick"):
        assert small_build.evaluate(model=model, shift="0.5 lambda") == accuracy[f"{model}_transformed"]
    assert small_build.evaluate(shift="6 lambda") < 0.7
    assert small_build.evaluate(rotation="180 deg", scale=0.1) < 0.7


def test_network_module_classifies_like_the_build(small_build):
    data, network = np.load(small_build.design.input.dataset), small_build.network
    assert isinstance(network, torch.nn.Module)
    predicted = network.scores(network(small_build.objects(data["x_test"]))).argmax(1).numpy()
    assert np.mean(predicted == data["y_test"]) == small_build.report["accuracy"]["thick"]


SHORT = OTHER | {"export": {"gds": {}}, "check.draws": 0, "train.modes": 6}
THIN = SHORT | {"train.model": "thin", "check.thick": False}  # quicker still, where the plates are not the point


def brightest_is_right(powers, labels):
    return -(powers[range(len(labels)), labels] / powers.sum(1)).log().mean()


def test_a_path_a_design_and_a_dict_build_the_same_levels(design_file, monkeypatch):
    monkeypatch.chdir(design_file.parent)
    tables = tomllib.loads(design_file.read_text())
    designs = [design_file, d2fab.Design.from_file(design_file), d2fab.Design.from_dict(tables), tables]
    first, *others = (d2fab.build(each, f"out{k}", overrides=THIN, progress=False) for k, each in enumerate(designs))
    for other in others:
        assert other.design == first.design
        assert np.array_equal(other.levels, first.levels)


def test_a_build_from_a_builds_network_repeats_its_files_and_figures(small_build, tmp_path):
    assert isinstance(small_build.network, d2fab.Network)
    again = d2fab.build(small_build.design, tmp_path / "out", network=small_build.network, progress=False)
    assert again.manifest["files"]["stl/layer_2.stl"] == small_build.manifest["files"]["stl/layer_2.stl"]
    for key in ("accuracy", "headline", "tolerance"):
        assert again.report[key] == small_build.report[key]


@pytest.mark.parametrize("own", ["network", "loss"])
def test_layers_of_ones_own_are_never_replaced_without_a_copy(design_file, tmp_path, own):
    def build(seed):
        network = d2fab.Network(design_file)
        network.phase.data += seed
        given = {"network": network} if own == "network" else {"loss": brightest_is_right}
        return d2fab.build(design_file, tmp_path / "out", overrides=THIN | {"seed": seed}, progress=False, **given)

    first = build(1)
    with pytest.raises(InputError, match="which no design can give again"):
        d2fab.build(design_file, first.path, progress=False)
    assert not np.array_equal(build(2).levels, first.levels)
    (copy,) = first.path.glob("earlier-*")
    assert np.array_equal(d2fab.load(copy).levels, first.levels)


def test_a_loss_is_never_given_the_levels_of_an_earlier_build(design_file, tmp_path):
    plain = d2fab.build(design_file, tmp_path / "out", overrides=THIN, progress=False)
    own = d2fab.build(design_file, tmp_path / "out", overrides=THIN, progress=False, loss=brightest_is_right)
    assert not np.array_equal(own.levels, plain.levels)


def test_a_network_that_does_not_fit_the_design_is_refused_before_any_work(design_file, unitary_design_file, tmp_path):
    def refusal(network, **options):
        with pytest.raises(InputError) as error:
            d2fab.build(design_file, tmp_path / "out", network=network, **options)
        return str(error.value)

    network = d2fab.Network(design_file)
    assert "layers.spacing" in refusal(network, overrides={"layers.spacing": "11 lambda"})
    assert "the material" in refusal(network, overrides={"material.n": 1.6})
    assert "only one of" in refusal(network, loss=brightest_is_right)
    assert "not Linear" in refusal(torch.nn.Linear(2, 2))
    network.phase.data[0, 0, 0] = torch.nan
    assert "not finite" in refusal(network)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="no layers to train"):
        d2fab.Network(unitary_design_file)


@pytest.mark.parametrize("invert", [False, True])
def test_a_network_offers_the_training_pictures_as_the_files_have_them(design_file, invert):
    tables = tomllib.loads(design_file.read_text())
    tables["input"]["invert"] = invert
    network = d2fab.Network(d2fab.Design.from_dict(tables, design_file.parent))
    pictures, labels = map(np.concatenate, zip(network.training_set(), network.validation_set(), strict=True))
    data = np.load(design_file.with_name("bars.npz"))
    offered = sorted(zip(map(bytes, pictures), labels.tolist(), strict=True))
    assert offered == sorted(zip(map(bytes, data["x_train"]), data["y_train"].tolist(), strict=True))


def test_export_and_check_renew_the_build_that_they_are_called_on(folder):
    result = d2fab.load(folder)
    assert result.export("GDS", {"export.gds.mirror": True}, progress=False) is result
    result.check({"process.height_noise": "400 um"}, progress=False)
    assert result.design.export.gds.mirror
    assert result.report["tolerance"]["yield"] == 0
    assert result.report == d2fab.load(folder).report


def test_the_light_on_the_last_plane_is_what_the_report_shows(small_build):
    light = np.load(small_build.path / "light.npz")
    planes = small_build.fields(small_build.objects(light["pictures"]))
    layers = [f"{side} layer {number}" for number in (1, 2) for side in ("before", "behind")]
    assert list(planes) == ["object", *layers, "detectors"]
    brightest = light["intensity"].max()
    np.testing.assert_allclose(planes["detectors"].intensity(), light["intensity"], atol=1e-4 * brightest)
    powers = [float(field.power().sum()) for field in planes.values()]
    assert powers == sorted(powers, reverse=True)  # every part is passive


def test_a_build_shows_its_verdict_in_a_notebook(small_build):
    assert f"{small_build.report['headline']['accuracy']:.2%} of 150 test images" in small_build._repr_html_()


def test_a_build_is_the_same_whatever_torchs_defaults_are(design_file, tmp_path):
    plain = d2fab.build(design_file, tmp_path / "plain", overrides=SHORT, progress=False)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            other = d2fab.build(design_file, tmp_path / "other", overrides=SHORT, progress=False)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(other.levels, plain.levels)
    assert other.report["accuracy"] == plain.report["accuracy"]


def test_the_levels_of_ones_own_loss_outlive_a_failure_of_a_later_stage(design_file, tmp_path, monkeypatch):
    def build(name):
        return d2fab.build(design_file, tmp_path / name, overrides=THIN, progress=False, loss=brightest_is_right)

    whole = build("whole")
    assert not list(whole.path.glob("*.npy"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("d2fab.fab.gds.masks.write_masks", lambda *_: 1 / 0)
        build("cut")
    (kept,) = (tmp_path / "cut").glob("levels-*.npy")
    resumed = d2fab.import_layers(
        design_file, tmp_path / "cut", levels=kept, overrides=THIN, check=False, progress=False
    )
    assert np.array_equal(resumed.levels, whole.levels)


def test_a_builds_network_is_sampled_as_its_report_is(design_file, tmp_path, monkeypatch):
    monkeypatch.setenv("D2FAB_KERNELS", "off")  # compiling for this grid would take longer than the build
    wide = {"layers.pitch": "2 lambda", "layers.pixels": [10, 12], "layers.spacing": "50 lambda"}
    wide |= {"input.size": "16 lambda", "train.model": "thick"}
    result = d2fab.build(design_file, tmp_path / "out", overrides=SHORT | wide, progress=False)
    assert result.report["sampling"]["samples"] > 2
    objects = result.objects(np.load(result.design.input.dataset)["x_test"][:2])
    judged = result.fields(objects.numpy())["detectors"].values
    own = result.network.fields(objects)["detectors"].values.detach()
    assert (own - judged).norm() < 1e-3 * judged.norm()


def test_a_loop_of_ones_own_fits_a_linear_map_which_can_be_built_or_imported(design_file, monkeypatch):
    monkeypatch.chdir(design_file.parent)
    tables = tomllib.loads(design_file.read_text())
    del tables["robustness"]
    tables |= {"target": {"matrix": "random-unitary", "ports": 2}, "input": {"size": "9 lambda"}}
    tables |= {"train": {"model": "thin"}, "export": {"gds": {}}, "check": {"draws": 0, "thick": False}}
    network = d2fab.Network(tables)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.1)
    for _ in range(30):
        optimiser.zero_grad()
        (-network.target_score(network.readings())).backward()
        optimiser.step()
    fidelity = network.target_score(network.readings()).item()
    built = d2fab.build(tables, "built", network=network, progress=False)
    assert built.report["headline"]["fidelity"] == pytest.approx(fidelity, abs=1e-4)
    assert fidelity > 0.9

    np.save("levels.npy", built.levels)
    imported = d2fab.import_layers(tables, "imported", levels="levels.npy", check=False, progress=False)
    monkeypatch.chdir(built.path)
    assert imported.check(progress=False).report["headline"] == built.report["headline"]


def test_pictures_are_not_taken_for_objects(small_build):
    pictures = np.zeros((2, 9, 8), np.uint8)  # this shape could be centred on the layers
    whole_grid = np.zeros((2, 31, 36), np.uint8)
    for mistake in (pictures, torch.from_numpy(pictures) / 255, whole_grid):
        for call in (small_build.network, small_build.network.fields, small_build.fields):
            with pytest.raises(InputError, match=r"\[batch, 31, 36\].*objects\(pictures\)"):
                call(mistake)


def test_a_class_of_loss_is_refused_with_the_fix(design_file, tmp_path):
    with pytest.raises(InputError, match=r"as in CrossEntropyLoss\(\)"):
        d2fab.build(design_file, tmp_path / "out", loss=torch.nn.CrossEntropyLoss)
