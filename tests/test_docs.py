import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import jsonschema
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import d2fab.optics
from d2fab.cli import app
from d2fab.compiler.plan import make_plan
from d2fab.data import datasets
from d2fab.design.file import design_text, read_design
from d2fab.design.presets import PRESETS, preset_text
from d2fab.design.reference import json_schema, reference_page

# Examples run as they are written, but on a smaller quickstart.
SHORT = {
    "steps = 200": "steps = 10\nsamples = 200\nmodes = 20",
    "draws = 30": "draws = 1\ncurve_draws = 0",
    "pixels = 80": "pixels = [31, 36]",
    '"20 lambda"': '"10 lambda"',
    '"25.44 lambda"': '"14.84 lambda"',
    '# size = "5 lambda"': 'size = "2.12 lambda"',
}

# One process for all the commands, so that torch is imported once.
RUN_COMMANDS = """
import shlex, sys
from d2fab.cli import app
for command in sys.argv[1:]:
    assert not app(shlex.split(command)[1:], standalone_mode=False), command
"""


@pytest.fixture(scope="module")
def pages(repository):
    return {
        path: path.read_text(encoding="utf-8") for path in [repository / "README.md", *repository.glob("docs/*.md")]
    }


@pytest.fixture
def fewer_digits(tmp_path_factory, monkeypatch):
    """Make "mnist-5k" stand for the first tenth of its pictures."""
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    with np.load(datasets._BUNDLED["mnist-5k"]) as whole:
        np.savez(path, **{name: array[: len(array) // 10] for name, array in whole.items()})
    monkeypatch.setitem(datasets._BUNDLED, "mnist-5k", path)


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def shortened(text):
    for old, new in SHORT.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_the_reference_is_what_the_schema_gives(repository):
    assert (repository / "docs/reference.md").read_text(encoding="utf-8") == reference_page()


def test_the_json_schema_takes_every_design_and_finds_mistakes(repository):
    jsonschema.Draft202012Validator.check_schema(schema := json_schema())
    validator = jsonschema.Draft202012Validator(schema)
    for path in [*repository.glob("designs/**/*.toml"), repository / "tests/fixtures/format_1/design.toml"]:
        for text in (path.read_text(encoding="utf-8"), design_text(read_design(path))):
            validator.validate(tomllib.loads(text))
    wrong = {"layers": {"pitch": 0.4, "pixels": [1, 9], "cuont": 3}, "train": {"model": "fat"}}
    assert len(list(validator.iter_errors(wrong))) == 4


def test_every_example_design_is_valid(repository):
    assert all(make_plan(path).geometry.layers for path in repository.glob("designs/**/*.toml"))


def test_the_worked_geometries_get_no_warning(repository, pages, tmp_path):
    warned_keys = []
    for example in blocks(pages[repository / "docs/geometry.md"], "toml"):
        (tmp_path / "example.toml").write_text(example, encoding="utf-8")
        warned_keys.append([warning.partition(":")[0] for warning in make_plan(tmp_path / "example.toml").warnings])
    assert warned_keys == [[], [], []]


def test_every_link_leads_somewhere(pages):
    for path, text in pages.items():
        for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", text)):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{path.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", pages.get(linked, ""))
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_api_page_has_every_public_name(repository, pages):
    documented = set(re.findall(r"<!-- docstring: (\S+)", pages[repository / "docs/api.md"]))
    for module in (d2fab, d2fab.optics):
        assert {f"{module.__name__}.{name}" for name in module.__all__} <= documented


def test_the_tutorial_runs(repository, pages, fewer_digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks(pages[repository / "docs/tutorial.md"], "sh")).splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if "init" in line:
            (tmp_path / "mine.toml").write_text(shortened((tmp_path / "mine.toml").read_text("utf-8")), "utf-8")
    assert {"layer_3.stl", "holder.stl", "coupon.csv"} <= {path.name for path in tmp_path.glob("exports/mine/stl/*")}


def test_the_python_examples_run(repository, pages, fewer_digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "designs").mkdir()
    quickstart = shortened((repository / "designs/quickstart.toml").read_text(encoding="utf-8"))
    (tmp_path / "designs/quickstart.toml").write_text(quickstart, encoding="utf-8")
    scripts = ["".join(blocks(text, "python")) for path, text in pages.items() if path.name != "extending.md"]
    for script in scripts:
        exec(script, {})
    assert len(list(tmp_path.glob("exports/*/report.html"))) == "".join(scripts).count("d2fab.build(") > 1


def test_the_design_with_lenses_and_stops_is_valid(repository, pages, tmp_path):
    (tmp_path / "mine.toml").write_text(preset_text("quickstart"), encoding="utf-8")
    design, *_ = blocks(pages[repository / "docs/elements.md"], "toml")
    (tmp_path / "lens.toml").write_text(design, encoding="utf-8")
    assert [each.kind for each in make_plan(tmp_path / "lens.toml").geometry.elements] == ["stop", "lens"]


@pytest.mark.parametrize("page", ["elements", "spots", "pictures", "modes", "imaging", "hybrid"])
def test_the_designs_of_a_guide_are_valid_and_their_targets_get_no_warning(
    repository, pages, page, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for file, preset in [("mine", "quickstart"), *zip(PRESETS, PRESETS, strict=True)]:
        (tmp_path / f"{file}.toml").write_text(preset_text(preset), encoding="utf-8")
    Image.linear_gradient("L").save("logo.png")
    text = pages[repository / f"docs/{page}.md"]
    exec("".join(blocks(text, "python")), {})
    assert set(re.findall(r"--preset (\w+)", text)) <= set(PRESETS)
    for design in blocks(text, "toml"):
        (tmp_path / "example.toml").write_text(design, encoding="utf-8")
        warnings = make_plan(tmp_path / "example.toml").warnings
        assert not [each for each in warnings if each.startswith(("target", "output", "layers.cell"))], design


def test_each_extension_works_as_one_file_and_one_line(repository, pages, tmp_path):
    page = pages[repository / "docs/extending.md"]
    shutil.copytree(repository / "d2fab", tmp_path / "d2fab")
    for block in blocks(page, "python") + blocks(page, "toml"):
        heading, _, text = block.partition("\n")
        (tmp_path / heading.removeprefix("# ")).write_text(text, encoding="utf-8")
    registry = tmp_path / "d2fab/design/kinds.py"
    for diff in blocks(page, "diff"):
        before, added = (line[1:] for line in diff.splitlines(keepends=True))
        registry.write_text(registry.read_text("utf-8").replace(before, before + added), "utf-8")

    # A new interpreter imports the copy, since that lies in its working folder.
    commands = "".join(blocks(page, "sh")).splitlines()
    run = subprocess.run([sys.executable, "-c", RUN_COMMANDS, *commands], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()

    reports = {path.parent.name: json.loads(path.read_bytes()) for path in tmp_path.glob("exports/*/report.json")}
    assert reports["wedge"]["headline"]["accuracy"] > 0.5
    assert reports["router"]["headline"]["purity"] > 0.9
    assert reports["router"]["exports"]["table"]["score"] == pytest.approx(
        reports["router"]["headline"]["purity"], abs=0.01
    )
    assert reports["reflecting"]["training"]["model"] == "reflecting"
    assert reports["reflecting"]["headline"]["purity"] > 0.9
