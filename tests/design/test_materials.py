import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from d2fab.design.materials import MATERIALS, file_index, named_index

C = 299_792_458.0
TABLE_N = {"type": "tabulated n", "data": "1 1.5\n2 1.7\n"}
TABLE_K = {"type": "tabulated k", "data": "1.2 0.0\n2.2 1.0E-1\n"}


def formula(number, coefficients, wavelength_range="0.2 3"):
    return {"type": f"formula {number}", "wavelength_range": wavelength_range, "coefficients": coefficients}


def write(folder, *blocks):
    path = folder / "glass.yml"
    path.write_text(yaml.safe_dump({"COMMENTS": "20 °C", "DATA": list(blocks)}, allow_unicode=True), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "wavelength", "index"),
    [
        ("fused-silica", 633e-9, 1.4570),
        ("Fused-Silica", 1550e-9, 1.4440),
        ("SU-8", 500e-9, 1.5525 + 0.00629 * 4 + 0.0004 * 16),
        ("VeroBlackPlus", 0.75e-3, 1.7227 + 0.031j),
        ("veroblackplus", C / 0.4e12, 1.7227 + 0.031j),
        ("ip-dip", 0.75e-3, 1.627 + 0.0289j),
        ("ip-s", C / 0.4e12, 1.613 + 0.0288j),
        ("silicon", C / 0.58e12, 3.416),
        ("silicon", C / 2.55e12, 3.416),
    ],
)
def test_named_materials_give_the_published_index(name, wavelength, index):
    assert named_index(name, wavelength) == pytest.approx(index, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "wavelength"),
    [
        ("fused-silica", 0.75e-3),
        ("su-8", 319e-9),
        ("su-8", math.nan),
        ("veroblackplus", C / 0.42e12),
        ("ip-dip", 633e-9),
        ("silicon", 0.75e-3),
    ],
)
def test_named_materials_are_never_extrapolated(name, wavelength):
    with pytest.raises(ValueError, match=f"{name} is known from .* give n and kappa"):
        named_index(name, wavelength)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match='Did you mean "fused-silica"'):
        named_index("Fused Silika", 633e-9)


@given(st.sampled_from(sorted(MATERIALS)), st.floats(0, 1))
def test_named_materials_are_passive_dielectrics_over_their_whole_range(name, place):
    shortest, longest = MATERIALS[name].wavelength_range
    index = named_index(name, shortest + place * (longest - shortest))
    assert 1 < index.real < 4
    assert 0 <= index.imag < 0.1


@pytest.mark.parametrize(
    ("number", "coefficients", "n_at_2_um"),
    [
        (1, "0.1 1.5 0.5 0.25 3", math.sqrt(1.1 + 1.6 - 0.2)),
        (2, "0.1 1.5 0.25 0.25 9", math.sqrt(1.1 + 1.6 - 0.2)),
        (3, "2 0.1 2 0.8 -2", math.sqrt(2 + 0.4 + 0.2)),
        (4, "2 0.75 2 0.5 2 0.5 1 3 1 0.01 2 0 0 0 0 0.2 -1", math.sqrt(2 + 0.8 + 1 + 0.04 + 0.1)),
        (5, "1.5 0.04 -2 0.16 -4", 1.52),
        (5, 1.5, 1.5),
        (6, "0.001 0.1 100.25 0.1 50.25", 1.004),
        (7, "1.4 0.3972 0.15776784 0.001 0.0001 0.00001", 1.4 + 0.1 + 0.01 + 0.004 + 0.0016 + 0.00064),
        (8, "0.26 0.15 1 0.01", 2.0),
        (9, "2 0.3 1 0.5 1.5 0.25", math.sqrt(2 + 0.1 + 0.5)),
    ],
)
def test_each_formula_gives_the_worked_value(tmp_path, number, coefficients, n_at_2_um):
    assert file_index(write(tmp_path, formula(number, coefficients)), 2e-6) == pytest.approx(n_at_2_um, rel=1e-12)


def test_an_unused_pole_is_harmless_at_one_micrometre(tmp_path):
    assert file_index(write(tmp_path, formula(4, "3 0.75 0 0.25 1")), 1e-6) == pytest.approx(2.0)


def test_a_table_is_interpolated_linearly_in_any_row_order(tmp_path):
    path = write(tmp_path, {"type": "tabulated nk", "data": "1.7 1.7 0.2\n\n0.7 1.5 0.0\n"})
    indices = [file_index(path, wavelength) for wavelength in (700e-9, 950e-9, 1700e-9)]
    assert indices == pytest.approx([1.5, 1.55 + 0.05j, 1.7 + 0.2j])


@pytest.mark.parametrize("n_block", [TABLE_N, formula(5, "1.3 0.2 1", "1 2")])
def test_n_and_k_combine_only_where_both_are_known(tmp_path, n_block):
    path = write(tmp_path, TABLE_K, n_block)
    assert file_index(path, 1.5e-6) == pytest.approx(1.6 + 0.03j)
    for wavelength in (1.1e-6, 2.1e-6):
        with pytest.raises(ValueError, match=r"glass\.yml is known from 1\.2 to 2 µm"):
            file_index(path, wavelength)


@pytest.mark.parametrize(
    ("blocks", "problem"),
    [
        ([TABLE_K], "gives no n"),
        ([TABLE_N, TABLE_N], "gives n twice"),
        (["text"], "no DATA list"),
        ([{"type": "tabulated n2", "data": "2 1e-20"}], "tabulated n2"),
        ([{"type": "formula 1", "coefficients": "1"}], "no wavelength_range"),
        ([{"type": "tabulated nk", "data": "1 1.5 0\n3 1.5"}], "rows of 3 numbers"),
        ([{"type": "tabulated n", "data": ""}], "rows of 2 numbers"),
        ([{"type": "tabulated n", "data": "1 nan\n3 1.5"}], "not finite"),
        ([{"type": "tabulated nk", "data": "1 1.5 -0.1\n3 1.5 -0.1"}], "kappa = -0.1"),
        ([formula(1, "0 1,5")], "1,5"),
        ([formula(8, "1 2 3 4 5")], "1 to 4 coefficients"),
        ([formula(5, "1.5", "3 1")], "the smaller first"),
        ([formula(3, "-1")], "no real n"),
        ([formula(1, "0 1 2")], "no real n"),
    ],
)
def test_bad_data_are_refused_with_the_file_and_the_fix(tmp_path, blocks, problem):
    with pytest.raises(ValueError, match=rf"glass\.yml.*{problem}.*give n and kappa"):
        file_index(write(tmp_path, *blocks), 2e-6)


@pytest.mark.parametrize("content", [None, b"", b"wl,n\n1,1.5\n", b"DATA: [", b"\xff\xd8\xff"])
def test_a_missing_or_foreign_file_is_named(tmp_path, content):
    path = tmp_path / "glass.yml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=r"glass\.yml cannot be"):
        file_index(path, 1e-6)
