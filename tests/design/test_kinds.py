"""A task, an element or a format that is registered by one line is known to every part of a design."""

import pickle
import tomllib

import jsonschema
import numpy as np
import pytest
from pydantic import Field

from d2fab import Design, InputError
from d2fab.compiler.plan import make_plan
from d2fab.compiler.stored import read_build
from d2fab.design import kinds
from d2fab.design.export import FormatSettings
from d2fab.design.file import design_text, dotted_keys, read_design, trained_keys
from d2fab.design.placed import PlacedElement
from d2fab.design.reference import json_schema, reference_page
from d2fab.design.score import Score
from d2fab.design.source import source_of
from d2fab.design.values import KeyProblem, Number, PathText, Size
from d2fab.tasks.fixed_inputs import FixedInputTask


class Splitter(FixedInputTask):
    score = Score("evenness")

    weights: tuple[Number, ...] = Field(min_length=2, description="each output's share")

    def read_target(self, seed):
        if min(self.weights) < 0:
            raise KeyProblem("weights", "give none below 0")
        return np.array(self.weights)

    def score_of(self, readings, target):
        return readings.sum()


class Listed(FixedInputTask):
    score = Score("evenness")
    path_keys = ("shares",)

    shares: PathText

    def read_target(self, seed):
        return np.load(self.shares)

    def score_of(self, readings, target):
        return readings.sum()


class Unfinished(FixedInputTask):
    score = Score("evenness")

    def read_target(self, seed):
        return np.ones(2)


class Unscored(Listed):
    score = None


class Axicon(PlacedElement):
    path_keys = ("profile",)

    period: Size = Field(description="of its rings")
    profile: PathText | None = None

    def element(self, geometry):
        return None


class Text(FormatSettings):
    digits: int = Field(3, description="of each thickness")


class TextFormat:
    settings_table = Text


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(kinds.TARGETS, "weights", f"{__name__}:Splitter")
    monkeypatch.setitem(kinds.TARGETS, "shares", f"{__name__}:Listed")
    monkeypatch.setitem(kinds.ELEMENTS, "axicon", f"{__name__}:Axicon")
    monkeypatch.setitem(kinds.FORMATS, "text", f"{__name__}:TextFormat")


def target(**keys):
    return {"target": keys, "input": {"size": "4 mm"}, "robustness": {}}


def axicon(**keys):
    return {"kind": "Axicon", "gap": 1, "at": "5 lambda", "period": "2 mm"} | keys


def refusal(make, overrides):
    """Return the one line that a mistake gives, without the file's name."""
    with pytest.raises(InputError) as caught:
        make(overrides)
    (line,) = str(caught.value).splitlines()
    return line.partition(".toml: ")[2] or line


def test_a_new_task_is_planned_from_its_keys_alone(plan_with):
    plan = plan_with(target(weights=[1, 2, 1]))
    assert isinstance(plan.design.target, Splitter)
    assert (plan.design.task.title, plan.data_key, plan.target.tolist()) == ("evenness", "target.weights", [1, 2, 1])
    assert plan.sizes()["detectors"].endswith("for 3 outputs")
    assert trained_keys(plan.design)["target.weights"] == [1, 2, 1]
    assert (plan.warnings, plan.load_data(), plan.target_changed()) == (plan_with().warnings, None, False)
    assert plan.fingerprints(None) != plan_with(target(weights=[1, 1, 2])).fingerprints(None)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, "target: does not say what the light must do; give one of these keys: matrix"),
        ({"ports": 3}, "target: does not say"),
        ({"weights": [1, 2], "matrix": "a.npy"}, "target: matrix and weights ask for different tasks"),
        ({"wieghts": [1, 2]}, "target.wieghts: unknown key; did you mean weights?"),
        ({"weights": [1, 2], "ports": 3}, "target.ports: unknown key; remove it, or use one of: weights"),
        ({"weights": [1]}, "target.weights: [1] has the wrong shape; write a list of 2 or more"),
        ({"weights": [1, np.nan]}, "target.weights: item 2: must be a finite number"),
        ({"weights": "1,2,3"}, "target.weights: '1,2,3' has the wrong shape; write a list in square brackets"),
        ({"weights": [1, -1]}, "target.weights: give none below 0"),
        ({"weights": [1] * 2000}, "target.weights: this asks for 2,000 outputs"),
        ({"shares": "nowhere.npy"}, "target.shares: "),
    ],
)
def test_mistakes_in_a_target_are_named(plan_with, keys, said):
    assert refusal(plan_with, target(**keys)).startswith(said)


