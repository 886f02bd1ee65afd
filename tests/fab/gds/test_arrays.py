"""Periodic cells are written as array references. KLayout flattens them, and compares them with the levels."""

import gdstk
import klayout.db as db
import numpy as np
import pytest

from d2fab.errors import InputError
from d2fab.fab.gds.gds import read_layout

PIXELS = (12, 20)


@pytest.fixture(scope="module")
def periodic(case):
    """Random levels that repeat a cell. It is set after the checks, which allow one only for spots."""

    def make(cell=(4, 5), design=(), **settings):
        made = case({"layers.pixels": list(PIXELS), **dict(design)}, **settings)
        made.design = made.design.model_copy(update={"layers": made.design.layers.model_copy(update={"cell": cell})})
        made.levels = np.tile(made.levels[:, : cell[0], : cell[1]], np.floor_divide(PIXELS, cell))
        return made

    return make


@pytest.fixture(scope="module")
def assert_right(klayout_check):
    def check(made):
        found = dict(klayout_check["compare"](made.folder, made.design, made.geometry, made.levels))
        assert {name: counts for name, counts in found.items() if not klayout_check["agrees"](counts)} == {}
        np.testing.assert_array_equal(made.read(), made.geometry.plate.thickness(made.levels))

    return check


def copies(made, name):
    """The number of copies in each array, by the name of its cell, as KLayout reads them."""
    layout = db.Layout()
    layout.read(str(made.folder / "gds" / name))
    placed = (each for cell in layout.each_cell() for each in cell.each_inst())
    return {each.cell.name: each.size() for each in placed if each.is_regular_array()}


@pytest.mark.parametrize("cell", [(4, 5), (1, 4), (6, 10), (2, 20)])
@pytest.mark.parametrize(
    ("tone", "bias", "mirror"),
    [("clear", 0, False), ("clear", 3900, True), ("clear", -300, False), ("dark", 1, False), ("dark", -3900, True)],
)
def test_arrays_are_exact_across_their_seams(periodic, assert_right, cell, tone, bias, mirror):
    made = periodic(cell, {"layers.count": 1}, tone=tone, bias=f"{bias} nm", mirror=mirror, oasis=True).write()
    assert "layer_1_cell" in copies(made, "layer_1.gds")
    assert_right(made)


def test_every_kind_of_layout_repeats_the_cell(periodic, assert_right, extras):
    made = periodic(**extras, level_layers=True, mirror=True).write()
    for suffix in (".gds", ".oas"):
        assert copies(made, "layer_2" + suffix) == {"layer_2_cell": 12}
        assert copies(made, "levels_1" + suffix) == {"levels_1_cell": 12}
        assert copies(made, "wafer" + suffix) == {"layer_1_cell": 12, "layer_2_cell": 12}
    assert made.facts["arrays"] == [[3, 4], [3, 4]]
    assert "AREF" in made.sheet
    assert_right(made)


def test_a_biased_wafer_of_dark_tone(periodic, assert_right, extras):
    assert_right(periodic(**extras | {"oasis": False}, tone="dark", bias="0.25 um", mirror=True).write())


def test_the_lines_of_a_grating_stay_whole(periodic):
    assert copies(periodic((1, 4)).write(), "layer_1.gds") == {"layer_1_cell": 5}


@pytest.mark.parametrize("bias", ["0 um", "0.3 um"])
def test_more_cells_take_no_more_room(periodic, bias):
    few = periodic(bias=bias).write()
    many = periodic(design={"layers.pixels": [48, 80]}, bias=bias)
    many.levels = np.tile(few.levels, (4, 4))
    few_bytes, many_bytes = ((each.folder / "gds/layer_1.gds").stat().st_size for each in (few, many.write()))
    assert many_bytes == few_bytes


def test_levels_that_do_not_repeat_are_written_flat(periodic, assert_right):
    made = periodic(bias="0.3 um", level_layers=True, wafer="50 mm")
    made.levels[0, 7, 11] ^= 1
    made.write()
    assert copies(made, "layer_1.gds") == copies(made, "levels_1.gds") == {}
    assert made.facts["arrays"] == [[1, 1], [3, 4]]
    assert_right(made)


def test_a_period_off_the_database_grid_is_written_out(periodic, assert_right):
    made = periodic(design={"layers.pitch": "8.0003 um"}).write()
    assert copies(made, "layer_1.gds") == {}
    assert "AREF" not in made.sheet
    assert any("the period of layers.cell is off the database grid" in line for line in made.advice())
    assert periodic().advice() == []
    assert_right(made)


@pytest.mark.parametrize("placing", [{}, {"rotation": np.pi / 2}, {"x_reflection": True}, {"magnification": 2}])
def test_nested_arrays_are_read_as_gdstk_flattens_them(tmp_path, placing):
    library = gdstk.Library()
    part = library.new_cell("part").add(gdstk.rectangle((0, 0), (1, 2), layer=1))
    row = library.new_cell("row").add(gdstk.Reference(part, (1, 1), columns=3, rows=1, spacing=(4, 0)))
    top = library.new_cell("top").add(gdstk.Reference(row, (-7, 2), columns=2, rows=2, spacing=(30, 9), **placing))
    library.write_gds(tmp_path / "nested.gds")
    gdstk.Library().add(top.flatten()).write_gds(tmp_path / "flat.gds")
    nested = read_layout(tmp_path / "nested.gds", 1e-9)
    assert len(nested.sides[1]) == 2 * 12
    assert nested.same_polygons(read_layout(tmp_path / "flat.gds", 1e-9))


def test_an_array_with_a_damaged_count_is_refused(periodic):
    made = periodic().write()
    path = made.folder / "gds/layer_1.gds"
    record = b"\x00\x08\x13\x02"  # COLROW
    path.write_bytes(path.read_bytes().replace(record + b"\x00\x04\x00\x03", record + b"\x7f\x04\x7f\x03"))
    with pytest.raises(InputError, match="repeats layer_1_cell more often"):
        made.read()
