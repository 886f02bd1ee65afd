import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from d2fab.errors import InputError
from d2fab.metrology.readings import read_readings, write_readings

CLEAN = "object,d1,d2,d3\nstencil_1,1.5,0.25,3\nstencil_2,2,0.5,0.125\nseven.png,0.75,4,1\n"
VALUES = [[1.5, 0.25, 3], [2, 0.5, 0.125], [0.75, 4, 1]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "r.csv").write_bytes(text.encode(encoding))
    return read_readings(tmp_path / "r.csv", 3)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25").replace(".125", ",125").replace(".75", ",75"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("d1,d2,d3", "0,1,2"),
        CLEAN.replace("object,d1,d2,d3", '"Object","D1 (µW)","D2 (µW)","D3 (µW)"'),
        "Amplifier at 40 dB\n\n" + CLEAN + ",,,\nstencil_9,,,\n",
        "# " + CLEAN,
        ",object,a,b,c\n0,stencil_1,1.5,0.25,3\n1,stencil_2,2,0.5,0.125\n2,seven.png,0.75,4,1\n",
        "object,a,b,c,notes\nstencil_1,1.5,0.25,3,again\nstencil_2,2,0.5,0.125,\nseven.png,0.75,4,1,2\n",
    ],
)
def test_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    readings = read(tmp_path, text)
    assert readings.names == ("stencil_1", "stencil_2", "seven.png")
    np.testing.assert_allclose(readings.values, VALUES)


@pytest.mark.parametrize(
    ("header", "per_decade"),
    [("object,a (dBm),b (dBm),c (dBm)", 10), ("in dB\nobject,a,b,c", 10), ("object,a_dBV,b_dBV,c_dBV", 20)],
)
def test_decibels_become_linear(tmp_path, header, per_decade):
    rows = [
        ",".join([f"s{n}", *(f"{per_decade * np.log10(v / 100):.5f}" for v in row)]) for n, row in enumerate(VALUES)
    ]
    np.testing.assert_allclose(100 * read(tmp_path, "\n".join([header, *rows])).values, VALUES, rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_names_of_one_spelling_are_repeats(tmp_path):
    (tmp_path / "r.csv").write_text("object,a,b\nx,1.0,2.0\nX,3.0,4.0\n")
    readings = read_readings(tmp_path / "r.csv", 2, str.lower)
    assert (readings.names, readings.values.tolist()) == (("x",), [[2, 3]])


def test_repeats_are_averaged_over_the_cells_that_they_have(tmp_path):
    readings = read(tmp_path, "object,a,b,c,class\nx,1,,#N/A,7\ny,1,2,3,\nx,3,4,,7\n")
    np.testing.assert_array_equal(readings.values, [[2, 4, np.nan], [1, 2, 3]])
    assert readings.classes == {"x": "7"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5,", "abc,"), "'abc' on line 3"),
        (CLEAN.replace("1.5", "OVER"), "line 2"),
        (CLEAN.replace("0.75", "OVER"), "line 4"),
        (CLEAN.replace("0.125", "9.9e37"), "9.9e.37 on line 3"),
        (CLEAN.replace("0.125", "inf"), "line 3"),
        (CLEAN.replace("0.125", "0.125,6"), "more cells than headings on line 3"),
        (CLEAN.replace("stencil_2", ""), "no object on line 3"),
        (CLEAN.replace("object", "name"), "no column called object"),
        ("object,a,b\nx,1.5,2\ny,2,3\n", "2 columns of readings, from 'a' to 'b', but the build has 3"),
        (CLEAN.replace("2,0.5,", "2,"), "fewer cells than detectors on line 3"),
        ("object,a,b,c\nx,-31.5,-20,-40\ny,-22,-35,-41\n", "write dB"),
        (CLEAN.replace("d1,d2,d3", "a (uW),b (mW),c (uW)"), "different units"),
        ("object,a,b,c\nstencil_1,,,\nstencil_2,,,\n", "no readings yet"),
        ("object,a,b,c\n" + "".join(f"s{n},1.5,2,3\n" for n in range(301)), "301 objects"),
    ],
)
def test_unusable_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(arrays(float, (4, 3), elements=st.floats(0.1, 1)), st.integers(-15, 6))
def test_written_table_reads_back_in_any_unit(tmp_path_factory, values, exponent):
    path = tmp_path_factory.mktemp("table") / "r.csv"
    write_readings(path, list("abcd"), values * 10.0**exponent)
    np.testing.assert_allclose(read_readings(path, 3).values, values * 10.0**exponent, rtol=1e-5)
