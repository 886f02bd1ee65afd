"""By default, training is for the part that will be made."""

import numpy as np
import pytest

import d2fab
from d2fab.compiler.stored import read_build
from d2fab.data.objects import ObjectPlane
from d2fab.design.schema import Robustness
from d2fab.errors import InputError
from d2fab.fab.exports import format_named
from d2fab.fab.stl.accessories.stencil_pictures import as_stencils
from d2fab.fab.stl.accessories.stencils import cutting_recipe
from tests.helpers import run

AUTO = dict.fromkeys(["train.errors", "train.efficiency", "train.stencils"], "auto")


def test_the_defaults_are_for_the_bench(plan_with):
    design = plan_with(AUTO).design
    train = design.train
    assert (train.model, train.efficiency, train.stencils) == ("thick", "auto", 0.65)
    assert train.errors == design.process.model_copy(update={"shift": 85e-6, "height_noise": 34e-6, "index": 0.034})


@pytest.mark.parametrize("settings", [{"train.errors": True}, {"process.shift": "0.2 mm"}, {"train.model": "thin"}])
def test_stated_or_rough_errors_get_no_margin(plan_with, settings):
    design = plan_with(AUTO | settings).design
    assert design.train.errors == design.process


@pytest.mark.parametrize(
    ("settings", "key", "value"),
    [
        ({"layers.pitch": "4 lambda", "input.size": "64 lambda", "detectors": {}}, "model", "thick"),
        ({"check.thick": False}, "model", "thin"),
        ({"process.name": "slm"}, "model", "thin"),
        ({"process.name": "slm"}, "stencils", 0),
        ({"input.encoding": "phase"}, "stencils", 0),
        ({"train.recipe": "paper"}, "errors", False),
    ],
)
def test_auto_follows_what_judges_the_build(plan_with, settings, key, value):
    assert getattr(plan_with(AUTO | settings).design.train, key) == value


def test_phase_objects_cannot_be_stencils(plan_with):
    with pytest.raises(InputError, match=r"train\.stencils: a stencil blocks light"):
        plan_with({"input.encoding": "phase", "train.stencils": 0.5})


def test_a_stored_build_keeps_its_own_training(repository):
    train = read_build(repository / "tests" / "fixtures" / "format_1").plan.design.train
    assert (train.errors, train.efficiency, train.stencils) == (False, 0, 0)


def test_fitted_pictures_give_objects_near_their_stencils(plan_with):
    plan = plan_with()
    pictures = plan.load_dataset().train.pictures[:30]
    recipe = cutting_recipe(plan.design, plan.geometry)
    plane = ObjectPlane(plan.geometry.grid, plan.design.input, Robustness())
    openings = recipe.openings(pictures, bridged=True)
    fitted, grey = (
        np.mean((next(plane.draw(each, np.random.default_rng(0))).numpy() - openings) ** 2)
        for each in (as_stencils(pictures, recipe), pictures)
    )
    assert fitted < grey / 3


def test_bitmaps_are_written_from_levels_of_their_own(small_build):
    plan = read_build(small_build.path).plan
    plate = plan.geometry.plate
    adapted = np.load(small_build.path / "adapted.npz")["levels"]
    assert (adapted != small_build.levels).mean() > 0.1
    for name, levels in (("stl", small_build.levels), ("slm", adapted)):
        read = format_named(name).read(small_build.path, plan.design, plan.geometry).thickness
        phase_error = np.angle(np.exp(1j * plate.exponent.imag * (read - plate.thickness(levels))))
        assert abs(phase_error).max() < 0.02


def test_exporting_again_keeps_the_adapted_levels(folder):
    before = (folder / "slm" / "layer_1.png").read_bytes()
    assert run("export", folder, "--format", "slm").exit_code == 0
    assert (folder / "slm" / "layer_1.png").read_bytes() == before


def test_a_format_that_is_added_later_gets_adapted_levels_too(design_file, tmp_path, brief):
    settings = brief | {"export": {"gds": {}}, "check.draws": 0}
    build = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    assert not (build.path / "adapted.npz").exists()
    assert "adapted.npz" in build.export("slm").manifest["files"]


def test_the_default_training_brings_more_light_and_reads_stencils(design_file, tmp_path, small_build):
    settings = AUTO | {"export": {"stl": {}}, "check.draws": 0, "process.source_power": "100 uW"}
    report = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False).report
    assert report["efficiency"] > 1.2 * small_build.report["efficiency"]
    assert report["exports"]["stl"]["stencils"]["accuracy"] > 0.9


def test_each_format_keeps_its_levels_when_the_process_becomes_a_modulator(folder, snapshot):
    before = snapshot(folder)
    d2fab.load(folder).check({"process.name": "slm", "check.draws": 0}).export("slm")
    assert snapshot(folder)["slm/layer_1.png"] == before["slm/layer_1.png"]


def test_plates_that_are_added_to_bitmaps_get_adapted_levels(design_file, tmp_path, brief):
    settings = brief | {"export": {"slm": {}}, "check.draws": 0}
    build = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False).export("gds")
    assert np.load(build.path / "adapted.npz")["for_plates"]


def test_plates_are_kept_when_a_stored_setting_trains_others(design_file, tmp_path, brief):
    settings = brief | {"export": {"gds": {}}, "check.draws": 0, "train.errors": True}
    first = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    levels = first.check({"process.shift": "90 um"}).levels
    d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    (copy,) = (tmp_path / "out").glob("earlier-*")
    assert np.array_equal(d2fab.load(copy).levels, levels)
