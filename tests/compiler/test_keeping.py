"""Nothing that a user has put into a build folder is lost by the next command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import d2fab
from d2fab.cli import app

pytestmark = pytest.mark.usefixtures("any_score_passes")

WHOLE_IMAGES = 'method = "images"\nbatch = 4'  # which spares the search for basis images


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def setting(*settings):
    return [f"--set={each}" for each in settings]


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def copies_of_design(folder):
    return [path.read_text(encoding="utf-8") for path in folder.glob("design.toml.edited-*")]


def as_released(folder):
    """Take away what the first release did not record."""
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["settings"], manifest["shared_data"]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def pairs(cases, count):
    with np.load(cases / "data/stripes.npz") as data:
        return list(zip(data["x_train"][:count], data["y_train"][:count], strict=True))


@pytest.fixture(scope="module", autouse=True)
def plain_pages():
    """Drawing takes most of a small build's time, and no test here looks at a picture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("d2fab.report.page.render_page", lambda *_: "page")
        patch.setattr("d2fab.report.comparison.plot_learning", lambda path, *_: path.write_bytes(b"plot"))
        yield


def write_design(cases, folder):
    """Copy the cases' plates, with a training so short that it costs next to nothing."""
    path = shutil.copyfile(cases / "plates.toml", folder / "plates.toml")
    edit(path, '"data/stripes.npz"', json.dumps(str(cases / "data/stripes.npz")))
    edit(path, "steps = 10", f"steps = 4\n{WHOLE_IMAGES}")
    return path