def test_a_later_task_takes_the_place_of_an_earlier_one(plan_with):
    linear_map = target(matrix="random-unitary", ports=2, port_size="1 mm")
    assert isinstance(plan_with(linear_map | {"target.weights": [1, 2]}).design.target, Splitter)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Unfinished", "lacks score_of"),
        ("Unscored", "has no score"),
        ("Splitter", "has no field"),
        ("Text", "subclass"),
        ("Spliter", "defines no Spliter"),
    ],
)
def test_an_unfinished_task_is_refused_with_what_it_lacks(plan_with, monkeypatch, name, said):
    monkeypatch.setitem(kinds.TARGETS, "shares", f"{__name__}:{name}")
    assert said in refusal(plan_with, target(shares="a.npy"))


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("d2fab.tasks.spliter:Splitter", "no module d2fab.tasks.spliter"),
        ("d2fab.task.splitter:Splitter", "no module d2fab.task;"),
        ("d2fab/tasks/splitter.py", "module:name"),
    ],
)
def test_a_misspelt_line_of_the_registry_is_named(plan_with, monkeypatch, place, said):
    monkeypatch.setitem(kinds.TARGETS, "shares", place)
    line = refusal(plan_with, target(shares="a.npy"))
    assert f"kinds.py: {place}" in line
    assert said in line


def test_a_failed_import_inside_a_registered_file_is_not_hidden(tmp_path, monkeypatch):
    (tmp_path / "own_task.py").write_text("import own_task_helper")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="own_task_helper"):
        kinds.load("own_task:Task")


def test_calling_the_class_of_a_design_points_to_from_dict(design_file):
    tables = tomllib.loads(design_file.read_text())
    for call in (lambda: Design(tables), lambda: Design(**tables)):
        with pytest.raises(InputError, match=r"Design\.from_dict"):
            call()


@pytest.mark.parametrize(
    ("higher_is_better", "poor", "required", "warned"),
    [
        (False, 0.05, 0.1, True),
        (False, 0.05, 0.05, False),
        (False, None, 0.95, True),
        (False, None, 0.1, False),
        (False, 0.05, "auto", False),
        (True, 0.8, 0.95, False),
    ],
)
def test_a_requirement_that_is_the_wrong_way_round_is_warned_of(
    plan_with, monkeypatch, higher_is_better, poor, required, warned
):
    monkeypatch.setattr(Splitter, "score", Score("figure", higher_is_better))
    monkeypatch.setattr(Splitter, "poor_score", poor)
    plan = plan_with(target(weights=[1, 2]) | {"check.required_accuracy": required})
    assert any(warning.startswith("check.required_accuracy") for warning in plan.advice) == warned


def test_the_files_of_new_kinds_start_at_the_base_and_a_change_is_noticed(design_file, tmp_path):
    np.save(tmp_path / "shares.npy", [1, 2])
    more = '[target]\nshares = "shares.npy"\n[[elements]]\nkind = "axicon"\ngap = 0\nat = "0 m"\nperiod = "1 mm"\n'
    design_file.write_text(design_file.read_text() + more + 'profile = "rings.csv"\n')
    (tmp_path / "family").mkdir()
    (tmp_path / "family/child.toml").write_text('base = "../small.toml"\n')
    plan = make_plan(tmp_path / "family/child.toml", {"input": {"size": "4 mm"}, "robustness": {}})
    assert plan.design.elements[0].profile == str(tmp_path / "rings.csv")
    assert not plan.target_changed()
    np.save(tmp_path / "shares.npy", [2, 1])
    assert plan.target_changed()
    (tmp_path / "shares.npy").unlink()
    assert not plan.target_changed()


def test_elements_are_in_the_order_of_the_light_and_are_listed(plan_with):
    plan = plan_with({"elements": [axicon(gap=2, at="10 lambda"), axicon(), axicon(at="3 mm"), axicon(gap=0)]})
    places = [(each.gap, each.at) for each in plan.geometry.elements]
    assert places == [(0, 3.75e-3), (1, 3e-3), (1, 3.75e-3), (2, 7.5e-3)]
    assert plan.sizes()["element 3"] == "axicon at 3 mm in gap 1, period = 2 mm"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"kind": "axicone"}, "elements.kind: element 2: unknown kind 'axicone'; did you mean \"axicon\"?"),
        ({"gap": 3}, "elements.gap: element 2: there is no gap 3; give 0 (after the object) to 2"),
        ({"at": "11 lambda"}, "elements.at: element 2: 8.25 mm is beyond the end of gap 1"),
        ({"at": "0.1 mm"}, "elements.at: element 2: 100 um is inside plate 1"),
        ({"at": "7.4 mm"}, "elements.at: element 2: 7.4 mm is inside plate 2"),
        ({"period": 3}, "elements.period: element 2: 3 has no unit"),
        ({"porfile": "a"}, "elements.porfile: element 2: unknown key; did you mean profile?"),
    ],
)
def test_mistakes_in_an_element_say_which_it_is(plan_with, keys, said):
    assert refusal(plan_with, {"elements": [axicon(), axicon(**keys)]}).startswith(said)


