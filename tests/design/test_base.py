from pathlib import Path

import pytest

import d2fab
from d2fab.compiler.plan import make_plan
from d2fab.design.file import design_text, read_design


def child_of(design_file, text, name="child.toml"):
    path = design_file.parent / "family" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_a_design_is_its_bases_with_its_own_keys_laid_over_but_keeps_its_own_name(design_file):
    child_of(design_file, 'base = "../small.toml"\nseed = 3\n[layers]\ncount = 4\n', "middle.toml")
    child = child_of(design_file, 'base = "middle.toml"\n[layers]\ncount = 3\nbits = 2\n')
    flat = read_design(design_file, {"name": "child", "seed": 3, "layers.count": 3, "layers.bits": 5})
    assert read_design(child, {"layers.bits": 5}) == flat


def test_a_path_starts_at_the_file_that_holds_it(design_file):
    inherited = read_design(child_of(design_file, 'base = "../small.toml"\n[export.slm]\nlut = "own.csv"\n'))
    assert Path(inherited.input.dataset) == design_file.parent / "bars.npz"
    assert inherited.export.slm.lut == (str(design_file.parent / "family" / "own.csv"),)


def test_lengths_in_wavelengths_follow_the_light_of_the_design_and_rival_keys_give_way(design_file):
    text = 'base = "../small.toml"\n[light]\nfrequency = "299.792458 THz"\n[material]\nname = "fused-silica"\n'
    design = read_design(child_of(design_file, text))
    assert design.layers.pitch == pytest.approx(0.53e-6)
    assert design.material.n == pytest.approx(1.4504, abs=1e-3)


def test_the_filled_design_stands_without_its_base(design_file, tmp_path):
    design = make_plan(child_of(design_file, 'base = "../small.toml"\n')).design
    design_file.unlink()
    (tmp_path / "filled.toml").write_text(design_text(design))
    assert read_design(tmp_path / "filled.toml") == design


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('base = "nowhere.toml"', "child.toml: base: there is no file"),
        ('base = "child.toml"', "leads back to this file"),
        ('base = ["../small.toml"]', "must name one design file"),
        ('base = ""', "there is no file"),
        ('bases = "../small.toml"', "did you mean base"),
        ('[train]\nbase = "../small.toml"', "train.base: belongs at the top"),
        ('base = "../small.toml"\n[layers]\ncount = 0', "child.toml: layers.count"),
    ],
)
def test_mistakes_are_named(design_file, text, said):
    with pytest.raises(d2fab.InputError, match=said):
        read_design(child_of(design_file, text))


@pytest.mark.parametrize(
    ("old", "new", "key"), [("count = 2", "count = 0", "layers.count"), ("name", "format = 2\nname", "format")]
)
def test_a_mistake_in_the_base_is_blamed_on_the_base(design_file, old, new, key):
    design_file.write_text(design_file.read_text().replace(old, new))
    with pytest.raises(d2fab.InputError, match=f"small.toml: {key}"):
        read_design(child_of(design_file, 'base = "../small.toml"\nformat = 1\n'))


def test_the_papers_designs_differ_only_as_their_names_say(repository):
    plans = {path.stem: make_plan(path) for path in (repository / "designs" / "paper").glob("*.toml")}
    reference = make_plan(repository / "designs" / "mnist_shift.toml").geometry
    assert len(plans) == 23
    for name, plan in plans.items():
        design, geometry, words = plan.design, plan.geometry, name.split("_")
        wider = {"wide4": 2, "wide9": 3}.get(words[-1], 1)
        assert (geometry.plate, geometry.grid.pitch) == (reference.plate, reference.grid.pitch)
        assert geometry.grid.shape == (200 * wider, 200 * wider)
        assert geometry.gaps == pytest.approx([wider * gap for gap in reference.gaps])
        assert geometry.differential == (words[-1] == "differential")
        assert design.train.model_copy(update={"steps": 0}) == plans["standard"].design.train.model_copy(
            update={"steps": 0}
        )
        ranges = {"shift": 2.12, "scale": 0.4, "rotation": 10}
        if words[1:] and words[1][0].isdigit():
            ranges[words[0]] = float(words[1])
        units = {"shift": 0.75e-3, "scale": 1, "rotation": 0.017453292519943295}
        expected = {key: size * units[key] * (key in words) for key, size in ranges.items()}
        assert dict(design.robustness) == pytest.approx(expected)


def test_a_base_is_the_same_through_a_linked_folder_and_is_blamed_for_its_layout(design_file, tmp_path):
    (family := tmp_path / "real" / "family").mkdir(parents=True)
    (tmp_path / "real" / "small.toml").write_text('base = "../small.toml"\n[layers]\nspacing = "1 lambda"\n')
    (family / "child.toml").write_text('base = "../small.toml"\n')
    (tmp_path / "link").symlink_to(family)
    with pytest.raises(d2fab.InputError, match=r"real.small\.toml: layers\.spacing"):
        make_plan(tmp_path / "link" / "child.toml")