@pytest.fixture(scope="module")
def first_build(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keeping")
    return d2fab.build(write_design(cases, folder), folder / "build", progress=False).path


@pytest.fixture
def design(cases, tmp_path):
    """The design of `first_build`, in a file that a test may edit."""
    return write_design(cases, tmp_path)


@pytest.fixture
def folder(first_build, tmp_path):
    return shutil.copytree(first_build, tmp_path / "out")


@pytest.fixture
def imported(design, cases, tmp_path):
    run("import", design, "--no-check", "--levels", cases / "layers/levels.npy", "--out", tmp_path / "imported")
    run("check", tmp_path / "imported")
    return tmp_path / "imported"


@pytest.fixture
def scan(cases):
    """Of the first plate of `imported`."""
    return f"--measured=1={cases / 'scans/plain.csv'}"


def scan_of(folder):
    path = folder.with_name("scan.npy")
    np.save(path, d2fab.load(folder).thickness[0] * 1e6)
    return f"--measured=1={path}", "--scan-unit=um", "--scan-pitch=0.6 mm"


def test_stored_settings_stay_in_force_until_they_are_forgotten(design, folder):
    run("check", folder, *setting("process.blur=77 um"))
    run("export", folder, "--format=gds", *setting("export.stl.mirror=true"))
    edit(folder / "design.toml", 'shift = "50 um"', 'shift = "60 um"')
    for seed in (1, 2):
        said = run("build", design, "--out", folder, *setting(f"seed={seed}"))
        assert all(key in said for key in ("process.blur", "process.shift", "export.stl.mirror", "[export.gds]"))
        built = d2fab.load(folder)
        assert built.report["tolerance"]["settings"]["process.blur"] == "77 um"
        assert (built.design.process.shift, built.design.export.stl.mirror) == (60e-6, True)
        assert (folder / "gds/layer_1.gds").exists()
    said = run("build", design, "--out", folder, "--forget-settings")
    assert 'process.blur = "77 um" is dropped' in said
    assert (d2fab.load(folder).design.process.blur, (folder / "gds").exists()) == (25e-6, False)
    assert any('blur = "77 um"' in text for text in copies_of_design(folder))
    assert "process.blur" not in run("build", design, "--out", folder)


def test_a_newer_word_of_the_user_wins_and_is_named(design, folder):
    run("check", folder, *setting("process.blur=77 um", "process.shift=70 um", "check.curve_draws=1", "check.draws=1"))
    design.write_text(design.read_text() + '\n[process]\nblur = "30 um"\n')
    said = run("build", design, "--out", folder, *setting("process.shift=40 um"))
    built = d2fab.load(folder).design
    assert (built.process.blur, built.process.shift, built.check.curve_draws) == (30e-6, 40e-6, 1)
    assert built.check.draws == 1  # the file gives 0, as it did before
    assert f'process.blur = "77 um" is dropped: {design} has changed it' in said
    assert 'process.shift = "70 um" is dropped: --set' in said
    assert any('blur = "77 um"' in text for text in copies_of_design(folder))


def test_a_coupons_figures_last_as_long_as_the_printer_does(design, folder, monkeypatch):
    measured = {"process.height_noise": "33 um", "process.height_scale": 0.04}
    monkeypatch.setattr("d2fab.compiler.commands.process_from_coupon", lambda *_: measured)
    run("check", folder, *setting("process.blur=77 um"))
    run("check", folder, *setting("process.name=resin"))
    run("check", folder, "--coupon=sheet.csv")
    run("build", design, "--out", folder, *setting("process.name=resin"))
    process = d2fab.load(folder).design.process
    assert (process.height_noise, process.height_scale, process.blur) == (33e-6, 0.04, 25e-6)
    assert "process.height_noise" in run("build", design, "--out", folder, *setting("process.name=polyjet"))
    assert d2fab.load(folder).design.process.height_noise == 40e-6


def test_a_coupon_sheet_that_was_filled_in_where_it_lies_is_copied(design, folder):
    run("export", folder, *setting("export.stl.coupon=true"))
    (folder / "stl/coupon.csv").write_text("my readings")
    run("build", design, "--out", folder)
    assert [path.read_text() for path in folder.glob("stl/coupon.csv.edited-*")] == ["my readings"]


def test_a_stored_printer_leaves_a_newer_error_of_the_file_standing(design, folder):
    run("check", folder, *setting("process.name=polyjet"))
    design.write_text(design.read_text() + '\n[process]\nblur = "30 um"\n')
    for _ in range(2):
        assert "trained differently" in run("build", design, "--out", folder)  # in whole print layers
        process = d2fab.load(folder).design.process
        assert (process.name, process.height_noise, process.blur) == ("polyjet", 40e-6, 30e-6)


def test_a_format_that_was_taken_away_stays_away(design, folder):
    run("export", folder, *setting("export={gds = {}}"))
    assert "no export.stl" in run("build", design, "--out", folder)
    assert list(d2fab.load(folder).report["exports"]) == ["gds"]


def test_a_setting_that_cannot_hold_is_named_and_copied_and_the_others_stay(design, folder):
    run("check", folder, *setting("process.axial=3 mm", "process.blur=77 um"))
    said = run("build", design, "--out", folder, *setting("layers.spacing=6 mm"))
    assert 'process.axial = "3 mm" is dropped: it cannot hold' in said
    assert d2fab.load(folder).design.process.blur == 77e-6
    assert any('axial = "3 mm"' in text for text in copies_of_design(folder))


def test_a_build_with_no_record_names_and_copies_what_changes(design, folder):
    run("check", folder, *setting("process.blur=77 um"))
    run("export", folder, "--format=gds")
    as_released(folder)
    run("check", folder, *setting("process.shift=70 um"))
    said = run("build", design, "--out", folder)
    assert 'had process.blur = "77 um"' in said
    assert "had [export.gds]" in said
    assert d2fab.load(folder).design.process.shift == 70e-6
    assert any('blur = "77 um"' in text for text in copies_of_design(folder))


def test_import_retrain_and_sweep_keep_stored_settings_too(design, imported, scan, cases, tmp_path):
    commands = {
        imported: ["import", design, "--no-check", "--levels", cases / "layers/levels.npy", "--out", imported],
        tmp_path / "again": ["retrain", imported, scan, "--out", tmp_path / "again"],
        tmp_path / "family/plates": ["sweep", design, "--points=0", "--out", tmp_path / "family"],
    }
    for built, command in reversed(commands.items()):
        if not built.exists():
            run(*command)
        run("check", built, *setting("process.blur=77 um"))
        assert "Keeping process.blur" in run(*command, *setting("train.steps=3"))
        assert (d2fab.load(built).design.process.blur, d2fab.load(built).design.train.steps) == (77e-6, 3)


@pytest.mark.parametrize("command", ["export", "check", "build", "own design"])
def test_comments_in_a_builds_design_are_copied(design, folder, command):
    edit(folder / "design.toml", "[light]", "# my note\n[light]")
    commented = (folder / "design.toml").read_text()
    builds = {
        "build": ["build", design, "--out", folder],
        "own design": ["build", folder / "design.toml", "--out", folder],
    }
    assert "design.toml.edited-" in run(*builds.get(command, [command, folder]))
    assert copies_of_design(folder) == [commented]


def test_retrained_and_imported_plates_are_not_built_over(design, imported, scan, cases, snapshot, tmp_path):
    retrained = tmp_path / "family/plates"
    run("retrain", imported, scan, "--out", retrained)
    before = snapshot(tmp_path)
    for command in (
        ["build", retrained / "design.toml", "--out", retrained],
        ["import", design, "--no-check", "--levels", cases / "layers/levels.npy", "--out", retrained],
        ["build", design, "--out", imported],
    ):
        assert "no design can give again" in run(*command, status=2)
    assert snapshot(tmp_path) == before
    assert "kept.npz" in run("sweep", design, "--out", retrained.parent, status=2)

    levels = d2fab.load(retrained).levels
    run("retrain", imported, scan, "--out", retrained, *setting("train.steps=2"))
    (earlier,) = retrained.glob("earlier-*")
    assert np.array_equal(d2fab.load(earlier).levels, levels)
    assert (earlier / "kept.npz").read_bytes() == before["family/plates/kept.npz"]


def test_an_import_copies_the_layers_that_it_replaces(design, imported, cases, tmp_path):
    levels = np.load(cases / "layers/levels.npy")
    run("import", design, "--no-check", "--levels", cases / "layers/levels.npy", "--out", imported)
    assert not list(imported.glob("earlier-*"))
    np.save(tmp_path / "other.npy", levels[::-1])
    run("import", design, "--no-check", "--levels", tmp_path / "other.npy", "--out", imported)
    (earlier,) = imported.glob("earlier-*")
    run("export", earlier)
    assert np.array_equal(d2fab.load(earlier).levels, levels)
    assert (earlier / "stl/layer_1.stl").exists()


def test_a_build_with_measured_plates_is_copied_before_it_is_replaced(design, folder, snapshot):
    run("check", folder, *scan_of(folder))
    before = snapshot(folder)
    assert "earlier-" in run("build", design, "--out", folder, *setting("seed=1"))
    (earlier,) = folder.glob("earlier-*")
    assert snapshot(earlier) == {name: content for name, content in before.items() if "/" not in name}


@pytest.mark.parametrize("origin", ["built", "imported"])
def test_every_command_that_reads_changed_data_refuses_it(folder, cases, snapshot, tmp_path, origin, request):
    folder = folder if origin == "built" else request.getfixturevalue("imported")
    own = shutil.copy(cases / "data/stripes.npz", tmp_path / "own.npz")
    run("check", folder, *setting(f"input.dataset={own}"))
    shutil.copy(cases / "data/stripes_changed.npz", own)
    before = snapshot(folder)
    for command, *rest in (
        ["check"],
        ["evaluate"],
        ["export", *setting("export.stl.stencils.count=1")],
        ["retrain", *scan_of(folder), "--out", tmp_path / "again"],
    ):
        assert "input.dataset: this is not" in run(command, folder, *rest, status=2)
    assert (snapshot(folder), (tmp_path / "again").exists()) == (before, False)
    assert "input.dataset: the data has changed" in run("export", folder)  # which does not need it
    run("check", folder, *setting(f"input.dataset={cases / 'data/stripes.npz'}"))


def test_data_has_the_digest_that_the_first_release_gave_it(first_build):
    """Were it to change, every stored build would refuse its own data."""
    digest = "806950a9b272aa9b951b0b8f3a5dd514b226ac9645337ce0b1f06a40daafbce5"
    assert d2fab.load(first_build).report["inputs"] == {"input.dataset": digest}


def test_the_stored_path_of_data_that_has_moved_serves_the_next_build(design, cases, tmp_path):
    own = shutil.copy(cases / "data/stripes.npz", tmp_path / "own.npz")
    edit(design, json.dumps(str(cases / "data/stripes.npz")), '"own.npz"')
    run("build", design, "--out", tmp_path / "out")
    run("check", tmp_path / "out", *setting(f"input.dataset={own.rename(tmp_path / 'moved.npz')}"))
    assert "Keeping input.dataset" in run("build", design, "--out", tmp_path / "out")


def test_a_changed_lookup_table_stops_check_until_export_has_used_it(folder, tmp_path):
    table = tmp_path / "lut.csv"
    table.write_text("grey,phase (waves)\n0,0\n255,1.1\n")
    run("export", folder, *setting(f"export.slm.lut={table}"))
    bitmap = (folder / "slm/layer_1.png").read_bytes()
    table.write_text("grey,phase (waves)\n0,0\n255,1.6\n")
    assert "export.slm.lut: the file has changed" in run("check", folder, status=2)
    run("export", folder, "--format=stl")
    assert (folder / "slm/layer_1.png").read_bytes() != bitmap
    run("check", folder)


def test_a_changed_matrix_is_named_and_never_retrained_for(design, tmp_path):
    edit(design, "dataset =", "# dataset =")
    edit(design, WHOLE_IMAGES, "")
    np.save(tmp_path / "map.npy", np.eye(3))
    built = d2fab.build(design, tmp_path / "out", overrides={"target.matrix": "map.npy"}, progress=False)
    assert "target.matrix" not in run("check", built.path)
    np.save(tmp_path / "map.npy", np.eye(3)[::-1])
    for command in ("check", "export"):
        assert "target.matrix: the file has changed" in run(command, built.path)
    assert d2fab.load(built.path).report["fidelity"] == built.report["fidelity"]
    assert "target.matrix" in run("retrain", built.path, *scan_of(built.path), status=2)


def test_unused_copies_of_data_go_once_the_new_build_stands(design, cases, tmp_path, monkeypatch):
    out = tmp_path / "out"
    first = d2fab.build(design, out, dataset=pairs(cases, 30), progress=False)
    (old,) = (out / "data").iterdir()
    run("retrain", out, *scan_of(out), "--out", tmp_path / "again")
    mine = shutil.copy(cases / "data/stripes.npz", out / "data/dataset_0123456789ab.npz")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("d2fab.report.page.render_page", None)
        d2fab.build(design, out, dataset=pairs(cases, 33), progress=False)
    assert d2fab.load(out).evaluate() == first.report["accuracy"]["thin"]
    last = d2fab.build(design, out, dataset=pairs(cases, 36), progress=False)
    assert set(map(str, (out / "data").iterdir())) == {str(mine), last.design.input.dataset}
    again = d2fab.load(tmp_path / "again")
    assert again.design.input.dataset == str(again.path / "data" / old.name)
    assert again.evaluate() == again.report["accuracy"]["thin"]


def test_copies_of_data_that_a_released_retraining_may_read_stay(design, cases, tmp_path):
    shared = d2fab.build(design, tmp_path / "out", dataset=pairs(cases, 30), progress=False)
    as_released(shared.path)
    for count in (33, 36):
        last = d2fab.build(design, shared.path, dataset=pairs(cases, count), progress=False)
    assert set(map(str, shared.path.glob("data/*"))) == {shared.design.input.dataset, last.design.input.dataset}


@pytest.mark.parametrize("command", [["check"], ["check", "--set=check.thick=true"], ["export", "--format=stl"]])
def test_a_new_name_reaches_every_file_that_bears_it(design_file, brief_and_thin, tmp_path, command):
    # On the small design's grid, for which the kernel of thick plates is compiled anyway.
    overrides = brief_and_thin | {"export": {"stl": {}}, "check.draws": 0}
    folder = d2fab.build(design_file, tmp_path / "out", overrides=overrides, progress=False).path
    run("export", folder, "--set=export.gds.labels=true")
    old_masks = (folder / "gds/layer_1.gds").read_bytes()
    run(*command, folder, "--set=name=renamed")
    built = d2fab.load(folder)
    assert built.report["name"] == built.manifest["name"] == "renamed"
    masks = (folder / "gds/layer_1.gds").read_bytes()
    run("export", folder, "--format=gds")
    assert (folder / "gds/layer_1.gds").read_bytes() == masks != old_masks


def test_a_sweep_that_dies_among_its_tables_resumes_but_spares_an_edited_one(design, tmp_path, monkeypatch):
    out = tmp_path / "family"
    replace = Path.replace
    killed = []

    def copy_the_folder_at_each_move(path, target):
        """A copy is what a kill at this moment would leave."""
        moved = replace(path, target)
        if Path(target).parent == out and (out / ".work").exists():
            killed.append(shutil.copytree(out, tmp_path / f"killed_{len(killed)}", ignore=lambda *_: [".lock"]))
        return moved

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_the_folder_at_each_move)
        run("sweep", design, "--points=0", "--out", out)
    half_done = next(each for each in killed if (each / "summary.csv").exists())
    assert not (half_done / "learning.csv").exists()
    edited = shutil.copytree(half_done, tmp_path / "edited")
    (edited / "summary.csv").write_text("mine")
    assert "summary.csv is not as a sweep left it" in run("sweep", design, "--points=0", "--out", edited, status=2)
    for each in killed:
        run("sweep", design, "--points=0", "--out", each)
        assert (each / "learning.csv").read_bytes() == (out / "learning.csv").read_bytes()


def test_a_sweep_mends_a_member_that_has_lost_a_file(design, tmp_path):
    command = ["sweep", design, "--points=0", "--out", tmp_path / "family"]
    member = tmp_path / "family/plates"
    run(*command)
    run("check", member, *setting("process.blur=77 um"))
    for name in ("report.json", "report.html", "light.npz", "network.npz", "design.toml"):
        (member / name).unlink()
        run(*command)
        assert (member / name).exists()
        assert d2fab.load(member).design.process.blur == 77e-6
    (member / "manifest.json").unlink()
    assert "manifest.json is missing" in run(*command, status=2)