def test_an_override_sets_one_key_of_one_element(plan_with):
    two = {"elements": [axicon(), axicon()]}
    elements = plan_with(two | {"elements.2.period": "3 mm"}).design.elements
    assert [each.period for each in elements] == [2e-3, 3e-3]
    assert refusal(plan_with, two | {"elements.2.period": 3}).startswith("elements.period: element 2: 3 has no unit")
    for key in ("elements.0.period", "elements.3.period", "elements.period", "elements.1"):
        assert "such as elements.2.at" in refusal(plan_with, two | {key: "3 mm"})
    assert "has no [[elements]]" in refusal(plan_with, {"elements.1.period": "3 mm"})


def test_the_limits_that_a_refusal_gives_are_allowed_and_a_modulator_has_no_inside(plan_with):
    limits = refusal(plan_with, {"elements": [axicon(at="0 m")]}).split("give ")[1].split(",")[0].split(" to ")
    assert len(plan_with({"elements": [axicon(at=at) for at in limits]}).geometry.elements) == 2
    assert plan_with({"elements": [axicon(at="0 m")], "process.name": "slm"}).geometry.elements


@pytest.mark.parametrize(("value", "said"), [(axicon(), "double brackets"), ([axicon()] * 65, "64"), ([3], "a table")])
def test_elements_must_be_a_short_list_of_tables(plan_with, value, said):
    assert said in refusal(plan_with, {"elements": value})


def test_a_panel_and_a_digital_network_take_no_elements(device_plan_with, unitary_design_file):
    elements = {"elements": [axicon(at="1 mm")]}
    assert refusal(device_plan_with, elements).startswith("elements: a design for a [device]")
    assert "[unitary]" in refusal(lambda overrides: make_plan(unitary_design_file, overrides), elements)


def test_a_holder_is_said_not_to_hold_elements(plan_with):
    plan = plan_with({"elements": [axicon()], "export.stl.holder": True})
    assert any("no slots for the [[elements]]" in warning for warning in plan.warnings)


def test_elements_decide_the_levels_and_leave_no_trace_where_there_are_none(plan_with, folder):
    assert "elements" not in dotted_keys(plan_with({"elements": []}).design)
    assert trained_keys(plan_with({"elements": [axicon()]}).design)["elements"][0]["period"] == "2 mm"
    with pytest.raises(InputError, match="elements: this would change what was trained"):
        read_build(folder, {"elements": [axicon()]})


def test_a_new_format_is_written_only_when_it_is_named(design_file):
    plain = read_design(design_file)
    assert (plain.export.text, list(plain.export.formats())) == (None, ["stl", "gds", "slm"])
    assert "export.text" not in dotted_keys(plain)
    export = read_design(design_file, {"export": {"text": {"digits": 5}, "gds": {}}}).export
    assert (export.text.digits, list(export.formats())) == (5, ["gds", "text"])
    assert "did you mean digits?" in refusal(lambda keys: read_design(design_file, keys), {"export.text.digts": 1})
    assert "did you mean text?" in refusal(lambda keys: read_design(design_file, keys), {"export.txt": {}})


def test_new_kinds_are_written_read_back_and_described(design_file, tmp_path):
    design = read_design(design_file, target(weights=[1, 2]) | {"elements": [axicon()], "export.text.digits": 5})
    (tmp_path / "again.toml").write_text(design_text(design))
    assert read_design(tmp_path / "again.toml") == design
    assert read_design(source_of(design)) == Design.from_dict(design.model_dump()) == design
    assert pickle.loads(pickle.dumps(design)) == design
    jsonschema.validate(tomllib.loads(design_text(design)), json_schema())
    page = reference_page()
    assert all(meaning in page for meaning in ("each output's share", "of its rings", "of each thickness"))
