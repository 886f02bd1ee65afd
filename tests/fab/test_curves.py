import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2fab.errors import InputError
from d2fab.fab.curves import read_curve


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("curves") / "curve.csv"

    def saved(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_curve(path)

    return saved


@pytest.mark.parametrize(
    "text",
    [
        "grey,depth (µm)\n0,0\n128,0.5\n255,1.25\n",
        "\ufeffGrey;Depth [μm]\r\n0;0\r\n128;0,5\r\n255;1,25\r\n;\r\n",
        "# grey depth um\n0 0\n\n128   0.5  # measured twice\n# the last\n255 1.25",
        "grey\tdepth_um\t\n0\t0\t\n128\t5e-1\t\n255\t1.25\t\n",
        ',"grey","depth, um"\n,"0","0"\n,"128","0.5"\n,"255","1.25"\nend of table\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    curve = read(text)
    assert curve.columns.tolist() == [[0, 128, 255], [0, 0.5, 1.25]]
    assert re.findall("[a-z]+", " ".join(sum(curve.header, ()))) == ["grey", "depth", "um"]


def test_one_column_needs_no_header(read):
    curve = read("0\n7\n255\n")
    assert (curve.columns.tolist(), curve.header) == ([[0, 7, 255]], ())


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=20), st.sampled_from(",;\t "))
def test_numbers_come_back_exactly(read, values, delimiter):
    curve = read("".join(f"{index}{delimiter}{value:.17e}\n" for index, value in enumerate(values)))
    np.testing.assert_array_equal(curve.columns, [range(len(values)), values])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no rows"),
        ("0,0\n1,x\n2,2\n", "'x' on line 2"),
        ("0,0\n1,\n2,2\n", "lacks a value in row 2"),
        ("0,0\n1,inf\n2,2\n", "lacks a value in row 2"),
        ("0,0,0\n1,1,1\n", "3 columns"),
        ("0,0\n1,1\n2,2 um\n", "'um' beside the numbers on line 3.*unit in the header"),
        ("grey,depth,note\n0,0,start\n1,1,ok\n2,2,the end\n", "'the end' beside the numbers on line 4.*notes"),
        ("0,0,\n1,1,ok\n2,2,\n", "'ok' beside the numbers on line 2"),
        ("0,0,start\n1,1,\n2,2,\n", "'start' beside the numbers on line 1"),
        ('0;0;"a"\n1;0,5;"b"\n', "'b' beside the numbers on line 2"),
        ("0 0\n1 1 measured twice\n2 2\n", "'measured twice' beside the numbers on line 2"),
        ("site,grey,depth\nA,0,0\nB,1,1\n", "'B' beside the numbers on line 3"),
        ("0,0x\n1,1\n2,2\n", "'0,0x' on line 1"),
        ("0,about 0\n1,1\n2,2\n", "'0,about 0' on line 1"),
        ("0,0\n1,1\n~2,2\n", "'~2,2' on line 3"),
        ("0,0,0\n1,1\n2,2\n", "'0,0,0' on line 1"),
    ],
)
def test_a_bad_table_is_refused_by_name(read, text, problem):
    with pytest.raises(InputError, match=rf"curve\.csv .*{problem}"):
        read(text)


def test_a_missing_file_and_another_encoding_are_refused(read, tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv cannot be read"):
        read_curve(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="UTF-8"):
        read("0,0\n1,1\n", "utf-16")
