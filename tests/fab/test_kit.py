"""The default kit: which parts a design gets, and that its parts list and assembly sheet are true to the files."""

import csv
import re
import shutil
from html import unescape

import numpy as np
import pytest
import trimesh
from helpers import bars, run

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.errors import InputError
from d2fab.fab.exports import format_named, violations
from d2fab.fab.format import Job

STL = {"export": {"stl": {}}}
MAP = {"input": {"size": "8 mm"}, "robustness": {}, "target": {"matrix": "random-unitary", "ports": 3}}
ETCHED = {
    "light.wavelength": "633 nm",
    "material": {"n": 1.457},
    "layers": {"count": 2, "pixels": 24, "pitch": "8 um", "spacing": "9 mm", "thickness": ["0.5 mm", "auto"]},
    "input.size": "96 um",
    "detectors": {},
}


def parts_of(plan):
    stl = plan.design.export.stl
    return {key for key in stl.absent_parts if stl.asks_for(key)}


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def positions_on(path):
    """The sheet's table, in metres."""
    table = path.read_text(encoding="utf-8").partition('id="positions"')[2].partition("</table>")[0]
    return [float(mm) / 1e3 for mm in re.findall(r"<td>([\d.]+)</td>", table)]


@pytest.mark.parametrize(
    ("overrides", "missing"),
    [
        ({}, set()),
        ({"input.encoding": "phase"}, {"stencils"}),
        ({"export.stl.stencils": False}, {"stencils"}),
        ({"layers.spacing": ["0 m", "8 mm", "8 mm"]}, {"holder"}),
        ({"layers.spacing": "200 mm"}, {"holder"}),
        ({"export.stl.frame": False}, {"frame", "holder"}),
        ({"export.stl.bed": "15 mm"}, {"frame", "holder", "aperture", "stencils"}),
        ({"export.stl.surrounds": "own"}, {"surrounds", "aperture"}),
        ({"export.stl.surrounds": False}, {"surrounds", "aperture"}),
        ({"process.name": "filament", "layers.pitch": "0.5 mm", "layers.substrate": "0.4 mm", "layers.bits": 3}, set()),
        (
            MAP,
            {"stencils"},
        ),
    ],
)
def test_a_design_gets_every_part_that_it_can_have_and_none_breaks_a_rule(plan_with, overrides, missing):
    plan = plan_with(STL | overrides)
    assert parts_of(plan) == {"frame", "holder", "surrounds", "aperture", "stencils"} - missing
    assert violations(plan.design, plan.geometry) == []


def test_a_part_that_cannot_be_made_is_refused_only_when_it_is_asked_for(plan_with):
    with pytest.raises(InputError, match="a stencil blocks light"):
        plan_with({"input.encoding": "phase", "export.stl.stencils": True})
    with pytest.raises(InputError, match=r'export\.stl\.surrounds: must be true, false, "own"'):
        plan_with({"export.stl.surrounds": "yes"})


def test_unitary_designs_and_imports_without_data_get_no_stencils(unitary_design_file, design_file):
    assert parts_of(make_plan(unitary_design_file)) == set()
    assert "stencils" in parts_of(make_plan(design_file, data_needed=False))
    design_file.with_name("bars.npz").unlink()
    assert parts_of(make_plan(design_file, data_needed=False)) & {"holder", "stencils"} == {"holder"}


@pytest.mark.parametrize("rules", [{}, {"min_width": "5 um", "min_space": "3 um", "bias": "0.5 um"}])
def test_default_marks_keep_to_the_rules(plan_with, rules):
    plan = plan_with(ETCHED | {"export": {"gds": rules}})
    masks = plan.design.export.gds
    assert (masks.marks, masks.labels, masks.surround, masks.dicing) == (True,) * 4
    assert violations(plan.design, plan.geometry) == []


def test_marks_are_left_out_of_a_border_that_has_no_room_for_them(plan_with):
    assert not plan_with(ETCHED | {"export.gds.border": "0.2 mm"}).design.export.gds.has_marks


