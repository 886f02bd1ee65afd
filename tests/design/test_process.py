"""The errors of a design that names no process are those of a real process that suits it."""

import shutil
from pathlib import Path

import pytest

from d2fab.design.file import design_text, read_design
from d2fab.design.process import ERROR_KEYS

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"
RED = {"light.wavelength": "633 nm"}
WIDE = {"layers.pitch": "8 um"}


def errors(process):
    return {key: getattr(process, key) for key in ERROR_KEYS}


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ({"light.frequency": "100 GHz"}, "filament"),
        ({"light.wavelength": "3 cm"}, "filament"),
        ({"light.wavelength": "10.6 um"}, "lithography"),
        (RED, "two-photon"),
        (RED | WIDE, "lithography"),
        (RED | WIDE | {"export": {"stl": {}}}, "two-photon"),
        (RED | WIDE | {"export": {"slm": {}}}, "slm"),
        (RED | {"layers.pitch": "2 um", "export": {"gds": {}, "slm": {}}}, "lithography"),
        (RED | {"export": {"gds": {}}}, "two-photon"),  # no contact mask has such fine pixels
        ({"export": {"gds": {}}}, "lithography"),
    ],
)
def test_the_default_errors_are_those_of_the_suited_process(design_file, overrides, name):
    design = read_design(design_file, overrides | {"train.errors": {}})
    named = read_design(design_file, overrides | {"process.name": name})
    assert (design.suited_process, design.process.name) == (name, None)
    assert errors(design.process) == errors(design.train.errors) == errors(named.process)


def test_terahertz_plates_keep_a_resin_printer_on_a_perfect_bench(design_file):
    design = read_design(design_file)
    assert design.suited_process == "resin"
    assert errors(design.process) == errors(read_design(FORMAT_1 / "design.toml").process)


def test_a_table_of_training_errors_starts_from_the_named_process(design_file):
    design = read_design(design_file, {"process.name": "filament", "train.errors": {"shift": "1 mm"}})
    assert errors(design.train.errors) == errors(design.process) | {"shift": 1e-3}


def test_validate_says_whether_the_process_was_assumed(plan_with):
    assert plan_with(RED).sizes()["process"].startswith("a two-photon printer, assumed")
    assert plan_with({"process.name": "resin"}).sizes()["process"] == "a resin printer"


def test_a_stored_build_keeps_errors_that_no_longer_are_the_defaults(tmp_path):
    stored = (FORMAT_1 / "design.toml").read_text(encoding="utf-8")
    (tmp_path / "design.toml").write_text(stored.replace('"750 um"', '"633 nm"'), encoding="utf-8")
    shutil.copy(FORMAT_1 / "manifest.json", tmp_path)
    design = read_design(tmp_path / "design.toml")
    assert (design.suited_process, design.hardware.name) == ("lithography", "plates")
    assert design.process == read_design(FORMAT_1 / "design.toml").process


def test_a_written_design_reads_back_with_the_same_process(design_file, tmp_path):
    design = read_design(design_file, RED | WIDE)
    (tmp_path / "again.toml").write_text(design_text(design), encoding="utf-8")
    again = read_design(tmp_path / "again.toml")
    assert (again.suited_process, again.process) == ("lithography", design.process)
