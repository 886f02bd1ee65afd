"""What `d2fab init` proposes for a wavelength and a process."""

import math
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from d2fab.cli import app
from d2fab.compiler.plan import make_plan
from d2fab.compiler.proposal.choice import USUAL_LIGHT, initial_design
from d2fab.design.source import source_of
from d2fab.errors import InputError

# The wavelengths, in metres, that docs/geometry.md promises for each process.
RANGES = {
    "filament": (1.5e-3, 30e-3),
    "polyjet": (0.7e-3, 5e-3),
    "resin": (0.2e-3, 3.5e-3),
    "two-photon": (0.4e-6, 30e-6),
    "lithography": (0.21e-6, 1e-3),
    "slm": (0.35e-6, 2e-6),
}


def init(*options):
    return CliRunner().invoke(app, ["init", *options], catch_exceptions=False)


def plan_of(text):
    return make_plan(source_of(tomllib.loads(text)))


def wavelengths(shortest, longest):
    return st.floats(math.log(shortest), math.log(longest)).map(lambda log: f"{math.exp(log):.4g} m")


@pytest.mark.parametrize("process", RANGES)
@settings(max_examples=10)
@given(data=st.data())
def test_a_proposal_validates_without_a_warning_all_over_the_range_of_its_process(process, data):
    plan = plan_of(initial_design(light=data.draw(wavelengths(*RANGES[process])), process=process))
    assert (plan.warnings, plan.design.process.name) == ([], process)
    geometry = plan.geometry
    # The first order of a grating of two pixels crosses the whole object on its way through the stack.
    steepest = math.asin(geometry.medium_wavelength / (2 * geometry.grid.pitch))
    assert sum(geometry.gaps) * math.tan(steepest) >= geometry.object_size
    if stl := plan.design.export.stl:
        assert (stl.holder, stl.surrounds, stl.aperture, stl.stencils.count) == (True, True, True, 10)


@given(light=wavelengths(1e-8, 0.3), process=st.sampled_from(list(RANGES)))
def test_any_other_pair_validates_too_or_is_refused_in_one_line(light, process):
    try:
        text = initial_design(light=light, process=process)
    except InputError as error:
        text = str(error)
    is_refusal = text.startswith("--") and "\n" not in text
    assert is_refusal or plan_of(text).warnings == []


@pytest.mark.parametrize("name", USUAL_LIGHT)
def test_each_process_has_a_preset(name):
    preset = init("--preset", name.upper())
    assert preset.stdout == init("--process", name).stdout
    assert plan_of(preset.stdout).design.process.name == name


@pytest.mark.parametrize(
    ("light", "metres", "process"),
    [("450nm", 450e-9, "lithography"), ("0.4 THz", 749.5e-6, "resin"), ("1 cm", 0.01, "filament")],
)
def test_light_alone_takes_the_cheapest_process_that_suits(light, metres, process):
    design = plan_of(init("--wavelength", light).stdout).design
    assert (design.light.wavelength, design.process.name) == (pytest.approx(metres, rel=1e-4), process)


def test_an_index_is_called_assumed_unless_it_is_known_at_that_wavelength():
    assert "assumed" not in initial_design(light="633 nm", process="lithography")
    assert "assumed" in initial_design(light="10.6 um", process="lithography")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--wavelength", "450 nm", "--process", "filament"], "use two-photon or lithography or slm"),
        (["--wavelength", "3 mm", "--process", "slm"], "filament"),
        (["--wavelength", "1 m"], "from 210 nm to 30 mm"),
        (["--wavelength", "633"], "with its unit"),
        (["--wavelength", "0 Hz"], "above 0"),
        (["--wavelength", ""], "above 0"),
        (["--process", "lathe"], "use one of resin"),
        (["--preset", "quickstart", "--wavelength", "1 mm"], "give only --wavelength and --process"),
        (["--preset", "resin", "--process", "slm"], "give only --wavelength and --process"),
    ],
)
def test_a_refusal_is_one_line_that_says_what_would_do(tmp_path, options, words):
    result = init(*options, "--out", str(tmp_path / "mine.toml"))
    assert (result.exit_code, result.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert words in result.stderr
