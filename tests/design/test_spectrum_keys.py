"""The ways to give a spectrum and a coherence, and what a build keeps of them."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2fab.compiler.plan import make_plan
from d2fab.design.file import design_text
from d2fab.design.full_wave.cost import Cost
from d2fab.design.full_wave.counts import needs_solves
from d2fab.design.source import source_of
from d2fab.design.spectra.band import gauss_rule
from d2fab.design.spectra.spectrometer import read_band
from d2fab.errors import InputError

DESIGN = {
    "light": {"wavelength": "600 nm"},
    "material": {"name": "fused-silica"},
    "layers": {"count": 1, "pixels": 32, "pitch": "10 lambda", "spacing": "2 mm", "thickness": ["1 mm", "auto"]},
    "input": {"dataset": "mnist-5k", "size": "170 um"},
}
NANOMETRES = np.arange(500, 700, 0.4)
LED = 1000 * np.exp(-0.5 * ((NANOMETRES - 610) / 12) ** 2)


def plan(overrides):
    return make_plan(source_of(DESIGN), overrides)


def moments(wavelengths, weights):
    mean = np.average(wavelengths, weights=weights)
    return mean, math.sqrt(np.average((np.array(wavelengths) - mean) ** 2, weights=weights))


def malitson(micrometres):
    terms = zip((0.6961663, 0.4079426, 0.8974794), (0.0684043, 0.1162414, 9.896161), strict=True)
    return math.sqrt(1 + sum(b * micrometres**2 / (micrometres**2 - c**2) for b, c in terms))


def test_lambda_is_the_first_of_a_list_and_the_index_follows_each_wavelength():
    geometry = plan({"light.wavelength": ["450 nm", "633 nm"], "light.weights": [3, 1]}).geometry
    assert geometry.grid.pitch == pytest.approx(4.5e-6)
    assert [line.weight for line in geometry.lines] == pytest.approx([0.75, 0.25])
    assert [line.through(geometry.plate).n for line in geometry.lines] == pytest.approx(
        [malitson(0.45), malitson(0.633)]
    )


def test_a_list_of_one_and_a_width_of_nothing_are_plain_light():
    plain = plan({}).geometry
    assert plan({"light.wavelength": ["600 nm"]}).geometry == plain
    assert not plan({"light.bandwidth": "0 nm"}).geometry.lines


@pytest.mark.parametrize("width", ["30 nm", "5%", "5 %", "0.05 lambda", "24.98 THz"])
def test_a_bandwidth_is_the_full_width_at_half_height(width):
    geometry = plan({"light.bandwidth": width}).geometry.with_line_count(5)
    mean, deviation = moments(geometry.wavelengths, [line.weight for line in geometry.lines])
    assert mean == pytest.approx(600e-9, rel=0.001)
    assert deviation == pytest.approx(30e-9 / 2.3548, rel=0.02)  # the tails beyond 3 σ are cut off
    indices = [line.through(geometry.plate).n for line in geometry.lines]
    assert indices == pytest.approx([malitson(each * 1e6) for each in geometry.wavelengths], abs=1e-5)


def test_a_fixed_alpha_gives_a_kappa_that_grows_with_the_wavelength():
    geometry = plan({"light.wavelength": ["600 nm", "900 nm"], "material.alpha": "2 1/cm"}).geometry
    assert [line.through(geometry.plate).exponent.real for line in geometry.lines] == pytest.approx([-100, -100])


@settings(max_examples=15)
@given(count=st.integers(1, 8), seed=st.integers(0, 100))
def test_a_few_lines_give_the_mean_of_any_polynomial_of_the_wavenumber(count, seed):
    rng = np.random.default_rng(seed)
    wavelengths, powers = rng.uniform(0.8, 1.25, 50), rng.uniform(size=50)
    polynomial = np.polynomial.Polynomial(rng.normal(size=2 * count), domain=(0.8, 1.25))
    nodes, weights = gauss_rule(wavelengths, powers, count)
    assert weights @ polynomial(1 / nodes) == pytest.approx(np.average(polynomial(1 / wavelengths), weights=powers))


def rows(separator, axis=NANOMETRES, values=LED):
    return "\n".join(f"{place:.4f}{separator}{value:.4f}" for place, value in zip(axis, values, strict=True)) + "\n"


NOISY = LED + np.random.default_rng(0).normal(0, 3, len(LED))
TERAHERTZ = 299_792.458 / NANOMETRES
SAVED = {
    "plain": "wavelength (nm),power\n" + rows(","),
    "dark level": "wavelength (nm),counts\n" + rows(",", values=NOISY + 50),
    "no headings": rows("\t"),
    "ocean": "Data from led.txt Node\n\nIntegration Time (sec): 1.000000E-1\nXAxis mode: Wavelengths\n"
    "Number of Pixels in Spectrum: 500\n>>>>>Begin Spectral Data<<<<<\n" + rows("\t", values=NOISY),
    "thorlabs": "#Thorlabs FTS\n[SpectrumHeader]\n#Date;20260101\n#XAxisUnit;nm_air\n#YAxisUnit;intensity\n[Data]\n"
    + rows(";")
    + "[EndOfFile]\n",
    "avantes": "Integration time: 10,00 ms\nWave   ;Sample   ;Dark     ;Reference\n"
    "[nm]   ;[counts] ;[counts] ;[counts]\n\n" + rows(";").replace(".", ",").replace("\n", ";0,000;0,000\n"),
    "excel": "\ufeffWavelength [µm];Intensity\r\n"
    + rows(";", NANOMETRES / 1000).replace(".", ",").replace("\n", "\r\n"),
    "decibels": "Wavelength (nm), Level (dBm)\n" + rows(",", values=10 * np.log10(LED) - 60),
    "field": "Frequency (THz), Amplitude\n" + rows(",", TERAHERTZ, np.sqrt(LED) * NANOMETRES),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_spectrum_is_read_as_it_is_saved(name, tmp_path):
    (tmp_path / "led.csv").write_bytes(SAVED[name].encode())
    band = read_band(tmp_path / "led.csv")
    mean, deviation = moments(band.wavelengths, band.weights)
    assert mean == pytest.approx(610e-9, abs=0.2e-9)
    assert deviation == pytest.approx(12e-9, rel=0.02)


@pytest.mark.parametrize(
    "light",
    [
        {"light.frequency": ["500 THz", "600 THz"], "light.weights": [1, 2]},
        {"light.bandwidth": "20 THz", "light.coherence": "50 um"},
        {"light.bandwidth": "3%", "light.coherence": "None"},
        {"light.spectrum": [["590 nm", 0], ["600 nm", 1], ["640 nm", 0]]},
    ],
)
def test_a_written_design_gives_the_same_light_without_the_material_by_name(light, tmp_path):
    first = plan(light)
    (tmp_path / "again.toml").write_text(design_text(first.design), encoding="utf-8")
    again = make_plan(tmp_path / "again.toml")
    assert design_text(again.design) == design_text(first.design)
    assert again.geometry.lines == first.geometry.lines
    assert again.geometry.light.coherence == first.geometry.light.coherence


def test_a_spectrum_gives_its_own_centre():
    design = DESIGN | {"light": {"spectrum": [["590 nm", 0], ["600 nm", 1], ["640 nm", 0]]}}
    assert make_plan(source_of(design)).design.light.wavelength == pytest.approx(610e-9)


def test_one_index_over_a_wide_band_draws_a_warning():
    def warned(width):
        design = DESIGN | {"material": {"n": 1.46}}
        return any(
            each.startswith("material.n: one")
            for each in make_plan(source_of(design), {"light.bandwidth": width}).advice
        )

    assert warned("60 nm")
    assert not warned("2 nm")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"light.wavelength": []}, "light.wavelength: the list has 0 entries"),
        ({"light.wavelength": ["600 nm", "0.6 um"]}, "light.wavelength: the list has the same value twice"),
        ({"light.wavelength": ["600 nm", 700]}, "light.wavelength: 700 has no unit"),
        ({"light.wavelength": ["600 nm", "500 um"]}, "material.name: fused-silica is known from"),
        ({"light.wavelength": ["600 nm", "700 nm"], "light.weights": [1, -1]}, "light.weights: -1 is no power"),
        ({"light.wavelength": ["600 nm", "700 nm"], "light.weights": [1]}, "light.weights: there are 1 for 2"),
        (
            {"light.wavelength": ["600 nm", "700 nm"], "light.bandwidth": "1 nm"},
            "light.bandwidth: light.wavelength is a",
        ),
        ({"light.bandwidth": "-3 nm"}, "light.bandwidth: '-3 nm' is out of range"),
        ({"light.bandwidth": 30}, "light.bandwidth: 30 has no unit"),
        ({"light.spectrum": []}, "light.spectrum: the list has fewer than two wavelengths"),
        ({"light.spectrum": [["590 nm", 1], ["610 nm", -1]]}, "light.spectrum: the list has a negative power"),
        ({"light.spectrum": [["590 nm", 0], ["610 nm", 0]]}, "light.spectrum: the list has no power"),
        ({"light.spectrum": [590, 610]}, "light.spectrum: cannot be read; give a file"),
        ({"light.spectrum": "absent.csv"}, "absent.csv cannot be read"),
        ({"light.coherence": "partial"}, 'light.coherence: must be "full", "none" or a length'),
        ({"light.coherence": "1 um"}, "light.coherence: a length under one pixel"),
        ({"light.coherence": "none", "check.maxwell": True}, "check.maxwell: a few solves cannot stand for"),
        ({"detectors.scheme": "spectral"}, "detectors.scheme: this needs a list of wavelengths"),
        ({"detectors.scheme": "spectral", "light.wavelength": ["600 nm", "700 nm"]}, "one for each of the 10 classes"),
        ({"material.dispersion": [["500 nm", 1.5, 0], ["550 nm", 1.4, 0]]}, "material.dispersion: the table is known"),
    ],
)
def test_light_that_cannot_be_is_refused(overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "led.csv"),
        ("wavelength (nm),power\n", "led.csv"),
        ("GHz,power\n300,1\n400,2\n", "gives no unit for its wavelengths"),
        ("0.6,1\n0.61,2\n", "gives no unit for its wavelengths"),
        ("wavelength (nm),power\n600,1\n610,-5\n620,1\n", "has a negative power"),
        ("wavelength (nm),a,b\n600,1,2\n610,2,3\n", "does not show which of its 3 column(s)"),
    ],
)
def test_a_file_that_holds_no_spectrum_is_refused(text, message, tmp_path):
    (tmp_path / "led.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"light.spectrum: .*{re.escape(message)}"):
        plan({"light.spectrum": str(tmp_path / "led.csv")})


def test_the_order_of_a_list_does_not_decide_how_the_plates_are_solved():
    fixed = {"layers.pitch": "2 um", "layers.thickness": ["10 um", "11.2 um"], "input.size": "56 um"}
    rising, falling = (
        plan(fixed | {"light.wavelength": each}) for each in (["400 nm", "1000 nm"], ["1000 nm", "400 nm"])
    )
    assert needs_solves(rising.design, rising.geometry) and needs_solves(falling.design, falling.geometry)
    assert Cost.of(rising.geometry).seconds == pytest.approx(Cost.of(falling.geometry).seconds, rel=0.01)