def test_only_the_format_that_suits_the_process_or_has_settings_is_warned_about(plan_with, small_build):
    def warned(overrides):
        return {text[7:10] for text in plan_with(overrides).warnings if text.startswith("export.")}

    assert warned({}) == warned(ETCHED) == set()
    uneven = {"process.name": "resin", "layers.thickness": ["0.5 mm", "auto"]}  # which rules the etch masks out
    assert plan_with(uneven).design.export.named().keys() == {"stl", "slm"}
    assert warned(uneven) == set()
    assert warned({"export.slm.mirror": True}) == {"slm"}
    assert warned({"export": {"stl": {}, "gds": {}}}) == {"gds"}
    etched = plan_with(ETCHED).design
    assert etched.hardware.headline_format(etched) == "gds"
    assert not [text for text in small_build.report["warnings"] if text.startswith("export.")]
    assert "cannot make a relief" in (small_build.path / "gds/assembly.html").read_text(encoding="utf-8")
    assert "No usual SLM" in (small_build.path / "slm/assembly.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["stl", "gds", "slm"])
def test_the_parts_list_names_every_file_to_make_and_the_sheet_has_the_manifests_positions(small_build, name):
    manifest = small_build.manifest
    rows = rows_of(small_build.path / name / "parts.csv")
    own = {f"{name}/{file}" for file in ("parts.csv", "assembly.html", "pictures.npz")}
    in_folder = {file for file in manifest["files"] if file.startswith(f"{name}/")}
    assert {file for row in rows for file in row["files"].split()} == in_folder - own
    counts = {row["part"]: int(row["count"]) for row in rows}
    assert counts["detector"] == 3
    assert any("750 um" in row["note"] for row in rows if row["part"] == "source")

    geometry = manifest["geometry"]
    layers, detectors = ("layer_z", "detector_z") if name == "slm" else ("plate_z", "plate_detector_z")
    expected = [0, *geometry[layers], geometry[detectors]]
    assert positions_on(small_build.path / name / "assembly.html") == pytest.approx(expected, abs=1e-7)
    assert f"{name}/assembly.html" in (small_build.path / "report.html").read_text(encoding="utf-8")


def test_the_sheets_positions_are_walls_of_the_printed_holder(small_build):
    walls = trimesh.load(small_build.path / "stl/holder.stl").vertices[:, 0] / 1e3
    for z in positions_on(small_build.path / "stl/assembly.html"):
        assert np.abs(walls - z).min() < 1e-7


def test_the_sheet_draws_the_stencils_that_the_files_hold(small_build):
    page = (small_build.path / "stl/assembly.html").read_text(encoding="utf-8")
    drawn = re.findall(r'<path class="dark" d="([^"]+)" /></svg><figcaption>(stencil_\d): class (\d)', page)
    assert [int(label) for _, _, label in drawn] == small_build.report["exports"]["stl"]["facts"]["stencils"]["classes"]
    for outline, stem, _ in drawn:
        corners = np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", outline), float) * [1, -1]
        solid = trimesh.load(small_build.path / f"stl/{stem}.stl").vertices[:, :2]
        corners *= solid.max() / corners.max()
        assert np.abs(solid[:, None] - corners).max(axis=2).min(axis=1).max() < 0.01  # mm


def test_a_panels_sheet_lists_its_mirror_and_keeps_class_names_as_text(device_plan_with, random_levels, tmp_path):
    plan = device_plan_with({"export.slm.tiled": True})
    job = Job(plan.design, plan.geometry, random_levels(plan.geometry), lambda: bars(3, 0), ("<b>", "a&b", "c"))
    (tmp_path / "slm").mkdir()
    format_named("slm").write_sheets(tmp_path, job)
    counts = {row["part"]: row["count"] for row in rows_of(tmp_path / "slm/parts.csv")}
    assert counts["panel"] == counts["mirror"] == "1"
    page = (tmp_path / "slm/assembly.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "0: <b>, 1: a&b" in unescape(page)


def test_the_kit_is_exported_again_without_the_data(folder, small_build, snapshot):
    design = folder / "design.toml"
    design.write_text(design.read_text().replace("bars.npz", "gone.npz"))
    assert run("export", folder).exit_code == 0
    assert snapshot(folder / "stl") == snapshot(small_build.path / "stl")
    assert d2fab.load(folder).report["exports"] == small_build.report["exports"]


def test_an_earlier_build_exports_the_files_that_it_had_and_stores_no_setting(repository, tmp_path):
    folder = shutil.copytree(repository / "tests/fixtures/format_1", tmp_path / "old")
    before = d2fab.load(folder).manifest["files"]
    assert run("export", folder).exit_code == 0
    after = d2fab.load(folder)
    assert {name for name in after.manifest["files"] if "/" in name} == {name for name in before if "/" in name}
    assert not after.manifest["settings"]["stored"]
    design = make_plan(folder / "design.toml", {"process.name": "lithography"}).design
    assert design.export.stl.surrounds == design.export.gds.surround == "own"
    assert design.hardware.headline_format(design) == "stl"
    assert "aperture" in parts_of(make_plan(folder / "design.toml", {"export.stl.surrounds": True}))
