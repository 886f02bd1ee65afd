"""The build folder: what it holds, how `export` and `check` change it, and that nothing damages it."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUIET
from PIL import Image

import d2fab
from d2fab import InputError
from d2fab.compiler import commands
from d2fab.compiler.folder import workspace
from d2fab.compiler.stored import read_build
from d2fab.design import kinds
from d2fab.design.placed import PlacedElement
from d2fab.design.values import PathText
from d2fab.fab.stl.stl import read_stl
from d2fab.optics import Mask


def test_folder_has_its_files_and_the_manifest_their_hashes(small_build, snapshot):
    files = snapshot(small_build.path)
    plates = [
        f"{kind}/layer_{k}.{end}"
        for kind, end in map(str.split, ["stl stl", "gds gds", "slm png", "slm bmp"])
        for k in (1, 2)
    ]
    cards = ["aperture", "stencil_1", "stencil_2", "stencil_3"]
    assert set(files) == {
        "design.toml",
        "network.npz",
        "manifest.json",
        "report.json",
        "report.html",
        "light.npz",
        "read_back.npz",
        "adapted.npz",
        *plates,
        *(f"{kind}/{sheet}" for kind in ("stl", "gds", "slm") for sheet in ("parts.csv", "assembly.html")),
        *(f"stl/{card}.{end}" for card in cards for end in ("stl", "svg", "dxf")),
        *("stl/holder.stl", "stl/surround.svg", "stl/surround.dxf", "stl/pictures.npz", "gds/order.txt"),
        *("bench/alignment.html", "bench/expected.csv", "bench/readings.csv"),
        *(f"bench/expected_stencil_{number}.png" for number in (1, 2, 3)),
    }
    assert not (small_build.path / ".work").exists()
    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["files"] == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def test_errors_that_were_trained_against_stay_when_others_are_checked(design_file, tmp_path, brief_and_thin):
    settings = brief_and_thin | {"train.errors": True, "process.shift": "0.1 mm"}
    first = d2fab.build(design_file, tmp_path / "out", overrides=settings, progress=False)
    commands.check(first.path, {"process.name": "polyjet"}, QUIET)
    design = d2fab.load(first.path).design
    assert (design.train.errors, design.layers) == (first.design.process, first.design.layers)
    assert design.process.height_noise == 40e-6


def test_build_of_format_1_opens_whole(repository, tmp_path, snapshot):
    folder = Path(shutil.copytree(repository / "tests" / "fixtures" / "format_1", tmp_path / "old"))
    before, old = snapshot(folder), d2fab.load(folder)
    assert old.evaluate(model="thick") == pytest.approx(old.report["accuracy"]["thick"], abs=0.003)
    assert old.evaluate(model="thin") == pytest.approx(old.report["accuracy"]["thin"], abs=0.003)
    grid = read_build(folder).plan.geometry.grid
    solid = read_stl(folder / "stl" / "layer_1.stl", grid)
    with pytest.raises(InputError, match="would change what was trained"):
        commands.check(folder, {"train.recipe": "paper"}, QUIET)  # a key that it does not know
    commands.check(folder, {}, QUIET)
    commands.export(folder, [], {}, QUIET)
    assert np.array_equal(d2fab.load(folder).levels, old.levels)
    assert np.array_equal(read_stl(folder / "stl" / "layer_1.stl", grid), solid)  # its faces are merged now
    assert all(snapshot(folder)[name] == before[name] for name in ("slm/layer_1.bmp", "gds/layer_2.gds", "kept.npz"))


def test_errors_that_a_build_trained_against_may_gain_keys_later(design_file, tmp_path, brief_and_thin):
    result = d2fab.build(
        design_file, tmp_path / "out", overrides=brief_and_thin | {"train.errors": True}, progress=False
    )
    del result.manifest["trained"]["train.errors"]["phase_offset"]
    (result.path / "manifest.json").write_text(json.dumps(result.manifest))
    assert np.array_equal(d2fab.load(result.path).levels, result.levels)
    with pytest.raises(InputError, match="would change what was trained"):
        read_build(result.path, {"train.errors.blur": "1 mm"})


def test_stored_design_builds_the_same_bytes(small_build, tmp_path, snapshot):
    again = snapshot(d2fab.build(small_build.path / "design.toml", tmp_path / "again", progress=False).path)
    differing = {name for name, content in snapshot(small_build.path).items() if again[name] != content}
    assert differing <= {"report.json", "manifest.json"}  # they hold the time taken


def test_export_restores_the_same_bytes_and_mirrors_on_request(folder, snapshot):
    before = snapshot(folder)
    shutil.rmtree(folder / "stl")
    commands.export(folder, ["stl"], {}, QUIET)
    assert {name for name, content in snapshot(folder).items() if before[name] != content} <= {
        "report.json",
        "manifest.json",
    }
    upright = np.array(Image.open(folder / "slm" / "layer_1.bmp"))
    commands.export(folder, ["gds"], {"export.slm.mirror": True}, QUIET)
    assert np.array_equal(Image.open(folder / "slm" / "layer_1.bmp"), upright[:, ::-1])
    assert d2fab.load(folder).design.export.slm.mirror


def test_check_uses_new_errors_and_leaves_the_plates(folder, snapshot, small_build):
    before = snapshot(folder)
    commands.check(folder, {"process.height_noise": "400 um", "check.draws": 4}, QUIET)
    tolerance = d2fab.load(folder).report["tolerance"]
    assert (tolerance["draws"], tolerance["yield"]) == (4, 0)
    assert tolerance["mean"] < small_build.report["tolerance"]["mean"] - 0.2
    changed = {name for name, content in snapshot(folder).items() if before[name] != content}
    assert changed == {"design.toml", "report.json", "report.html", "manifest.json"}


@pytest.mark.parametrize(
    "overrides",
    [{"light.wavelength": "0.8 mm"}, {"light.waist": "9 mm"}, {"material.n": 1.6}, {"layers.bits": 3}, {"seed": 4}],
)
def test_export_and_check_refuse_to_change_what_was_trained(folder, overrides):
    (key,) = overrides
    with pytest.raises(InputError, match=f"{key}: this would change what was trained"):
        commands.check(folder, overrides, QUIET)
    with pytest.raises(InputError, match=f"{key}: this would change what was trained"):
        commands.export(folder, [], overrides, QUIET)


def edit_design(folder, old, new):
    text = (folder / "design.toml").read_text()
    assert old in text
    (folder / "design.toml").write_text(text.replace(old, new))


def test_edits_of_the_stored_design_never_leave_old_figures_standing(folder):
    edit_design(folder, 'height_noise = "20 um"', 'height_noise = "400 um"')
    edit_design(folder, "mirror = false", "mirror = true")
    with pytest.raises(InputError, match=r"export\.stl: has not been written with these settings"):
        commands.check(folder, {}, QUIET)
    commands.export(folder, ["slm"], {}, QUIET)
    report = d2fab.load(folder).report
    assert (report["tolerance"]["yield"], report["exports"]["stl"]["settings"]["mirror"]) == (0, True)


def test_verdict_names_exported_files_that_are_gone_or_changed(folder):
    (folder / "stl" / "layer_2.stl").unlink()
    (folder / "gds" / "layer_1.gds").write_text("junk")
    commands.check(folder, {"check.draws": 0}, QUIET)
    assert "written: gds/layer_1.gds, stl/layer_2.stl." in " ".join(d2fab.load(folder).report["verdict"]["lines"])
    commands.export(folder, [], {}, QUIET)
    assert "missing" not in " ".join(d2fab.load(folder).report["verdict"]["lines"])


def test_own_data_may_move_but_not_change(folder, small_build, tmp_path):
    moved = shutil.copy(small_build.design.input.dataset, tmp_path / "moved.npz")
    commands.check(folder, {"input.dataset": moved}, QUIET)
    assert d2fab.load(folder).report["tolerance"] == small_build.report["tolerance"]
    data = dict(np.load(moved))
    np.savez(moved, **data | {"y_test": (data["y_test"] + 1) % 3})
    with pytest.raises(InputError, match=r"input\.dataset: this is not the test set of the build"):
        commands.check(folder, {}, QUIET)


def test_a_setting_of_another_command_is_refused(folder):
    with pytest.raises(InputError, match="set it with `d2fab check`"):
        commands.export(folder, [], {"process.blur": "1 um"}, QUIET)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("design.toml", lambda text: text.replace(b"397.5 um", b"400 um"), "layers.pitch"),
        ("network.npz", lambda text: text[:-9], "network.npz is missing or has changed"),
        ("manifest.json", lambda text: text[:-9], "manifest.json is damaged"),
        ("manifest.json", lambda text: text.replace(b'"format": 1', b'"format": 2'), "upgrade d2fab"),
        ("manifest.json", lambda text: text.replace(b"stl/layer_1", b"../layer_1"), "manifest.json is damaged"),
    ],
)
def test_damaged_build_is_refused(folder, name, edit, message):
    (folder / name).write_bytes(edit((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        d2fab.load(folder)


@pytest.mark.parametrize("stage", ["d2fab.fab.gds.export.GdsFormat.write", "d2fab.report.page.render_page"])
@pytest.mark.parametrize(
    ("fault", "seen"), [(OSError(28, "No space left"), InputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_failed_build_leaves_the_earlier_one(
    folder, design_file, snapshot, monkeypatch, stage, fault, seen, brief_and_thin
):
    def fail(*_):
        raise fault

    before = snapshot(folder)
    monkeypatch.setattr(stage, fail)
    with pytest.raises(seen):
        d2fab.build(design_file, folder, overrides=brief_and_thin, progress=False)
    assert snapshot(folder) == before


@pytest.mark.parametrize("moves", [0, 3, 8])
def test_build_cut_short_while_its_files_move_is_completed_on_opening(
    folder, design_file, snapshot, monkeypatch, moves, brief_and_thin
):
    replace, allowed = Path.replace, iter(range(moves))

    def stop_midway(path, target):
        if "ready" in path.parts and next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_midway)
        d2fab.build(design_file, folder, overrides=brief_and_thin | {"layers.count": 1}, progress=False)
    result, files = d2fab.load(folder), snapshot(folder)
    del files["manifest.json"]
    assert len(result.levels) == 1
    assert result.manifest["files"] == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def test_rebuild_retires_its_own_stale_files_and_keeps_the_users(folder, design_file, brief_and_thin):
    (folder / "stl" / "notes.txt").write_text("mine")
    d2fab.build(design_file, folder, overrides=brief_and_thin | {"export.slm": {}}, progress=False)
    assert [path.name for path in (folder / "stl").iterdir()] == ["notes.txt"]
    assert not (folder / "gds").exists()


def test_build_never_writes_over_a_file_of_the_users(design_file):
    mine = design_file.rename(design_file.with_name("design.toml"))
    before = sorted(mine.parent.iterdir()), mine.read_bytes()
    with pytest.raises(InputError, match=r"design\.toml is not listed"):
        d2fab.build(mine, mine.parent, progress=False)
    assert (sorted(mine.parent.iterdir()), mine.read_bytes()) == before


def test_second_build_into_a_busy_folder_is_refused(folder, design_file):
    with workspace(folder), pytest.raises(InputError, match="another d2fab"):
        d2fab.build(design_file, folder, progress=False)


def test_a_format_is_written_without_the_files_that_only_another_needs(folder, tmp_path):
    (tmp_path / "curve.csv").write_text("grey,depth (mm)\n0,0\n255,1.1\n")
    commands.export(folder, ["gds"], {"export.gds": {"greyscale": True, "depth_curve": tmp_path / "curve.csv"}}, QUIET)
    (tmp_path / "curve.csv").unlink()
    commands.export(folder, ["slm"], {"export.slm.sign": -1}, QUIET)
    assert (folder / "gds/grey_1.png").exists()
    with pytest.raises(InputError, match=r"export\.gds\.depth_curve: .*cannot be read"):
        commands.export(folder, [], {}, QUIET)


def test_only_files_that_are_removed_are_said_to_be(small_build, tmp_path):
    folder = shutil.copytree(small_build.path, tmp_path / "out")
    (folder / "stl/layer_1.stl").write_text("changed by hand")
    with workspace(folder) as space:
        assert [name for name in space.retiring(kept=[]) if name.startswith("stl/layer")] == ["stl/layer_2.stl"]


class PlacedScreen(PlacedElement):
    path_keys = ("file",)

    file: PathText

    def element(self, geometry):
        return Mask(torch.from_numpy(np.load(self.file)))


def test_a_changed_file_of_a_fixed_element_never_leaves_old_figures_standing(design_file, tmp_path, monkeypatch):
    def build():
        return d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False)

    monkeypatch.setitem(kinds.ELEMENTS, "screen", f"{__name__}:PlacedScreen")
    screen = {"kind": "screen", "gap": 0, "at": "3 mm", "file": tmp_path / "screen.npy"}
    overrides = {"elements": [screen], "train.model": "thin", "train.steps": 2, "export": {"gds": {}}}
    overrides |= {"check": {"draws": 0, "thick": False}, "train.method": "images", "train.batch": 8}
    np.save(screen["file"], np.ones((31, 36), np.float32))
    clear = build()
    np.save(screen["file"], np.full((31, 36), 0.5, np.float32))
    with pytest.raises(InputError, match="elements: a file that it names has changed"):
        clear.check()
    assert build().report["efficiency"] == pytest.approx(clear.report["efficiency"] / 4, rel=0.1)
