"""The [substrate] table: its keys, its mistakes, and what a build keeps of it."""

import json
import tomllib

import pytest

from d2fab.compiler.freshness import training_changes, training_inputs
from d2fab.compiler.manifest import Origins, describe
from d2fab.design.file import design_text, read_design
from d2fab.design.plate import FlatLayer
from d2fab.errors import InputError

SLIP = {"substrate": {"thickness": "1 mm", "n": 1.52}}


def test_a_name_gives_the_index_and_a_build_keeps_only_the_numbers(plan_with):
    plan = plan_with({"substrate": {"thickness": "0.5 mm", "name": "ip-s"}})
    assert plan.geometry.plate.substrate == FlatLayer(0.5e-3, 1.613, 0.0288)
    assert tomllib.loads(design_text(plan.design))["substrate"].keys() == {"n", "kappa", "thickness"}


def test_a_name_displaces_the_numbers_of_a_base(design_file):
    design_file.write_text(design_file.read_text() + '\n[substrate]\nthickness = "1 mm"\nn = 2\n')
    assert read_design(design_file, {"substrate.name": "ip-s"}).substrate.n == 1.613


def test_a_file_without_absorption_is_warned_of(plan_with, tmp_path):
    (tmp_path / "quartz.csv").write_text("Frequency (THz),n\n0.3,1.95\n0.5,1.95\n")
    plan = plan_with({"substrate": {"thickness": "1 mm", "file": str(tmp_path / "quartz.csv")}})
    assert plan.geometry.plate.substrate.n == pytest.approx(1.95)
    assert any(line.startswith("substrate.file:") and "give substrate.kappa" in line for line in plan.advice)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"substrate": {"n": 1.5}}, "substrate.thickness: is missing"),
        ({"substrate": {"thickness": "1 mm"}}, "substrate.n: is missing"),
        ({"substrate": {"thickness": "0 mm", "n": 1.5}}, "substrate.thickness: .*out of range"),
        ({"substrate": {"thickness": "1 mm", "name": "silcon"}}, 'substrate.name: .*Did you mean "silicon"'),
        ({"substrate": {"thickness": "1 mm", "nme": "silicon"}}, "substrate.nme: .*did you mean name"),
        ({"substrate": "1 mm"}, "substrate: must be a table.*layers.substrate"),
        ({"layers.substrate": "fused-silica"}, r"layers.substrate: .*write a \[substrate\] table"),
        (SLIP | {"substrate.kappa": 3}, "substrate.kappa: .*absorb .* dB; use a clearer or thinner substrate"),
        (SLIP | {"substrate.thickness": "9 lambda"}, "layers.spacing: .*substrate.thickness, would collide"),
        (
            {"substrate": {"thickness": "7 lambda", "n": 1.0}, "material.n_medium": 1.4},
            "layers.spacing: .*would collide",
        ),
    ],
)
def test_a_mistake_gets_one_line_with_its_key_and_its_fix(plan_with, keys, message):
    with pytest.raises(InputError, match=message) as raised:
        plan_with(keys)
    assert "\n" not in str(raised.value)


def test_a_device_has_none(device_plan_with):
    with pytest.raises(InputError, match=r"substrate: a design for a \[device\] has no plates"):
        device_plan_with(SLIP)


def test_modulators_leave_it_out_and_say_so(plan_with):
    plan = plan_with(SLIP | {"export": {"slm": {}}})
    shown, _ = plan.design.hardware.as_shown(plan.geometry, plan.geometry.plate.heights)
    assert not shown.plate.substrate
    assert any(line.startswith("substrate: a modulator has none") for line in plan.advice)


def test_adding_or_removing_one_calls_for_new_training(plan_with):
    bare = plan_with()
    backed = plan_with(SLIP)
    assert "substrate" not in tomllib.loads(design_text(bare.design))
    assert training_changes(training_inputs(backed), backed) == training_changes(training_inputs(bare), bare) == []
    assert "substrate.thickness" in training_changes(training_inputs(bare), backed)
    assert "substrate.thickness" in training_changes(training_inputs(backed), bare)


def test_the_manifest_lists_it_apart_from_the_levels(plan_with):
    origins = Origins(stated=None, written={}, stored=())
    bare, backed = (json.loads(describe(plan_with(keys), None, origins, ()).model_dump_json()) for keys in ({}, SLIP))
    assert "on_substrate" not in bare["geometry"]
    assert backed["geometry"]["on_substrate"] == {"thickness": 1e-3, "n": 1.52, "kappa": 0}
    assert backed["geometry"]["level_thickness"] == bare["geometry"]["level_thickness"]
    assert backed["geometry"]["plate_z"][0] == pytest.approx(bare["geometry"]["plate_z"][0] - 1e-3 / 1.52)
